"""A run's last step: calibrate on validation, score the test split once, and write the results."""

import platform
from collections.abc import Mapping
from importlib.metadata import version

import torch

import vx
from vx.files import write_json
from vx.inference import processes
from vx.inference.decision import Decision
from vx.inference.model import place
from vx.recipe.schema import Recipe
from vx.runs.data import Data
from vx.runs.folder import Run
from vx.runs.gallery import confident_mistakes, last_embedding
from vx.runs.held_out import on_folds, on_splits
from vx.runs.journal import Journal
from vx.runs.model_file import Saved, write_model
from vx.runs.results import RunResult, StageSummary
from vx.runs.setup import Setup
from vx.sheets import write_csv


def finish(
    run: Run,
    recipe: Recipe,
    data: Data,
    last: Setup,
    best: Mapping[str, Saved],
    stages: list[StageSummary],
    journal: Journal,
) -> None:
    (card, weights), task = best[last.stage.name], last.strategy.task
    embedding = last_embedding(recipe, data, best, task.hardware)
    model = place(last.strategy.result(), task.hardware.device)
    model.load_state_dict(weights)
    decision = Decision.of(model, data.target)
    if data.splits.parts["validation"] or data.splits.parts["test"]:
        decision = last.learner.scoring.decision(model, task)
    held_out = on_splits(model, decision, last, data) or on_folds(last, data)
    if processes.rank() > 0:
        return
    if card.has_head and (judged := held_out.get("validation") or held_out.get("cross_validation")):
        decision = decision.calibrated(judged.logits, judged.labels)
    write_model(
        run.folder / "model.safetensors",
        card.model_copy(update={"temperature": decision.temperature}),
        weights,
    )

    rows, scores, mistakes = [], {}, []
    for split, part in held_out.items():
        answers = decision.answer_from(part.logits)
        named = zip(part.samples, answers.labels, answers.confidence, strict=True)
        rows += [
            (sample.name, split, sample.label, label, f"{chance:.4f}") for sample, label, chance in named
        ]
        scores[split] = data.target.score(
            answers.probabilities, part.labels, [data.splits.groups[s] for s in part.samples]
        )
        if split == next(reversed(held_out)):
            mistakes = confident_mistakes(part.samples, answers)
    write_csv(run.folder / "predictions.csv", ("file", "split", "label", "predicted", "confidence"), rows)
    write_json(run.folder / "pictures.json", {"mistakes": mistakes, "embedding": embedding}, indent=None)
    journal.save()
    result = RunResult(
        recipe=recipe.name,
        seed=recipe.general.seed,
        split_seed=recipe.split.seed,
        versions={"vx": vx.__version__, "python": platform.python_version(), "torch": str(torch.__version__)}
        | {name: version(name) for name in ("torchvision", "timm", "pillow")},
        hardware={"device": task.hardware.name, "processes": processes.count(), "system": platform.system()},
        seconds=journal.seconds,
        classes=data.classes,
        images=data.sizes() | {"left_out": len(run.left_out())},
        notes=data.splits.notes,
        stages=stages,
        scored_by="head" if card.has_head else "knn",
        validation=scores.get("validation"),
        test=scores.get("test"),
        cross_validation=scores.get("cross_validation"),
    )
    write_json(run.folder / "result.json", result.as_json())  # Last, since it marks the run as finished.
    journal.finish(result)
