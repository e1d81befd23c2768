"""`vx compare`."""

import csv
import inspect
import io
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import vx
from vx.components.registry import Choice, losses, models, strategies
from vx.console import note
from vx.data.hashes import digest, hash_images
from vx.errors import UserError
from vx.files import read_text, write_json
from vx.pages.charts import Chart, line_chart
from vx.pages.render import write_page
from vx.recipe.load import RecipeSource, load_recipe
from vx.recipe.overrides import Overrides, parse_overrides, parse_value
from vx.recipe.schema import Recipe
from vx.runs.folder import RUNS, Run
from vx.runs.model_file import model_path
from vx.runs.prepare import load_dataset
from vx.tools.run import run
from vx.tools.show import as_toml
from vx.tools.uncertainty import Hits, difference, summarise

BUDGET = "split.labels_per_class"


@dataclass
class Variant:
    name: str
    method: str  # The name without the number of labels.
    recipe: Recipe
    runs: list[Run] = field(default_factory=list)

    @property
    def used_unlabeled(self) -> bool:
        return any(stage["used_unlabeled"] for each in self.runs for stage in each.result["stages"])

    def hits(self, split: str) -> list[Hits]:
        sheets = (csv.DictReader(io.StringIO(read_text(r.folder / "predictions.csv"))) for r in self.runs)
        return [
            {x["file"]: x["label"] == x["predicted"] for x in rows if x["split"] == split} for rows in sheets
        ]


def compare(
    recipes: RecipeSource | Sequence[RecipeSource],
    set: Overrides = (),
    *,
    seeds: int = 3,
    vary: Mapping[str, Sequence[Any]] | Iterable[str] = (),
    without_unlabeled: bool = False,
    out: str | Path = RUNS / "compare",
) -> dict[str, Any]:
    """Run each recipe with each mix of the `vary` values and each seed, and rank them on validation.

    `without_unlabeled` also runs each one on its labelled images alone, for as many steps.
    """
    sources = list(recipes) if isinstance(recipes, list | tuple) else [recipes]
    variants = _variants(sources, parse_overrides(set), _parse_grid(vary))
    if not isinstance(seeds, int) or seeds < 1:
        raise UserError("`seeds` is how many seeds to run: 1 or more.")
    folder, first_seed = Path(out), variants[0].recipe.general.seed
    for variant in list(variants):
        contents = _contents(variant.recipe)
        twin = Variant(f"{variant.name}, labels only", f"{variant.method}, labels only", variant.recipe)
        for seed in range(first_seed, first_seed + seeds):
            _train(variant, {"seed": seed}, contents, folder)
            split = _ranking_split(variant, variants[0])
            if without_unlabeled and variant.used_unlabeled:
                stages = variant.runs[-1].result["stages"]
                as_long = {
                    f"stage.{s['name']}.min_steps": max(1, round(s["steps"] / s["epochs"])) for s in stages
                }
                _train(twin, {"seed": seed, "split.use_unlabeled": False} | as_long, contents, folder)
        variants += [twin] * bool(twin.runs)

    hits = {variant.name: variant.hits(split) for variant in variants}
    rows = sorted((_row(v, hits[v.name]) for v in variants), key=lambda row: -row["validation"]["mean"])
    verdicts = _verdicts(rows, hits, seeds)
    if without_unlabeled and not any(row["used_unlabeled"] for row in rows):
        verdicts.append("None of these trained on unlabelled images, so there are none to take away.")
    found = {"ranked_on": split, "seeds": seeds, "variants": rows, "verdicts": verdicts}
    write_json(folder / "compare.json", found)
    page = write_page(folder / "compare.html", "compare.html", found=found, chart=_by_labels(rows))
    return found | {"page": str(page)}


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


def _contents(recipe: Recipe) -> str:
    """Stands for the images, labels, weights and code that a recipe reads, so that no stale run is reused."""
    parts = {split: samples for split, samples in load_dataset(recipe.dataset).parts().items() if samples}
    images = [[split, [(s.name, s.label) for s in part], hash_images(part)] for split, part in parts.items()]
    files = [model_path(stage.init) for stage in recipe.stages if isinstance(stage.init, Path)]
    files += [value for value in recipe.model.options.values() if isinstance(value, Path)]
    return digest(
        images, [(file.stat().st_size, file.stat().st_mtime_ns) for file in files], _sources(recipe)
    )


def _sources(recipe: Recipe) -> list[str]:
    chosen = [(models, recipe.model), *((strategies, stage.strategy) for stage in recipe.stages)]
    chosen += [
        (losses, v) for s in recipe.stages for v in s.strategy.options.values() if isinstance(v, Choice)
    ]
    sources = []
    for registry, choice in chosen:
        sources.append(registry.find(choice.name).version)
        with suppress(OSError, TypeError):  # Code that was typed at a prompt has no source.
            sources.append(inspect.getsource(registry.load(choice.name)))
    return sources


def _train(variant: Variant, settings: dict[str, Any], contents: str, folder: Path) -> None:
    recipe = load_recipe(variant.recipe, settings)
    home = folder / f"{recipe.name}-{digest(recipe.as_table(), contents, vx.__version__)[:10]}"
    reused = Run(home).finished
    note(f"{variant.name}, seed {settings['seed']}{': reusing ' + str(home) if reused else ''}", "bold")
    variant.runs.append(Run(home) if reused else run(recipe, out=home, resume=Run(home).started))


def _ranking_split(variant: Variant, first: Variant) -> str:
    """What the latest run is ranked on. It must have held out the same images as the first variant did."""
    split = next((name for name in ("validation", "cross_validation") if first.runs[0].result.get(name)), "")
    if not split:
        raise UserError("Runs are ranked on validation, and these have none. Add --set split.validation=0.2")
    position = len(variant.runs) - 1
    ours, theirs = variant.hits(split)[position].keys(), first.hits(split)[position].keys()
    if len(ours & theirs) < 0.98 * len(
        ours | theirs
    ):  # A copy or two may be left out at only one image size.
        raise UserError(
            f"'{variant.name}' and '{first.name}' are scored on different images, so they don't compare. "
            "Give them the same [dataset] and [split], with a validation split."
        )
    return split


def _row(variant: Variant, hits: list[Hits]) -> dict[str, Any]:
    results, tests = [each.result for each in variant.runs], variant.hits("test")
    return {
        "name": variant.name,
        "method": variant.method,
        "labels": round(fmean(result["images"]["train"] for result in results)),
        "used_unlabeled": variant.used_unlabeled,
        "validation": summarise(hits),
        "test": summarise(tests) if all(tests) else None,
        "seconds": fmean(result["seconds"] for result in results),
        "runs": [str(each.folder) for each in variant.runs],
    }


def _verdicts(rows: list[dict[str, Any]], hits: dict[str, list[Hits]], seeds: int) -> list[str]:
    def judge(first: dict[str, Any], second: dict[str, Any]) -> tuple[str, bool]:
        gap, noise = difference(hits[first["name"]], hits[second["name"]])
        return f"{100 * gap:+.1f} \N{PLUS-MINUS SIGN} {100 * noise:.1f} points", abs(gap) > noise

    verdicts = []
    for row in rows[1:]:
        gap, is_clear = judge(rows[0], row)
        verdict = "a clear lead" if is_clear else "within noise"
        verdicts.append(f"'{rows[0]['name']}' against '{row['name']}', image by image: {gap}, {verdict}.")
    for labels in sorted({row["labels"] for row in rows}):
        best = {row["used_unlabeled"]: row for row in reversed(rows) if row["labels"] == labels}
        if len(best) == 2:
            gap, is_clear = judge(best[True], best[False])
            answer = "No, they hurt" if gap.startswith("-") else "Yes"
            verdicts.append(
                f"Did the unlabelled images help, at {labels} labels? "
                f"{answer if is_clear else 'The difference is within noise'}: {gap}."
            )
    caveats = {
        1: ["With one seed, the luck of training isn't counted in these intervals."],
        2: ["Two seeds give very wide intervals. Use three or more."],
    }
    return verdicts + caveats.get(seeds, [])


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
    title, names = "Accuracy against the number of labels", [str(budget) for budget in budgets]
    return line_chart(title, "labelled images", means, percent=True, intervals=intervals, x_names=names)
