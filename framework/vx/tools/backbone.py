"""The pretrained backbone that `audit`, `suggest` and `init` use, so that they share its embeddings."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from vx.components.options import Checker
from vx.components.registry import models
from vx.data.dataset import Sample
from vx.data.depth import PixelRange
from vx.data.images import PixelCache
from vx.runs.model_file import build_model
from vx.tools.classifier import load
from vx.training.hardware import Hardware, choose_hardware, keep_freed_memory
from vx.training.inference import embed
from vx.training.model import Model, place

MODEL = {"name": "timm", "architecture": "vit_small_patch14_dinov2.lvd142m"}
IMAGE_SIZE = 280


@dataclass(frozen=True)
class Backbone:
    model: Model
    size: int
    hardware: Hardware
    pixel_range: PixelRange = "image"

    def embed(self, pixels: PixelCache, samples: Sequence[Sample]) -> Tensor:
        """Deep images are read on the backbone's own range if it has one, and else on one for all of them."""
        keep_freed_memory()
        pixel_range = pixels.range_of(pixels.keys) if self.pixel_range == "image" else self.pixel_range
        return embed(self.model, pixels.in_range(pixel_range).images(samples), self.hardware)


def open_backbone(run: str | os.PathLike[str] | None = None, device: str = "auto") -> Backbone:
    """The backbone of a run or model file, or else the default one."""
    if run is not None:
        classifier = load(run, device=device, precision="auto")
        return Backbone(
            classifier.model, classifier.card.image_size, classifier.hardware, classifier.card.pixel_range
        )
    hardware = choose_hardware(device)
    choice = Checker(Path.cwd()).component(models, MODEL, "model")
    assert choice
    with torch.random.fork_rng(devices=[]):
        model = build_model(choice, 1, IMAGE_SIZE)
        assert model.load_pretrained
        model.load_pretrained()
    model.freeze()
    return Backbone(place(model, hardware.device), IMAGE_SIZE, hardware)
