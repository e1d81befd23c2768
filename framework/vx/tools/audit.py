"""`vx audit`: what is wrong with a dataset, before any training."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional as F

from vx.components.registry import datasets
from vx.data.dataset import Dataset, Sample, natural
from vx.data.folders import read_folder
from vx.data.groups import Likeness
from vx.data.images import PixelCache
from vx.data.layouts import Layout
from vx.data.named_groups import Groups
from vx.errors import UserError, some
from vx.files import cache_dir
from vx.outputs import Output
from vx.pages.render import thumbnails, write_page
from vx.recipe.bundled import bundled_recipes
from vx.recipe.load import load_recipe
from vx.recipe.overrides import Overrides
from vx.tools.backbone import Backbone, open_backbone
from vx.training.hardware import choose_hardware
from vx.training.heads import fit_linear, folds

CHEAP_SIZE = 32
MIN_PER_CLASS = 5  # With fewer, the other images of a class say too little about one of them.
DECAY = 0.1
ODDS = 6  # How many times likelier than the given label another class has to be.
SHOWN = 100  # Findings of each kind on the page.


def audit(
    target: str | os.PathLike[str],
    set: Overrides = (),
    *,
    labels: str | os.PathLike[str] | None = None,
    model: str | os.PathLike[str] | None = None,
    check_labels: bool = True,
    out: str | Path | None = None,
    layout: Layout = "auto",
    label_column: str | None = None,
    groups: Groups = True,
    device: str = "auto",
) -> dict[str, Any]:
    """Audit a folder, or a recipe's dataset, and write a page of the findings.

    `model` is a run whose embeddings judge the labels, in place of the pretrained backbone's.
    """
    if out and Path(out).suffix.lower() not in (".html", ".htm"):
        raise UserError(f"The audit's page is HTML. Name it so, not {out}.")
    page = Output(Path(out) if out else _default_page(Path(target)), "audit").check()
    choose_hardware(device)
    if Path(target).is_dir():
        sheet = Path(labels) if labels else None
        dataset = read_folder(
            Path(target).absolute(), labels=sheet, layout=layout, label_column=label_column, groups=groups
        )
    elif labels or label_column or layout != "auto" or groups is not True:
        raise UserError(
            "--labels and the like go with a folder. For a recipe, use --set dataset.labels=FILE."
        )
    else:
        dataset = _dataset_of_recipe(Path(target), set)
    split_of = {sample: split for split, samples in dataset.parts().items() for sample in samples}
    labelled = [sample for sample, split in split_of.items() if split != "unlabeled"]
    notes = list(dataset.notes)
    try:
        dataset.check()
    except UserError as error:
        notes.append(str(error))
    backbone = _backbone(labelled, model, device, notes) if check_labels else None
    pixels = PixelCache(list(split_of), backbone.size if backbone else CHEAP_SIZE)

    def describe(sample: Sample) -> dict[str, Any]:
        split = split_of[sample]
        return {"file": sample.name, "split": split, "label": None if split == "unlabeled" else sample.label}

    likeness = Likeness(list(pixels.keys), pixels)
    group_of, by_group = likeness.groups(), defaultdict(list)
    for sample, group in group_of.items():
        by_group[group].append(sample)
    identical = likeness.same_pixels()
    size_of = {members[0]: len(members) for members in identical}
    alike = [members for members in likeness.same_thing() if size_of[members[0]] < len(members)]
    exact, near, pictures, together = (
        [[describe(sample) for sample in members] for members in sets if len(members) > 1]
        for sets in (identical, alike, likeness.same_picture(), by_group.values())
    )
    sizes = Counter(sample.label for sample in dataset.train or labelled)
    counts = Counter((sample.label, split_of[sample]) for sample in labelled)
    findings = {
        "images": {split: len(samples) for split, samples in dataset.parts().items()},
        "classes": {
            name: {split: counts[name, split] for split in ("train", "validation", "test")}
            for name in sorted({str(sample.label) for sample in labelled}, key=natural)
        },
        "imbalance": max(sizes.values()) / min(sizes.values()) if sizes else None,
        "unreadable": [{"file": sample.name, "reason": why} for sample, why in pixels.unreadable.items()],
        "exact_duplicates": exact,
        "near_duplicates": near,
        "conflicting_labels": [g for g in pictures if len({i["label"] for i in g} - {None}) > 1],
        "groups": sorted(together, key=len, reverse=True),
        "leaks": [g for g in together if _leaks({image["split"] for image in g})],
        "wrong_labels": backbone
        and [describe(s) | doubt for s, doubt in _wrong_labels(backbone, pixels, labelled, group_of).items()],
        "notes": notes,
    }
    return findings | {"page": str(_write_page(findings, split_of, page, Path(target)))}


def _dataset_of_recipe(target: Path, overrides: Overrides) -> Dataset:
    if target.suffix.lower() != ".toml" and target.name not in bundled_recipes():
        raise UserError(f"'{target}' is no folder or recipe. Write: vx audit FOLDER [--labels CSV]")
    dataset: Dataset = datasets.build(load_recipe(target, overrides).dataset)
    return dataset


def _backbone(
    labelled: list[Sample], model: str | os.PathLike[str] | None, device: str, notes: list[str]
) -> Backbone | None:
    counts = Counter(sample.label for sample in labelled)
    small = [name for name, count in counts.items() if count < MIN_PER_CLASS]
    if len(counts) - len(small) < 2:
        notes.append(f"Labels weren't checked: that takes two classes of {MIN_PER_CLASS} images or more.")
        return None
    if small:
        notes.append(f"Labels weren't checked in classes of under {MIN_PER_CLASS} images: {some(small)}.")
    try:
        return open_backbone(model, device)
    except UserError as error:
        if model:
            raise
        notes.append(f"Labels weren't checked. {str(error).splitlines()[0]}")
        return None


def _leaks(splits: set[str]) -> bool:
    return len(splits) > 1 and bool(splits & {"validation", "test"})


def _wrong_labels(
    backbone: Backbone, pixels: PixelCache, labelled: list[Sample], groups: dict[Sample, str]
) -> dict[Sample, dict[str, Any]]:
    """Images that a head fitted on the others puts firmly in another class, surest first."""
    counts = Counter(str(sample.label) for sample in labelled if sample in pixels.keys)
    classes = [name for name, count in counts.items() if count >= MIN_PER_CLASS]
    samples = [
        sample for sample in labelled if sample in pixels.keys and counts[str(sample.label)] >= MIN_PER_CLASS
    ]
    if len(classes) < 2:
        return {}
    features, labels = backbone.embed(pixels, samples), pixels.images(samples, classes).labels
    fold_of = folds(labels, [groups[sample] for sample in samples])
    logits, trusted = torch.zeros(len(samples), len(classes)), torch.ones(len(samples), dtype=torch.bool)
    for _ in range(2):  # The second heads are fitted without the first ones' suspects.
        for fold in fold_of.unique():
            fitted = (fold_of != fold) & trusted
            if not fitted.any():
                continue
            weights = 1 / labels[fitted].bincount()[labels[fitted]]
            head = fit_linear(features[fitted], labels[fitted], len(classes), DECAY, weights / weights.mean())
            logits[fold_of == fold] = F.linear(features[fold_of == fold], *head)
        log_odds = logits.amax(1) - logits.gather(1, labels[:, None])[:, 0]
        trusted = log_odds.exp() < ODDS
    confidence, suggested = logits.softmax(1).max(1)
    # A class with one group is never seen by the heads that judge it.
    spread = Counter(label for label, _ in {(sample.label, groups[sample]) for sample in samples})
    return {
        samples[i]: {"suggested": classes[int(suggested[i])], "confidence": round(confidence[i].item(), 4)}
        for i in log_odds.argsort(descending=True).tolist()
        if not trusted[i] and spread[samples[i].label] > 1
    }


def _default_page(target: Path) -> Path:
    inside = target.is_dir() and Path.cwd().is_relative_to(target.resolve())
    return (cache_dir() if inside else Path()) / "audit.html"


def _write_page(findings: dict[str, Any], samples: Iterable[Sample], out: Output, target: Path) -> Path:
    # A group that is one set of duplicates is already on the page.
    listed = {tuple(i["file"] for i in g) for g in findings["exact_duplicates"] + findings["near_duplicates"]}
    named = [group for group in findings["groups"] if tuple(image["file"] for image in group) not in listed]
    findings = findings | {"named_groups": named}
    kinds = ("conflicting_labels", "leaks", "exact_duplicates", "near_duplicates", "named_groups")
    shown = [image for kind in kinds for group in findings[kind][:SHOWN] for image in group[:6]]
    names = {image["file"] for image in shown + (findings["wrong_labels"] or [])[:SHOWN]}
    chosen = [sample for sample in samples if sample.name in names]
    pictures = dict(zip((sample.name for sample in chosen), thumbnails(chosen), strict=True))
    return write_page(
        out, "audit.html", name=target.resolve().name, found=findings, pictures=pictures, limit=SHOWN
    )
