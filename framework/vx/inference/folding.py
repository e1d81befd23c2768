"""Rewriting an ONNX graph to do the same in fewer steps. Beside int8 products, each small step shows."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onnx import ModelProto

MOST_VALUES = 2**28  # In a constant that is worked out ahead.


def folded(graph: ModelProto) -> ModelProto:
    """Constant factors go into the weights before them, and each bias into its product."""
    from onnxscript import optimizer, rewriter

    for rule in (
        (_scaled_norm, _norm_with_scale, _are_constant_rows),
        (_scaled_product, _product_with_scale, _are_constant_rows),
        (_biased_product, _as_gemm, _has_fixed_tokens),
    ):
        graph = rewriter.rewrite(graph, [rewriter.pattern.RewriteRule(*rule)])
        graph = optimizer.optimize(graph, input_size_limit=MOST_VALUES, output_size_limit=MOST_VALUES)
    return graph


def _scaled_norm(op: Any, x: Any, gain: Any, bias: Any, factor: Any) -> Any:
    return op.Mul(op.LayerNormalization(x, gain, bias, axis=-1, _outputs=["norm"]), factor)


def _norm_with_scale(op: Any, x: Any, gain: Any, bias: Any, factor: Any, norm: Any) -> Any:
    return op.LayerNormalization(x, op.Mul(gain, factor), op.Mul(bias, factor), **norm.producer().attributes)


def _biased_product(op: Any, x: Any, weight: Any, bias: Any) -> Any:
    return op.Add(op.MatMul(x, weight), bias)


def _scaled_product(op: Any, x: Any, weight: Any, bias: Any, factor: Any) -> Any:
    return op.Mul(_biased_product(op, x, weight, bias), factor)


def _product_with_scale(op: Any, x: Any, weight: Any, bias: Any, factor: Any) -> Any:
    return _biased_product(op, x, op.Mul(weight, factor), op.Mul(bias, factor))


def _as_gemm(op: Any, x: Any, weight: Any, bias: Any) -> Any:
    rows = op.Reshape(x, op.Constant(value_ints=[-1, weight.shape[0]]))
    return op.Reshape(op.Gemm(rows, weight, bias), op.Constant(value_ints=[-1, x.shape[1], weight.shape[1]]))


def _are_constant_rows(_: Any, bias: Any, factor: Any, **others: Any) -> bool:
    return all(each.const_value is not None and len(each.shape) == 1 for each in (bias, factor))


def _has_fixed_tokens(_: Any, x: Any, weight: Any, bias: Any) -> bool:
    is_layer = weight.const_value is not None and bias.const_value is not None and len(bias.shape) == 1
    return is_layer and x.shape is not None and len(x.shape) == 3 and isinstance(x.shape[1], int)
