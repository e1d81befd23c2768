"""A name here is a promise to users. Changing one needs a line in the changelog."""

import inspect
import re

import vx
from helpers import REPOSITORY
from vx.cli import cli

FOR_USERS = {
    "audit": "target set labels model check_labels out layout label_column groups device",
    "check": "recipe set",
    "compare": "recipes set seeds vary without_unlabeled out metric device",
    "embed": "run paths out precision device",
    "evaluate": "run folder labels layout label_column groups device",
    "export": "run out int8 device",
    "init": "folder labels unlabeled out pretrained minutes small normal recall layout label_column groups "
    "device",
    "label": "folder labels port browser model layout label_column groups device",
    "load": "run device precision",
    "preview": "recipe set stage out device",
    "report": "run out",
    "run": "recipe set out resume device",
    "suggest": "folder count labels out model seed layout label_column device",
}
RESULTS = "Classifier Prediction Run UserError"
FOR_PLUGINS = """
    datasets models losses strategies loss testing did_you_mean Count Fraction NonNegative Positive
    Dataset Sample data_dir download download_failed from_arrays read_folder read_labels
    Model hub_weights load_weights read_weights
    Strategy HeadStrategy Task Epoch Images Stream Batch Augment Accuracy Knn
    optimizers augmentations loggers Momentum Augmentation Logger Layer Trained
    Averaged fit_blend fit_linear gather nearest
"""


def test_the_names():
    assert sorted(vx.__all__) == sorted([*FOR_USERS, *RESULTS.split(), *FOR_PLUGINS.split()])
    assert set(cli.commands) == FOR_USERS.keys() - {"load"} | {"cache", "list", "predict", "show"}


def test_the_arguments():
    assert {
        name: " ".join(inspect.signature(getattr(vx, name)).parameters) for name in FOR_USERS
    } == FOR_USERS


def test_the_manual_mentions_every_name():
    manual = "".join(page.read_text(encoding="utf-8") for page in (REPOSITORY / "docs").glob("*.md"))
    assert set(vx.__all__) <= set(re.findall(r"\bvx\.(\w+)", manual))
