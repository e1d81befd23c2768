"""Whether groups keep a run's score honest: VX_DATA=... python benchmarks/groups.py WORK_FOLDER

VX_DATA/domains/NAME holds train/, test/, train.csv and test.csv (file,label,group), with no group on both
sides. `vx init`'s recipe is run with held-out splits of 5 seeds, and its score set beside that on test/.
"""

import csv
import statistics
import sys
from pathlib import Path

import vx
from measuring import print_row

SEEDS = range(5)
SPLIT = {"split.validation": 0.1, "split.test": 0.2}
WAYS = {
    "The `group` column": {},
    "Found by vx": {"dataset.groups": False},
    "None": {"dataset.groups": False, "split.find_groups": False},
}


def spread(values):
    values = list(values)
    return f"{100 * statistics.mean(values):.1f} ± {100 * statistics.stdev(values):.1f}"


def divided_groups(run, sheet):
    """The share of the true groups that are in two splits."""
    splits, sides = {name: split for name, _, _, split in run.images()}, {}
    with sheet.open() as file:
        for row in csv.DictReader(file):
            sides.setdefault(row["group"], set()).add(splits[row["file"]])
    return statistics.mean(len(each) > 1 for each in sides.values())


def main(work):
    header = ["Set", "Groups", "Divided", "Own accuracy", "On test/", "Own balanced", "On test/", "Held"]
    print_row(*header)
    print_row(*["---"] * len(header))
    for name in ("tiles", "xray"):
        home, recipe = vx.data_dir() / "domains" / name, work / f"{name}.toml"
        if not recipe.exists():
            vx.init(home / "train", labels=home / "train.csv", out=recipe)
        for number, (way, settings) in enumerate(WAYS.items()):
            runs = [
                vx.run(
                    recipe,
                    SPLIT | settings | {"split.seed": s},
                    out=work / f"{name}-{number}-{s}",
                    resume=True,
                )
                for s in SEEDS
            ]
            own = [run.result["test"] for run in runs]
            unseen = [vx.evaluate(run, home / "test", labels=home / "test.csv") for run in runs]
            held = sum(
                a["interval"][0] <= b["accuracy"] <= a["interval"][1]
                for a, b in zip(own, unseen, strict=True)
            )
            print_row(
                f"`{name}`",
                way,
                f"{statistics.mean(divided_groups(run, home / 'train.csv') for run in runs):.0%}",
                *(
                    spread(s[key] for s in side)
                    for key in ("accuracy", "balanced_accuracy")
                    for side in (own, unseen)
                ),
                f"{held} of {len(runs)}",
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
