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
    "train.image_size": 24,
    "train.augment": {"crop": [0.5, 1.0], "flip": 0.5},
}
# Smaller views and milder colour changes than the recipe's. They suit a short run.
SHORT = {
    "train.image_size": 32,
    "train.view_size": 16,
    "train.optimizer": {"name": "muon", "lr": 0.01, "weight_decay": 0.3},
    "train.augment": {"crop": [0.1, 0.6], "jitter": [0.3, 0.3, 0.3, 0.03], "grayscale": 0.05},
}
# MAE is judged after this, beside the same from random weights.
FINE_TUNING = {
    "name": "finetune",
    "strategy": "supervised",
    "image_size": 32,
    "batch_size": 64,
    "epochs": 20,
    "min_steps": 1,
    "validate_every": 20,
    "optimizer": {"name": "muon", "lr": 2e-3, "backbone_factor": 1},
    "augment": {"crop": [0.5, 1.0], "flip": 0.5},
}
WHOLE_VIEWS = {
    "train.view_size": 32,
    "train.augment": {"crop": [0.2, 1.0], "jitter_chance": 0, "grayscale": 0},
    "split.labels_per_class": 51,
}
SETS = {
    "flowers": ("simclr_flowers", SELF_SUPERVISED, SHORT, 120),
    "digits": ("digits_fixmatch", SEMI_SUPERVISED, FEW_LABELS, 30),
    "photographs": ("digits_fixmatch", SEMI_SUPERVISED, FEW_LABELS | PHOTOGRAPHS, 75),
}


def strategy_of(method):
    if method == "simclr":
        return {"name": method, "loss": {"temperature": 0.2}}
    if method in (*SELF_SUPERVISED, "supervised"):
        return {"name": method}
    name = {"name": "fixmatch", "adaptive": True} if method == "freematch" else {"name": method}
    return name | {"strong": GENTLE}


def train(name, method, seed, epochs, work):
    """With no epochs, MAE's fine-tuning starts from random weights."""
    recipe, _, settings, _ = SETS[name]
    length = {"train.epochs": epochs or 1, "train.validate_every": epochs or 1}
    tables = vx.check(recipe, settings | length | {"seed": seed} | (WHOLE_VIEWS if method == "mae" else {}))
    tables["stage"][0]["strategy"] = strategy_of(method)
    if method == "mae":
        tables["stage"] = [*tables["stage"], FINE_TUNING] if epochs else [FINE_TUNING]
    return vx.run(tables, out=work / f"{name}-{method}-{epochs}-{seed}", resume=True)


def percent(scores):
    if None in scores:
        return ""
    spread = f" ± {100 * stdev(scores):.1f}" if len(scores) > 1 else ""
    return f"{100 * fmean(scores):.1f}{spread}"


def measure(name, method, seconds, seeds, work):
    trial = train(name, method, 0, 4, work).metrics()
    ends = {line["epoch"]: line["seconds"] for line in trial if line["stage"] == trial[0]["stage"]}
    seconds_an_epoch = (ends[3] - ends[1]) / 2  # The first has the warm-up, and the last the validation.
    epochs = round(seconds / seconds_an_epoch)
    runs = [train(name, method, seed, epochs, work) for seed in range(seeds)]
    stages = [run.result["stages"] for run in runs]
    before = [each[0]["before"] for each in stages]
    if method == "mae":
        before = [train(name, method, seed, 0, work).accuracy("validation") for seed in range(seeds)]
    after, test = [each[-1]["best"] for each in stages], [run.accuracy("test") for run in runs]
    took = round(fmean(each[0]["work_seconds"] for each in stages))
    print_row(name, f"`{method}`", epochs, took, percent(before), percent(after), percent(test))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--methods", nargs="+")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--seconds", type=float, help="For each run, in place of the set's own.")
    options = parser.parse_args()
    print_row("Set", "Method", "Epochs", "Seconds", "Untrained, on validation", "Validation", "Test")
    for name in options.sets:
        for method in options.methods or SETS[name][1]:
            measure(name, method, options.seconds or SETS[name][3], options.seeds, options.work)


if __name__ == "__main__":
    main()
