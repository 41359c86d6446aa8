"""Small graphs that between them use every GPU kernel: (build, inputs) by name."""

import numpy as np

import graphrt as rt
from graphrt import ops

_random = np.random.default_rng(0)
EDGES = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 1.5, 2.5, -7.25, 40.0, -100.0, np.inf, -np.inf, np.nan]


def floats(*shape, dtype=np.float32):
    return _random.normal(size=shape).astype(dtype)


def pairs(values, dtype):
    """Each of `values` against each."""
    return [grid.astype(dtype) for grid in np.meshgrid(*[np.array(values, dtype)] * 2)]


def _applied(unary, binary):
    def build(x, y):
        results = [getattr(ops, name)(x) for name in unary.split()]
        results += [getattr(ops, name)(x, y) for name in binary.split()]
        return results

    return build


_float_ops = _applied(
    "Exp Expm1 Log Log1p Erf Erfc Sqrt Rsqrt Floor Ceil Rint Round Sigmoid Sin Cos Tan Asin Acos "
    "Atan Sinh Cosh Tanh Asinh Acosh Atanh Abs Neg Sign Square Reciprocal IsNan IsInf IsFinite "
    "Relu Relu6 Elu Selu Softplus Softsign LeakyRelu",
    "AddV2 Sub Mul RealDiv FloorDiv TruncateDiv FloorMod Mod Pow Atan2 Maximum Minimum DivNoNan "
    "MulNoNan Xdivy Xlogy Xlog1py SquaredDifference Less LessEqual Greater GreaterEqual Equal "
    "NotEqual ReluGrad Relu6Grad EluGrad SeluGrad SoftplusGrad SoftsignGrad LeakyReluGrad "
    "SigmoidGrad TanhGrad SqrtGrad RsqrtGrad ReciprocalGrad",
)
_DIVISIONS = "Div FloorDiv FloorMod AddV2 Sub Mul Maximum BitwiseXor LeftShift RightShift"


def _joined(build):
    """Makes the ops one group, so that they cost one compilation."""
    return lambda x, y: build(ops.SelectV2(x < y, ops.Minimum(x, y), x), y)


def _integers(dtype):
    limits = np.iinfo(dtype)
    values = [v for v in (limits.min, limits.max, -7, -1, 1, 2, 7, 100) if v and v >= limits.min]
    unary = "Square Invert Relu" + " Abs Neg Sign" * (limits.min < 0)
    return _joined(_applied(unary, _DIVISIONS)), pairs(values, dtype)


def _casts(x):
    return [ops.Cast(x * 1.5, DstT=t) for t in (rt.bool, rt.int8, rt.int32, rt.int64, rt.float16)]


def _reductions(x):
    axes = ([0], [2], [0, 2], [0, 1, 2])
    return [
        *(op(x, axis) for op in (ops.Sum, ops.Mean, ops.Max) for axis in axes),
        ops.Sum(x, np.int32([])),
        ops.Min(x, -1, keep_dims=True),
        ops.Prod(x[:, :, :3], 2),
        ops.Any(x > 2, 1),
        ops.All(x > -2, 2),
    ]


def _with_nans():
    x = np.round(floats(4, 1100))
    x[0, ::3], x[1], x[2, :50] = np.nan, np.nan, -np.inf
    return x


def _convolutions(x):
    first = ops.Transpose(x, [0, 3, 1, 2])
    padded = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 0, 2, 0, 1, 0, 0]}
    ones, kernel = [1, 1, 1, 1], floats(3, 2, 4, 6).astype(x.dtype.numpy)
    return [
        ops.Conv2D(x, kernel, [1, 2, 1, 1], "SAME"),
        ops.Conv2D(x, kernel, ones, "VALID", dilations=[1, 2, 3, 1]),
        ops.Conv2D(x, kernel[:1, :1], ones, "SAME"),
        ops.Conv2D(x, kernel[:1, :1], ones, **padded),
        ops.Conv2D(x, kernel[:, :, :2], ones, "SAME"),
        ops.Conv2D(first, kernel, [1, 1, 2, 2], "SAME", data_format="NCHW"),
        ops.DepthwiseConv2dNative(x, kernel[..., :2], [1, 2, 2, 1], "SAME"),
        ops.MaxPool(x, [1, 3, 2, 1], [1, 2, 2, 1], "SAME"),
        ops.AvgPool(first, [1, 1, 3, 3], [1, 1, 2, 1], "SAME", data_format="NCHW"),
    ]


def _channels(x, vector, rows):
    positive = ops.Abs(vector) + 1.0
    statistics = (vector, vector, vector, positive)
    return [
        ops.Relu(ops.BiasAdd(x, vector, data_format="NCHW")),
        ops.Relu(ops.FusedBatchNormV3(x, *statistics, data_format="NCHW", is_training=False)[0]),
        ops.FusedBatchNormV3(x, *statistics, data_format="NCHW")[:3],
        ops.Select(rows, x, -x),
        ops.AddN([x, x * 2.0, x * x, -x, x, x + 1.0, x]),
        ops.ClipByValue(x, -0.5, 0.5),
    ]


def _movements(x, places):
    return [
        ops.ConcatV2([x, x[::-1]], 1),
        ops.Pack([x, x], axis=1),
        ops.Unpack(x, 2),
        ops.Split(1, x, 2),
        ops.SplitV(x, [1, -1], 2, 2),
        ops.Pad(x, [[0, 0], [1, 2], [0, 1], [0, 0]]) + 1.0,
        ops.MirrorPad(x, [[0, 0], [1, 2], [0, 1], [0, 0]], "REFLECT"),
        ops.Tile(x, [1, 2, 1, 1]),
        ops.Roll(x, [1], [2]) * x[:, ::-1],
        ops.ReverseV2(x, [1, 3]),
        ops.GatherV2(x, places, 1),
        ops.GatherNd(x, places),
        ops.OneHot(places, 3, 1.0, 0.0),
        ops.DepthToSpace(ops.SpaceToDepth(x, 2) * 2.0, 2),
        ops.BatchToSpaceND(
            ops.SpaceToBatchND(x, [2, 2], [[1, 1], [0, 0]]), [2, 2], [[1, 0], [0, 0]]
        ),
        ops.Fill(ops.Shape(x), 2.0) + ops.ExpandDims(ops.Squeeze(x[:1], [0]), 0),
        ops.ResizeBilinear(x, [5, 7]),
        ops.ResizeNearestNeighbor(x, [5, 7]),
        ops.Cumsum(x, 1, exclusive=True, reverse=True),
    ]


def _products(a, b):
    return [
        ops.MatMul(a[0], b[0], transpose_b=True),
        ops.BatchMatMulV2(a, b[:1], adj_y=True),
        ops.Einsum([a, b], "bij,bkj->bik"),
    ]


def _views(x, row):
    padded = ops.PadV2(x[:, ::-2], [[0, 0], [2, 1]], np.array(7, x.dtype.numpy))
    outside = ops.Pad(row[None], [[1, 1], [0, 0]]) + ops.Pad(x[:0], [[1, 0], [0, 0]])
    return padded * ops.Roll(x, -2, 1) + outside - ops.Roll(x, 1, 0) * row[::-1]


def _volumes(x):
    ones = [1] * 5
    y = ops.Conv3D(x, floats(2, 1, 2, 2, 3), [1, 1, 2, 1, 1], "SAME")
    return ops.AvgPool3D(ops.Relu(y + floats(3)), [1, 2, 2, 3, 1], ones, "SAME")


def _epilogues(x, residual):
    def weights(*shape):
        return floats(*shape).astype(x.dtype.numpy)

    y = ops.DepthwiseConv2dNative(x, weights(2, 2, 3, 1), [1, 1, 1, 1], "SAME")
    y = ops.Relu6(y + weights(3) + residual) + x
    y = ops.LeakyRelu(ops.Conv2D(y, weights(1, 1, 3, 4), [1, 1, 1, 1], "SAME"))
    rows = ops.Reshape(ops.Reshape(y, [-1, 4]) @ weights(4, 5), [2, -1, 5])
    return ops.Tanh(rows + weights(5))


def _transformer(x, mask):
    centered = x - ops.Mean(x, -1, keep_dims=True)
    x = centered * ops.Rsqrt(ops.Mean(ops.Square(centered), -1, keep_dims=True) + 1e-3)
    x = ops.Einsum([x * floats(6) + floats(6), floats(6, 2, 3)], "btd,dhe->bthe")
    x = 0.5 * x * (1.0 + ops.Erf(x * 0.5**0.5))
    scores = ops.Einsum([x, x], "bqhe,bkhe->bhqk") * 0.25 + mask
    x = ops.Einsum([ops.Softmax(scores), x], "bhqk,bkhe->bqhe")
    return x * ops.Rsqrt(ops.Mean(ops.Square(x), -1, keep_dims=True) + 1e-3)


def _training(x, weights):
    features = ops.Relu(ops.BiasAdd(ops.Conv2D(x, weights, [1, 2, 2, 1], "SAME"), weights[0, 0, 0]))
    logits = ops.Mean(features, [1, 2])
    loss, _ = ops.SoftmaxCrossEntropyWithLogits(logits, np.eye(2, 3, dtype=np.float32))
    return rt.gradients([loss + ops.L2Loss(weights)], [x, weights])


def _backprops(x, weights):
    ones, first = [1, 1, 1, 1], ops.Transpose(x, [0, 3, 1, 2])
    results = [
        ops.Conv2D(x, weights, [1, 2, 1, 1], "SAME"),
        ops.Conv2D(x, weights[:1, :1], ones, "VALID"),
        ops.Conv2D(first, weights, ones, "SAME", data_format="NCHW", dilations=[1, 1, 2, 1]),
        ops.DepthwiseConv2dNative(x, weights[..., :2], [1, 2, 2, 1], "VALID"),
    ]
    return [rt.gradients([y], [x, weights], [y]) for y in results]


def _strided_products(a, b):
    return [
        ops.Einsum([a[:, ::2], b], "bij,bkj->kbi"),
        ops.Einsum([a[::-1], b[:, :, ::-1]], "bij,bkj->ik"),
        ops.BatchMatMulV2(a[:, None], b[None], adj_y=True),
        ops.MatMul(a[0, :, 1:], a[1, :, :1], transpose_a=True),
        ops.MatMul(a[0, :, :0], b[0, :0]),
        a[0] @ floats(8, 4).astype(a.dtype.numpy) + np.ones(4, a.dtype.numpy),
    ]


def _reduced_formulas(x, row):
    return [
        ops.Sum(ops.Exp(x - row), 1),
        ops.Max(x[:, ::-1] * row, 0),
        ops.ArgMin(ops.Abs(x + row), 1),
        ops.Mean(ops.Square(x), [0, 1]),
    ]


def _labelled(table, labels):
    logits = ops.GatherV2(table, labels, 0)
    picked = ops.GatherV2(logits, labels[:, None], 1, batch_dims=1)
    return picked, ops.SparseSoftmaxCrossEntropyWithLogits(logits, labels)


def attention(queries, keys, values, mask):
    scores = ops.Einsum([queries, keys[::-1]], "bqhd,bhkd->bhqk") * 0.25 + mask
    return ops.Einsum([ops.Softmax(scores), values], "bhqk,bkhe->bqhe")


def attention_inputs(dtype, queries, depth, width):
    """Nothing is left of the first query's keys, and of the second's only the last."""
    shapes = (2, queries, 2, depth), (2, 2, 70, depth), (2, 70, 2, width), (2, 1, queries, 70)
    *tensors, mask = (floats(*shape, dtype=dtype) for shape in shapes)
    mask[..., 0, :], mask[..., 1, :-1] = -np.inf, -np.inf
    return [*tensors, mask]


CASES = {
    "attention": (attention, attention_inputs(np.float32, 37, 18, 40)),
    **{
        f"{dtype.__name__} ops": (_joined(_float_ops), pairs(EDGES, dtype))
        for dtype in (np.float16, rt.bfloat16.numpy.type, np.float32, np.float64)
    },
    **{
        f"{t.__name__} ops": _integers(t)
        for t in (np.int8, np.uint16, np.int32, np.int64, np.uint64)
    },
    "integer powers": (ops.Pow, [np.int64([-3, 0, 2, 7, -1]), np.int64([[0], [1], [5], [63]])]),
    "casts": (_casts, [np.float32(EDGES[:11])]),
    "broadcasts": (lambda a, b, c: a * b - c, [floats(2, 1, 4, 1), floats(3, 1, 5), floats()]),
    "results of two shapes": (lambda a, b: [e := ops.Exp(a), e + b], [floats(3), floats(2, 3)]),
    "empty": (
        lambda x: [x * x + 1.0, ops.Sum(x, 0), ops.Max(x, 0), ops.Softmax(x)],
        [floats(0, 3)],
    ),
    "reductions": (_reductions, [floats(40, 3, 1100)]),
    "positions": (lambda x: [ops.ArgMax(x, 1), ops.ArgMin(x, 0), ops.Max(x, 1)], [_with_nans()]),
    "softmax": (lambda x: [ops.Softmax(x), ops.LogSoftmax(x)], [floats(3, 2, 70) * 30]),
    "half softmax": (ops.Softmax, [floats(3, 70, dtype=np.float16)]),
    "convolutions": (_convolutions, [floats(2, 7, 8, 4)]),
    "half convolutions": (_convolutions, [floats(1, 5, 6, 4, dtype=np.float16)]),
    "channels": (_channels, [floats(2, 3, 4, 5), floats(3), np.array([True, False])]),
    "movements": (_movements, [floats(2, 4, 6, 3), np.int64([[1, 0], [0, 3]])]),
    "products": (_products, [floats(2, 3, 5), floats(2, 4, 5)]),
    "views": (_views, [floats(3, 6), floats(6)]),
    "volumes": (_volumes, [floats(2, 3, 4, 3, 2)]),
    "epilogues": (_epilogues, [floats(2, 4, 3, 3), floats(2, 4, 3, 3)]),
    "transformer": (_transformer, [floats(2, 5, 6), floats(2, 1, 1, 5)]),
    "bfloat16": (
        lambda x: [ops.Softmax(ops.Exp(x[::-1]) @ x), ops.Pad(x, [[1, 0], [0, 1]])],
        [floats(4, 4, dtype=rt.bfloat16.numpy)],
    ),
    "training": (_training, [floats(2, 5, 5, 2), floats(3, 3, 2, 3)]),
    "long columns": (lambda x: [ops.Sum(x, 0), ops.ArgMax(x, 0)], [floats(9000, 3)]),
    "long rows": (ops.Softmax, [floats(2, 33001)]),
    "strided products": (
        _strided_products,
        [floats(2, 3, 8, dtype=float), floats(2, 4, 8, dtype=float)],
    ),
}

# For `as_if_large`. Their rows have lengths that packs divide, but not all start at one.
PACKED = {
    "views": (_views, [floats(3, 10)[:, :6].copy(), floats(6)]),
    "stencil": (
        lambda x: x[1:, 4:] - x[:-1, 1:-3] * ops.Pad(x[2:, :8], [[1, 0], [0, 0]]),
        [floats(5, 12)],
    ),
    "reduced formulas": (_reduced_formulas, [floats(37, 520), floats(520)]),
    "half rows": (ops.LogSoftmax, [floats(3, 1600, dtype=np.float16)]),
    "epilogues": (_epilogues, [floats(2, 4, 3, 3), floats(2, 4, 3, 3)]),
    "transformer": (_transformer, [floats(2, 8, 6), floats(2, 1, 1, 8)]),
    "backprops": (_backprops, [floats(2, 5, 6, 4), floats(3, 2, 4, 8)]),
    "labels": (_labelled, [floats(8, 8), np.int64([7, 0, 3])]),
}
