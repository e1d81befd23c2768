"""What is wrong with a dataset."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from vx.data.dataset import Dataset, Sample, natural
from vx.data.splits import HELD_OUT
from vx.workspace.workspace import Workspace


@dataclass(frozen=True)
class Entry:
    file: str
    split: str
    label: str | None


@dataclass(frozen=True)
class Suspect(Entry):
    suggested: str
    confidence: float


@dataclass(frozen=True)
class BadFile:
    file: str
    reason: str


@dataclass(frozen=True)
class Findings:
    images: dict[str, int]
    classes: dict[str, dict[str, int]]
    imbalance: float | None
    unreadable: list[BadFile]
    exact_duplicates: list[list[Entry]]
    near_duplicates: list[list[Entry]]
    conflicting_labels: list[list[Entry]]
    groups: list[list[Entry]]
    leaks: list[list[Entry]]
    wrong_labels: list[Suspect] | None  # None if they weren't checked.
    notes: list[str]
    page: str

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def examine(
    dataset: Dataset, workspace: Workspace, check_labels: bool, notes: list[str], page: str
) -> Findings:
    entries = {
        sample: Entry(sample.name, split, None if split == "unlabeled" else sample.label)
        for split, samples in dataset.parts().items()
        for sample in samples
    }

    def listed(sets: Iterable[list[Sample]]) -> list[list[Entry]]:
        return [[entries[sample] for sample in members] for members in sets if len(members) > 1]

    by_group: defaultdict[str, list[Sample]] = defaultdict(list)
    for sample, group in workspace.groups.items():
        by_group[group].append(sample)
    likeness, groups = workspace.likeness, listed(by_group.values())
    identical = {members[0]: members for members in likeness.same_pixels()}
    tally = dataset.label_kind().tally
    counts = {
        split: tally(sample.label for sample in dataset.parts()[split])
        for split in ("train", "validation", "test")
    }
    sizes = counts["train"] or counts["validation"] + counts["test"]
    suspects = None
    if check_labels:
        suspects = [
            Suspect(**vars(entries[d.sample]), suggested=d.suggested, confidence=d.confidence)
            for d in workspace.doubts()
        ]
    return Findings(
        images={split: len(samples) for split, samples in dataset.parts().items()},
        classes={
            name: {split: each[name] for split, each in counts.items()}
            for name in sorted(set().union(*counts.values()), key=natural)
        },
        imbalance=max(sizes.values()) / min(sizes.values()) if sizes else None,
        unreadable=[BadFile(sample.name, why) for sample, why in workspace.pixels.unreadable.items()],
        exact_duplicates=listed(identical.values()),
        near_duplicates=listed(
            members for members in likeness.same_thing() if members != identical[members[0]]
        ),
        conflicting_labels=[
            g for g in listed(likeness.same_picture()) if len({e.label for e in g} - {None}) > 1
        ],
        groups=sorted(groups, key=len, reverse=True),
        leaks=[group for group in groups if _is_a_leak({entry.split for entry in group})],
        wrong_labels=suspects,
        notes=notes,
        page=page,
    )


def _is_a_leak(splits: set[str]) -> bool:
    return len(splits) > 1 and not splits.isdisjoint(HELD_OUT)
