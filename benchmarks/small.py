"""`vx init --small` and `vx export --int8`: VX_DATA=... python benchmarks/small.py WORK_FOLDER [SET...]

The scores are on images that no model has seen: Food-11's validation split, or a domain's test folder.
"""

import sys
from pathlib import Path

import vx
from measuring import print_row

SETS = ("food-11", "aerial", "sketches", "xray")


def main(work, names):
    print_row("Set", "Minutes", "Teacher", "Student before", "Student", "In int8", "MB")
    for name in names or SETS:
        home, recipe = vx.data_dir() / "domains" / name, work / f"{name}.toml"
        given, unseen = {"labels": home / "train.csv"}, {"labels": home / "test.csv"}
        folders = home / "train", home / "test"
        if name == "food-11":
            given, unseen, folders = {}, {}, (vx.data_dir() / name, vx.data_dir() / name / "validation")
        if not recipe.exists():
            vx.init(folders[0], out=recipe, small=True, **given)
        run = vx.run(recipe, out=work / name, resume=True)
        small = vx.export(run, work / f"{name}.onnx", int8=True)  # It prints the time for an image.
        images = vx.read_folder(folders[1], **unseen).train
        cells = []
        for model in (*(run.folder / f"stages/{n}/best.safetensors" for n in ("head", "small")), run, small):
            answers = vx.load(model).predict([image.source for image in images], always_answer=True)
            right = sum(answer.label == image.label for answer, image in zip(answers, images, strict=True))
            cells.append(f"{100 * right / len(images):.1f}")
        print_row(name, f"{run.result['seconds'] / 60:.1f}", *cells, f"{small.stat().st_size / 1e6:.1f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), sys.argv[2:])
