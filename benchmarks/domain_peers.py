"""What a user would write without vx. Each peer returns {file: class} for a domain's `test/`.

AutoGluon needs an environment of its own, so it is run as: PYTHON domain_peers.py HOME SECONDS OUT.json
"""

import json
import random
import sys
import tempfile
from pathlib import Path

import numpy as np


def random_rows(total, count, seed):
    return random.Random(seed).sample(range(total), count)


def script(domain, cache, count=None, seed=0):
    """DINOv2-small's class token at 224 px, and scikit-learn's default logistic regression."""
    from sklearn.linear_model import LogisticRegression

    labels, tests = list(domain.labels("train").values()), list(domain.labels("test"))
    train, test = (_class_tokens(domain, part, cache) for part in ("train", "test"))
    rows = random_rows(len(labels), count or len(labels), seed)
    fitted = LogisticRegression(max_iter=1000).fit(train[rows], [labels[row] for row in rows])
    return dict(zip(tests, fitted.predict(test), strict=True))


def _class_tokens(domain, part, cache):
    import timm
    import torch
    from PIL import Image
    from torchvision import transforms

    if not (saved := cache / f"{domain.name}-{part}.npy").exists():
        name = "vit_small_patch14_dinov2.lvd142m"
        model = timm.create_model(name, pretrained=True, num_classes=0, img_size=224).eval()
        prepare = transforms.Compose(
            [
                transforms.Resize((224, 224), transforms.InterpolationMode.BICUBIC),
                transforms.ToTensor(),
                transforms.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"]),
            ]
        )
        images = [
            prepare(Image.open(domain.home / part / file).convert("RGB")) for file in domain.labels(part)
        ]
        with torch.inference_mode():
            tokens = torch.cat([model(batch) for batch in torch.stack(images).split(8)])
        cache.mkdir(parents=True, exist_ok=True)
        np.save(saved, tokens.numpy())
    return np.load(saved)


def fastai(domain, seed=0):
    """The recipe of its quick start, on ResNet-18: `fine_tune(3)` at 224 px, in bfloat16 for speed."""
    import pandas as pd
    import torch
    from fastai.vision.all import ImageDataLoaders, Resize, set_seed, vision_learner

    set_seed(seed)
    table, tests = pd.read_csv(domain.home / "train.csv", dtype=str), list(domain.labels("test"))
    # A fifth for validation would leave a rare class out, and the other contestants get every label.
    table = pd.concat([table.assign(valid=False), table[:2].assign(valid=True)])
    loaders = ImageDataLoaders.from_df(
        table, domain.home / "train", valid_col="valid", item_tfms=Resize(224), bs=32, num_workers=0
    )
    with tempfile.TemporaryDirectory() as folder:
        learner = vision_learner(loaders, "resnet18.tv_in1k", path=folder)
        learner.model.to(memory_format=torch.channels_last)
        learner.model.register_forward_hook(lambda _, __, logits: logits.float())
        with (
            learner.no_bar(),
            learner.no_logging(),
            torch.autocast("cpu", torch.bfloat16, cache_enabled=False),
        ):
            learner.fine_tune(3)
            chances, _ = learner.get_preds(
                dl=loaders.test_dl([domain.home / "test" / name for name in tests])
            )
    return {name: loaders.vocab[number] for name, number in zip(tests, chances.argmax(1), strict=True)}


def autogluon(home, seconds):
    """With a time limit, on the MobileNetV3 of its `medium_quality` preset, which suits a CPU."""
    import pandas as pd
    from autogluon.multimodal import MultiModalPredictor

    train, test = (pd.read_csv(home / f"{part}.csv", dtype=str) for part in ("train", "test"))
    settings = {
        "model.names": ["timm_image"],
        "model.timm_image.checkpoint_name": "mobilenetv3_large_100.ra_in1k",
        "env.num_workers": 0,
        "env.num_workers_inference": 0,
    }
    with tempfile.TemporaryDirectory() as folder:
        predictor = MultiModalPredictor(
            "label", problem_type="multiclass", path=f"{folder}/model", verbosity=0
        )
        images = pd.DataFrame({"image": f"{home}/train/" + train.file, "label": train.label})
        predictor.fit(images, time_limit=seconds, hyperparameters=settings)
        answers = predictor.predict(pd.DataFrame({"image": f"{home}/test/" + test.file}))
    return dict(zip(test.file, map(str, answers), strict=True))


if __name__ == "__main__":
    Path(sys.argv[3]).write_text(json.dumps(autogluon(Path(sys.argv[1]), int(sys.argv[2]))))
