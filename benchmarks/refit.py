"""The labelling app's refits, and its memory: python benchmarks/refit.py WORK_FOLDER [COUNT...]

The files are those of scale.py. A stand-in network gives each of them the default model's 2,688 features at
once, so that this needn't wait for an hour of embedding. A refit includes new guesses for every image.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

from measuring import measure, print_row
from scale import write_images
from vx.data.entries import Entry
from vx.data.folders import read_in_full
from vx.inference.encoder import Encoder
from vx.inference.spaces import EVERYTHING, SPACES
from vx.labelling.ledger import Change, Ledger
from vx.labelling.session import Session

CLASSES, TURNS = 10, 9


class StandIn:
    size, batch_size, name, parts = 32, 256, "stand-in", dict.fromkeys(SPACES[EVERYTHING], 384)
    weights = np.random.default_rng(0).standard_normal((8 * 8 * 3, 2688), np.float32) / 1000

    def run(self, batches):
        return (np.cos(pixels[:, ::4, ::4].reshape(len(pixels), -1) @ self.weights) for pixels in batches)


def wait_for(is_ready):
    while not is_ready():
        time.sleep(0.01)


def time_refits(folder):
    began, labels = time.perf_counter(), Path(tempfile.mkdtemp()) / "labels.csv"
    ledger = Ledger(labels, lambda file: read_in_full(folder, file, layout="flat"), None)
    session = Session(folder, ledger, lambda: (None, Encoder(StandIn())), [])
    session.state()
    cells, assistant = [f"{time.perf_counter() - began:.1f}"], session.assistant
    wait_for(lambda: not assistant.doing)

    def give(names, source=""):
        began = time.perf_counter()
        session.decide(
            [Change(n, Entry(), Entry(str(int(n.split("/")[0]) % CLASSES), source)) for n in names]
        )
        saving = time.perf_counter() - began
        wait_for(lambda: assistant.guesses.version == ledger.version)
        time.sleep(2.5)  # For the queue and the estimate.
        return assistant.guesses.seconds, saving

    for count, source in ((50, ""), (len(ledger.entries) // 2, "confirmed")):
        unlabelled = [sample.name for sample in session.samples if not ledger.entries[sample.name].label]
        give(np.random.default_rng(0).choice(unlabelled, count, replace=False).tolist(), source)
        refits, saves = zip(*(give([session.state()["queue"][0]["file"]]) for _ in range(TURNS)), strict=True)
        cells += [f"{median(refits):.2f}", f"{median(saves):.2f}"]
    print_row(
        f"{len(ledger.entries):,}", *cells, f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f}"
    )


def main(work, counts):
    print_row("Images", "Start, s", "Refit with 50 labels", "Save", "Refit with half labelled", "Save", "GB")
    for count in counts:
        if not (folder := work / str(count) / "photos").exists():
            write_images(folder, count)
        print(measure(__file__, "--one", folder).output, end="")


if __name__ == "__main__" and sys.argv[1] == "--one":
    time_refits(Path(sys.argv[2]))
elif __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), [int(count) for count in sys.argv[2:]] or [10_000, 100_000])
