"""`vx init`."""

import math
import os
from pathlib import Path
from statistics import median

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from vx.arguments import checked
from vx.console import command_line, duration, note
from vx.data.dataset import describe_counts
from vx.data.folders import read_folder
from vx.data.layouts import Layout
from vx.data.named_groups import Groups
from vx.errors import UserError, did_you_mean, some
from vx.files import write_text
from vx.inference.devices import device_name
from vx.recipe.bundled import recipes_folder
from vx.recipe.load import default_tables
from vx.recipe.schema import Delivery
from vx.recipe.toml import as_toml
from vx.workspace.planning import HELD_BACK, Plan, plan, plan_student

# From scratch, validation judges the training. With fewer labels, holding 30% out costs too much.
SPARE_TOTAL, SPARE_PER_CLASS = 500, 25


@checked
def init(
    folder: str | os.PathLike[str],
    *,
    labels: str | os.PathLike[str] | None = None,
    unlabeled: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] = "recipe.toml",
    pretrained: bool = True,
    minutes: float | None = None,
    small: bool = False,
    normal: str | None = None,
    recall: float | None = None,
    layout: Layout = "auto",
    label_column: str | None = None,
    groups: Groups = True,
    tags: bool | None = None,
    device: str = "auto",
) -> Path:
    """Look at a folder, say what is in it, and write a recipe that suits it and this machine.

    Given `minutes`, it also tries what else fits in that time, and keeps what helps.
    With `small`, the default model teaches a much faster one, for those minutes if they are given.
    With a `normal` class, the model gets a threshold that catches a share `recall` of everything else.
    """
    if recall is not None and not 0 < recall < 1:
        raise UserError("--recall is a share above 0 and below 1. For 95%, write 0.95.")
    if recall is not None and normal is None:
        raise UserError("--recall needs --normal, as in: --normal good --recall 0.95")
    if minutes is not None and not (pretrained and 0 < minutes < math.inf):
        raise UserError("--minutes is a number above 0, and doesn't go with --from-scratch.")
    if small and not pretrained:
        raise UserError("--small needs a pretrained teacher, so it doesn't go with --from-scratch.")
    target = Path(out).expanduser()
    if os.path.lexists(target):
        raise UserError(
            f"{target} already exists. To train on your latest labels: {command_line('run', target)}\n"
            "For a new recipe, remove it or choose another --out."
        )
    given = {"root": folder, "labels": labels, "unlabeled": unlabeled}
    paths = {key: Path(path).expanduser().resolve() for key, path in given.items() if path}
    dataset = read_folder(
        paths["root"],
        labels=paths.get("labels"),
        unlabeled=paths.get("unlabeled"),
        layout=layout,
        label_column=label_column,
        groups=groups,
        tags=tags,
    )
    dataset.check()
    counts = dataset.label_kind().tally(sample.label for sample in dataset.train)
    sizes = {split: len(samples) for split, samples in dataset.parts().items()}
    note(f"{describe_counts(len(counts), sizes)} They aren't opened until the run.")
    if counts:
        note(f"Labels: {some((f'{name}: {counts[name]}' for name in dataset.classes), 20)}.")
    if not labels and not counts and Path("labels.csv").exists():
        dataset.notes.append("labels.csv isn't used, since --labels doesn't name it.")
    for remark in dataset.notes:
        note(remark, "yellow")
    if len(counts) < 2 and (pretrained or counts):
        if labels:
            raise UserError(
                f"A classifier needs labels of two classes or more, and {labels} doesn't give them."
            )
        raise UserError(
            "A classifier needs labels of two classes or more. Give them with `vx label FOLDER`, or in a "
            "spreadsheet after `vx suggest`. Then pass the file with --labels."
        )
    has_tags = not dataset.label_kind().is_exclusive
    if normal is not None and has_tags:
        raise UserError("--normal is for classes. Each tag gets a threshold of its own.")
    if normal is not None and normal not in counts:
        raise UserError(f"--normal: there is no class '{normal}'. {did_you_mean(normal, counts)}")
    total, on_gpu, planned = sum(sizes.values()), False, Plan()
    learnt_from = sizes["train"] + sizes["unlabeled"]
    if small:
        planned = plan_student(learnt_from)
    # The default recipe is the same on any device, so it needn't wait for torch.
    if device_name(device) not in ("auto", "cpu") or minutes or not pretrained:
        from vx.inference.hardware import choose_hardware

        hardware = choose_hardware(device)
        on_gpu = hardware.device.type != "cpu"
        if minutes and small:
            planned = plan_student(learnt_from, minutes, hardware)
        elif minutes:
            planned = plan(minutes, total, sizes["train"], hardware)
        if minutes:
            _describe(planned, minutes)
    candidates = ["head", *(trial.name for trial in planned.trials)]
    if planned.tuning_epochs:
        candidates.append("tuned")
    reading = {
        "layout": None if layout == "auto" else layout,
        "label_column": label_column,
        "groups": None if groups is True else groups,
        "tags": True if has_tags else tags,
    }
    environment = Environment(
        loader=FileSystemLoader(recipes_folder() / "templates"), undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["toml"] = as_toml
    text = environment.get_template("init.toml").render(
        found=describe_counts(len(counts), sizes),
        paths={key: _from(target.absolute().parent.resolve(), path) for key, path in paths.items()},
        reading={key: value for key, value in reading.items() if value is not None},
        device=str(device),
        sizes=sizes,
        has_tags=has_tags,
        can_spare=sizes["train"] >= SPARE_TOTAL and median(counts.values()) >= SPARE_PER_CLASS,
        pretrained=pretrained,
        default=default_tables(),
        plan=planned,
        held_back=HELD_BACK,
        candidates=candidates,
        normal=normal,
        recall=recall or Delivery().recall,
        on_gpu=on_gpu,
        pretraining_epochs=min(400, max(10, (2_000_000 if on_gpu else 250_000) // total)),
    )
    write_text(target, text + "\n")
    return target


def _describe(planned: Plan, minutes: float) -> None:
    note(f"The recipe should take about {duration(planned.seconds)} on this machine.")
    if not (planned.trials or planned.tuning_epochs or planned.student):
        note("That leaves no time to try anything beyond the default.", "yellow")
    elif planned.seconds < 30 * minutes:
        note("That is all that vx knows to try on these labels, however much time there is.", "yellow")


def _from(home: Path, path: Path) -> Path:
    """A relative path if the two are near each other, so that they can move together."""
    return Path(os.path.relpath(path, home)) if path.is_relative_to(home.parent) else path
