"""A recipe's file: reading its TOML within limits, and writing it."""

import re
import tomllib
from pathlib import Path
from typing import Any

import tomli_w

from vx.components.options import BACKSLASH_HINT
from vx.errors import UserError
from vx.files import read_text
from vx.recipe.checked import Recipe, plain_values

MAX_BYTES = 1_000_000
MAX_DEPTH = 16
MAX_DOTS = 100
LISTED_NUMBER = re.compile(r"\.\d[\deE+-]{0,30}(?=[ \t]{0,9},)")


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


def as_toml(value: Any) -> str:
    match plain_values(value):
        case None:
            return ""
        case dict(table):
            return "{ " + ", ".join(f"{key} = {as_toml(item)}" for key, item in table.items()) + " }"
        case list(items):
            return "[" + ", ".join(map(as_toml, items)) + "]"
        case plain:
            return tomli_w.dumps({"v": plain})[4:].strip()
