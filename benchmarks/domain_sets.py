"""The datasets of the domain benchmark, and how a model's answers on them are scored."""

import csv
import random
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import vx

DOMAINS = ("aerial", "tiles", "xray", "leaves", "sketches", "grocery")
LEFT_OUT = ("leaves", "sketches")  # No default was tuned on these.
PHOTOGRAPHS = ("food", "flowers")
TRAIN, TEST = 1000, 500  # The photographs are cut to about the size of a domain.


@dataclass(frozen=True)
class Domain:
    """A folder with `train/` and `test/`, and the files `train.csv` and `test.csv`."""

    name: str
    home: Path

    def rows(self, part):
        with (self.home / f"{part}.csv").open(encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def labels(self, part):
        return {row["file"]: row["label"] for row in self.rows(part)}

    @property
    def rounds(self):
        return (160, 120, 120) if len(set(self.labels("train").values())) > 50 else (20, 15, 15)

    def scores(self, answers):
        """Accuracy and balanced accuracy of {file: class} on `test/`."""
        truth = self.labels("test")
        return scores_of(
            Counter(c for name, c in truth.items() if answers[name] == c), Counter(truth.values())
        )


def scores_of(right, sizes):
    return {
        "accuracy": right.total() / sizes.total(),
        "balanced": fmean(right[name] / size for name, size in sizes.items()),
    }


def open_domain(name, work, tuning=False):
    """For `tuning`, a quarter of the training groups stands in for `test/`, which stays unseen."""
    domain = _cut(name, work) if name in PHOTOGRAPHS else Domain(name, vx.data_dir() / "domains" / name)
    if not tuning:
        return domain
    rows = domain.rows("train")
    groups = sorted({row.get("group") or row["file"] for row in rows})
    hidden = set(random.Random(0).sample(groups, len(groups) // 4))
    parts = {"train": [], "test": []}
    for row in rows:
        part = "test" if (row.get("group") or row["file"]) in hidden else "train"
        parts[part].append((domain.home / "train" / row["file"], row))
    return lay_out(name, work / "tuning" / name, parts)


def _cut(name, work):
    if name == "flowers":
        images = [(path, path.parent.name) for path in sorted(vx.data_dir().glob("flower_photos/*/*.jpg"))]
    else:
        with (vx.data_dir() / "food-11-unlabeled-answers.csv").open() as file:
            folder = vx.data_dir() / "food-11/training/unlabeled/00"
            images = [(folder / row["file"], row["label"]) for row in csv.DictReader(file)]
    random.Random(0).shuffle(images)
    rows = [(path, {"file": f"{n}.jpg", "label": label}) for n, (path, label) in enumerate(images)]
    return lay_out(name, work / "sets" / name, {"train": rows[:TRAIN], "test": rows[TRAIN : TRAIN + TEST]})


def lay_out(name, home, parts):
    """Each part is a list of an image's path with its row."""
    for part, images in parts.items():
        (home / part).mkdir(parents=True, exist_ok=True)
        for path, row in images:
            if not (link := home / part / row["file"]).is_symlink():
                link.symlink_to(path.absolute())
        write_rows(home / f"{part}.csv", [row for _, row in images])
    return Domain(name, home)


def write_rows(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0] if rows else ("file", "label"))
        writer.writeheader()
        writer.writerows(rows)
    return path
