"""`vx preview`."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image

from vx.data.batches import Sampler, Stream
from vx.data.transfer import to_float
from vx.errors import UserError, did_you_mean
from vx.files import atomic
from vx.recipe.load import RecipeSource, load_recipe
from vx.recipe.overrides import Overrides
from vx.runs.prepare import Data, set_up

ROWS, COLUMNS, TILE, GAP = 6, 8, 128, 4


def preview(
    recipe: RecipeSource, set: Overrides = (), *, stage: str | None = None, out: str | Path = "preview.png"
) -> Path:
    """Draw a stage's images, a row each: as they are scored, and then in augmented views."""
    checked = load_recipe(recipe, set)
    stages = {each.name: each for each in checked.stages}
    if stage is not None and stage not in stages:
        raise UserError(f"There is no stage '{stage}'. {did_you_mean(stage, stages)}")
    if Path(out).suffix.lower() != ".png":
        raise UserError(f"A preview is a PNG picture. Name it so, not {out}.")
    chosen = stages[stage] if stage else checked.stages[0]
    with torch.random.fork_rng(devices=[]):
        streams = set_up(checked, Data(checked), chosen, None, download=False).strategy.streams()
    views = [view for stream in streams for view in stream.views]
    images, cpu = streams[0].images, torch.device("cpu")
    columns = [views[i * len(views) // (COLUMNS - 1)] for i in range(COLUMNS - 1)]
    sampler = Sampler(ROWS, cpu, chosen.train.view_size)
    batch = next(sampler.batches(Stream(images, columns), [checked.general.seed]))
    scored = to_float(images.read("clean", batch.positions.tolist()), cpu)
    step = TILE + GAP
    sheet = Image.new("RGB", (COLUMNS * step + GAP, len(batch.labels) * step + GAP), "white")
    for column, view in enumerate([scored, *batch.views]):
        for row, pixels in enumerate((view * 255).round().byte().permute(0, 2, 3, 1)):
            # Small views are enlarged without smoothing, to show what the network really gets.
            resample = Image.Resampling.NEAREST if len(pixels) < TILE else Image.Resampling.BICUBIC
            tile = Image.fromarray(np.asarray(pixels)).resize((TILE, TILE), resample)
            sheet.paste(tile, (column * step + GAP, row * step + GAP))
    with atomic(Path(out)) as file:
        sheet.save(file, "PNG")
    return Path(out)
