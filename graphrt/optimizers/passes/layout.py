"""Turns channels-first ops to channels-last, and moves transposes down until they cancel."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrt import ops
from graphrt.ir import dtypes
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.traits import BROADCAST, SAME, Traits
from graphrt.ir.values import Array
from graphrt.optimizers import pat
from graphrt.optimizers.item import Item
from graphrt.optimizers.op_classes import (
    BATCH_NORM,
    MATMUL,
    PAD,
    REDUCTION,
)
from graphrt.optimizers.passes.facts import (
    fits_within,
    ints,
    is_constant,
    is_permutation,
    like,
    permutation_of,
)
from graphrt.optimizers.patterns import Node, Pattern
from graphrt.optimizers.rules import Rules, decline, rule

Permutation = list[int]

_MOST_USERS_SEEN = 32  # each of a transpose's users asks about the others
# Of ops with a data format: the arguments that have a value for each axis, and those with images.
_BY_AXIS = {"input_sizes", "orig_input_shape", "ksize", "strides"}
_IMAGES = {"input", "out_backprop", "orig_input", "orig_output", "grad"}
_OTHER_WINDOWS = (
    *("Conv2DBackpropInput", "Conv3DBackpropInputV2", "DepthwiseConv2dNativeBackpropInput"),
    *("Conv2DBackpropFilter", "Conv3DBackpropFilterV2", "DepthwiseConv2dNativeBackpropFilter"),
    *("AvgPoolGrad", "AvgPool3DGrad", "MaxPoolGrad", "MaxPoolGradV2", "MaxPool3DGrad", "MaxPoolV2"),
)


def _to_channels_last(rank: int) -> Permutation:
    return [0, *range(2, rank), 1]


def _is_channels_first(data_format: str) -> bool:
    return data_format in ("NCHW", "NCDHW")


def _broadcasts(op: type[Traits]) -> bool:
    return op.elementwise == BROADCAST


def _lets_transposes_by(op: Operation) -> bool:
    """Whether one of the rules here moves a transpose past it."""
    if _broadcasts(op.traits):
        return len(op.inputs) <= 2
    if op.traits.elementwise == SAME or op.type in _OTHER_WINDOWS:
        return True
    is_named = op.type in ("BiasAdd", "BiasAddGrad", "ConcatV2", "Transpose")
    return is_named or op.traits.is_layout_sensitive or op.type in REDUCTION or op.type in PAD


def _transpose() -> Pattern:
    return pat.op("Transpose", pat.any("x"), pat.const("perm", where=is_permutation), bind="moved")


def _transposed(x: Tensor, perm: Sequence[int]) -> Tensor:
    return x if list(perm) == sorted(perm) else ops.Transpose(x, np.array(perm, np.int32))


def _inverse(perm: Sequence[int]) -> Permutation:
    return np.argsort(perm).tolist()


@rule(_transpose())
def drop_idle_transpose(x: Tensor, perm: Array) -> Tensor:
    """Every axis stays where it is."""
    if perm.tolist() != sorted(perm.tolist()):
        raise decline("it moves some axis")
    return x


@rule(pat.op("Transpose", _transpose(), pat.const("then", where=is_permutation)), shared=True)
def merge_transposes(x: Tensor, perm: Array, then: Array) -> Tensor:
    """Two transposes are one, or none."""
    return _transposed(x, perm[then].tolist())


@rule(
    pat.either(
        pat.op(MATMUL, _transpose(), pat.any("right"), bind="product"),
        pat.op(MATMUL, pat.any("left"), _transpose(), bind="product"),
    ),
    shared=True,
)
def absorb_transpose(
    x: Tensor, perm: Array, left: Tensor | None, right: Tensor | None, product: Node
) -> Tensor:
    """A matrix product can read an operand transposed, which saves a copy."""
    rank = perm.size
    if perm.tolist() != [*range(rank - 2), rank - 1, rank - 2] or x.dtype not in dtypes.REAL:
        raise decline(f"perm is {perm.tolist()}, which does not swap the axes of real matrices")
    flags = ("transpose_a", "transpose_b") if product.type == "MatMul" else ("adj_x", "adj_y")
    flag, operands = (flags[0], (x, right)) if left is None else (flags[1], (left, x))
    return like(product.op, *operands, **{flag: not product.attrs[flag]})


@rule(
    pat.op(
        lambda op: op.is_layout_sensitive,
        pat.any("x"),
        ...,
        bind="node",
        data_format=_is_channels_first,
    )
)
def use_channels_last(x: Tensor, node: Node) -> list[Tensor]:
    """Kernels are fastest channels-last; the transposes between neighbours then cancel."""
    perm = _to_channels_last(len(node.data_format))
    if node.type in BATCH_NORM and x.shape.rank != len(perm):
        raise decline("the input may have another rank than its format")
    if node.type in BATCH_NORM and node.attrs["is_training"]:
        raise decline("in training mode it may be a layer norm, whose rows are its channels")
    results = like(node.op, _transposed(x, perm), *node.inputs[1:], **_permuted(node.op, perm))
    image, *others = [results] if isinstance(results, Tensor) else results
    return [_transposed(image, _inverse(perm)), *others]


@rule(pat.op(_OTHER_WINDOWS, ..., bind="node", data_format=_is_channels_first))
def use_channels_last_transposed(node: Node) -> Tensor:
    """The same for ops with several images or sizes, such as transposed convolutions."""
    assert node.op.definition is not None
    perm, inputs = _to_channels_last(len(node.data_format)), []
    names = [argument.name for argument in node.op.definition.inputs]
    for name, tensor in zip(names, node.inputs, strict=True):
        is_short = node.type == "Conv2DBackpropInput" and tensor.shape.dims == (2,)
        if name in _BY_AXIS and not is_short:
            if tensor.shape.dims != (len(perm),):
                raise decline(f"{name} may not have a value for each axis")
            inputs.append(ops.GatherV2(tensor, np.array(perm, np.int32), 0))
        else:
            inputs.append(_transposed(tensor, perm) if name in _IMAGES else tensor)
    result: Tensor = like(node.op, *inputs, **_permuted(node.op, perm))
    return result if "filter_sizes" in names else _transposed(result, _inverse(perm))


def _permuted(op: Operation, perm: Permutation) -> dict[str, Any]:
    changes: dict[str, Any] = {"data_format": "".join(op.attrs["data_format"][i] for i in perm)}
    for name in op.attrs.keys() & {"dilations", "explicit_paddings", "ksize", "strides"}:
        if op.attrs[name]:
            changes[name] = np.reshape(op.attrs[name], (len(perm), -1))[perm].ravel().tolist()
    return changes


def _check_worth_moving(item: Item, transpose: Operation, user: Operation) -> None:
    """A shared transpose is copied as it moves, which pays only if the copies will cancel."""
    if item.is_used_outside(transpose, [user]):
        users = (
            other for other, _ in itertools.islice(transpose.outputs[0].uses, _MOST_USERS_SEEN)
        )
        is_image = ints(transpose.inputs[1]) in ([0, 3, 1, 2], [0, 4, 1, 2, 3])
        if not is_image or not all(map(_lets_transposes_by, users)):
            raise decline(f"{transpose.name!r} is needed elsewhere")


def _before_transposes(
    item: Item, op: Operation, operands: list[Tensor]
) -> tuple[list[Tensor], Permutation]:
    """`operands` as they were before the one permutation that all but the constants have had."""
    moved = [tensor for tensor in operands if not is_constant(tensor)]
    perm = permutation_of(moved[0].op) if moved else None
    if perm is None or any(permutation_of(tensor.op) != perm for tensor in moved):
        raise decline("the operands are not all transposed in the same way")
    for tensor in moved:
        if tensor.op.has_effects or tensor.op.control_inputs or tensor.op.device != op.device:
            raise decline(f"{tensor.op.name!r} is tied to its place")
        _check_worth_moving(item, tensor.op, op)
    return [_constant_before(t, perm) if is_constant(t) else t.op.inputs[0] for t in operands], perm


def _on(op: Operation, operands: list[Tensor]) -> Tensor:
    assert op.definition is not None
    result: Tensor = like(op, *op.definition.group_inputs(op.attrs, operands))
    return result


def _constant_before(constant: Tensor, perm: Permutation) -> Tensor:
    dims = constant.shape.as_list()
    if len(dims) > len(perm):
        raise decline("a constant has more axes than the transposed operand")
    if not dims:
        return constant
    full = [1] * (len(perm) - len(dims)) + dims
    return _transposed(ops.Reshape(constant, np.array(full, np.int32)), _inverse(perm))


@rule(pat.op(_broadcasts, _transpose(), bind="node"), shared=True)
def sink_below_unary(node: Node, item: Item) -> Tensor:
    """f(transpose(x)) is transpose(f(x))."""
    operands, perm = _before_transposes(item, node.op, node.inputs)
    return _transposed(_on(node.op, operands), perm)


@rule(
    pat.either(
        pat.op(_broadcasts, _transpose(), pat.any(), bind="node"),
        pat.op(_broadcasts, pat.any(where=is_constant), _transpose(), bind="node"),
    ),
    shared=True,
)
def sink_below_binary(moved: Node, node: Node, item: Item) -> Tensor:
    """The same, where the other operand is a constant or is transposed alike."""
    shape = moved.outputs[0].shape
    if any(is_constant(tensor) and not fits_within(tensor.shape, shape) for tensor in node.inputs):
        raise decline("there might be more to transpose afterwards")
    if not node.attrs.get("incompatible_shape_error", True):
        raise decline("the result may be a scalar")
    operands, perm = _before_transposes(item, node.op, node.inputs)
    return _transposed(_on(node.op, operands), perm)


@rule(pat.op("BiasAdd", _transpose(), pat.any("bias"), bind="node"), shared=True)
def sink_below_bias(bias: Tensor, perm: Array, node: Node, item: Item) -> Tensor:
    """A bias on the axis that was last."""
    if perm[1 if node.data_format == "NCHW" else -1] != perm.size - 1:
        raise decline("the channels were not last")
    (x,), order = _before_transposes(item, node.op, node.inputs[:1])
    return _transposed(ops.BiasAdd(x, bias), order)


@rule(pat.op("BiasAddGrad", _transpose(), data_format="NCHW"), shared=True)
def sum_before_transpose(x: Tensor, perm: Array) -> Tensor:
    """A bias's gradient needs only the axis that has the channels."""
    if perm.size < 2 or perm[1] != perm.size - 1:
        raise decline("the channels were not last")
    return ops.BiasAddGrad(x)


@rule(
    pat.either(
        pat.op(lambda op: op.elementwise == SAME, _transpose(), ..., bind="node"),
        pat.op("ConcatV2", _transpose(), ..., bind="node"),
    ),
    shared=True,
)
def sink_below_join(node: Node, item: Item) -> Tensor:
    """One transpose after a sum or concatenation, in place of one before it for each part."""
    if node.type != "ConcatV2":
        parts, perm = _before_transposes(item, node.op, node.inputs)
        return _transposed(_on(node.op, parts), perm)
    if (axis := ints(node.inputs[-1])) is None:
        raise decline("the axis is unknown")
    parts, perm = _before_transposes(item, node.op, node.inputs[:-1])
    return _transposed(ops.ConcatV2(parts, perm[axis[0]]), perm)


@rule(pat.op(PAD, _transpose(), pat.const("amounts"), ..., bind="node"), shared=True)
def sink_below_pad(amounts: Array, node: Node, item: Item) -> Tensor:
    """Padding goes by axis."""
    (x,), perm = _before_transposes(item, node.op, node.inputs[:1])
    return _transposed(like(node.op, x, amounts[_inverse(perm)], *node.inputs[2:]), perm)


@rule(pat.op(REDUCTION, _transpose(), pat.const("axes"), bind="node"), shared=True)
def sink_below_reduction(axes: Array, node: Node, item: Item) -> Tensor:
    """There is less to transpose afterwards, and often nothing."""
    if node.op.type == "Max" and any(user.type == "Sub" for user in node.inputs[0].consumers()):
        raise decline("it may belong to a softmax, which is fused whole")
    (x,), perm = _before_transposes(item, node.op, node.inputs[:1])
    reduced = [perm[axis] for axis in axes.reshape(-1).tolist()]
    kept = [axis for axis in perm if node.keep_dims or axis not in reduced]
    result = like(node.op, x, np.array(sorted(reduced), np.int32))
    return _transposed(result, [sorted(kept).index(axis) for axis in kept])


_PEAKS = pat.op("Max", pat.any("x"), pat.const("axes"), bind="peaks")
_MOVED_PEAKS = pat.op(
    "ExpandDims", pat.op("Transpose", _PEAKS, pat.const("order")), pat.const("at")
)


@rule(pat.op("Sub", pat.any("moved"), _MOVED_PEAKS), shared=True)
def maximum_after_transpose(
    moved: Tensor, x: Tensor, axes: Array, order: Array, at: Array, peaks: Node
) -> Tensor:
    """JAX's `vmap` takes the maximum of a softmax from before the transpose of its input."""
    perm, last = permutation_of(moved.op), order.size
    if perm != [*order.tolist(), last] or moved.op.inputs[0] is not x or peaks.keep_dims:
        raise decline("the two are not transposed alike")
    if any(axis.reshape(-1).tolist() not in ([-1], [last]) for axis in (axes, at)):
        raise decline("the maximum is not along the last axis")
    return ops.Sub(moved, ops.Max(moved, [last], keep_dims=True))


LAYOUT = Rules(
    "layout",
    [
        drop_idle_transpose,
        merge_transposes,
        absorb_transpose,
        use_channels_last,
        use_channels_last_transposed,
        sink_below_unary,
        sink_below_binary,
        sink_below_bias,
        sum_before_transpose,
        sink_below_join,
        sink_below_pad,
        sink_below_reduction,
        maximum_after_transpose,
    ],
)
