"""A component's keyword-only parameters as a schema, and checks that collect every mistake."""

import inspect
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, create_model

from vx.components.registry import REGISTRIES, Choice, Factory, Registry, WeightsSource, models
from vx.errors import UserError, did_you_mean

Fraction = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Momentum = Annotated[float, Field(ge=0, lt=1)]
Count = Annotated[int, Field(ge=1), BeforeValidator(lambda v: str(v).lower() if isinstance(v, bool) else v)]

BACKSLASH_HINT = (
    "In double quotes a backslash starts an escape; write paths in single quotes: 'C:\\data\\new'."
)


class Settings(BaseModel):
    """A table of a recipe."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


def stated_settings(table: BaseModel) -> dict[str, Any]:
    return {key: value for key, value in table if key in table.model_fields_set}


class NamesWeights:
    """An option with a subclass of this as its type names weights: see `Checker.weights`."""


class FromShell(str):
    """Text from the command line. As a path, it is relative to the shell and not to the recipe."""


@dataclass(frozen=True)
class Option:
    name: str
    hint: Any
    default: Any
    help: str

    @property
    def required(self) -> bool:
        return self.default is inspect.Parameter.empty

    @property
    def names_weights(self) -> bool:
        members = get_args(self.hint) if get_origin(self.hint) in (Union, UnionType) else (self.hint,)
        return any(isinstance(hint, type) and issubclass(hint, NamesWeights) for hint in members)


def options_of(factory: Factory) -> list[Option]:
    """The keyword-only parameters, with help from lines like `name: text` in the docstring."""
    function = factory.__init__ if inspect.isclass(factory) else factory
    hints = get_type_hints(function, include_extras=True)
    helps = dict(re.findall(r"^\s*(\w+): (.+)$", inspect.getdoc(factory) or "", re.MULTILINE))
    return [
        Option(name, hints.get(name, Any), parameter.default, helps.get(name, ""))
        for name, parameter in inspect.signature(factory).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY
    ]


@dataclass
class Checker:
    """Checks tables and remembers each problem with its place."""

    base: Path | None  # What relative paths start from. None leaves paths unchecked.
    homes: Mapping[str, str] = field(default_factory=dict)  # Where settings in the wrong table belong.
    problems: list[str] = field(default_factory=list)
    stages: list[str] = field(default_factory=list)  # The names of those before the one in hand.

    def complain(self, place: str, message: str) -> None:
        problem = f"{place.strip('.')}: {message}"
        if problem not in self.problems:
            self.problems.append(problem)

    def finish(self, subject: object) -> None:
        if self.problems:
            count = "a problem" if len(self.problems) == 1 else f"{len(self.problems)} problems"
            raise UserError("\n  ".join([f"{subject} has {count}:", *self.problems]))

    def settings[S: BaseModel](
        self, schema: type[S], table: object, place: str, others: Iterable[str] = ()
    ) -> S | None:
        """`others` are keys of the same table that the caller checks itself."""
        try:
            return schema.model_validate(table, context=self.base)
        except ValidationError as invalid:
            failures: dict[str, list[str]] = {}
            for error in invalid.errors():
                path, owner = _locate(schema, error["loc"])
                if error["type"] == "extra_forbidden":
                    key = str(error["loc"][-1])
                    known = [*_fields(owner), *(() if path else others)]
                    path, message = [*path, key], f"Unknown setting. {self._suggest(key, known)}"
                else:
                    message = _explain(error)
                failures.setdefault(".".join([place, *path]), []).append(message)
            for where, messages in failures.items():  # A union fails once for each of its members.
                self.complain(where, " Or: ".join(dict.fromkeys(messages)))
            return None

    def _suggest(self, key: str, known: list[str]) -> str:
        return f"Did you mean '{self.homes[key]}'?" if key in self.homes else did_you_mean(key, known)

    def component(
        self, registry: Registry, table: object, place: str, default: Choice | None = None
    ) -> Choice | None:
        """Check `"name"` or `{ name = ..., option = ... }` and fill in the defaults."""
        given = {"name": table} if isinstance(table, str) else table
        if not isinstance(given, Mapping):
            example = f'Name the {registry.singular}, as in {{ name = "{registry.names()[0]}" }}.'
            self.complain(place, f"{'Missing' if table is None else 'Not a table'}. {example}")
            return None
        if default and given.get("name", default.name) == default.name:
            given = default.as_table() | dict(given)
        given = dict(given)
        name = given.pop("name", None)
        try:
            if not isinstance(name, str):
                raise UserError(f"Missing. {did_you_mean('', registry.names())}")
            options = options_of(registry.outline(name))
        except UserError as error:
            self.complain(f"{place}.name", str(error))
            return None
        nested: dict[str, Any] = {}
        for option in options:
            where = f"{place}.{option.name}"
            if isinstance(option.default, Choice):
                nested[option.name] = self._nested(given.pop(option.name, {}), where, option.default)
            elif option.names_weights and (option.name in given or isinstance(option.default, str)):
                nested[option.name] = self._source(given.pop(option.name, option.default), where)
        plain = [option for option in options if option.name not in nested]
        for option in plain:  # A table changes only the settings that it names.
            if isinstance(option.default, BaseModel) and isinstance(given.get(option.name), dict):
                given[option.name] = stated_settings(option.default) | given[option.name]
        checked = self.settings(_schema(plain), given, place, nested)
        if checked is None or None in nested.values():
            return None
        values = {
            option.name: self._anchor(value, given.get(option.name), f"{place}.{option.name}")
            for option, (_, value) in zip(plain, checked, strict=True)
        }
        spelt = registry.find(name).full_name if registry.hides_built_in(name) else str(name)
        return Choice(registry.kind, spelt, values | nested)

    def _nested(self, table: object, place: str, default: Choice) -> Choice | None:
        registry = REGISTRIES[default.kind]
        choice = self.component(registry, table, place, default)
        if choice:
            takes, gets = (getattr(registry.outline(c.name), "compares", None) for c in (choice, default))
            if takes and gets and takes != gets:
                self.complain(
                    place, f"'{choice.name}' compares {takes}, but this strategy needs a loss that "
                    f"compares {gets}, such as '{default.name}'.",
                )  # fmt: skip
        return choice

    def _source(self, typed: object, place: str) -> WeightsSource | None:
        source = (
            self.component(models, typed, place) if isinstance(typed, Mapping) else self.weights(typed, place)
        )
        return WeightsSource(source) if source else None

    def weights(self, typed: object, place: str) -> str | Path:
        """The name of an earlier stage, or the path of a run or a model file."""
        if (name := unicodedata.normalize("NFC", str(typed))) in self.stages:
            return name
        probe = Checker(self.base)
        path = probe.path(typed, place)
        if probe.problems and not re.search(r"[./\\\x00-\x1f]", name):
            self.complain(place, f"'{typed}' is no earlier stage or file. {did_you_mean(name, self.stages)}")
        else:
            self.problems += probe.problems
        return path

    def _anchor(self, value: Any, typed: Any, place: str) -> Any:
        if isinstance(value, list) and isinstance(typed, list):
            return [self._anchor(item, raw, place) for item, raw in zip(value, typed, strict=True)]
        return self.path(typed, place) if isinstance(value, Path) and typed is not None else value

    def path(self, typed: object, place: str) -> Path:
        """The absolute path of an existing file or folder."""
        text = str(typed)
        if self.base is None:
            return Path(text)
        if re.search(r"[\x00-\x1f]", text):
            self.complain(place, f"{text!r} holds a control character. {BACKSLASH_HINT}")
            return self.base
        base = self.base if type(typed) is str else Path.cwd()
        path = (base / Path(text.replace("\\", "/")).expanduser()).resolve()
        if not path.exists():
            self.complain(place, f"{path} doesn't exist. Paths in a recipe start at the recipe's folder.")
        return path


def _schema(options: list[Option]) -> type[BaseModel]:
    # Aliases let options take names that pydantic keeps for itself, such as `copy` or `schema`.
    fields: dict[str, Any] = {
        f"option{index}": (
            Annotated[option.hint, BeforeValidator(lambda value: None if value is None else str(value))]
            if option.hint in (Path, Path | None)
            else option.hint,
            Field(... if option.required else option.default, alias=option.name),
        )
        for index, option in enumerate(options)
    }
    config = Settings.model_config | ConfigDict(arbitrary_types_allowed=True)
    return create_model("Options", __config__=config, **fields)


def _fields(schema: type[BaseModel] | None) -> dict[str, Any]:
    return {f.alias or name: f.annotation for name, f in schema.model_fields.items()} if schema else {}


def _locate(
    schema: type[BaseModel] | None, location: tuple[int | str, ...]
) -> tuple[list[str], type[BaseModel] | None]:
    """The part of an error's location that names settings, and the table that it ends in."""
    path = []
    for part in location:
        if part not in _fields(schema):
            break
        path.append(str(part))
        hint = _fields(schema)[str(part)]
        tables = (h for h in (hint, *get_args(hint)) if inspect.isclass(h) and issubclass(h, BaseModel))
        schema = next(tables, None)
    return path, schema


def _explain(error: Mapping[str, Any]) -> str:
    if error["type"] == "missing":
        return "Missing." if isinstance(error["loc"][-1], str) else "Too few values."
    if error["type"] == "model_type":
        return f"Should be a table, not {error['input']!r}."
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "Should")
    hint = ""
    if error["type"] == "literal_error" and isinstance(error["input"], str):
        hint = did_you_mean(error["input"], re.findall(r"'(.*?)'", error["ctx"]["expected"]))
    return f"{message}, not {error['input']!r:.80}. {hint if hint.startswith('Did') else ''}".strip()
