"""Working together with other processes. Alone, each function here does the obvious thing."""

import gc
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import timedelta
from importlib import import_module
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn
from torch import distributed as dist
from torch.nn.parallel import DistributedDataParallel

from vx.errors import UserError

TURN = 2048  # Items that each process takes before all exchange their results.


def rank() -> int:
    return dist.get_rank() if dist.is_available() and dist.is_initialized() else 0


def count() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """Join the processes that torchrun started, if it did."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or dist.is_initialized():
        yield
        return
    if device.type == "mps":
        raise UserError("Apple's GPU can't be shared between processes. Leave out --devices.")
    import_module("torch._dynamo")  # Imported later, by the optimiser, it would hold the group for ever.
    # The others wait while the first one fills the cache, which can take long.
    backend = "nccl" if device.type == "cuda" and dist.is_nccl_available() else "gloo"  # Windows has no NCCL.
    dist.init_process_group(backend, timeout=timedelta(hours=12))
    yield
    # gloo aborts the process if one of its threads frees a tensor while Python exits. So whatever holds the
    # group is collected first, and destroying it then stops those threads.
    dist.barrier()
    gc.collect()
    dist.destroy_process_group()


def on_first[T](work: Callable[[], T]) -> T:
    """Do the work in the first process only, and give all of them its result."""
    result: list[Any] = [work() if rank() == 0 else None]
    if count() > 1:
        dist.broadcast_object_list(result)
    return result[0]  # type: ignore[no-any-return]


@contextmanager
def first_goes_first() -> Iterator[None]:
    """Let each machine's first process fill a cache that the others then read."""
    leads = int(os.environ.get("LOCAL_RANK", 0)) == 0
    if count() > 1 and not leads:
        dist.barrier()
    yield
    if count() > 1 and leads:
        dist.barrier()


def in_turns[T, R](work: Callable[[list[T]], Iterable[R]], items: Iterable[T]) -> Iterator[R]:
    """Each process works on its share of the items. All of them get every item's result, in order."""
    rest, number = iter(items), count()
    while turn := list(islice(rest, TURN * number)):
        shares: list[Any] = [None] * number
        dist.all_gather_object(shares, list(work(turn[rank() :: number])))
        yield from (shares[position % number][position // number] for position in range(len(turn)))


def add_up(values: Tensor) -> Tensor:
    """The sum over all processes, in place."""
    if count() > 1:
        dist.all_reduce(values)
    return values


def distribute(module: nn.Module) -> nn.Module:
    """Average gradients over the processes. Buffers are shared once an epoch, not at each step."""
    if count() == 1:
        return module
    return DistributedDataParallel(module, find_unused_parameters=True, forward_sync_buffers=False)


def sharing_gradients(module: nn.Module, now: bool) -> AbstractContextManager[object]:
    """While gradients accumulate, only the last backward pass needs to average them."""
    return module.no_sync() if isinstance(module, DistributedDataParallel) and not now else nullcontext()


def share_buffers(module: nn.Module) -> None:
    """Give every process the first one's buffers, so that all of them score the same model."""
    if count() > 1:
        for buffer in module.buffers():
            dist.broadcast(buffer, 0)


class _Gather(torch.autograd.Function):
    """torch's public `all_gather` with gradients is deprecated and can't be compiled; its heir is private."""

    @staticmethod
    def forward(_: Any, rows: Tensor) -> Tensor:
        parts = [torch.empty_like(rows) for _ in range(count())]
        dist.all_gather(parts, rows)
        return torch.cat(parts)

    @staticmethod
    def backward(_: Any, gradient: Tensor) -> Tensor:
        return add_up(gradient.clone(memory_format=torch.contiguous_format)).chunk(count())[rank()]


def gather(rows: Tensor) -> Tensor:
    """The rows of all processes, with gradients flowing back to each."""
    gathered: Tensor = _Gather.apply(rows.contiguous()) if count() > 1 else rows
    return gathered
