"""Memory-mapped rows of one shape, looked up by the content hash of an image.

A shard holds its keys and then its rows, and its name starts with its checksum. Shards never change, so
runs can share a store without locks, and a run that is killed keeps the shards that it finished.
"""

import mmap
import sys
import time
import uuid
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vx import cache
from vx.data.decode import VERSION
from vx.files import atomic, cache_dir

KEY = np.dtype("S32")
SHARD_BYTES = 128_000_000
RESIDENT_BYTES = 500_000_000
FAULT_BYTES = 65_536  # What Linux maps around a byte that is read.
OPEN_FILES = 10_000


class Store:
    seconds_adding = 0.0  # In this process, making the rows included. Comparisons leave that time out.

    def __init__(self, kind: str, name: str, row: np.dtype[Any]) -> None:
        self.row = row
        self._folder = cache_dir() / kind / f"v{VERSION}-{name}"
        self._places: dict[str, tuple[NDArray[Any], int]] = {}
        self._shards: dict[Path, mmap.mmap] = {}
        self._touched = 0
        self._unopened: dict[str, Path] = {}
        for shard in sorted(self._folder.glob("*.rows")):
            with suppress(OSError):  # Evicted just now.
                self._unopened.update(dict.fromkeys(self._keys(shard), shard))

    @property
    def is_empty(self) -> bool:
        return not (self._places or self._unopened)

    def __contains__(self, key: str) -> bool:
        """Ask this before reading a key. It opens and checks the shard."""
        if key not in self._places and (shard := self._unopened.pop(key, None)):
            with suppress(OSError, ValueError):  # Evicted, or cut short: its rows are made again.
                if self._is_whole(shard):
                    self._map(shard, self._keys(shard))
                    shard.touch()
        return key in self._places

    def read(self, keys: Sequence[str], field: str) -> NDArray[Any]:
        shape = self.row[field]
        values = np.empty((len(keys), *shape.shape), shape.base)
        for position, key in enumerate(keys):
            rows, index = self._places[key]
            values[position] = rows[field][index]
            self._touched += min(self.row.itemsize, shape.itemsize + FAULT_BYTES)
            if self._touched > RESIDENT_BYTES:
                self._release()
        return values

    def _release(self) -> None:
        """Pages that were read count as this process's memory. The system's file cache still keeps them."""
        self._touched = 0
        if sys.platform != "win32" and len(self._places) * self.row.itemsize > RESIDENT_BYTES:
            for mapped in self._shards.values():
                mapped.madvise(mmap.MADV_DONTNEED)

    def add(self, items: Iterable[tuple[str, tuple[Any, ...]]], per_shard: int = 8192) -> None:
        began = time.monotonic()
        stream, limit = iter(items), max(1, min(per_shard, SHARD_BYTES // self.row.itemsize))
        for first in stream:
            keys, rows = [], np.empty(limit, self.row)
            for index, (key, row) in enumerate(chain([first], islice(stream, limit - 1))):
                keys.append(key)
                rows[index] = row
            head, body = np.array(keys, KEY).tobytes(), rows[: len(keys)].view(np.uint8).data
            shard = self._folder / f"{zlib.crc32(body, zlib.crc32(head)):08x}-{uuid.uuid4().hex[:12]}.rows"
            with atomic(shard) as file:
                file.write(head)
                file.write(body)
            self._map(shard, keys)
            cache.shrink(cache.budget(), keep=self._shards)
        Store.seconds_adding += time.monotonic() - began

    def _keys(self, shard: Path) -> list[str]:
        count = shard.stat().st_size // (KEY.itemsize + self.row.itemsize)
        return [key.decode("latin-1") for key in np.fromfile(shard, KEY, count).tolist()]

    def _map(self, shard: Path, keys: list[str]) -> None:
        _allow_open_files()
        with shard.open("rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        rows = np.frombuffer(mapped, self.row, len(keys), len(keys) * KEY.itemsize)
        self._places.update((key, (rows, index)) for index, key in enumerate(keys))
        self._shards[shard] = mapped

    @staticmethod
    def _is_whole(shard: Path) -> bool:
        checksum = 0
        with shard.open("rb") as file:
            while block := file.read(1 << 20):
                checksum = zlib.crc32(block, checksum)
        if not shard.name.startswith(f"{checksum:08x}"):
            shard.unlink()
            return False
        return True


def _allow_open_files() -> None:
    """Each mapped shard holds a file open, and macOS allows 256 unless it is asked for more."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 < soft < OPEN_FILES:
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 < hard < OPEN_FILES else OPEN_FILES, hard))
