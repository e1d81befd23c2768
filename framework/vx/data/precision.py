"""Keeping float32 true, whatever shortcuts the caller has allowed torch."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from torch import backends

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
