import re
from dataclasses import replace
from pathlib import Path

import vx

CLASSES = (
    *("Bread", "Dairy product", "Dessert", "Egg", "Fried food", "Meat"),
    *("Noodles/Pasta", "Rice", "Seafood", "Soup", "Vegetable/Fruit"),
)
ADDRESS = "https://www.epfl.ch/labs/mmspg/downloads/food-image-datasets/"
STRAY = "11"


def food11(*, root: Path | None = None, answers: Path | None = None) -> vx.Dataset:
    """Food-11: photographs of 11 kinds of food, which you download yourself.

    By Singla, Yuan and Ebrahimi (EPFL, 2016), for research use. Reads the original flat CLASS_N.jpg files,
    folders named after the classes, and the layout of the NTU course, whose `testing` has no labels.

    root: The dataset's folder. The default is food-11 in VX_DATA.
    answers: A CSV file of the unlabelled images' classes. It only measures pseudo-labels.
    """
    root = root or vx.data_dir() / "food-11"
    if not root.is_dir():
        raise vx.UserError(
            f"Food-11 isn't in {root}, and its terms don't let vx fetch it. Get it from {ADDRESS} and "
            "unpack it there, or set dataset.root.\nTo try vx offline: vx run quickstart"
        )
    dataset = vx.read_folder(root, classes=CLASSES, label_of=label_of)
    dataset.aliases[STRAY] = ""
    for number, name in enumerate(CLASSES):
        spellings = (str(number), f"{number:02}", name.replace("/", "-"), name.replace("/", "_"))
        dataset.aliases |= {spelling: name for spelling in spellings if spelling != name}
    for samples in dataset.parts().values():
        if stray := sum(sample.label == STRAY for sample in samples):
            samples[:] = [sample for sample in samples if sample.label != STRAY]
            dataset.notes.append(f"Left out {stray} images in a stray folder {STRAY}, which is no class.")
    if answers:
        truth = vx.read_labels(answers, dataset.unlabeled)
        dataset.unlabeled = [
            replace(s, label=class_name(truth[s])) if s in truth else s for s in dataset.unlabeled
        ]
    return dataset


def label_of(parts: tuple[str, ...]) -> str | None:
    if len(parts) > 1:
        return class_name(parts[0])
    flat = re.match(r"(\d+)_\d+", parts[0])
    return class_name(flat[1]) if flat else None


def class_name(text: str) -> str:
    """The class of a number, or of a name in any spelling that a folder allows."""
    if text.isdecimal() and int(text) < len(CLASSES):
        return CLASSES[int(text)]
    return next((name for name in CLASSES if letters(name) == letters(text)), text)


def letters(text: str) -> str:
    return re.sub("[^a-z]", "", text.lower()).removesuffix("s")
