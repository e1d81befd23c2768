"""What is wrong with a dataset."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Set
from dataclasses import asdict, dataclass
from typing import Any

from vx.data.dataset import Sample, natural
from vx.data.quality import dark_and_blurred
from vx.data.splits import HELD_OUT
from vx.workspace.doubts import strangers, wrong_labels
from vx.workspace.workspace import Workspace


@dataclass(frozen=True)
class ListedImage:
    file: str
    split: str
    label: str | None


@dataclass(frozen=True)
class Suspect(ListedImage):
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
    exact_duplicates: list[list[ListedImage]]
    near_duplicates: list[list[ListedImage]]
    conflicting_labels: list[list[ListedImage]]
    groups: list[list[ListedImage]]
    leaks: list[list[ListedImage]]
    dark: list[ListedImage]
    blurred: list[ListedImage]
    wrong_labels: list[Suspect] | None  # None if they weren't checked, as for the next.
    no_class: list[ListedImage] | None
    reviewed: list[str]  # Files that a person has looked at and kept.
    notes: list[str]
    page: str

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def examine(
    splits: Mapping[Sample, str],
    workspace: Workspace,
    reviewed: Set[Sample],
    notes: list[str],
    page: str = "",
) -> Findings:
    """Of the images in `splits`. The catalogue must be surveyed; with an encoder, the labels are checked."""
    catalogue, tally = workspace.catalogue, workspace.target.tally
    assert catalogue.likeness and catalogue.pixels
    entries = {s: ListedImage(s.name, split, workspace.labels.get(s) or None) for s, split in splits.items()}

    def listed(sets: Iterable[list[Sample]]) -> list[list[ListedImage]]:
        found = ([entries[s] for s in members if s in entries] for members in sets if len(members) > 1)
        return [members for members in found if len(members) > 1]

    def singly(samples: Iterable[Sample]) -> list[ListedImage]:
        return [entries[sample] for sample in samples if sample in entries and sample not in reviewed]

    by_group: defaultdict[str, list[Sample]] = defaultdict(list)
    for sample in catalogue.pixels.keys:
        by_group[catalogue.groups[sample]].append(sample)
    likeness, groups = catalogue.likeness, listed(by_group.values())
    identical = {members[0]: members for members in likeness.same_pixels()}
    counts = {
        split: tally(entry.label for entry in entries.values() if entry.split == split)
        for split in ("train", "validation", "test")
    }
    sizes, images = counts["train"] or counts["validation"] + counts["test"], Counter(splits.values())
    suspects = no_class = None
    if catalogue.encoder:
        suspects = [
            Suspect(**vars(entry), suggested=doubt.suggested, confidence=doubt.confidence)
            for doubt in wrong_labels(workspace)
            for entry in singly([doubt.sample])
        ]
        no_class = singly(strangers(workspace))
    dark, blurred = dark_and_blurred(catalogue.pixels.keys, catalogue.pixel_range)
    return Findings(
        images={split: images[split] for split in ("train", "validation", "test", "unlabeled")},
        classes={
            name: {split: each[name] for split, each in counts.items()}
            for name in sorted(set().union(*counts.values()), key=natural)
        },
        imbalance=max(sizes.values()) / min(sizes.values()) if sizes else None,
        unreadable=[BadFile(s.name, why) for s, why in catalogue.unreadable.items() if s in entries],
        exact_duplicates=listed(identical.values()),
        near_duplicates=listed(
            members for members in likeness.same_thing() if members != identical[members[0]]
        ),
        conflicting_labels=[
            g for g in listed(likeness.same_picture()) if len({e.label for e in g} - {None}) > 1
        ],
        groups=sorted(groups, key=len, reverse=True),
        leaks=[group for group in groups if _is_a_leak({entry.split for entry in group})],
        dark=singly(dark),
        blurred=singly(blurred),
        wrong_labels=suspects,
        no_class=no_class,
        reviewed=sorted(sample.name for sample in reviewed),
        notes=notes,
        page=page,
    )


def _is_a_leak(splits: set[str]) -> bool:
    return len(splits) > 1 and not splits.isdisjoint(HELD_OUT)
