"""Reading weights and loading them strictly."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from vx.errors import UserError, some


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


def hub_weights(name: str, **arguments: Any) -> dict[str, Tensor]:
    """The weights of timm's pretrained model `name`, without its classifier, from the Hugging Face hub."""
    import timm

    try:
        config = timm.get_pretrained_cfg(name)
        if config and config.hf_hub_id:
            _check_reachable(config.hf_hub_id)
        return dict(timm.create_model(name, pretrained=True, num_classes=0, **arguments).state_dict())
    except Exception as error:  # The hub client's errors share no base class.
        cause = str(error).strip().partition("\n")[0][:200]
        raise UserError(
            f"Couldn't get the pretrained weights {name} from https://huggingface.co/timm ({cause})\n"
            "Connect once to download them, or fetch model.safetensors from there and give its path as "
            "model.pretrained.\nTo try vx offline: vx run quickstart"
        ) from error


def _check_reachable(repository: str) -> None:
    """Offline, a download retries for most of a minute. One question without retries fails at once."""
    import huggingface_hub as hub

    files = ("model.safetensors", "pytorch_model.bin")
    if not any(isinstance(hub.try_to_load_from_cache(repository, file), str) for file in files):
        with suppress(hub.errors.HfHubHTTPError):  # Any answer means that the hub is there.
            hub.get_hf_file_metadata(hub.hf_hub_url(repository, files[0]))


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
    if any(faults.values()):
        lines = [f"{len(keys)} {fault}: {some(keys, 3)}" for fault, keys in faults.items() if keys]
        raise UserError("\n  ".join([f"The weights of {origin} don't fit this model:", *lines]))


def copy_weights(module: nn.Module) -> dict[str, Tensor]:
    return {
        key: value.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for key, value in module.state_dict().items()
    }
