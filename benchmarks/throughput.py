"""Training images a second: vx beside a peer with the same network, batch and augmentation.

Each measurement is a process of its own, and the sides take turns. Both include the data path and
leave out their warm-up steps; vx's one decoding of each file comes before those.
A SimCLR image counts once for its two views.
"""

import json
import statistics
import sys
import tempfile
import time
from functools import partial
from itertools import chain, count, islice

import torch
from torch.utils.flop_counter import FlopCounterMode

import peers
import vx
from measuring import measure, print_row
from vx.inference.hardware import choose_hardware, keep_freed_memory
from vx.recipe.load import load_recipe
from vx.runs.data import Data
from vx.runs.setup import set_up

SGD = {"name": "sgd", "lr": 0.06}
RECIPES = {
    "simclr": ("simclr_flowers_resnet50", {}),
    "lightly": (
        "simclr_flowers_resnet50",
        {"model.depth": 18, "train.batch_size": 128, "train.optimizer": SGD},
    ),
    "cnn": ("food11_cnn", {}),
    "finetune": (
        "food11_cnn",
        {"model": {"name": "timm", "architecture": "resnet18.tv_in1k"}, "train.freeze_statistics": False},
    ),
}
WARM_UP = 3  # Steps, and seconds at least.
SECONDS = 8


def wait(device):
    if device != "cpu":
        torch.accelerator.synchronize()


def rate(steps, device):
    """Images a second, after the warm-up."""

    def run_for(seconds, least_steps):
        began = time.perf_counter()
        images = sum(islice(steps, least_steps))
        while time.perf_counter() - began < seconds:
            images += next(steps)
        wait(device)
        return images / (time.perf_counter() - began)

    run_for(WARM_UP, WARM_UP)
    return run_for(SECONDS, 4)


def time_peer(job, device, _, tuned=False):
    peer = peers.PEERS[job]()
    return {"rate": rate(chain.from_iterable(peer.steps(device, tuned) for _ in count()), device)}


def time_vx(job, device, precision):
    keep_freed_memory()
    name, settings = RECIPES[job]
    recipe = load_recipe(name, settings | {"device": device, "train.precision": precision})
    stage = recipe.stages[0]
    setup = set_up(recipe, Data(recipe), stage, {})
    trainer = setup.learner
    trainer.begin()
    batches = trainer.sampler.batches(setup.strategy.streams()[0], [0])

    def steps():
        while True:
            batch = next(batches)
            trainer.add_gradients([batch], last=True)
            trainer.take_step(0.5)
            yield len(batch.labels)

    images = rate(steps(), device)
    with FlopCounterMode(display=False) as counter:
        trainer.add_gradients([next(batches)], last=True)
    steps_a_second = images / stage.train.batch_size
    return {
        "rate": images,
        "gflops": counter.get_total_flops() * steps_a_second / 1e9,
    }


def matrix_rate(device, precision):
    """GFLOP/s of a large matrix product, in the precision that vx trains in."""
    dtype = getattr(torch, choose_hardware(device, precision).precision)
    side, best = 2048 if device == "cpu" else 8192, 0
    matrix = torch.randn(side, side, dtype=dtype, device=device)
    for _ in range(6):
        began = time.perf_counter()
        for _ in range(5):
            matrix @ matrix
        wait(device)
        best = max(best, 5 * 2 * side**3 / (time.perf_counter() - began) / 1e9)
    return best


def compare(jobs, device, precision, turns):
    titles = ("Peer", "The peer, tuned", "vx", "Over the peer", "Over that one")
    print_row("Images a second", *titles, "Of a matrix product")
    print_row(*["---"] * 7)
    for job in jobs:
        found = {side: [] for side in SIDES}
        for _ in range(turns):
            for side, results in found.items():
                done = measure(__file__, side, job, device, precision)
                results.append(json.loads(done.output))
        peer, tuned, ours = (statistics.fmean(each["rate"] for each in side) for side in found.values())
        share = statistics.fmean(each["gflops"] for each in found["vx"]) / matrix_rate(device, precision)
        figures = (f"{figure:.1f}" for figure in (peer, tuned, ours, ours / peer, ours / tuned))
        print_row(f"`{job}`", *figures, f"{share:.0%}")


def compare_epoch(device):
    """Whole epochs of the CNN, with validation and saving, between two turns of the peer's steps."""

    def peer_rate():
        return json.loads(measure(__file__, "peer", "cnn", device, "auto").output)["rate"]

    before = peer_rate()
    with tempfile.TemporaryDirectory() as folder:
        settings = {"train.epochs": 3, "train.min_steps": 1}
        first, *later = vx.run("food11_cnn", settings, out=folder, device=device).metrics()
    ours = sum(line["images"] for line in later) / (later[-1]["seconds"] - first["seconds"])
    peer = (before + peer_rate()) / 2
    print_row("`cnn`, whole epochs", f"{peer:.1f}", "", f"{ours:.1f}", f"{ours / peer:.1f}", "", "")


SIDES = {"peer": time_peer, "tuned": partial(time_peer, tuned=True), "vx": time_vx}

if __name__ == "__main__":
    print(json.dumps(SIDES[sys.argv[1]](*sys.argv[2:])))
