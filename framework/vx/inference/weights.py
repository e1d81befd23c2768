"""Reading weights and loading them strictly."""

import hashlib
import io
from collections import OrderedDict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from vx.errors import UserError, some
from vx.inference.provenance import KEY, Provenance


def read_weights(path: Path) -> dict[str, Tensor]:
    """The tensors of a .safetensors file or of a PyTorch state dict. Neither can run code."""
    try:
        saved: Any = (
            load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
        )
        weights = saved.get("state_dict", saved)
        return {key.removeprefix("module."): value.detach() for key, value in weights.items()}
    except Exception as error:  # Each format and each kind of damage raises its own.
        raise UserError(
            f"{path} isn't a plain file of weights ({type(error).__name__}). Save the network's "
            "state_dict() alone, with safetensors or torch.save."
        ) from error


def read_provenance(path: Path) -> Provenance:
    """What a file of weights from `vx export` has learnt from. Nothing is known of any other."""
    with suppress(Exception), safe_open(path, "pt") as file:  # It may be of another kind, or have no record.
        return Provenance.parse(file.metadata()[KEY])
    with suppress(Exception):
        return Provenance.parse(torch.load(path, "cpu", weights_only=True)._metadata[KEY]["images"])
    return Provenance()


def dump_weights(weights: dict[str, Tensor], provenance: Provenance, suffix: str) -> bytes:
    """A file that other programs load as plain weights."""
    if suffix == ".safetensors":
        return save(weights, {KEY: provenance.dump()})
    state = OrderedDict(weights)
    state._metadata = {KEY: {"images": provenance.dump()}}  # type: ignore[attr-defined]  # Where torch keeps its own.
    torch.save(state, buffer := io.BytesIO())
    return buffer.getvalue()


def load_weights(module: nn.Module, weights: Mapping[str, Tensor], origin: object) -> None:
    """Load all of `weights` into all of `module`, or say which tensors don't fit."""
    check_fit(module, weights, origin)
    module.load_state_dict(module.state_dict() | dict(weights))


def check_fit(module: nn.Module, weights: Mapping[str, Tensor], origin: object) -> None:
    own = module.state_dict()
    faults = {
        "missing": [key for key in own if key not in weights and not key.endswith("num_batches_tracked")],
        "unexpected": [key for key in weights if key not in own],
        "of another shape": [
            f"{key} is {list(weights[key].shape)}, not {list(own[key].shape)}"
            for key in own
            if key in weights and own[key].shape != weights[key].shape
        ],
    }
    refuse_misfit(origin, faults)


def refuse_misfit(origin: object, faults: Mapping[str, list[str]]) -> None:
    if any(faults.values()):
        lines = [f"{len(keys)} {fault}: {some(keys, 3)}" for fault, keys in faults.items() if keys]
        raise UserError("\n  ".join([f"The weights of {origin} don't fit this model:", *lines]))


def copy_weights(module: nn.Module) -> dict[str, Tensor]:
    return {
        key: value.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for key, value in module.state_dict().items()
    }


def fingerprint(weights: Mapping[str, Tensor]) -> str:
    content = hashlib.sha256()
    for key in sorted(weights):
        content.update(key.encode())
        content.update(weights[key].detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return content.hexdigest()
