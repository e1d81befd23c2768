"""`vx run`."""

from pathlib import Path

from vx.arguments import checked
from vx.inference import processes
from vx.inference.hardware import choose_hardware
from vx.outputs import Output
from vx.recipe.load import RecipeSource, load_recipe
from vx.recipe.overrides import Overrides, on_device
from vx.runs.claim import default_folder
from vx.runs.folder import Run
from vx.runs.runner import execute
from vx.tools.report import report


@checked
def run(
    recipe: RecipeSource,
    set: Overrides = (),
    *,
    out: str | Path | None = None,
    resume: bool = False,
    device: str = "auto",
) -> Run:
    """Train a recipe: a path, a bundled recipe's name or a dict.

    `set` changes settings, as in `{"train.epochs": 5}` or `["train.epochs=5"]`.
    """
    loaded = load_recipe(recipe, on_device(set, device))
    with processes.joined(choose_hardware(loaded.general.device).device):
        folder = processes.on_first(
            lambda: Path(out).expanduser() if out else default_folder(loaded.name, resume)
        )
        execute(loaded, Run(folder), resume)
        processes.on_first(lambda: _write_report(folder))
    return Run(folder)


def _write_report(folder: Path) -> None:
    if Output(
        folder / "report.html", "report", owned=True
    ).is_free:  # On a resume, the user may have edited it.
        report(folder)
