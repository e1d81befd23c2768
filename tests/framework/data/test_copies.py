import io
import random

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

import vx
from helpers import picture, scene
from vx.data.alignment import align, detail, look_through
from vx.data.groups import Likeness
from vx.data.pixels import PixelCache


def things(images):
    """The sets of positions that vx takes for one thing."""
    samples = [vx.Sample(str(number), np.asarray(image)) for number, image in enumerate(images)]
    found = Likeness(samples, PixelCache(samples, 8)).same_thing()
    return sorted([int(sample.name) for sample in members] for members in found)


def as_jpeg(image, quality=90):
    image.save(buffer := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(buffer)


def shot(image, draw):
    """Shifted a little, under another light and with its own noise."""
    left, top = draw.uniform(0, 5), draw.uniform(0, 4)
    moved = image.resize(image.size, box=(left, top, left + image.width - 5, top + image.height - 4))
    light = np.linspace(draw.uniform(0.6, 1.2), draw.uniform(0.6, 1.2), image.width)[:, None]
    noise = np.random.default_rng(draw.randrange(2**32)).normal(0, 2, (image.height, image.width, 3))
    return (np.asarray(moved) * light + noise).clip(0, 255).astype(np.uint8)


EDITS = {
    "mirrored": ImageOps.mirror,
    "turned": lambda image: image.rotate(90, expand=True),
    "tilted": lambda image: image.rotate(12, Image.Resampling.BILINEAR),
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.3),
    "grey": ImageOps.grayscale,
    "cropped": lambda image: image.crop((12, 2, 93, 63)),
    "mirrored and cropped": lambda image: ImageOps.flip(image.crop((4, 6, 90, 70))),
}


@pytest.mark.parametrize("edit", EDITS)
def test_edited_copies_are_found_and_nothing_else(edit):
    originals = [scene(seed) for seed in range(30)]
    assert things(originals + [as_jpeg(EDITS[edit](image)) for image in originals]) == [
        [n, n + 30] for n in range(30)
    ]


@pytest.mark.parametrize("make", [lambda n: scene(n, (32, 32)), lambda n: picture(n % 3, n, (32, 32))])
def test_tiny_images_that_were_saved_again(make):
    originals = [make(seed) for seed in range(40)]
    assert things(originals + [as_jpeg(image) for image in originals]) == [[n, n + 40] for n in range(40)]


@pytest.mark.parametrize(("count", "shots"), [(2, 2), (20, 6), (8, 40)])
def test_shots_of_one_thing_and_frames_of_one_video(count, shots):
    draw = random.Random(0)
    images = [shot(scene(thing), draw) for thing in range(count) for _ in range(shots)]
    found = things(images)
    assert all(len({number // shots for number in members}) == 1 for members in found)
    assert len(found) <= count + len(images) // 200


@pytest.mark.parametrize(("kinds", "each"), [(1, 40), (2, 30), (3, 80)])
def test_parts_on_a_line_stay_apart_and_their_copies_dont(kinds, each):
    draw, parts = random.Random(0), []
    for number in range(kinds * each):
        parts.append(Image.fromarray(shot(scene(number % kinds), draw)))
        for _ in range(3):
            x, y = draw.uniform(10, 80), draw.uniform(10, 60)
            ImageDraw.Draw(parts[-1]).line((x, y, x + draw.uniform(-8, 8), y + draw.uniform(-8, 8)), "grey")
    found = things([*parts, ImageOps.mirror(parts[0])])
    assert found[0] == [0, len(parts)] and len(found) > 0.9 * len(parts)


def test_blank_images_match_only_their_own_pixels():
    colours = ["red", "red", "green", (0, 130, 0), "white", "black"]
    assert things([Image.new("RGB", (8, 8), colour) for colour in colours]) == [[0, 1], [2], [3], [4], [5]]


def test_aligning_recovers_a_known_pose():
    image = torch.from_numpy(np.array(scene(0, (48, 48)).convert("L"))).float()[None]
    pose = torch.tensor([[[0.94, 0.05, 0.03], [-0.04, 0.96, -0.02], [0, 0, 1]]])
    seen = look_through(image, pose, 48, margin=0)[0].view(1, 48, 48)
    found = align(detail(seen, 24), detail(image, 24), torch.eye(3)[None], steps=8)
    torch.testing.assert_close(found, pose, atol=0.01, rtol=0)


@pytest.mark.parametrize("each", [6, 10, 40])
@pytest.mark.parametrize("noise", [0, 8])
def test_plain_shapes_can_still_be_split(each, noise):
    draw, samples = random.Random(0), []
    for number in range(3 * each):
        image, shape = (
            Image.new("L", (32, 32), draw.randrange(40, 90)),
            ("ellipse", "rectangle", "line")[number % 3],
        )
        x, y, side = draw.uniform(3, 10), draw.uniform(3, 10), draw.uniform(12, 18)
        getattr(ImageDraw.Draw(image), shape)((x, y, x + side, y + side), draw.randrange(150, 220))
        pixels = np.asarray(image) + np.random.default_rng(number).integers(0, noise + 1, (32, 32), np.uint8)
        samples.append(vx.Sample(str(number), pixels, shape))
    groups = Likeness(samples, PixelCache(samples, 8)).groups()
    assert all(len({groups[sample] for sample in samples[kind::3]}) >= each / 2 for kind in range(3))
