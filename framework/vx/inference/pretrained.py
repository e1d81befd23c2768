"""Getting pretrained weights through timm: from the hub's cache, from the hub, or from a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from vx.errors import UserError
from vx.inference.weights import read_weights, refuse_misfit

TIMEOUT = 10


def hub_weights(name: str, file: Path | None = None, **arguments: Any) -> dict[str, Tensor]:
    """The weights of timm's model `name`, without its classifier, from the Hugging Face hub or a `file`.

    timm fits them to the network that `arguments` describe, such as one for another `img_size`.
    """
    import timm

    config = timm.get_pretrained_cfg(name)
    assert config
    if not file and config.hf_hub_id:
        file = _cached(config.hf_hub_id, config.hf_hub_filename)
    if file:
        return _through_timm(name, file, config.classifier or (), arguments)
    try:
        if config.hf_hub_id:
            _check_reachable(config.hf_hub_id)
        return dict(timm.create_model(name, pretrained=True, num_classes=0, **arguments).state_dict())
    except Exception as error:  # The hub client's errors share no base class.
        raise UserError(_explain(name, error)) from error


def _cached(repository: str, filename: str | None) -> Path | None:
    """Left to itself, the hub's client would ask the network even about a file that it has."""
    import huggingface_hub as hub

    names = ["model.safetensors", "pytorch_model.bin"]
    if filename:
        names = [filename.replace("pytorch_model.bin", "model.safetensors"), filename]
    found = (hub.try_to_load_from_cache(repository, each) for each in names)
    return next((Path(path) for path in found if isinstance(path, str) and not path.endswith(".npz")), None)


def _check_reachable(repository: str) -> None:
    """Offline, a download retries for most of a minute. One question without retries fails at once."""
    import huggingface_hub as hub

    try:
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, "model.safetensors"), timeout=TIMEOUT)
    except hub.errors.HfHubHTTPError as error:
        if _status(error) != 404:  # Older weights have another name.
            raise


def _status(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _explain(name: str, error: Exception) -> str:
    from huggingface_hub.errors import GatedRepoError

    page, cause = f"https://huggingface.co/timm/{name}", str(error).strip().partition("\n")[0][:200]
    if isinstance(error, GatedRepoError) or _status(error) == 401:
        return f"The weights {name} are gated. Accept their terms at {page}, then log in with: hf auth login"
    return (
        f"Couldn't get the pretrained weights {name} from {page} ({cause})\n"
        "Connect once to download them, or fetch model.safetensors from there and give its path as "
        "model.pretrained.\nTo try vx offline: vx run quickstart"
    )


def _through_timm(
    name: str, file: Path, classifier: str | tuple[str, ...], arguments: dict[str, Any]
) -> dict[str, Tensor]:
    import timm

    overlay = {"state_dict": read_weights(file)}
    try:
        with _watching_loads() as outcomes:
            network = timm.create_model(
                name, pretrained=True, pretrained_cfg_overlay=overlay, num_classes=0, **arguments
            )
    except (RuntimeError, KeyError, ValueError, AssertionError, IndexError) as error:
        cause = " ".join(str(error).split())[:300]
        raise UserError(f"The weights of {file} don't fit this model: {cause}") from error
    heads = {each.partition(".")[0] for each in ([classifier] if isinstance(classifier, str) else classifier)}
    for outcome in outcomes[-1:]:
        unexpected = [key for key in outcome.unexpected_keys if key.partition(".")[0] not in heads]
        refuse_misfit(file, {"missing": outcome.missing_keys, "unexpected": unexpected})
    return dict(network.state_dict())


@contextmanager
def _watching_loads() -> Iterator[list[Any]]:
    """What `load_state_dict` finds in networks built meanwhile. timm would only log missing weights."""
    outcomes: list[Any] = []

    def watch(_: nn.Module, __: str, child: nn.Module | None) -> None:
        if child is not None:
            child.register_load_state_dict_post_hook(lambda _, outcome: outcomes.append(outcome))

    with nn.modules.module.register_module_module_registration_hook(watch):
        yield outcomes
