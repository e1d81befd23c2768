"""A model as an ONNX graph. Backbone and decision are traced apart, so that only the first is quantised."""

import logging
import warnings
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from vx.errors import UserError
from vx.inference.converting import smooth_patches
from vx.inference.decision import Decision
from vx.inference.model import Model
from vx.inference.runtime import import_onnxruntime

if TYPE_CHECKING:
    from onnx import ModelProto

OPSET = 20  # The first with GELU as one step.
OUTPUTS = ("probabilities", "features", "answer", "unknown")


def require_onnx() -> None:
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise UserError("ONNX needs vx's onnx extra: pip install onnx onnxruntime onnxscript")
    import_onnxruntime()  # First, in case the exporter imports it.


def backbone_graph(model: Model, size: int) -> ModelProto:
    """`images` from 0 to 1 -> `features`."""
    return _trace(_Traced(model.features, model), smooth_patches(2, size), "images", ["features"])


def with_decision(backbone: ModelProto, decision: Decision, width: int) -> ModelProto:
    """`images` -> OUTPUTS."""
    from onnx import compose

    names = [name for name in OUTPUTS if name != "features"]
    rest = _trace(_Traced(lambda x: verdicts(decision, x)), torch.ones(2, width), "encoded", names)
    rest = compose.add_prefix(rest, "decision.", rename_inputs=False, rename_outputs=False)
    whole = compose.merge_models(backbone, rest, [("features", "encoded")])
    outputs = {output.name: output for output in (*backbone.graph.output, *rest.graph.output)}
    del whole.graph.output[:]
    whole.graph.output.extend(outputs[name] for name in OUTPUTS)
    return whole


def verdicts(decision: Decision, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The calibrated probabilities, the best guesses, and whether each image is unknown."""
    probabilities = decision.probabilities(decision.head(features))
    novelty = decision.novelty(features) if decision.novelty else torch.zeros_like(features[:, 0])
    return probabilities, decision.decide(probabilities)[0], novelty > 1


class _Traced(nn.Module):
    def __init__(self, function: Callable[[Tensor], Any], model: Model | None = None) -> None:
        super().__init__()
        self.function, self.model = function, model

    def forward(self, inputs: Tensor) -> Any:
        return self.function(inputs)


def _trace(module: nn.Module, example: Tensor, input_name: str, output_names: Sequence[str]) -> ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            (example,),
            input_names=[input_name],
            output_names=output_names,
            dynamic_shapes=({0: "batch"},),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program
    graph: ModelProto = program.model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # Stack traces, with paths of this computer.
    return graph
