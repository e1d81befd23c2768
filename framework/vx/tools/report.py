"""`vx report`."""

import os
from pathlib import Path
from typing import Any

from vx.arguments import checked
from vx.files import read_json, read_text
from vx.outputs import Output
from vx.pages.charts import Chart, line_chart
from vx.pages.render import write_page
from vx.runs.folder import open_run
from vx.runs.results import StageSummary
from vx.targets.scores import ClassScores, Scores

LOSSES = {"loss": "training", "val_loss": "validation", "pseudo_loss": "pseudo-labelled"}
ACCURACIES = {
    "train_accuracy": "training",
    "val_accuracy": "validation",
    "val_balanced_accuracy": "validation, balanced",
    "knn_accuracy": "validation, by nearest neighbours",
    "pseudo_accuracy": "pseudo-labelled",
}
MAX_ROUNDS = 12
MANY_CLASSES = 20


@checked
def report(run: str | os.PathLike[str], *, out: str | Path | None = None) -> Path:
    """Write a run's report.html from its folder alone, and return its path."""
    found = open_run(run)
    result = found.read_result()
    split = next(reversed(result.scores()), None)
    scores = result.scores()[split] if split else None
    pictures = found.folder / "pictures.json"
    lines = found.metrics()
    by_stage = {stage.name: [x for x in lines if x["stage"] == stage.name] for stage in result.stages}
    return write_page(
        Output(Path(out), "report") if out else Output(found.folder / "report.html", "report", owned=True),
        "report.html",
        result=result,
        split=split,
        scores=scores,
        stages=_with_gains(result.stages),
        notes=[
            *(
                f"{s.name}: {note}" if len(result.stages) > 1 else note
                for s in result.stages
                for note in s.notes
            ),
            *(scores.advice if scores else ()),
            *result.describe_costs(),
            *result.notes,
        ],
        curves=[_curves(name, own) for name, own in by_stage.items() if len(own) > 1],
        cells=_cells(scores.confusion) if scores else [],
        roc=_roc(scores) if scores else [],
        per_class=_per_class(scores.per_class) if scores else [],
        rounds={name: rounds for name, own in by_stage.items() if (rounds := _rounds(own))},
        pictures=read_json(pictures) if pictures.exists() else {"mistakes": [], "embedding": None},
        recipe=read_text(found.folder / "recipe.toml"),
    )


def _with_gains(stages: list[StageSummary]) -> list[tuple[StageSummary, float | None, float | None]]:
    """Each with the score before it, and its gain. For a new head, the stage before stands in."""
    rows, previous = [], None
    for stage in stages:
        before = previous if stage.before is None else stage.before
        rows.append((stage, before, None if before is None or stage.best is None else stage.best - before))
        previous = stage.best
    return rows


def _curves(stage: str, lines: list[dict[str, Any]]) -> list[Chart]:
    charts = (
        line_chart(
            f"{stage}: {what}",
            "epoch",
            {
                name: [(x["epoch"], x[key]) for x in lines if x.get(key) is not None]
                for key, name in keys.items()
            },
            percent=keys is ACCURACIES,
        )
        for what, keys in (("loss", LOSSES), ("accuracy", ACCURACIES))
    )
    return [chart for chart in charts if chart]


def _roc(scores: Scores) -> list[Chart]:
    families = {"Each class against the rest": scores.roc}
    if point := scores.operating_point:
        chosen = [[1 - (point.specificity or 0), point.sensitivity or 0]]
        curves = {"any threshold": point.roc, "the model's threshold": chosen if point.roc else []}
        families = {f"All the others against {point.normal}": curves} | families
    charts = (
        line_chart(
            f"{title}: sensitivity",
            "false alarms, in % (100 minus specificity)",
            {name: [(100 * x, y) for x, y in points] for name, points in curves.items()},
            percent=True,
        )
        for title, curves in families.items()
    )
    return [chart for chart in charts if chart]


def _cells(confusion: list[list[int]]) -> list[tuple[int, int, int, float]]:
    return [
        (row, column, count, count / sum(counts))
        for row, counts in enumerate(confusion)
        for column, count in enumerate(counts)
        if count
    ]


def _per_class(table: dict[str, ClassScores]) -> list[tuple[str, ClassScores]]:
    if len(table) <= MANY_CLASSES:
        return list(table.items())
    return sorted(table.items(), key=lambda row: (row[1].f1 is None, row[1].f1 or 0))


def _rounds(lines: list[dict[str, Any]]) -> list[tuple[int, dict[str, Any]]]:
    rounds = [(line["epoch"], line["pseudo_labels"]) for line in lines if "pseudo_labels" in line]
    return rounds[: -1 : len(rounds) // MAX_ROUNDS + 1] + rounds[-1:]
