"""Checking a recipe's stages, and working out what each one starts from."""

import re
import unicodedata
from typing import Any

from vx.components.options import Checker, options_of
from vx.components.registry import Choice, Factory, models, optimizers, strategies
from vx.recipe.checked import Stage
from vx.recipe.overrides import stage_name
from vx.recipe.schema import USUAL_AUGMENT, Augment, Optimizer, Train

STAGE_KEYS = ("name", "strategy", "init", "model")
TAGS_NOT_TAKEN = (
    "This strategy takes one class for each image, and these images have tags. Use one such as auto_head."
)


def check_stages(
    checker: Checker, defaults: Any, tables: list[dict[str, Any]], model: Choice | None
) -> list[Stage]:
    if _check_train(checker, _merge({}, defaults), "train") is None:
        defaults = {}  # Its problems are reported once, not for each stage.
    stages: list[Stage] = []
    model_of: dict[object, Choice | None] = {}
    for table in tables:
        name = stage_name(table)
        place = f"stage.{name}"
        if not _is_a_name(name):
            checker.complain(f"{place}.name", "Use up to 64 letters, digits, spaces, '_' and '-'.")
        if name.casefold() in map(str.casefold, checker.stages):
            checker.complain(f"{place}.name", "Two stages have this name. Give each its own.")
        strategy = checker.component(strategies, table.get("strategy"), f"{place}.strategy")
        usual = _usual_augment(strategies.outline(strategy.name)) if strategy else None
        own = {key: value for key, value in table.items() if key not in STAGE_KEYS}
        train = _check_train(
            checker, _merge(_merge({"augment": dict(usual or {})}, _defaults_for(own, defaults)), own), place
        )

        stated: dict[str, Any] = {}
        if table.get("init") is not None:
            stated["init"] = checker.weights(table["init"], f"{place}.init")
        start = stated.get("init") or next(reversed(checker.stages), None)
        model_of[name] = inherited = model_of.get(start, model)
        if "model" in table:
            model_of[name] = stated["model"] = checker.component(
                models, table["model"], f"{place}.model", inherited
            )
            start = stated.get("init")
        checker.stages.append(name)
        if strategy and train and (chosen := model_of[name]):
            stages.append(Stage(name, strategy, train, chosen, start, stated))
    return stages


def _usual_augment(strategy: Factory) -> Augment | None:
    return getattr(strategy, "augment", USUAL_AUGMENT if isinstance(strategy, type) else None)


def _defaults_for(own: dict[str, Any], defaults: Any) -> Any:
    """A stage with another optimizer inherits only the options that it has too."""
    mine, shared = (_merge({}, table).get("optimizer") for table in (own, defaults))
    if not (isinstance(mine, dict) and isinstance(shared, dict) and mine.get("name") in optimizers.names()):
        return defaults
    known = {
        option.name for option in options_of(optimizers.outline(mine["name"]))
    } | Optimizer.model_fields.keys()
    return defaults | {"optimizer": {key: value for key, value in shared.items() if key in known}}


def _check_train(checker: Checker, table: Any, place: str) -> Train | None:
    """The optimizer is checked apart, so that its mistakes are listed beside any others."""
    given = table.get("optimizer", {}) if isinstance(table, dict) else {}
    choice = None
    if isinstance(given, dict):
        options = {key: value for key, value in given.items() if key != "backbone_factor"}
        choice = checker.component(optimizers, {"name": Optimizer().name} | options, f"{place}.optimizer")
    train = checker.settings(Train, table, place, STAGE_KEYS)
    if not (train and choice):
        return None
    filled = Optimizer(**choice.as_table(), backbone_factor=train.optimizer.backbone_factor)
    return train.model_copy(update={"optimizer": filled})


def _is_a_name(name: str) -> bool:
    """Safe as a folder's name. Many scripts write vowels and accents as marks, and need joiners."""
    letters = "".join(c for c in name if unicodedata.category(c)[0] != "M" and c not in "\u200c\u200d")
    return len(name) <= 64 and bool(re.fullmatch(r"\w[\w -]*", letters))


def _merge(defaults: dict[str, Any], own: Any) -> Any:
    if not isinstance(own, dict):
        return own
    if isinstance(own.get("optimizer"), str):
        own = own | {"optimizer": {"name": own["optimizer"]}}
    return defaults | {
        key: _merge(defaults[key], value) if isinstance(defaults.get(key), dict) else value
        for key, value in own.items()
    }
