"""Cases for reductions, normalizations, losses, and the gradients that need no filter."""

import numpy as np

import graphrt as rt
from tools.fuzz.kernels import movement
from tools.fuzz.kernels.draws import (
    CHANNELS,
    NUMBERS,
    axis_of,
    chance,
    ints,
    number,
    pick,
    positive,
    shape,
    small,
)
from tools.fuzz.kernels.nodes import Case, Leaf, Node, fixed

_TOLERANCE = 1e-4


def _factors(rng, dims, dtype):
    """Floats whose product cannot overflow on the way. That of integers may wrap."""
    x = small(rng, dims, dtype)
    return np.where(x < 0, -1, 1).astype(dtype) if "float" in dtype else x | 1


def reduction(rng):
    op_type = pick(rng, "Sum", "Sum", "Mean", "Prod", "Max", "Min", "All", "Any")
    dtype = "bool" if op_type in ("All", "Any") else pick(rng, *NUMBERS)
    dims = shape(rng, 0, pick(rng, 2, 4, 8))
    x = (_factors if op_type == "Prod" else small)(rng, dims, dtype)
    axes = [axis - pick(rng, 0, x.ndim) for axis in rng.permutation(x.ndim) if chance(rng)]
    node = Node(op_type, x, ints(rng, axes), keep_dims=chance(rng))
    return Case(node, tolerance=0 if op_type in ("Max", "Min") else 1e-6)


def along_axis(rng):
    op_type, dtype = pick(rng, "ArgMax", "ArgMin", "Cumsum", "Cumprod"), pick(rng, *NUMBERS)
    x = (_factors if op_type == "Cumprod" else small)(rng, shape(rng, 1, 4), dtype)
    axis = ints(rng, axis_of(rng, x.ndim))
    if op_type.startswith("Arg"):
        return Case(Node(op_type, x, axis, output_type=pick(rng, rt.int32, rt.int64)))
    return Case(Node(op_type, x, axis, exclusive=chance(rng), reverse=chance(rng)), tolerance=1e-6)


def running_logarithm(rng):
    x = small(rng, shape(rng, 1, 3), pick(rng, "float32", "float64"))
    attrs = {"exclusive": chance(rng), "reverse": chance(rng)}
    node = Node("CumulativeLogsumexp", x, ints(rng, axis_of(rng, x.ndim)), **attrs)
    return Case(node, tolerance=1e-3)


def softmax(rng):
    x = Node("Neg", small(rng, shape(rng, 1, 3)))  # its memory may be overwritten
    return Case(Node(pick(rng, "Softmax", "LogSoftmax"), x), tolerance=_TOLERANCE)


def layer_norm(rng):
    dims = shape(rng, 1, 3, 1)
    last = dims[-number(rng, 1, len(dims)) :]
    x, axes = Leaf(small(rng, dims), pick(rng, "shape", "batch")), fixed(range(-len(last), 0))
    centered = Node("Sub", x, Node("Mean", x, axes, keep_dims=True)) if chance(rng, 0.7) else x
    variance = Node("Mean", Node("Square", centered), axes, keep_dims=True)
    y = Node("Mul", centered, Node("Rsqrt", Node("AddV2", variance, fixed(0.01, "f"))))
    y = Node("AddV2", Node("Mul", y, fixed(small(rng, last))), fixed(small(rng, last)))
    return Case(y, tolerance=_TOLERANCE)


def batch_statistics(rng):
    dims = [*(number(rng, 1, pick(rng, 3, 12)) for _ in range(3)), pick(rng, *CHANNELS)]
    x, vectors = small(rng, dims), [positive(rng, dims[-1:]) for _ in range(4)]
    factor, version = pick(rng, 1.0, 0.5), pick(rng, "", "V2", "V3")
    norm = Node(f"FusedBatchNorm{version}", x, *vectors, epsilon=0.1, exponential_avg_factor=factor)
    grad = Node(
        "FusedBatchNormGrad",
        small(rng, dims),
        x,
        *vectors[:3],
        epsilon=0.1,
        is_training=chance(rng),
    )
    ones, nothing = np.ones(dims[1], "f"), np.zeros(0, "f")
    by_row = Node(
        "FusedBatchNormV3",
        Leaf(x[:1], "shape"),
        fixed(ones),
        fixed(0 * ones),
        fixed(nothing),
        fixed(nothing),
        epsilon=0.1,
        data_format="NCHW",
    )
    results = pick(
        rng,
        [norm.output(index) for index in range(5)],
        [grad.output(index) for index in range(3)],
        [by_row.output(0)],
        [Node("BiasAddGrad", small(rng, shape(rng, 2, 4)))],
    )
    return Case(*results, tolerance=_TOLERANCE)


def loss(rng):
    dims = shape(rng, 2, 2, 1)
    logits, classes = small(rng, dims), ints(rng, rng.integers(dims[1], size=dims[0]))
    node = pick(
        rng,
        Node("SoftmaxCrossEntropyWithLogits", logits, positive(rng, dims)),
        Node("SparseSoftmaxCrossEntropyWithLogits", logits, classes),
        Node("L2Loss", logits),
    )
    return Case(node, tolerance=_TOLERANCE)


def pool_gradient(rng):
    op_type, (x,), attrs = movement.pool(rng)
    x = small(rng, x.shape)
    pooled = Node(op_type, x, **attrs)
    given = (x, pooled) if op_type == "MaxPool" else (np.int32(x.shape),)
    return Case(Node(f"{op_type}Grad", *given, Node("Neg", pooled), **attrs), tolerance=_TOLERANCE)


def slice_gradient(rng):
    _, (x, *bounds), masks = movement.strided_slice(rng)
    taken = Node("StridedSlice", x, *bounds, **masks)
    dims = np.array(x.shape, bounds[0].dtype)
    return Case(Node("StridedSliceGrad", dims, *bounds, taken, **masks))


def routing(rng):
    dims = shape(rng, 0, 3)
    shapes = [[pick(rng, size, 1) for size in dims[number(rng, 0, len(dims)) :]] for _ in "ab"]
    return Case(Node("BroadcastGradientArgs", *map(pick(rng, np.int32, np.int64), shapes)))


DRAWS = [
    *[reduction] * 4,
    *[along_axis, running_logarithm, batch_statistics, loss, pool_gradient, routing] * 2,
]
DRAWS += [softmax, layer_norm, slice_gradient]
