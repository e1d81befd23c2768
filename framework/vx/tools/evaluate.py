"""`vx evaluate`."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vx.components.options import Checker
from vx.components.registry import Choice, datasets
from vx.console import note, progress
from vx.data.dataset import Dataset, Sample, clean
from vx.data.decode import check_readable, describe_unreadable
from vx.data.folders import read_folder
from vx.data.groups import Likeness
from vx.data.hashes import hash_images
from vx.data.images import PixelCache
from vx.data.layouts import Layout
from vx.data.named_groups import Groups
from vx.errors import Unreadable, UserError, did_you_mean, some
from vx.recipe.load import read_tables
from vx.runs.data import load_dataset
from vx.runs.folder import SCORED, Run, open_run
from vx.runs.metrics import score
from vx.tools.classifier import Classifier, load
from vx.training.hardware import keep_freed_memory
from vx.training.inference import embed
from vx.training.scoring import Knn


def evaluate(
    run: str | os.PathLike[str],
    folder: str | os.PathLike[str] | None = None,
    *,
    labels: str | os.PathLike[str] | None = None,
    layout: Layout = "auto",
    label_column: str | None = None,
    groups: Groups = True,
    device: str = "auto",
) -> dict[str, Any]:
    """Score a model on a labelled folder, or else on its run's test split (validation, if it has none)."""
    classifier, home = load(run, device=device), open_run(run)
    findings: dict[str, Any] = {
        "scored_by": "head" if classifier.card.has_head else "knn",
        "classes": classifier.classes,
        "unreadable": {},
        "trained_on": 0,
        "unseen": None,
        "other_classes": {},
    }
    if folder is not None:
        classifier.require_head()
        aliases = classifier.card.aliases
        dataset = read_folder(
            Path(folder).absolute(),
            labels=Path(labels) if labels else None,
            layout=layout,
            label_column=label_column,
            groups=groups,
            classes=[*classifier.classes, *aliases],
            label_of=partial(_label_of, aliases),
        )
        return findings | _on_folder(classifier, home, dataset, Path(folder))
    if labels or not home.finished or classifier.path.name != "model.safetensors":
        raise UserError("Name a folder of labelled images to score on: vx evaluate MODEL FOLDER")
    split = next((name for name in reversed(SCORED) if home.result.get(name)), None)
    if not split:
        raise UserError(
            "This run held no images out. Name a folder of labelled images: vx evaluate RUN FOLDER"
        )
    if split == "cross_validation":  # The model has since learnt from every one of those images.
        stored: dict[str, Any] = home.result[split]
        return findings | stored | {"split": split}
    return findings | _on_own_split(classifier, home, split) | {"split": split}


def _on_own_split(classifier: Classifier, run: Run, split: str) -> dict[str, Any]:
    samples, groups = _from_run(run, split), run.groups()
    read, features, unreadable = _features(classifier, samples)
    if classifier.card.has_head:
        probabilities = classifier.probabilities(features)
    else:
        known, bank, _ = _features(classifier, _from_run(run, "train"))
        knn = Knn(**run.result["stages"][-1]["scoring"])
        probabilities = knn.vote(features, bank, _numbers(classifier, known), len(classifier.classes)).exp()
    scores = score(
        probabilities, _numbers(classifier, read), classifier.classes, [groups[s.name] for s in read]
    )
    return scores | {"unreadable": unreadable}


def _on_folder(classifier: Classifier, run: Run, dataset: Dataset, folder: Path) -> dict[str, Any]:
    split, samples = _labelled(classifier, dataset, folder)
    known = _training_images(run)
    pixels = PixelCache([*samples, *known], classifier.card.image_size)
    unreadable = {sample.name: pixels.unreadable[sample] for sample in samples if sample in pixels.unreadable}
    check_readable(unreadable, len(samples))
    if unreadable:
        note(describe_unreadable(unreadable), "yellow")
    groups, provenance = Likeness(list(pixels.keys), pixels).groups(), classifier.card.provenance
    learnt = {group for sample, group in groups.items() if provenance.knows_label(pixels.keys[sample])}
    samples = [sample for sample in samples if sample in groups]
    images = pixels.in_range(classifier.card.pixel_range).images(samples, classifier.classes)
    if count := sum(groups[sample] in learnt for sample in samples):
        note(
            f"The model was trained on {count} of these {len(samples)} images, or on their groups.", "yellow"
        )
    keep_freed_memory()
    probabilities = classifier.probabilities(embed(classifier.model, images, classifier.hardware))
    has_class = images.labels >= 0
    answers: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for row in (~has_class).nonzero()[:, 0].tolist():
        answers[str(samples[row].label)][classifier.classes[int(probabilities[row].argmax())]] += 1

    def score_of(chosen: Tensor) -> dict[str, Any]:
        own = [groups[sample] for sample in compress(samples, chosen.tolist())]
        return score(probabilities[chosen], images.labels[chosen], classifier.classes, own)

    is_learnt = torch.tensor([groups[sample] in learnt for sample in samples])
    is_unseen = has_class & ~is_learnt
    return score_of(has_class) | {
        "split": split,
        "unreadable": unreadable,
        "trained_on": int(is_learnt.sum()),
        "unseen": score_of(is_unseen) if is_learnt.any() and is_unseen.any() else None,
        "other_classes": {
            name: {"images": taken.total(), "taken_for": dict(taken.most_common())}
            for name, taken in answers.items()
        },
    }


def _label_of(aliases: dict[str, str], parts: tuple[str, ...]) -> str | None:
    if len(parts) > 1:
        return clean(parts[0])
    return aliases.get(parts[0].partition("_")[0]) if "_" in parts[0] else None  # CLASS_N.jpg


def _labelled(classifier: Classifier, dataset: Dataset, folder: Path) -> tuple[str, list[Sample]]:
    """The split to score, and its images under the model's names for their classes."""
    for remark in dataset.notes:
        note(remark, "yellow")
    split = next((name for name in ("test", "validation") if dataset.parts()[name]), "train")
    aliases = classifier.card.aliases  # An empty one marks a folder that is no class.
    renamed = (replace(s, label=aliases.get(str(s.label), s.label)) for s in dataset.parts()[split])
    samples = [sample for sample in renamed if sample.label]
    if not samples:
        raise UserError(
            f"{folder} has no labelled images. Sort them into class folders, or add --labels CSV."
        )
    strange = sorted({str(sample.label) for sample in samples} - set(classifier.classes))
    spellings = {name.casefold() for name in classifier.classes}
    misspelt = [name for name in strange if name.casefold() in spellings and len(name) > 1]
    if misspelt or not any(sample.label in classifier.classes for sample in samples):
        names = misspelt or strange
        raise UserError(
            f"The model has no class {some(map(repr, names))}. {did_you_mean(names[0], classifier.classes)}"
        )
    if split == "train" and dataset.unlabeled:
        note(f"Not scored, for want of labels: {len(dataset.unlabeled)} images.", "yellow")
    return "folder" if split == "train" else split, samples


def _training_images(run: Run) -> list[Sample]:
    """If they are still in place, their copies and groups can be recognised, and not only their files."""
    with suppress(UserError):
        # A dataset that is known by name alone might be downloaded just for this.
        if run.finished and any(isinstance(value, Path) for value in _dataset_of(run).options.values()):
            trained = {name for name, _, _, split in run.images() if split == "train"}
            samples = load_dataset(_dataset_of(run)).samples()
            return [sample for sample in samples if sample.name in trained]
    return []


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
    candidates = [s for s in load_dataset(choice).samples() if s.name in names]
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
