"""A run's last step: calibrate on validation, score the test split once, and write the results."""

import platform
from importlib.metadata import version
from typing import Any

import torch

import vx
from vx.console import note
from vx.data.copies import pictures_of
from vx.data.images import Images
from vx.errors import some
from vx.files import write_json
from vx.recipe.schema import Recipe
from vx.runs.folder import FORMAT, Run
from vx.runs.journal import Journal
from vx.runs.metrics import fit_temperature, score
from vx.runs.model_file import write_model
from vx.runs.pictures import confident_mistakes
from vx.runs.prepare import Data, Saved, Setup
from vx.sheets import write_csv
from vx.training import processes
from vx.training.heads import cross_validate
from vx.training.model import place
from vx.training.strategy import HeadStrategy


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
    if not logits and isinstance(strategy, HeadStrategy) and _only_heads_saw_labels(stages, recipe):
        labeled = strategy.task.labeled
        originals = pictures_of(labeled)
        rows, lone = _rows_to_estimate(labeled, originals)
        if lone:
            names = some(data.classes[number] for number in lone)
            notes.append(f"The estimate leaves out the classes with only one label: {names}.")
            note(notes[-1], "yellow")
        if rows:
            parts["cross_validation"] = labeled[rows]
            samples["cross_validation"] = [data.splits.parts["train"][row] for row in rows]
            logits["cross_validation"] = cross_validate(strategy, originals)[rows]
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
    result = {
        "format": FORMAT,
        "recipe": recipe.name,
        "seed": recipe.general.seed,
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
    } | {name: score(values, parts[name].labels, data.classes) for name, values in probabilities.items()}
    write_json(run.folder / "result.json", result)  # Last, since it marks the run as finished.


def _only_heads_saw_labels(stages: list[dict[str, Any]], recipe: Recipe) -> bool:
    """Cross-validating the head is honest only if the backbone has never been trained on the labels."""
    from_file = any(stage.init and not isinstance(stage.init, str) for stage in recipe.stages)
    return not from_file and all(stage["metric"] == "knn_accuracy" for stage in stages[:-1])


def _rows_to_estimate(labeled: Images, originals: list[int]) -> tuple[list[int], list[int]]:
    """Each picture once, and the classes left out: without its only image, a class can't be named."""
    distinct = torch.tensor(sorted(set(originals)))
    counts = labeled.labels[distinct].bincount()
    return distinct[counts[labeled.labels[distinct]] > 1].tolist(), (counts == 1).nonzero()[:, 0].tolist()
