"""Content hashes of images, remembered for as long as their files don't change."""

import hashlib
import json
import stat
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vx.cache import read_record, write_record
from vx.data.dataset import Sample
from vx.data.workers import in_parallel
from vx.errors import Unreadable

SETTLED_SECONDS = 2  # On a coarse clock, a file this young could change again and keep its time.


def digest(*parts: object) -> str:
    """32 hex digits that stand for some JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


def hash_images(samples: Sequence[Sample]) -> list[str | Unreadable]:
    hashes: dict[int, str | Unreadable] = {}
    folders: defaultdict[Path, dict[int, Path]] = defaultdict(dict)
    for index, sample in enumerate(samples):
        if isinstance(sample.source, Path):
            folders[sample.source.parent][index] = sample.source
        else:
            hashes[index] = hash_bytes(str(sample.source.shape).encode() + sample.source.tobytes())
    for folder, files in folders.items():
        hashes.update(_hash_folder(folder, files))
    return [hashes[index] for index in range(len(samples))]


def _hash_folder(folder: Path, files: dict[int, Path]) -> dict[int, str | Unreadable]:
    record = digest(folder.resolve())
    known: dict[str, Any] = read_record("hashes", record) or {}
    hashes: dict[int, str | Unreadable] = {}
    changed: dict[int, list[int]] = {}
    for index, path in files.items():
        try:
            status = path.stat()
        except OSError as error:
            hashes[index] = Unreadable(error.strerror)
            continue
        # ctime catches a replacement that kept the old size and modification time.
        stamp = [status.st_size, status.st_mtime_ns, status.st_ino, status.st_ctime_ns]
        if not stat.S_ISREG(status.st_mode):
            hashes[index] = Unreadable("not a file")
        elif known.get(path.name, [])[:-1] == stamp:
            hashes[index] = known[path.name][-1]
        else:
            changed[index] = stamp
    settled = time.time_ns() - SETTLED_SECONDS * 10**9
    hashes.update(zip(changed, in_parallel(hash_file, (files[index] for index in changed)), strict=True))
    fresh = {
        files[index].name: [*stamp, hashes[index]]
        for index, stamp in changed.items()
        if isinstance(hashes[index], str) and stamp[-1] < settled
    }
    if fresh:
        write_record("hashes", record, known | fresh)
    return hashes


def hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def hash_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError as error:
        raise Unreadable(error.strerror) from error
