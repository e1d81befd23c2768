"""Kills runs at random moments and checks that each resumes to the same weights: python benchmarks/kills.py

The recipe chains every installed strategy. Each trial starts with an empty cache, so some die in caching.
"""

import multiprocessing
import os
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import vx

KILLS = 20


def train(home):
    os.environ["VX_CACHE"] = str(home / "cache")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    options = {"self_training": {"gate": 0, "threshold": 0.3, "every": 2}, "fixmatch": {"adaptive": True}}
    options |= {"distill": {"teacher": "auto_head"}, "mae": {"patches": 4}}
    recipe = {
        "dataset": "digits",
        "split": {"labels_per_class": 5, "test": 0.7},
        "model": {"name": "small_net", "width": 4},
        "train": {"image_size": 8, "epochs": 5, "min_steps": 1, "optimizer": {"lr": 0.01}},
        "stage": [{"strategy": {"name": name, **options.get(name, {})}} for name in vx.strategies.names()],
    }
    vx.run(recipe, out=home / "run", resume=True)


def attempt(context, home, seconds=None):
    """Whether the run was still going when its time was up."""
    process = context.Process(target=train, args=(home,))
    process.start()
    process.join(seconds)
    process.kill()
    process.join()
    assert process.exitcode in (0, -9)
    return process.exitcode == -9


def outcome(home):
    log = [{k: v for k, v in line.items() if k != "seconds"} for line in vx.Run(home / "run").metrics()]
    return [path.read_bytes() for path in sorted(home.glob("run/**/*.safetensors"))], log


def main(work):
    context = multiprocessing.get_context(
        "forkserver"
    )  # Imports once, so that no kill is wasted on importing.
    context.set_forkserver_preload(
        ["vx.tools.run", "torch._dynamo", "sklearn.manifold", "sklearn.linear_model", "sklearn.datasets"]
    )
    attempt(context, work / "warm-up")
    began = time.monotonic()
    attempt(context, work / "unbroken")
    length, draw, identical, places = time.monotonic() - began, random.Random(0), 0, Counter()
    while places.total() < KILLS:
        home = Path(tempfile.mkdtemp(dir=work))
        if attempt(context, home, draw.uniform(0, length)):
            finished = len(list(home.glob("run/stages/*/stage.json")))
            places[
                f"after {finished} stages" if (home / "run/recipe.toml").exists() else "while caching"
            ] += 1
            attempt(context, home)
            identical += outcome(home) == outcome(work / "unbroken")
    print(f"{identical} of {KILLS} killed runs ended identical. Killed: {dict(sorted(places.items()))}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
