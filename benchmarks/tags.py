"""Tags, through the public calls: VX_DATA=... python benchmarks/tags.py WORK_FOLDER

The posters have their own genres. Each strip is two or three aerial scenes side by side, with their classes
as its tags. Strips for training and for testing are made from different scenes.
"""

import random
import sys
import tempfile
from pathlib import Path
from statistics import fmean, stdev

from PIL import Image

import vx
from domain_sets import Domain, open_domain, write_rows
from domains import suggested, train
from measuring import print_row

STRIPS = {"train": 500, "test": 300}


def make_strips(home):
    aerial, draw = open_domain("aerial", home), random.Random(0)
    for part, count in STRIPS.items():
        (home / part).mkdir(parents=True, exist_ok=True)
        rows = []
        for number in range(count):
            scenes = draw.sample(aerial.rows(part), draw.choice((2, 3)))
            strip = Image.new("RGB", (224 * len(scenes), 224))
            for place, row in enumerate(scenes):
                strip.paste(Image.open(aerial.home / part / row["file"]).resize((224, 224)), (224 * place, 0))
            strip.save(home / part / f"{number}.jpg", quality=92)
            rows.append(
                {"file": f"{number}.jpg", "label": ";".join(sorted({row["label"] for row in scenes}))}
            )
        write_rows(home / f"{part}.csv", rows)
    return Domain("strips", home)


def scores(domain, labels):
    run = train(domain, labels, Path(tempfile.mkdtemp()))
    return vx.evaluate(run, domain.home / "test", labels=domain.home / "test.csv")["tags"]


def main(work):
    posters = open_domain("posters", work)
    found = scores(posters, posters.home / "train.csv")
    dataset = vx.read_folder(posters.home / "train", labels=posters.home / "train.csv")
    sizes = dataset.label_kind().tally(sample.label for sample in dataset.train)
    common = [tag for name, tag in found["per_tag"].items() if sizes[name] >= 20]
    print_row("Posters", "Tags", "mAP", "Chance", "Micro F1, all tags", "Macro F1, all tags")
    means = (fmean(tag[key] for tag in common) for key in ("average_precision", "chance"))
    print_row("", len(common), *(f"{x:.3f}" for x in (*means, found["micro_f1"], found["macro_f1"])))

    strips = make_strips(work / "strips")
    runs = [
        scores(strips, suggested(strips, (50, 50, 50), seed, Path(tempfile.mkdtemp()))) for seed in range(3)
    ]
    print_row("Strips, 150 labels", "mAP", "Micro F1", "Macro F1")
    columns = ([run[key] for run in runs] for key in ("map", "micro_f1", "macro_f1"))
    print_row("", *(f"{fmean(values):.3f} ± {stdev(values):.3f}" for values in columns))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
