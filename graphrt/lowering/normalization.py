"""Finds layer norms and RMS norms that are spelled out in reductions and arithmetic."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from graphrt.ir import deadline, dtypes
from graphrt.ir.float_mode import are_normal
from graphrt.ir.nodes import Operation, Tensor
from graphrt.ir.op_types import ADD, BATCH_NORM
from graphrt.ir.values import Array
from graphrt.lowering.fuse import fuse
from graphrt.lowering.polynomials import (
    PASSING_ON,
    Polynomial,
    downstream,
    expand,
    is_close,
)
from graphrt.optimizers.item import Item
from graphrt.optimizers.pipeline import Pass

_SQUARED_DEVIATION = {"xx": 1.0, "mx": -2.0, "mm": 1.0}


class FuseNormalizations(Pass):
    """Makes one kernel of each normalization over a float32 tensor's last axes."""

    name = "fuse_normalizations"
    portable = False

    def run(self, item: Item) -> bool:
        changed = False
        for op in deadline.checking(item.graph):
            if op.type in ("Rsqrt", "Sqrt") and op.outputs[0].dtype is dtypes.float32:
                changed |= _fuse_layer_norm(item, op)
            elif op.type in BATCH_NORM and op.outputs[0].dtype is dtypes.float32:
                changed |= _fuse_batch_of_one(item, op)
        return changed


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
    while tensor.op.type in PASSING_ON:
        tensor = tensor.op.inputs[0]
    return tensor


def _match_mean_square(variance: Tensor) -> _Moments | None:
    axes = _averaged_axes(variance.op)
    square = variance.op.inputs[0] if axes else variance
    if not axes or square.op.type not in ("Square", "SquaredDifference", "Mul", "Pow"):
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
    if not (found and is_close(found.polynomial, wanted, 0)):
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
    if not (found and is_close(found.polynomial, {"x": 1.0, "m": -1.0}, 0)):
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
    if not (are_normal(scale, np.float32) and are_normal(offset, np.float32)):
        return None
    shape = (1,) * (len(moments.x.shape) - len(dims)) + dims
    try:
        return [np.broadcast_to(c.astype(np.float32), shape).reshape(dims) for c in (scale, offset)]
    except ValueError:  # a constant varies along the other axes
        return None


def _fuse_layer_norm(item: Item, root: Operation) -> bool:
    total = root.inputs[0].op
    if total.type not in ADD:
        return False
    variance, guard = sorted(total.inputs, key=lambda tensor: tensor.known.constant is not None)
    epsilon, moments = _scalar(guard), _match_variance(variance)
    if epsilon is None or moments is None:
        return False
    symbols = {moments.x: "x", root.outputs[0]: "r"}
    if moments.mean is not None:
        symbols[moments.mean] = "m"
    for last in reversed(list(downstream(root.outputs[0]))):
        found = expand(last.outputs[0], symbols)
        inverse = "r" if root.type == "Rsqrt" else "R"
        constants = found and _scale_and_offset(found.polynomial, moments, inverse)
        if (
            found
            and constants
            and item.budget.take(sum(constant.nbytes for constant in constants))
            and fuse(
                item,
                [*moments.ops, total, root, *found.ops],
                "layer_norm",
                inputs=[moments.x],
                outputs=last.outputs,
                _scale=constants[0],
                _offset=constants[1],
                _epsilon=epsilon,
                _is_centered=moments.mean is not None,
            )
        ):
            return True
    return False


def _is_filled_with(tensor: Tensor, number: float) -> bool:
    if tensor.op.type == "Fill":
        return tensor.shape.rank == 1 and _scalar(tensor.op.inputs[1]) == number
    value = tensor.known.value
    return value is not None and value.ndim == 1 and bool((value == number).all())


def _fuse_batch_of_one(item: Item, op: Operation) -> bool:
    """Keras 2 has a batch norm in training mode do its layer norms, with a channel for each row."""
    attrs, (x, scale, offset, *moments) = op.attrs, op.inputs
    is_plain = attrs["is_training"] and attrs["exponential_avg_factor"] == 1
    dims = x.shape[2:].concrete
    if not (is_plain and attrs["data_format"] == "NCHW" and x.shape.rank == 4 and dims):
        return False
    if x.shape[0] != 1 or 0 in dims or any(tensor.shape.rank != 1 for tensor in moments):
        return False
    if not (_is_filled_with(scale, 1) and _is_filled_with(offset, 0)):
        return False
    if not item.budget.take(2 * math.prod(dims) * x.dtype.itemsize):
        return False
    constants: dict[str, Any] = {
        "_scale": np.ones(dims, np.float32),
        "_offset": np.zeros(dims, np.float32),
    }
    constants |= {"_epsilon": attrs["epsilon"], "_is_centered": True}
    inputs, outputs = [x, scale, offset], op.outputs[:1]
    return fuse(item, [op], "layer_norm", inputs=inputs, outputs=outputs, **constants) is not None
