"""Tiny inputs that once took vast memory or time, or got a message of NumPy's."""

import tracemalloc

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.errors import InvalidArgumentError, ResourceExhaustedError, UnimplementedError
from graphrt.ir.attrs import FuncRef
from tests.ops.direct import gives, long, normal, run

LIMIT, MANY = 1 << 20, 30_000_000
ONE, PIXEL = np.ones(1, np.float32), np.ones((1, 1, 1, 1), np.float32)
COLUMN = np.ones((1, 5000, 1, 1), np.float32)
TEXT = b"a" * 5000


@pytest.fixture(autouse=True)
def low_limit():
    earlier = rt.limits.configure(tensor_bytes=LIMIT)
    yield
    rt.limits.configure(tensor_bytes=earlier.tensor_bytes)


def fetch(make):
    with rt.Graph() as graph:
        result = make()
    return rt.Session(graph, optimize=False).run(result)


def reserved(count, element_shape=()):
    return ops.TensorListReserve(long(element_shape), count, rt.float32)


def shared_text():
    return ops.Fill([5000], TEXT)


def dense_table(buckets):
    return ops.MutableDenseHashTableV2(long(0), long(1), rt.float32, initial_num_buckets=buckets)


TOO_LARGE = {
    "reserve": lambda: ops.TensorListLength(reserved(MANY)),
    "resize": lambda: ops.TensorListLength(ops.TensorListResize(reserved(1), MANY)),
    "scatter": lambda: ops.TensorListLength(ops.TensorListScatter(ONE, [MANY], -1)),
    "set": lambda: ops.TensorListLength(ops.TensorListSetItem(reserved(1), MANY, 1.0, True)),
    "stack": lambda: ops.TensorListStack(reserved(5000, [5000]), -1, rt.float32),
    "concat": lambda: ops.TensorListConcat(reserved(5000, [5000]), rt.float32),
    "unwritten": lambda: ops.TensorListGetItem(reserved(1, [-1]), 0, [MANY], rt.float32),
    "array": lambda: ops.TensorArraySizeV3(*ops.TensorArrayV3(MANY, rt.float32)),
    "array concat": lambda: ops.TensorArrayConcatV3(
        *ops.TensorArrayV3(5000, rt.float32, [5000]), rt.float32
    ),
    "segments": lambda: ops.SegmentProd(ONE, [MANY]),
    "ragged range": lambda: ops.RaggedRange(0, MANY, 1),
    "ragged rows": lambda: ops.RaggedTensorToTensor(
        -1, ONE, 0.0, [long(MANY), long([0])], ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]
    ),
    "buckets": lambda: ops.LookupTableExportV2(dense_table(1 << 25), rt.int64, rt.float32),
    "fake": lambda: ops.FakeParam(rt.string, [MANY]),
    "wav": lambda: ops.DecodeWav(ops.EncodeWav([[0.0]], 8000), desired_samples=MANY),
    "bands": lambda: ops.Mfcc(np.ones((1, 1, 9), np.float32), 8000, filterbank_channel_count=MANY),
    "width": lambda: ops.AsString(1, width=MANY),
    "add": lambda: ops.Add(shared_text(), b"a"),
    "join": lambda: ops.StringJoin([shared_text(), b"a"]),
    "reduce": lambda: ops.ReduceJoin(shared_text(), 0),
    "substr": lambda: ops.Substr(shared_text(), np.arange(5000), np.full(5000, -1)),
    "base64": lambda: ops.EncodeBase64(shared_text()),
    "raw": lambda: ops.DecodeRaw(shared_text(), rt.uint8),
    "split": lambda: ops.StringSplit(shared_text(), b""),
    "replace": lambda: ops.RegexReplace(TEXT, b"a", TEXT),
    "n-grams": lambda: ops.StringNGrams([b"a"], [0, 1], " ", [5000], "<", ">", -1, False),
}


@pytest.mark.parametrize("make", TOO_LARGE.values(), ids=TOO_LARGE)
def test_a_size_that_only_the_data_tells_is_refused_before_it_is_allocated(make):
    tracemalloc.start()
    try:
        with pytest.raises(ResourceExhaustedError, match="tensor_bytes"):
            fetch(make)
        assert tracemalloc.get_traced_memory()[1] < 20 * LIMIT
    finally:
        tracemalloc.stop()


def test_a_resize_shrinks_one_axis_before_it_stretches_the_other():
    tracemalloc.start()
    try:
        fetch(lambda: ops.ResizeBicubic(COLUMN.reshape(1, 1, -1, 1), [5000, 1]))
        assert tracemalloc.get_traced_memory()[1] < 20 * LIMIT
    finally:
        tracemalloc.stop()


def test_windows_far_larger_than_their_input_cost_no_more_than_it():
    far = 2**31 - 1
    padding = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, far - 1, far - 1, 0, 0, 0, 0]}
    pooled = run("MaxPool", PIXEL, ksize=[1, far, 1, 1], strides=[1, far // 2, 1, 1], **padding)
    assert pooled.ravel().tolist() == [1, 1, 1]
    weights = np.arange(9, dtype=np.float32).reshape(3, 3, 1, 1)
    spread = {"strides": [1] * 4, "padding": "SAME", "dilations": [1, far, far, 1]}
    gives("Conv2D", [PIXEL, weights], PIXEL * 4, **spread)
    gives("Conv2DBackpropFilter", [PIXEL, [3, 3, 1, 1], PIXEL], weights == 4, **spread)
    window = {"ksizes": [1, 3, 1, 1], "strides": [1] * 4, "rates": [1, far, 1, 1]}
    gives("ExtractImagePatches", [PIXEL], [[[[0, 1, 0]]]], padding="SAME", **window)


REFUSED = {
    "index must have rank 0": lambda: ops.TensorListGetItem(reserved(2), [0, 1], -1, rt.float32),
    "num_elements must have rank 0": lambda: ops.TensorListScatterV2(ONE, [0], -1, [1, 2]),
    "max_size must have rank 0": lambda: ops.StackV2([[1]], rt.float32),
    "do not split": lambda: ops.TensorListLength(
        ops.TensorListSplit(ONE, -1, long([2**63 - 1, 2**63 - 1, 3]))
    ),
    "start at 0 and rise": lambda: ops.RaggedTensorToVariant([long([0]), long([])], ONE, False),
    "must be one number": lambda: ops.RaggedTensorToTensor(
        -1, ONE, 0.0, [long([1, 1]), long([0])], ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]
    ),
    "last row split": lambda: ops.RaggedGather([long([0, 2**40])], ONE, [0], 1),
    "more elements than int32": lambda: ops.UnravelIndex(0, [2**30, 2**30]),
    "more elements than an int64": lambda: ops.SparseDenseCwiseAdd(
        long([[0, 0, 0]]), ONE, long([2**62] * 3), ONE
    ),
    "outside": lambda: ops.SparseBincount(long([[7]]), [0], long([1]), 1, ONE),
    "not UTF-8": lambda: ops.ScalarSummary(b"\xff", 1.0),
    "'idna'": lambda: ops.UnicodeDecode(b"\xff", "idna"),
    "x00": lambda: ops.UnicodeDecode(b"a", "\0"),
    "lacks the required": lambda: ops.ParseSingleExample(
        b"", [ONE[:0]], 0, [], [b"\xff"], [], [[]]
    ),
    "condition is a handle": lambda: ops.StatelessIf(reserved(1), [], [], *[nothing()] * 2),
}


def nothing():
    return rt.GraphToFunction(rt.Graph(), "nothing", [], [])


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_has_a_cause_of_its_own(cause):
    with pytest.raises(InvalidArgumentError, match=cause):
        fetch(REFUSED[cause])


@pytest.mark.parametrize(
    "make",
    [
        lambda: ops.Pack([reserved(1), reserved(2)]),
        lambda: ops.RandomShuffle(ops.VarHandleOp(rt.float32, [])),
        lambda: ops.TensorScatterSub([True], [[0]], [True]),
        lambda: ops.TensorScatterMax([b"a"], [[0]], [b"b"]),
    ],
)
def test_an_op_of_any_dtype_refuses_values_that_it_cannot_work_on(make):
    with pytest.raises(UnimplementedError, match=r"does not work|cannot (subtract|maximum)"):
        fetch(lambda: make().op)


def test_an_empty_mel_band_reads_no_bin():
    attrs = {"filterbank_channel_count": 11, "dct_coefficient_count": 7}
    spectra = np.array([[[np.nan, 0.7], [0, 0.7]]], np.float32)
    ((with_nan, without),) = run("Mfcc", spectra, 8000, upper_frequency_limit=3900, **attrs)
    assert with_nan.tolist() == without.tolist()


def test_nothing_can_be_tiled_any_number_of_times():
    assert run("Tile", ONE[:0], long([2**63 - 1])).shape == (0,)


def test_the_gradient_by_labels_sees_the_logits_broadcast():
    with rt.Graph() as graph:
        labels = rt.constant([[0.5, 0.5]])
        (found,) = rt.gradients(ops.SoftmaxCrossEntropyWithLogits([[3.0]], labels)[0], labels)
    np.testing.assert_allclose(rt.Session(graph).run(found), np.log([[2, 2]]), 1e-6)


def test_blocks_of_strings_are_padded_with_strings():
    assert run("SpaceToBatchND", [[b"a"]], [2], [[0, 1]]).tolist() == [[b"a"], [b""]]


def test_many_axes_are_served_or_refused():
    def scattered(rank):
        ones = np.ones([1] * rank, np.int32)
        return fetch(lambda: ops.TensorScatterMax(ones, np.zeros((1, 1), np.int32), ones * 2))

    assert scattered(32).item() == 2
    with pytest.raises(UnimplementedError, match="40 axes"):
        scattered(40)


@pytest.mark.parametrize("shape", [[], None])
def test_a_float_quotient_is_truncated_as_a_scalar_too(shape):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, shape)
        quotient = ops.TruncateDiv(x, 2.0)
    assert rt.Session(graph, optimize=False).run(quotient, {x: -3}) == -1


@pytest.mark.parametrize("shape", [[1], None])
def test_gradients_through_a_vector_of_indices(shape):
    with rt.Graph() as graph:
        indices, matrix = rt.placeholder(rt.int32, shape), rt.constant(normal(2, 2))
        row = rt.constant(normal(1, 2))
        scattered = ops.TensorScatterAdd(matrix, indices, row) * np.array([[1.0, 2], [3, 4]])
        found = rt.gradients(ops.GatherNd(matrix, indices), matrix) + rt.gradients(scattered, row)
    by_matrix, by_row = rt.Session(graph).run(found, {indices: [1]})
    assert (by_matrix.tolist(), by_row.tolist()) == ([[0, 0], [1, 1]], [[3, 4]])


@pytest.mark.parametrize("data_format", ["NHWC", "NCHW"])
def test_batch_norm_gradients_do_not_guess_an_unknown_rank(data_format):
    def second_order(shape):
        with rt.Graph() as graph:
            x, vector = rt.placeholder(rt.float32, shape), rt.constant([1.0, 2.0])
            grads = ops.FusedBatchNormGrad(x * x, x, vector, vector, vector, 0.1, data_format)
            (found,) = rt.gradients(grads[0] * x, x)
        return rt.Session(graph).run(found, {x: normal(2, 2, 2, 2, 2, dtype=np.float32)})

    np.testing.assert_allclose(second_order(None), second_order([2] * 5), 1e-4, 1e-5)


def test_the_module_offers_the_ops_and_nothing_else():
    offered = {}
    exec("from graphrt.ops import *", offered)
    del offered["__builtins__"]
    assert sorted(offered) == dir(ops) == ops.__all__
    assert {"Any", "Conv2D"} < set(offered)
    assert all(rt.op_def(name).name[0].isupper() for name in offered)
    assert not hasattr(ops, "_Fused")


def test_a_list_is_no_condition_even_between_equal_branches():
    with rt.Graph() as graph:
        x = rt.constant(2.0)
        same = rt.GraphToFunction(graph, "same", [x], [x])
        graph.add_function(same)
        items = ops.TensorListFromTensor([1.0], np.int32([]))
        with pytest.raises(rt.errors.InvalidArgumentError, match="condition is a handle"):
            ops.If(items, [x], [rt.float32], "same", "same")


def test_a_fused_node_must_match_its_body():
    with rt.Graph() as graph:
        x = rt.constant(2.0)
        graph.add_function(rt.GraphToFunction(graph, "same", [x], [x]))
    attrs = {"Tin": [rt.float32], "Tout": [rt.float32] * 2, "kind": "", "body": FuncRef("same")}
    with pytest.raises(rt.errors.InvalidArgumentError, match="other dtypes"):
        graph.add("_Fused", [x], attrs)


def test_destroying_a_tensor_array_closes_it():
    with rt.Graph() as graph:
        handle, flow = ops.TensorArrayV3(2, rt.float32)
        destroy = ops.DestroyResourceOp(handle, ignore_lookup_error=False)
        with rt.control_dependencies([destroy]):
            written = ops.TensorArrayWriteV3(handle, 0, 1.0, flow)
    rt.Session(graph).run(destroy)
    with pytest.raises(rt.errors.AbortedError, match="closed"):
        rt.Session(graph).run(written)


def test_a_result_without_a_dtype_is_refused(tmp_path):
    (path := tmp_path / "graph.pbtxt").write_text("""
        node { name: "v" op: "VarHandleOp" attr { key: "dtype" value { type: DT_FLOAT } }
               attr { key: "shape" value { shape { dim { size: 8 } } } } }
        node { name: "read" op: "ReadVariableOp" input: "v"
               attr { key: "dtype" value { type: DT_INVALID } } }
        node { name: "y" op: "AddV2" input: "read" input: "read"
               attr { key: "T" value { type: DT_FLOAT } } }
    """)
    with pytest.raises(rt.errors.InvalidArgumentError, match="'read:0' has no dtype"):
        rt.Session(rt.load_graph(path)).run("y:0")


@pytest.mark.parametrize(("limit", "delta", "length"), [(0.25, 3e38, 1), (1e-40, 1.0, 0)])
def test_a_ranges_length_does_not_hang_on_subnormals(limit, delta, length):
    with rt.Graph() as graph:
        fed = rt.placeholder(rt.float32, [])
        assert ops.Range(0.0, limit, delta).shape == [length]
        numbers = ops.Range(0.0, fed, delta)
    assert len(rt.Session(graph).run(numbers, {fed: limit})) == length


def test_a_slice_updates_gradient_has_its_values_extra_axes():
    with rt.Graph() as graph:
        value = rt.constant([2.0])
        y = ops.TensorStridedSliceUpdate([1.0, 1.0], [0], [1], [1], value, shrink_axis_mask=1)
        (grad,) = rt.gradients([y * 3.0], [value])
    assert rt.Session(graph).run(grad).tolist() == [3]


def test_a_sparse_size_past_63_bits_is_refused():
    with pytest.raises(rt.errors.ResourceExhaustedError, match="63 bits"):
        ops.SparseReshape(np.zeros((1, 2), np.int64), np.int64([2**62] * 2), np.int64([-1]))


def test_a_quantized_result_is_not_folded_into_strings(tmp_path):
    (path := tmp_path / "graph.pbtxt").write_text("""
        node { name: "dims" op: "Const" attr { key: "dtype" value { type: DT_INT32 } }
               attr { key: "value" value { tensor {
                   dtype: DT_INT32 tensor_shape { dim { size: 1 } } int_val: 2 } } } }
        node { name: "y" op: "Empty" input: "dims" attr { key: "dtype" value { type: DT_QINT8 } } }
    """)
    assert rt.optimize(rt.load_graph(path), ["y:0"]).operation("y").type == "Empty"


def test_a_slice_of_a_constant_checks_its_fed_bounds():
    with rt.Graph() as graph:
        begin = rt.placeholder(rt.int32)
        y = ops.StridedSlice(rt.constant(9), begin, [1], [1], ellipsis_mask=1)
    session = rt.Session(graph, optimize=False)
    assert session.run(y, {begin: [0]}) == 9
    with pytest.raises(rt.errors.InvalidArgumentError, match="must be equal"):
        session.run(y, {begin: [0, 0]})


def test_a_vector_of_variants_has_its_shape():
    with rt.Graph() as graph:
        splits = rt.placeholder(rt.int64, [None])
        rows = ops.RaggedTensorToVariant([splits], [1.0, 2.0, 3.0], batched_input=True)
        sizes = [ops.Shape(rows), ops.Size(rows)]
    shape, size = rt.Session(graph).run(sizes, {splits: [0, 1, 3]})
    assert (shape.tolist(), size) == ([2], 2)
