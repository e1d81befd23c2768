"""`vx audit`: what is wrong with a dataset, before any training."""

import os
from collections import Counter
from pathlib import Path

from vx.arguments import checked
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
from vx.workspace.catalogue import Catalogue
from vx.workspace.doubts import MIN_PER_CLASS
from vx.workspace.findings import Findings, examine
from vx.workspace.problems import KINDS, Problem, problems_in
from vx.workspace.workspace import Workspace

SHOWN, OF_A_GROUP = 60, 4  # Findings of each kind on the page, and pictures of one.


@ReturnsJson
@checked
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
    tags: bool | None = None,
    device: str = "auto",
) -> Findings:
    """Audit a folder, or a recipe's dataset, and write a page of the findings.

    `model` is a run whose embeddings judge the labels, in place of the pretrained backbone's.
    """
    if out and Path(out).suffix.lower() not in (".html", ".htm"):
        raise UserError(f"The audit's page is HTML. Name it so, not {out}.")
    page = Output(Path(out) if out else _default_page(Path(target)), "audit").check()
    device_name(device)
    if Path(target).is_dir() and set:
        raise UserError("--set changes a recipe. For a folder, use --labels and the like.")
    if Path(target).is_dir():
        sheet = Path(labels) if labels else None
        dataset = read_folder(
            Path(target).absolute(),
            labels=sheet,
            layout=layout,
            label_column=label_column,
            groups=groups,
            tags=tags,
        )
    elif labels or label_column or layout != "auto" or groups is not True or tags is not None:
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
    workspace = Workspace(Catalogue.read(dataset.samples(), encoder), dataset.target)
    workspace.labels = {sample: str(sample.label) for sample in labelled}
    splits = {sample: split for split, samples in dataset.parts().items() for sample in samples}
    findings = examine(splits, workspace, {s for s in splits if s.is_reviewed}, notes, str(page.path))
    _write_page(findings, splits, page, Path(target))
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


def _write_page(findings: Findings, splits: dict[Sample, str], out: Output, target: Path) -> None:
    problems = problems_in(findings)
    by_kind = {kind: [problem for problem in problems if problem.kind == kind] for kind in KINDS}
    shown = {file for problem in problems for file in problem.files}
    groups = ([entry.file for entry in group] for group in findings.groups)
    others = [Problem("groups", files) for files in groups if not shown.issuperset(files)]
    names = {
        file
        for some_problems in (*by_kind.values(), others)
        for problem in some_problems[:SHOWN]
        for file in problem.files[:OF_A_GROUP]
    }
    chosen = [sample for sample in splits if sample.name in names]
    write_page(
        out,
        "audit.html",
        name=target.resolve().name,
        found=findings,
        kinds=KINDS,
        problems=by_kind,
        other_groups=others,
        images={s.name: (s.label, splits[s], url) for s, url in zip(chosen, thumbnails(chosen), strict=True)},
        limit=SHOWN,
        of_a_group=OF_A_GROUP,
    )
