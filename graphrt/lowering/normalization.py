"""Finds layer norms and RMS norms that are spelled out in reductions and arithmetic."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from graphrt.ir.float_mode import are_normal
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.values import Array
from graphrt.lowering.fusions import Group, fusion
from graphrt.lowering.polynomials import EXPANDED, Polynomial, downstream, expand, is_close
from graphrt.lowering.primitives import Normalize
from graphrt.optimizers import pat
from graphrt.optimizers.item import Item
from graphrt.optimizers.op_classes import ADD, BATCH_NORM
from graphrt.optimizers.patterns import Node
from graphrt.records import NamedTuple

_SQUARED_DEVIATION = {"xx": 1.0, "mx": -2.0, "mm": 1.0}


class _Moments(NamedTuple):
    """The variance of `x` over its last `axes` about `mean`, or about zero, computed by `ops`."""

    x: Tensor
    mean: Tensor | None
    axes: int
    ops: list[Operation]


def _averaged_axes(op: Operation) -> int | None:
    """How many last axes `op` reduces and keeps, if it is a Mean that does just that."""
    if op.type != "Mean" or not op.attrs["keep_dims"]:
        return None
    rank, listed = op.inputs[0].shape.rank, op.inputs[1].known.value
    if not rank or listed is None or listed.ndim > 1 or not 0 < listed.size <= rank:
        return None
    axes = sorted(axis + rank if axis < 0 else axis for axis in listed.reshape(-1).tolist())
    return len(axes) if axes == list(range(rank - len(axes), rank)) else None


def _scalar(tensor: Tensor) -> float | None:
    value = tensor.known.value if tensor.shape.size == 1 else None
    return None if value is None or value.ndim > 1 else value.item()


def _origin(tensor: Tensor) -> Tensor:
    while tensor.op.traits.passes_on:
        tensor = tensor.op.inputs[tensor.index]
    return tensor


def _match_mean_square(variance: Tensor) -> _Moments | None:
    axes = _averaged_axes(variance.op)
    square = variance.op.inputs[0] if axes else variance
    if not axes or square.op.traits.formula is None:
        return None
    difference = square.op if square.op.type == "SquaredDifference" else square.op.inputs[0].op
    x, mean, symbols, wanted = square.op.inputs[0], None, {square.op.inputs[0]: "x"}, {"xx": 1.0}
    if difference.type in ("Sub", "SquaredDifference"):
        center = _origin(difference.inputs[1])
        is_mean = _averaged_axes(center.op) == axes
        if is_mean and center.op.inputs[0] is difference.inputs[0]:
            x, mean, wanted = difference.inputs[0], center, _SQUARED_DEVIATION
            symbols = {x: "x", mean: "m"}
    found = expand(square, symbols)
    if not (found and is_close(found.polynomial, wanted, 0, tolerance=0)):
        return None
    return _Moments(x, mean, axes, [variance.op, *found.ops, *([] if mean is None else [mean.op])])


def _match_variance(variance: Tensor) -> _Moments | None:
    """Keras takes off the square of the deviations' own mean, which is zero but for rounding."""
    bound = variance.op
    if bound.type != "Maximum" or _scalar(bound.inputs[1]) != 0:
        return _match_mean_square(variance)
    difference = bound.inputs[0].op
    if difference.type != "Sub" or (square := difference.inputs[1].op).type != "Square":
        return None
    moments, drift = _match_mean_square(difference.inputs[0]), square.inputs[0].op
    if moments is None or moments.mean is None or _averaged_axes(drift) != moments.axes:
        return None
    found = expand(drift.inputs[0], {moments.x: "x", moments.mean: "m"})
    if not (found and is_close(found.polynomial, {"x": 1.0, "m": -1.0}, 0, tolerance=0)):
        return None
    return moments._replace(ops=[*moments.ops, *found.ops, drift, square, difference, bound])


def _scale_and_offset(polynomial: Polynomial, moments: _Moments, r: str) -> list[Array] | None:
    """For (x - mean) * r * scale + offset, the two constants in the shape of the last axes."""
    dims = moments.x.shape[-moments.axes :].concrete
    scale, offset = polynomial.get(f"{r}x"), polynomial.get("", np.array(-0.0))
    mean_term = "".join(sorted(f"m{r}"))
    wanted = {f"{r}x"} if moments.mean is None else {f"{r}x", mean_term}
    if dims is None or scale is None or polynomial.keys() - {""} != wanted:
        return None
    if mean_term in wanted and not np.array_equal(polynomial[mean_term], -scale):
        return None
    dtype = moments.x.dtype.numpy
    if not (are_normal(scale, dtype) and are_normal(offset, dtype)):
        return None
    shape = (1,) * (len(moments.x.shape) - len(dims)) + dims
    try:
        return [np.broadcast_to(c.astype(dtype), shape).reshape(dims) for c in (scale, offset)]
    except ValueError:  # a constant varies along the other axes
        return None


_VARIANCE = pat.any("variance", where=lambda tensor: tensor.dtype in EXPANDED)
_EPSILON = pat.const("epsilon", where=lambda value: value.size == 1 and value.ndim <= 1)


@fusion(pat.op(("Rsqrt", "Sqrt"), pat.op(ADD, _VARIANCE, _EPSILON), bind="root"))
def layer_norm(item: Item, root: Node, variance: Tensor, epsilon: Array) -> Iterator[Group]:
    """What follows the root is multiplied out, since each library orders it in its own way."""
    if (moments := _match_variance(variance)) is None:
        return
    symbols = {moments.x: "x", root.outputs[0]: "r"}
    if moments.mean is not None:
        symbols[moments.mean] = "m"
    operation = "rms_norm" if moments.mean is None else "layer_norm"
    for last in reversed(list(downstream(root.outputs[0]))):
        found = expand(last.outputs[0], symbols)
        inverse = "r" if root.type == "Rsqrt" else "R"
        constants = found and _scale_and_offset(found.polynomial, moments, inverse)
        if found and constants and item.budget.take(sum(array.nbytes for array in constants)):
            primitive = Normalize(
                operation, variance.dtype, constants[0], constants[1], epsilon.item()
            )
            yield Group(primitive, [moments.x], last.outputs[0], [*moments.ops, *found.ops])


def _is_filled_with(tensor: Tensor, number: float) -> bool:
    if tensor.op.type == "Fill":
        return tensor.shape.rank == 1 and _scalar(tensor.op.inputs[1]) == number
    value = tensor.known.value
    return value is not None and value.ndim == 1 and bool((value == number).all())


_ONES = pat.any("scale", where=lambda tensor: _is_filled_with(tensor, 1))
_ZEROS = pat.any("offset", where=lambda tensor: _is_filled_with(tensor, 0))
_VECTOR = pat.any(where=lambda tensor: tensor.shape.rank == 1)
_TRAINING = {"is_training": True, "exponential_avg_factor": 1.0, "data_format": "NCHW"}


@fusion(pat.op(BATCH_NORM, pat.any("x"), _ONES, _ZEROS, _VECTOR, _VECTOR, bind="norm", **_TRAINING))
def batch_of_one(
    item: Item, norm: Node, x: Tensor, scale: Tensor, offset: Tensor
) -> Iterator[Group]:
    """Keras 2 has a batch norm in training mode do its layer norms, with a channel for each row."""
    dims = x.shape[2:].concrete
    is_one_batch = x.shape.rank == 4 and x.shape[0] == 1 and dims and 0 not in dims
    if dims and is_one_batch and item.budget.take(2 * math.prod(dims) * 4):
        ones, zeros = np.ones(dims, np.float32), np.zeros(dims, np.float32)
        yield Group(Normalize("layer_norm", x.dtype, ones, zeros, norm.epsilon), [x, scale, offset])
