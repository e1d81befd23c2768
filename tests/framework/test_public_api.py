"""A name here is a promise to users. Changing one needs a line in the changelog."""

import inspect
import re

import pytest

import vx
from helpers import REPOSITORY
from vx.cli import cli

FOR_USERS = {
    "audit": "target set labels model check_labels out layout label_column groups tags device",
    "check": "recipe set",
    "compare": "recipes set seeds vary without_unlabeled out metric device",
    "embed": "run paths out precision device",
    "evaluate": "run folder labels layout label_column groups device",
    "explain": "run images out device",
    "export": "run out int8 device",
    "init": "folder labels unlabeled out pretrained minutes small normal recall layout label_column groups "
    "tags device",
    "label": "folder labels port browser model layout label_column groups tags device",
    "load": "run device precision",
    "preview": "recipe set stage out device",
    "report": "run out",
    "run": "recipe set out resume device",
    "suggest": "folder count labels out model seed layout label_column tags device",
}
RESULTS = "Classifier ImageClassifier Prediction Run UserError"
FOR_PLUGINS = """
    datasets models losses strategies loss testing did_you_mean Count Fraction NonNegative Positive
    Dataset Sample data_dir download download_failed from_arrays read_folder read_labels
    Model hub_weights load_weights read_weights
    Strategy HeadStrategy Task Epoch Images Stream Batch Augment Accuracy Knn
    optimizers augmentations loggers Momentum Augmentation Logger Layer Trained
    SelfSupervised SemiSupervised mlp Mixing PatchReader
    Averaged fit_blend fit_linear gather nearest in_float32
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


@pytest.mark.parametrize("name", FOR_USERS)
def test_a_wrong_argument_is_a_user_error_that_says_what_is_expected(name):
    function = getattr(vx, name)
    parameters = inspect.signature(function).parameters
    needed = {key: 1 if key == "count" else "x" for key, p in parameters.items() if p.default is p.empty}
    for key in parameters:
        with pytest.raises(vx.UserError, match=f"`{key}` should be"):
            function(**needed | {key: object()})
    with pytest.raises(vx.UserError, match="has no argument 'outt'"):
        function(**needed, outt=1)
    with pytest.raises(vx.UserError, match="missing a required argument"):
        function()


def test_every_public_function_and_class_has_a_docstring():
    assert not [n for n in vx.__all__ if inspect.isroutine(each := getattr(vx, n)) and not each.__doc__]
    for name in RESULTS.split():
        methods = inspect.getmembers(getattr(vx, name), inspect.isfunction)
        assert not [key for key, each in methods if not key.startswith("_") and not inspect.getdoc(each)], (
            name
        )
