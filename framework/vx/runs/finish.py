"""A run's last step: calibrate on validation, score the test split once, and write the results."""

import platform
from importlib.metadata import version
from typing import Any

import torch

import vx
from vx.files import write_json
from vx.recipe.schema import Recipe
from vx.runs.data import Data
from vx.runs.estimate import estimate_by_folds
from vx.runs.folder import FORMAT, Run
from vx.runs.journal import Journal
from vx.runs.metrics import fit_temperature, score
from vx.runs.model_file import write_model
from vx.runs.pictures import confident_mistakes
from vx.runs.prepare import Saved, Setup
from vx.sheets import write_csv
from vx.training import processes
from vx.training.model import place


def finish(
    run: Run,
    recipe: Recipe,
    data: Data,
    setup: Setup,
    best: Saved,
    stages: list[dict[str, Any]],
    journal: Journal,
    embedding: dict[str, Any] | None,
) -> None:
    strategy, (card, weights), notes = setup.strategy, best, list(data.splits.notes)
    model = place(strategy.result(), strategy.task.hardware.device)
    model.load_state_dict(weights)
    parts = {name: data.images(name, card.image_size) for name in ("validation", "test")}
    samples = {name: data.splits.parts[name] for name in parts}
    logits = {
        name: strategy.scoring.logits(model, strategy.task, part) for name, part in parts.items() if len(part)
    }
    if not logits and (estimate := estimate_by_folds(setup, data, notes)):
        rows, logits["cross_validation"] = estimate
        parts["cross_validation"] = strategy.task.labeled[rows]
        samples["cross_validation"] = [data.splits.parts["train"][row] for row in rows]
    if processes.rank() > 0:
        return
    for name in logits.keys() - {"test"} if card.has_head else ():
        card = card.model_copy(update={"temperature": fit_temperature(logits[name], parts[name].labels)})
    probabilities = {name: (values / card.temperature).softmax(1) for name, values in logits.items()}

    write_model(run.folder / "model.safetensors", card, weights)
    answers = [
        (sample.name, name, sample.label, data.classes[int(row.argmax())], f"{row.max():.4f}")
        for name in probabilities
        for sample, row in zip(samples[name], probabilities[name], strict=True)
    ]
    write_csv(run.folder / "predictions.csv", ("file", "split", "label", "predicted", "confidence"), answers)
    shown = next(reversed(probabilities), None)
    mistakes = confident_mistakes(samples[shown], probabilities[shown], data.classes) if shown else []
    write_json(run.folder / "pictures.json", {"mistakes": mistakes, "embedding": embedding}, indent=None)
    journal.save()
    result: dict[str, Any] = {
        "format": FORMAT,
        "recipe": recipe.name,
        "seed": recipe.general.seed,
        "split_seed": recipe.split.seed,
        "versions": {"vx": vx.__version__, "python": platform.python_version(), "torch": torch.__version__}
        | {name: version(name) for name in ("torchvision", "timm", "pillow")},
        "hardware": {
            "device": strategy.task.hardware.name,
            "processes": processes.count(),
            "system": platform.system(),
        },
        "seconds": journal.seconds,
        "classes": data.classes,
        "images": {name: len(part) for name, part in data.splits.parts.items()}
        | {"left_out": len(data.splits.left_out)},
        "notes": notes,
        "stages": stages,
        "scored_by": "head" if card.has_head else "knn",
        "validation": None,
        "test": None,
    }
    for name, values in probabilities.items():
        groups = [data.splits.groups[sample] for sample in samples[name]]
        result[name] = score(values, parts[name].labels, data.classes, groups)
    write_json(run.folder / "result.json", result)  # Last, since it marks the run as finished.
