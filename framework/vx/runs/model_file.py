"""The model file: safetensors weights, and a JSON card that says how to use them."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from vx.components.options import Checker
from vx.components.registry import LOCAL, Choice, models
from vx.errors import UserError
from vx.files import atomic
from vx.inference.model import Model
from vx.inference.novelty import PREFIX
from vx.inference.provenance import KEY
from vx.inference.weights import check_fit, fingerprint, load_weights
from vx.recipe.checked import plain_values
from vx.runs.card import Card, read_card
from vx.runs.tensors import check_tensors


class Saved(NamedTuple):
    card: Card
    weights: dict[str, Tensor]


def describe_model(choice: Choice) -> dict[str, Any]:
    """The card's fields that rebuild a network. Paths lose their folders, since the file travels."""
    options = {key: value.name if isinstance(value, Path) else value for key, value in choice.options.items()}
    return {
        "model": plain_values(replace(choice, options=options)),
        "package": models.find(choice.name).package,
    }


def build_model(choice: Choice, classes: int, image_size: int, pooled: bool = False) -> Model:
    model = models.build(choice, classes=classes, image_size=image_size)
    if not isinstance(model, Model):
        raise UserError(f"The model '{choice.name}' should return a vx.Model, not a {type(model).__name__}.")
    if pooled:
        model.pool_layers(image_size)
    return model


def write_model(path: Path, card: Card, weights: Mapping[str, Tensor]) -> None:
    with atomic(path) as file:
        file.writelines(model_bytes(card, weights))


def model_bytes(card: Card, weights: Mapping[str, Tensor]) -> list[bytes | memoryview]:
    sealed = card.model_copy(update={"sha256": fingerprint(dict(weights))})
    content = memoryview(save(dict(weights), {"vx": sealed.model_dump_json(), KEY: card.provenance.dump()}))
    # safetensors writes its metadata in a random order, and the same model should be the same bytes.
    length = int.from_bytes(content[:8], "little")
    header = json.loads(bytes(content[8 : 8 + length]))
    text = json.dumps(header, ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode()
    text += b" " * (-len(text) % 8)
    return [len(text).to_bytes(8, "little"), text, content[8 + length :]]


def read_model(path: Path) -> Saved:
    card = read_card(path)
    check_tensors(path, card)
    with safe_open(path, "pt") as file:
        # Copied out of the mapped file, which Windows couldn't otherwise replace.
        weights = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
    return Saved(card, weights)


def of_network(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A model file's tensors, without those that only its decision needs."""
    return {key: tensor for key, tensor in weights.items() if not key.startswith(PREFIX)}


def rebuild(card: Card, weights: Mapping[str, Tensor], origin: object) -> Model:
    """The card's network with the weights in it, frozen. Nothing is downloaded."""
    name = str(card.model.get("name")).rpartition("/")[2]
    owners = [entry.package for entry in models.entries() if entry.name == name]
    if not owners:
        cure = f"Install the package {card.package}"
        if card.package == LOCAL:
            cure = "Load the file that registers it, with vx --plugin FILE"
        raise UserError(f"{origin} needs the model plugin '{name}'. {cure}.")
    checker = Checker(base=None)
    full_name = f"{card.package}/{name}" if card.package in owners else name
    choice = checker.component(models, card.model | {"name": full_name}, "model")
    checker.finish(origin)
    assert choice
    weights = of_network(weights)
    with torch.random.fork_rng(devices=[]):
        # On no device first, so that a card can't claim more memory than its file backs.
        # A network whose constructor reads tensor values can't be built there, and goes unchecked.
        with suppress(RuntimeError), torch.device("meta"):
            check_fit(build_model(choice, len(card.classes), card.image_size, card.pooled), weights, origin)
        model = build_model(choice, len(card.classes), card.image_size, card.pooled)
    load_weights(model, weights, origin)
    model.freeze()
    return model.eval()
