"""The pretrained backbone that `audit`, `suggest` and `init` use, so that they share its embeddings."""

import os

import torch

from vx.inference.encoder import Encoder
from vx.inference.hardware import choose_hardware
from vx.inference.model import place
from vx.recipe.load import default_tables, load_recipe
from vx.runs.builder import Builder
from vx.runs.card import model_path
from vx.runs.model_file import build_model, open_model


def open_encoder(run: str | os.PathLike[str] | None = None, device: str = "auto") -> Encoder:
    """That of a run or model file, or else that of the bundled recipe `default`."""
    hardware = choose_hardware(device)
    if run is not None:
        return open_model(model_path(run), hardware)[1]
    stage = load_recipe(default_tables()).stages[0]
    with torch.random.fork_rng(devices=[]):
        model = build_model(stage.model, 1, stage.train.image_size, stage.pools_layers)
        Builder({}).load_pretrained(model, stage.model)
    model.freeze()
    return Encoder(place(model, hardware.device), stage.train.image_size, "image", hardware)
