"""A run's last step: choose and calibrate its model, score the test split once, and write the results."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version

import torch

import vx
from vx.errors import some
from vx.files import write_json
from vx.inference import processes
from vx.inference.decision import Answers, Decision
from vx.inference.model import place
from vx.recipe.checked import Recipe
from vx.runs.choosing import best_of
from vx.runs.costs import costs_of
from vx.runs.data import Data
from vx.runs.deciding import complete, learn_novelty
from vx.runs.estimate import estimated
from vx.runs.folder import Run
from vx.runs.gallery import confident_mistakes, last_embedding
from vx.runs.held_out import HeldOut, Names, OnFolds, on_folds, on_split, scenes_of
from vx.runs.journal import Journal
from vx.runs.model_file import Saved, write_model
from vx.runs.opening import prepare_model
from vx.runs.results import RunResult, StageSummary
from vx.runs.setup import Setup
from vx.sheets import probability_titles, write_csv
from vx.targets.target import Target

COLUMNS = ("file", "split", "label", "predicted", "confidence", "rejected")


def finish(
    run: Run,
    recipe: Recipe,
    data: Data,
    candidates: Sequence[Setup],
    best: Mapping[str, Saved],
    stages: list[StageSummary],
    journal: Journal,
    with_pictures: bool,
) -> None:
    """`candidates` are the stages whose model may be delivered."""
    for each in candidates:
        place(each.strategy.result(), each.learner.hardware.device).load_state_dict(
            best[each.stage.name].weights
        )
    scenes = scenes_of(candidates[0])
    setup = best_of(candidates, scenes)
    (card, weights), hardware = best[setup.stage.name], setup.strategy.task.hardware
    embedding = last_embedding(recipe, data, best, setup.strategy.task) if with_pictures else None
    setup.strategy.result().freeze()  # From here on it runs just as `predict` will run it.

    held_out = _held_out(setup, scenes)
    judged = held_out.get("validation") or held_out.get("cross_validation")
    novelty, rejected = None, None
    summary = next(stage for stage in stages if stage.name == setup.stage.name)
    if card.has_head and (found := learn_novelty(setup, scenes, judged, summary.used_unlabeled)):
        novelty, rejected = found
    card = card.model_copy(update={"precision": setup.card.precision})  # A resume may be on another device.
    decision = setup.decision if held_out or card.has_head else None
    if decision and card.has_head:
        decision = complete(decision, recipe.delivery, judged, novelty, data)
        learnt = {"temperature": decision.temperature, "operating_point": decision.operating_point}
        card = card.model_copy(update=learnt | {"thresholds": list(decision.target.thresholds)})

    answers, scores = {}, {}
    for split, part in held_out.items():
        assert decision
        answers[split] = part.answers(decision)
        scores[split] = decision.score(answers[split], part.labels, part.groups)
        if isinstance(part, OnFolds):
            scores[split] = replace(scores[split], rejected=rejected)
            if data.target.is_exclusive:
                scores[split] = estimated(scores[split], part, decision, setup, scenes)
        if part is judged:
            scores[split] = replace(
                scores[split], advice=scores[split].advice + _caveats(decision, part, candidates)
            )
    if processes.rank() > 0:
        return
    if novelty:
        weights = weights | {key: torch.from_numpy(array) for key, array in novelty.tensors().items()}
    write_model(run.folder / "model.safetensors", card, weights)
    prepare_model(run.folder / "model.safetensors", setup.strategy.result(), hardware)
    rows = (
        row for split, part in held_out.items() for row in _rows(split, part, answers[split], data.target)
    )
    write_csv(run.folder / "predictions.csv", (*COLUMNS, *probability_titles(data.classes)), rows)
    last = next(reversed(held_out), None)
    mistakes = confident_mistakes(held_out[last], answers[last], setup) if last and with_pictures else []
    write_json(run.folder / "pictures.json", {"mistakes": mistakes, "embedding": embedding}, indent=None)
    journal.save()
    result = RunResult(
        recipe=recipe.name,
        seed=recipe.general.seed,
        split_seed=recipe.split.seed,
        versions={"vx": vx.__version__, "python": platform.python_version(), "torch": str(torch.__version__)}
        | {name: version(name) for name in ("torchvision", "timm", "pillow")},
        hardware={"device": hardware.name, "processes": processes.count(), "system": platform.system()},
        seconds=journal.seconds,
        classes=data.classes,
        images=data.sizes() | {"left_out": len(run.left_out())},
        notes=data.splits.notes,
        stages=stages,
        delivered=setup.stage.name,
        costs=costs_of(setup),
        scored_by="head" if card.has_head else "knn",
        validation=scores.get("validation"),
        test=scores.get("test"),
        cross_validation=scores.get("cross_validation"),
    )
    write_json(run.folder / "result.json", result.as_json())  # Last, since it marks the run as finished.
    journal.finish(result)


def _held_out(setup: Setup, scenes: Names) -> dict[str, HeldOut]:
    """Without a validation split, folds of the training images stand in for it."""
    splits = [split for split in ("validation", "test") if setup.data.splits.parts[split]]
    held_out: dict[str, HeldOut] = {split: on_split(split, setup) for split in splits}
    needs_folds = "validation" not in splits and setup.learner.can_cross_validate
    if not (needs_folds and (folds := on_folds(setup, scenes))):
        return held_out
    if folds.lone_classes:
        names = some(folds.lone_classes)
        setup.data.remark(f"The estimate leaves out the classes with only one label or group: {names}.")
    return {"cross_validation": folds} | held_out


def _caveats(decision: Decision, part: HeldOut, candidates: Sequence[Setup]) -> list[str]:
    """For the images that the last choices were made on."""
    caveats = []
    if decision.operating_point:
        caveats.append("These images also set the threshold, so only new ones can confirm its sensitivity.")
    if decision.target.thresholds and not isinstance(part, OnFolds):
        caveats.append("These images also set the tags' thresholds, which flatters F1 a little, but not mAP.")
    if len(candidates) > 1:
        caveats.append(f"These images also chose among {len(candidates)} stages, which flatters a little.")
    return caveats


def _rows(split: str, part: HeldOut, answers: Answers, target: Target) -> Iterator[tuple[object, ...]]:
    rejected = [""] * len(part.samples) if answers.rejected is None else answers.rejected.int().tolist()
    digits = ".4f" if target.is_exclusive else ".9g"  # `vx compare` ranks tags by these, so they mustn't tie.
    for row, (sample, truth) in enumerate(zip(part.samples, target.decode(part.labels), strict=True)):
        chances = (format(chance, digits) for chance in answers.probabilities[row].tolist())
        confidence = f"{answers.confidence[row]:.4f}"
        yield sample.name, split, truth, answers.labels[row], confidence, rejected[row], *chances
