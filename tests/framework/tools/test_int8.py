import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from timm.layers import LayerScale
from timm.models import VisionTransformer

import vx
from helpers import cli, scene, tiny_recipe, write_photos
from vx.inference import quantising
from vx.inference.exported import as_input
from vx.inference.folding import folded
from vx.inference.graph import backbone_graph

onnxruntime = pytest.importorskip("onnxruntime")


def test_int8_is_smaller_answers_alike_and_keeps_the_threshold_and_unknown():
    photos = write_photos("photos", 30)
    recipe = tiny_recipe(photos, {"strategy": "supervised", "min_steps": 8}, delivery={"normal": "red"})
    run = vx.run(recipe, {"model.width": 16})
    outcome = cli("export", run.folder, "--int8")
    assert all(words in outcome.err for words in ("validation images", "accuracy goes from", "ms an image"))
    assert "sensitivity goes from" in outcome.err
    weights = sum(tensor.nbytes for tensor in vx.load(run).model.state_dict().values())
    assert Path("model.onnx").stat().st_size < weights / 2

    images = [*sorted(write_photos("new", 5, start=100).glob("*/*")), np.zeros((9, 9, 3), np.uint8)]
    plain, small = (vx.load(model).predict(images) for model in (run, "model.onnx"))
    assert [a.label for a in small] == [a.label for a in plain] and small[-1].label == "unknown"

    session = onnxruntime.InferenceSession("model.onnx")
    pixels = np.stack([np.asarray(scene(seed, (16, 16))) // (1 + seed) for seed in range(4)])
    together, alone = (session.run(["features"], as_input(batch))[0] for batch in (pixels, pixels[3:]))
    assert together[3] == pytest.approx(alone[0], abs=1e-5)


def test_a_broken_result_is_refused_and_the_images_are_needed(photos, monkeypatch):
    shutil.copytree(photos, "photos")
    run = vx.run(tiny_recipe(Path("photos").absolute(), "linear_probe"))
    calibrate = quantising.quantised_backbone
    monkeypatch.setattr("vx.tools.export.quantised_backbone", lambda model, x: calibrate(model, x // 50))
    with pytest.raises(vx.UserError, match="nothing was written"):
        vx.export(run, int8=True)
    assert not Path("model.onnx").exists()
    with pytest.raises(vx.UserError, match="run's folder"):
        vx.export(shutil.copy(run.folder / "model.safetensors", "copy.safetensors"), int8=True)
    with pytest.raises(vx.UserError, match="an ONNX file"):
        vx.export(run, "backbone.pth", int8=True)


def test_smoothing_evens_out_the_channels_and_changes_no_feature():
    torch.manual_seed(0)
    first, second = torch.nn.Linear(48, 8), torch.nn.Linear(8, 5)
    first.weight.data[0] *= 100
    model = vx.Model(torch.nn.Sequential(torch.nn.Flatten(), first, second), 5, 2)
    pixels = np.random.default_rng(0).integers(0, 256, (20, 4, 4, 3), np.uint8)
    images, inputs = torch.from_numpy(as_input(pixels)["images"]), []
    second.register_forward_hook(lambda _, given, __: inputs.append(given[0].abs().amax(0)))
    before = model.features(images)
    quantising.smooth_outliers(model, pixels)
    assert torch.allclose(model.features(images), before, atol=1e-3)
    assert inputs[-1].max() / inputs[-1].min() < inputs[0].max() / inputs[0].min() / 4


def test_folding_leaves_a_transformer_few_small_steps_and_changes_no_feature():
    torch.manual_seed(0)
    network = VisionTransformer(16, 8, num_classes=0, embed_dim=8, depth=1, num_heads=2)
    network.blocks[0].ls1 = LayerScale(8)
    for parameter in network.parameters():
        parameter.data.normal_(0, 0.5)
    model = vx.Model(network, 8, 2)
    pixels = np.random.default_rng(0).integers(0, 256, (3, 16, 16, 3), np.uint8)
    quantising.smooth_outliers(model, pixels)
    plain = backbone_graph(model, 16)
    before, graph = Counter(node.op_type for node in plain.graph.node), folded(plain)
    after = Counter(node.op_type for node in graph.graph.node)
    assert after["Gemm"] == 4 and after["Mul"] == before["Mul"] - 3
    found = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, as_input(pixels))[0]
    expected = model.features(torch.from_numpy(as_input(pixels)["images"]))
    assert found == pytest.approx(expected.detach().numpy(), abs=1e-4)


def test_a_transformers_first_steps_compute_in_float_but_are_stored_as_bytes():
    torch.manual_seed(0)
    model = vx.Model(VisionTransformer(16, 8, num_classes=0, embed_dim=32, depth=3, num_heads=2), 32, 2)
    pixels = np.random.default_rng(0).integers(0, 256, (8, 16, 16, 3), np.uint8)
    expected = model.features(torch.from_numpy(as_input(pixels)["images"])).detach().numpy()
    graph = quantising.quantised_backbone(model, pixels)
    made_by = {name: node.op_type for node in graph.graph.node for name in node.output}
    steps = [node for node in graph.graph.node if node.op_type in ("Conv", "Gemm")]
    assert [made_by[node.input[1]] for node in steps] == ["Mul"] * 2 + ["DequantizeLinear"] * 11
    assert all(
        tensor.data_type == tensor.INT8 for tensor in graph.graph.initializer if len(tensor.raw_data) > 1000
    )
    found = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, as_input(pixels))[0]
    assert np.linalg.norm(found - expected) < 0.05 * np.linalg.norm(expected)
