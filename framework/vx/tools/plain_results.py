"""Results are typed inside vx. Its public functions hand them out as `--json` prints them."""

from collections.abc import Callable
from functools import update_wrapper
from typing import Any, Protocol


class Result(Protocol):
    def as_json(self) -> dict[str, Any]: ...


class ReturnsJson[**P, R: Result]:
    """A decorator. The function itself stays at hand as `typed`."""

    def __init__(self, function: Callable[P, R]) -> None:
        self.typed = function
        update_wrapper(self, function)

    def __reduce__(self) -> str:
        """It is pickled by its name, as a function is."""
        return self.typed.__qualname__

    def __call__(self, *arguments: P.args, **options: P.kwargs) -> dict[str, Any]:
        return self.typed(*arguments, **options).as_json()
