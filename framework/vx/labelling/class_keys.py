"""The key of each class. It stays the same from one day to the next, and when the class is renamed."""

from collections.abc import Collection
from pathlib import Path

from vx.cache import read_record, write_record
from vx.data.dataset import clean, natural
from vx.data.hashes import digest

RECORDS = "keys"  # Not among the cache's KINDS, so clearing it keeps them.
KEYS = [*"1234567890", *(f"Shift+{digit}" for digit in "1234567890")]


class ClassKeys:
    """It also knows the classes that have no label yet, of which the labels file has no trace."""

    def __init__(self, labels: Path) -> None:
        self._record = digest(labels.resolve())
        self.keys: dict[str, str | None] = (labels.exists() and read_record(RECORDS, self._record)) or {}

    def in_order(self) -> list[tuple[str, str | None]]:
        places = {key: place for place, key in enumerate([*KEYS, None])}
        return sorted(self.keys.items(), key=lambda pair: (places[pair[1]], natural(pair[0])))

    def include(self, classes: Collection[str]) -> None:
        new = sorted(set(classes) - self.keys.keys(), key=lambda name: (_digit(name) is None, natural(name)))
        for name in new:
            free = [key for key in KEYS if key not in self.keys.values()]
            self.keys[name] = _digit(name) if _digit(name) in free else next(iter(free), None)
        if new:
            write_record(RECORDS, self._record, self.keys)

    def rename(self, old: str, new: str, in_use: Collection[str]) -> None:
        """With a blank `old` it adds a class, and with a blank `new` it removes an empty one."""
        new = clean(new)
        if old in self.keys and old not in in_use:
            key = self.keys.pop(old)
            if new:
                self.keys.setdefault(new, key)
            write_record(RECORDS, self._record, self.keys)
        self.include([new] if new else [])


def _digit(name: str) -> str | None:
    """A class called 7 or 07 gets that key."""
    return name[-1] if name.isascii() and name.isdecimal() and not name[:-1].strip("0") else None
