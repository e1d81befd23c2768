"""`vx compare`."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import vx
from vx.console import note
from vx.data.hashes import digest
from vx.errors import UserError, some
from vx.outputs import Output
from vx.pages.charts import Chart, line_chart
from vx.pages.render import write_page
from vx.recipe.load import RecipeSource, load_recipe
from vx.recipe.overrides import Overrides, on_device, parse_value
from vx.recipe.schema import Recipe
from vx.runs.folder import RUNS, Run
from vx.runs.scores import check_metric
from vx.sheets import read_csv
from vx.tools.contents import contents_of
from vx.tools.run import run
from vx.tools.show import as_toml
from vx.tools.uncertainty import Answer, Answers, difference, summarise

BUDGET = "split.labels_per_class"
METRIC_WORDS = {
    "score": "the mean of accuracy and balanced accuracy",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
}
SLOW_IMPORTS = ("sklearn.linear_model", "torch._dynamo")  # The first run would be charged for them.


@dataclass
class Variant:
    name: str
    method: str  # The name without the number of labels.
    recipe: Recipe
    runs: list[Run] = field(default_factory=list)
    twin: "Variant | None" = None  # The same, on the labelled images alone.

    @property
    def used_unlabeled(self) -> bool:
        return any(stage["used_unlabeled"] for each in self.runs for stage in each.result["stages"])

    @property
    def is_seeded(self) -> bool:
        """Whether another seed could give another result."""
        stages = self.runs[-1].result["stages"]
        return bool(self.recipe.split.labels_per_class) or any(stage["seeded"] for stage in stages)

    def answers(self, split: str) -> list[Answers]:
        return [_answers(each, split) for each in self.runs]


def _answers(run: Run, split: str) -> Answers:
    groups = run.groups()
    rows = read_csv(run.folder / "predictions.csv", "file", "split", "label", "predicted")
    return {
        row["file"]: Answer(
            row["label"], groups.get(row["file"], row["file"]), row["label"] == row["predicted"]
        )
        for row in rows
        if row["split"] == split
    }


def compare(
    recipes: RecipeSource | Sequence[RecipeSource],
    set: Overrides = (),
    *,
    seeds: int = 3,
    vary: Mapping[str, Sequence[Any]] | Iterable[str] = (),
    without_unlabeled: bool = False,
    out: str | Path = RUNS / "compare",
    metric: str = "score",
    device: str = "auto",
) -> dict[str, Any]:
    """Run each recipe with each mix of the `vary` values and each seed, and rank them on validation.

    `without_unlabeled` also runs each one on its labelled images alone, for as many steps. `metric` is
    `accuracy`, `balanced_accuracy`, or `score`, their mean.
    """
    sources = list(recipes) if isinstance(recipes, list | tuple) else [recipes]
    variants = _variants(sources, on_device(set, device), _parse_grid(vary))
    if not isinstance(seeds, int) or seeds < 1:
        raise UserError("`seeds` is how many seeds to run: 1 or more.")
    folder, metric = Path(out), check_metric(metric)
    table, page = (Output(folder / name, "compare").check() for name in ("compare.json", "compare.html"))
    for module in SLOW_IMPORTS:
        import_module(module)
    first_seed = variants[0].recipe.general.seed
    for variant in variants:
        contents = contents_of(variant.recipe)
        for seed in range(first_seed, first_seed + seeds):
            _train(variant, {"seed": seed}, contents, folder)
            split = _ranking_split(variant, variants[0])
            if without_unlabeled and variant.used_unlabeled:
                _train_twin(variant, seed, contents, folder)
            if not variant.is_seeded:
                break
    variants += [variant.twin for variant in variants if variant.twin]

    ranked = sorted(
        ((v, _row(v, split, metric)) for v in variants), key=lambda pair: -pair[1]["validation"]["mean"]
    )
    rows = [row for _, row in ranked]
    verdicts = _verdicts([variant for variant, _ in ranked], split, metric, seeds)
    if without_unlabeled and not any(row["used_unlabeled"] for row in rows):
        verdicts.append("None of these trained on unlabelled images, so there are none to take away.")
    ranking = f"Ranked by {METRIC_WORDS[metric]}. Times leave out reading and caching the images."
    found = {
        "ranked_on": split,
        "metric": metric,
        "ranking": ranking,
        "seeds": seeds,
        "variants": rows,
        "verdicts": verdicts,
    }
    table.write(json.dumps(found, indent=2, ensure_ascii=False) + "\n")
    return found | {"page": str(write_page(page, "compare.html", found=found, chart=_by_labels(rows)))}


def _parse_grid(vary: Mapping[str, Sequence[Any]] | Iterable[str]) -> dict[str, Sequence[Any]]:
    settings = [vary] if isinstance(vary, str) else vary
    grid = dict(settings) if isinstance(settings, Mapping) else dict(map(_parse_values, settings))
    if "seed" in grid or not all(
        isinstance(values, list | tuple | range) and values for values in grid.values()
    ):
        raise UserError("--vary takes KEY=A,B, as in --vary train.epochs=5,10. For seeds, use --seeds.")
    return grid


def _parse_values(setting: str) -> tuple[str, list[Any]]:
    key, _, text = setting.partition("=")
    values = parse_value(f"[{text}]")  # As TOML first, since a value may hold commas of its own.
    return key.strip(), values if isinstance(values, list) else [
        parse_value(v.strip()) for v in text.split(",")
    ]


def _variants(sources: list[Any], settings: dict[str, Any], grid: dict[str, Sequence[Any]]) -> list[Variant]:
    """Every recipe is checked here, before any of them trains."""
    variants: list[Variant] = []
    for source, values in product(sources, product(*grid.values())):
        chosen = dict(zip(grid, values, strict=True))
        recipe = load_recipe(source, settings | chosen)
        words = {
            key: f"{key.rpartition('.')[2]}={v if isinstance(v, str) else as_toml(v)}"
            for key, v in chosen.items()
        }
        name, copies = recipe.name, 1
        while any(each.name == " ".join([name, *words.values()]) for each in variants):
            name = f"{recipe.name} ({(copies := copies + 1)})"
        method = " ".join([name, *(word for key, word in words.items() if key != BUDGET)])
        variants.append(Variant(" ".join([name, *words.values()]), method, recipe))
    return variants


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
    stages = variant.runs[-1].result["stages"]
    as_long = {f"stage.{s['name']}.min_steps": max(1, round(s["steps"] / s["epochs"])) for s in stages}
    _train(variant.twin, {"seed": seed, "split.use_unlabeled": False} | as_long, contents, folder)


def _ranking_split(variant: Variant, first: Variant) -> str:
    """What the latest run is ranked on. It must have held out the same images as the first variant did."""
    split = next((name for name in ("validation", "cross_validation") if first.runs[0].result.get(name)), "")
    if not split:
        raise UserError("Runs are ranked on validation, and these have none. Add --set split.validation=0.2")
    if _answers(variant.runs[-1], split).keys() != _answers(first.runs[0], split).keys():
        raise UserError(
            f"'{variant.name}' and '{first.name}' are scored on different images, so they don't compare. "
            "Give them the same [dataset] and [split], with a validation split."
        )
    return split


def _row(variant: Variant, split: str, metric: str) -> dict[str, Any]:
    results, tests = [each.result for each in variant.runs], variant.answers("test")
    return {
        "name": variant.name,
        "method": variant.method,
        "labels": round(fmean(result["images"]["train"] for result in results)),
        "used_unlabeled": variant.used_unlabeled,
        "validation": summarise(variant.answers(split), metric),
        "test": summarise(tests, metric) if all(tests) else None,
        "seconds": fmean(sum(stage["work_seconds"] for stage in result["stages"]) for result in results),
        "runs": [str(each.folder) for each in variant.runs],
    }


def _verdicts(ranked: list[Variant], split: str, metric: str, seeds: int) -> list[str]:
    def judge(first: Variant, second: Variant) -> tuple[str, bool]:
        gap, noise = difference(first.answers(split), second.answers(split), metric)
        return f"{100 * gap:+.1f} \N{PLUS-MINUS SIGN} {100 * noise:.1f} points", abs(gap) > noise

    verdicts = []
    for variant in ranked[1:]:
        gap, is_clear = judge(ranked[0], variant)
        verdict = "a clear lead" if is_clear else "within noise"
        verdicts.append(f"'{ranked[0].name}' against '{variant.name}', image by image: {gap}, {verdict}.")
    for variant in ranked:
        if variant.twin:
            gap, is_clear = judge(variant, variant.twin)
            answer = "No, they hurt" if gap.startswith("-") else "Yes"
            verdicts.append(
                f"Did the unlabelled images help '{variant.name}'? "
                f"{answer if is_clear else 'The difference is within noise'}: {gap}."
            )
    if fixed := [variant.name for variant in ranked if not variant.is_seeded]:
        verdicts.append(f"Run once, since no seed enters: {some(fixed)}.")
    if seeds == 1 and len(fixed) < len(ranked):
        verdicts.append("With one seed, the luck of training isn't counted in these intervals.")
    elif seeds == 2 and len(fixed) < len(ranked):
        verdicts.append("Two seeds give very wide intervals. Use three or more.")
    return verdicts


def _by_labels(rows: list[dict[str, Any]]) -> Chart | None:
    budgets = sorted({row["labels"] for row in rows})
    if len(budgets) < 2:
        return None
    means: dict[str, list[tuple[float, float]]] = {}
    intervals: dict[str, list[tuple[float, float, float]]] = {}
    for row in sorted(rows, key=lambda row: row["labels"]):
        x, (low, high) = budgets.index(row["labels"]), row["validation"]["interval"]
        means.setdefault(row["method"], []).append((x, row["validation"]["mean"]))
        intervals.setdefault(row["method"], []).append((x, low, high))
    title, names = "The score against the number of labels", [str(budget) for budget in budgets]
    return line_chart(title, "labelled images", means, percent=True, intervals=intervals, x_names=names)
