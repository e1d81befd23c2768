"""Every method at equal time: VX_DATA=... python benchmarks/methods.py WORK_FOLDER [SET...]

A short run measures each method's pace, and its epochs are then set to fill the time.
Finished runs are reused.
"""

import argparse
from pathlib import Path
from statistics import fmean, stdev

import vx
from measuring import print_row

SELF_SUPERVISED = ("simclr", "byol", "vicreg", "barlow_twins", "moco", "dino", "mae")
SEMI_SUPERVISED = ("supervised", "fixmatch", "freematch", "flexmatch", "softmatch", "mean_teacher")
# With no validation split, the labels that train are all the labels there are.
FEW_LABELS = {"split.validation": 0, "split.test": 0.3, "train.min_steps": 12}
GENTLE = {"rotate": 20, "shear": 12, "shift": 0.12, "distort": 1, "cutout": 0.4}
PHOTOGRAPHS = {
    "dataset": "flowers",
    "split.labels_per_class": 50,
    "train.image_size": 32,
    "train.augment": {"crop": [0.5, 1.0], "flip": 0.5},
}
SETS = {
    "flowers": ("simclr_flowers", SELF_SUPERVISED, {}, 120),
    "digits": ("digits_fixmatch", SEMI_SUPERVISED, FEW_LABELS, 30),
    "photographs": ("digits_fixmatch", SEMI_SUPERVISED, FEW_LABELS | PHOTOGRAPHS, 120),
}


def strategy_of(method):
    if method == "simclr":
        return {"name": method, "loss": {"temperature": 0.2}}
    if method in (*SELF_SUPERVISED, "supervised"):
        return {"name": method}
    name = {"name": "fixmatch", "adaptive": True} if method == "freematch" else {"name": method}
    return name | {"strong": GENTLE}


def train(name, method, seed, epochs, work):
    recipe, _, settings, _ = SETS[name]
    tables = vx.check(
        recipe, settings | {"seed": seed, "train.epochs": epochs, "train.validate_every": epochs}
    )
    tables["stage"][0]["strategy"] = strategy_of(method)
    return vx.run(tables, out=work / f"{name}-{method}-{epochs}-{seed}", resume=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--methods", nargs="+")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    print_row("Set", "Method", "Epochs", "Seconds", "Untrained, on validation", "Test accuracy")
    for name in options.sets:
        _, methods, _, seconds = SETS[name]
        for method in options.methods or methods:
            lines = train(name, method, 0, 4, options.work).metrics()
            epochs = round(seconds / (lines[-2]["seconds"] - lines[-3]["seconds"]))
            runs = [train(name, method, seed, epochs, options.work) for seed in range(options.seeds)]
            scores, stages = [100 * run.accuracy() for run in runs], [run.result["stages"][0] for run in runs]
            before = f"{100 * fmean(s['before'] for s in stages):.1f}" if stages[0]["before"] else ""
            spread = f" ± {stdev(scores):.1f}" if len(scores) > 1 else ""
            took = round(fmean(stage["work_seconds"] for stage in stages))
            print_row(name, f"`{method}`", epochs, took, before, f"{fmean(scores):.1f}{spread}")


if __name__ == "__main__":
    main()
