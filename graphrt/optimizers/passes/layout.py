"""Turns channels-first ops to channels-last, and moves transposes down until they cancel."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrt import ops
from graphrt.ir import dtypes
from graphrt.ir.nodes import Operation, Tensor
from graphrt.ir.traits import BROADCAST, Traits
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
_TO_CHANNELS_LAST, _TO_CHANNELS_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]


def _broadcasts(op: type[Traits]) -> bool:
    return op.elementwise == BROADCAST


def _lets_transposes_by(op: Operation) -> bool:
    """Whether one of the rules here moves a transpose past it."""
    if _broadcasts(op.traits):
        return len(op.inputs) <= 2
    is_named = op.type in ("AddN", "BiasAdd", "ConcatV2", "Transpose")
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


@rule(pat.op(lambda op: op.is_layout_sensitive, pat.any("x"), ..., bind="node", data_format="NCHW"))
def use_channels_last(x: Tensor, node: Node) -> list[Tensor]:
    """Kernels are fastest channels-last; the transposes between neighbours then cancel."""
    if node.type in BATCH_NORM and x.shape.rank != 4:
        raise decline("the input may be a volume")
    if node.type in BATCH_NORM and node.attrs["is_training"]:
        raise decline("in training mode it may be a layer norm, whose rows are its channels")
    results = like(node.op, _transposed(x, _TO_CHANNELS_LAST), *node.inputs[1:], **_nhwc(node.op))
    image, *others = [results] if isinstance(results, Tensor) else results
    return [_transposed(image, _TO_CHANNELS_FIRST), *others]


@rule(pat.op("Conv2DBackpropInput", pat.const("sizes"), ..., bind="node", data_format="NCHW"))
def use_channels_last_transposed(sizes: Array, node: Node) -> Tensor:
    """The same for a transposed convolution, whose output's sizes are an input."""
    _, weights, x = node.inputs
    sizes = sizes[_TO_CHANNELS_LAST] if sizes.size == 4 else sizes
    image = like(node.op, sizes, weights, _transposed(x, _TO_CHANNELS_LAST), **_nhwc(node.op))
    return _transposed(image, _TO_CHANNELS_FIRST)


def _nhwc(op: Operation) -> dict[str, Any]:
    changes: dict[str, Any] = {"data_format": "NHWC"}
    for name in op.attrs.keys() & {"dilations", "explicit_paddings", "ksize", "strides"}:
        if op.attrs[name]:
            changes[name] = np.reshape(op.attrs[name], (4, -1))[_TO_CHANNELS_LAST].ravel().tolist()
    return changes


def _check_worth_moving(item: Item, transpose: Operation, user: Operation) -> None:
    """A shared transpose is copied as it moves, which pays only if the copies will cancel."""
    if item.is_used_outside(transpose, [user]):
        users = (
            other for other, _ in itertools.islice(transpose.outputs[0].uses, _MOST_USERS_SEEN)
        )
        is_image = ints(transpose.inputs[1]) == _TO_CHANNELS_FIRST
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


@rule(pat.op(("AddN", "ConcatV2"), _transpose(), ..., bind="node"), shared=True)
def sink_below_join(node: Node, item: Item) -> Tensor:
    """One transpose after a sum or concatenation, in place of one before it for each part."""
    if node.type == "AddN":
        parts, perm = _before_transposes(item, node.op, node.inputs)
        return _transposed(ops.AddN(parts), perm)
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
    (x,), perm = _before_transposes(item, node.op, node.inputs[:1])
    reduced = [perm[axis] for axis in axes.reshape(-1).tolist()]
    kept = [axis for axis in perm if node.keep_dims or axis not in reduced]
    result = like(node.op, x, np.array(sorted(reduced), np.int32))
    return _transposed(result, [sorted(kept).index(axis) for axis in kept])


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
        sink_below_join,
        sink_below_pad,
        sink_below_reduction,
    ],
)
