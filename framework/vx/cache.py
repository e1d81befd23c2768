"""The cache folder: its size, its budget and clearing it."""

import os
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from vx.errors import UserError
from vx.files import PARTIAL, cache_dir

# The folder `splits` isn't here: it is tiny, and it keeps old images in their splits.
KINDS = ("pixels", "embeddings", "hashes")
DEFAULT_GB = 20


def budget() -> int:
    """The most bytes that the cache keeps, besides what is in use."""
    text = os.environ.get("VX_CACHE_GB") or str(DEFAULT_GB)
    try:
        return int(float(text) * 1e9)
    except (ValueError, OverflowError):
        raise UserError(f"VX_CACHE_GB should be a number of gigabytes, not '{text}'.") from None


def _files(kind: str) -> dict[Path, os.stat_result]:
    files = {}
    for path in (cache_dir() / kind).glob("v[0-9]*-*/*"):
        with suppress(OSError):  # Another run may have just removed it.
            if path.suffix in (".rows", ".json", PARTIAL):
                files[path] = path.stat()
    return files


def usage() -> dict[str, int]:
    return {kind: sum(stat.st_size for stat in _files(kind).values()) for kind in KINDS}


def shrink(limit: int, keep: Collection[Path] = ()) -> int:
    """Delete the files that were used longest ago until `limit` bytes are left. Returns the bytes freed."""
    files = {path: stat for kind in KINDS for path, stat in _files(kind).items()}
    excess, freed = sum(stat.st_size for stat in files.values()) - limit, 0
    for path in sorted(files.keys() - set(keep), key=lambda path: files[path].st_mtime):
        if freed >= excess:
            break
        with suppress(OSError):  # Windows won't delete a file that a run has open.
            # A recent partial file is being written; an old one was left by a run that was killed.
            if path.suffix != PARTIAL or limit == 0 or files[path].st_mtime < time.time() - 3600:
                path.unlink()
                freed += files[path].st_size
    return freed
