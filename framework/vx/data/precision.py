"""Keeping float32 true, whatever shortcuts the caller has allowed torch."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any

import torch
from torch import Tensor, backends

SHORTCUTS = ("tf32", "bf16")


@contextmanager
def true_float32() -> Iterator[None]:
    kinds = (backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv)  # type: ignore[attr-defined]
    with ExitStack() as stack:
        for kind in kinds:
            if kind.fp32_precision in SHORTCUTS:
                stack.callback(setattr, kind, "fp32_precision", kind.fp32_precision)
                kind.fp32_precision = "ieee"
        yield


def in_float32[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """The function without mixed precision, which is too coarse for cosines and covariances.

    The tensors of floats among its positional arguments are made float32.
    """

    @wraps(function, updated=())
    def call(*arguments: P.args, **options: P.kwargs) -> R:
        device = next(each.device for each in arguments if isinstance(each, Tensor))
        exact: Any = [x.float() if isinstance(x, Tensor) and x.is_floating_point() else x for x in arguments]
        with torch.autocast(device.type, enabled=False):
            return function(*exact, **options)

    return call
