"""Whether heat maps are faithful with pretrained networks: VX_DATA=... python benchmarks/heat.py WORK_FOLDER

Each flower gets one of two small patterns at a random place, and only that decides its class.
"""

import random
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

import vx
from measuring import print_row

TRAINED, JUDGED, PATCH = 120, 200, 48
MODELS = {
    "DINOv2, the default": {},
    "ResNet-18": {"model.architecture": "resnet18.a1_in1k", "train.image_size": 224},
}


def marked(path, number):
    image, draw = Image.open(path).convert("RGB"), random.Random(number)
    image.thumbnail((448, 448))  # So that a heat map has its size.
    rows, columns = np.indices((PATCH, PATCH)) // 8
    name, pattern = [("checks", rows + columns), ("stripes", columns)][number % 2]
    corner = draw.randrange(image.width - PATCH), draw.randrange(image.height - PATCH)
    image.paste(Image.fromarray((pattern % 2 * 255).astype(np.uint8)), corner)
    return image, name, corner


def confidence(run, images, names, heats):
    masks = (heat >= np.quantile(heat, 0.9) for heat in heats)
    hidden = [
        np.where(m[..., None], 128, np.asarray(i)).astype(np.uint8)
        for m, i in zip(masks, images, strict=True)
    ]
    answers = vx.load(run).predict(hidden, probabilities=True)
    return np.mean([answer.probabilities[name] for answer, name in zip(answers, names, strict=True)])


def main(work):
    paths = random.Random(0).sample(sorted(vx.data_dir().glob("flower_photos/*/*.jpg")), TRAINED + JUDGED)
    made = [marked(path, number) for number, path in enumerate(paths)]
    for number, (image, name, _) in enumerate(made[:TRAINED]):
        (work / "photos" / name).mkdir(parents=True, exist_ok=True)
        image.save(work / "photos" / name / f"{number}.png")
    images, names, corners = zip(*made[TRAINED:], strict=True)
    print_row(
        "Model",
        "Right",
        "Peak on the patch",
        "Confidence, hottest tenth hidden",
        "A random tenth",
        "s an image",
    )
    for number, (title, settings) in enumerate(MODELS.items()):
        whole = {"dataset.root": str(work / "photos"), "split.validation": 0, "split.test": 0}
        run = vx.run("default", whole | settings, out=work / f"run-{number}", resume=True)
        began, found = time.perf_counter(), vx.explain(run, images)
        seconds, heats = (time.perf_counter() - began) / JUDGED, [each.heat for each in found]
        peaks = np.array([np.unravel_index(heat.argmax(), heat.shape)[::-1] for heat in heats])
        hits = (abs(peaks - corners - PATCH / 2) <= PATCH / 2).all(1).sum()
        random_numbers = np.random.default_rng(0)
        moved = [np.roll(heat, random_numbers.integers(heat.shape), (0, 1)) for heat in heats]
        right = sum(each.explained == name for each, name in zip(found, names, strict=True))
        after = (f"{confidence(run, images, names, each):.2f}" for each in (heats, moved))
        print_row(title, f"{right} of {JUDGED}", f"{hits} of {JUDGED}", *after, f"{seconds:.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
