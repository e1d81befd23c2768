"""A heat map, drawn over its image."""

import numpy as np
from PIL import Image

from vx.arrays import Floats

LEAST_SIDE = 256
HEATS = (0, 0.35, 0.7, 1)
COLOURS = np.array([(10, 15, 50), (120, 30, 120), (240, 90, 40), (255, 240, 110)])
OPACITY = 0.5


def stretched(heat: Floats, size: tuple[int, int]) -> Floats:
    """A network sees the image as a square. This is [height, width] in its true proportions."""
    return np.asarray(Image.fromarray(heat).resize(size, Image.Resampling.BILINEAR))


def overlaid(picture: Image.Image, heat: Floats) -> Image.Image:
    if (scale := LEAST_SIDE / max(picture.size)) > 1:
        picture = picture.resize((round(picture.width * scale), round(picture.height * scale)))
    values = stretched(heat, picture.size)
    colours = np.stack([np.interp(values, HEATS, channel) for channel in COLOURS.T], 2)
    return Image.blend(
        picture.convert("L").convert("RGB"), Image.fromarray(colours.astype(np.uint8)), OPACITY
    )
