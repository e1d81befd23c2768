"""`vx preview`."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from vx.arguments import checked
from vx.data.batches import Sampler, Stream
from vx.data.scan import PREVIEW_MARK, may_be_preview
from vx.data.transfer import to_float
from vx.errors import UserError, did_you_mean
from vx.outputs import Output
from vx.recipe.load import RecipeSource, load_recipe
from vx.recipe.overrides import Overrides, on_device
from vx.runs.data import Data
from vx.runs.runner import rehearse

ROWS, COLUMNS, TILE, GAP = 6, 8, 128, 4


@checked
def preview(
    recipe: RecipeSource,
    set: Overrides = (),
    *,
    stage: str | None = None,
    out: str | Path = "preview.png",
    device: str = "auto",
) -> Path:
    """Draw a stage's images, a row each: as they are scored, and then in augmented views."""
    loaded = load_recipe(recipe, on_device(set, device))
    stages = {each.name: each for each in loaded.stages}
    if stage is not None and stage not in stages:
        raise UserError(f"There is no stage '{stage}'. {did_you_mean(stage, stages)}")
    if Path(out).suffix.lower() != ".png":
        raise UserError(f"A preview is a PNG picture. Name it so, not {out}.")
    output = Output(Path(out), "preview").check()
    folders = (value for value in loaded.dataset.options.values() if isinstance(value, Path))
    if any(map(Path(out).resolve().is_relative_to, folders)) and not may_be_preview(Path(out).name):
        raise UserError(f"{out} would join the dataset. Write it elsewhere, or put 'preview' in its name.")
    chosen = stages[stage] if stage else loaded.stages[0]
    with torch.random.fork_rng(devices=[]):
        streams = rehearse(loaded, Data(loaded))[chosen.name].strategy.streams()
    views = [view for stream in streams for view in stream.views]
    images, cpu = streams[0].images, torch.device("cpu")
    columns = [views[i * len(views) // (COLUMNS - 1)] for i in range(COLUMNS - 1)]
    sampler = Sampler(ROWS, cpu, chosen.train.view_size)
    batch = next(sampler.batches(Stream(images, columns), [loaded.general.seed]))
    scored = to_float(images.read("clean", batch.positions.tolist()), cpu)
    step = TILE + GAP
    sheet = Image.new("RGB", (COLUMNS * step + GAP, len(batch.labels) * step + GAP), "white")
    for column, view in enumerate([scored, *batch.views]):
        for row, pixels in enumerate((view * 255).round().byte().permute(0, 2, 3, 1)):
            # Small views are enlarged without smoothing, to show what the network really gets.
            resample = Image.Resampling.NEAREST if len(pixels) < TILE else Image.Resampling.BICUBIC
            tile = Image.fromarray(np.asarray(pixels)).resize((TILE, TILE), resample)
            sheet.paste(tile, (column * step + GAP, row * step + GAP))
    mark = PngInfo()
    mark.add_text("Software", PREVIEW_MARK)
    with output.open() as file:
        sheet.save(file, "PNG", pnginfo=mark)
    return output.path
