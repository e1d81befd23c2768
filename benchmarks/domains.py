"""vx beside its peers in eight kinds of work: VX_DATA=... python benchmarks/domains.py WORK_FOLDER

It goes through vx's public calls, and plays the person who labels from `train.csv`. Features are cached and
each trial's result is kept in WORK_FOLDER/results, so remove a trial's files to run it again.
"""

import argparse
import json
import random
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import fmean, stdev

import domain_peers
import vx
from domain_sets import DOMAINS, LEFT_OUT, PHOTOGRAPHS, lay_out, open_domain, scores_of, write_rows
from measuring import print_row


def suggested(domain, rounds, seed, folder):
    """A labels file. An image that `train.csv` has no class for stays blank."""
    truth, rows, path = domain.labels("train"), [], folder / "labels.csv"
    for count in rounds:
        chosen = vx.suggest(domain.home / "train", count, labels=write_rows(path, rows), seed=seed).files
        rows += [{"file": name, "label": truth[name]} for name in chosen]
    return write_rows(path, rows)


def train(domain, labels, folder, settings=(), **options):
    recipe = vx.init(domain.home / "train", labels=labels, out=folder / "recipe.toml", **options)
    return vx.run(recipe, settings, out=folder / "run")


def judge(domain, run):
    """A class that the model lacks counts as wrong."""
    found = vx.evaluate(run, domain.home / "test", labels=domain.home / "test.csv")
    right = Counter({name: found["confusion"][row][row] for row, name in enumerate(found["classes"])})
    estimate = run.result["cross_validation"] or {}
    return scores_of(right, Counter(domain.labels("test").values())) | {
        "estimate": {
            key: estimate.get(key)
            for key in ("accuracy", "interval", "balanced_accuracy", "balanced_interval")
        },
        "rejected": found["rejected"],
        "other_classes": found["other_classes"],
        "operating_point": found["operating_point"] and found["operating_point"] | {"roc": None},
        "notes": run.result["notes"] + [note for stage in run.result["stages"] for note in stage["notes"]],
    }


class Trials:
    """Each public method is one trial of a domain, in an empty folder."""

    def __init__(self, work, domains, python):
        self._work, self._domains, self._python = work, domains, python

    def script_few(self, domain, seed, folder):
        return domain.scores(domain_peers.script(domain, self._work / "script", sum(domain.rounds), seed))

    def script_all(self, domain, seed, folder):
        return domain.scores(domain_peers.script(domain, self._work / "script"))

    def fastai(self, domain, seed, folder):
        return domain.scores(domain_peers.fastai(domain, seed))

    def autogluon(self, domain, seed, folder):
        command = [self._python, domain_peers.__file__, domain.home, "120", folder / "answers.json"]
        subprocess.run(command, check=True)
        return domain.scores(json.loads((folder / "answers.json").read_text()))

    def few_random(self, domain, seed, folder):
        """The script's own labels."""
        rows = domain.rows("train")
        chosen = [rows[n] for n in domain_peers.random_rows(len(rows), sum(domain.rounds), seed)]
        return judge(domain, train(domain, write_rows(folder / "labels.csv", chosen), folder))

    def few(self, domain, seed, folder):
        return judge(domain, train(domain, suggested(domain, domain.rounds, seed, folder), folder))

    def all(self, domain, seed, folder):
        run = train(domain, domain.home / "train.csv", folder)
        novelty, strangers = vx.load(run).decision.novelty, {}
        for other in self._domains:
            if other != domain:
                features = vx.embed(run, other.home / "test").features
                strangers[other.name] = (novelty(features) > 1).mean().item()
        return judge(domain, run) | {"strangers": strangers}

    def minutes(self, domain, seed, folder):
        run = train(domain, domain.home / "train.csv", folder, minutes=10)
        return judge(domain, run) | {
            "run_seconds": run.result["seconds"],
            "delivered": run.result["delivered"],
        }

    def withheld(self, domain, seed, folder):
        """A quarter of the classes are kept out of training. Their test images should be unknown."""
        classes = sorted(set(domain.labels("train").values()))
        hidden = random.Random(seed).sample(classes, max(1, round(len(classes) / 4)))
        rows = [row for row in domain.rows("train") if row["label"] not in hidden]
        rest = lay_out(
            domain.name, folder / "set", {"train": [(domain.home / "train" / r["file"], r) for r in rows]}
        )
        found = judge(domain, train(rest, rest.home / "train.csv", folder))["other_classes"].values()
        return {"withheld": sum(c["rejected"] * c["images"] for c in found) / sum(c["images"] for c in found)}

    def rare(self, domain, seed, folder):
        """Whether 60 labels on a random 500 images find every class that has 2% of those."""
        rows = random.Random(seed).sample(domain.rows("train"), 500)
        part = lay_out(
            domain.name, folder / "set", {"train": [(domain.home / "train" / r["file"], r) for r in rows]}
        )
        found = set(
            vx.read_folder(part.home / "train", labels=suggested(part, (20, 20, 20), seed, folder)).classes
        )
        sizes = Counter(row["label"] for row in rows)
        return {"found": all(name in found for name, size in sizes.items() if size >= 10)}

    def recall(self, domain, seed, folder):
        normal = {"tiles": "Free", "xray": "normal", "leaves": "healthy"}[domain.name]
        return judge(domain, train(domain, domain.home / "train.csv", folder, normal=normal, recall=0.95))


# No seed enters vx's or the script's fit to all labels.
SEEDED = ("script_few", "few_random", "few", "withheld", "rare")
ONLY = {"recall": ("tiles", "xray", "leaves"), "rare": ("tiles", "xray", "leaves", "sketches", "food")}
SCORED = ("script_few", "few_random", "few", "script_all", "fastai", "autogluon", "all", "minutes")


def run_trials(options, home):
    names = [name for name in options.domains if not (options.tune and name in LEFT_OUT)]
    domains = [open_domain(name, options.work, options.tune) for name in names]
    trials = Trials(home, domains, options.autogluon)
    for kind in options.trials:
        for domain in (each for each in domains if each.name in ONLY.get(kind, names)):
            for seed in range(options.seeds if kind in SEEDED else 1):
                if not (saved := home / "results" / f"{kind}.{domain.name}.{seed}.json").exists():
                    with tempfile.TemporaryDirectory() as folder:
                        began = time.monotonic()
                        result = getattr(trials, kind)(domain, seed, Path(folder))
                    saved.parent.mkdir(parents=True, exist_ok=True)
                    saved.write_text(json.dumps(result | {"seconds": time.monotonic() - began}))


def print_tables(home):
    def results(kind, name):
        return [json.loads(path.read_text()) for path in sorted(home.glob(f"results/{kind}.{name}.*.json"))]

    def mean(values, digits=1):
        return f"{100 * fmean(values):.{digits}f}" if values else ""

    def score(run):
        return (run["accuracy"] + run["balanced"]) / 2

    def cell(runs):
        if not runs:
            return ""
        spread = f" ± {100 * stdev(map(score, runs)):.1f}" if len(runs) > 1 else ""
        apart = ", ".join(mean([run[key] for run in runs]) for key in ("accuracy", "balanced"))
        return f"{mean([score(run) for run in runs])}{spread} ({apart})"

    print_row("Score (accuracy, balanced)", *SCORED)
    for name in (*DOMAINS, *PHOTOGRAPHS):
        print_row(
            name + (" (left out)" if name in LEFT_OUT else ""),
            *(cell(results(kind, name)) for kind in SCORED),
        )
    by_kind = (
        [fmean(map(score, runs)) for name in DOMAINS if (runs := results(kind, name))] for kind in SCORED
    )
    print_row("Mean of the six", *(mean(scores) if len(scores) == len(DOMAINS) else "" for scores in by_kind))

    print()
    print_row("Estimate", "Labels", "Error in accuracy", "Width", "Holds accuracy", "Holds balanced")
    for kind in ("few", "all"):
        for name in (*DOMAINS, *PHOTOGRAPHS):
            runs = [(run["estimate"], run) for run in results(kind, name)]
            errors = [estimate["accuracy"] - run["accuracy"] for estimate, run in runs]
            widths = [estimate["interval"][1] - estimate["interval"][0] for estimate, _ in runs]
            held = []
            for key, ends in (("accuracy", "interval"), ("balanced", "balanced_interval")):
                count = sum(estimate[ends][0] <= run[key] <= estimate[ends][1] for estimate, run in runs)
                held.append(f"{count} of {len(runs)}")
            print_row(name, kind, mean(errors), mean(widths), *held)

    print()
    print_row(
        "Rejected",
        "Own, few labels",
        "Own, all labels",
        "Other sets",
        "Withheld classes",
        "Rare classes found",
    )
    for name in (*DOMAINS, *PHOTOGRAPHS):
        own = (mean([run["rejected"] for run in results(kind, name)]) for kind in ("few", "all"))
        others = [share for run in results("all", name) for share in run["strangers"].values()]
        withheld, rare = [run["withheld"] for run in results("withheld", name)], results("rare", name)
        found = f"{sum(run['found'] for run in rare)} of {len(rare)}" if rare else ""
        print_row(name, *own, mean(others), mean(withheld), found)

    print()
    print_row("For a recall of 0.95", "Sensitivity", "Specificity", "AUC")
    for name in ONLY["recall"]:
        for point in (run["operating_point"] for run in results("recall", name)):
            print_row(name, *(mean([point[key]]) for key in ("sensitivity", "specificity", "auc")))


def main():
    kinds = [name for name in vars(Trials) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=lambda text: Path(text).absolute())
    parser.add_argument("--trials", nargs="*", choices=kinds, default=[k for k in kinds if k != "autogluon"])
    parser.add_argument("--domains", nargs="+", default=[*DOMAINS, *PHOTOGRAPHS])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument(
        "--tune", action="store_true", help="Score on part of train/, without the left-out sets."
    )
    parser.add_argument("--autogluon", metavar="PYTHON", help="The Python of an environment that has it.")
    options = parser.parse_args()
    home = options.work / "tuning" if options.tune else options.work
    run_trials(options, home)
    print_tables(home)


if __name__ == "__main__":
    main()
