"""Cases for segments, scatters and bags: alone, and with a gather and weights before them."""

import numpy as np

from graphrt.ir import dtypes
from tools.fuzz.kernels.draws import CHANNELS, chance, data, ints, number, pick, small
from tools.fuzz.kernels.nodes import Case, Leaf, Node, fixed

_FLOATS = [np.float32, np.float32, *(dtype.numpy for dtype in dtypes.FLOAT)]
_NUMBERS = [*_FLOATS, np.int32, np.int64]
_TOLERANCE = 1e-6


def _row(rng):
    return pick(rng, [], [0], [2, 3], [300], *[[pick(rng, *CHANNELS, 64)]] * 4)


def _entries(rng, most_rank=1):
    return pick(rng, [0], [1], [9], [1300], [3000], *[[40, 3]] * (most_rank > 1))


def _numbers(rng, dims, dtype, operation):
    """Their totals are exact in any order."""
    x = small(rng, dims)
    return (np.sign(x + 0.5) if operation == "Prod" else x).astype(dtype)


def _terms(rng, entries, row, dtype, operation, is_gathered=False):
    is_gathered = (is_gathered or chance(rng)) and 0 not in row
    count = number(rng, 1, 50)
    x = Leaf(_numbers(rng, [count, *row] if is_gathered else entries + row, dtype, operation))
    if is_gathered:
        x = Node("GatherV2", x, ints(rng, rng.integers(0, count, entries)), fixed(0, np.int32))
    if chance(rng):
        weights = _numbers(rng, entries + pick(rng, row, [1] * len(row)), dtype, operation)
        x = Node("Mul", *pick(rng, [x, weights], [weights, x]))
    return x


def unsorted_segments(rng):
    operation, entries = pick(rng, "Sum", "Sum", "Prod", "Max", "Min"), _entries(rng, 2)
    count, terms = (
        pick(rng, 0, 1, 9, 500),
        _terms(rng, entries, _row(rng), pick(rng, *_NUMBERS), operation),
    )
    ids = ints(rng, rng.integers(-1, count, entries))
    op_type = pick(rng, "UnsortedSegment{}", "Segment{}V2").format(operation)
    return Case(Node(op_type, terms, ids, ints(rng, count)), tolerance=_TOLERANCE)


def sorted_segments(rng):
    operation, entries = pick(rng, "Sum", "Mean", "Prod", "Max", "Min"), _entries(rng)
    dtype = pick(rng, *(_FLOATS if operation == "Mean" else _NUMBERS))
    ids = ints(rng, np.sort(rng.integers(0, pick(rng, 1, 9, 500), entries)))
    terms = _terms(rng, entries, _row(rng), dtype, operation)
    return Case(Node(f"Segment{operation}", terms, ids), tolerance=_TOLERANCE)


def sparse_segments(rng):
    x, entries, count = (
        small(rng, [7, *_row(rng)], pick(rng, *_FLOATS)),
        _entries(rng),
        pick(rng, 1, 9, 500),
    )
    indices, ids = rng.integers(0, len(x), entries), np.sort(rng.integers(0, count, entries))
    counts = [ints(rng, count)] * chance(rng)
    op_type = "SparseSegment" + pick(rng, "Sum", "Mean", "SqrtN") + "WithNumSegments" * len(counts)
    return Case(Node(op_type, x, ints(rng, indices), ints(rng, ids), *counts), tolerance=_TOLERANCE)


def bags(rng):
    operation, entries = (
        pick(rng, "Sum", "Mean", "Max", "Prod"),
        pick(rng, [9], [200, 7], [3, 4, 5]),
    )
    terms = _terms(
        rng,
        entries,
        pick(rng, [2, 3], [pick(rng, *CHANNELS)]),
        pick(rng, *_FLOATS),
        operation,
        is_gathered=True,
    )
    axes = fixed(range(number(rng, 0, len(entries) - 1), len(entries)), np.int32)
    return Case(Node(operation, terms, axes, keep_dims=chance(rng)), tolerance=_TOLERANCE)


def scatter(rng):
    how = pick(rng, "Nd", "Update", "Add", "Sub", "Min", "Max")
    dtype = pick(rng, *_NUMBERS, *[np.uint8, np.complex128] * (how == "Update"))
    indexed, row, entries = pick(rng, [5], [300], [4, 30], [2, 3, 4]), _row(rng), _entries(rng, 2)
    skips = chance(rng, 0.2)
    indices = ints(rng, rng.integers(-skips, np.add(indexed, skips), [*entries, len(indexed)]))
    terms = (
        _terms(rng, entries, row, dtype, how)
        if dtype in _NUMBERS
        else data(rng, entries + row, dtype)
    )
    attrs = {"bad_indices_policy": "IGNORE" * skips}
    if how == "Nd":
        return Case(
            Node("ScatterNd", indices, terms, np.array(indexed + row, indices.dtype), **attrs),
            tolerance=_TOLERANCE,
        )
    tensor = Node(
        "ReverseV2", small(rng, indexed + row, dtype), fixed([0], np.int32)
    )  # may be overwritten
    return Case(Node(f"TensorScatter{how}", tensor, indices, terms, **attrs), tolerance=_TOLERANCE)


def sparse_product(rng):
    dims, entries, dtype = [number(rng, 1, 99) for _ in "mk"], _entries(rng), pick(rng, *_FLOATS)
    indices, adjoint = ints(rng, rng.integers(0, dims, [*entries, 2])), chance(rng)
    dense = small(rng, [dims[not adjoint], pick(rng, *CHANNELS)], dtype)
    inputs = indices, small(rng, entries, dtype), np.int64(dims), dense
    return Case(Node("SparseTensorDenseMatMul", *inputs, adjoint_a=adjoint), tolerance=_TOLERANCE)


DRAWS = [unsorted_segments, sorted_segments, sparse_segments, bags, scatter, sparse_product]
