"""`vx embed`."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vx.arguments import checked
from vx.arrays import Floats
from vx.console import note
from vx.data.dataset import Sample
from vx.data.decode import describe_unreadable
from vx.data.hashes import hash_images
from vx.data.inputs import Inputs, expand
from vx.errors import Unreadable, UserError
from vx.inference.sharing import is_first, shared_out
from vx.outputs import Output
from vx.runs.card import model_path
from vx.runs.opening import open_model
from vx.sheets import write_rows


@dataclass(frozen=True)
class Embeddings:
    files: list[str]
    features: NDArray[np.float32]  # [files, width]


@checked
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
    encoder = open_model(model_path(run), device, precision).encoder
    keys = dict(zip(files, hash_images([Sample(str(file), file) for file in files]), strict=True))
    by_key = {key: file for file, key in keys.items() if isinstance(key, str)}

    def embed_these(chosen: Iterable[str]) -> list[Floats | Unreadable]:
        own = encoder.features_of_files({key: by_key[key] for key in chosen})
        return [own[key] for key in chosen]

    found = dict(zip(by_key, shared_out(embed_these, by_key, device), strict=True))
    outcomes = [(str(file), found[key] if isinstance(key := keys[file], str) else key) for file in files]
    for remark in describe_unreadable(
        {name: str(why) for name, why in outcomes if isinstance(why, Unreadable)}
    ):
        note(remark, "yellow")
    read = [(name, row) for name, row in outcomes if not isinstance(row, Unreadable)]
    if not read:
        raise UserError("There was no readable image to embed.")
    embeddings = Embeddings([name for name, _ in read], np.stack([row for _, row in read]))
    if output and is_first():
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
