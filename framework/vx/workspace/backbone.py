"""The pretrained backbone that `audit`, `suggest` and `init` use, so that they share its embeddings."""

import os
from functools import cache
from typing import TYPE_CHECKING

from vx.inference.encoder import Encoder
from vx.recipe.load import default_tables, load_recipe
from vx.runs.card import model_path
from vx.runs.opening import Network, open_model

if TYPE_CHECKING:
    from vx.inference.model import Model


def open_encoder(run: str | os.PathLike[str] | None = None, device: str = "auto") -> Encoder:
    return open_backbone(run, device)[1]


def open_backbone(run: str | os.PathLike[str] | None, device: str) -> tuple[Network, Encoder]:
    """That of a run or model file, or else that of the bundled recipe `default`."""
    if run is not None:
        opened = open_model(model_path(run), device)
        return opened.network, opened.encoder
    tables = default_tables()
    description = {"name": tables["model"]["name"], "recipe": tables}
    network = Network(description, tables["stage"][0]["image_size"], cache(_default_model))
    return network, Encoder(network.runtime(device))


def _default_model() -> Model:
    import torch

    from vx.runs.builder import Builder
    from vx.runs.model_file import build_model

    stage = load_recipe(default_tables()).stages[0]
    with torch.random.fork_rng(devices=[]):
        model = build_model(stage.model, 1, stage.train.image_size, stage.pools_layers)
        Builder({}).load_pretrained(model, stage.model)
    model.freeze()
    return model
