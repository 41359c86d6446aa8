"""Evaluates one op's reference, holding its shape rule to the result."""

from typing import Any

import numpy as np

from graphrt import Graph, Operation, ops
from graphrt.ir.dtypes import as_dtype
from graphrt.ir.evaluate import apply_shape_rule, evaluate_op
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape


def _as_array(value: Any) -> np.ndarray:
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    if isinstance(value, bytes):
        return np.array(value, object)
    array = np.array(value)
    return array.astype(np.float32 if array.dtype.kind == "f" else np.int32)


def _node(op_type: str, inputs: list[Known], attrs: dict[str, Any]) -> Operation:
    with Graph() as graph:
        getattr(ops, op_type)(*(ops.Placeholder(k.dtype, k.shape) for k in inputs), **attrs)
    return list(graph.operations)[-1]


def run(op_type: str, *inputs: Any, **attrs: Any) -> Any:
    """The output, or a list of several. Python numbers are float32 or int32."""
    values = [_as_array(value).view() for value in inputs]
    for value in values:
        value.flags.writeable = False
    unknown = [Known(as_dtype(value.dtype)) for value in values]
    node = _node(op_type, unknown, attrs)
    results = evaluate_op(node, values)
    ranks = [Known(as_dtype(value.dtype), Shape.of_rank(value.ndim)) for value in values]
    for known in (unknown, ranks, [Known.of(value) for value in values]):
        for said, result in zip(apply_shape_rule(node, known), results, strict=True):
            assert said.shape.is_compatible_with(result.shape)
    return results[0] if len(results) == 1 else results


def inferred(op_type: str, *shapes: list[int | None] | None, **attrs: Any) -> Shape:
    """The first output's shape, for float32 inputs of `shapes`."""
    inputs = [Known(as_dtype("float32"), Shape(shape)) for shape in shapes]
    return _node(op_type, inputs, attrs).outputs[0].shape


def normal(*shape: int, dtype: Any = np.float64, seed: int = 0) -> np.ndarray:
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)


def slope(function: Any, at: np.ndarray, direction: np.ndarray, step: float = 1e-2) -> float:
    """The derivative of a scalar function along `direction`, by central differences."""
    return float(function(at + step * direction) - function(at - step * direction)) / (2 * step)
