"""Crosses, parsers, sets and the rarer sparse ops. The table's values are TensorFlow's."""

import gzip
import zlib

import numpy as np
import pytest
from google.protobuf import descriptor_pb2

import graphrt as rt
from graphrt import errors, limits, ops
from tests.ops.direct import evaluate, long, refuses


def text(strings):
    return np.array(strings, object)


CASES = []


def case(op_type, inputs, *expected, **attrs):
    CASES.append(pytest.param(op_type, inputs, expected, attrs, id=op_type))


PLACES, VALUES, DIMS = long([[0, 0], [0, 2], [2, 1]]), np.float32([1, -2, 4]), long([3, 3])
SPARSE, OTHER = (PLACES, VALUES, DIMS), (long([[0, 2], [1, 1]]), np.float32([-5, 3]), DIMS)
NUMBERS, WORDS = (PLACES, long([7, 2**40, 7]), DIMS), (PLACES, text([b"a", b"b", b"c"]), DIMS)
COLUMNS = [PLACES], [NUMBERS[1]], [DIMS], [text([[b"x"], [b"y"], [b"z"]]), long([[1], [2], [-3]])]
HASHED = {"hashed_output": True, "num_buckets": 1000, "hash_key": 956888297470}
SEQUENCE = (
    b"\n\x0c\n\n\n\x01c\x12\x05\x1a\x03\n\x01\x07\x12\x15\n\x13\n\x01f\x12\x0e"
    + b"\n\x05\x1a\x03\n\x01\x02" * 2
)
LISTS = {"context_dense_shapes": [[]], "feature_list_dense_shapes": [[]]}
LISTS |= {"feature_list_dense_types": ["int64"], "feature_list_sparse_types": ["int64"]}
COUNTS = {"Ncontext_dense": 1, "Nfeature_list_sparse": 1, "Nfeature_list_dense": 1}
KEYS = {"feature_list_sparse_keys": ["g"], "feature_list_dense_keys": ["f"]}
KEYS |= {"context_dense_keys": ["c"], "context_sparse_keys": []}
TENSOR = b"\x08\x03\x12\x04\x12\x02\x08\x02:\x0b\x05" + b"\xff" * 9 + b"\x01"
PROTO = {"message_type": "tensorflow.TensorProto", "field_names": ["int_val", "dtype", "float_val"]}
NO_TEXT, NO_WEIGHTS = text([]), np.int32([])

case(
    "SparseCross",
    COLUMNS,
    [[0, 0], [0, 1], [2, 0]],
    [277, 185, 624],
    [3, 2],
    out_type="int64",
    internal_type="int64",
    **HASHED,
)
case(
    "SparseCross",
    COLUMNS,
    [[0, 0], [0, 1], [2, 0]],
    [b"7_X_x_X_1", b"1099511627776_X_x_X_1", b"7_X_z_X_-3"],
    [3, 2],
    out_type="string",
    internal_type="int64",
    **HASHED | {"hashed_output": False},
)
case(
    "SparseCrossV2",
    [*COLUMNS, text(b"-")],
    [[0, 0], [0, 1], [2, 0]],
    [b"7-x-1", b"1099511627776-x-1", b"7-z--3"],
    [3, 2],
)
case(
    "SparseCrossHashed",
    [*COLUMNS, long(0), False, long([1, 2])],
    [[0, 0], [0, 1], [2, 0]],
    [5758894449481137658, 1910325191297431624, 1297022994711266437],
    [3, 2],
)
case(
    "SparseCrossHashed",
    [*COLUMNS[:3], COLUMNS[3][:1], long(99), True, long([1, -2])],
    [[0, 0], [0, 1], [2, 0]],
    [34, 6, 27],
    [3, 2],
)
case(
    "RaggedCross",
    [[WORDS[1]], [long([0, 1, 1, 3])], *COLUMNS],
    [216, 8, 88, 43],
    [0, 2, 2, 4],
    input_order="DRSD",
    out_values_type="int64",
    out_row_splits_type="int64",
    **HASHED,
)
case(
    "Fingerprint",
    [text([[b"a", b"b"]]), text(b"farmhash64")],
    [[122, 64, 59, 169, 136, 60, 55, 83]],
)
case("Fingerprint", [text([b"a"]), text(b"farmhash64")], [[227, 117, 223, 182, 101, 66, 69, 179]])
case(
    "Fingerprint",
    [np.int32([[1, 2]]), text(b"farmhash64")],
    [[76, 18, 253, 133, 168, 204, 240, 10]],
)
case(
    "DenseCountSparseOutput",
    [[[1, 5, 1], [0, 0, 2]], NO_WEIGHTS],
    [[0, 1], [1, 0], [1, 2]],
    [2, 2, 1],
    [2, 4],
    binary_output=False,
    maxlength=4,
)
case(
    "DenseCountSparseOutput",
    [[1, 2, 1], VALUES],
    [[1], [2]],
    [5.0, -2.0],
    [5],
    binary_output=False,
    minlength=5,
)
case(
    "SparseCountSparseOutput",
    [*NUMBERS, NO_WEIGHTS],
    [[0, 7], [0, 1099511627776], [2, 7]],
    [1, 1, 1],
    [3, 1099511627777],
    binary_output=True,
)
case(
    "RaggedCountSparseOutput",
    [long([0, 0, 3]), [4, 1, 4], VALUES],
    [[1, 1], [1, 4]],
    [-2.0, 5.0],
    [2, 5],
    binary_output=False,
)
case(
    "DecodeCSV",
    [text([b'"a""b,", 1 ,NA', b"\n,,2.5"]), [text([b"?"]), [7], np.float32([0])]],
    [b'a"b,', b"?"],
    [1, 7],
    [0.0, 2.5],
    na_value="NA",
)
case("DecodeCSV", [text(b'a;b;;"'), [NO_TEXT, [7]]], b"b", 7, field_delim=";", select_cols=[1, 2])
case("ParseTensor", [text(TENSOR)], [5, -1], out_type="int32")
case("SerializeTensor", [np.float16([1])], b'\x08\x13\x12\x04\x12\x02\x08\x01"\x02\x00<')
case("SerializeTensor", [np.float32([])], b"\x08\x01\x12\x02\x12\x00")
case(
    "SerializeTensor",
    [text([[b"a", b""]])],
    b"\x08\x07\x12\x08\x12\x02\x08\x01\x12\x02\x08\x02B\x01aB\x00",
)
case(
    "SerializeSparse",
    WORDS,
    [
        b'\x08\t\x12\x08\x12\x02\x08\x03\x12\x02\x08\x02"0\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00',
        b'\x08\x07\x12\x04\x12\x02\x08\x03"\x06\x01\x01\x01abc',
        b'\x08\t\x12\x04\x12\x02\x08\x02"\x10\x03\x00\x00\x00\x00\x00\x00\x00\x03\x00\x00\x00\x00\x00\x00\x00',
    ],
)
case(
    "ParseSequenceExample",
    [text([SEQUENCE, b""]), NO_TEXT, [long(9)]],
    [7, 9],
    np.empty((0, 3)),
    [],
    [2, 0, 0],
    [[2, 2], [0, 0]],
    [2, 0],
    feature_list_dense_missing_assumed_empty=["f"],
    **KEYS,
    **COUNTS,
    **LISTS,
)
case(
    "ParseSingleSequenceExample",
    [text(SEQUENCE), NO_TEXT, [], [b"c"], [b"f"], [b"f"], [long([])], b""],
    7,
    [[0, 0], [1, 0]],
    [2, 2],
    [2, 1],
    [2, 2],
    **LISTS,
)
case(
    "ParseSequenceExampleV2",
    [text(SEQUENCE), NO_TEXT, NO_TEXT, NO_TEXT, [b"c"], NO_TEXT, NO_TEXT, [b"f"], np.bool_([]), []],
    [7],
    0,
    [2, 2],
    0,
    [0, 1, 2],
    context_ragged_value_types=["int64"],
    context_ragged_split_types=["int32"],
    feature_list_ragged_value_types=["int64"],
    feature_list_ragged_split_types=["int64"],
)
case(
    "DecodePaddedRaw",
    [text([b"\x01\x02\x03", b"\x01\x02\x03\x04\x05"]), 4],
    [[258, 768], [258, 772]],
    out_type="int16",
    little_endian=False,
)
case(
    "DecodeCompressed",
    [text([gzip.compress(b"a") + gzip.compress(b"b"), b""])],
    [b"ab", b""],
    compression_type="GZIP",
)
case("DecodeCompressed", [text([zlib.compress(b"abc")[:-2]])], [b"abc"], compression_type="ZLIB")
case("DecodeCompressed", [text(b"(\xb5/\xfd \x03\x19\x00\x00abc")], b"abc", compression_type="ZSTD")
case(
    "DecodeJSONExample",
    [text([b'{"features": {"feature": {"a": {"bytesList": {"value": ["YQ=="]}}}}}'])],
    [b"\n\x0c\n\n\n\x01a\x12\x05\n\x03\n\x01a"],
)
case(
    "DecodeProtoV2",
    [text([TENSOR, b""])],
    [[2, 1, 0], [0, 0, 0]],
    [[5, -1], [0, 0]],
    [[3], [0]],
    [[0.0], [0.0]],
    output_types=["int32", "int32", "float32"],
    **PROTO,
)
case(
    "DecodeProtoV2",
    [text(b"float_val: [1, 2]")],
    [0, 0, 2],
    [0],
    [0],
    [1.0, 2.0],
    output_types=["int32", "int32", "float64"],
    message_format="text",
    **PROTO,
)
case(
    "DecodeProtoV2",
    [text([SEQUENCE])],
    [[1]],
    [[b"\n\n\n\x01c\x12\x05\x1a\x03\n\x01\x07"]],
    message_type="tensorflow.SequenceExample",
    field_names=["context"],
    output_types=["string"],
)
case(
    "EncodeProto",
    [[[2, 1, 1]], [[[5, -1]], [[3]], VALUES[None]]],
    [b"\x08\x03*\x04\x00\x00\x80?:\x0b\x05\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"],
    **PROTO,
)
case(
    "UnicodeScript",
    [[[-1, 32, 97, 1046, 35486, 12450, 769, 55296, 128512, 1114112]]],
    [[-1, 0, 25, 8, 17, 22, 1, 103, 0, -1]],
)
case(
    "UnicodeTranscode",
    [text([b"\xc3\xa9\xff\x01"])],
    [b"\x00\xe9\xff\xfd\xff\xfd"],
    input_encoding="UTF-8",
    output_encoding="UTF-16-BE",
    replace_control_characters=True,
)
case(
    "UnicodeTranscode",
    [text([b"\xe9"])],
    [b"\xc3\xa9"],
    input_encoding="ISO-8859-1",
    output_encoding="UTF-8",
)
case(
    "DenseToDenseSetOperation",
    [[[3, 1, 1], [5, 5, 5]], [[1, 4], [5, 5]]],
    [[0, 0]],
    [3],
    [2, 1],
    set_operation="a-b",
)
case(
    "DenseToDenseSetOperation",
    [[[[3, 1]], [[5, 5]]], [[[1]], [[2]]]],
    [[0, 0, 0], [0, 0, 1], [1, 0, 0], [1, 0, 1]],
    [1, 3, 2, 5],
    [2, 1, 2],
    set_operation="union",
)
case(
    "DenseToSparseSetOperation",
    [text([[b"b"], [b"c"], [b"a"]]), *WORDS],
    [[0, 0], [2, 0]],
    [b"a", b"c"],
    [3, 1],
    set_operation="b-a",
)
case(
    "SparseToSparseSetOperation",
    [*NUMBERS, OTHER[0], long([7, 7]), DIMS],
    [[0, 0]],
    [7],
    [3, 1],
    set_operation="intersection",
)
case("SetSize", NUMBERS, [2, 0, 1])
case(
    "SparseSplit",
    [long(-1), *WORDS],
    [[0, 0], [2, 1]],
    [[0, 0]],
    [b"a", b"c"],
    [b"b"],
    [3, 2],
    [3, 1],
    num_split=2,
)
case("SparseSoftmax", [PLACES[::-1], VALUES, DIMS], [0.9975274205207825, 0.00247262348420918, 1.0])
case(
    "SparseSparseMaximum",
    [*SPARSE, *OTHER],
    [[0, 0], [0, 2], [1, 1], [2, 1]],
    [1.0, -2.0, 3.0, 4.0],
)
case(
    "SparseSparseMinimum",
    [*SPARSE, *OTHER],
    [[0, 0], [0, 2], [1, 1], [2, 1]],
    [0.0, -5.0, 0.0, 0.0],
)
case(
    "SparseReduceSumSparse", [*SPARSE, [-1]], [[0, 0], [2, 0]], [-1.0, 4.0], [3, 1], keep_dims=True
)
case("SparseReduceSumSparse", [*SPARSE, [0, 1]], np.empty((1, 0)), [3.0], [])
case("SparseReduceMaxSparse", [*SPARSE, 0], [[0], [1], [2]], [1.0, 4.0, -2.0], [3])
case("SparseMatMul", [VALUES[None], VALUES[None]], [[21.0]], transpose_b=True)
case(
    "RaggedFillEmptyRows",
    [long([0, 0, 2]), VALUES, long(4), np.float32(9)],
    [0, 0, 1, 2, 3],
    [1.0, -2.0, 9.0, 4.0, 9.0],
    [False, True, False, True],
    [0, 1, 3],
)
case("SparseFillEmptyRowsGrad", [long([2, 0]), VALUES], [4.0, 1.0], -2.0)
case("SparseAddGrad", [VALUES, PLACES[1:], OTHER[0], PLACES], [-2.0, 4.0], [-2.0, 0.0])
case("SparseSliceGrad", [VALUES[:1], PLACES, long([1, 1]), long([[1, 0]])], [0.0, 0.0, 1.0])


@pytest.mark.parametrize(("op_type", "inputs", "expected", "attrs"), CASES)
def test_values(op_type, inputs, expected, attrs):
    for result, wanted in zip(evaluate(op_type, *inputs, **attrs), expected, strict=True):
        assert result.shape == np.shape(wanted)
        if result.dtype.kind == "f":
            np.testing.assert_allclose(result, wanted, 1e-6)
        else:
            assert result.tolist() == np.array(wanted, object).tolist()


def test_bad_inputs_are_refused():
    dash, two = text(b"-"), [[0], NO_TEXT]
    refuses("SparseCrossV2", [*COLUMNS[:3], [long([[1]])], dash], "numbers of rows")
    refuses("SparseCrossV2", [[PLACES[::-1]], *COLUMNS[1:], dash], "out of order")
    refuses("DecodeCSV", [text(b"1"), two], "1 of the 2 fields")
    refuses("DecodeCSV", [text(b"1,"), two], "required field 1")
    refuses("DecodeCSV", [text(b'1,a"'), two], "stray quote")
    refuses("DecodeCSV", [text(b"x,a"), two], "not a number")
    refuses("ParseTensor", [text(TENSOR)], "not a serialized tensor", out_type="float32")
    refuses("ParseTensor", [text(TENSOR[:-1])], "not a serialized tensor", out_type="int32")
    attrs = KEYS | COUNTS | LISTS | {"feature_list_dense_missing_assumed_empty": []}
    refuses("ParseSequenceExample", [text([b""]), NO_TEXT, [long(9)]], "list 'f'", **attrs)
    attrs["feature_list_dense_shapes"] = [[2]]
    sequences = [text([SEQUENCE]), NO_TEXT, [long(9)]]
    refuses("ParseSequenceExample", sequences, "step 0 of example 0 has 1 values", **attrs)
    refuses("DecodeProtoV2", [dash], "cannot be string", output_types=["string"] * 3, **PROTO)
    refuses("SetSize", [PLACES[::-1], *NUMBERS[1:]], "out of order")
    refuses("DenseCountSparseOutput", [[-1], NO_WEIGHTS], "values", binary_output=False)
    refuses("SparseSplit", [long(0), *SPARSE], "cut into 4", num_split=4)


def test_results_far_larger_than_their_inputs_obey_the_limit():
    before = limits.current().tensor_bytes
    limits.configure(tensor_bytes=1 << 20)
    try:
        with pytest.raises(errors.ResourceExhaustedError):
            evaluate(
                "DecodeCompressed", text(zlib.compress(bytes(1 << 21))), compression_type="ZLIB"
            )
        with rt.Graph() as graph:
            x = rt.placeholder(rt.int64)
            crossed = ops.SparseCrossV2([], [], [], [x] * 9, b"")
        with pytest.raises(errors.ResourceExhaustedError):
            rt.Session(graph).run(crossed, {x: np.ones((2, 300), np.int64)})
    finally:
        limits.configure(tensor_bytes=before)


def test_a_message_of_the_users_own_goes_there_and_back():
    files = descriptor_pb2.FileDescriptorSet()
    message = files.file.add(name="a.proto").message_type.add(name="M")
    message.field.add(name="zigzag", number=2, type="TYPE_SINT64", label="LABEL_REPEATED")
    message.field.add(name="fixed", number=1, type="TYPE_SFIXED32", default_value="7")
    attrs = {"message_type": "M", "field_names": ["zigzag", "fixed"]}
    attrs["descriptor_source"] = b"bytes://" + files.SerializeToString()
    sizes, values = [[2, 0], [0, 1]], [long([[-2, 3], [0, 0]]), [[7], [-1]]]
    (encoded,) = evaluate("EncodeProto", sizes, values, **attrs)
    assert encoded.tolist() == [b"\x10\x03\x10\x06", b"\r\xff\xff\xff\xff"]
    decoded = evaluate("DecodeProtoV2", encoded, output_types=["int64", "int32"], **attrs)
    assert [x.tolist() for x in decoded] == [sizes, values[0].tolist(), values[1]]


@pytest.fixture
def run():
    with rt.Graph() as graph:
        yield rt.Session(graph).run


def test_the_rows_of_a_sparse_tensor_go_there_and_back(run):
    handles = ops.AddManySparseToTensorsMap(*WORDS, shared_name="rows")
    for parts in (
        ops.DeserializeManySparse(ops.SerializeManySparse(*WORDS), rt.string),
        ops.DeserializeSparse(ops.SerializeManySparse(*WORDS, rt.variant), rt.string),
        ops.DeserializeSparse(ops.SerializeSparse(*WORDS), rt.string),
        ops.TakeManySparseFromTensorsMap(handles, rt.string, shared_name="rows"),
    ):
        assert [x.tolist() for x in run(list(parts))] == [x.tolist() for x in WORDS]
    with pytest.raises(errors.InvalidArgumentError, match="once"):
        run(ops.TakeManySparseFromTensorsMap(long([0]), rt.string, shared_name="rows")[0])


def test_a_map_is_a_value(run):
    one = ops.TensorMapInsert(ops.EmptyTensorMap(), b"a", VALUES)
    other = ops.TensorMapErase(ops.TensorMapInsert(one, b"b", 2.0), b"a", rt.float32)
    assert run([ops.TensorMapSize(one), ops.TensorMapHasKey(other, b"a")]) == [1, False]
    assert run(ops.TensorMapLookup(one, b"a", rt.float32)).tolist() == VALUES.tolist()
    assert run(ops.TensorMapStackKeys(other, rt.string)).tolist() == [b"b"]
    with pytest.raises(errors.InvalidArgumentError, match="lacks the key"):
        run(ops.TensorMapLookup(other, b"a", rt.float32))


@pytest.mark.parametrize("batches", [((), ()), ((2,), (2,)), ((1,), (3,))])
def test_sparse_matrices_compute_as_dense_ones(run, batches):
    rng, kind = np.random.default_rng(0), rt.float64
    a, b = (rng.normal(size=(*n, 4, 5)) * rng.integers(2, size=(*n, 4, 5)) for n in batches)
    left = ops.SparseTensorToCSRSparseMatrix(np.argwhere(a), a[a != 0], long(a.shape))
    right = ops.DenseToCSRSparseMatrix(b, np.argwhere(b))
    powers = np.exp(a) * (a != 0)
    for matrix, expected in (
        (ops.SparseMatrixSparseMatMul(left, right, kind, transpose_b=True), a @ b.mT),
        (ops.SparseMatrixAdd(left, left, np.float64(2), np.float64(3)), 5 * a),
        (ops.SparseMatrixMul(left, np.float64(2)), 2 * a),
        (ops.SparseMatrixTranspose(left, type=kind), a.mT),
        (ops.SparseMatrixZeros(long(a.shape), kind), 0 * a),
        (ops.SparseMatrixSoftmax(left, kind), powers / powers.sum(-1, keepdims=True).clip(1e-9)),
    ):
        np.testing.assert_allclose(run(ops.CSRSparseMatrixToDense(matrix, kind)), expected)
    np.testing.assert_allclose(run(ops.SparseMatrixMatMul(left, b, adjoint_a=True)), a.mT @ b)
    assert run(ops.SparseMatrixNNZ(right)).tolist() == (b != 0).sum((-2, -1)).tolist()
    first = a.reshape(-1, 4, 5)[0]
    splits, columns, _ = run(list(ops.CSRSparseMatrixComponents(left, 0, kind)))
    assert splits.tolist() == [0, *(first != 0).sum(1).cumsum()]
    assert columns.tolist() == first.nonzero()[1].tolist()
    assert run(ops.CSRSparseMatrixToSparseTensor(right, kind)[1]).tolist() == b[b != 0].tolist()
