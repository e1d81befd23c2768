"""`vx compare`."""

import json
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import vx
from vx.arguments import checked
from vx.console import note
from vx.data.hashes import digest
from vx.errors import UserError
from vx.outputs import Output
from vx.pages.charts import Chart, line_chart
from vx.pages.render import write_page
from vx.recipe.load import RecipeSource, load_recipe
from vx.recipe.overrides import Overrides, on_device
from vx.runs.contents import contents_of
from vx.runs.folder import RUNS, Run
from vx.runs.ranking import Comparison, Ranked, rank
from vx.runs.variants import Grid, Variant, make_variants, outcomes_of
from vx.targets.scores import check_metric
from vx.tools.plain_results import ReturnsJson
from vx.tools.run import run

SLOW_IMPORTS = ("sklearn.linear_model", "torch._dynamo")  # The first run would be charged for them.


@ReturnsJson
@checked
def compare(
    recipes: RecipeSource | Sequence[RecipeSource],
    set: Overrides = (),
    *,
    seeds: int = 3,
    vary: Grid = (),
    without_unlabeled: bool = False,
    out: str | Path = RUNS / "compare",
    metric: str = "score",
    device: str = "auto",
) -> Comparison:
    """Run each recipe with each mix of the `vary` values and each seed, and rank them on validation.

    `without_unlabeled` also runs each one on its labelled images alone, for as many steps. `metric` is
    `accuracy`, `balanced_accuracy`, or `score`, their mean. Tags are ranked by `map`.
    """
    sources: list[Any] = list(recipes) if isinstance(recipes, list | tuple) else [recipes]
    variants = make_variants(sources, on_device(set, device), vary)
    if not isinstance(seeds, int) or seeds < 1:
        raise UserError("`seeds` is how many seeds to run: 1 or more.")
    folder, metric = Path(out).expanduser(), check_metric(metric)
    table, page = (Output(folder / name, "compare").check() for name in ("compare.json", "compare.html"))
    for module in SLOW_IMPORTS:
        import_module(module)
    first_seed = variants[0].recipe.general.seed
    for variant in variants:
        contents = contents_of(variant.recipe)
        for seed in range(first_seed, first_seed + seeds):
            _train(variant, {"seed": seed}, contents, folder)
            split = _ranking_split(variant, variants[0])
            metric = _fitting(metric, variant.runs[-1])
            if without_unlabeled and variant.used_unlabeled:
                _train_twin(variant, seed, contents, folder)
            if not variant.is_seeded:
                break
    variants += [variant.twin for variant in variants if variant.twin]
    found = rank(variants, split, metric, seeds, str(page.path))
    if without_unlabeled and not any(row.used_unlabeled for row in found.variants):
        found.verdicts.append("None of these trained on unlabelled images, so there are none to take away.")
    table.write(json.dumps(found.as_json(), indent=2, ensure_ascii=False) + "\n")
    write_page(page, "compare.html", found=found, chart=_by_labels(found.variants))
    return found


def _fitting(metric: str, run: Run) -> str:
    has_tags = run.read_images().target == "tags"
    if metric != "score" and has_tags != (metric == "map"):
        raise UserError("Tags are ranked by map, and classes by the other metrics. Leave out --metric.")
    return "map" if has_tags else metric


def _train(variant: Variant, settings: dict[str, Any], contents: str, folder: Path) -> None:
    recipe = load_recipe(variant.recipe, settings)
    home = folder / f"{recipe.name}-{digest(recipe.as_table(), contents, vx.__version__)[:10]}"
    reused = Run(home).finished
    note(f"{variant.name}, seed {settings['seed']}{': reusing ' + str(home) if reused else ''}", "bold")
    variant.runs.append(Run(home) if reused else run(recipe, out=home, resume=Run(home).started))


def _train_twin(variant: Variant, seed: int, contents: str, folder: Path) -> None:
    if not variant.twin:
        variant.twin = Variant(
            f"{variant.name}, labels only", f"{variant.method}, labels only", variant.recipe
        )
    stages = variant.runs[-1].read_result().stages
    as_long = {f"stage.{s.name}.min_steps": max(1, round(s.steps / s.epochs)) for s in stages}
    _train(variant.twin, {"seed": seed, "split.use_unlabeled": False} | as_long, contents, folder)


def _ranking_split(variant: Variant, first: Variant) -> str:
    """What the latest run is ranked on. It must have held out the same images as the first variant did."""
    split = next(
        (name for name in ("validation", "cross_validation") if name in first.runs[0].read_result().scores()),
        "",
    )
    if not split:
        raise UserError("Runs are ranked on validation, and these have none. Add --set split.validation=0.2")
    if outcomes_of(variant.runs[-1], split).keys() != outcomes_of(first.runs[0], split).keys():
        raise UserError(
            f"'{variant.name}' and '{first.name}' are scored on different images, so they don't compare. "
            "Give them the same [dataset] and [split], with a validation split."
        )
    return split


def _by_labels(rows: list[Ranked]) -> Chart | None:
    budgets = sorted({row.labels for row in rows})
    if len(budgets) < 2:
        return None
    means: dict[str, list[tuple[float, float]]] = {}
    intervals: dict[str, list[tuple[float, float, float]]] = {}
    for row in sorted(rows, key=lambda row: row.labels):
        x, (low, high) = budgets.index(row.labels), row.validation.interval
        means.setdefault(row.method, []).append((x, row.validation.mean))
        intervals.setdefault(row.method, []).append((x, low, high))
    title, names = "The score against the number of labels", [str(budget) for budget in budgets]
    return line_chart(title, "labelled images", means, percent=True, intervals=intervals, x_names=names)
