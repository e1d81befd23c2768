"""The main road with the real default weights. Its commands run in processes that may reach the hub."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

from helpers import read_csv, scene, shell, start

pytestmark = pytest.mark.xdist_group("real")  # They share one trained model.

FETCH = "import vx; vx.hub_weights(vx.check('default')['model']['architecture'])"
DIGITS, POOL, NEW = (0, 3, 4), 54, 21


@pytest.fixture(scope="module")
def home(tmp_path_factory, online):
    """A folder in which digits were suggested, labelled and trained on, and a way to run vx there."""
    folder = tmp_path_factory.mktemp("real")
    environment = online | {"VX_CACHE": str(folder / "cache"), "VX_DEVICE": "cpu", "OMP_NUM_THREADS": "1"}
    fetched = subprocess.run([sys.executable, "-c", FETCH], env=environment, capture_output=True, text=True)
    if "Couldn't get the pretrained weights" in fetched.stderr:
        pytest.skip("The Hugging Face hub can't be reached, and the default weights aren't cached")

    def vx(*arguments):
        outcome = shell(*arguments, env=environment, cwd=folder)
        assert outcome.code == 0, outcome.err
        return outcome.out

    images, labels = load_digits(return_X_y=True)
    for number, row in enumerate(np.flatnonzero(np.isin(labels, DIGITS))[::4][: POOL + NEW]):
        path = folder / (
            f"pool/{labels[row]}_{number}.png" if number < POOL else f"new/{labels[row]}/{number}.png"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((255 - 15 * images[row].reshape(8, 8)).astype(np.uint8)).save(path)
    vx("suggest", "pool", "--count", 15)
    rows = [f"{row['file']},{row['file'][0]}\n" for row in read_csv(folder / "labels.csv")]
    (folder / "labels.csv").write_text("file,label\n" + "".join(rows))
    vx("init", "pool", "--labels", "labels.csv")
    vx("run", "recipe.toml", "--out", "run")
    return folder, vx, environment


def test_fifteen_suggested_labels_give_a_good_model_and_an_honest_estimate(home):
    folder, vx, _ = home
    found, result = (
        json.loads(vx("evaluate", "run", "new", "--json")),
        json.loads((folder / "run/result.json").read_text()),
    )
    assert found["accuracy"] >= 0.9 and found["rejected"] <= 0.1
    assert result["cross_validation"]["interval"][0] < found["accuracy"]
    assert "The head chose" in (folder / "run/report.html").read_text(encoding="utf-8")


def test_strangers_are_unknown_in_predict_and_in_onnx(home):
    onnxruntime = pytest.importorskip("onnxruntime")
    folder, vx, _ = home
    strangers = [folder / f"{seed}.png" for seed in range(2)]
    for seed, path in enumerate(strangers):
        scene(seed).save(path)
    digits = [next((folder / "new" / str(digit)).iterdir()) for digit in DIGITS]
    answers = [json.loads(line) for line in vx("predict", "run", *digits, *strangers, "--json").splitlines()]
    assert [answer["label"] for answer in answers[-2:]] == ["unknown"] * 2

    vx("export", "run")
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    size = int(session.get_modelmeta().custom_metadata_map["image_size"])
    squares = [
        Image.open(Path(a["file"])).convert("RGB").resize((size, size), Image.Resampling.BICUBIC)
        for a in answers
    ]
    images = np.stack(squares).transpose(0, 3, 1, 2).astype(np.float32) / 255
    chances, guesses, unknown = session.run(["probabilities", "answer", "unknown"], {"images": images})
    labels = [
        "unknown" if is_unknown else str(DIGITS[n]) for n, is_unknown in zip(guesses, unknown, strict=True)
    ]
    assert labels == [answer["label"] for answer in answers]
    # The graph is float32, and `predict` may use bfloat16.
    assert chances.max(1) == pytest.approx([answer["confidence"] for answer in answers], abs=0.05)


def test_from_the_first_label_to_a_trained_model_in_the_browser(home, browser):
    folder, vx, environment = home
    arguments = ("label", "pool", "--labels", "app.csv", "--no-browser", "--port", 0)
    with start(*arguments, env=environment, cwd=folder) as process, browser.new_page() as page:
        try:
            page.goto(process.stdout.readline().strip())
            for count in range(1, 13):
                page.keyboard.type(f"/{page.get_attribute('#viewer img', 'alt')[0]}\n")
                page.wait_for_selector(f"#summary:has-text('{count} of')")
            page.wait_for_selector("#accept")
            page.keyboard.type("[\n")
            page.wait_for_selector("#trained", timeout=200_000)
            with page.expect_popup() as opened:
                page.click("#report")
            assert "Estimated accuracy" in opened.value.inner_text("#score")
            run = page.inner_text("#command").split()[2]
        finally:
            process.terminate()
    assert process.returncode == 0 and json.loads(vx("evaluate", run, "new", "--json"))["accuracy"] >= 0.8
