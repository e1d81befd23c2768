"""Turning torch's failures that a setting can cure into messages that name the setting."""

from collections.abc import Iterator
from contextlib import contextmanager

from vx.errors import UserError
from vx.inference.hardware import is_out_of_memory
from vx.runs.setup import Setup


@contextmanager
def explaining_failures(setup: Setup) -> Iterator[None]:
    place, train = f"stage.{setup.stage.name}", setup.stage.train
    try:
        yield
    except RuntimeError as error:
        if is_out_of_memory(error):
            names = setup.learner.memory_settings
            cure = (
                "Lower " + " or ".join(f"{place}.{name} (now {getattr(train, name)})" for name in names) + "."
            )
            if "batch_size" in names:
                cure += f" Raising {place}.accumulate keeps each step's images, but not SimCLR's negatives."
            raise UserError(f"The GPU ran out of memory. {cure}") from error
        if train.compile and type(error).__module__.startswith(("torch._dynamo", "torch._inductor")):
            cause = " ".join(str(error).split())[:200]
            raise UserError(f"torch.compile failed ({cause}). Add --set train.compile=false") from error
        raise
