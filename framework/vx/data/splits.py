"""Splits that keep each group on one side, and that follow from the files and the split's seed alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from vx.data.dataset import Dataset, Sample, natural
from vx.data.groups import Likeness
from vx.data.hashes import digest
from vx.data.pixels import PixelCache
from vx.errors import UserError, plural, some
from vx.recipe.schema import Split
from vx.targets.target import Target

HELD_OUT = ("test", "validation")
MOST_OF_UNAIDED = 0.6  # The share of them that may be held out to make up for labels taken from guesses.


@dataclass
class Splits:
    parts: dict[str, list[Sample]]
    groups: dict[Sample, str]
    left_out: dict[Sample, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def make_splits(dataset: Dataset, pixels: PixelCache, settings: Split, seed: int) -> Splits:
    """Split the readable images. `seed` only draws the labels that `labels_per_class` keeps."""
    parts = {name: [s for s in samples if s in pixels.keys] for name, samples in dataset.parts().items()}
    likeness = Likeness([sample for part in parts.values() for sample in part], pixels, settings.find_groups)
    splits = Splits(parts, likeness.groups(), notes=_describe_likeness(likeness))
    target = dataset.label_kind()
    _drop_leaks(splits)
    if len(dataset.classes) > 1:  # With one class, every answer would be right.
        shares = {name: 0 if dataset.parts()[name] else getattr(settings, name) for name in HELD_OUT}
        _hold_out(splits, target, shares, settings.seed)
    else:
        parts["train"] += parts["validation"] + parts["test"]
        parts |= {"validation": [], "test": []}
    if settings.labels_per_class:
        _hide_labels(splits, target, pixels, settings.labels_per_class, seed)
    if not settings.use_unlabeled:
        parts["unlabeled"] = []
    if splits.left_out:
        names = some(sample.name for sample in splits.left_out)
        splits.notes.append(
            f"In a group with held-out images, and left out ({len(splits.left_out)}): {names}."
        )
    splits.notes += describe_aided([sample for name in HELD_OUT for sample in parts[name]])
    if lacking := set(dataset.classes) - _classes_of(parts["train"], target):
        if held := lacking & _classes_of(parts["test"] + parts["validation"], target):
            raise UserError(" ".join([f"No training image is left for {some(sorted(held))}.", *splits.notes]))
        splits.notes.append(f"Classes with no training images: {some(sorted(lacking))}.")
    return splits


def describe_aided(judged: Iterable[Sample]) -> list[str]:
    aided = sum(sample.unaided is not None and sample.unaided != sample.label for sample in judged)
    if not aided:
        return []
    return [
        f"{aided} held-out labels came from a model, or were given beside its guess. Any wrong guess that "
        "was accepted flatters the score."
    ]


def deal(classes: Mapping[str, set[str]], shares: Mapping[str, float], seed: int) -> dict[str, str]:
    """A split for each group, given the classes that it has images of.

    Each group draws its own lot, so no other group can move it. Only a class that would then be missing
    from a split moves the group that was nearest to it.
    """
    lots = {group: int(digest(seed, group)[:13], 16) / 16**13 for group in classes}
    test, validation = shares["test"], shares["test"] + shares["validation"]
    dealt = {
        g: "test" if lot < test else "validation" if lot < validation else "train" for g, lot in lots.items()
    }
    members: defaultdict[str, list[str]] = defaultdict(list)
    for group in sorted(classes, key=lots.__getitem__):
        for label in classes[group]:
            members[label].append(group)
    counts = Counter((label, dealt[group]) for group, labels in classes.items() for label in labels)
    wanted = ["train", *(name for name in HELD_OUT if shares[name])]
    for split in wanted:
        for label in sorted(members):
            if counts[label, split] or (split != "train" and len(members[label]) < len(wanted)):
                continue
            for group in reversed(members[label]) if split == "train" else members[label]:
                if split == "train" or all(counts[other, dealt[group]] > 1 for other in classes[group]):
                    counts.subtract((other, dealt[group]) for other in classes[group])
                    counts.update((other, split) for other in classes[group])
                    dealt[group] = split
                    break
    return dealt


def classes_by_group(
    samples: list[Sample], groups: Mapping[Sample, str], target: Target
) -> dict[str, set[str]]:
    classes: defaultdict[str, set[str]] = defaultdict(set)
    for sample in samples:
        classes[groups[sample]] |= target.classes_in(str(sample.label))
    return classes


def _hold_out(splits: Splits, target: Target, shares: Mapping[str, float], seed: int) -> None:
    """A label that was taken from a model's guess would flatter the score, so it only trains."""
    labelled, splits.parts["train"] = splits.parts["train"], []
    unaided = [sample for sample in labelled if sample.own_label is not None]
    if unaided and any(shares.values()):
        factor = max(1, min(len(labelled) / len(unaided), MOST_OF_UNAIDED / sum(shares.values())))
        shares = {name: share * factor for name, share in shares.items()}
    dealt = deal(classes_by_group(unaided, splits.groups, target), shares, seed)
    for sample in labelled:
        splits.parts["train" if sample.own_label is None else dealt[splits.groups[sample]]].append(sample)
    if any(shares.values()) and (aided := len(labelled) - len(unaided)):
        splits.notes.append(f"{plural(aided, 'label')} came from a model's guesses, and can't be held out.")
    _drop_leaks(splits)
    scored = splits.parts["test" if shares["test"] else "validation"]
    if any(shares.values()) and (unscored := _classes_of(labelled, target) - _classes_of(scored, target)):
        ordered = sorted(unscored, key=natural)
        names = some(ordered)
        splits.notes.append(f"Classes with too few images or groups to hold any out, so not scored: {names}.")


def _classes_of(samples: list[Sample], target: Target) -> set[str]:
    return set(target.tally(sample.label for sample in samples))


def _drop_leaks(splits: Splits) -> None:
    """Take the groups of test images out of the other splits, and those of validation out of training."""
    parts = splits.parts
    for held, others in (
        ("test", ("validation", "train", "unlabeled")),
        ("validation", ("train", "unlabeled")),
    ):
        taken = {splits.groups[sample]: sample for sample in parts[held]}
        for name in others:
            for sample in parts[name]:
                if mate := taken.get(splits.groups[sample]):
                    splits.left_out[sample] = f"in one group with {mate.name} of the {held} split"
            parts[name] = [sample for sample in parts[name] if sample not in splits.left_out]


def _hide_labels(splits: Splits, target: Target, pixels: PixelCache, kept: int, seed: int) -> None:
    """With tags, an image keeps its label while one of its tags is short."""
    distinct = {(pixels.keys[sample], sample.label): sample for sample in reversed(splits.parts["train"])}
    counts, chosen = Counter[str](), set()
    for (_, label), sample in sorted(distinct.items(), key=lambda item: digest("labels", seed, item[0][0])):
        names = target.classes_in(str(label)) or {""}
        if any(counts[name] < kept for name in names):
            counts.update(names)
            chosen.add(sample)
    splits.parts["unlabeled"] += [sample for sample in splits.parts["train"] if sample not in chosen]
    splits.parts["train"] = [sample for sample in splits.parts["train"] if sample in chosen]


def _describe_likeness(likeness: Likeness) -> list[str]:
    notes = []
    if likeness.classes_look_alike:
        notes.append(
            "Within each class, the images look like one thing. If they are, as with one video for each "
            "class, no score on them says how the model does on another."
        )
    if found := [members for members in likeness.same_thing() if len(members) > 1]:
        notes.append(
            f"{sum(map(len, found))} images are copies or shots of one thing. They are kept together, in "
            f"{plural(len(found), 'group')} that an audit shows."
        )
    if torn := [
        members for members in likeness.same_picture() if len({s.label for s in members} - {None}) > 1
    ]:
        example = " = ".join(sample.name for sample in torn[0][:2])
        notes.append(
            f"Under two labels or more: {plural(len(torn), 'picture')}, such as {example}. A model gives one "
            "label, so it must get one copy of each wrong. If the folders are tags, add --tags."
        )
    return notes
