"""Checking the arguments of public functions against their type hints."""

import inspect
import os
from annotationlib import Format
from collections.abc import Callable
from functools import wraps
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from vx.errors import UserError, did_you_mean

STAND_INS: dict[Any, Any] = {int: Integral, float: Real, Path: os.PathLike}
WORDS = {
    "bool": "True or False",
    "Integral": "a whole number",
    "Real": "a number",
    "str": "text",
    "PathLike": "a path",
    "NoneType": "None",
    "Mapping": "a dict",
    "Sequence": "a list",
    "Collection": "a list",
    "Iterable": "a list",
    "Image": "a Pillow image",
    "ndarray": "a NumPy array",
}


def checked[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """A decorator. It looks at each argument's kind, and leaves its contents to the function."""
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    name = function.__qualname__ if "." in function.__qualname__ else f"vx.{function.__name__}"

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> R:
        for key in options.keys() - signature.parameters.keys():
            raise UserError(f"{name} has no argument '{key}'. {did_you_mean(key, signature.parameters)}")
        try:
            given = signature.bind(*arguments, **options).arguments
        except TypeError as error:
            raise UserError(f"{name}{_usage(signature)}: {error}.") from None
        for key, value in given.items():
            kinds = _kinds(signature.parameters[key].annotation)
            if key == "device" and type(value).__name__ == "device":  # torch's, which is read as its name.
                continue
            if kinds and not any(_fits(value, kind) for kind in kinds):
                expected = " or ".join(dict.fromkeys(map(_describe, kinds)))
                raise UserError(f"{name}: `{key}` should be {expected}, not {value!r:.60}.")
        return function(*arguments, **options)

    return call


def _usage(signature: inspect.Signature) -> str:
    """Such as `(folder, count, *, labels)`."""
    bare = [inspect.Parameter(key, each.kind) for key, each in signature.parameters.items() if key != "self"]
    return str(inspect.Signature(bare))


def _kinds(hint: Any) -> list[Any]:
    """Classes, and the values of a Literal."""
    if hint is inspect.Parameter.empty or hint is Any:
        return []
    if get_origin(hint) in (Union, UnionType):
        return [kind for part in get_args(hint) for kind in _kinds(part)]
    if get_origin(hint) is Literal:
        return list(get_args(hint))
    kind: Any = get_origin(hint) or hint or NoneType
    return _kinds(kind.__value__) if hasattr(kind, "__value__") else [STAND_INS.get(kind, kind)]


def _fits(value: object, kind: Any) -> bool:
    if not isinstance(kind, type):
        return isinstance(value, str) and value == kind
    if kind in (Integral, Real) and isinstance(value, bool):
        return False
    return isinstance(value, kind) or (kind is bool and type(value).__name__ == "bool")  # NumPy's.


def _describe(kind: Any) -> str:
    return WORDS.get(kind.__name__, f"a {kind.__name__}") if isinstance(kind, type) else repr(kind)
