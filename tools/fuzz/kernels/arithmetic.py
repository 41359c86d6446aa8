"""Cases for elementwise kernels and groups, scalar steps, jumps and random numbers."""

import numpy as np

import graphrt as rt
from graphrt import ops
from graphrt.ir.traits import BROADCAST, CHANNELS, CONDITION
from tools.fuzz.kernels.draws import (
    NUMBERS,
    axis_of,
    chance,
    number,
    pick,
    positive,
    shape,
    small,
)
from tools.fuzz.kernels.formulas import FORMULAS
from tools.fuzz.kernels.nodes import Case, Leaf, Node, fixed

_COMPARISONS = ["Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual"]
_EXACT_UNARY = ["Abs", "Neg", "Sign", "Relu", "Relu6", "Round", "ZerosLike"]
_EXACT_BINARY = ["AddV2", "AddV2", "Sub", "Mul", "Mul", "Maximum", "Minimum"]
_SCALAR_OPS = [
    *("AddV2", "Sub", "Mul", "Neg", "Square", "Maximum", "Minimum", "Div", "Abs", "Sqrt", "Cast"),
    *("FloorDiv", "FloorMod", "BitwiseAnd", "BitwiseXor", "RightShift", "SelectV2", "LogicalOr"),
    *_COMPARISONS,
]


def _broadcastable(rng, dims):
    if chance(rng):
        return dims
    return [pick(rng, size, size, 1) for size in dims[number(rng, 0, len(dims)) :]]


def _formula(rng, op_type, dims, told=None):
    allowed, definition = FORMULAS[op_type], rt.op_def(op_type)
    dtype = pick(rng, *allowed).name
    shapes = [dims] * len(definition.inputs)
    if definition.traits.elementwise == BROADCAST:
        shapes = [_broadcastable(rng, dims) for _ in shapes]
    elif definition.traits.elementwise == CHANNELS:
        dims = shape(rng, 4, 4)
        shapes = [dims, *[dims[-1:]] * (len(shapes) - 1)]
    elif definition.traits.elementwise == CONDITION:
        shapes[0] = pick(rng, dims, dims[:1], [])
    dtypes = ["bool" if op_type.startswith("Select") else dtype, *[dtype] * (len(shapes) - 1)]
    inputs = [Leaf(small(rng, *pair), told) for pair in zip(shapes, dtypes, strict=True)]
    if op_type == "AddN":
        return Node(op_type, tuple(small(rng, dims, dtype) for _ in range(pick(rng, 1, 3, 70))))
    if op_type == "Cast":
        # A float that is out of an integer's range has no defined cast.
        targets = [to for to in allowed if "float" not in dtype or not to.is_integer]
        if dtype == "float32" and chance(rng, 0.3):
            inputs = [Node(op_type, *inputs, DstT=pick(rng, rt.float8_e4m3fn, rt.float8_e5m2))]
        return Node(op_type, *inputs, DstT=pick(rng, *targets))
    if op_type.startswith("FusedBatchNorm"):
        return Node(op_type, *inputs[:4], positive(rng, dims[-1:]), is_training=False).output(0)
    return Node(op_type, *inputs)


def one_formula(rng):
    return Case(_formula(rng, pick(rng, *FORMULAS), shape(rng, 0, 4)), tolerance=1e-5)


def any_bits(rng):
    """Every kind of float and integer through a formula, for the sanitizers' sake."""
    case = Case(_formula(rng, pick(rng, *FORMULAS), [pick(rng, 1, 300, 300)]), tolerance=1e-5)
    for leaf in case.leaves:
        dims, dtype = leaf.value.shape, leaf.value.dtype
        if dtype.kind in "if":
            leaf.value = np.frombuffer(rng.bytes(leaf.value.nbytes), dtype).reshape(dims).copy()
            if dtype.kind == "f":
                leaf.value.reshape(-1)[:1] = np.nan  # so that only exact results are compared
    return case


def scalar_step(rng):
    return Case(_formula(rng, pick(rng, *_SCALAR_OPS), [], "shape"), tolerance=1e-6)


def float_to_integer(rng):
    """Only the result's shape is compared, since it is undefined out of range."""
    x = small(rng, pick(rng, [], shape(rng, 1, 2)), pick(rng, "float32", "float64"))
    whole = Node("Cast", x, DstT=pick(rng, rt.int32, rt.int64, rt.uint8, rt.int16))
    return Case(
        Node("Minimum", Node("Maximum", whole, Node("OnesLike", whole)), Node("OnesLike", whole))
    )


def _viewed(rng, dims, dtype):
    """Something of shape `dims`, read through a slice, a pad, a roll or a split."""
    dims, rank = np.array(dims, int), len(dims)
    before, after = rng.integers(0, 3, (2, rank)) * (rng.random((2, rank)) < 0.5)

    def source(sizes):
        sizes = [int(size) for size in sizes]
        is_nested = chance(rng, 0.25) and np.prod(sizes) < 50_000
        return _viewed(rng, sizes, dtype) if is_nested else Leaf(small(rng, sizes, dtype), "shape")

    kind = pick(rng, "slice", "stride", "pad", "roll", "split", "unit") if rank else "unit"
    if kind == "slice":
        return Node("Slice", source(dims + before + after), fixed(before), fixed(dims))
    if kind == "stride":
        steps = rng.choice([1, 1, 1, 2, -1, -2], rank)
        bounds = (fixed(x) for x in (0 * steps, 0 * steps, steps))
        masks = dict.fromkeys(("begin_mask", "end_mask"), 2**rank - 1)
        return Node("StridedSlice", source(dims * abs(steps)), *bounds, **masks)
    if kind == "pad":
        borders = np.stack([before, after], 1) * (before + after <= dims)[:, None]
        inner = source(dims - borders.sum(1))
        return Node("PadV2", inner, fixed(borders), fixed(pick(rng, 0, 0, 2), dtype))
    if kind == "roll":
        return Node("Roll", source(dims), fixed(number(rng, -9, 9)), fixed(axis_of(rng, rank)))
    if kind == "split":
        axis = axis_of(rng, rank)
        dims[axis] *= 2
        return Node("Split", fixed(axis, "i"), source(dims), num_split=2).output(number(rng, 0, 1))
    return Node("Squeeze", source([1, *dims]), axis=[0])


def elementwise_group(rng):
    """Exact steps, and perhaps a function at the end, where its rounding cannot be magnified."""
    dims, dtype = shape(rng, 0, 4), pick(rng, *NUMBERS)

    def operand():
        own = _broadcastable(rng, dims)
        if chance(rng, 0.4):
            return _viewed(rng, own, dtype)
        return fixed(small(rng, [], dtype)) if chance(rng, 0.2) else Leaf(small(rng, own, dtype))

    made = [operand()]
    for _ in range(number(rng, 1, 6)):
        x, y = made[-1], operand() if chance(rng, 0.7) else pick(rng, *made)
        if chance(rng, 0.2):
            made.append(Node(pick(rng, *_EXACT_UNARY), x))
        elif chance(rng, 0.2):
            test = Node(pick(rng, *_COMPARISONS), x, y)
            made.append(Node("SelectV2", test, pick(rng, *made), operand()))
        else:
            made.append(Node(pick(rng, *_EXACT_BINARY), *pick(rng, (x, y), (y, x))))
    results = [made[-1], *(x for x in made[:-1] if isinstance(x, Node) and chance(rng, 0.2))]
    if chance(rng, 0.3):
        ending = ("Tanh", "Sigmoid", "Erf") if "float" in dtype else ("Invert", "Square")
        results.append(Node(pick(rng, *ending), made[-1]))
    return Case(*results, tolerance=1e-5)


def _branch(selector, x):
    return rt.cond(ops.Reshape(selector, []), lambda: x + x, lambda: -x)


def _by_truth(selector, x):
    """An If, whose selector may have any dtype and shape."""
    with rt.Graph() as bodies:
        parameter = rt.placeholder(x.dtype)
        made = {"doubled": parameter + parameter, "negated": -parameter}
    doubled, negated = (rt.GraphToFunction(bodies, n, [parameter], [y]) for n, y in made.items())
    return ops.StatelessIf(selector, [x], [x.dtype], doubled, negated)


def _count(limit, x, comparison):
    def goes_on(count, _):
        return ops.LogicalAnd(count < 6, getattr(ops, comparison)(count, limit))

    start, limit = rt.constant(0, limit.dtype), ops.Reshape(limit, [])
    return rt.while_loop(goes_on, lambda count, x: [count + 1, x + x], [start, x])


def _switch(index, x):
    with rt.Graph() as bodies:
        parameter = rt.placeholder(x.dtype)
        made = [parameter + parameter, -parameter]
    branches = [rt.GraphToFunction(bodies, f"f{n}", [parameter], [y]) for n, y in enumerate(made)]
    return ops.StatelessCase(index, [x], [x.dtype], branches)


def merged(selector, x):
    unless, when = ops.Switch(x, selector)
    return ops.Merge([-unless, when + when])


def jumps(rng):
    x, dtype = small(rng, pick(rng, [], [3], [40]), pick(rng, *NUMBERS)), pick(rng, *NUMBERS)
    test = Node(pick(rng, *_COMPARISONS), small(rng, [], dtype), small(rng, [], dtype))
    return Case(
        pick(
            rng,
            Node(_branch, test, x),
            Node(merged, Leaf(chance(rng), "nothing"), x),
            Node(_by_truth, small(rng, pick(rng, [], [], [0], [2]), pick(rng, "bool", dtype)), x),
            Node(_count, small(rng, [], dtype), x, comparison=pick(rng, *_COMPARISONS)),
            Node(_switch, small(rng, [], "int32"), x),
        )
    )


def measures(rng):
    x = Leaf(small(rng, shape(rng)), "nothing")
    return Case(Node("Shape", x), Node("Size", x), Node("Rank", x))


DRAWS = [
    *[one_formula] * 4,
    *[elementwise_group] * 8,
    *[any_bits, scalar_step, jumps] * 2,
]
DRAWS += [float_to_integer, measures]
