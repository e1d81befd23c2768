"""Turning torch's failures that a setting can cure into messages that name the setting."""

from collections.abc import Iterator
from contextlib import contextmanager

from vx.errors import UserError
from vx.runs.prepare import Setup
from vx.training.hardware import is_out_of_memory
from vx.training.strategy import HeadStrategy


@contextmanager
def explaining_failures(setup: Setup) -> Iterator[None]:
    place, train = f"stage.{setup.stage.name}", setup.stage.train
    try:
        yield
    except RuntimeError as error:
        if is_out_of_memory(error):
            cure = f"Lower {place}.image_size (now {train.image_size})."
            if not isinstance(setup.strategy, HeadStrategy):
                cure = (
                    f"Lower {place}.batch_size (now {train.batch_size}) or {place}.image_size (now "
                    f"{train.image_size}). Raising {place}.accumulate keeps the images in each step, but not "
                    "a contrastive loss's negatives."
                )
            raise UserError(f"The GPU ran out of memory. {cure}") from error
        if train.compile and type(error).__module__.startswith(("torch._dynamo", "torch._inductor")):
            cause = " ".join(str(error).split())[:200]
            raise UserError(f"torch.compile failed ({cause}). Add --set train.compile=false") from error
        raise
