"""Which edited copies vx finds, and how many other images it groups: VX_DATA=... python benchmarks/copies.py

In each set, 20 images for each edit get a copy, saved as JPEG at quality 90.
"""

import random
import tempfile
from pathlib import Path

from PIL import Image, ImageEnhance, ImageOps

import vx
from measuring import print_row

COPIES = 20
SETS = {"flowers": "flower_photos"} | {n: f"domains/{n}/train" for n in ("leaves", "aerial", "xray", "tiles")}


def cropped(image, share, draw):
    left, top = (draw.uniform(0, 1 - share) * side for side in image.size)
    return image.crop((left, top, left + share * image.width, top + share * image.height))


EDITS = {
    "Mirrored": lambda image, _: ImageOps.mirror(image),
    "Turned 90°": lambda image, _: image.rotate(90, expand=True),
    "40% brighter": lambda image, _: ImageEnhance.Brightness(image).enhance(1.4),
    "Tilted 10°": lambda image, draw: image.rotate(draw.choice([-10, 10]), Image.Resampling.BILINEAR),
    "90% of each side": lambda image, draw: cropped(image, 0.9, draw),
    "80% of each side": lambda image, draw: cropped(image, 0.8, draw),
}


def groups_in(folder, scratch):
    found = vx.audit(folder, check_labels=False, layout="flat", out=scratch / "audit.html")["groups"]
    return {image["file"]: number for number, group in enumerate(found) for image in group}


def trial(source, scratch):
    files, draw, folder = sorted(source.rglob("*.jpg")), random.Random(0), scratch / "images"
    folder.mkdir()
    for number, path in enumerate(files):
        (folder / f"{number}.jpg").symlink_to(path)
    grouped = len(groups_in(folder, scratch))
    chosen = iter(draw.sample(range(len(files)), COPIES * len(EDITS)))
    copies = {name: [next(chosen) for _ in range(COPIES)] for name in EDITS}
    for name, numbers in copies.items():
        for number in numbers:
            EDITS[name](Image.open(files[number]).convert("RGB"), draw).save(
                folder / f"{number}c.jpg", quality=90
            )
    groups = groups_in(folder, scratch)
    found = [
        sum(groups.get(f"{n}.jpg", -1) == groups.get(f"{n}c.jpg") for n in each) for each in copies.values()
    ]
    return f"{grouped} of {len(files)}", *found


if __name__ == "__main__":
    print_row("Set", "Grouped as it is", *EDITS)
    print_row(*["---"] * (2 + len(EDITS)))
    for title, path in SETS.items():
        with tempfile.TemporaryDirectory() as scratch:
            print_row(title, *trial(vx.data_dir() / path, Path(scratch)))
