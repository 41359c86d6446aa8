"""The native kernels for the ops that parse Examples and SequenceExamples."""

from __future__ import annotations

import itertools
import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from graphrt.backends.cpu.selection import Native, native
from graphrt.errors import Error
from graphrt.ir.evaluate import apply_shape_rule
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.shape import Shape
from graphrt.lowering.primitives import MAX_RANK

_DENSE, _PADDED, _SPARSE, _RAGGED = range(4)
# The layout, the fields `values`, `partner` and `shape` of a Wanted, and its dimensions.
_Feature = tuple[Any, ...]
_LARGEST_FEATURE = 2**31
_RANKS = {"ParseExample": (1,), "ParseExampleV2": (0, 1), "ParseSingleExample": (0,)}


def _keys(attributes: Sequence[str], tensors: Sequence[Tensor]) -> list[bytes] | None:
    """All of them, if they are fixed and UTF-8. The first tensor has the examples' names."""
    if any(tensor.known.constant is None for tensor in tensors):
        return None
    if tensors and tensors[0].shape.size:  # which only errors use, but whose number must fit
        return None
    try:
        given = [key.decode() for x in tensors[1:] for key in x.known.value.flat]  # type: ignore[union-attr]
        return [key.encode() for key in (*attributes, *given)]
    except UnicodeError:
        return None


def _dense_layout(shape: Shape) -> tuple[int, tuple[int, ...]] | None:
    is_padded = shape.concrete is None
    dims = (shape[1:] if is_padded else shape).concrete
    if dims is None or len(dims) > MAX_RANK or not is_padded <= math.prod(dims) < _LARGEST_FEATURE:
        return None
    return _PADDED if is_padded else _DENSE, dims


def _outputs(op: Operation) -> dict[str, range] | None:
    """The places of each argument's tensors, if the shape rule, which counts the keys, agrees."""
    try:
        apply_shape_rule(op, [tensor.known for tensor in op.inputs])
    except Error:
        return None
    places, start = defaultdict(lambda: range(0)), 0
    for arg in op.definition.outputs:  # type: ignore[union-attr]
        places[arg.name] = range(start, start := start + arg.length(op.attrs))
    return places


def _features(
    outputs: dict[str, range], prefix: str, dense: list[Any], partners: Iterable[int]
) -> list[_Feature]:
    """The sparse ones, the dense and the ragged."""

    def places(*names: str) -> Iterable[tuple[int, ...]]:
        return zip(*(outputs[prefix + name] for name in names), strict=True)

    is_nested = f"{prefix}ragged_inner_splits" in outputs
    splits = ("inner", "outer") if is_nested else ("row", "row")
    sparse = places("sparse_values", "sparse_indices", "sparse_shapes")
    ragged = places("ragged_values", *(f"ragged_{level}_splits" for level in splits))
    padded = zip(dense, outputs[f"{prefix}dense_values"], partners, strict=False)
    return [
        *((_SPARSE, *parts, ()) for parts in sparse),
        *((layout, values, partner, 0, dims) for (layout, dims), values, partner in padded),
        *((_RAGGED, *parts, ()) for parts in ragged),
    ]


def _wanted(keys: list[bytes], features: list[_Feature]) -> tuple[bytes, list[bytes]]:
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    wanted = array("q")
    for key, (layout, *places, dims) in zip(keys, features, strict=True):
        wanted.extend((layout, numbers[key], *places, math.prod(dims), len(dims), *dims))
        wanted.extend([0] * (MAX_RANK - len(dims)))
    return bytes(wanted), list(numbers)


@native(*_RANKS)
def _parse(op: Operation) -> Native | None:
    from graphrt.kernels.text import examples

    first_default = len(op.inputs) - len(op.attrs["Tdense"])
    named = [*op.attrs["sparse_keys"], *op.attrs["dense_keys"]] if first_default == 1 else []
    outputs, keys = _outputs(op), _keys(named, op.inputs[1:first_default])
    layouts = list(map(_dense_layout, op.attrs["dense_shapes"]))
    if outputs is None or keys is None or None in layouts:
        return None
    wanted = _wanted(keys, _features(outputs, "", layouts, itertools.count(1)))
    kernel = examples.ParseExamples(*wanted, _RANKS[op.type])
    return Native(kernel, [op.inputs[0], *op.inputs[first_default:]])


@native("ParseSequenceExampleV2")
def _parse_sequences(op: Operation) -> Native | None:
    from graphrt.kernels.text import examples

    serialized, *settings, optional = op.inputs[: len(op.inputs) - len(op.attrs["Tcontext_dense"])]
    outputs, keys, flags = _outputs(op), _keys((), settings), optional.known.value
    context, lists = (
        list(map(_dense_layout, op.attrs[f"{part}_dense_shapes"]))
        for part in ("context", "feature_list")
    )
    if outputs is None or keys is None or flags is None or None in context + lists:
        return None
    pairs = zip(flags.flat, filter(None, lists), strict=True)
    padded = [(_PADDED if may_be_missing else _DENSE, dims) for may_be_missing, (_, dims) in pairs]
    first = _features(outputs, "context_", context, itertools.count(1))
    rest = _features(outputs, "feature_list_", padded, outputs["feature_list_dense_lengths"])
    in_lists = examples.ParseExamples(*_wanted(keys[len(first) :], rest), ())
    kernel = examples.ParseSequences(*_wanted(keys[: len(first)], first), (0, 1), in_lists)
    return Native(kernel, [serialized, *op.inputs[len(settings) + 2 :]])
