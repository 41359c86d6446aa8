"""Fuses a gather, and its weights, into what reduces its rows, so that no row is stored."""

from __future__ import annotations

from collections.abc import Iterator

from graphrt import ops
from graphrt.ir import dtypes, traits
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.values import Array
from graphrt.lowering.fusions import Group, fusion
from graphrt.lowering.primitives import BAGS, Segments
from graphrt.lowering.segments import segments_of
from graphrt.optimizers import pat
from graphrt.optimizers.op_classes import REDUCTION
from graphrt.optimizers.patterns import Node
from graphrt.optimizers.rules import decline, rule
from graphrt.records import NamedTuple


class Terms(NamedTuple):
    """One way to read what is reduced: `rows`, at `picks`, times `weights`, in place of `nodes`."""

    rows: Tensor
    picks: Tensor | None
    weights: Tensor | None
    nodes: list[Operation]


@fusion(pat.op(lambda op: op.segment_operation is not None, ..., bind="node"))
def gathered_segments(node: Node) -> Iterator[Group]:
    """As along the edges of a graph, or in a weighted sparse lookup."""
    segments, inputs = segments_of(node.op) or (None, [])
    if segments is None or segments.picks is not None or inputs[1].shape.rank is None:
        return
    entry_axes = inputs[1].shape.rank - (segments.grouping in (traits.SCATTER, traits.UPDATE))
    is_rounded = segments.grouping == traits.UPDATE and segments.dtype in dtypes.HALF
    may_weigh = segments.operation not in ("assign", "subtract") and not is_rounded
    for rows, picks, weights, nodes in _readings(inputs[0], entry_axes):
        if weights is None or may_weigh:
            more = [tensor for tensor in (picks, weights) if tensor is not None]
            fused = segments._replace(
                picks=None if picks is None else len(inputs),
                weights=None if weights is None else len(inputs) + len(more) - 1,
            )
            yield Group(fused, [rows, *inputs[1:], *more], others=nodes)


@fusion(pat.op(REDUCTION, pat.any("x"), pat.const("axes"), bind="node"))
def gathered_bags(node: Node, x: Tensor, axes: Array) -> Iterator[Group]:
    """An embedding bag: rows that are reduced over the last axes of their indices."""
    rank, listed = x.shape.rank, axes.ravel().tolist()
    if not rank or not listed or axes.ndim > 1 or not all(-rank <= axis < rank for axis in listed):
        return
    listed = sorted(axis % rank for axis in listed)
    entry_axes = listed[-1] + 1
    # A sum along the last axis is more accurate as it is.
    if listed != list(range(listed[0], entry_axes)) or entry_axes == rank:
        return
    operation = node.traits.reduction_operation
    bags = Segments(
        operation, x.dtype, BAGS, picks=1, bag_axes=len(listed), keeps_dims=node.keep_dims
    )
    for rows, picks, weights, nodes in _readings(x, entry_axes):
        if picks is not None and weights is None:
            yield Group(bags, [rows, picks], others=nodes)
        elif picks is not None and weights is not None:
            yield Group(bags._replace(weights=2), [rows, picks, weights], others=nodes)


@rule(pat.op(lambda op: op.grouping == traits.MATRIX, ..., adjoint_b=True, bind="node"))
def transpose_dense_matrix(node: Node) -> Tensor:
    """A sparse product weighs rows, so columns are turned into those."""
    *sparse, dense = node.inputs
    if dense.dtype not in dtypes.FLOAT or dense.shape.rank != 2:
        raise decline("the dense matrix is not one of floats")
    rows = ops.Transpose(dense, [1, 0])
    return getattr(ops, node.type)(*sparse, rows, adjoint_a=node.adjoint_a)  # type: ignore[no-any-return]


def _readings(x: Tensor, entry_axes: int) -> Iterator[Terms]:
    """Best first. The first `entry_axes` axes of `x` run over its rows."""
    if x.dtype not in dtypes.FLOAT:
        return
    if (picks := _picks_of(x, entry_axes)) is not None:
        yield Terms(x.op.inputs[0], picks, None, [x.op])
    if x.op.traits.family != "Mul":
        return
    pairs = [(a, b) for a, b in (x.op.inputs, x.op.inputs[::-1]) if _weighs(a, b, entry_axes)]
    for rows, weights in pairs:
        if (picks := _picks_of(rows, entry_axes)) is not None:
            yield Terms(rows.op.inputs[0], picks, weights, [x.op, rows.op])
    for rows, weights in pairs:
        if weights.shape[entry_axes:].size == 1 != rows.shape[entry_axes:].size:
            yield Terms(rows, None, weights, [x.op])


def _picks_of(x: Tensor, entry_axes: int) -> Tensor | None:
    """The indices, if `x` is a gather of whole rows."""
    if not x.op.traits.gathers or x.op.attrs.get("batch_dims"):
        return None
    _, picks, *axis = x.op.inputs
    if axis and ((value := axis[0].known.value) is None or value.tolist() != 0):
        return None
    return picks if picks.dtype in dtypes.INDEX and picks.shape.rank == entry_axes else None


def _weighs(rows: Tensor, weights: Tensor, entry_axes: int) -> bool:
    """Whether there is one weight, or a row of them, for each row, as far as can be told."""
    dims, given = rows.shape.dims, weights.shape.dims
    if dims is None or given is None or len(dims) != len(given):
        return False
    agree = [
        a == b or (None in (a, b) and 1 not in (a, b)) for a, b in zip(dims, given, strict=True)
    ]
    return all(agree[:entry_axes]) and (all(agree) or set(given[entry_axes:]) == {1})
