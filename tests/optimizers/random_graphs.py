"""Seeded random graphs, biased towards the groups of ops that passes look for.

Every unknown dimension stands for the same size, so that the graphs run.
"""

import numpy as np

import graphrt as rt
from graphrt import ops
from graphrt.ir.graph import scopes

UNARY = [
    "Abs", "Ceil", "Elu", "Erf", "Exp", "Floor", "Identity", "LeakyRelu", "Log", "Neg",
    "Reciprocal", "Relu", "Relu6", "Round", "Rsqrt", "Sigmoid", "Sign", "Sin", "Softplus", "Sqrt",
    "Square", "StopGradient", "Tanh", "ZerosLike", "OnesLike",
]  # fmt: skip
BINARY = ["AddV2", "Add", "Sub", "Mul", "Mul", "RealDiv", "Maximum", "Minimum", "SquaredDifference"]
COMPARISONS = ["Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual"]
TEMPTING = [0.0, -0.0, 1.0, 1.0, -1.0, 2.0, 0.5, 3.0, 6.0, 1e-7]
DEEPEST = 2


def random_graph(seed):
    """A graph, its fetches and its feeds."""
    rng = np.random.default_rng(seed)
    with rt.Graph() as graph:
        dtype = rt.float64 if rng.random() < 0.12 else rt.float32
        maker = Maker(rng, dtype)
        feeds = [rt.placeholder(dtype, maker.dims()) for _ in range(rng.integers(1, 4))]
        maker.pool = list(feeds)
        if rng.random() < 0.3:
            maker.variables = [rt.Variable(maker.weights([3]), name=name) for name in "uv"]
        maker.grow(rng.integers(3, 14))
        made = maker.pool[len(feeds) :] or feeds
        unread = [tensor for tensor in made if not tensor.uses]
        fetches = [*unread, maker.choose(made), *maker.other_results, *maker.effects]
    return graph, list(dict.fromkeys(fetches)), feeds


def broadcasts(first, second):
    return all(a == b or 1 in (a, b) for a, b in zip(first[::-1], second[::-1], strict=False))


class Maker:
    """Adds nodes to the current graph. Each `add_` method gives a tensor, or None to pass."""

    def __init__(self, rng, dtype, pool=(), variables=(), depth=0):
        self.rng, self.dtype, self.depth = rng, dtype, depth
        self.pool, self.variables = list(pool), list(variables)
        self.other_results, self.effects = [], []

    def grow(self, count):
        names = [name for name in dir(self) if name.startswith("add_")]
        names += ["add_unary", "add_binary", "add_with_constant", "add_transpose"] * 2
        for _ in range(count):
            x = self.pool[-1] if self.chance(0.6) else self.choose(self.pool)
            waits = [self.choose(self.pool).op] if self.chance(0.08) else []
            with rt.control_dependencies([op for op in waits if op.graph is self.graph]):
                y = getattr(self, self.choose(names))(x, x.shape.as_list())
            if y is not None:
                is_usable = y.shape.rank is not None and y.shape.rank <= 5
                is_usable = is_usable and np.prod([size or 4 for size in y.shape]) < 5000
                (self.pool if is_usable and y.dtype is self.dtype else self.other_results).append(y)

    @property
    def graph(self):
        return scopes.graphs[-1]

    def chance(self, share):
        return self.rng.random() < share

    def choose(self, options):
        return options[self.rng.integers(len(options))]

    def dims(self):
        dims = [
            self.choose([1, 2, 3, 3, 4, 5, 17]) for _ in range(self.choose([0, 1, 2, 2, 3, 4, 4]))
        ]
        if len(dims) == 4:
            dims[1:3] = self.choose([4, 5, 6]), self.choose([4, 7])
        return [None, *dims[1:]] if dims and self.chance(0.6) else dims

    def weights(self, dims):
        return np.asarray(self.rng.normal(size=dims), self.dtype.numpy)

    def constant_for(self, dims):
        shape = [size if size and self.chance(0.7) else 1 for size in dims]
        shape = self.choose([[], [], shape[-1:], shape, [1, *shape]])
        if self.chance(0.5):
            return np.full(shape, self.choose(TEMPTING), self.dtype.numpy)
        return self.weights(shape)

    def partner(self, dims):
        return self.choose([t for t in self.pool if broadcasts(t.shape.as_list(), dims)])

    def twin(self, dims):
        return self.choose([t for t in self.pool if t.shape.as_list() == dims])

    def fixed_axis(self, dims):
        axes = [axis for axis, size in enumerate(dims) if size]
        return self.choose(axes) if axes else None

    def inner(self, *arguments):
        maker = Maker(
            self.rng, self.dtype, [*self.pool, *arguments], self.variables, self.depth + 1
        )
        maker.grow(self.rng.integers(1, 5))
        return maker

    def last_like(self, dims):
        return next(t for t in reversed(self.pool) if t.shape.as_list() == dims)

    def add_unary(self, x, dims):
        op_type = self.choose(UNARY)
        y = getattr(ops, op_type)(x)
        return getattr(ops, op_type)(y) if self.chance(0.2) else y

    def add_binary(self, x, dims):
        return getattr(ops, self.choose(BINARY))(x, self.partner(dims))

    def add_with_constant(self, x, dims):
        constant = rt.constant(self.constant_for(dims))
        constant = self.add_unary(constant, []) if self.chance(0.15) else constant
        operands = (x, constant) if self.chance(0.7) else (constant, x)
        return getattr(ops, self.choose([*BINARY, "Pow"]))(*operands)

    def add_repeat(self, x, dims):
        op = x.op
        if op.inputs and op.is_pure and not op.functions:
            inputs = op.inputs[::-1] if op.type in BINARY else op.inputs
            return self.graph.add(op.type, inputs, op.attrs).outputs[x.index]

    def add_sum(self, x, dims):
        return ops.AddN([x, *(self.twin(dims) for _ in range(self.rng.integers(3)))])

    def add_select(self, x, dims):
        other = self.twin(dims) if self.chance(0.5) else self.constant_for(dims)
        test = getattr(ops, self.choose(COMPARISONS))(x, other)
        test = self.choose([test, test, ops.LogicalNot(test), rt.constant(self.chance(0.5))])
        return ops.SelectV2(test, x, self.choose([other, x * 0.25, self.twin(dims)]))

    def add_casts(self, x, dims):
        middle = self.choose([rt.float64, rt.float32, rt.float16, rt.bool, rt.int32])
        if middle is rt.int32:
            whole = ops.Cast(ops.SelectV2(ops.Abs(x) < 100.0, x, ops.ZerosLike(x)), DstT=middle)
            return ops.Cast((whole + 1 + 2) * self.choose([1, 3]) // 2, DstT=self.dtype)
        return ops.Cast(ops.Cast(x, DstT=middle), DstT=self.dtype)

    def add_reduction(self, x, dims):
        axes = [
            axis - len(dims) * self.chance(0.3) for axis in range(len(dims)) if self.chance(0.4)
        ]
        reduce = getattr(ops, self.choose(["Sum", "Mean", "Max", "Min", "Sum", "Prod"]))
        return reduce(x, np.array(axes, np.int32), keep_dims=self.chance(0.5))

    def add_search(self, x, dims):
        if dims:
            return getattr(ops, self.choose(["ArgMax", "ArgMin"]))(x, self.choose(range(len(dims))))

    def add_formula(self, x, dims):
        return self.choose([
            lambda: x * ops.Sigmoid(x),
            lambda: 0.5 * x * (1.0 + ops.Erf(x * 0.7071067811865476)),
            lambda: 0.5 * x * (1.0 + ops.Tanh(0.7978845608028654 * (x + 0.044715 * x**3.0))),
            lambda: ops.Maximum(x, x * self.choose([0.2, 2.0])),
            lambda: ops.Relu(x) - self.constant_for(dims) * ops.Relu(-x),
            lambda: ops.Minimum(ops.Maximum(x, 0.0), 6.0),
            lambda: x * ops.Relu6(x + 3.0) / 6.0,
        ])()  # fmt: skip

    def add_normalization(self, x, dims):
        if not dims:
            return None
        axis = -1 if self.chance(0.8) else 0
        if self.chance(0.4):
            powers = ops.Exp(x - ops.Max(x, axis, keep_dims=True))
            return self.choose([powers / ops.Sum(powers, axis, keep_dims=True), ops.Softmax(x)])
        centered = x - ops.Mean(x, axis, keep_dims=True)
        variance = ops.Mean(ops.Square(centered), axis, keep_dims=True)
        return centered * ops.Rsqrt(variance + 1e-3) * self.constant_for(dims[-1:])

    def add_transpose(self, x, dims):
        order = self.rng.permutation(len(dims)).astype(np.int32)
        y = ops.Transpose(x, order)
        if self.chance(0.5):
            y = self.choose([self.add_unary, self.add_with_constant])(y, y.shape.as_list())
            return ops.Transpose(y, np.argsort(order)) if y.shape.rank == len(dims) else y
        return y

    def add_reshape(self, x, dims):
        fixed = int(np.prod([size for size in dims if size]))
        ones = [axis for axis, size in enumerate(dims) if size == 1]
        options = [
            lambda: ops.ExpandDims(x, self.choose(range(-1, len(dims) + 1))),
            lambda: ops.Reshape(ops.Reshape(x, [-1]), ops.Shape(x)),
            lambda: ops.Squeeze(x, axis=ones[:1]) if ones else None,
            lambda: ops.Reshape(x, [-1, fixed]) if dims.count(None) < 2 else None,
            lambda: x + ops.Fill(ops.Shape(x), self.dtype.numpy.type(self.choose(TEMPTING))),
            lambda: x * ops.Cast(ops.Size(x), DstT=self.dtype),
        ]
        return self.choose(options)()

    def add_movement(self, x, dims):
        if (axis := self.fixed_axis(dims)) is None:
            return ops.Pack([x, self.twin(dims)], axis=0)
        size, before = dims[axis], (slice(None),) * axis
        amounts = [[int(a == axis), self.choose([0, 2]) * (a == axis)] for a in range(len(dims))]
        return self.choose([
            lambda: x[(*before, slice(None, None, self.choose([1, -1, 2])))],
            lambda: x[(*before, self.choose([0, -1, slice(size // 2, None)]))],
            lambda: ops.ConcatV2([x, self.twin(dims)], axis),
            lambda: self.rejoin(ops.Split(axis, x, num_split=size), axis),
            lambda: ops.Pack(ops.Unpack(x, num=size, axis=axis), axis=self.choose([0, axis])),
            lambda: ops.Pad(x, amounts),
            lambda: ops.Tile(x, [1 + (a == axis) * self.choose([0, 1]) for a in range(len(dims))]),
            lambda: ops.GatherV2(x, self.rng.integers(size, size=self.choose([(), (3,)])), axis),
            lambda: ops.ReverseV2(x, [axis]),
        ])()  # fmt: skip

    def rejoin(self, parts, axis):
        return ops.ConcatV2(parts[:: self.choose([1, -1])], axis) if len(parts) > 1 else parts[0]

    def add_product(self, x, dims):
        if len(dims) < 2 or not dims[-1]:
            return None
        width, flipped = self.choose([1, 3, dims[-1], 20]), self.chance(0.3)
        weights = self.weights([width, dims[-1]] if flipped else [dims[-1], width])
        if self.chance(0.2):
            weights, flipped = self.twin(dims), True
        if len(dims) == 2:
            return self.finish(ops.MatMul(x, weights, transpose_b=flipped))
        return self.finish(ops.BatchMatMulV2(x, weights, adj_y=flipped))

    def add_convolution(self, x, dims):
        if len(dims) != 4 or not all(dims[1:]) or min(dims[1:3]) < 3:
            return None
        if self.chance(0.3):
            x = ops.Pad(self.choose([x, ops.Relu(x)]), [[0, 0], [1, 1], [0, 1], [0, 0]])
        side, stride = self.choose([1, 2, 3]), self.choose([1, 1, 2])
        attrs = {"strides": [1, stride, stride, 1], "padding": self.choose(["SAME", "VALID"])}
        if self.chance(0.25):
            return self.choose([ops.MaxPool, ops.AvgPool])(x, ksize=[1, side, side, 1], **attrs)
        weights = self.weights([side, side, dims[3], self.choose([1, 2, dims[3]])])
        if self.chance(0.2):
            first = {**attrs, "strides": [1, 1, stride, stride], "data_format": "NCHW"}
            y = ops.Relu(ops.Conv2D(ops.Transpose(x, [0, 3, 1, 2]), weights, **first))
            return ops.Transpose(y, [0, 2, 3, 1]) if self.chance(0.7) else y
        return self.finish(
            self.choose([ops.Conv2D, ops.DepthwiseConv2dNative])(x, weights, **attrs)
        )

    def finish(self, y):
        """What usually follows a product: a bias, a batch norm, a residual, an activation."""
        channels = y.shape[-1]
        for _ in range(self.rng.integers(4) if channels else 0):
            dims = y.shape.as_list()
            if self.chance(0.2):
                self.pool.append(y)
            step = self.rng.integers(5)
            if step == 0:
                y = ops.BiasAdd(y, self.weights(dims[-1:]))
            elif step == 1 and len(dims) == 4 and self.dtype is rt.float32:
                scale, offset, mean, spread = self.weights([4, dims[-1]])
                y = ops.FusedBatchNormV3(y, scale, offset, mean, spread**2, is_training=False)[0]
            elif step == 2:
                y = self.choose([ops.Relu, ops.Relu6, ops.Tanh, ops.LeakyRelu])(y)
            elif step == 3 and any(t.shape.as_list() == dims for t in self.pool):
                y = y + self.twin(dims)
            else:
                y = self.choose([ops.Mul, ops.AddV2, ops.Sub])(y, self.constant_for(dims))
        return y

    def predicate(self, x):
        if self.chance(0.25):
            return rt.constant(self.chance(0.5))
        return ops.Reshape(x, [-1])[0] > self.choose([0.0, 0.5])

    def add_cond(self, x, dims):
        if self.depth < DEEPEST:
            branch = lambda: self.inner(x).last_like(dims)  # noqa: E731
            return self.ordered(lambda: rt.cond(self.predicate(x), branch, branch))

    def add_loop(self, x, dims):
        if self.depth >= DEEPEST:
            return None
        iterations = self.choose([0, 1, 2, 3, ops.Minimum(ops.Size(x), 3)])

        def body(count, first, second):
            result = self.inner(second, first).last_like(dims)
            return [count + 1, result, self.choose([second, second, first, result])]

        start = [0, x, self.twin(dims)]
        loop = lambda: rt.while_loop(lambda count, *_: count < iterations, body, start)  # noqa: E731
        return self.ordered(lambda: loop()[self.choose([1, 1, 2])])

    def add_call(self, x, dims):
        if self.depth >= DEEPEST:
            return None
        given = [x, self.choose(self.pool)]
        with rt.control_dependencies(None), rt.Graph() as body:
            arguments = [rt.placeholder(self.dtype, tensor.shape) for tensor in given]
            maker = Maker(self.rng, self.dtype, arguments, depth=self.depth + 1)
            maker.grow(self.rng.integers(1, 5))
        name, graph = f"f{self.rng.integers(1 << 40)}", self.graph
        results = [maker.pool[-1], maker.choose(maker.pool)]
        graph.add_function(rt.GraphToFunction(body, name, arguments, results))
        calls = [graph.add(name, given) for _ in range(self.choose([1, 2]))]
        self.other_results.append(calls[0].outputs[1])
        return calls[-1].outputs[0]

    def ordered(self, build):
        """Chain all that may touch a variable, since effects in no order have no one answer."""
        with rt.control_dependencies(self.effects[-1:]):
            result = build()
        if self.variables:
            self.effects.append(getattr(result, "op", result))
        return result

    def add_variable_use(self, x, dims):
        if not self.variables:
            return None
        variable = self.choose(self.variables)
        if self.chance(0.5):
            update = self.choose([variable.assign, variable.assign_add])
            value = ops.Reshape(x, [-1])[0] + self.weights([3])
            self.ordered(lambda: update(value, read_value=False))
        return x * self.ordered(variable.read_value)[self.choose([0, 2])]
