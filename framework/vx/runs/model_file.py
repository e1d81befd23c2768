"""The model file: safetensors weights, and a JSON card that says how to use them."""

import json
import math
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import BaseModel, Field, InstanceOf, ValidationError, field_validator
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from vx.components.options import Checker
from vx.components.registry import LOCAL, Choice, models
from vx.console import command_line
from vx.data.decode import RESIZE_RULE
from vx.data.depth import PixelRange
from vx.errors import UserError
from vx.files import atomic, read_json
from vx.recipe.schema import MAX_IMAGE_SIZE, plain_values
from vx.runs.folder import Run
from vx.training.inference import fingerprint
from vx.training.model import Model
from vx.training.provenance import KEY, Provenance, marks
from vx.training.weights import check_fit, load_weights

FORMAT = 2
MAX_CARD_BYTES = 16_000_000
MAX_HEADER_BYTES = 100_000_000  # safetensors' own limit. It holds the provenance of 9 million images.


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
    pixel_range: PixelRange = "image"
    sha256: str = ""
    provenance: InstanceOf[Provenance] = Field(default=Provenance(), exclude=True, repr=False)

    @field_validator("pixel_range")
    @classmethod
    def _rises(cls, given: PixelRange) -> PixelRange:
        if isinstance(given, tuple) and not -math.inf < given[0] < given[1] < math.inf:
            raise ValueError("black should be below white")
        return given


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
        file.write(save(dict(weights), {"vx": sealed.model_dump_json(), KEY: card.provenance.dump()}))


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
            metadata = file.metadata() or {}
            if "vx" not in metadata:
                raise UserError(
                    f"{path} holds weights, but isn't a vx model file. Use it as model.pretrained."
                )
            if len(metadata["vx"]) > MAX_CARD_BYTES:
                raise UserError(f"The card of {path} is larger than {MAX_CARD_BYTES:,} bytes, the limit.")
            fields = json.loads(metadata["vx"])
            if fields["format"] > FORMAT:
                raise UserError(
                    f"{path} has model format {fields['format']}, and this vx reads up to {FORMAT}. "
                    "Upgrade to a newer vx."
                )
            if fields["format"] == 1:
                fields |= {
                    "format": FORMAT,
                    "pixel_range": "type",
                    "provenance": _from_run(path, fields["has_head"]),
                }
            elif KEY in metadata:
                fields["provenance"] = Provenance.parse(metadata[KEY])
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


def _from_run(path: Path, has_head: bool) -> Provenance:
    """A file of format 1 has no provenance, but the run folder around it says much the same."""
    homes = (Run(folder) for folder in path.absolute().parents[:3])
    run = next((run for run in homes if (run.folder / "images.json").exists()), None)
    if run is None:
        return Provenance()
    labeled, pool = marks(run.hashes_in("train")), marks(run.hashes_in("unlabeled"))
    stages = [read_json(file)["summary"] for file in run.folder.glob("stages/*/stage.json")]
    trained = {stage["metric"] for stage in stages if stage["steps"]}
    head = labeled if has_head else frozenset()
    if has_head and ("val_accuracy" in trained or not run.finished):
        return Provenance(labeled, pool, head)
    return Provenance(unlabeled=labeled | pool if trained else frozenset(), head=head)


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
