"""The native kernel for the ops that parse Example messages."""

from __future__ import annotations

import math
from array import array
from collections.abc import Sequence

from graphrt.backends.cpu.selection import Native, native
from graphrt.errors import Error
from graphrt.ir.evaluate import apply_shape_rule
from graphrt.ir.nodes import Operation, Tensor
from graphrt.ir.shape import Shape
from graphrt.lowering.primitives import MAX_RANK

_DENSE, _PADDED, _SPARSE, _RAGGED = range(4)
_LARGEST_FEATURE = 2**31
_RANKS = {"ParseExample": (1,), "ParseExampleV2": (0, 1), "ParseSingleExample": (0,)}


def _keys(op: Operation, tensors: Sequence[Tensor]) -> list[bytes] | None:
    """Those of the sparse features, the dense and the ragged, if they are fixed and UTF-8."""
    if any(tensor.known.constant is None for tensor in tensors):
        return None
    try:
        if op.type == "ParseSingleExample":
            return [key.encode() for key in (*op.attrs["sparse_keys"], *op.attrs["dense_keys"])]
        return [key.decode().encode() for x in tensors[1:] for key in x.known.value.flat]  # type: ignore[union-attr]
    except UnicodeError:
        return None


def _dense_layout(shape: Shape) -> tuple[int, tuple[int, ...]] | None:
    is_padded = shape.concrete is None
    dims = (shape[1:] if is_padded else shape).concrete
    if dims is None or len(dims) > MAX_RANK or not is_padded <= math.prod(dims) < _LARGEST_FEATURE:
        return None
    return _PADDED if is_padded else _DENSE, dims


@native(*_RANKS)
def _parse(op: Operation) -> Native | None:
    from graphrt.kernels.text import examples

    try:
        apply_shape_rule(op, [tensor.known for tensor in op.inputs])  # which counts the keys
    except Error:
        return None
    n_sparse, n_dense = len(op.attrs["sparse_types"]), len(op.attrs["Tdense"])
    n_ragged, first_default = len(op.attrs.get("ragged_value_types", ())), len(op.inputs) - n_dense
    settings = op.inputs[1:first_default]  # the examples' names, which only errors use; the keys
    keys, layouts = _keys(op, settings), list(map(_dense_layout, op.attrs["dense_shapes"]))
    if keys is None or None in layouts or (settings and settings[0].shape.size):
        return None

    # The layout, the fields `values`, `partner` and `shape` of a Wanted, and its dimensions.
    first_ragged = 3 * n_sparse + n_dense
    features = [
        *((_SPARSE, n_sparse + i, i, 2 * n_sparse + i, ()) for i in range(n_sparse)),
        *((x[0], 3 * n_sparse + i, 1 + i, 0, x[1]) for i, x in enumerate(filter(None, layouts))),
        *((_RAGGED, first_ragged + i, first_ragged + n_ragged + i, 0, ()) for i in range(n_ragged)),
    ]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    wanted = array("q")
    for key, (layout, *places, dims) in zip(keys, features, strict=True):
        wanted.extend((layout, numbers[key], *places, math.prod(dims), len(dims), *dims))
        wanted.extend([0] * (MAX_RANK - len(dims)))
    kernel = examples.ParseExamples(bytes(wanted), list(numbers), _RANKS[op.type])
    return Native(kernel, [op.inputs[0], *op.inputs[first_default:]])
