"""Whether `predict`, `evaluate` and the ONNX file agree: python benchmarks/predicting.py FOLDER RUN..."""

import sys
import tempfile
from pathlib import Path

import numpy as np

import vx
from measuring import print_row


def agree(folder, *runs):
    """FOLDER has class folders."""
    print_row("Run", "Same label in ONNX", "Largest gap in confidence", "`evaluate` agrees")
    for run in runs:
        classifier = vx.load(run)
        ours = classifier.predict(folder)
        with tempfile.TemporaryDirectory() as scratch:
            theirs = vx.load(vx.export(run, Path(scratch) / "model.onnx")).predict(folder)
        same = sum(a.label == b.label for a, b in zip(ours, theirs, strict=True))
        gap = max(abs(a.confidence - b.confidence) for a, b in zip(ours, theirs, strict=True))
        guesses = [sum(answer.top[0][0] == name for answer in ours) for name in classifier.classes]
        matches = guesses == np.sum(vx.evaluate(run, folder)["confusion"], 0).tolist()
        print_row(run, f"{same} of {len(ours)}", f"{gap:.3f}", matches)


if __name__ == "__main__":
    agree(*sys.argv[1:])
