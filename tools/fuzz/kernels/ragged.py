"""Cases for the kernels on sparse and ragged tensors, and for those that count into bins."""

import numpy as np

import graphrt as rt
from tools.fuzz.kernels.draws import (
    NUMBERS,
    axis_of,
    chance,
    data,
    ints,
    number,
    pick,
    shape,
    small,
)
from tools.fuzz.kernels.nodes import Case, Leaf, Node
from tools.fuzz.kernels.text import splits, strings


def _any_values(rng, dims):
    return strings(rng, dims) if chance(rng, 0.3) else data(rng, dims)


def _ragged(rng):
    """The splits of each level, and the values."""
    item = [number(rng, 0, 3) for _ in range(pick(rng, 0, 0, 1, 2))]
    values = _any_values(rng, [pick(rng, 0, 1, 9, 30, 3000), *item])
    levels, dtype = [splits(rng, len(values), pick(rng, 1, 5, 40))], pick(rng, np.int32, np.int64)
    for _ in range(pick(rng, 0, 0, 1, 2)):
        levels.insert(0, splits(rng, len(levels[0]) - 1))
    return tuple(level.astype(dtype) for level in levels), values


def _like(rng, values, dims):
    return strings(rng, dims) if values.dtype == object else data(rng, dims, values.dtype.name)


def ragged_to_tensor(rng):
    levels, values = _ragged(rng)
    kinds = [pick(rng, "ROW_SPLITS", "VALUE_ROWIDS") for _ in levels]
    parts = [
        x if kind == "ROW_SPLITS" else np.arange(len(x) - 1, dtype=x.dtype).repeat(np.diff(x))
        for kind, x in zip(kinds, levels, strict=True)
    ]
    if kinds[0] == "VALUE_ROWIDS":
        kinds, parts = (
            ["FIRST_DIM_SIZE", *kinds],
            [levels[0].dtype.type(len(levels[0]) - 1), *parts],
        )
    dims = [pick(rng, -1, -1, 0, 2, 7) for _ in range(len(levels) + 1)]
    dims += [pick(rng, -1, size) for size in values.shape[1:]]
    default = _like(rng, values, pick(rng, [], values.shape[1:]))
    inputs = ints(rng, pick(rng, -1, dims)), values, default, tuple(parts)
    return Case(Node("RaggedTensorToTensor", *inputs, row_partition_types=tuple(kinds)))


def ragged_rows(rng):
    levels, values = _ragged(rng)
    dims = [number(rng, 0, 3) for _ in range(number(rng, 0, 2))]
    indices, rank = (
        ints(rng, rng.integers(len(levels[0]) - 1, size=dims)),
        len(levels) + len(dims) - 1,
    )
    return Case(
        Node("RaggedGather", levels, values, indices, OUTPUT_RAGGED_RANK=rank),
        Node("RaggedTensorToSparse", levels, values),
    )


def ragged_range(rng):
    dtype, rows = pick(rng, *NUMBERS), number(rng, 0, 9)
    choices = [[-7, 0, 2.3], [-9, 0, 5, 40.5], [-3, -1.1, 1, 2.7]]
    bounds = (np.asarray(rng.choice(x, pick(rng, (), rows))).astype(dtype) for x in choices)
    return Case(Node("RaggedRange", *bounds, Tsplits=pick(rng, rt.int32, rt.int64)))


def _coordinates(rng, dims):
    return rng.integers(0, dims, (pick(rng, 0, 1, 5, 300), len(dims)))


def sparse_entries(rng):
    dims = np.int64(shape(rng, 1, 3, 1))
    indices, is_ordered = _coordinates(rng, dims), chance(rng)
    indices = np.unique(indices, axis=0) if is_ordered else indices
    values, new = _any_values(rng, [len(indices)]), pick(rng, [-1], [*dims[::-1]], [dims[0], 1, -1])
    default, axis = Leaf(_like(rng, values, [])), axis_of(rng, len(dims))
    dense = indices[:, 0] if len(dims) == 1 and chance(rng) else indices, dims
    return Case(
        Node("SparseReshape", indices, dims, np.int64(new)),
        Node("SparseFillEmptyRows", indices, values, dims, default),
        Node("SparseReorder", indices, values, dims),
        Node(
            "SparseConcat",
            (indices, indices[:2]),
            (values, values[:2]),
            (dims, dims),
            concat_dim=axis,
        ),
        Node("SparseSlice", indices, values, dims, rng.integers(dims + 2), rng.integers(dims + 2)),
        Node("SparseToDense", *dense, values, default, validate_indices=is_ordered),
    )


def sparse_arithmetic(rng):
    dims, dtype = np.int64(shape(rng, 1, 3, 1)), pick(rng, "float32", "float64")
    indices = _coordinates(rng, dims)
    parts = Leaf(indices), Leaf(small(rng, [len(indices)], dtype)), Leaf(dims)
    dense = small(rng, [pick(rng, 1, size) for size in dims[number(rng, 0, len(dims)) :]], dtype)
    axes = np.int32([axis_of(rng, len(dims)) for _ in range(number(rng, 0, 2))])
    return Case(
        Node(f"SparseDenseCwise{pick(rng, 'Add', 'Mul', 'Div')}", *parts, dense),
        Node("SparseReduceSum", *parts, axes, keep_dims=chance(rng)),
    )


def bincounts(rng):
    values = ints(
        rng, rng.integers(0, 12, [pick(rng, 0, 1, 5, 50) for _ in range(number(rng, 1, 2))])
    )
    size, flat = values.dtype.type(pick(rng, 0, 5, 15, 5000)), values.reshape(-1)
    weights = small(rng, pick(rng, [0], values.shape), pick(rng, *NUMBERS))
    counted, binary = (size, weights.reshape(-1)), {"binary_output": chance(rng, 0.3)}
    dims = np.int64([4, 3][: values.ndim])
    indices = rng.integers(0, dims, (flat.size, len(dims)))
    return Case(
        Node("Bincount", np.int32(values), np.int32(size), weights),
        Node("DenseBincount", values, size, weights, **binary),
        Node("RaggedBincount", splits(rng, flat.size), flat, *counted, **binary),
        Node("SparseBincount", indices, flat, dims, *counted, **binary),
    )


def bucketize(rng):
    x = (rng.integers(-9, 9, shape(rng, 0, 2)) / 2).astype(pick(rng, *NUMBERS))
    boundaries = np.sort(rng.integers(-4, 4, pick(rng, 0, 1, 2, 5, 16))).astype(float).tolist()
    return Case(Node("Bucketize", x, boundaries=boundaries))


DRAWS = [ragged_to_tensor, ragged_rows, ragged_range, sparse_entries]
DRAWS += [sparse_arithmetic, bincounts, bucketize]
