"""Holding a folder for one process, also on file systems that can't lock.

The system's lock settles it at once on one machine. The holder also keeps rewriting the lock file, so that
another machine, or a file system without locks, can tell a live holder from a dead one.
"""

import errno
import platform
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

BEAT_SECONDS = 1.0
SILENT_BEATS = 10


class Busy(Exception):
    """Another process holds the lock."""


@contextmanager
def holding(path: Path) -> Iterator[None]:
    with path.open("a+b", buffering=0) as file:
        locked, last_beat = _system_lock(file), path.read_bytes()
        is_local = last_beat.startswith(_host()) or not last_beat
        if locked is False and is_local:
            raise Busy
        if last_beat and not (locked and is_local):
            for _ in range(SILENT_BEATS):
                time.sleep(BEAT_SECONDS)
                if path.read_bytes() != last_beat:
                    raise Busy
        done = threading.Event()

        def beat() -> None:
            with suppress(OSError), path.open("r+b") as own:  # Closing it shows it to other machines.
                own.write(_host() + uuid.uuid4().hex.encode())

        def keep_beating() -> None:
            while not done.wait(BEAT_SECONDS):
                beat()

        beat()
        heart = threading.Thread(target=keep_beating, daemon=True)
        heart.start()
        try:
            yield
        finally:
            done.set()
            heart.join()
            file.truncate(0)


def _host() -> bytes:
    return f"{platform.node()}\n".encode()


def _system_lock(file: IO[bytes]) -> bool | None:
    """Whether it was free, or None if the file system has no locks. Closing the file frees it."""
    try:
        if sys.platform == "win32":
            import msvcrt

            file.seek(2**20)  # Past the text, since nobody else can read a locked byte.
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return False if error.errno in (errno.EAGAIN, errno.EACCES) else None
    return True
