"""Times each op and dtype that runs in NumPy beside TensorFlow's kernel, which must be installed.

The planner says which those are. The two take turns, at a small and a large size, after their
answers are compared. A ratio is our best time over that of TensorFlow's eager op.
"""

from __future__ import annotations

import argparse
import fnmatch
import inspect
import time
from collections.abc import Callable

import numpy as np
import tensorflow as tf

import graphrt as rt
from graphrt import ops
from graphrt.ir import dtypes, registry

SIDES = 8, 512
TOO_SLOW = 3.0
TURN_SECONDS = 0.004


class Inputs:
    """Makes arrays of about `n` squared elements. Those are fed, and lists are constants."""

    def __init__(self, n: int, dtype: rt.DType) -> None:
        self.n, self.dtype, self.rng = n, dtype, np.random.default_rng(0)
        self.side = max(n // 8, 6)
        self.seeds = {"seed": n, "seed2": dtype.number}  # TensorFlow keeps a stream for each pair

    def __call__(self, *shape: int, dtype: rt.DType | None = None) -> np.ndarray:
        dtype = dtype or self.dtype
        values = self.rng.uniform(
            0.1, 0.9, shape or (self.side if dtype is rt.string else self.n, self.n)
        )
        if dtype is rt.string:
            return np.char.mod("%d", values * 1000).astype(bytes).astype(object)
        values = values > 0.5 if dtype is rt.bool else values * (9 if dtype.is_integer else 1)
        return (values + dtype.is_integer + (0.5j * values if dtype.is_complex else 0)).astype(
            dtype.numpy
        )

    def ints(self, stop: int, *shape: int) -> np.ndarray:
        return self.rng.integers(0, stop, shape, np.int32)

    def vector(self) -> np.ndarray:
        return self().ravel()

    def images(self, channels: int = 16) -> np.ndarray:
        return self(2, self.side, self.side, channels)

    def volumes(self) -> np.ndarray:
        return self(1, 8, self.side // 2, self.side // 2, 16)

    def matrices(self) -> np.ndarray:
        x = self(self.side, 16, 16)
        return x @ x.swapaxes(1, 2).conj() + np.eye(16, dtype=x.dtype)

    def segments(self) -> np.ndarray:
        return np.sort(self.ints(self.side, self.n))

    def places(self) -> np.ndarray:
        return self.rng.permutation(self.n).astype(np.int32)

    def boxes(self, *shape: int) -> np.ndarray:
        return np.sort(self(*shape, 2, 2), -2).reshape(*shape, 4)


ONES, TWOS, THREES = ([1, k, k, 1] for k in (1, 2, 3))
POOL = {"ksize": THREES, "strides": ONES, "padding": "SAME"}
POOL_3D = {"ksize": [1, 2, 2, 2, 1], "strides": [1] * 5, "padding": "SAME"}
CONV, PADS = {"strides": ONES, "padding": "SAME"}, [[1, 1], [1, 1]]
KEYS = [np.uint64([1]), np.uint64([2, 3]), 3]

# For ops by name or by glob: the first that fits gives the inputs, and perhaps attributes last.
# Others have a case if they are elementwise or reduce.
CASES: dict[str, Callable[[Inputs], list]] = {
    "Cast": lambda x: [x(), {"DstT": rt.float64 if x.dtype is rt.float32 else rt.float32}],
    "Select SelectV2": lambda x: [x(*x().shape, dtype=rt.bool), x(), x()],
    "AddN": lambda x: [(x(), x(), x())],
    "AccumulateNV2": lambda x: [(x(), x(), x()), {"shape": [x.n, x.n]}],
    "Unpack": lambda x: [x(4, x.n, x.side), {"num": 4}],
    "BiasAdd BiasAddV1": lambda x: [x(), x(x.n)],
    "Polygamma": lambda x: [x().round(), x()],
    "Zeta": lambda x: [x() + 2, x()],
    "Bessel* Dawsn Fresnel* Spence Digamma Lgamma Erfinv Ndtri Expint *Softmax L2Loss BiasAddGrad "
    "PopulationCount Real Imag Conj Angle ComplexAbs Where DiagPart MatrixDiagPart AsString "
    "FakeQuantWithMinMaxArgs StringL* StringUpper StringStrip "
    "StringToNumber EncodeBase64": lambda x: [x()],
    "Igamma Igammac NextAfter Complex SoftmaxCrossEntropyWithLogits MatMul BatchMatMul* "
    "FakeQuantWithMinMaxArgsGradient": lambda x: [x(), x()],
    "Betainc": lambda x: [x(), x(), x()],
    "CheckNumerics*": lambda x: [x(), {"message": ""}],
    "Cross": lambda x: [x(x.n * x.side, 3), x(x.n * x.side, 3)],
    "FakeQuantWithMinMaxVars": lambda x: [x(), -0.2, 0.8],
    "FakeQuantWithMinMaxVarsPerChannel": lambda x: [x(), (-x(x.n)).tolist(), x(x.n).tolist()],
    "FakeQuantWithMinMaxVarsGradient": lambda x: [x(), x(), -0.2, 0.8],
    "FakeQuantWithMinMaxVarsPerChannelGradient": lambda x: [x(), x(), -x(x.n), x(x.n)],
    "Cumsum Cumprod CumulativeLogsumexp EuclideanNorm NthElement ArgM?? TopKV2": lambda x: [x(), 1],
    "*Transpose": lambda x: [x(), [1, 0]],
    "ReverseV2": lambda x: [x(), [1]],
    "Reverse": lambda x: [x(), [False, True]],
    "ReverseSequence": lambda x: [x.images(), np.int64([3, x.side]), {"seq_dim": 1}],
    "Roll": lambda x: [x(), x.ints(5, 2), [0, 1]],
    "Tile": lambda x: [x(), [2, 2]],
    "Pad": lambda x: [x(), PADS],
    "MirrorPad MirrorPadGrad": lambda x: [x(), PADS, {"mode": "REFLECT"}],
    "ConcatV2": lambda x: [(x(), x()), 1],
    "Pack": lambda x: [(x(), x())],
    "Slice": lambda x: [x(), [1, 1], [-1, -1]],
    "StridedSlice": lambda x: [x(), [0, 1], [-1, -1], [1, 2]],
    "TensorStridedSliceUpdate": lambda x: [x(), [0], [2], [1], x(2, x.n)],
    "SpaceToDepth DepthToSpace": lambda x: [x.images(), {"block_size": 2}],
    "SpaceToBatchND BatchToSpaceND": lambda x: [x(4, x.side, x.side, 8), [2, 2], PADS],
    "SpaceToBatch BatchToSpace": lambda x: [x(4, x.side, x.side, 8), PADS, {"block_size": 2}],
    "OneHot": lambda x: [x.ints(x.n, x.n), x.n, x(1)[0, ...], x(1)[0, ...]],
    "MatrixBandPart": lambda x: [x(), -1, 0],
    "Diag MatrixDiag": lambda x: [x(x.n)],
    "MatrixDiagV3": lambda x: [x(x.n), 0, -1, -1, x(1)[0, ...]],
    "MatrixDiagPartV3": lambda x: [x(), 0, x(1)[0, ...]],
    "MatrixSetDiag": lambda x: [x(), x(x.n)],
    "MatrixSetDiagV[23]": lambda x: [x(), x(x.n), 0],
    "LinSpace": lambda x: [x(1)[0, ...], x(1)[0, ...], x.n**2],
    "InvertPermutation": lambda x: [x.places().astype(x.dtype.numpy)],
    "Gather": lambda x: [x(), x.places()],
    "GatherV2": lambda x: [x(), x.places(), 1],
    "GatherNd": lambda x: [x(), x.places()[:, None]],
    "ScatterNd": lambda x: [x.places()[:, None], x(), [x.n, x.n]],
    "TensorScatter* ScatterNdNonAliasingAdd": lambda x: [x(), x.places()[:, None], x()],
    "Inplace*": lambda x: [x(), x.places(), x()],
    "DynamicPartition": lambda x: [x(), x.ints(4, x.n), {"num_partitions": 4}],
    "*DynamicStitch": lambda x: [(x.places(),), (x(),)],
    "Segment*V2 UnsortedSegment*": lambda x: [x(), x.segments(), x.side],
    "Segment*": lambda x: [x(), x.segments()],
    "SparseSegment*WithNumSegments": lambda x: [x(), x.places(), x.segments(), x.side],
    "SparseSegment*[nmN]": lambda x: [x(), x.places(), x.segments()],
    "Unique UniqueWithCounts": lambda x: [x.vector()],
    "ListDiff": lambda x: [x.vector(), x(2)],
    "LowerBound UpperBound": lambda x: [np.sort(x()), x()],
    "InTopKV2": lambda x: [x(dtype=rt.float32), x.places().astype(x.dtype.numpy), 5],
    "Bucketize": lambda x: [x(), {"boundaries": [0.25, 0.5, 2.0]}],
    "HistogramFixedWidth": lambda x: [x(), np.array([0, 9], x.dtype.numpy), 16],
    "SparseSoftmaxCrossEntropyWithLogits": lambda x: [x(), x.places()],
    "FFT* IFFT*": lambda x: [x(8, x.side, x.side)],
    "Cholesky *MatrixDeterminant MatrixInverse MatrixSquareRoot Lu Qr Svd "
    "SelfAdjointEigV2": lambda x: [x.matrices()],
    "MatrixSolve MatrixTriangularSolve": lambda x: [x.matrices(), x.matrices()],
    "RGBToHSV HSVToRGB": lambda x: [x(1, x.n // 2, x.n // 2, 3)],
    "Adjust*": lambda x: [x(1, x.n // 2, x.n // 2, 3), 0.3],
    "ResizeBilinear ResizeBicubic ResizeArea ResizeNearestNeighbor "
    "ResizeNearestNeighborGrad": lambda x: [x.images(), [x.side + 3, 5]],
    "ResizeBi*Grad": lambda x: [x.images().astype(np.float32), x(2, 5, x.side + 3, 16)],
    "NonMaxSuppressionV[34]": lambda x: [x.boxes(x.n), x(x.n), 20, x(1)[0, ...], x(1)[0, ...]],
    "LRN": lambda x: [x.images(64), {"depth_radius": 2, "alpha": 1e-2, "beta": 0.75}],
    "LRNGrad": lambda x: [x.images(64), x.images(64), x.images(64)],
    "ExtractImagePatches": lambda x: [x.images(), {"ksizes": THREES, "rates": ONES, **CONV}],
    "ExtractVolumePatches": lambda x: [
        x.volumes(),
        {"ksizes": POOL_3D["ksize"], "strides": POOL_3D["ksize"], "padding": "VALID"},
    ],
    "Dilation2D": lambda x: [x.images(), x(3, 3, 16), {"rates": ONES, **CONV}],
    "Conv2D DepthwiseConv2dNative": lambda x: [x.images(), x(3, 3, 16, 4), CONV],
    "Conv2DBackpropFilter": lambda x: [x.images(), [3, 3, 16, 16], x.images(), CONV],
    "Conv3D": lambda x: [x.volumes(), x(2, 2, 2, 16, 8), CONV | {"strides": [1] * 5}],
    "MaxPool AvgPool MaxPoolWithArgmax": lambda x: [x.images(), POOL],
    "MaxPool3D AvgPool3D": lambda x: [x.volumes(), POOL_3D],
    "AvgPoolGrad": lambda x: [list(x.images().shape), x.images(), POOL],
    "FusedBatchNormV3": lambda x: [x.images(), *(x(16, dtype=rt.float32) for _ in range(4))],
    "FusedBatchNormGradV3": lambda x: [
        *(x.images(), x.images()),
        *(x(16, dtype=rt.float32) for _ in range(4)),
    ],
    "RandomUniform RandomStandardNormal TruncatedNormal": lambda x: [
        [x.n, x.n],
        {"dtype": x.dtype, **x.seeds},
    ],
    "RandomUniformInt": lambda x: [[x.n, x.n], x(1)[0, ...] * 0, x(1)[0, ...], x.seeds],
    "RandomShuffle": lambda x: [x(), x.seeds],
    "Multinomial": lambda x: [x(8, x.n * x.side), 1, x.seeds],
    "StatelessMultinomial": lambda x: [x(8, x.n * x.side), 1, x.ints(9, 2)],
    "StatelessShuffle": lambda x: [x(), *KEYS],
    "StatelessRandomGetKeyCounter": lambda x: [x(2)],
    "Stateless*UniformIntV2": lambda x: [[x.n, x.n], *KEYS, x(1)[0, ...] * 0, x(1)[0, ...]],
    "Stateless*[mlt]V2": lambda x: [[x.n, x.n], *KEYS, {"dtype": x.dtype}],
    "Stateless*Normal Stateless*Uniform": lambda x: [[x.n, x.n], x.ints(9, 2), {"dtype": x.dtype}],
    "StringJoin": lambda x: [(x(), x())],
    "ReduceJoin": lambda x: [x(), 1],
    "Substr": lambda x: [x(dtype=rt.string), 1, 2],
    "StringSplit*": lambda x: [x.vector(), "1"],
    "StringToHashBucket StringToHashBucketFast": lambda x: [x(), {"num_buckets": 99}],
    "RegexFullMatch": lambda x: [x(), "1.*"],
    "RegexReplace": lambda x: [x(), "[12]", "x"],
}


def case_of(name: str) -> Callable[[Inputs], list] | None:
    for names, case in CASES.items():
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in names.split()):
            return case
    definition = rt.op_def(name)
    if definition.traits.reduction_operation:
        return lambda x: [x(), 1]
    is_elementwise = definition.traits.elementwise and len(definition.outputs) == 1
    return (lambda x: [x() for _ in definition.inputs]) if is_elementwise else None


def dtypes_of(name: str) -> list[rt.DType]:
    """Those that the op's data may have. Its TensorFlow kernels may take fewer."""
    definition = rt.op_def(name)
    named = (
        "dtype",
        "Tout" if "Random" in name else "",
        "T",
        "SrcT",
        "Tparams",
        "Tcomplex",
        "Tseed",
    )
    attr = next((definition.attrs[n] for n in named if n in definition.attrs), None)
    if attr is None:
        return [definition.inputs[0].type]
    return list(attr.allowed_values or (*dtypes.NUMERIC, rt.bool, rt.string))


def prepare(name: str, given: list) -> tuple[Callable, Callable] | None:
    """Our call and TensorFlow's, or None if nothing runs in NumPy."""
    attrs = given.pop() if isinstance(given[-1], dict) else {}
    feeds = {}

    def fed(value):
        if isinstance(value, np.ndarray):
            feeds[tensor := rt.placeholder(dtypes.as_dtype(value.dtype), value.shape)] = value
            return tensor
        return list(map(fed, value)) if isinstance(value, tuple) else value

    with rt.Graph() as graph:
        getattr(ops, name)(*map(fed, given), **attrs, name="node")
    outputs = graph.operation("node").outputs
    session = rt.Session(graph, threads=tf.config.threading.get_intra_op_parallelism_threads())
    if all(step.kind != "reference" for step in session.plan(outputs, list(feeds)).steps):
        return None
    arguments = {
        k: tf.as_dtype(v.numpy) if isinstance(v, rt.DType) else v for k, v in attrs.items()
    }
    keys = inspect.signature(getattr(tf.raw_ops, name)).parameters
    inputs = iter(graph.operation("node").inputs)
    for argument, key, value in zip(rt.op_def(name).inputs, keys, given, strict=False):
        parts = value if argument.is_list else [value]
        tensors = [tf.constant(part, tf.as_dtype(next(inputs).dtype.number)) for part in parts]
        arguments[key] = tensors if argument.is_list else tensors[0]
    call, values = session.make_callable(outputs, list(feeds)), list(feeds.values())
    return lambda: call(*values), lambda: getattr(tf.raw_ops, name)(**arguments)


def agree(ours: list, theirs: object) -> bool:
    """Only the first output is compared; others may be scratch, or differ in sign."""
    actual, expected = np.asarray(ours[0]), np.asarray(tf.nest.flatten(theirs)[0])
    if actual.dtype == object or actual.shape != expected.shape:
        return np.array_equal(actual, expected)
    tolerance = (
        5e-2 if actual.itemsize <= 2 and not dtypes.as_dtype(actual.dtype).is_integer else 1e-3
    )
    actual, expected = actual.astype(complex), expected.astype(complex)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.allclose(actual, expected, tolerance, tolerance * scale, equal_nan=True)


def best_times(calls: tuple[Callable, ...], turns: int) -> list[float]:
    best = [np.inf] * len(calls)
    for index, call in list(enumerate(calls)) * turns:
        stop = time.perf_counter() + TURN_SECONDS
        while (start := time.perf_counter()) < stop:
            call()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def measure(name: str, dtype: rt.DType, turns: int) -> tuple[float, str] | None:
    """The worse ratio and a row; None if it is native, or if TensorFlow lacks the kernel."""
    ratios, row = [], f"{name:42} {dtype.name:10}"
    for side in SIDES:
        if (calls := prepare(name, case_of(name)(Inputs(side, dtype)))) is None:
            return None
        try:
            expected = calls[1]()
        except (tf.errors.NotFoundError, tf.errors.UnimplementedError):
            return None
        except tf.errors.InvalidArgumentError as error:
            if "Value for attr" not in error.message:
                raise
            return None
        is_right = agree(calls[0](), expected)
        ours, theirs = best_times(calls, turns)
        ratios.append(ours / theirs)
        row += (
            f" {ours * 1e6:9.0f} {theirs * 1e6:9.0f} {ours / theirs:6.1f}{' ' if is_right else '!'}"
        )
    return max(ratios), row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", default=["*"], help="op types, or globs")
    parser.add_argument("--dtypes", nargs="+", type=dtypes.as_dtype)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--turns", type=int, default=3)
    args = parser.parse_args()
    tf.config.threading.set_intra_op_parallelism_threads(args.threads)
    names = [n for n in registry.op_types() if any(fnmatch.fnmatchcase(n, p) for p in args.ops)]
    print(f"{'':53}{' ours, us  theirs  ratio ':>28}{'the same, large':>27}   (! answers differ)")
    slow = []
    for name in filter(case_of, names):
        for dtype in dtypes_of(name):
            try:
                found = (not args.dtypes or dtype in args.dtypes) and measure(
                    name, dtype, args.turns
                )
            except (rt.errors.Error, tf.errors.OpError) as error:
                found = (
                    0.0,
                    f"{name:42} {dtype.name:10} refused: {error.message.splitlines()[0]:.70}",
                )
            if found:
                print(found[1], flush=True)
                slow += [f"{name} of {dtype}"] * (found[0] > TOO_SLOW)
    print(f"\nMore than {TOO_SLOW:g} times slower: {', '.join(slow) or 'none'}")
    lacking = " ".join(name for name in names if not case_of(name))
    print(f"\nNo case, whether native or not: {lacking or 'none'}")


if __name__ == "__main__":
    main()
