"""`vx init`."""

import os
from pathlib import Path
from statistics import median

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from vx.console import note
from vx.data.dataset import describe_counts
from vx.data.folders import read_folder
from vx.data.layouts import Layout
from vx.data.named_groups import Groups
from vx.errors import UserError, some
from vx.files import write_text
from vx.inference.hardware import choose_hardware
from vx.recipe.bundled import recipes_folder
from vx.recipe.load import default_tables
from vx.recipe.toml import as_toml

# With fewer labels, holding 30% out would cost accuracy and still give a score with a wide interval.
SPARE_TOTAL, SPARE_PER_CLASS = 500, 25


def init(
    folder: str | os.PathLike[str],
    *,
    labels: str | os.PathLike[str] | None = None,
    unlabeled: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] = "recipe.toml",
    pretrained: bool = True,
    layout: Layout = "auto",
    label_column: str | None = None,
    groups: Groups = True,
    device: str = "auto",
) -> Path:
    """Look at a folder, say what is in it, and write a recipe that suits it and this machine."""
    target = Path(out)
    if os.path.lexists(target):
        raise UserError(f"{target} already exists. Remove it, or choose another --out.")
    given = {"root": folder, "labels": labels, "unlabeled": unlabeled}
    paths = {key: Path(path).expanduser().resolve() for key, path in given.items() if path}
    dataset = read_folder(
        paths["root"],
        labels=paths.get("labels"),
        unlabeled=paths.get("unlabeled"),
        layout=layout,
        label_column=label_column,
        groups=groups,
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
                f"A classifier needs labels of two classes or more, and {labels} doesn't give them. If you "
                "labelled on the page, move the file that it saved here from your downloads."
            )
        raise UserError(
            "A classifier needs labels of two classes or more. `vx suggest FOLDER --count 50` picks images "
            "to label; then pass its file with --labels."
        )
    on_gpu, total = choose_hardware(device).device.type != "cpu", sum(sizes.values())
    reading = {
        "layout": None if layout == "auto" else layout,
        "label_column": label_column,
        "groups": None if groups is True else groups,
    }
    environment = Environment(
        loader=FileSystemLoader(recipes_folder() / "templates"), undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["toml"] = as_toml
    text = environment.get_template("init.toml").render(
        found=describe_counts(len(counts), sizes),
        paths={key: _from(target.absolute().parent.resolve(), path) for key, path in paths.items()},
        reading={key: value for key, value in reading.items() if value is not None},
        device=device,
        sizes=sizes,
        can_spare=sizes["train"] >= SPARE_TOTAL and median(counts.values()) >= SPARE_PER_CLASS,
        pretrained=pretrained,
        default=default_tables(),
        on_gpu=on_gpu,
        pretraining_epochs=min(400, max(10, (2_000_000 if on_gpu else 250_000) // total)),
    )
    write_text(target, text + "\n")
    return target


def _from(home: Path, path: Path) -> Path:
    """A relative path if the two are near each other, so that they can move together."""
    return Path(os.path.relpath(path, home)) if path.is_relative_to(home.parent) else path
