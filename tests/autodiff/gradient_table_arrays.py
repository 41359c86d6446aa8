"""Gradient cases of the ops that move data, and of variables and lists."""

import numpy as np

from graphrt import ops
from tests.autodiff.gradient_cases import case, complex_, followed_by, real, single

for name in ["Identity", "Snapshot"]:
    case(name, real(3))
case("IdentityN", real(3), real(2), build=lambda f, a, b: f([a, b, a])[1:])
case("PlaceholderWithDefault", real(3), shape=[3])
case("EnsureShape", real(3), shape=[3])
case("Print", real(3), build=lambda f, x: f(x, [x], first_n=0))
case("CheckNumerics", real(3), message="x")
case("CheckNumericsV2", real(3), message="x")

case("Reshape", real(2, 3), build=followed_by([3, -1]))
case("ExpandDims", real(2, 3), build=followed_by(1))
case("Squeeze", real(2, 1, 3))
case("Pack", real(2, 3), real(2, 3), build=lambda f, *xs: f(list(xs)), axis=-2)
case("Unpack", real(2, 3), build=lambda f, x: f(x)[1:], num=3, axis=1)
case("ConcatV2", real(2, 3), real(2, 0), real(2, 1), build=lambda f, *xs: f(list(xs), np.int64(-1)))
case("Concat", real(2, 3), real(1, 3), build=lambda f, *xs: f(0, list(xs)))
case("Split", real(2, 6), build=lambda f, x: f(1, x)[::2], num_split=3)
case("Split", real(2), build=lambda f, x: f(0, x), num_split=1)
case("SplitV", real(2, 6), build=followed_by([1, -1, 2], -1), num_split=3)

case("Slice", real(3, 4), build=followed_by([1, 1], [-1, 2]))
case("Slice", real(3), build=followed_by(np.int64([1]), np.int64([1])))
case("StridedSlice", real(3, 4, 2), build=lambda _, x: x[::-2, None, ..., 1])
case("StridedSliceGrad", real(2), build=lambda f, dy: f([5], [0], [4], [2], dy))
case("TensorStridedSliceUpdate", real(4, 3), real(3), build=lambda f, x, v: f(x, [0], [4], [2], v))
BORDER = [[1, 0], [2, 1]]
case("Pad", real(2, 3), build=followed_by(np.int64(BORDER)))
case("PadV2", real(2, 3), real(), build=lambda f, x, filler: f(x, BORDER, filler))
for mode in "REFLECT", "SYMMETRIC":
    case("MirrorPad", real(2, 3), build=followed_by(BORDER), mode=mode)
    case("MirrorPadGrad", real(3, 6), build=followed_by(BORDER), mode=mode)

case("Fill", real(), build=lambda f, x: f([2, 3], x))
case("BroadcastTo", real(3, 1), build=followed_by([2, 3, 2]))
case("Tile", real(2, 3), build=followed_by([2, 3]))
case("Tile", real(), build=followed_by(np.zeros(0, np.int32)))
case("Transpose", real(2, 3, 4), build=followed_by([2, 0, 1]))
case("Transpose", real(2, 3, 4), build=followed_by([-1, 0, 1]))
case("ConjugateTranspose", complex_(2, 3), build=followed_by([1, 0]))
case("ReverseV2", real(2, 3), build=followed_by([1]))
case("Reverse", real(2, 3), build=followed_by([True, False]))
case("ReverseSequence", real(2, 3), build=followed_by([2, 3]), seq_dim=1)
case("Roll", real(2, 3), build=followed_by([1], [1]))
case("SpaceToBatchND", real(1, 3, 2), build=followed_by([2], [[1, 0]]))
case("BatchToSpaceND", real(2, 2, 2), build=followed_by([2], [[1, 0]]))
case("SpaceToBatch", real(1, 3, 1, 1), build=followed_by(BORDER), block_size=2)
case("BatchToSpace", real(4, 2, 2, 1), build=followed_by(BORDER), block_size=2)
case("SpaceToDepth", real(1, 2, 4, 2), block_size=2)
case("DepthToSpace", real(1, 1, 2, 8), block_size=2)

PLACES, POINTS = np.array([[2, 0], [2, 1]]), np.array([[1, 2], [0, 0], [1, 2]])
case("Gather", real(3, 2), build=followed_by([2, 0, 2]))
case("Gather", real(3, 2), build=lambda f, x: (f(x, PLACES), f(x, np.int32(1))))
case("Gather", real(3, 2), build=lambda f, x: (f(x, [1]), x))
for axis, batch_dims in (0, 0), (1, 0), (-1, 0), (-3, 0), (1, 1), (2, 1), (2, -1):
    shape = (2 if batch_dims else 3, 3, 4)
    case("GatherV2", real(*shape), build=followed_by(PLACES, axis), batch_dims=batch_dims)
case("GatherNd", real(2, 3, 2), build=followed_by(POINTS))
case("ScatterNd", real(3), build=lambda f, x: f(POINTS, x, [2, 3]))
for name in "Add", "Sub", "Max", "Min":
    case(f"TensorScatter{name}", real(2, 3), real(3), build=lambda f, x, new: f(x, POINTS, new))
for name in "TensorScatterUpdate", "ScatterNdNonAliasingAdd":
    case(name, real(2, 3), real(2), build=lambda f, x, new: f(x, POINTS[:2], new))
case("DynamicPartition", real(2, 2, 3), build=followed_by(PLACES), num_partitions=4)
for name in "DynamicStitch", "ParallelDynamicStitch":
    case(name, real(2, 3), real(3), build=lambda f, a, b: f([[2, 0], 1], [a, b]))
case("TopKV2", real(2, 2, 4), build=followed_by(2))
case("TopK", real(4), k=2)
case("NthElement", real(2, 4), build=followed_by(1))

for kind in ["Sum", "Prod", "Max", "Min"]:
    case(f"Segment{kind}", real(4, 2), build=followed_by([0, 0, 0, 2]))
    case(f"Segment{kind}V2", real(4, 2), build=followed_by([0, 0, 1, 1], 2))
    case(f"UnsortedSegment{kind}", real(2, 2, 3), build=followed_by([[1, -1], [1, 0]], 2))
case("SegmentMean", real(4, 2), build=followed_by([0, 0, 0, 2]))
WITH_ZEROS = np.array([0.0, 2, 0, 0, 3])
case("SegmentProd", WITH_ZEROS, build=followed_by([0, 0, 1, 1, 1]), second_order=False)
SELECTION = [3, 0, 3], [0, 0, 1]
for kind in ["Sum", "Mean", "SqrtN"]:
    case(f"SparseSegment{kind}", real(4, 2), build=followed_by(*SELECTION))
    case(f"SparseSegment{kind}", real(4, 2), build=followed_by(*SELECTION), sparse_gradient=True)
    case(f"SparseSegment{kind}WithNumSegments", real(4, 2), build=followed_by(*SELECTION, 3))
    case(f"SparseSegment{kind}Grad", real(2, 2), build=followed_by(*SELECTION, 4))
    case(f"SparseSegment{kind}GradV2", real(2, 2), build=followed_by(*SELECTION, 4))
ENTRIES = np.array([[0, 1], [1, 0], [1, 2]])
case("SparseToDense", real(3), real(), build=lambda f, *xs: f(ENTRIES, [2, 3], *xs))
for adjoint_a, adjoint_b in (False, False), (False, True), (True, False), (True, True):
    case(
        "SparseTensorDenseMatMul",
        complex_(3),
        complex_(3, 3),
        build=lambda f, values, b: f(ENTRIES, values, [3, 3], b),
        adjoint_a=adjoint_a,
        adjoint_b=adjoint_b,
    )

case("Diag", real(3))
case("DiagPart", real(3, 3))
case("MatrixBandPart", real(3, 4), build=followed_by(1, 0))
case("MatrixDiag", real(2, 3))
case("MatrixDiagPart", real(2, 3, 4))
case("MatrixSetDiag", real(3, 4), real(3))
BAND = [-1, 1]
for version in "V2", "V3":
    case(f"MatrixDiag{version}", real(3, 3), real(), build=lambda f, x, p: f(x, BAND, 3, 4, p))
    case(f"MatrixDiagPart{version}", real(3, 4), real(), build=lambda f, x, p: f(x, BAND, p))
    case(f"MatrixSetDiag{version}", real(3, 4), real(3, 3), build=followed_by(BAND))

case("ReadVariableOp", real(3), on_variables=True, dtype="float64")
for name, indices, attrs in [
    ("ResourceGather", PLACES, {}),
    ("ResourceGather", POINTS[:2], {"batch_dims": 1}),
    ("ResourceGatherNd", POINTS, {}),
]:
    shape = (2, 3) if attrs else (3, 3)
    case(
        name, real(*shape), build=followed_by(indices), on_variables=True, dtype="float64", **attrs
    )

DOUBLE = {"element_dtype": "float64"}


def listed(x):
    return ops.TensorListFromTensor(x, [-1])


def stacked(handle):
    return ops.TensorListStack(handle, [2], **DOUBLE)


def list_case(op_type, *arrays, build, **attrs):
    """A case on the list of a matrix's rows."""
    case(op_type, real(3, 2), *arrays, build=lambda f, x, *xs: build(f, listed(x), *xs), **attrs)


def pop_twice(pop, handle):
    rest, last = pop(pop(handle, -1)[0], -1)
    return stacked(rest), last


list_case("TensorListFromTensor", build=lambda _, h: stacked(h))
list_case("TensorListStack", build=lambda _, h: (stacked(h), stacked(h)))
list_case("TensorListGetItem", build=lambda f, h: (f(h, 1, -1), f(h, 1, -1), f(h, 2, -1)), **DOUBLE)
list_case("TensorListSetItem", real(2), build=lambda f, h, x: stacked(f(h, 1, x)))
list_case(
    "TensorListSetItem",
    real(2),
    build=lambda f, h, x: stacked(f(h, 4, x)),
    resize_if_index_out_of_bounds=True,
)
list_case("TensorListPushBack", real(2), build=lambda f, h, x: stacked(f(h, x)))
list_case("TensorListPopBack", build=pop_twice, **DOUBLE)
list_case("TensorListGather", build=lambda f, h: f(h, [2, 0, 2], -1), **DOUBLE)
list_case("TensorListResize", build=lambda f, h: (stacked(f(h, 2)), stacked(f(h, 4))))
list_case("TensorListConcat", build=lambda f, h: f(h), **DOUBLE)
list_case("TensorListConcatV2", build=lambda f, h: f(h, -1, np.zeros(0, np.int64)), **DOUBLE)
list_case(
    "TensorListScatterIntoExistingList", real(2, 2), build=lambda f, h, x: stacked(f(h, x, [3, 0]))
)
case("TensorListScatter", real(2, 2), build=lambda f, x: stacked(f(x, [2, 0], [2])))
case("TensorListScatterV2", real(2, 2), build=lambda f, x: stacked(f(x, [2, 0], [2], 4)))
case(
    "TensorListSplit",
    real(3, 2),
    build=lambda f, x: ops.TensorListGetItem(f(x, [-1, 2], [1, 2]), 1, -1, **DOUBLE),
)


def through_optional(_, x):
    optional = ops.OptionalFromValue([x, 1])
    return ops.OptionalGetValue(optional, ["float64", "int32"], [None, None])


for name in "OptionalFromValue", "OptionalGetValue":
    case(name, real(3), build=through_optional)
SPARSE_DIMS, OTHER_ENTRIES = np.array([3, 3]), np.array([[0, 0], [1, 2]])
SPLITS = [np.array([0, 2, 2, 3])]


def on_entries(*rest):
    return lambda f, values, *more: f(ENTRIES, values, SPARSE_DIMS, *more, *rest)


case("SparseReorder", real(3), build=lambda f, x: f(ENTRIES[[2, 0, 1]], x, SPARSE_DIMS))
case("SparseSoftmax", real(3), build=on_entries())
case("SparseReduceSum", real(3), build=on_entries([-1]))
case("SparseTensorDenseAdd", real(3), real(3, 3), build=on_entries())
case("SparseFillEmptyRows", real(3), real(), build=on_entries())
case("SparseSlice", real(3), build=on_entries([0, 1], [2, 2]), second_order=False)
for kind in "Add", "Mul", "Div":
    case(f"SparseDenseCwise{kind}", real(3), real(3, 1), build=on_entries())
case("SparseDenseCwiseMul", complex_(3), complex_(3), build=on_entries())
case(
    "SparseAdd",
    real(3),
    real(2),
    build=lambda f, a, b: f(ENTRIES, a, SPARSE_DIMS, OTHER_ENTRIES, b, SPARSE_DIMS, 0.0),
    second_order=False,
)
case("SparseMatMul", single(2, 3), single(2, 3), transpose_b=True)
case("RaggedFillEmptyRows", real(3), real(), build=lambda f, x, y: f([0, 0, 2], x, 4, y))
for kind in "Sparse", "Ragged":
    case(f"{kind}FillEmptyRowsGrad", real(4), build=lambda f, x: f([0, 3], x))
case("RaggedTensorToSparse", real(3, 2), build=lambda f, x: f(SPLITS, x))
case("RaggedGather", real(3, 2), build=lambda f, x: f(SPLITS, x, [2, 0, 0], 1))
case(
    "RaggedTensorToTensor",
    real(3, 2),
    real(2),
    build=lambda f, x, y: f([4, 1, 2], x, y, SPLITS, ["ROW_SPLITS"]),
)


def through_composite(_, x):
    encoded = ops.CompositeTensorVariantFromComponents([x, 1], "")
    return ops.CompositeTensorVariantToComponents(encoded, "", ["float64", "int32"])


for name in "CompositeTensorVariantFromComponents", "CompositeTensorVariantToComponents":
    case(name, real(3), build=through_composite)


for name in "DeepCopy", "GuaranteeConst":
    case(name, real(3))
