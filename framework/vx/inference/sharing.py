"""Sharing a command's images among the processes that --devices or torchrun started."""

import os
from collections.abc import Callable, Iterable, Iterator


def is_first() -> bool:
    """Only that process writes."""
    return os.environ.get("RANK", "0") == "0"


def shared_out[T, R](
    work: Callable[[Iterable[T]], Iterable[R]], items: Iterable[T], device: str
) -> Iterator[R]:
    """`work` gives a result for each item. A process that is alone does it all, without importing torch."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield from work(items)
        return
    from vx.inference import processes
    from vx.inference.hardware import choose_hardware

    with processes.joined(choose_hardware(device).device):
        yield from processes.in_turns(work, items)
