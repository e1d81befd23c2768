"""Stratified, seeded splits that stay put when images are added, and that don't leak."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby

from vx.data.copies import find_copies
from vx.data.dataset import Dataset, Sample
from vx.data.decode import check_readable, describe_unreadable
from vx.data.hashes import digest
from vx.data.images import PixelCache
from vx.errors import UserError, some
from vx.files import cache_dir, read_json, write_json
from vx.recipe.schema import Split

HELD_OUT = ("test", "validation")


@dataclass
class Splits:
    parts: dict[str, list[Sample]]
    arrivals: dict[str, int]  # By content hash: 0 for the images first seen, 1 for the next addition, ...
    left_out: dict[Sample, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def make_splits(
    dataset: Dataset,
    pixels: PixelCache,
    settings: Split,
    seed: int,
    identity: object,
    arrivals: Mapping[str, int] | None = None,
) -> Splits:
    """Split the readable images. `identity` names the dataset from run to run."""
    unreadable = {sample.name: why for sample, why in pixels.unreadable.items()}
    check_readable(unreadable, len(unreadable) + len(pixels.keys))
    parts = {name: [s for s in samples if s in pixels.keys] for name, samples in dataset.parts().items()}
    keys = [pixels.keys[sample] for sample in parts["train"]]
    known = {key: arrivals.get(key, 0) for key in keys} if arrivals is not None else _arrivals(identity, keys)
    splits = Splits(parts, known, dict(pixels.unreadable), list(dataset.notes))
    if unreadable:
        splits.notes.append(describe_unreadable(unreadable))

    shares = {name: 0 if dataset.parts()[name] else getattr(settings, name) for name in HELD_OUT}
    by_class: defaultdict[str | None, list[str]] = defaultdict(list)
    for key, sample in dict(zip(keys, parts["train"], strict=True)).items():  # Identical files go together.
        by_class[sample.label].append(key)
    dealt: dict[str, str] = {}
    for members in by_class.values():
        members.sort(key=lambda key: (known[key], digest(seed, key)))
        dealt |= _deal(members, known, shares)
    labelled, parts["train"] = parts["train"], []
    for sample in labelled:
        parts[dealt[pixels.keys[sample]]].append(sample)

    _drop_leaks(splits, pixels)
    if settings.labels_per_class:
        left = {pixels.keys[sample]: sample for sample in parts["train"]}
        chosen = {
            left[key]
            for members in by_class.values()
            for key in [key for key in members if key in left][: settings.labels_per_class]
        }
        parts["unlabeled"] += [sample for sample in parts["train"] if sample not in chosen]
        parts["train"] = [sample for sample in parts["train"] if sample in chosen]
    if not settings.use_unlabeled:
        parts["unlabeled"] = []
    if lacking := set(dataset.classes) - {sample.label for sample in parts["train"]}:
        if held := lacking & {sample.label for name in HELD_OUT for sample in parts[name]}:
            raise UserError(" ".join([f"No training image is left for {some(sorted(held))}.", *splits.notes]))
        splits.notes.append(f"Classes with no training images: {some(sorted(lacking))}.")
    return splits


def _deal(members: list[str], arrivals: Mapping[str, int], shares: Mapping[str, float]) -> dict[str, str]:
    """Split one class. Each addition only tops the held-out splits up, so earlier images never move."""
    dealt: dict[str, str] = {}
    counts = dict.fromkeys(HELD_OUT, 0)
    for _, group in groupby(members, arrivals.__getitem__):
        waiting = list(group)
        total = len(dealt) + len(waiting)
        for name, share in shares.items():
            quota = max(int(share * total + 0.5), int(share > 0 and total >= 3))
            room = total - 1 - sum(counts.values())  # One image always stays for training.
            taken = max(0, min(quota - counts[name], room, len(waiting)))
            dealt |= dict.fromkeys(waiting[:taken], name)
            counts[name] += taken
            del waiting[:taken]
        dealt |= dict.fromkeys(waiting, "train")
    return dealt


def _arrivals(identity: object, keys: list[str]) -> dict[str, int]:
    record = cache_dir() / "splits" / f"{digest(identity)}.json"
    known: dict[str, int] = {}
    with suppress(UserError, TypeError, ValueError, AttributeError):  # Absent or damaged: all are new.
        known = {key: int(arrival) for key, arrival in read_json(record).items()}
    if new := set(keys) - known.keys():
        known |= dict.fromkeys(sorted(new), max(known.values(), default=-1) + 1)
        write_json(record, known, indent=None)
    return {key: known[key] for key in keys}


def _drop_leaks(splits: Splits, pixels: PixelCache) -> None:
    """Remove copies of test images from the other splits, and of validation images from training."""
    parts = splits.parts
    everything = [sample for samples in parts.values() for sample in samples]
    bank = pixels.images(list({pixels.keys[sample]: sample for sample in everything}.values()))
    leaks: dict[Sample, str] = {}
    for held, others in (
        ("test", ("validation", "train", "unlabeled")),
        ("validation", ("train", "unlabeled")),
    ):
        copies = {pixels.keys[sample]: sample for sample in parts[held]}
        for query, match in find_copies(pixels.images(parts[held]), bank):
            copies.setdefault(bank.keys[match], parts[held][query])
        for name in others:
            for sample in parts[name]:
                if original := copies.get(pixels.keys[sample]):
                    leaks[sample] = f"a copy of {original.name} in the {held} split"
            parts[name] = [sample for sample in parts[name] if pixels.keys[sample] not in copies]
    if leaks:
        splits.left_out |= leaks
        splits.notes.append(
            f"Copies of held-out images, left out ({len(leaks)}): {some(s.name for s in leaks)}."
        )
