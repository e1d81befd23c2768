"""The model file: safetensors weights, and a JSON card that says how to use them."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from vx.components.options import Checker
from vx.components.registry import LOCAL, Choice, models
from vx.console import command_line
from vx.data.decode import RESIZE_RULE
from vx.errors import UserError
from vx.files import atomic
from vx.recipe.schema import MAX_IMAGE_SIZE, plain_values
from vx.training.inference import fingerprint
from vx.training.model import Model
from vx.training.weights import check_fit, load_weights

FORMAT = 1
MAX_HEADER_BYTES = 16_000_000


class Card(BaseModel, frozen=True):
    format: int = FORMAT
    classes: list[str]
    aliases: dict[str, str] = {}
    image_size: Annotated[int, Field(ge=1, le=MAX_IMAGE_SIZE)]
    resize: str = RESIZE_RULE
    model: dict[str, Any]
    package: str
    has_head: bool
    pretrained: bool
    temperature: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 1.0
    sha256: str = ""


def describe_model(choice: Choice) -> dict[str, Any]:
    """The card's fields that rebuild a network. Paths lose their folders, since the file travels."""
    options = {key: value.name if isinstance(value, Path) else value for key, value in choice.options.items()}
    return {"model": plain_values(Choice(choice.name, options)), "package": models.find(choice.name).package}


def build_model(choice: Choice, classes: int, image_size: int) -> Model:
    model = models.build(choice, classes=classes, image_size=image_size)
    if not isinstance(model, Model):
        raise UserError(f"The model '{choice.name}' should return a vx.Model, not a {type(model).__name__}.")
    return model


def write_model(path: Path, card: Card, weights: Mapping[str, Tensor]) -> None:
    sealed = card.model_copy(update={"sha256": fingerprint(dict(weights))})
    with atomic(path) as file:
        file.write(save(dict(weights), {"vx": sealed.model_dump_json()}))


def model_path(run: str | os.PathLike[str]) -> Path:
    """The model file that a run folder or a file name stands for."""
    path = Path(run).expanduser()
    file = path / "model.safetensors" if path.is_dir() else path
    if file.suffix == ".onnx":
        raise UserError(f"{path} is for ONNX Runtime. Give vx the run folder or its model.safetensors.")
    if file.is_file():
        return file
    if (path / "recipe.toml").is_file():
        raise UserError(
            f"The run {path} hasn't finished. Continue it with: {command_line('run', path, '--resume')}"
        )
    raise UserError(f"{path} is no run folder or model file. `vx list runs` shows the runs here.")


def read_model(path: Path) -> tuple[Card, dict[str, Tensor]]:
    try:
        with path.open("rb") as stream:
            start = stream.read(9)
        if start[8:] == b"{" and int.from_bytes(start[:8], "little") > MAX_HEADER_BYTES:
            raise UserError(f"The header of {path} is larger than {MAX_HEADER_BYTES:,} bytes, the limit.")
        with safe_open(path, "pt") as file:
            if "vx" not in (file.metadata() or {}):
                raise UserError(f"{path} holds weights, but vx didn't write it. Use it as model.pretrained.")
            fields = json.loads(file.metadata()["vx"])
            if fields["format"] > FORMAT:
                raise UserError(
                    f"{path} has model format {fields['format']}, and this vx reads up to {FORMAT}. "
                    "Upgrade to a newer vx."
                )
            card = Card.model_validate(fields)
            # Copied out of the mapped file, which Windows couldn't otherwise replace.
            weights = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
    except (
        OSError,
        SafetensorError,
        ValidationError,
        ValueError,
        KeyError,
        TypeError,
        RecursionError,
    ) as error:
        cause = str(error).partition("\n")[0][:200]
        raise UserError(f"{path} is damaged or isn't a vx model file ({cause}).") from error
    if fingerprint(weights) != card.sha256:
        raise UserError(f"{path} is damaged: its weights don't match its checksum. Copy it again.")
    return card, weights


def rebuild(card: Card, weights: Mapping[str, Tensor], origin: Path) -> Model:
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
    with torch.random.fork_rng(devices=[]):
        # On no device first, so that a card can't claim more memory than its file backs.
        # A network whose constructor reads tensor values can't be built there, and goes unchecked.
        with suppress(RuntimeError), torch.device("meta"):
            check_fit(build_model(choice, len(card.classes), card.image_size), weights, origin)
        model = build_model(choice, len(card.classes), card.image_size)
    load_weights(model, weights, origin)
    model.freeze()
    return model.eval()
