"""Applying `--set KEY=VALUE` to a recipe's tables."""

import copy
import tomllib
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from vx.components.options import FromShell
from vx.errors import UserError, did_you_mean

Overrides = Mapping[str, Any] | Iterable[str]


def parse_overrides(overrides: Overrides) -> dict[str, Any]:
    """Read `KEY=VALUE` texts. A value is TOML if it parses as TOML, and text otherwise."""
    if isinstance(overrides, Mapping):
        return dict(overrides)
    parsed = {}
    for setting in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, text = setting.partition("=")
        if not equals or not key.strip():
            raise UserError(f"--set takes KEY=VALUE, as in --set train.epochs=5, not '{setting}'.")
        parsed[key.strip()] = parse_value(text.strip())
    return parsed


def on_device(overrides: Overrides, device: str) -> dict[str, Any]:
    """`auto` leaves the device to the recipe."""
    return parse_overrides(overrides) | ({} if device == "auto" else {"device": str(device)})


def parse_value(text: str) -> Any:
    if text in ("True", "False"):
        return text == "True"
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except ValueError, RecursionError:
        return text
    # A folder may be called 2026-01-31, 2026_01 or "7 # old": those stay as typed.
    is_toml = isinstance(value, str | list | dict) or (
        isinstance(value, int | float) and not set(text) & set("#_")
    )
    return value if is_toml else text


def stage_name(stage: Mapping[str, Any]) -> str:
    """A stage with no name takes its strategy's."""
    strategy = stage.get("strategy", "stage")
    fallback = strategy.get("name", "stage") if isinstance(strategy, dict) else strategy
    return unicodedata.normalize("NFC", str(stage.get("name", str(fallback).rpartition("/")[2])))


def flatten(tables: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Each value under the key that `--set` would give it."""
    flat: dict[str, Any] = {}
    for key, value in tables.items():
        if key == "stage" and not prefix:
            value = {stage_name(stage): stage for stage in value}
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def apply_overrides(tables: dict[str, Any], overrides: Overrides) -> None:
    settings = parse_overrides(overrides)
    # A setting for one stage beats a setting for all, whichever was typed first.
    for key in sorted(settings, key=lambda key: key.startswith("stage.")):
        path, value = key.split("."), _from_shell(settings[key])
        if path[0] == "stage":
            _put(_find_stage(tables["stage"], key), path[2:], value)
            continue
        _put(tables, path, value)
        if path[0] == "train":
            for stage in tables["stage"]:
                _inherit(stage, path[1:], value)


def _find_stage(stages: list[dict[str, Any]], key: str) -> dict[str, Any]:
    by_name = {stage_name(stage): stage for stage in stages}
    parts = unicodedata.normalize("NFC", key).split(".")
    if len(parts) < 3:
        raise UserError(f"--set {key}: write stage.NAME.SETTING for one stage, or train.SETTING for all.")
    if parts[1] not in by_name:
        raise UserError(f"--set {key}: there is no stage '{parts[1]}'. {did_you_mean(parts[1], by_name)}")
    return by_name[parts[1]]


def _put(table: dict[str, Any], path: list[str], value: Any) -> None:
    for part in path[:-1]:
        inner = table.get(part, {})
        if not isinstance(inner, dict):
            inner = {"name": inner}  # The short form, as in strategy = "simclr".
        table[part] = inner
        table = inner
    if isinstance(value, dict) and "name" not in value:
        for key, item in value.items():
            _put(table, [path[-1], key], item)
    else:
        table[path[-1]] = copy.deepcopy(value)


def _inherit(stage: dict[str, Any], path: list[str], value: Any) -> None:
    """Drop a stage's own value, so that the one in [train] applies."""
    if isinstance(value, dict) and "name" not in value:
        for key, item in value.items():
            _inherit(stage, [*path, key], item)
    elif len(path) == 1:
        stage.pop(path[0], None)
    elif path and path[0] in stage:
        if isinstance(stage[path[0]], str):
            stage[path[0]] = {"name": stage[path[0]]}
        if isinstance(stage[path[0]], dict):
            _inherit(stage[path[0]], path[1:], value)


def _from_shell(value: Any) -> Any:
    match value:
        case str():
            return FromShell(value)
        case list() | tuple():
            return [_from_shell(item) for item in value]
        case dict():
            return {key: _from_shell(item) for key, item in value.items()}
    return value
