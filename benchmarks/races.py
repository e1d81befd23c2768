"""Time to a result: a peer's whole process, and then vx's recipes for the same task from a cold cache."""

import statistics
import tempfile
from pathlib import Path

import peers
import vx
from measuring import measure, print_row

# Each peer's epochs, and the recipes that race it.
RACES = {
    "lightly": (5, ["simclr_flowers"]),
    "fastai": (5, ["food11_probe", "food11_self_training"]),
    "cnn": (4, ["food11_from_scratch"]),
}


def spread(scores):
    if None in scores:
        return ""
    deviation = f" ± {100 * statistics.stdev(scores):.1f}" if len(scores) > 1 else ""
    return f"{100 * statistics.fmean(scores):.1f}{deviation}"


def race(jobs, device, seeds):
    print_row("Program", "Seconds", "Of the peer's time", "Validation", "Test", "GB")
    print_row(*["---"] * 6)
    for job in jobs:
        epochs, recipes = RACES[job]
        peer = measure(peers.__file__, job, epochs, device)
        best = max(map(float, peer.output.split()))
        print_row(job, f"{peer.seconds:.0f}", "", spread([best]), "", f"{peer.gigabytes:.1f}")
        for recipe in recipes:
            with tempfile.TemporaryDirectory() as scratch:
                runs = [vx.Run(Path(scratch, str(seed))) for seed in range(seeds)]
                command = ("-m", "vx", "run", recipe, "--set", f"device={device}")
                timed = [
                    measure(*command, "--set", f"seed={seed}", "--out", run.folder)
                    for seed, run in enumerate(runs)
                ]
                seconds = statistics.fmean(each.seconds for each in timed)
                print_row(
                    f"`{recipe}`",
                    f"{seconds:.0f}",
                    f"{seconds / peer.seconds:.0%}",
                    *(spread([run.accuracy(split) for run in runs]) for split in ("validation", "test")),
                    f"{max(each.gigabytes for each in timed):.1f}",
                )
