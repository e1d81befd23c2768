"""Reading a recipe and checking all of it."""

import copy
import re
import tomllib
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from vx.components.options import BACKSLASH_HINT, Checker, Settings
from vx.components.registry import datasets, models, strategies
from vx.errors import UserError, did_you_mean
from vx.files import read_text
from vx.recipe.bundled import find_recipe
from vx.recipe.migrations import migrate
from vx.recipe.overrides import Overrides, apply_overrides, stage_name
from vx.recipe.schema import Augment, General, Optimizer, Recipe, Split, Stage, Train

MAX_BYTES = 1_000_000
MAX_DEPTH = 16
MAX_DOTS = 100
LISTED_NUMBER = re.compile(r"\.\d[\deE+-]{0,30}(?=[ \t]{0,9},)")
TABLES = ("dataset", "split", "model", "train", "stage")
STAGE_KEYS = ("name", "strategy", "init")

SCHEMAS: dict[str, type[Settings]] = {
    "split": Split,
    "train": Train,
    "train.optimizer": Optimizer,
    "train.augment": Augment,
}
HOMES = {
    key: f"{table}.{key}"
    for table, schema in SCHEMAS.items()
    for key in schema.model_fields.keys() - {"name", "seed"}
}

RecipeSource = str | Path | Mapping[str, Any] | Recipe


def load_recipe(source: RecipeSource, overrides: Overrides = ()) -> Recipe:
    """Check a recipe (a path, a bundled name or a dict) and raise one error that lists every problem."""
    if isinstance(source, Recipe):
        name, base, subject, tables = source.name, Path.cwd(), source.name, source.as_table()
    elif isinstance(source, Mapping):
        name, base, subject, tables = "recipe", Path.cwd(), "The recipe", copy.deepcopy(dict(source))
    else:
        path = find_recipe(source)
        name, base, subject, tables = path.stem, path.absolute().parent, str(source), read_tables(path)
    stages = tables.setdefault("stage", [{"strategy": "supervised"}])
    if not (isinstance(stages, list) and stages and all(isinstance(stage, dict) for stage in stages)):
        raise UserError(f"{subject}: start each stage with [[stage]], in double brackets.")
    migrate(tables)
    apply_overrides(tables, overrides)

    checker = Checker(base, HOMES)
    general = checker.settings(General, {k: v for k, v in tables.items() if k not in TABLES}, "", TABLES)
    dataset = checker.component(datasets, tables.get("dataset"), "dataset")
    split = checker.settings(Split, tables.get("split", {}), "split")
    model = checker.component(models, tables.get("model"), "model")
    checked = _check_stages(checker, tables.get("train", {}), stages)
    checker.finish(subject)
    assert general and dataset and split and model
    return Recipe(name, general, dataset, split, model, tuple(checked), frozenset(_keys(tables)))


def _keys(value: object) -> set[str]:
    if isinstance(value, dict):
        return set(value).union(*map(_keys, value.values()))
    return set().union(*map(_keys, value)) if isinstance(value, list) else set()


def dump_recipe(recipe: Recipe) -> str:
    text = tomli_w.dumps(recipe.as_table())
    # tomli_w gives each number of a list its own line.
    return re.sub(r"\[\n((?: +[-\d.e]+,\n)+)\]", lambda m: f"[{' '.join(m[1].split()).rstrip(',')}]", text)


def read_tables(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES:,} bytes, the limit for a recipe.")
    text = read_text(path)
    too_deep = UserError(f"{path} nests more than {MAX_DEPTH} levels deep, the limit for a recipe.")
    # Checked before parsing, which takes quadratic time and memory in the length of a dotted key.
    if any(line.count(".") > MAX_DOTS for line in LISTED_NUMBER.sub("", text).split("\n")):
        raise too_deep
    try:
        tables = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise UserError(f"{path} isn't valid TOML: {error}. {_syntax_hint(text, error)}".strip()) from error
    level: list[Any] = [tables]
    for _ in range(MAX_DEPTH + 1):
        inner = (v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list))
        level = [value for values in inner for value in values]
    if level:
        raise too_deep
    return tables


def _syntax_hint(text: str, error: ValueError) -> str:
    number = re.search(r"line (\d+)", str(error))
    line = text.split("\n")[int(number[1]) - 1] if number else text.rstrip().rpartition("\n")[2]
    if "\\" in line:
        return BACKSLASH_HINT
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        return 'The line has curly quotes; type straight ones (").'
    if re.search(r"=\s*(True|False|TRUE|FALSE)\b", line):
        return "Write true and false in lower case."
    if re.search(r"=\s*[A-Za-z./~]", line):
        return 'Put text in quotes, as in name = "folder", and write numbers like 0.5.'
    return f"The line reads: {line.strip()[:80]}"


def _check_stages(checker: Checker, defaults: Any, tables: list[dict[str, Any]]) -> list[Stage]:
    if checker.settings(Train, _merge({}, defaults), "train") is None:
        defaults = {}  # Its problems are reported once, not for each stage.
    stages: list[Stage] = []
    names: list[str] = []
    for table in tables:
        name = stage_name(table)
        place = f"stage.{name}"
        if not _is_a_name(name):
            checker.complain(f"{place}.name", "Use up to 64 letters, digits, spaces, '_' and '-'.")
        if name.casefold() in map(str.casefold, names):
            checker.complain(f"{place}.name", "Two stages have this name. Give each its own.")
        strategy = checker.component(strategies, table.get("strategy"), f"{place}.strategy")
        usual = getattr(strategies.load(strategy.name), "augment", None) if strategy else None
        own = {key: value for key, value in table.items() if key not in STAGE_KEYS}
        merged = _merge(_merge({"augment": dict(usual or {})}, defaults), own)
        train = checker.settings(Train, merged, place, STAGE_KEYS)
        init = _check_init(checker, table.get("init"), names, f"{place}.init")
        names.append(name)
        if strategy and train:
            stages.append(Stage(name, strategy, train, init))
    return stages


def _is_a_name(name: str) -> bool:
    """Safe as a folder's name. Many scripts write vowels and accents as marks, and need joiners."""
    letters = "".join(c for c in name if unicodedata.category(c)[0] != "M" and c not in "\u200c\u200d")
    return len(name) <= 64 and bool(re.fullmatch(r"\w[\w -]*", letters))


def _check_init(checker: Checker, init: object, earlier: list[str], place: str) -> str | Path | None:
    if init is None:
        return None
    if (name := unicodedata.normalize("NFC", str(init))) in earlier:
        return name
    probe = Checker(checker.base)
    path = probe.path(init, place)
    if probe.problems and not re.search(r"[./\\\x00-\x1f]", str(init)):
        checker.complain(place, f"'{init}' is no earlier stage or file. {did_you_mean(str(init), earlier)}")
    else:
        checker.problems += probe.problems
    return path


def _merge(defaults: dict[str, Any], own: Any) -> Any:
    if not isinstance(own, dict):
        return own
    if isinstance(own.get("optimizer"), str):
        own = own | {"optimizer": {"name": own["optimizer"]}}
    return defaults | {
        key: _merge(defaults[key], value) if isinstance(defaults.get(key), dict) else value
        for key, value in own.items()
    }
