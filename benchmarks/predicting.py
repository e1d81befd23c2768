"""`vx predict` beside a plain Pillow and PyTorch loop, and whether evaluate and ONNX Runtime agree with it.

python benchmarks/predicting.py speed RUN FOLDER         # RUN has a ResNet-18; whole processes, in turns
python benchmarks/predicting.py agree FOLDER RUN...      # FOLDER has class folders
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import vx

PHOTOGRAPHS = 3000


def plain(run, *files):
    import torch
    from safetensors.torch import load_file
    from torchvision import models, transforms

    weights = load_file(Path(run) / "model.safetensors")
    normalise = transforms.Normalize(weights.pop("mean").flatten(), weights.pop("std").flatten())
    network = models.resnet18(num_classes=len(weights["head.bias"])).eval()
    network.load_state_dict(
        {k.replace("backbone.", "").replace("head.", "fc."): v for k, v in weights.items()}
    )
    with torch.no_grad():
        for file in files:
            image = normalise(
                transforms.functional.to_tensor(Image.open(file).convert("RGB").resize((224, 224)))
            )
            print(file, network(image[None]).softmax(1).max(1))


def speed(run, folder):
    photographs = sorted(map(str, Path(folder).rglob("*.jpg")))[:PHOTOGRAPHS]
    commands = {
        "plain": [__file__, "plain", run],
        "vx": ["-m", "vx", "predict", run],
        "vx --precision auto": ["-m", "vx", "predict", "--precision", "auto", run],
    }
    for files in (photographs[:1], photographs[:1], photographs):
        for name, command in commands.items():
            began = time.perf_counter()
            subprocess.run([sys.executable, *command, *files], check=True, stdout=subprocess.DEVNULL)
            print(f"{len(files)} images, {name}: {time.perf_counter() - began:.1f} s", flush=True)


def agree(folder, *runs):
    import onnxruntime

    for run in runs:
        answers, scores = vx.load(run).predict(folder, always_answer=True), vx.evaluate(run, folder)
        with tempfile.TemporaryDirectory() as scratch:
            session = onnxruntime.InferenceSession(vx.export(run, Path(scratch) / "model.onnx"))
        metadata = session.get_modelmeta().custom_metadata_map
        size, classes = int(metadata["image_size"]), json.loads(metadata["classes"])
        same, gap = 0, 0
        for answer in answers:
            image = Image.open(answer.file)
            image.draft(None, (2 * size, 2 * size))
            pixels = np.asarray(
                image.convert("RGB").resize((size, size), Image.Resampling.BICUBIC), np.float32
            )
            (chances,) = session.run(["probabilities"], {"images": pixels.transpose(2, 0, 1)[None] / 255})
            same += classes[chances.argmax()] == answer.label
            gap = max(gap, abs(chances.max() - answer.confidence))
        counts = [sum(answer.label == name for answer in answers) for name in classes]
        matches = counts == np.sum(scores["confusion"], 0).tolist()
        matches &= scores["confusion"] == vx.Run(Path(run)).result["validation"]["confusion"]
        print(
            f"{run}: ONNX {same} of {len(answers)}, confidence within {gap:.0e}; evaluate agrees: {matches}"
        )


if __name__ == "__main__":
    {"plain": plain, "speed": speed, "agree": agree}[sys.argv[1]](*sys.argv[2:])
