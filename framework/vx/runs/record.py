"""A run's record of its images, from which it has the same splits on any machine and in any release."""

from contextlib import suppress
from dataclasses import replace

from vx.components.options import Checker
from vx.components.registry import Choice, datasets
from vx.data.dataset import Dataset, Sample
from vx.data.depth import PixelRange
from vx.data.groups import Likeness
from vx.data.pixels import PixelCache
from vx.data.splits import Splits
from vx.errors import UserError, some
from vx.files import write_json
from vx.recipe.schema import Split
from vx.recipe.toml import read_tables
from vx.runs.folder import Run
from vx.runs.results import FORMAT, ImageRecord, ImageRow


def write_record(
    run: Run,
    classes: list[str],
    target: str,
    splits: Splits,
    keys: dict[Sample, str],
    pixel_range: PixelRange,
) -> None:
    used = {sample: split for split, samples in splits.parts.items() for sample in samples}
    record = ImageRecord(
        format=FORMAT,
        classes=classes,
        target=target,
        images=[
            ImageRow(s.name, keys[s], None if split == "unlabeled" else s.label, split)
            for s, split in used.items()
        ],
        groups={s.name: splits.groups[s] for s in used if splits.groups[s] != keys[s]},
        unused=[sample.name for sample in keys if sample not in used],
        pixel_range=pixel_range,
        notes=splits.notes,
    )
    write_json(run.folder / "images.json", vars(record), indent=None)


def dataset_choice(run: Run) -> Choice:
    checker, path = Checker(run.folder), run.folder / "recipe.toml"
    choice = checker.component(datasets, read_tables(path).get("dataset"), "dataset")
    checker.finish(f"The run's dataset is needed, or a FOLDER to score on. {path}")
    assert choice
    return choice


def as_recorded(choice: Choice, record: ImageRecord | None) -> Choice:
    """A labels file stays the kind that the run took it for."""
    if not record or choice.options.get("tags", False) is not None:
        return choice
    return replace(
        choice, options={**choice.options, "tags": False if record.target == "one_class" else None}
    )


def recorded_dataset(choice: Choice, record: ImageRecord) -> Dataset:
    """The recorded images that are still there, with their recorded splits and labels."""
    if choice.options.get("labels") and "layout" in choice.options:
        # Only the files are needed, so no question about the folders may stand in the way.
        choice = replace(choice, options={**choice.options, "layout": "flat"})
    whole: Dataset = datasets.build(as_recorded(choice, record))
    found = {sample.name: sample for sample in whole.samples()}
    dataset = Dataset(record.classes, [], aliases=whole.aliases, target=record.target)
    for row in record.images:
        if sample := found.get(row.name):
            dataset.parts()[row.split].append(replace(sample, label=row.label or sample.label))
    return dataset


def training_images(run: Run) -> list[Sample]:
    """The labelled ones, if they are still in place."""
    with suppress(UserError):
        # A dataset that is known by name alone might be downloaded just for this.
        if run.finished and (choice := dataset_choice(run)).files():
            return recorded_dataset(choice, run.read_images()).train
    return []


def recorded_splits(record: ImageRecord, dataset: Dataset, pixels: PixelCache, settings: Split) -> Splits:
    """Made of the dataset's images, which must be as they were."""
    now = {sample.name: sample for sample in pixels.keys}
    _check_same(record, now, dataset, pixels, settings)
    splits = Splits({name: [] for name in dataset.parts()}, {}, notes=list(record.notes))
    found = Likeness(list(pixels.keys), pixels).groups() if record.format == 1 else {}
    for row in record.images:
        splits.parts[row.split].append(now[row.name])
        splits.groups[now[row.name]] = found.get(now[row.name]) or record.groups.get(row.name, row.key)
    return splits


def _check_same(
    record: ImageRecord, now: dict[str, Sample], dataset: Dataset, pixels: PixelCache, settings: Split
) -> None:
    kept, pool = [row for row in record.images if row.name in now], set(dataset.unlabeled)
    known = {row.name for row in record.images} | set(record.unused)

    def is_relabelled(row: ImageRow) -> bool:
        if row.label:
            return now[row.name].label != row.label
        return now[row.name] not in pool and not settings.labels_per_class

    kinds = {
        "added": [name for name in now if name not in known],
        "removed": [row.name for row in record.images if row.name not in now],
        "changed": [row.name for row in kept if pixels.keys[now[row.name]] != row.key],
        "relabelled": [row.name for row in kept if is_relabelled(row)],
    }
    changes = [f"{len(names)} {kind} ({some(names, 3)})" for kind, names in kinds.items() if names]
    if changes or record.classes != dataset.classes:
        raise UserError(
            f"The dataset has changed since this run began: {'; '.join(changes) or 'its classes'}. "
            "Put it back as it was, or start a new run with another --out."
        )
