"""What an option that names other weights arrives as."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from vx.components.options import NamesWeights
from vx.inference.decision import Decision

if TYPE_CHECKING:
    from vx.data.depth import PixelRange
    from vx.data.images import Images
    from vx.inference.model import Model


@dataclass(frozen=True)
class Trained(NamesWeights):
    """The weights of an earlier stage, a run, a model file or a pretrained model. They are frozen."""

    model: Model  # On the training device.
    image_size: int
    decision: Decision | None  # None if it has no trained head.
    pixel_range: PixelRange

    def prepared(self, images: Images) -> Images:
        """At its own size, and with deep images on its own range."""
        return replace(images, pixels=images.pixels.resized(self.image_size).in_range(self.pixel_range))
