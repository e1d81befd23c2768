"""A built-in plugin's options, read from its source. Importing it takes seconds, because of torch."""

import ast
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from vx.components.discovery import Plugin

QUICK_MODULES = {"vx", "pathlib", "pydantic", "typing"}
SETTINGS = {"augment", "compares", "takes_tags"}  # The class attributes that checking a recipe reads.


def read_outline(entry: Plugin) -> Any:
    """A function or class with the plugin's docstring, options and SETTINGS, and no behaviour."""
    spec = find_spec(entry.module)
    assert spec and spec.origin
    kept: list[ast.stmt] = []
    for node in ast.parse(Path(spec.origin).read_bytes()).body:
        match node:
            case ast.Import(names=[ast.alias(name=name)]) | ast.ImportFrom(module=name) if (
                name in QUICK_MODULES
            ):
                kept.append(node)
            case ast.Assign(value=ast.Subscript()):  # A type alias.
                kept.append(node)
            case ast.FunctionDef(name=entry.attribute):
                kept.append(_signature(node))
            case ast.ClassDef(name=entry.attribute):
                kept.append(_declarations(node))
    names: dict[str, Any] = {"__name__": entry.module}
    exec(compile(ast.Module(kept, []), spec.origin, "exec"), names)
    return names[entry.attribute]


def _signature(function: ast.FunctionDef) -> ast.FunctionDef:
    arguments = function.args
    for argument in arguments.args:
        argument.annotation = None
    for argument, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        # An option that names another component is checked by that one's own options.
        if isinstance(default, ast.Call) and ast.unparse(default.func).endswith((".loss", ".default")):
            argument.annotation = None
    function.returns = None
    return function


def _declarations(declared: ast.ClassDef) -> ast.ClassDef:
    body = declared.body[:1]  # The docstring.
    for node in declared.body:
        match node:
            case ast.Assign(targets=[ast.Name(id=name)]) if name in SETTINGS:
                body.append(node)
            case ast.FunctionDef(name="__init__"):
                body.append(_signature(node))
    declared.bases, declared.body = [], body
    return declared
