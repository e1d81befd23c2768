"""`vx report`."""

import os
from pathlib import Path
from typing import Any

from vx.files import read_json, read_text
from vx.outputs import Output
from vx.pages.charts import Chart, line_chart
from vx.pages.render import write_page
from vx.runs.folder import open_run
from vx.runs.scores import describe_sample, warnings_about

LOSSES = {"loss": "training", "val_loss": "validation", "pseudo_loss": "pseudo-labelled"}
ACCURACIES = {
    "train_accuracy": "training",
    "val_accuracy": "validation",
    "val_balanced_accuracy": "validation, balanced",
    "knn_accuracy": "validation, by nearest neighbours",
    "pseudo_accuracy": "pseudo-labelled",
}
MAX_ROUNDS = 12


def report(run: str | os.PathLike[str], *, out: str | Path | None = None) -> Path:
    """Write a run's report.html from its folder alone, and return its path."""
    found = open_run(run)
    result, titles = found.result, found.score_titles()
    split = next(reversed(titles), None)
    scores = result[split] if split else None
    pictures = found.folder / "pictures.json"
    lines = found.metrics()
    by_stage = {
        stage["name"]: [x for x in lines if x["stage"] == stage["name"]] for stage in result["stages"]
    }
    return write_page(
        Output(Path(out), "report") if out else Output(found.folder / "report.html", "report", owned=True),
        "report.html",
        result=result,
        titles=titles,
        split=split,
        scores=scores,
        sample=scores and describe_sample(scores),
        warnings=warnings_about(scores) if scores else [],
        stages=_with_gains(result["stages"]),
        notes=result["notes"] + [f"{s['name']}: {note}" for s in result["stages"] for note in s["notes"]],
        curves=[_curves(name, own) for name, own in by_stage.items() if len(own) > 1],
        cells=_cells(scores["confusion"]) if scores else [],
        per_class=_per_class(scores["per_class"]) if scores else [],
        rounds={name: rounds for name, own in by_stage.items() if (rounds := _rounds(own))},
        pictures=read_json(pictures) if pictures.exists() else {"mistakes": [], "embedding": None},
        recipe=read_text(found.folder / "recipe.toml"),
    )


def _with_gains(stages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A stage with a new head has no score of its own to start from; the stage before stands in."""
    rows, previous = [], None
    for stage in stages:
        before = previous if stage["before"] is None else stage["before"]
        previous = stage["best"]
        rows.append(
            stage | {"before": before, "gain": None if None in (before, previous) else previous - before}
        )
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


def _cells(confusion: list[list[int]]) -> list[tuple[int, int, int, float]]:
    return [
        (row, column, count, count / sum(counts))
        for row, counts in enumerate(confusion)
        for column, count in enumerate(counts)
        if count
    ]


def _per_class(table: dict[str, dict[str, Any]]) -> list[tuple[str, dict[str, Any]]]:
    rows = list(table.items())
    return (
        rows if len(rows) <= 20 else sorted(rows, key=lambda row: (row[1]["f1"] is None, row[1]["f1"] or 0))
    )


def _rounds(lines: list[dict[str, Any]]) -> list[tuple[int, dict[str, Any]]]:
    rounds = [(line["epoch"], line["pseudo_labels"]) for line in lines if "pseudo_labels" in line]
    return rounds[: -1 : len(rounds) // MAX_ROUNDS + 1] + rounds[-1:]
