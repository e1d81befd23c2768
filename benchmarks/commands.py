"""Every command and its Python call: python benchmarks/commands.py WORK_FOLDER

The inputs are made from the photographs in VX_DATA: 60 small files, 120 of 12 megapixels, and 2,000 small
ones in 100 classes. A command is a whole process. Its Python call follows in a process that has done its
imports. Both start from a cold cache, except where a step says "again".
"""

import os
import shlex
import shutil
import sys
import time
from pathlib import Path

import vx
from flower_files import write_images
from measuring import measure, print_row

INPUTS = {"60 small": (60, None, 3), "120 of 12 MP": (120, (4000, 3000), 3), "100 classes": (2000, None, 100)}
RECIPE = """
dataset = { name = "folder", root = "photos" }
model = { name = "small_net", width = 16 }
train = { image_size = 64, epochs = 1, min_steps = 1 }
"""
STEPS = {
    "init": ("init photos --out new.toml", lambda: vx.init("photos", out="other.toml")),
    "check": ("check recipe.toml", lambda: vx.check("recipe.toml")),
    "preview": ("preview recipe.toml", lambda: vx.preview("recipe.toml", out="other.png")),
    "run": ("run recipe.toml --out runs/model", lambda: vx.run("recipe.toml")),
    "run again": ("run recipe.toml", lambda: vx.run("recipe.toml")),
    "compare again": (
        "compare recipe.toml --seeds 2",
        lambda: vx.compare("recipe.toml", seeds=2, out="runs/b"),
    ),
    "audit": (
        "audit photos --model runs/model",
        lambda: vx.audit("photos", model="runs/model", out="a.html"),
    ),
    "suggest": (
        "suggest photos --count 20 --model runs/model",
        lambda: vx.suggest("photos", 20, model="runs/model", out="other.csv"),
    ),
    "evaluate": ("evaluate runs/model", lambda: vx.evaluate("runs/model")),
    "predict": ("predict runs/model photos", lambda: vx.load("runs/model").predict("photos")),
    "embed": ("embed runs/model photos --out e.npz", lambda: vx.embed("runs/model", "photos")),
    "export": ("export runs/model", lambda: vx.export("runs/model", "other.onnx")),
    "report": ("report runs/model", lambda: vx.report("runs/model", out="r.html")),
}


def time_both(title, command, call):
    for cache in ("cli-cache", "api-cache") if "again" not in title else ():
        shutil.rmtree(cache, ignore_errors=True)
    whole = measure("-m", "vx", *shlex.split(command), cache=Path("cli-cache").absolute())
    os.environ["VX_CACHE"], began = "api-cache", time.perf_counter()
    call()
    return f"{whole.seconds:.1f} / {time.perf_counter() - began:.1f}"


def main(work):
    columns = []
    for name, shape in INPUTS.items():
        images, home = work / "images" / name, work / name
        if not images.exists():
            write_images(images, *shape)
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir()
        os.chdir(home)
        Path("photos").symlink_to(images)
        Path("recipe.toml").write_text(RECIPE)
        columns.append([time_both(title, *step) for title, step in STEPS.items()])
    print_row("Seconds, command / call", *INPUTS)
    print_row(*["---"] * (1 + len(INPUTS)))
    for title, *cells in zip(STEPS, *columns, strict=True):
        print_row(f"`{title}`".replace(" again`", "` again"), *cells)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
