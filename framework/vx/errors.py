"""The errors that users can fix themselves."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A mistake in the user's input. The message gives the cause and the cure."""


class Stopped(SystemExit):
    """The user or the system asked vx to stop."""


class Unreadable(Exception):
    """An image that can't be used. The message says why."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A hint for an error message: the closest choice, or else all of them."""
    known = sorted(choices)
    if close := get_close_matches(word.lower(), known, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {some(known, 20)}." if known else "There are none to choose from."


def some(items: Iterable[object], limit: int = 5) -> str:
    """The first few items and a count of the rest."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
