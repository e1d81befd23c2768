import numpy as np
import pytest
import torch
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as reference

import vx
from helpers import picture
from vx.data import colour
from vx.data.augment import DRAWS, augment, resample, sample_affine
from vx.data.batches import Sampler
from vx.data.pixels import PixelCache

CPU = torch.device("cpu")


def batch(count=6, size=(32, 32)):
    return torch.stack([reference.to_image(picture(i, i, size)) for i in range(count)]) / 255


def draws(count, width=DRAWS):
    return np.random.default_rng(0).random((count, width))


@pytest.mark.parametrize(
    ("ours", "theirs", "amounts"),
    [
        (colour.brightness, reference.adjust_brightness, (0, 0.4, 0.9, 1, 1.3, 2)),
        (colour.contrast, reference.adjust_contrast, (0, 0.4, 0.9, 1, 1.3, 2)),
        (colour.saturation, reference.adjust_saturation, (0, 0.4, 0.9, 1, 1.3, 2)),
        (colour.sharpness, reference.adjust_sharpness, (0, 0.4, 0.9, 1, 1.3, 2)),
        (colour.hue, reference.adjust_hue, (-0.5, -0.2, 0, 0.03, 0.3, 0.5)),
        (colour.solarize, reference.solarize, (0, 0.2, 0.4, 0.6, 0.8, 1)),
        (colour.posterize, reference.posterize, (1, 2, 4, 5, 6, 8)),
        (colour.autocontrast, lambda image, _: reference.autocontrast(image), (0,) * 6),
        (colour.equalize, lambda image, _: reference.equalize(image), (0,) * 6),
        (lambda x, _: colour.grey(x), lambda image, _: reference.rgb_to_grayscale(image), (0,) * 6),
    ],
)
def test_colour_operations_match_torchvision_image_by_image(ours, theirs, amounts):
    images = torch.randint(0, 6, (6, 3, 12, 12), generator=torch.Generator().manual_seed(0)) / 5  # With ties.
    images[::2] = batch(3, (12, 12))
    expected = torch.stack([theirs(image, amount) for image, amount in zip(images, amounts, strict=True)])
    torch.testing.assert_close(
        ours(images, torch.tensor(amounts).float().view(-1, 1, 1, 1)), expected, atol=1e-4, rtol=0
    )


def test_crop_and_flip_match_torchvision():
    images = batch(1)
    box = np.array([[[-0.5, 0, -0.25], [0, 0.75, 0.25]]])  # Columns 4 to 20 mirrored, rows 8 to 32.
    expected = reference.horizontal_flip(
        reference.resized_crop(images, 8, 4, 24, 16, [16, 16], antialias=False)
    )
    torch.testing.assert_close(resample(images, box, 16, vx.Augment()), expected, atol=1e-5, rtol=0)


def test_rotation_is_in_the_originals_geometry():
    wide, settings, row = batch(1, (128, 64)), vx.Augment(rotate=40), draws(1)
    row[0, 23] = 1  # The largest angle.
    view = augment(reference.resize(wide, [64, 64]), np.array([2.0]), 64, settings, row)
    expected = reference.resize(reference.rotate(wide, 40, v2.InterpolationMode.BILINEAR), [64, 64])
    assert (view - expected).abs().mean() < 0.005


@pytest.mark.parametrize("aspect", [1, 4 / 3, 0.7])
def test_crops_are_distributed_as_torchvisions(aspect):
    torch.manual_seed(0)
    matrices = sample_affine(vx.Augment(crop=(0.08, 1), flip=0.5), np.full(3000, aspect), draws(3000, 28))
    width, height = np.abs(matrices[:, 0, 0]), matrices[:, 1, 1]
    assert (np.abs(matrices[:, 0, 2]) + width <= 1 + 1e-9).all() and (
        np.abs(matrices[:, 1, 2]) + height <= 1 + 1e-9
    ).all()
    assert (matrices[:, 0, 0] < 0).mean() == pytest.approx(0.5, abs=0.03)
    image = torch.empty(1, 300, round(300 * aspect))
    boxes = np.array([v2.RandomResizedCrop.get_params(image, [0.08, 1], [3 / 4, 4 / 3]) for _ in range(3000)])
    for ours, theirs in ((height, boxes[:, 2] / 300), (width, boxes[:, 3] / 300 / aspect)):
        assert np.quantile(ours, [0.1, 0.5, 0.9]) == pytest.approx(
            np.quantile(theirs, [0.1, 0.5, 0.9]), abs=0.03
        )


@pytest.mark.parametrize(
    ("settings", "chance"),
    [({"grayscale": 0.2}, 0.2), ({"jitter": (0.4, 0.4, 0.4, 0.1)}, 0.8), ({"flip": 0.3}, 0.3), ({}, 0)],
)
def test_each_change_has_its_chance(settings, chance):
    images = batch(1, (8, 8)).expand(2000, -1, -1, -1)
    views = augment(images, np.ones(2000), 8, vx.Augment(**settings), draws(2000))
    assert ((views - images).abs().amax((1, 2, 3)) > 1e-4).float().mean() == pytest.approx(chance, abs=0.03)


def stream_of_copies():
    samples = vx.from_arrays([np.asarray(picture(0, 0))] * 8, [0] * 8, ["a"], "copy")
    strong = vx.Augment(crop=(0.3, 1), rotate=20, distort=2, cutout=0.5, jitter=(0.4, 0.4, 0.4, 0.1))
    return vx.Stream(vx.Images.of(PixelCache(samples, 16), samples), [strong] * 2)


def test_views_differ_by_image_view_epoch_and_rank():
    views = torch.cat(
        [
            next(Sampler(8, CPU, None, rank, 2).batches(stream_of_copies(), [0, epoch])).images
            for epoch in (1, 2)
            for rank in (0, 1)
        ]
    )
    assert len(views.unique(dim=0)) == len(views) == 32 and views.min() >= 0 and views.max() <= 1


def test_the_number_of_processes_changes_no_view():
    whole = next(Sampler(8, CPU).batches(stream_of_copies(), [0])).views[0]
    halves = [
        next(Sampler(8, CPU, None, rank, 2).batches(stream_of_copies(), [0])).views[0] for rank in (0, 1)
    ]
    torch.testing.assert_close(torch.cat(halves), whole)
