import json
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile

import vx
from helpers import CLASSES, picture, read_csv, tiny_recipe
from vx.data.depth import bounds_of, common_range
from vx.recipe.load import load_recipe
from vx.runs.data import Data


def write_deep(root, black, white, dtype, suffix, grey=False):
    """Returns each file's 8-bit levels."""
    levels = {}
    for kind, name in enumerate(CLASSES):
        Path(root, name).mkdir(parents=True)
        for seed in range(8):
            path, image = Path(root, name, f"{seed}{suffix}"), np.asarray(picture(kind, seed, (16, 16)))
            levels[f"{name}/{path.name}"] = image = image[..., :1] if grey else image
            values = (black + image.squeeze() / 255 * (white - black)).astype(dtype)
            if suffix == ".png":
                path.write_bytes(imagecodecs.png_encode(values))
            else:
                tifffile.imwrite(path, values, photometric="minisblack" if grey else "rgb", compression="lzw")
    return levels


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize(
    ("black", "white", "dtype", "suffix"),
    [
        (0, 1023, np.uint16, ".png"),
        (0, 4095, np.uint16, ".tif"),
        (33_000, 37_000, np.uint16, ".png"),
        (0, 2.1, np.float32, ".tif"),
        (-1000, 520, np.int16, ".tif"),
    ],
)
def test_deep_images_keep_their_levels_on_one_scale(black, white, dtype, suffix, grey):
    levels = write_deep("data", black, white, dtype, suffix, grey)
    data = Data(load_recipe(tiny_recipe("data")))
    for split in ("train", "test"):
        expected = np.stack([levels[sample.name] for sample in data.splits.parts[split]])
        assert np.abs(data.images(split, 16).read().numpy().astype(int) - expected).max() <= 8


def test_the_range_travels_with_the_model(monkeypatch):
    write_deep("data", 33_000, 37_000, np.uint16, ".png")
    run = vx.run(tiny_recipe("data", "linear_probe"))
    rows, classifier = read_csv(run.folder / "predictions.csv"), vx.load(run)
    paths = [Path("data", row["file"]) for row in rows]
    for images in (paths, [imagecodecs.png_decode(path.read_bytes()) for path in paths]):
        confidences = [answer.confidence for answer in classifier.predict(images)]
        assert confidences == pytest.approx([float(row["confidence"]) for row in rows], abs=1e-4)
    features = np.stack([row for _, row in classifier.features(paths)])
    np.testing.assert_allclose(vx.embed(run, paths, precision="float32").features, features, atol=1e-5)
    monkeypatch.setenv("VX_CACHE_GB", "0")
    assert vx.run(tiny_recipe("data", "linear_probe")).result["test"] == run.result["test"]
    onnxruntime = pytest.importorskip("onnxruntime")
    metadata = onnxruntime.InferenceSession(vx.export(run)).get_modelmeta().custom_metadata_map
    assert json.loads(metadata["pixel_range"]) == pytest.approx([33_000, 37_000], abs=100)


def test_a_stated_range_is_kept_and_held_out_images_dont_enter_a_found_one():
    write_deep("data/train", 0, 1000, np.uint16, ".png")
    write_deep("data/test", 0, 1500, np.uint16, ".tif", grey=True)
    recipe = tiny_recipe("data", split={"find_groups": False})
    assert Data(load_recipe(recipe)).pixel_range == pytest.approx((0, 1000), abs=20)
    assert vx.load(vx.run(recipe, ["pixel_range=[0, 4095]"])).card.pixel_range == (0, 4095)


def test_hot_pixels_and_an_odd_image_dont_stretch_the_range():
    values = np.random.default_rng(0).uniform(3000, 4000, (100, 100))
    values[0, :3] = 65535, 0, np.nan
    assert bounds_of(values) == pytest.approx((3000, 4000), abs=2)
    assert common_range(np.array([[3000, 4000]] * 30 + [[2900, 4200], [0, 65535]])) == (2900, 4200)


def test_every_channel_counts_and_a_filler_doesnt():
    values = np.random.default_rng(0).uniform(0, 1, (600, 800, 3)) * (1020, 4080, 4080)
    values[:20] = -99999
    assert bounds_of(values) == pytest.approx((0, 4080), abs=2)


def test_an_image_in_other_units_is_pointed_out(capsys):
    write_deep("data", 0, 4095, np.uint16, ".png")
    write_deep("export", 0, 65535, np.uint16, ".png")
    classifier = vx.load(vx.run(tiny_recipe("data", "linear_probe")))
    classifier.predict("data")
    assert "other units" not in capsys.readouterr().err
    classifier.predict("export")
    assert capsys.readouterr().err.count("other units") == 1
