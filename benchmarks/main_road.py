"""The default model beside a timm loop: python benchmarks/main_road.py WORK_FOLDER [INPUT...]

The inputs are made from the flowers in VX_DATA. Each step is a whole process. It starts with no image or
feature in the cache, but with the network compiled, as it is after a machine's first command. To measure a
processor without bfloat16, set ONEDNN_MAX_CPU_ISA=AVX2 and ATEN_CPU_CAPABILITY=avx2.
"""

import shutil
import sys
from pathlib import Path

from flower_files import write_images
from measuring import measure, print_row
from vx.inference.devices import cpu_precision

INPUTS = {"photographs": (800, None), "32 px": (800, (32, 32)), "12 MP": (200, (4000, 3000))}
LOOP = """
import sys, timm, torch
from torchvision import datasets, transforms as T
name = "vit_small_patch14_dinov2.lvd142m"
model = timm.create_model(name, pretrained=True, num_classes=0, img_size=224).eval()
prepare = T.Compose([T.Resize((224, 224)), T.ToTensor(), T.Normalize(0.45, 0.225)])
images = datasets.ImageFolder("photos", prepare)
with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled=sys.argv[1] == "bfloat16"):
    features = [model(batch) for batch, _ in torch.utils.data.DataLoader(images, 16)]
"""


def time_steps(home, cache):
    def seconds(*commands, is_cold=True):
        for kind in ("pixels", "embeddings", "hashes", "copies") if is_cold else ():
            shutil.rmtree(cache / kind, ignore_errors=True)
        return sum(measure("-m", "vx", *each.split(), cache=cache, folder=home).seconds for each in commands)

    for made in [*home.glob("*.*")]:
        made.unlink()
    shutil.rmtree(home / "runs", ignore_errors=True)
    (home / "one").mkdir(exist_ok=True)
    # With other bytes than its original, so that it isn't in the cache.
    (home / "one/1.jpg").write_bytes(next(home.glob("photos/*/*")).read_bytes() + b"new")
    seconds("suggest one --count 1 --out one.csv")  # Compiles the network.
    seconds("audit photos --quick", is_cold=False)  # Reads the files into the system's cache.
    times = {"The timm loop": measure("-c", LOOP, cpu_precision(), folder=home).seconds}
    times["`init` and `run`"] = seconds("init photos", "run recipe.toml")
    times["`predict`"] = seconds("predict runs/recipe photos --out answers.csv")
    times["`embed`"] = seconds("embed runs/recipe photos --out features.npz")
    times["A first `suggest`"] = seconds("suggest photos --layout flat --count 20")
    rows = (home / "labels.csv").read_text().splitlines()
    (home / "labels.csv").write_text("\n".join([rows[0], *(row + row.split("/")[0] for row in rows[1:])]))
    seconds("export runs/recipe", is_cold=False)
    quick = {
        "A second `suggest`": "suggest photos --layout flat --count 15 --labels labels.csv",
        "`predict` on the run's own images": "predict runs/recipe photos --out answers.csv",
        "`init`": "init photos --out other.toml",
        "`check`": "check recipe.toml",
        "`predict`, one image": "predict runs/recipe one",
        "The same from an ONNX file": "predict model.onnx one",
    }
    return times, {title: seconds(command, is_cold=False) for title, command in quick.items()}


def main(work, names):
    for name in names or INPUTS:
        if not (work / name).exists():
            write_images(work / name / "photos", *INPUTS[name])
        times, quick = time_steps(work / name, work / "cache")
        print_row(f"{INPUTS[name][0]} files, {name}, {cpu_precision()}", "Seconds", "Times the loop's speed")
        for title, seconds in times.items():
            print_row(title, f"{seconds:.1f}", f"{times['The timm loop'] / seconds:.2f}")
        for title, seconds in quick.items():
            print_row(title, f"{seconds:.2f}", "")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), sys.argv[2:])
