"""`vx evaluate`."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vx.components.options import Checker
from vx.components.registry import Choice, datasets
from vx.console import note, progress
from vx.data.copies import find_copies
from vx.data.dataset import Sample
from vx.data.decode import check_readable, describe_unreadable
from vx.data.folders import read_folder
from vx.data.hashes import hash_images
from vx.data.images import PixelCache
from vx.data.labels import clean
from vx.errors import Unreadable, UserError, did_you_mean, some
from vx.recipe.load import read_tables
from vx.runs.folder import Run, open_run
from vx.runs.metrics import score
from vx.runs.prepare import load_dataset
from vx.tools.classifier import Classifier, load
from vx.training.scoring import Knn


def evaluate(
    run: str | os.PathLike[str],
    folder: str | os.PathLike[str] | None = None,
    *,
    labels: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """Score a model on a labelled folder, or else on its run's test split (validation, if it has none)."""
    classifier, home = load(run), open_run(run)
    if folder is not None:
        classifier.require_head()
        split, samples = _from_folder(classifier, Path(folder), Path(labels) if labels else None)
    elif labels or not home.finished or classifier.path.name != "model.safetensors":
        raise UserError("Name a folder of labelled images to score on: vx evaluate MODEL FOLDER")
    else:
        split = next((name for name in ("test", "validation") if home.result[name]), "")
        if not split:
            raise UserError(
                "This run held no images out. Name a folder of labelled images: vx evaluate RUN FOLDER"
            )
        samples = _from_run(home, split)
    read, features, unreadable = _features(classifier, samples)
    if classifier.card.has_head:
        probabilities = classifier.probabilities(features)
    else:
        known, bank, _ = _features(classifier, _from_run(home, "train"))
        knn = Knn(**home.result["stages"][-1]["scoring"])
        probabilities = knn.vote(features, bank, _numbers(classifier, known), len(classifier.classes)).exp()
    return {
        "split": split,
        "scored_by": "head" if classifier.card.has_head else "knn",
        "classes": classifier.classes,
        **score(probabilities, _numbers(classifier, read), classifier.classes),
        "unreadable": unreadable,
        "trained_on": _count_trained_on(home, read, classifier.card.image_size) if folder is not None else 0,
    }


def _from_folder(classifier: Classifier, folder: Path, labels: Path | None) -> tuple[str, list[Sample]]:
    aliases = classifier.card.aliases

    def label_of(parts: tuple[str, ...]) -> str | None:
        if len(parts) > 1:
            return clean(parts[0])
        return aliases.get(parts[0].partition("_")[0]) if "_" in parts[0] else None  # CLASS_N.jpg

    dataset = read_folder(
        folder.absolute(), labels=labels, classes=[*classifier.classes, *aliases], label_of=label_of
    )
    for remark in dataset.notes:
        note(remark, "yellow")
    split, found = next(
        ((n, dataset.parts()[n]) for n in ("test", "validation", "train") if dataset.parts()[n]), ("", [])
    )
    if not found:
        raise UserError(
            f"{folder} has no labelled images. Sort them into class folders, or add --labels CSV."
        )
    samples = [Sample(s.name, s.source, aliases.get(str(s.label), s.label)) for s in found]
    samples = [
        sample for sample in samples if sample.label
    ]  # An empty alias marks a folder that is no class.
    if strange := sorted({str(sample.label) for sample in samples} - set(classifier.classes)):
        raise UserError(
            f"The model has no class {some(map(repr, strange))}. "
            f"{did_you_mean(strange[0], classifier.classes)}"
        )
    if split == "train" and dataset.unlabeled:
        note(f"Not scored, for want of labels: {len(dataset.unlabeled)} images.", "yellow")
    return "folder" if split == "train" else split, samples


def _dataset_of(run: Run) -> Choice:
    checker = Checker(run.folder)
    choice = checker.component(datasets, read_tables(run.folder / "recipe.toml")["dataset"], "dataset")
    checker.finish(f"The run's dataset is needed, or a FOLDER to score on. {run.folder / 'recipe.toml'}")
    assert choice
    return choice


def _from_run(run: Run, split: str) -> list[Sample]:
    """The very images that the run had in a split, found again by their content."""
    choice = _dataset_of(run)
    wanted = [row for row in run.images() if row[3] == split]
    names = {name for name, *_ in wanted}
    candidates = [s for part in load_dataset(choice).parts().values() for s in part if s.name in names]
    by_key = dict(zip(hash_images(candidates), candidates, strict=True))
    if lost := [name for name, key, *_ in wanted if key not in by_key]:
        raise UserError(
            f"{len(lost)} images of the run's {split} split have changed or gone: {some(lost)}. "
            "Put them back, or name a folder to score on."
        )
    return [Sample(name, by_key[key].source, label) for name, key, label, _ in wanted]


def _features(
    classifier: Classifier, samples: Sequence[Sample]
) -> tuple[list[Sample], Tensor, dict[str, str]]:
    read: list[Sample] = []
    features, unreadable = torch.empty(len(samples), classifier.model.width), {}
    with progress("Scoring", len(samples)) as advance:
        for sample, (_, row) in zip(samples, classifier.features(s.source for s in samples), strict=True):
            advance(1)
            if isinstance(row, Unreadable):
                unreadable[sample.name] = str(row)
            else:
                features[len(read)] = row
                read.append(sample)
    check_readable(unreadable, len(samples))
    if unreadable:
        note(describe_unreadable(unreadable), "yellow")
    return read, features[: len(read)], unreadable


def _numbers(classifier: Classifier, samples: Sequence[Sample]) -> Tensor:
    numbers = {name: number for number, name in enumerate(classifier.classes)}
    return torch.tensor([numbers[str(sample.label)] for sample in samples])


def _count_trained_on(run: Run, samples: Sequence[Sample], size: int) -> int:
    if not run.finished:
        return 0
    trained = run.hashes_in("train")
    seen = {row for row, key in enumerate(hash_images(samples)) if key in trained}
    with suppress(UserError):  # The training images have moved or changed, and only their hashes are left.
        # A dataset that is known by name alone might be downloaded just for this.
        if any(isinstance(value, Path) for value in _dataset_of(run).options.values()):
            known = _from_run(run, "train")
            pixels = PixelCache([*known, *samples], size)
            seen |= {row for row, _ in find_copies(pixels.images(samples), pixels.images(known))}
    if seen:
        note(
            f"The model was trained on {len(seen)} of these {len(samples)} images, or on copies of them, so "
            "this score flatters it.",
            "yellow",
        )
    return len(seen)
