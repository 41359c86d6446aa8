"""Random valid nodes for the kernels that move, find and pool.

Each function takes a generator and gives the op's type, its inputs and its attributes. A tuple
among the inputs stands for a list of tensors.
"""

import numpy as np

from graphrt import ops
from graphrt.ir import dtypes
from graphrt.ir.shape import Shape
from tools.fuzz.kernels.draws import (
    DTYPES,
    axis_of,
    data,
    images,
    ints,
    number,
    pick,
    resized,
    shape,
)

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


@case
def reshape(rng):
    dims = shape(rng)
    new = [*rng.permutation(dims), 1]
    if 0 not in dims and rng.random() < 0.6:
        new[axis_of(rng, len(new))] = -1
    return "Reshape", [data(rng, dims), ints(rng, new)], {}


@case
def expand_dims(rng):
    x = data(rng, shape(rng))
    return "ExpandDims", [x, ints(rng, axis_of(rng, x.ndim + 1))], {}


@case
def squeeze(rng):
    dims = rng.integers(1, 3, number(rng, 0, 8))
    axes = [at - pick(rng, 0, len(dims)) for at in np.flatnonzero(dims == 1) if rng.random() < 0.5]
    return "Squeeze", [data(rng, dims)], {"squeeze_dims": axes}


@case
def ensure_shape(rng):
    dims = shape(rng)
    stated = pick(rng, None, *[[pick(rng, size, None) for size in dims]] * 4)
    return "EnsureShape", [data(rng, dims)], {"shape": Shape(stated)}


@case
def bitcast(rng):
    old, new = (pick(rng, dtypes.uint8, dtypes.int16, dtypes.int32, dtypes.int64) for _ in "ab")
    last = [new.itemsize // old.itemsize] if new.itemsize > old.itemsize else []
    return "Bitcast", [data(rng, shape(rng, 0, 3) + last, old.name)], {"type": new}


@case
def measure(rng):
    x, attrs = data(rng, shape(rng)), {"out_type": pick(rng, *dtypes.INDEX)}
    both = (x, data(rng, shape(rng), x.dtype.name))
    return pick(
        rng,
        ("Shape", [x], attrs),
        ("Size", [x], attrs),
        ("Rank", [x], {}),
        ("ShapeN", [both], attrs),
    )


@case
def fill(rng):
    return "Fill", [ints(rng, shape(rng)), data(rng, [])], {}


@case
def count(rng):
    dtype = pick(rng, np.int32, np.int64, np.float32, np.float64)
    start, delta = number(rng, -50, 50), pick(rng, -1, 1) * rng.uniform(1, 4)
    limit = start + delta * pick(rng, 0, 1, 7, 30_000)
    return "Range", [np.array(value).astype(dtype) for value in (start, limit, delta)], {}


@case
def broadcast_to(rng):
    dims = shape(rng)
    given = [pick(rng, size, 1) for size in dims[number(rng, 0, len(dims)) :]]
    return "BroadcastTo", [data(rng, given), ints(rng, dims)], {}


@case
def tile(rng):
    dims = shape(rng, 0, 4)
    multiples = [pick(rng, 0, *[1, 2, 3] * 5) if size > 3 else number(rng, 1, 9) for size in dims]
    return "Tile", [data(rng, dims), ints(rng, multiples)], {}


@case
def transpose(rng):
    x = data(rng, shape(rng, 0, pick(rng, 2, 3, 4, 8)))
    return "Transpose", [x, ints(rng, rng.permutation(x.ndim))], {}


@case
def reverse(rng):
    x = data(rng, shape(rng))
    axes = rng.permutation(x.ndim)[: number(rng, 0, x.ndim)]
    return "ReverseV2", [x, ints(rng, [axis - pick(rng, 0, x.ndim) for axis in axes])], {}


@case
def pack(rng):
    dims, dtype = shape(rng, 0, 4), pick(rng, *DTYPES)
    values = tuple(data(rng, dims, dtype) for _ in range(number(rng, 1, 5)))
    return "Pack", [values], {"axis": axis_of(rng, len(dims) + 1)}


@case
def unpack(rng):
    dims, count = shape(rng, 1), number(rng, 1, 5)
    axis = axis_of(rng, len(dims))
    return "Unpack", [data(rng, resized(dims, axis, count))], {"num": count, "axis": axis}


@case
def concat(rng):
    dims, dtype = shape(rng, 1), pick(rng, *DTYPES)
    axis = axis_of(rng, len(dims))
    sizes = rng.integers(0, dims[axis] + 2, number(rng, 2, 5))
    values = tuple(data(rng, resized(dims, axis, size), dtype) for size in sizes)
    if rng.random() < 0.2:
        return "Concat", [np.int32(axis), values], {}
    return "ConcatV2", [values, ints(rng, axis)], {}


@case
def split(rng):
    dims, count = shape(rng, 1), number(rng, 1, 4)
    axis = axis_of(rng, len(dims))
    x = data(rng, resized(dims, axis, dims[axis] * count))
    if rng.random() < 0.4:
        return "Split", [np.int32(axis), x], {"num_split": count}
    sizes = rng.multinomial(x.shape[axis], [1 / count] * count)
    sizes[axis_of(rng, count) :][: number(rng, 0, 1)] = -1
    return "SplitV", [x, ints(rng, sizes), np.int32(axis)], {"num_split": count}


@case
def slice_(rng):
    dims = shape(rng)
    begin = [pick(rng, 0, number(rng, 0, size // 2), number(rng, 0, size)) for size in dims]
    sizes = [pick(rng, -1, number(rng, 0, size - at)) for size, at in zip(dims, begin, strict=True)]
    return "Slice", [data(rng, dims), *ints(rng, [begin, sizes])], {}


@case
def strided_slice(rng):
    dims = shape(rng)
    before = number(rng, 0, len(dims))
    after = dims[number(rng, before, len(dims)) :]
    parts = dims[:before] + (["ellipsis", *after] if rng.random() < 0.5 else [])
    for _ in range(pick(rng, 0, 0, 1, 2)):
        parts.insert(number(rng, 0, len(parts)), "new_axis")
    masks = dict.fromkeys(("begin", "end", "ellipsis", "new_axis", "shrink_axis"), 0)
    bounds = np.ones((3, len(parts)), pick(rng, np.int32, np.int64))
    for at, size in enumerate(parts):
        for name in ("begin", "end"):
            masks[name] |= (rng.random() < 0.6) << at
        if isinstance(size, str):
            masks[size] |= 1 << at
        elif size and rng.random() < 0.25:
            masks["shrink_axis"] |= 1 << at
            bounds[0, at] = axis_of(rng, size)
        else:
            bounds[:, at] = *rng.integers(-size - 2, size + 3, 2), pick(rng, 1, 1, 2, 3, -1, -2)
    attrs = {f"{name}_mask": mask for name, mask in masks.items()}
    return "StridedSlice", [data(rng, dims), *bounds], attrs


@case
def strided_slice_update(rng):
    _, (x, *bounds), attrs = strided_slice(rng)
    dims = ops.StridedSlice(x, *bounds, **attrs).numpy().shape
    dims = [pick(rng, size, size, 1) for size in dims[pick(rng, 0, 0, 1) :]]
    return "TensorStridedSliceUpdate", [x, *bounds, data(rng, dims, x.dtype.name)], attrs


@case
def pad(rng):
    x = data(rng, shape(rng))
    paddings = ints(rng, rng.choice([0, 0, 1, 2, 9 // max(x.ndim, 1)], (x.ndim, 2)))
    return pick(rng, ("Pad", [x, paddings], {}), ("PadV2", [x, paddings, np.ones((), x.dtype)], {}))


@case
def mirror_pad(rng):
    x, mode = data(rng, shape(rng, 0, 4, 1)), pick(rng, "REFLECT", "SYMMETRIC")
    paddings = [rng.integers(0, min(size, 20) + (mode == "SYMMETRIC"), 2) for size in x.shape]
    return "MirrorPad", [x, ints(rng, paddings).reshape(-1, 2)], {"mode": mode}


@case
def space_to_batch(rng):
    dims = shape(rng, 2, 5)
    block = rng.integers(1, 4, number(rng, 1, len(dims) - 1))
    paddings = rng.integers(0, 4, (len(block), 2))
    paddings[:, 1] += -(dims[1 : len(block) + 1] + paddings.sum(1)) % block
    return "SpaceToBatchND", [data(rng, dims), ints(rng, block), ints(rng, paddings)], {}


@case
def batch_to_space(rng):
    dims = shape(rng, 2, 5)
    block = rng.integers(1, 4, number(rng, 1, len(dims) - 1))
    crops = rng.integers(0, (dims[1 : len(block) + 1] * block)[:, None] // 2 + 1, (len(block), 2))
    x = data(rng, [min(dims[0], 2) * block.prod(), *dims[1:]])
    return "BatchToSpaceND", [x, ints(rng, block), ints(rng, crops)], {}


@case
def depth_blocks(rng):
    dims, block = np.array(shape(rng, 4, 4)), number(rng, 2, 3)
    op_type, factors = pick(
        rng, ("SpaceToDepth", [1, block, block, 1]), ("DepthToSpace", [1, 1, 1, block**2])
    )
    return op_type, [data(rng, dims * factors)], {"block_size": block}


@case
def gather(rng):
    params = data(rng, shape(rng, 1, 4, 1))
    axis = number(rng, 0, params.ndim - 1)
    batch_dims = number(rng, 0, axis)
    own = pick(rng, [], [0], [3], [2, 3], [1 + 100_000 * params.shape[axis] // params.size])
    indices = ints(rng, rng.integers(0, params.shape[axis], [*params.shape[:batch_dims], *own]))
    if axis == 0 and rng.random() < 0.5:
        return "Gather", [params, indices], {}
    batch_dims -= pick(rng, 0, indices.ndim) if own else 0
    axis -= pick(rng, 0, params.ndim)
    return "GatherV2", [params, indices, ints(rng, axis)], {"batch_dims": batch_dims}


@case
def gather_nd(rng):
    params = data(rng, shape(rng, 1, 4, 1))
    limits = np.array(params.shape[: number(rng, 0, params.ndim)], int)
    own = pick(rng, [], [0], [3], [2, 3], [1 + 50_000 * limits.prod() // params.size])
    return "GatherNd", [params, ints(rng, rng.integers(0, limits, [*own, len(limits)]))], {}


@case
def one_hot(rng):
    depth, (on, off) = number(rng, 0, 9), data(rng, [2])
    indices = ints(rng, rng.integers(-1, depth + 2, shape(rng, 0, 3)))
    return "OneHot", [indices, np.int32(depth), on, off], {"axis": number(rng, -1, indices.ndim)}


@case
def pool(rng):
    op_type, padding = pick(rng, "MaxPool", "AvgPool"), pick(rng, "SAME", "VALID", "EXPLICIT")
    ksize, strides = ([1, *rng.choice([1, 1, 2, 2, 3, 5, 7], 2), 1] for _ in "ks")
    attrs = {"ksize": ksize, "strides": strides, "padding": padding}
    if padding == "EXPLICIT":
        op_type, attrs["explicit_paddings"] = "MaxPool", list(rng.integers(np.repeat(ksize, 2)))
    x = images(rng, 1 if padding == "SAME" else max(ksize))
    if op_type == "MaxPool":
        x[rng.random(x.shape) < 0.1] = pick(rng, np.nan, np.inf, -np.inf)
    return op_type, [x], attrs
