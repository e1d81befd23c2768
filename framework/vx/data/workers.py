"""Doing work beside the caller: on threads, or in worker processes that never import torch."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import cache
from multiprocessing.util import Finalize
from typing import Any

from vx.errors import Unreadable

MOST_WORKERS = 16

_pool_owner = ThreadPoolExecutor(1)  # loky keeps a pool for each thread that asks, so only this one asks.


@cache
def usable_cores() -> int:
    """Within a container's or a scheduler's limit."""
    import loky

    return int(loky.cpu_count())


def own_cores() -> int:
    """This process's share of them, if it is one of several."""
    return max(1, usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def in_parallel[T, R](
    work: Callable[[T], R], items: Iterable[T], ahead: int = 64
) -> Iterator[R | Unreadable]:
    """Map in order on threads, a bounded way ahead. Pillow and hashlib release the GIL."""

    def attempt(item: T) -> R | Unreadable:
        try:
            return work(item)
        except Unreadable as error:
            return Unreadable(str(error))  # Without the traceback, which holds the pixels.

    return map_ahead(attempt, items, ahead, min(MOST_WORKERS, usable_cores()))


def map_ahead[T, R](work: Callable[[T], R], items: Iterable[T], ahead: int, threads: int) -> Iterator[R]:
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def worker_processes() -> Executor:
    """A shared pool. Unlike multiprocessing's, its workers don't run the caller's script again."""
    return _pool_owner.submit(_reusable_pool).result()


def _reusable_pool() -> Executor:
    import loky

    pool: Executor = loky.get_reusable_executor(
        min(MOST_WORKERS, own_cores()), timeout=300, initializer=_follow_parent, initargs=_lifeline()[:1]
    )
    return pool


@cache
def _lifeline() -> tuple[Any, Any]:
    """A pipe that nobody writes to. The system closes it when this process ends, however that happens."""
    reader, writer = multiprocessing.Pipe(duplex=False)
    Finalize(None, writer.close, exitpriority=100)  # Or a spawned process waits for its workers at exit.
    return reader, writer


def _follow_parent(lifeline: Any) -> None:
    """Leave Ctrl-C to the parent, which may be waiting for this worker, and end when the parent does."""

    def watch() -> None:
        try:
            lifeline.recv()
        finally:
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
