"""Finding the image that a cell of a labels file names."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from vx.data.dataset import Sample


class FileFinder:
    """Looks by path, else by file name, else by name without extension."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self._exactly = {_spelling(sample.name): sample for sample in samples}
        self._by_name: defaultdict[str, list[tuple[Sample, str]]] = defaultdict(list)
        for sample in samples:
            path = _spelling(str(sample.source) if isinstance(sample.source, Path) else sample.name)
            for form in {path, posixpath.splitext(path)[0]}:
                self._by_name[form.rpartition("/")[2].casefold()].append((sample, form))

    def find(self, cell: str) -> list[Sample]:
        typed = _spelling(cell)
        if typed in self._exactly:
            return [self._exactly[typed]]
        named = self._by_name.get(typed.rpartition("/")[2].casefold(), [])
        tail = "/" + re.sub(r"^(\.\./|/)+", "", typed)
        is_full = re.match(r"/|[A-Za-z]:/", typed)  # Perhaps from another computer.
        return (
            [sample for sample, path in named if path.endswith(tail)]
            or [sample for sample, path in named if path.casefold().endswith(tail.casefold())]
            or [sample for sample, _ in named if is_full and tail.endswith("/" + _spelling(sample.name))]
        )


def _spelling(path: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", path).replace("\\", "/"))
