import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import timm
import torch
from huggingface_hub import constants
from safetensors.torch import save_file

import vx
from vx.inference import pretrained
from vx.inference.weights import copy_weights

NAME = "test_resnet.r160_in1k"


@pytest.fixture
def hub(monkeypatch):
    """Points the hub's client at a port on loopback, with an empty cache."""

    def point_at(port):
        address = f"http://127.0.0.1:{port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(Path("hub").absolute()))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    return point_at


def test_cached_weights_need_no_network_and_a_silent_hub_is_given_up_on(hub, monkeypatch):
    monkeypatch.setattr(pretrained, "TIMEOUT", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hub(silent.getsockname()[1])
        with pytest.raises(vx.UserError, match="timed out"):
            vx.hub_weights(NAME)
        silent.accept()[0].close()
        repository, weights = Path(f"hub/models--timm--{NAME}"), copy_weights(timm.create_model(NAME))
        for folder in ("refs", "snapshots/abc"):
            (repository / folder).mkdir(parents=True)
        (repository / "refs/main").write_text("abc")
        save_file(weights, repository / "snapshots/abc/model.safetensors")
        assert torch.equal(vx.hub_weights(NAME)["bn1.weight"], weights["bn1.weight"])
        silent.setblocking(False)
        with pytest.raises(BlockingIOError):
            silent.accept()


def test_a_gated_model_says_to_log_in(hub):
    class Gated(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(401)
            self.send_header("X-Error-Code", "GatedRepo")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Gated) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        hub(server.server_port)
        with pytest.raises(vx.UserError, match="log in"):
            vx.hub_weights(NAME)


@pytest.mark.parametrize(
    ("name", "size"),
    [("levit_128s", 224), ("repvit_m0_9", 64), ("eva02_tiny_patch14_224", 56), ("test_vit", 32)],
)
def test_a_file_loads_through_timms_own_loader(name, size):
    weights = copy_weights(timm.create_model(name))
    save_file(weights, "model.safetensors")
    model = vx.models.load("timm")(2, size, architecture=name, pretrained=Path("model.safetensors"))
    model.load_pretrained()
    key, value = [item for item in model.backbone.state_dict().items() if item[1].ndim > 1][-1]
    assert torch.equal(value, weights[key])


def test_a_file_of_another_network_is_refused():
    save_file(copy_weights(timm.create_model("resnet10t")), "model.safetensors")
    with pytest.raises(vx.UserError, match="don't fit"):
        vx.hub_weights("resnet14t", Path("model.safetensors"))
    weights = copy_weights(timm.create_model(NAME))
    save_file({key: value for key, value in weights.items() if "layer2" not in key}, "model.safetensors")
    with pytest.raises(vx.UserError, match="missing: layer2"):
        vx.hub_weights(NAME, Path("model.safetensors"))
