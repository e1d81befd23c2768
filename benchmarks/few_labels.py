"""Accuracy from few labels with DINOv2: VX_DATA=... python benchmarks/few_labels.py WORK_FOLDER

VX_DATA also needs food-11-unlabeled-answers.csv (file,label). The script plays the person who labels, from
the true classes. Every fifth flower is held out; Food-11 has its own validation images.
"""

import csv
import random
import statistics
import sys
from pathlib import Path

import vx

SEEDS = range(5)


def true_classes():
    """For each dataset, the training pool and the held-out images, as {path: class}."""
    food = vx.data_dir() / "food-11"
    with (vx.data_dir() / "food-11-unlabeled-answers.csv").open() as file:
        answers = {food / "training/unlabeled/00" / row["file"]: row["label"] for row in csv.DictReader(file)}
    flowers = sorted(vx.data_dir().glob("flower_photos/*/*.jpg"))

    def by_folder(paths):
        return {path: path.parent.name for path in sorted(paths)}

    return {
        "food": (
            by_folder(food.glob("training/labeled/*/*")) | answers,
            by_folder(food.glob("validation/*/*")),
        ),
        "flowers": (by_folder(set(flowers) - set(flowers[::5])), by_folder(flowers[::5])),
    }


def lay_out(home, pool, held_out):
    """Link the pool into one folder under names that hide its classes. Returns each name's class."""
    names = {f"{number}.jpg": path for number, path in enumerate(pool)}
    links = {home / "pool" / name: path for name, path in names.items()}
    links |= {home / "held_out" / label / path.name: path for path, label in held_out.items()}
    for link, path in links.items():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(path)
    (home / "photos").mkdir(exist_ok=True)
    for name, target in (("unlabeled", "pool"), ("validation", "held_out")):
        (home / "photos" / name).unlink(missing_ok=True)
        (home / "photos" / name).symlink_to(home / target)
    return {name: pool[path] for name, path in names.items()}


def write_labels(home, truth, names):
    (home / "labels.csv").write_text("file,label\n" + "".join(f"{name},{truth[name]}\n" for name in names))


def suggested(home, truth, rounds, seed):
    names = []
    for count in rounds:
        write_labels(home, truth, names)
        names += vx.suggest(home / "pool", count, labels=home / "labels.csv", seed=seed).files
    return names


def accuracy(home, truth, names, strategy=None):
    """Of `vx init`'s recipe on the held-out images. A class that got no label counts as wrong."""
    write_labels(home, truth, names)
    found = {truth[name] for name in names}
    missed = [folder for folder in (home / "held_out").iterdir() if folder.name not in found]
    total = len(list(home.glob("held_out/*/*")))
    for folder in missed:
        folder.rename(folder.with_name(f".{folder.name}"))
    (home / "recipe.toml").unlink(missing_ok=True)
    recipe = vx.init(home / "photos", labels=home / "labels.csv", out=home / "recipe.toml")
    settings = {"split.test": 0} | ({"stage.head.strategy": strategy} if strategy else {})
    scores = vx.run(recipe, settings, out=home / f"runs/{len(list(home.glob('runs/*')))}").result[
        "validation"
    ]
    for folder in missed:
        folder.with_name(f".{folder.name}").rename(folder)
    return scores["accuracy"] * scores["images"] / total


def main(work):
    for name, (pool, held_out) in true_classes().items():
        home = work / name
        truth = lay_out(home, pool, held_out)
        classes = sorted(set(truth.values()))
        rounds = {"food": (25, 15, 15), "flowers": (15, 10)}[name]
        results = {"all labels, probe": [accuracy(home, truth, list(truth), "linear_probe")]}
        for seed in SEEDS:
            draw = random.Random(seed)
            each = [n for label in classes for n in draw.sample([n for n in truth if truth[n] == label], 5)]
            trials = {
                "5 a class, probe": (each, "linear_probe"),
                "5 a class, propagation": (each, None),
                "as many at random, probe": (draw.sample(list(truth), sum(rounds)), "linear_probe"),
                f"suggested in rounds of {rounds}": (suggested(home, truth, rounds, seed), None),
            }
            for title, (names, strategy) in trials.items():
                results.setdefault(title, []).append(accuracy(home, truth, names, strategy))
        for title, scores in results.items():
            spread = f" ± {100 * statistics.stdev(scores):.1f}" if len(scores) > 1 else ""
            print(f"{name}, {title}: {100 * statistics.mean(scores):.1f}{spread}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
