"""`vx evaluate`."""

import os
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from vx.arguments import checked
from vx.arrays import Array, Floats, Mask
from vx.console import note
from vx.data.dataset import Dataset, Sample, clean
from vx.data.decode import check_readable, describe_unreadable
from vx.data.folders import read_folder
from vx.data.groups import Likeness
from vx.data.layouts import Layout
from vx.data.named_groups import Groups
from vx.data.pixels import PixelCache
from vx.data.splits import describe_aided
from vx.errors import UserError, did_you_mean, some
from vx.inference.decision import Answers
from vx.inference.provenance import Provenance
from vx.runs.card import model_path
from vx.runs.folder import Run, open_run
from vx.runs.record import dataset_choice, recorded_dataset, training_images
from vx.targets.scores import Scores
from vx.tools.plain_results import ReturnsJson
from vx.tools.predict import Classifier


@dataclass(frozen=True)
class OtherClass:
    """A class that the model lacks."""

    images: int
    taken_for: dict[str, int]  # By the best guess.
    rejected: float | None


@dataclass(frozen=True)
class Evaluation:
    split: str
    scored_by: str
    scores: Scores
    unreadable: dict[str, str] = field(default_factory=dict)
    trained_on: int = 0
    unseen: Scores | None = None  # Without the images that the model was trained on, if there are both kinds.
    other_classes: dict[str, OtherClass] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        fields = asdict(self) | {
            "classes": list(self.scores.per_class),
            "unseen": self.unseen and self.unseen.as_json(),
        }
        del fields["scores"]
        return fields | self.scores.as_json()


@ReturnsJson
@checked
def evaluate(
    run: str | os.PathLike[str],
    folder: str | os.PathLike[str] | None = None,
    *,
    labels: str | os.PathLike[str] | None = None,
    layout: Layout = "auto",
    label_column: str | None = None,
    groups: Groups = True,
    device: str = "auto",
) -> Evaluation:
    """Score a model on a labelled folder, or else on its run's test split (validation, if it has none)."""
    classifier, home = Classifier(model_path(run), device), open_run(run)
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
            tags=not classifier.decision.target.is_exclusive,
        )
        return _on_folder(classifier, home, dataset, Path(folder))
    if labels or not home.finished or classifier.path.name != "model.safetensors":
        raise UserError("Name a folder of labelled images to score on: vx evaluate MODEL FOLDER")
    result = home.read_result()
    split = next(reversed(result.scores()), None)
    if not split:
        raise UserError(
            "This run held no images out. Name a folder of labelled images: vx evaluate RUN FOLDER"
        )
    if split == "cross_validation":  # The model has since learnt from every one of those images.
        return Evaluation(split, result.scored_by, result.scores()[split])
    decision, group_of = classifier.decision, home.groups()
    if not classifier.card.has_head:
        from vx.training.scoring import Knn  # It needs torch.

        _, bank, known = _features_of_split(classifier, home, "train")
        decision = Knn(**result.stages[-1].scoring).among(bank, known, decision.target)
    names, features, encoded = _features_of_split(classifier, home, split)
    scores = decision.score(decision.answer(features), encoded, [group_of[name] for name in names])
    return Evaluation(split, result.scored_by, scores)


def _features_of_split(classifier: Classifier, run: Run, split: str) -> tuple[list[str], Floats, Array]:
    """The names, features and labels of the very images that the run had there."""
    rows = [row for row in run.images() if row.split == split]
    samples = recorded_dataset(dataset_choice(run), run.read_images()).parts()[split]
    pixels = PixelCache(samples, classifier.card.image_size, classifier.card.pixel_range)
    now = {sample.name: key for sample, key in pixels.keys.items()}
    if lost := [row.name for row in rows if now.get(row.name) != row.key]:
        raise UserError(
            f"{len(lost)} images of the run's {split} split have changed or gone: {some(lost)}. "
            "Put them back, or name a folder to score on."
        )
    labels = classifier.decision.target.encode([sample.label for sample in samples])
    return list(now), classifier.encoder.features(pixels, list(now.values())), labels


def _on_folder(classifier: Classifier, run: Run, dataset: Dataset, folder: Path) -> Evaluation:
    split, samples = _labelled(classifier, dataset, folder)
    card, decision, target = classifier.card, classifier.decision, classifier.decision.target
    pixels = PixelCache([*samples, *(replace(s, group=None) for s in training_images(run))], card.image_size)
    unreadable = {sample.name: pixels.unreadable[sample] for sample in samples if sample in pixels.unreadable}
    check_readable(unreadable, len(samples))
    for remark in describe_unreadable(unreadable) + pixels.describe_range(card.pixel_range):
        note(remark, "yellow")
    groups, samples = Likeness(list(pixels.keys), pixels).groups(), [s for s in samples if s in pixels.keys]
    is_learnt = _is_learnt(samples, groups, pixels, card.provenance, run)
    labels = target.encode([sample.label for sample in samples])
    features = classifier.encoder.features(
        pixels.in_range(card.pixel_range), [pixels.keys[s] for s in samples]
    )
    has_class = target.is_labeled(labels)

    def score(chosen: Mask) -> Scores:
        own = [groups[sample] for sample in compress(samples, chosen.tolist())]
        return decision.score(decision.answer(features[chosen]), labels[chosen], own)

    is_unseen = has_class & ~is_learnt
    return Evaluation(
        split,
        "head",
        score(has_class),
        unreadable,
        trained_on=int(is_learnt.sum()),
        unseen=score(is_unseen) if is_learnt.any() and is_unseen.any() else None,
        other_classes=_other_classes(
            list(compress(samples, (~has_class).tolist())), decision.answer(features[~has_class])
        ),
    )


def _other_classes(samples: list[Sample], answers: Answers) -> dict[str, OtherClass]:
    rows: defaultdict[str, list[int]] = defaultdict(list)
    for row, sample in enumerate(samples):
        rows[str(sample.label)].append(row)
    return {
        name: OtherClass(
            len(own),
            dict(Counter(answers.labels[row] for row in own).most_common()),
            None if answers.rejected is None else int(answers.rejected[own].sum()) / len(own),
        )
        for name, own in rows.items()
    }


def _is_learnt(
    samples: list[Sample], groups: dict[Sample, str], pixels: PixelCache, provenance: Provenance, run: Run
) -> Mask:
    """Whether the model was trained on each image, on a copy of it or on its group."""
    learnt = {groups[sample] for sample, marks in pixels.marks().items() if provenance.knows_label(marks)}
    by_look = [groups[sample] in learnt for sample in samples]
    names = set()
    if run.finished:
        record = run.read_images()
        names = {record.groups.get(row.name) for row in record.images if row.split == "train"} - {None}
    by_name = [sample.group in names and not known for sample, known in zip(samples, by_look, strict=True)]
    if any(by_look):
        note(
            f"The model was trained on {sum(by_look)} of these {len(samples)} images, or on similar shots.",
            "yellow",
        )
    if any(by_name):
        note(
            f"{sum(by_name)} images have the group of a training image, so they count as trained on. If "
            "those names mean other things here, add --groups false.",
            "yellow",
        )
    if len(pixels.keys) == len(samples):
        note("The training images aren't at hand, so edited copies of them can't be recognised.", "yellow")
    return np.logical_or(by_look, by_name)


def _label_of(aliases: dict[str, str], parts: tuple[str, ...]) -> str | None:
    if len(parts) > 1:
        return clean(parts[0])
    return aliases.get(parts[0].partition("_")[0]) if "_" in parts[0] else None  # CLASS_N.jpg


def _labelled(classifier: Classifier, dataset: Dataset, folder: Path) -> tuple[str, list[Sample]]:
    """The split to score, and its images under the model's names for their classes."""
    split = next((name for name in ("test", "validation") if dataset.parts()[name]), "train")
    for remark in dataset.notes + describe_aided(dataset.parts()[split]):
        note(remark, "yellow")
    aliases = classifier.card.aliases  # An empty one marks a folder that is no class.
    renamed = (replace(s, label=aliases.get(str(s.label), s.label)) for s in dataset.parts()[split])
    samples = [sample for sample in renamed if sample.label]
    if not samples:
        raise UserError(
            f"{folder} has no labelled images. Sort them into class folders, or add --labels CSV."
        )
    named = classifier.decision.target.tally(sample.label for sample in samples).keys()
    strange = sorted(named - set(classifier.classes))
    spellings = {name.casefold() for name in classifier.classes}
    misspelt = [name for name in strange if name.casefold() in spellings and len(name) > 1]
    if misspelt or (named and named.isdisjoint(classifier.classes)):
        names = misspelt or strange
        raise UserError(
            f"The model has no class {some(map(repr, names))}. {did_you_mean(names[0], classifier.classes)}"
        )
    if strange and not classifier.decision.target.is_exclusive:
        note(f"Not scored, since the model lacks them: the tags {some(strange)}.", "yellow")
    if split == "train" and dataset.unlabeled:
        note(f"Not scored, for want of labels: {len(dataset.unlabeled)} images.", "yellow")
    return "folder" if split == "train" else split, samples
