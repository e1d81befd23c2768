"""The pretrained backbone that `audit`, `suggest` and `init` use, so that they share its embeddings."""

import os
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from vx.components.options import Checker
from vx.components.registry import models
from vx.data.images import Images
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

    def embed(self, images: Images) -> Tensor:
        keep_freed_memory()
        return embed(self.model, images, self.hardware)


def open_backbone(run: str | os.PathLike[str] | None = None) -> Backbone:
    """The backbone of a run or model file, or else the default one."""
    if run is not None:
        classifier = load(run, precision="auto")
        return Backbone(classifier.model, classifier.card.image_size, classifier.hardware)
    choice = Checker(Path.cwd()).component(models, MODEL, "model")
    assert choice
    with torch.random.fork_rng(devices=[]):
        model = build_model(choice, 1, IMAGE_SIZE)
        assert model.load_pretrained
        model.load_pretrained()
    model.freeze()
    hardware = choose_hardware()
    return Backbone(place(model, hardware.device), IMAGE_SIZE, hardware)
