from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import vx
from helpers import cli, scene, tiny_recipe

WIDTH, HEIGHT = 96, 64
COLOURS = {"blue": (0, 0, 255), "red": (255, 0, 0)}
MODELS = {
    "cnn": ({"name": "small_net", "width": 6}, 32, 0.02, 16),
    "vit": ({"name": "timm", "architecture": "test_vit", "pretrained": False}, 96, 0.001, 24),
}


def marked(number, patch):
    """A grey scene whose class is the colour of one patch, with that class and the patch's corner."""
    random, name = np.random.default_rng(number), list(COLOURS)[number % 2]
    left, top = random.integers(WIDTH - patch), random.integers(HEIGHT - patch)
    image = scene(number, (WIDTH, HEIGHT)).convert("L").convert("RGB")
    image.paste(COLOURS[name], (left, top, left + patch, top + patch))
    return image, name, (left, top)


@pytest.mark.parametrize("kind", MODELS)
def test_the_heat_lies_on_what_decides_the_class(kind):
    model, size, rate, patch = MODELS[kind]
    for number in range(80):
        image, name, _ = marked(number, patch)
        Path("photos", name).mkdir(parents=True, exist_ok=True)
        image.save(f"photos/{name}/{number}.png")
    stage = {"strategy": "supervised", "image_size": size, "min_steps": 25, "augment": {"crop": [1, 1]}}
    run = vx.run(tiny_recipe("photos", stage, model=model), {"train.optimizer.lr": rate, "split.test": 0})
    images, names, corners = zip(*(marked(number, patch) for number in range(100, 120)), strict=True)
    found = vx.explain(run, images)
    assert [each.explained for each in found] == list(names) and found[0].heat.shape == (HEIGHT, WIDTH)
    peaks = [np.unravel_index(each.heat.argmax(), each.heat.shape)[::-1] for each in found]
    assert (abs(np.array(peaks) - corners - patch / 2) <= patch / 2).all(1).mean() >= 0.9

    def confidence(heats):
        masks = (heat >= np.quantile(heat, 0.9) for heat in heats)
        hidden = [
            np.where(m[..., None], 128, np.asarray(i)).astype(np.uint8)
            for m, i in zip(masks, images, strict=True)
        ]
        answers = vx.load(run).predict(hidden, probabilities=True)
        return np.mean([answer.probabilities[name] for answer, name in zip(answers, names, strict=True)])

    heats = [each.heat for each in found]
    assert confidence(heats) < confidence(heats[1:] + heats[:1]) - 0.15  # Another image's are a random tenth.


def test_the_page_has_the_true_proportions_and_similar_images(trained, photos, open_page):
    Path("bad.png").write_text("<b>")
    Image.open(photos / "red/0.png").resize((300, 100)).save("<i>wide.png")
    outcome = cli("explain", trained.folder, "<i>wide.png", "bad.png")
    page = open_page(Path(outcome.out.strip()), viewport={"width": 390, "height": 700})
    assert (
        page.eval_on_selector("img[alt='Heat map']", "image => image.naturalWidth / image.naturalHeight") == 3
    )
    assert page.locator(".similar b").all_inner_texts() == ["red"] * 4 and "Can't read bad.png" in outcome.err
    assert page.locator("i").count() == 0 and page.evaluate(
        "document.documentElement.scrollWidth <= innerWidth"
    )
