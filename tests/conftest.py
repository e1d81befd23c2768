import json
import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import torch

import vx
from helpers import tiny_recipe, write_photos
from vx.components.registry import REGISTRIES

# The tests run side by side, in processes that inherit all this.
ONLINE = json.loads(os.environ.setdefault("VX_TESTS_STARTED_IN", json.dumps(dict(os.environ))))
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
torch.set_num_threads(1)  # Also with `-n 0`, where it is loaded by now.
# The hub's client reads these as it is imported. No test may find pretrained weights in this process.
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(Path(__file__).with_name("no-hub-cache")))
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Some tests import ONNX Runtime themselves.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    os.environ.update(VX_CACHE=str(home / "cache"), VX_DATA=str(home / "data"))
    os.environ["VX_DEVICE"] = "cpu"  # Only there do runs repeat exactly. test_real_gpu.py names its devices.


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VX_CACHE", str(tmp_path / ".cache"))
    monkeypatch.setenv("VX_DATA", str(tmp_path / ".data"))
    for registry in REGISTRIES.values():
        monkeypatch.setattr(registry, "_registered", {})


@pytest.fixture(scope="session")
def online():
    """The environment that the tests were started in, for a process that may reach the hub."""
    return ONLINE


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Three classes of 20 images. Don't change them."""
    return write_photos(tmp_path_factory.mktemp("photos"), 20)


@pytest.fixture(scope="session")
def trained(photos, tmp_path_factory):
    """A finished run of three stages. Don't change it."""
    self_training = {"name": "self_training", "gate": 0, "threshold": 0.4, "every": 2}
    stages = ("simclr", {"strategy": "supervised", "min_steps": 8}, {"strategy": self_training})
    recipe = tiny_recipe(photos, *stages)
    return vx.run(recipe, {"split.labels_per_class": 4}, out=tmp_path_factory.mktemp("runs") / "trained")


@pytest.fixture(scope="session")
def encoder(photos, tmp_path_factory):
    """A finished SimCLR run. Don't change it."""
    stage = {
        "strategy": {"name": "simclr", "neighbours": 200},
        "augment": {"jitter_chance": 0, "grayscale": 0},
    }
    return vx.run(tiny_recipe(photos, stage), out=tmp_path_factory.mktemp("runs") / "encoder")


@pytest.fixture
def server(tmp_path):
    """The address of a server on loopback, and the folder that it serves."""

    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    folder = tmp_path / "served"
    folder.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder)) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}", folder
        running.shutdown()


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium isn't installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_page(browser):
    """Opens a file in Chromium. The test fails if the page has an error or asks for anything else."""
    faults, contexts = [], []

    def open_file(path, **options):
        contexts.append(browser.new_context(**options))
        page, address = contexts[-1].new_page(), path.absolute().as_uri()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda r: r.url == address or r.url.startswith("blob:") or faults.append(r.url))
        page.goto(address)
        return page

    yield open_file
    for context in contexts:
        context.close()
    assert not faults
