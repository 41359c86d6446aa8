"""Removes and merges ops that only rearrange, cut or join."""

from __future__ import annotations

import math

import numpy as np

from graphrt import ops
from graphrt.ir.graph import Tensor
from graphrt.ir.values import Array
from graphrt.optimizers import pat
from graphrt.optimizers.item import Item
from graphrt.optimizers.op_classes import PAD, REDUCTION, RESHAPE, versions_of
from graphrt.optimizers.passes._sums import difference, sources_of
from graphrt.optimizers.passes.facts import ints
from graphrt.optimizers.patterns import Node
from graphrt.optimizers.rules import Rules, decline, rule

_X = pat.any("x")
_NO_AXES = pat.const(where=lambda axes: axes.size == 0)
_MOST_JOINED = 64  # flattening a chain copies the list of inputs at each link


@rule(
    pat.either(
        pat.op(PAD, _X, pat.const(value=0), ...),
        pat.op("Tile", _X, pat.const(value=1)),
        pat.op(REDUCTION, _X, _NO_AXES),
        pat.op("ReverseV2", _X, _NO_AXES),
        pat.op(("BroadcastTo", "Reshape"), _X, pat.op("Shape", _X)),
        pat.op("AddN", _X),
        pat.op("ConcatV2", _X, pat.const()),
        pat.op("Split", pat.const(), _X, num_split=1),
    )
)
def drop_idle_op(x: Tensor) -> Tensor:
    """Padding by nothing, tiling once, reducing over no axes and the like."""
    return x


@rule(pat.op(("BroadcastTo", "Slice"), _X, ..., bind="node"))
def drop_whole_slice(x: Tensor, node: Node) -> Tensor:
    """A slice or broadcast that has the shape of its input is its input."""
    begin, sizes = map(ints, node.inputs[1:]) if node.type == "Slice" else ((), ())
    if begin is None or sizes is None or any(begin):
        raise decline("the bounds may be wrong")
    result = node.outputs[0].shape
    if not x.shape or result != x.shape:
        raise decline("the shapes may differ")
    if any(dim is None and not (sizes and sizes[axis] == -1) for axis, dim in enumerate(x.shape)):
        raise decline("a size is unknown")
    return x


@rule(
    pat.op(
        "StridedSlice",
        _X,
        *(pat.const(name) for name in ("begin", "end")),
        pat.const(value=1),
        bind="node",
        new_axis_mask=0,
        shrink_axis_mask=0,
    )
)
def drop_whole_strided_slice(x: Tensor, begin: Array, node: Node) -> Tensor:
    """x[:, ...] is x."""
    every_axis = (1 << begin.size) - 1
    is_open = (node.begin_mask & node.end_mask | node.ellipsis_mask) & every_axis == every_axis
    is_whole = x.shape.is_fully_defined() and node.outputs[0].shape == x.shape
    if not (is_whole or (is_open and x.shape)):
        raise decline("it may leave something out")
    return x


@rule(pat.op("EnsureShape", _X, bind="check"))
def drop_proven_shape_check(x: Tensor, check: Node) -> Tensor:
    """A check of what is already known."""
    if check.outputs[0].shape != x.shape:
        raise decline("not all of the shape is known")
    return x


@rule(
    pat.either(
        pat.op(RESHAPE, _X, ..., bind="last"),
        pat.op(RESHAPE, pat.op(RESHAPE, _X, ...), ..., bind="last"),
    )
)
def drop_idle_reshape(x: Tensor, last: Node) -> Tensor:
    """The number of elements is kept, so one unknown size is too."""
    dims = x.shape.dims
    if dims is None or last.outputs[0].shape != x.shape:
        raise decline("the shapes may differ")
    if None in dims and (dims.count(None) > 1 or 0 in dims):
        raise decline("the unknown sizes may differ")
    return x


@rule(pat.op("Squeeze", pat.op("ExpandDims", _X, pat.const("axis")), bind="squeeze"))
def cancel_expand_and_squeeze(x: Tensor, axis: Array, squeeze: Node) -> Tensor:
    """Dropping the axis that was just put in."""
    rank = len(x.shape) + 1 if x.shape else None
    if rank is None or [a % rank for a in squeeze.squeeze_dims] != [axis.item() % rank]:
        raise decline("other axes are dropped")
    return x


@rule(pat.op("Reshape", pat.op(RESHAPE, _X, ...), pat.any("shape")), shared=True)
def merge_reshapes(x: Tensor, shape: Tensor) -> Tensor:
    """Only the last shape counts."""
    sizes = shape.known.ints()
    if sizes is None or (-1 in sizes and not all(sizes)):
        raise decline("beside a size of 0, what -1 means depends on the input's shape")
    return ops.Reshape(x, shape)


@rule(pat.op("Reshape", _X, pat.any("shape", where=lambda tensor: tensor.known.partial)))
def reshape_to_constant(x: Tensor, shape: Tensor) -> Tensor:
    """Where the one size that is computed is the input's own unknown one, -1 says the same."""
    sizes, dims = list(shape.known.partial or ()), x.shape.dims or ()
    if sizes.count(None) != 1 or dims.count(None) != 1 or 0 in (*sizes, *dims) or -1 in sizes:
        raise decline("there is not exactly one unknown size on each side")
    wanted, axis = (shape, sizes.index(None)), dims.index(None)
    measures = [t for t, _ in sources_of(wanted) if t.op.type == "Shape" and t.op.inputs == [x]]
    is_own = any(difference(wanted, (measure, axis)) == 0 for measure in measures)
    if not is_own or math.prod(filter(None, sizes)) != math.prod(filter(None, dims)):
        raise decline("the size may be wrong, which only the run can tell")
    return ops.Reshape(x, np.array([size or -1 for size in sizes], shape.dtype.numpy))


@rule(pat.op("ConcatV2", pat.op(versions_of("Split"), ..., bind="split"), ..., bind="concat"))
def cancel_split_and_concat(split: Node, concat: Node) -> Tensor:
    """Joining all the parts, in order and along the same axis."""
    x, axis = split.inputs[1::-1] if split.type == "Split" else split.inputs[::2]
    if concat.inputs[:-1] != split.outputs or not _is_same_axis(x, axis, concat.inputs[-1]):
        raise decline("the parts or the axes differ")
    if not x.shape.rank or x.shape[(ints(axis) or [0])[0] % len(x.shape)] is None:
        raise decline("the size that is split is yet to be checked")
    return x


@rule(pat.op("Pack", pat.op("Unpack", _X, bind="unpack"), ..., bind="pack"))
def cancel_unpack_and_pack(x: Tensor, unpack: Node, pack: Node) -> Tensor:
    """Stacking all the slices, in order and along the same axis."""
    if pack.inputs != unpack.outputs or pack.axis != unpack.axis or x.shape[pack.axis] is None:
        raise decline("the slices or the axes differ, or their number is yet to be checked")
    return x


@rule(pat.op("ConcatV2", ..., bind="concat"))
def flatten_concats(concat: Node, item: Item) -> Tensor:
    """Each part is then copied once."""
    *parts, axis = concat.inputs

    def inner_parts(part: Tensor) -> list[Tensor]:
        op = part.op
        is_plain = op.type == "ConcatV2" and not op.control_inputs and op.device == concat.device
        if is_plain and not item.is_used_outside(op, [concat.op]) and len(part.uses) == 1:
            return op.inputs[:-1] if _is_same_axis(part, axis, op.inputs[-1]) else [part]
        return [part]

    flat = [inner for part in parts for inner in inner_parts(part)]
    if flat == parts or len(flat) > _MOST_JOINED:
        raise decline("no part is a concatenation of its own along the same axis")
    return ops.ConcatV2(flat, axis)


def _is_same_axis(x: Tensor, first: Tensor, second: Tensor) -> bool:
    a, b, rank = ints(first), ints(second), x.shape.rank
    if a is None or b is None:
        return False
    return a == b or (bool(rank) and a[0] % rank == b[0] % rank)  # type: ignore[operator]


RESHAPES = Rules(
    "reshapes",
    [
        drop_idle_op,
        drop_whole_slice,
        drop_whole_strided_slice,
        drop_proven_shape_check,
        drop_idle_reshape,
        cancel_expand_and_squeeze,
        reshape_to_constant,
        merge_reshapes,
        cancel_split_and_concat,
        cancel_unpack_and_pack,
        flatten_concats,
    ],
)
