"""The card in a model file, which says how to use its weights. Reading it needs no torch."""

import json
import math
import os
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, InstanceOf, field_validator, model_validator
from safetensors import SafetensorError, safe_open

from vx.console import command_line
from vx.data.decode import RESIZE_RULE
from vx.data.depth import PixelRange
from vx.errors import UserError
from vx.files import read_json
from vx.inference.provenance import DIGITS, KEY, Provenance
from vx.limits import MAX_IMAGE_SIZE
from vx.runs.folder import Run
from vx.targets.scores import OperatingPoint

FORMAT = 2
MAX_CARD_BYTES = 16_000_000
MAX_HEADER_BYTES = 100_000_000  # safetensors' own limit. It holds the provenance of 4 million images.


class Card(BaseModel, frozen=True):
    format: int = FORMAT
    classes: list[str]
    target: str = "one_class"
    aliases: dict[str, str] = {}
    image_size: Annotated[int, Field(ge=1, le=MAX_IMAGE_SIZE)]
    precision: str = "float32"  # That it was scored in.
    resize: str = RESIZE_RULE
    model: dict[str, Any]
    package: str
    pooled: bool = False
    has_head: bool
    pretrained: bool
    temperature: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 1.0
    operating_point: OperatingPoint | None = None
    thresholds: list[Annotated[float, Field(ge=0, le=1)]] = []  # For tags.
    pixel_range: PixelRange = "image"
    sha256: str = ""
    provenance: InstanceOf[Provenance] = Field(default=Provenance(), exclude=True, repr=False)

    @field_validator("pixel_range")
    @classmethod
    def _rises(cls, given: PixelRange) -> PixelRange:
        if isinstance(given, tuple) and not -math.inf < given[0] < given[1] < math.inf:
            raise ValueError("black should be below white")
        return given

    @model_validator(mode="after")
    def _fits_its_classes(self) -> Self:
        if self.operating_point and self.operating_point.normal not in self.classes:
            raise ValueError("its normal class should be one of its classes")
        if self.thresholds and len(self.thresholds) != len(self.classes):
            raise ValueError("it should have a threshold for each tag")
        return self


def model_path(run: str | os.PathLike[str]) -> Path:
    """The model file that a run folder or a file name stands for."""
    path = Path(run).expanduser()
    file = path / "model.safetensors" if path.is_dir() else path
    if file.suffix == ".onnx":
        raise UserError(f"An ONNX file can only predict. Give the run folder that {path} came from.")
    if file.suffix == ".toml":
        raise UserError(f"{path} is a recipe. Give the folder of a run of it, which `vx list runs` shows.")
    if file.is_file():
        return file
    if (path / "recipe.toml").is_file():
        raise UserError(
            f"The run {path} hasn't finished. Continue it with: {command_line('run', path, '--resume')}"
        )
    raise UserError(f"{path} is no run folder or model file. `vx list runs` shows the runs here.")


def read_card(path: Path) -> Card:
    try:
        with path.open("rb") as stream:
            start = stream.read(9)
        if start[8:] == b"{" and int.from_bytes(start[:8], "little") > MAX_HEADER_BYTES:
            raise UserError(f"The header of {path} is larger than {MAX_HEADER_BYTES:,} bytes, the limit.")
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
        return _parse(path, metadata)
    except (OSError, SafetensorError, ValueError, KeyError, TypeError, RecursionError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise UserError(f"{path} is damaged or isn't a vx model file ({cause}).") from error


def _parse(path: Path, metadata: dict[str, str]) -> Card:
    if "vx" not in metadata:
        raise UserError(f"{path} holds weights, but isn't a vx model file. Use it as model.pretrained.")
    if len(metadata["vx"]) > MAX_CARD_BYTES:
        raise UserError(f"The card of {path} is larger than {MAX_CARD_BYTES:,} bytes, the limit.")
    fields = json.loads(metadata["vx"])
    if fields["format"] > FORMAT:
        raise UserError(
            f"{path} has model format {fields['format']}, and this vx reads up to {FORMAT}. "
            "Upgrade to a newer vx."
        )
    if fields["format"] == 1:
        fields |= {"format": FORMAT, "pixel_range": "type", "provenance": _from_run(path, fields["has_head"])}
    elif KEY in metadata:
        fields["provenance"] = Provenance.parse(metadata[KEY])
    return Card.model_validate(fields)


def _from_run(path: Path, has_head: bool) -> Provenance:
    """A file of format 1 has no provenance, but the run folder around it says much the same."""
    homes = (Run(folder) for folder in path.absolute().parents[:3])
    run = next((run for run in homes if (run.folder / "images.json").exists()), None)
    if run is None:
        return Provenance()
    labeled, pool = (
        frozenset(row.key[:DIGITS] for row in run.images() if row.split == split)
        for split in ("train", "unlabeled")
    )
    stages = [read_json(file)["summary"] for file in run.folder.glob("stages/*/stage.json")]
    trained = {stage["metric"] for stage in stages if stage["steps"]}
    head = labeled if has_head else frozenset()
    if has_head and ("val_accuracy" in trained or not run.finished):
        return Provenance(labeled, pool, head)
    return Provenance(unlabeled=labeled | pool if trained else frozenset(), head=head)
