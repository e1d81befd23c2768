"""The cache folder: its small records, its size, its budget and clearing it."""

import json
import mmap
import os
import re
import time
import zlib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from vx.errors import UserError
from vx.files import PARTIAL, atomic, cache_dir, read_json, write_json

KINDS = ("pixels", "embeddings", "networks", "hashes", "copies")
# VX_CACHE may be shared with other programs, so only files with vx's own kinds of name are touched.
OWN_FILE = re.compile(
    rf"[0-9a-f]{{8}}-[0-9a-f]{{12}}\.rows|[0-9a-f]{{32}}\.(json|blob)|\.[0-9a-f]{{32}}\{PARTIAL}"
)
OWN_FOLDER = re.compile(r"v\d+-([0-9a-f]{32}|[\d-]+(thumbnails)?|sha256|records)")
DEFAULT_GB = 20


def budget() -> int:
    """The most bytes that the cache keeps, besides what is in use."""
    text = os.environ.get("VX_CACHE_GB") or str(DEFAULT_GB)
    try:
        return int(float(text) * 1e9)
    except ValueError, OverflowError:
        raise UserError(f"VX_CACHE_GB should be a number of gigabytes, not '{text}'.") from None


def read_record(kind: str, name: str) -> Any:
    """None if it is absent or damaged."""
    with suppress(UserError, KeyError, TypeError):
        saved = read_json(_record_path(kind, name))
        if saved["check"] == _checksum(saved["value"]):
            return saved["value"]
    return None


def write_record(kind: str, name: str, value: object) -> None:
    with suppress(UserError):  # On Windows, another run may be reading it just now.
        write_json(_record_path(kind, name), {"value": value, "check": _checksum(value)}, indent=None)


def read_blob(kind: str, name: str) -> memoryview | None:
    """Mapped, since copying a network takes as long as running it. None if it is absent or damaged."""
    path = _record_path(kind, name).with_suffix(".blob")
    with suppress(OSError, ValueError), path.open("rb") as file:
        content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        if content[-4:] == zlib.crc32(content[:-4]).to_bytes(4):
            os.utime(path)
            return content[:-4]
    return None


def write_blob(kind: str, name: str, content: bytes | memoryview) -> None:
    path = _record_path(kind, name).with_suffix(".blob")
    with suppress(UserError), atomic(path) as file:  # Predicting goes on without a cache to write to.
        file.writelines([content, zlib.crc32(content).to_bytes(4)])
    shrink(budget(), keep=[path])


def _record_path(kind: str, name: str) -> Path:
    return cache_dir() / kind / "v1-records" / f"{name}.json"


def _checksum(value: object) -> int:
    return zlib.crc32(json.dumps(value).encode())


def _files(kind: str) -> dict[Path, os.stat_result]:
    files = {}
    for path in (cache_dir() / kind).glob("v[0-9]*-*/*"):
        with suppress(OSError):  # Another run may have just removed it.
            if OWN_FILE.fullmatch(path.name) and OWN_FOLDER.fullmatch(path.parent.name):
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
