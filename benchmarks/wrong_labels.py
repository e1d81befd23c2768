"""How well `vx audit` finds swapped labels: VX_DATA=... python benchmarks/wrong_labels.py"""

import random
import statistics
import tempfile
from pathlib import Path

import vx

SWAPPED = 0.05


def trial(root, seed, scratch):
    dataset = vx.read_folder(root)
    labels = {sample.name: sample.label for sample in dataset.train + dataset.validation}
    draw = random.Random(seed)
    swapped = set(draw.sample(sorted(labels), round(SWAPPED * len(labels))))
    for name in sorted(swapped):
        labels[name] = draw.choice([other for other in dataset.classes if other != labels[name]])
    (scratch / "labels.csv").write_text(
        "file,label\n" + "".join(f"{n},{label}\n" for n, label in labels.items())
    )
    found = vx.audit(root, labels=scratch / "labels.csv", out=scratch / "audit.html")["wrong_labels"]
    hits = len(swapped & {image["file"] for image in found})
    return hits / len(found), hits / len(swapped)


if __name__ == "__main__":
    for folder in ("food-11", "flower_photos"):
        with tempfile.TemporaryDirectory() as scratch:
            trials = [trial(vx.data_dir() / folder, seed, Path(scratch)) for seed in range(5)]
        for title, values in zip(("precision", "recall"), zip(*trials, strict=True), strict=True):
            print(f"{folder} {title}: {statistics.mean(values):.1%} ± {statistics.stdev(values):.1%}")
