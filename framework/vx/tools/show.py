"""`vx show`."""

import inspect
import re
from dataclasses import dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from vx.components.options import Option, options_of, stated_settings
from vx.components.registry import REGISTRIES, Choice, Registry
from vx.errors import UserError, did_you_mean
from vx.recipe.toml import as_toml

TYPE_NAMES = {int: "integer", float: "number", str: "text", bool: "true or false", Path: "path"}


@dataclass(frozen=True)
class ShownOption:
    name: str
    kind: str
    default: str | None  # As TOML, or blank if it is unset. None if the option is required.
    help: str


def find_component(name: str) -> tuple[Registry, str]:
    """Read `strategies/simclr`, or `simclr` alone if only one kind has that name."""
    kind, _, rest = name.partition("/")
    for registry in REGISTRIES.values():
        if rest and kind in (registry.kind, registry.singular):
            return registry, rest
    owners = [registry for registry in REGISTRIES.values() if name.rpartition("/")[2] in registry.names()]
    if len(owners) == 1:
        return owners[0], name
    known = [f"{kind}/{each}" for kind, registry in REGISTRIES.items() for each in registry.names()]
    close = did_you_mean(name, known if rest or owners else [each.partition("/")[2] for each in known])
    raise UserError(f"'{name}' doesn't name one component. {close}")


def describe(registry: Registry, name: str) -> tuple[str, list[ShownOption]]:
    """A component's docstring, and its options."""
    factory = registry.load(name)
    options = options_of(factory)
    text = inspect.getdoc(factory) or ""
    for option in options:
        text = re.sub(rf"^\s*{option.name}: .*$", "", text, flags=re.MULTILINE)
    rows = [
        ShownOption(
            option.name,
            _kind_of(option),
            None if option.required else _describe_default(option.default),
            option.help,
        )
        for option in options
    ]
    return text.strip(), rows


def _kind_of(option: Option) -> str:
    if isinstance(option.default, Choice):
        return REGISTRIES[option.default.kind].singular
    return "stage, run, model file or model" if option.names_weights else type_name(option.hint)


def _describe_default(value: Any) -> str:
    return as_toml(stated_settings(value) if isinstance(value, BaseModel) else value)


def type_name(hint: Any) -> str:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return type_name(arguments[0])
    if origin is Literal:
        return ", ".join(map(as_toml, arguments))
    if origin in (Union, UnionType):
        return " or ".join(type_name(member) for member in arguments if member is not NoneType)
    if origin in (list, tuple):
        return "list"
    return TYPE_NAMES.get(hint) or (
        "table" if hasattr(hint, "model_fields") else getattr(hint, "__name__", "")
    )
