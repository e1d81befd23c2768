"""Folders of images to time, made from the flowers in VX_DATA."""

import shutil

import numpy as np
from PIL import Image

import vx


def write_images(folder, count, size, classes=None):
    """Resized ones get grain, for a camera's 3 MB. With `classes`, they are dealt into that many folders."""
    paths = sorted(vx.data_dir().glob("flower_photos/*/*.jpg"))
    grain = size and np.random.default_rng(0).integers(0, 12, (*size[::-1], 3), np.uint8)
    for number, path in enumerate(paths[:: len(paths) // count][:count]):
        target = folder / (str(number % classes) if classes else path.parent.name) / path.name
        target.parent.mkdir(parents=True, exist_ok=True)
        if size:
            pixels = np.asarray(Image.open(path).convert("RGB").resize(size, Image.Resampling.BILINEAR))
            Image.fromarray(pixels.clip(0, 243) + grain).save(target, quality=92)
        else:
            shutil.copy(path, target)
