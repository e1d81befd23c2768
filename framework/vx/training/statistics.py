"""Keeping BatchNorm's running statistics up with a network that has taken only a few steps."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm


@contextmanager
def fresh_statistics(module: nn.Module) -> Iterator[None]:
    """Afterwards, each running mean and variance is an average over this block's batches alone.

    After n batches, (1 - momentum) ** n of each is still its starting value. That share is taken out, as in
    Adam's bias correction. Over a long epoch it is nothing.
    """
    layers = [
        m
        for m in module.modules()
        if isinstance(m, _BatchNorm) and m.training and m.momentum and m.track_running_stats
    ]
    starts = [
        {name: buffer.clone() for name, buffer in layer.named_buffers(recurse=False)} for layer in layers
    ]
    yield
    for layer, start in zip(layers, starts, strict=True):
        now = dict(layer.named_buffers(recurse=False))
        batches = now["num_batches_tracked"] - start["num_batches_tracked"]
        stale = torch.where(batches > 0, (1 - (layer.momentum or 0)) ** batches, 0)
        for name in ("running_mean", "running_var"):
            now[name].sub_(stale * start[name]).div_(1 - stale)
        now["running_var"].clamp_min_(0)
