"""`vx embed`."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from vx.console import note
from vx.data.dataset import Sample
from vx.data.decode import describe_unreadable
from vx.data.hashes import hash_images
from vx.errors import Unreadable, UserError
from vx.outputs import Output
from vx.sheets import write_rows
from vx.tools.classifier import Inputs, expand, load
from vx.training.hardware import keep_freed_memory
from vx.training.inference import EmbeddingCache


@dataclass(frozen=True)
class Embeddings:
    files: list[str]
    features: NDArray[np.float32]  # [files, width]


def embed(
    run: str | os.PathLike[str],
    paths: Inputs,
    *,
    out: str | Path | None = None,
    precision: str = "auto",
    device: str = "auto",
) -> Embeddings:
    """The backbone's features of image files and folders. `out` is a .npz or .csv file to write."""
    if out and Path(out).suffix.lower() not in (".npz", ".csv"):
        raise UserError(f"Features are written as .npz or .csv, not as {Path(out).name}.")
    output = Output(Path(out), "embed").check() if out else None
    sources = list(expand(paths))
    files = [source for source in sources if isinstance(source, Path)]
    if len(files) < len(sources):
        raise UserError("vx.embed takes paths. For images in memory, use vx.load(run).features(images).")
    classifier = load(run, device=device, precision=precision)
    size, hardware = classifier.card.image_size, classifier.hardware
    keep_freed_memory()
    hashes = dict(zip(files, hash_images([Sample(str(file), file) for file in files]), strict=True))
    keys = {file: key for file, key in hashes.items() if isinstance(key, str)}
    cache = EmbeddingCache(classifier.model, size, classifier.card.pixel_range, hardware, keys.values())
    missing = {key: file for file, key in keys.items() if key not in cache}
    failures: dict[str, Unreadable] = {}

    def batches() -> Iterator[tuple[list[str], torch.Tensor]]:
        for batch in classifier.decoded_batches(missing.values(), keys):
            results = {keys[Path(str(file))]: pixels for file, pixels in batch}
            failures.update((key, why) for key, why in results.items() if isinstance(why, Unreadable))
            if good := {key: pixels for key, pixels in results.items() if not isinstance(pixels, Unreadable)}:
                yield list(good), torch.from_numpy(np.stack(list(good.values())))

    cache.fill(batches(), len(missing))
    read = [file for file in files if file in keys and keys[file] in cache]
    if bad := {
        str(f): str(failures.get(str(key), key)) for f, key in hashes.items() if str(key) not in cache
    }:
        note(describe_unreadable(bad), "yellow")
    if not read:
        raise UserError("There was no readable image to embed.")
    embeddings = Embeddings([str(file) for file in read], cache.read([keys[file] for file in read]).numpy())
    if output:
        _write(output, embeddings)
    return embeddings


def _write(output: Output, embeddings: Embeddings) -> None:
    if output.path.suffix.lower() == ".npz":
        with output.open() as file:
            np.savez(file, files=np.array(embeddings.files), features=embeddings.features)
        return
    with output.open("w") as file:
        write_rows(file, [["file", *(f"f{index}" for index in range(embeddings.features.shape[1]))]])
        write_rows(
            file, ([name, *row] for name, row in zip(embeddings.files, embeddings.features, strict=True))
        )
