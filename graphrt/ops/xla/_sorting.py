"""Stable sorts by any comparison, and the largest elements."""

from __future__ import annotations

from collections.abc import Sequence

from graphrt import ops
from graphrt.ir import dtypes
from graphrt.ir.decomposing import rank_of, replay
from graphrt.ir.graph import Tensor
from graphrt.ir.walk import ancestors
from graphrt.ops.xla._computations import Computation, Traced
from graphrt.ops.xla._scalars import from_ordered, ordered
from graphrt.ops.xla._shapes import Size, cast, iota, sizes_of, transposed


def top_k(x: Tensor, count: Size) -> list[Tensor]:
    """In the total order, where NaN is the largest."""
    if not x.dtype.is_floating:
        return list(ops.TopKV2(x, count))
    keys, places = ops.TopKV2(ordered(x), count)
    return [from_ordered(keys, x.dtype), places]


def sort(xs: Sequence[Tensor], axis: int, goes_before: Computation) -> list[Tensor]:
    """`goes_before` takes two elements of the first tensor, two of the second, and so on."""
    rank = rank_of(xs[0])
    order = list(range(rank))
    order[axis], order[-1] = order[-1], order[axis]
    xs = [transposed(x, order) for x in xs]
    traced = Traced(goes_before, [x.dtype for x in xs for _ in range(2)])
    if keys := _keys_of(traced, traced.outputs[0]):
        given = {tensor: xs[position // 2] for position, tensor in enumerate(traced.inputs)}
        given |= {inner: outer for outer, inner in traced.graph.captures.items()}
        values = replay([key for key, _ in keys], given)
        pairs = zip(values, keys, strict=True)
        descending = [_sortable(value, is_descending) for value, (_, is_descending) in pairs]
    else:
        descending = [-_ranks(xs, goes_before)]
    places, length = None, sizes_of(xs[0])[-1]
    for key in reversed(descending):  # each sort is stable
        found = ops.TopKV2(key if places is None else _taken(key, places), length)[1]
        places = found if places is None else _taken(places, found)
    return [transposed(_taken(x, places), order) for x in xs]


def _taken(x: Tensor, places: Tensor | None) -> Tensor:
    return ops.GatherV2(x, places, rank_of(x) - 1, batch_dims=rank_of(x) - 1)


def _sortable(key: Tensor, is_descending: bool) -> Tensor:
    key = ordered(ops.SelectV2(ops.Equal(key, 0), 0, key) if key.dtype.is_floating else key)
    key = key if key.dtype in dtypes.INDEX else cast(key, dtypes.int32)
    return key if is_descending else ~key


def _keys_of(traced: Traced, test: Tensor) -> list[tuple[Tensor, bool]]:
    """Those that `test` compares one after another, with whether each descends; or none."""
    op, count = test.op, len(traced.inputs)
    if op.type == "LogicalOr" and op.inputs[1].op.type == "LogicalAnd":
        first, (tie, rest) = op.inputs[0], op.inputs[1].op.inputs
        compared = [list(map(traced.fingerprint, t.op.inputs)) for t in (first, tie)]
        head, tail = _keys_of(traced, first), _keys_of(traced, rest)
        is_tie = tie.op.type == "Equal" and compared[0] == compared[1]
        return head + tail if is_tie and len(head) == 1 and tail else []
    if op.type not in ("Less", "Greater"):
        return []
    a, b = op.inputs
    sources = ancestors([a.op])
    read = {position % 2 for position, x in enumerate(traced.inputs) if x.op in sources}
    are_alike = traced.fingerprint(a) == traced.fingerprint(b, [i ^ 1 for i in range(count)])
    return [(a, (op.type == "Greater") == (read == {0}))] if are_alike and len(read) == 1 else []


def _ranks(xs: Sequence[Tensor], goes_before: Computation) -> Tensor:
    """How many elements go before each one, from all pairs."""
    (less,) = goes_before([view for x in xs for view in (x[..., None, :], x[..., None])])
    (more,) = goes_before([view for x in xs for view in (x[..., None], x[..., None, :])])
    length = sizes_of(xs[0])[-1]
    is_earlier = iota(length, 1, 2) < iota(length, 0, 2)
    return ops.Sum(cast(ops.SelectV2(ops.Equal(less, more), is_earlier, less), dtypes.int32), -1)
