"""`vx audit`: what is wrong with a dataset, before any training."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from vx.components.registry import datasets
from vx.data.dataset import Dataset, Sample
from vx.data.folders import read_folder
from vx.data.layouts import Layout
from vx.data.named_groups import Groups
from vx.errors import UserError, some
from vx.files import cache_dir
from vx.inference.devices import device_name
from vx.inference.encoder import Encoder
from vx.outputs import Output
from vx.pages.render import thumbnails, write_page
from vx.recipe.bundled import bundled_recipes
from vx.recipe.load import load_recipe
from vx.recipe.overrides import Overrides
from vx.tools.plain_results import ReturnsJson
from vx.workspace.backbone import open_encoder
from vx.workspace.findings import Findings, examine
from vx.workspace.workspace import MIN_PER_CLASS, Workspace

SHOWN = 100  # Findings of each kind on the page.


@ReturnsJson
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
) -> Findings:
    """Audit a folder, or a recipe's dataset, and write a page of the findings.

    `model` is a run whose embeddings judge the labels, in place of the pretrained backbone's.
    """
    if out and Path(out).suffix.lower() not in (".html", ".htm"):
        raise UserError(f"The audit's page is HTML. Name it so, not {out}.")
    page = Output(Path(out) if out else _default_page(Path(target)), "audit").check()
    device_name(device)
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
    notes = list(dataset.notes)
    try:
        dataset.check()
    except UserError as error:
        notes.append(str(error))
    labelled = dataset.train + dataset.validation + dataset.test
    counts = dataset.label_kind().tally(sample.label for sample in labelled)
    encoder = _encoder(counts, model, device, notes) if check_labels else None
    workspace = Workspace(dataset.samples(), encoder, dataset.target)
    for sample in dataset.unlabeled:  # Their labels only measure pseudo-labels.
        workspace.label(sample, None)
    findings = examine(dataset, workspace, encoder is not None, notes, str(page.path))
    _write_page(findings, workspace.samples, page, Path(target))
    return findings


def _dataset_of_recipe(target: Path, overrides: Overrides) -> Dataset:
    if target.suffix.lower() != ".toml" and target.name not in bundled_recipes():
        raise UserError(f"'{target}' is no folder or recipe. Write: vx audit FOLDER [--labels CSV]")
    dataset: Dataset = datasets.build(load_recipe(target, overrides).dataset)
    return dataset


def _encoder(
    counts: Counter[str], model: str | os.PathLike[str] | None, device: str, notes: list[str]
) -> Encoder | None:
    small = [name for name, count in counts.items() if count < MIN_PER_CLASS]
    if len(counts) - len(small) < 2:
        notes.append(f"Labels weren't checked: that takes two classes of {MIN_PER_CLASS} images or more.")
        return None
    if small:
        notes.append(f"Labels weren't checked in classes of under {MIN_PER_CLASS} images: {some(small)}.")
    try:
        return open_encoder(model, device)
    except UserError as error:
        if model:
            raise
        notes.append(f"Labels weren't checked. {str(error).splitlines()[0]}")
        return None


def _default_page(target: Path) -> Path:
    inside = target.is_dir() and Path.cwd().is_relative_to(target.resolve())
    return (cache_dir() if inside else Path()) / "audit.html"


def _write_page(findings: Findings, samples: Iterable[Sample], out: Output, target: Path) -> None:
    # A group that is one set of duplicates is already on the page.
    listed = {tuple(group) for group in findings.exact_duplicates + findings.near_duplicates}
    kinds = {
        "conflicting_labels": findings.conflicting_labels,
        "leaks": findings.leaks,
        "exact_duplicates": findings.exact_duplicates,
        "near_duplicates": findings.near_duplicates,
        "other_groups": [group for group in findings.groups if tuple(group) not in listed],
    }
    names = {entry.file for groups in kinds.values() for group in groups[:SHOWN] for entry in group[:6]}
    names |= {suspect.file for suspect in (findings.wrong_labels or [])[:SHOWN]}
    chosen = [sample for sample in samples if sample.name in names]
    previews = dict(zip((sample.name for sample in chosen), thumbnails(chosen), strict=True))
    write_page(
        out,
        "audit.html",
        name=target.resolve().name,
        found=findings,
        sets=kinds,
        pictures=previews,
        limit=SHOWN,
    )
