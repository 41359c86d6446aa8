"""Cases for products, convolutions and attention, with what may be fused after them."""

import numpy as np

import graphrt as rt
from tools.fuzz.kernels.draws import CHANNELS, chance, ints, number, pick, small
from tools.fuzz.kernels.nodes import Case, Leaf, Node, fixed

_TOLERANCE = 1e-4


def _size(rng):
    return number(rng, 1, pick(rng, 1, 3, 3, 20, 20, 20, 20, 130, 130, 450))


def _weights(rng, dims):
    return Leaf(small(rng, dims), pick(rng, "value", "value", "shape"))


def _activated(rng, x, columns):
    kind = pick(
        rng,
        "",
        "",
        "Relu",
        "Relu6",
        "Tanh",
        "Sigmoid",
        "LeakyRelu",
        "clip",
        "prelu",
        "gelu",
        "swish",
    )
    if kind == "clip":
        return Node("ClipByValue", x, fixed(-1, "f"), fixed(3, "f"))
    if kind == "prelu":
        below = Node("Mul", fixed(small(rng, [columns])), Node("Relu", Node("Neg", x)))
        return Node("AddV2", Node("Relu", x), below)
    if kind == "gelu":
        nonlinear = Node("AddV2", Node("Erf", Node("Mul", x, fixed(0.5**0.5, "f"))), fixed(1, "f"))
        return Node("Mul", Node("Mul", x, fixed(0.5, "f")), nonlinear)
    if kind == "swish":
        return Node("Mul", x, Node("Sigmoid", x))
    return Node(kind, x) if kind else x


def _with_epilogue(rng, x, dims):
    """A case of `x`, of shape `dims`, and some of bias, reshape, residuals and activation."""
    if dims and chance(rng, 0.7):
        if chance(rng):
            x = Node("AddV2", x, fixed(small(rng, dims[-1:])))
        if chance(rng, 0.15):
            dims = [int(np.prod(dims[:-1])), dims[-1]]
            x = Node(
                "Reshape",
                x,
                Leaf(ints(rng, pick(rng, dims, [-1, dims[1]])), pick(rng, "value", "shape")),
            )
        if chance(rng, 0.3):
            x = Node("AddV2", x, Node("Abs", small(rng, dims)))  # its memory may be overwritten
        x = _activated(rng, x, dims[-1])
        if chance(rng, 0.2):
            x = Node("AddV2", small(rng, dims), x)
    return Case(x, tolerance=_TOLERANCE)


def matrices(rng):
    rows, depth, columns = _size(rng), pick(rng, _size(rng), _size(rng), 300, 1100), _size(rng)
    flips, batch = (chance(rng, 0.3), chance(rng, 0.3)), list(rng.integers(1, 4, number(rng, 0, 2)))
    a, b = [rows, depth][:: 1 - 2 * flips[0]], [depth, columns][:: 1 - 2 * flips[1]]
    if not batch:
        x = Node(
            "MatMul", small(rng, a), _weights(rng, b), transpose_a=flips[0], transpose_b=flips[1]
        )
        return _with_epilogue(rng, x, [rows, columns])
    op_type = pick(rng, "BatchMatMul", "BatchMatMulV2", "BatchMatMulV2")
    other = batch if op_type == "BatchMatMul" else pick(rng, batch, [], [1], batch[-1:])
    operands = small(rng, batch + a), _weights(rng, other + b)
    x = Node(op_type, *operands, adj_x=flips[0], adj_y=flips[1])
    return _with_epilogue(rng, x, [*batch, rows, columns])


def widening_product(rng):
    a, b, result = pick(
        rng,
        *[(pick(rng, rt.int8, rt.uint8), pick(rng, rt.int8, rt.uint8), rt.int32)] * 4,
        (rt.int32,) * 3,
        (rt.int64,) * 3,
        (rt.bfloat16, rt.bfloat16, rt.float32),
    )
    rows, depth, columns = _size(rng), pick(rng, _size(rng), _size(rng), 2100), _size(rng)
    batch, flips = pick(rng, [], [2]), (chance(rng, 0.3), chance(rng, 0.3))
    x = small(rng, batch + [rows, depth][:: 1 - 2 * flips[0]], a.numpy)
    y = small(rng, pick(rng, batch, []) + [depth, columns][:: 1 - 2 * flips[1]], b.numpy)
    operands = x, Leaf(y, pick(rng, "value", "shape"))
    product = Node("BatchMatMulV3", *operands, Tout=result, adj_x=flips[0], adj_y=flips[1])
    return Case(product, tolerance=_TOLERANCE)


def layer_after_relu(rng):
    """Its weights may be large enough to be narrowed, to bytes or to half floats."""
    rows, depth, columns = pick(rng, 1, _size(rng)), number(rng, 30, 400), number(rng, 60, 400)
    weights = small(rng, [depth, columns])
    weights[:: pick(rng, depth, 7)] *= pick(rng, 1, 2**-8)
    x = Node("MatMul", Node("Relu", small(rng, [rows, depth])), Leaf(weights, "value"))
    return _with_epilogue(rng, x, [rows, columns])


def einsum(rng):
    sizes = {label: pick(rng, 1, 2, 3, 5, number(rng, 1, 18)) for label in "abcde"}
    a, b = ("".join(rng.choice(list(sizes), number(rng, 0, 4), chance(rng, 0.1))) for _ in "ab")
    out = "".join(label for label in rng.permutation(sorted({*a, *b})) if chance(rng, 0.7))
    batch = pick(rng, [], [], [2], [3, 1])
    dots, dims = "..." * bool(batch), [[*batch, *(sizes[x] for x in each)] for each in (a, b, out)]
    operands = small(rng, dims[0]), _weights(rng, dims[1])
    x = Node("Einsum", operands, equation=f"{dots}{a},{dots}{b}->{dots}{out}")
    return _with_epilogue(rng, x, dims[2])


def _window(rng, is_plain=False, is_square=False):
    """Attributes, and the sides of the image, of the filter and of the result."""
    taps = np.array([3, 3]) if is_plain else rng.choice([1, 1, 2, 3, 3, 5], 2)
    strides, dilations = (rng.choice([1] if is_plain else [1, 1, 1, 2, 3], 2) for _ in "sd")
    strides[1] = strides[0] if is_square else strides[1]
    extent, padding = (taps - 1) * dilations + 1, pick(rng, "SAME", "VALID", "EXPLICIT")
    borders = rng.integers(0, 4, (2, 2)) * (padding == "EXPLICIT")
    sides = rng.integers(0, pick(rng, 2, 6, 16, 16 + 14 * is_plain), 2) + (
        1 if padding == "SAME" else extent
    )
    if chance(rng, 0.03):
        sides[1] += 500  # depthwise rows are cut in pieces
    if not is_plain and chance(rng, 0.1):  # vast steps and paddings, which leave a small result
        far, axis = pick(rng, 2**10, 2**20, 2**28, 2**29 - 3, 2**31), number(rng, 0, 1)
        strides[slice(None) if is_square else axis] = far
        borders[axis] += far * (padding == "EXPLICIT") * rng.integers(0, 2, 2)
        if padding == "SAME" and chance(rng):
            dilations[axis] = far // 2
    counts = (sides + borders.sum(1) - (1 if padding == "SAME" else extent)) // strides + 1
    attrs = {"strides": [1, *strides.tolist(), 1], "dilations": [1, *dilations.tolist(), 1]}
    attrs["padding"] = padding
    if padding == "EXPLICIT":
        attrs["explicit_paddings"] = [0, 0, *borders.reshape(-1).tolist(), 0, 0]
    return attrs, sides.tolist(), taps.tolist(), counts.tolist()


def _convolved(rng, is_depthwise=False, is_plain=False):
    """Attributes, and the shapes of an image, a filter and their result."""
    attrs, sides, taps, counts = _window(rng, is_plain, is_depthwise)
    batch, depth, filters = number(rng, 1, 2), pick(rng, *CHANNELS), pick(rng, *CHANNELS)
    if is_plain:
        depth, filters = (pick(rng, 32, 40, 67, 100, 3 * 400 // sum(sides) + 1) for _ in "df")
    groups = 1 if is_plain or is_depthwise else pick(rng, 1, 1, 1, 2, 3)
    if groups > 2 and chance(rng):  # groups that share a vector
        groups, depth = number(rng, 2, 9), (filters := pick(rng, 2, 4, 8))
    filters = pick(rng, 1, 1, 2, 3) if is_depthwise else filters * groups
    channels = filters * depth if is_depthwise else filters
    return (
        attrs,
        [batch, *sides, depth * groups],
        [*taps, depth, filters],
        [batch, *counts, channels],
    )


def convolution(rng):
    attrs, image, weights, result = _convolved(rng)
    x = Node("Conv2D", small(rng, image), _weights(rng, weights), **attrs)
    return _with_epilogue(rng, x, result)


def winograd(rng):
    attrs, image, weights, result = _convolved(rng, is_plain=True)
    taps = (
        small(rng, weights) / 64
    )  # its rounding follows the sums' size, which an activation would hide
    if chance(rng, 0.3):
        operands = fixed(image, "i"), Leaf(taps, "shape"), small(rng, result)
        return _with_epilogue(rng, Node("Conv2DBackpropInput", *operands, **attrs), image)
    if chance(rng, 0.2):
        operands = small(rng, image), np.int32(weights), small(rng, result)
        return Case(Node("Conv2DBackpropFilter", *operands, **attrs), tolerance=_TOLERANCE)
    x = Leaf(small(rng, image), pick(rng, "shape", "channels"))
    given = Leaf(taps, pick(rng, "value", "value", "shape"))
    return _with_epilogue(rng, Node("Conv2D", x, given, **attrs), result)


def depthwise(rng):
    attrs, image, weights, result = _convolved(rng, is_depthwise=True)
    op_type = pick(rng, "DepthwiseConv2dNative", "DepthwiseConv2dNative", "Conv2D")
    if op_type == "Conv2D":
        weights[2:] = 1, result[3]
    x = Node(op_type, small(rng, image), _weights(rng, weights), **attrs)
    return _with_epilogue(rng, x, result)


def separable(rng):
    """It is fused for a large image, or for one of unknown size and many channels."""
    attrs, sides, taps, counts = _window(rng, is_square=True)
    batch, wide, expands = number(rng, 1, 2), number(rng, 123, 140), chance(rng, 0.7)
    plain = {"strides": [1, 1, 1, 1], "padding": "SAME"}
    depth = pick(rng, *CHANNELS) if expands else wide
    x = Leaf(small(rng, [batch, *sides, depth]), "channels")
    if expands:
        side = pick(rng, 1, 3) if depth <= 4 else 1
        x = Node("Relu6", Node("Conv2D", x, fixed(small(rng, [side, side, depth, wide])), **plain))
    x = Node("DepthwiseConv2dNative", x, fixed(small(rng, [*taps, wide, 1])), **attrs)
    if expands and chance(rng, 0.3):
        return _with_epilogue(rng, x, [batch, *counts, wide])
    filters = pick(rng, *CHANNELS)
    x = Node("Conv2D", Node("Relu", x), fixed(small(rng, [1, 1, wide, filters])), **plain)
    return _with_epilogue(rng, x, [batch, *counts, filters])


def convolution_gradient(rng):
    is_depthwise = chance(rng, 0.4)
    attrs, image, weights, result = _convolved(rng, is_depthwise)
    name, grad = "DepthwiseConv2dNative" if is_depthwise else "Conv2D", small(rng, result)
    if chance(rng):
        x = Node(f"{name}BackpropInput", np.int32(image), _weights(rng, weights), grad, **attrs)
        return _with_epilogue(rng, x, image)
    x = Node(f"{name}BackpropFilter", small(rng, image), np.int32(weights), grad, **attrs)
    return Case(x, tolerance=_TOLERANCE)


def _volume_window(rng, is_plain):
    """As `_window`, over three axes."""
    taps = [pick(rng, 1, 2, 3, 3, 5), 3, 3] if is_plain else rng.choice([1, 1, 2, 3, 3], 3).tolist()
    strides, dilations = (rng.choice([1] if is_plain else [1, 1, 1, 2, 3], 3) for _ in "sd")
    padding = pick(rng, "SAME", "VALID")
    least = 1 if padding == "SAME" else (np.array(taps) - 1) * dilations + 1
    sides = least + rng.integers(0, [pick(rng, 3, 8, 20), 9, pick(rng, 2, 12)])
    attrs = {"strides": [1, *strides.tolist(), 1], "dilations": [1, *dilations.tolist(), 1]}
    counts = (sides - least) // strides + 1
    return attrs | {"padding": padding}, sides.tolist(), taps, counts.tolist()


def volume(rng):
    """Conv3D or one of its gradients."""
    is_plain = chance(rng, 0.3)
    attrs, sides, taps, counts = _volume_window(rng, is_plain)
    batch, groups = number(rng, 1, 2), 1 if is_plain else pick(rng, 1, 1, 2, 5, 17)
    widths = (16, 27, 40) if is_plain else (1, 1, 3) if groups > 2 else (1, 2, 3, 8, 19)
    depth, filters = pick(rng, *widths), groups * pick(rng, *widths)
    image, result = [batch, *sides, groups * depth], [batch, *counts, filters]
    weights = Leaf(small(rng, [*taps, depth, filters]) / 64, pick(rng, "value", "shape"))
    if chance(rng):
        x = Node("Conv3D", Leaf(small(rng, image), "shape"), weights, **attrs)
        return _with_epilogue(rng, x, result)
    if chance(rng, 0.7):
        x = Node("Conv3DBackpropInputV2", fixed(image, "i"), weights, small(rng, result), **attrs)
        return _with_epilogue(rng, x, image)
    operands = small(rng, image), np.int32(weights.value.shape), small(rng, result)
    return Case(Node("Conv3DBackpropFilterV2", *operands, **attrs), tolerance=_TOLERANCE)


def volume_pool(rng):
    attrs, sides, taps, _ = _volume_window(rng, is_plain=False)
    del attrs["dilations"]
    attrs["ksize"] = [1, *taps, 1]
    x = small(rng, [number(rng, 1, 2), *sides, pick(rng, *CHANNELS)])
    op_type = pick(rng, "MaxPool3D", "AvgPool3D")
    pooled = Node(op_type, x, **attrs)
    if chance(rng):
        return Case(pooled, tolerance=_TOLERANCE)
    given = (x, pooled) if op_type == "MaxPool3D" else (np.int32(x.shape),)
    return Case(Node(f"{op_type}Grad", *given, Node("Neg", pooled), **attrs), tolerance=_TOLERANCE)


def attention(rng):
    heads = [number(rng, 1, 3) for _ in range(number(rng, 0, 2))]
    queries, keys, depth, width = _size(rng), _size(rng), number(rng, 1, 20), _size(rng)
    told, is_interleaved = pick(rng, "shape", "batch", "rank"), len(heads) == 2 and chance(rng)

    def swapped(x):
        return Node("Transpose", x, fixed([0, 2, 1, 3])) if is_interleaved else x

    def operand(rows, columns):
        dims = [heads[0], rows, heads[1]] if is_interleaved else [*heads, rows]
        return swapped(Leaf(small(rng, [*dims, columns]), told))

    scores = Node("BatchMatMulV2", operand(queries, depth), operand(keys, depth), adj_y=True)
    if chance(rng):
        scores = Node("Mul", scores, fixed(0.25, "f"))
    for _ in range(number(rng, 0, 2)):
        dims = [pick(rng, size, size, 1) for size in [*heads, queries, keys]]
        dims = dims[number(rng, 0, len(dims) - 1) :]
        is_seen = np.indices(dims).sum(0) < number(rng, 0, sum(dims))
        scores = pick(
            rng,
            Node(pick(rng, "AddV2", "Sub", "Mul"), scores, Leaf(small(rng, dims), told)),
            Node("AddV2", scores, Leaf(np.float32(-1024) * ~is_seen, told)),
            Node("SelectV2", Leaf(is_seen, told), scores, fixed(-1e4, "f")),
        )
    mixed = Node("BatchMatMulV2", Node("Softmax", scores), operand(keys, width))
    return Case(swapped(mixed), tolerance=_TOLERANCE)


def other_dtype(rng):
    windows = convolution, depthwise, convolution_gradient, winograd, volume
    return _retyped(rng, pick(rng, matrices, matrices, einsum, attention, *windows))


def gradient_in_other_dtype(rng):
    return _retyped(rng, convolution_gradient)


def _retyped(rng, draw):
    case = draw(rng)
    case.float32_tolerance = case.tolerance
    dtype, case.tolerance = pick(rng, (rt.float64, 1e-12), (rt.float16, 2e-3), (rt.bfloat16, 2e-2))
    for leaf in case.leaves:
        if leaf.value.dtype == np.float32:
            leaf.value = leaf.value.astype(dtype.numpy)
    return case


DRAWS = [*[matrices, einsum, convolution, depthwise, winograd, attention] * 3, *[other_dtype] * 6]
DRAWS += [*[convolution_gradient] * 4, *[separable, volume_pool] * 2, *[volume] * 4]
DRAWS += [widening_product, layer_after_relu, gradient_in_other_dtype] * 2
