"""Running a model over images without training it, and the cache of embeddings."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vx.console import progress
from vx.data.depth import PixelRange
from vx.data.hashes import digest
from vx.data.images import Images
from vx.data.precision import true_float32
from vx.data.store import Store
from vx.data.transfer import to_float
from vx.errors import UserError
from vx.training import processes
from vx.training.hardware import Hardware, is_out_of_memory
from vx.training.model import Model

_room: WeakKeyDictionary[Model, int] = WeakKeyDictionary()  # The most images that a device took at once.


def batch_size(size: int, device: torch.device) -> int:
    """On a CPU, as many images as keep the activations in its cache."""
    pixels = 8 * 224**2 if device.type == "cpu" else 128 * 224**2
    return max(1, min(pixels // size**2, 128 if device.type == "cpu" else 1024))


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for part, mode in modes.items():
            part.training = mode


def run_backbone(model: Model, pixels: Tensor, hardware: Hardware) -> Tensor:
    """Features [N, width]. A batch that the device has no room for goes in smaller pieces from then on."""
    while True:
        most = min(len(pixels), _room.get(model, len(pixels)))
        try:
            with hardware.autocast(), hardware.repeatable():
                pieces = (to_float(piece, hardware.device) for piece in pixels.split(most))
                return torch.cat([model.features(piece).float() for piece in pieces])
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            if most == 1:
                raise UserError(
                    f"The GPU has no room for even one image of {pixels.shape[1]} px. Close other programs "
                    "that use it, or add --device cpu."
                ) from error
            _room[model] = most // 2


def run_head(model: Model, features: Tensor) -> Tensor:
    with torch.no_grad(), true_float32():
        return F.linear(features, model.head.weight.cpu(), model.head.bias.cpu())


def embed(model: Model, images: Images, hardware: Hardware) -> Tensor:
    """Features [N, width] on the CPU, of the images without augmentation. A frozen backbone's are cached."""
    step = batch_size(images.size, hardware.device)
    if model.frozen:
        with processes.first_goes_first():
            cache = EmbeddingCache(model, images.size, images.pixel_range, hardware, images.keys)
            missing = list({key: i for i, key in enumerate(images.keys) if key not in cache}.values())
            chunks = [missing[start : start + step] for start in range(0, len(missing), step)]
            keys = ([images.keys[i] for i in chunk] for chunk in chunks)
            cache.fill(zip(keys, images.read_each("clean", chunks), strict=True), len(missing))
        return cache.read(images.keys)
    features = torch.zeros(len(images), model.width, device=hardware.device)
    starts = range(processes.rank() * step, len(images), processes.count() * step)
    batches = images.read_each("clean", (range(len(images))[start : start + step] for start in starts))
    # One autocast for all, so that weights are cast once.
    with evaluating(model), hardware.autocast():
        for start, pixels in zip(starts, batches, strict=True):
            features[start : start + step] = run_backbone(model, pixels, hardware)
    return processes.add_up(features).cpu()


class EmbeddingCache:
    """Features by image content, weights, preprocessing and precision."""

    def __init__(
        self, model: Model, size: int, pixel_range: PixelRange, hardware: Hardware, keys: Iterable[str]
    ) -> None:
        self.model, self.size, self.hardware = model, size, hardware
        weights = {key: value for key, value in model.state_dict().items() if not key.startswith("head.")}
        # The same weights can be wired in two ways, so the answer to a fixed picture is in the name too.
        ramp = (torch.arange(size * size * 3) * 7 % 251).to(torch.uint8).view(1, size, size, 3)
        with evaluating(model):
            weights["answer"] = run_backbone(model, ramp, hardware.exact)
        name = digest(fingerprint(weights), size, pixel_range, hardware.precision, hardware.device.type)
        self._store = Store("embeddings", name, np.dtype([("features", np.float32, (model.width,))]), keys)

    def __contains__(self, key: str) -> bool:
        return key in self._store

    def read(self, keys: Sequence[str]) -> Tensor:
        return torch.from_numpy(self._store.read(keys, "features"))

    def fill(self, batches: Iterable[tuple[Sequence[str], Tensor]], total: int) -> None:
        step = batch_size(self.size, self.hardware.device)

        def rows() -> Iterator[tuple[str, tuple[Any]]]:
            for keys, pixels in batches:
                # Always a full batch: an image's features mustn't depend on what else was missing.
                padded = F.pad(pixels, (0, 0) * 3 + (0, step - len(pixels)))
                features = run_backbone(self.model, padded, self.hardware).cpu().numpy()
                advance(len(keys))
                yield from ((key, (row,)) for key, row in zip(keys, features, strict=False))

        with evaluating(self.model), self.hardware.autocast(), progress("Embedding", total) as advance:
            self._store.add(rows(), per_shard=1024)


def fingerprint(weights: dict[str, Tensor]) -> str:
    content = hashlib.sha256()
    for key in sorted(weights):
        content.update(key.encode())
        content.update(weights[key].detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return content.hexdigest()
