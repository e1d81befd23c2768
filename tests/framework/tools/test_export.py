import json
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image
from safetensors.torch import load_file

import vx
from helpers import cli, tiny_recipe, weights_of


def test_onnx_answers_as_predict_does_from_its_metadata_alone(trained, photos):
    onnxruntime = pytest.importorskip("onnxruntime")
    outcome = cli("export", trained.folder, "--out", "out/model.onnx")
    assert outcome.code == 0 and [path.name for path in Path("out").iterdir()] == ["model.onnx"]
    session = onnxruntime.InferenceSession("out/model.onnx")
    metadata = session.get_modelmeta().custom_metadata_map
    size, classes = int(metadata["image_size"]), json.loads(metadata["classes"])
    answers = vx.load(trained).predict(photos)
    squares = [Image.open(a.file).resize((size, size), Image.Resampling.BICUBIC) for a in answers]
    images = np.stack(squares).transpose(0, 3, 1, 2).astype(np.float32) / 255
    (probabilities,) = session.run(["probabilities"], {"images": images})
    assert [classes[i] for i in probabilities.argmax(1)] == [a.label for a in answers]
    assert probabilities.max(1) == pytest.approx([a.confidence for a in answers], abs=1e-4)


def test_a_graph_that_answers_differently_isnt_written(encoder, monkeypatch):
    onnxruntime = pytest.importorskip("onnxruntime")
    run = onnxruntime.InferenceSession.run
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", lambda *a: [x + 0.1 for x in run(*a)])
    with pytest.raises(RuntimeError, match="differ"):
        vx.export(encoder)
    assert not Path("model.onnx").exists()


def test_a_backbone_loads_strictly_in_torchvision_and_timm(photos):
    run = vx.run(tiny_recipe(photos, "linear_probe", model="resnet"))
    network = torchvision.models.resnet18()
    network.fc = torch.nn.Identity()
    network.load_state_dict(torch.load(vx.export(run, "backbone.pth"), weights_only=True))
    timm.create_model("resnet18", num_classes=0).load_state_dict(
        load_file(vx.export(run, "backbone.safetensors"))
    )
    assert torch.equal(network.conv1.weight, weights_of(run)["backbone.conv1.weight"])
    with pytest.raises(vx.UserError, match="isn't the unedited output"):
        vx.export(run, run.folder / "model.safetensors")


def test_a_model_too_large_for_onnx_is_refused_at_once(trained, monkeypatch):
    monkeypatch.setattr("vx.tools.export.MAX_ONNX_BYTES", 1000)
    with pytest.raises(vx.UserError, match="the limit for one ONNX file"):
        vx.export(trained)
