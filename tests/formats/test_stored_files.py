"""Files that released versions wrote must open for good; see tests/data/README.md."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors
from graphrt.formats.checkpoint import layout
from graphrt.formats.checkpoint.table import encode_table
from graphrt.formats.graphdef import large_tensors
from graphrt.formats.graphdef.messages import BINARY
from graphrt.formats.protobuf.wire import delimited

DATA = Path(__file__).parents[1] / "data"
FLOATS = [-0.0, 1.5, -np.inf, np.nan]
ROWS = {
    "int8": [-128, 1, 127],
    "int16": [-32768, 1, 32767],
    "int32": [-(2**31), 1, 2**31 - 1],
    "int64": [-(2**63), 1, 2**63 - 1],
    "uint8": [0, 1, 255],
    "uint16": [0, 1, 65535],
    "uint32": [0, 1, 2**32 - 1],
    "uint64": [0, 1, 2**64 - 1],
    "float16": FLOATS,
    "bfloat16": FLOATS,
    "float32": FLOATS,
    "float64": FLOATS,
    "complex64": [1 + 2j, -0.5],
    "complex128": [1 + 2j, -0.5],
    "bool": [True, False, True],
    "string": [b"", b"\xc3\xa9\n", b"\xff\0" * 100],
}
TENSORS = {
    **{name: np.array(row, getattr(rt, name).numpy) for name, row in ROWS.items()},
    **{f"{name}_scalar": np.array(row[1], getattr(rt, name).numpy) for name, row in ROWS.items()},
    "empty": np.zeros((0, 3), np.float32),
}
VARIABLES = {
    **{name: TENSORS[name] for name in ("int64_scalar", "bfloat16", "string", "empty")},
    "weight": np.float32([2, -1]),
}


def assert_identical(found, expected):
    """Bit for bit, so that the sign of zero counts."""

    def facts(value):
        array = np.asarray(value, object if isinstance(value, bytes) else None)
        content = array.tolist() if array.dtype == object else array.tobytes()
        return array.dtype, array.shape, content

    assert {k: facts(v) for k, v in found.items()} == {k: facts(v) for k, v in expected.items()}


def whole(prefix):
    reader = rt.CheckpointReader(prefix)
    return {key: reader.get_tensor(key) for key in reader.get_variable_to_shape_map()}


def check_y(session):
    """y = f(x * weight ** trips) ** 3, where f adds 1 after over two trips, or else negates."""
    assert session.run("y:0", {"x:0": [1, 2], "trips:0": 3}).tolist() == [729, -1]
    assert session.run("y:0", {"x:0": [1, 2], "trips:0": 1}).tolist() == [-8, 8]


@pytest.fixture(params=["1"])
def folder(request):
    return DATA / "stored" / request.param


@pytest.mark.parametrize(
    ("name", "is_large"), [("graph.pb", False), ("graph.pb", True), ("graph.pbtxt", False)]
)
def test_a_graph_and_its_checkpoint(folder, monkeypatch, name, is_large):
    if is_large:
        monkeypatch.setattr(large_tensors, "LARGE_FILE_BYTES", 0)
    session = rt.Session(rt.load_graph(folder / name))
    assert_identical(session.run({name: f"constants/{name}:0" for name in TENSORS}), TENSORS)
    large, one_value = session.run(["large:0", "one_value:0"])
    assert large.shape == (170, 100)
    assert large.tobytes() == (b"abcdefghijklmnopqrstuvwxyz" * 654)[:17_000]
    np.testing.assert_array_equal(one_value, np.full((300, 400), 2.5, np.float32), strict=True)

    session.restore(folder / "session")
    assert_identical(session.run({name: f"read/{name}:0" for name in VARIABLES}), VARIABLES)
    assert session.run("found:0").tolist() == [-1, 7]
    check_y(session)
    assert session.run("dy_dx:0", {"x:0": [1, 2], "trips:0": 3}).tolist() == [1944, -3]


def test_a_frozen_graph(folder):
    check_y(rt.Session(rt.load_graph(folder / "frozen.pb")))


def test_a_sessions_checkpoint(folder):
    table = {"table-keys": np.array([b"bee"], object), "table-values": np.int32([7])}
    assert_identical(whole(folder / "session"), VARIABLES | table)


def test_an_eager_checkpoint(folder):
    assert_identical(whole(folder / "eager"), TENSORS | {"layers/0/bias": np.float32([0.25])})
    bias, flags = rt.Variable([0.0]), rt.Variable([False] * 3)
    rt.eager.restore_variables(folder / "eager", {"layers": [{"bias": bias}], "bool": flags})
    assert (bias.numpy().tolist(), flags.numpy().tolist()) == ([0.25], [True, False, True])


@pytest.mark.parametrize("versions", [{"min_consumer": 99_999}, {"bad_consumers": [2474]}])
def test_a_graph_for_later_readers_is_refused(tmp_path, versions):
    later = BINARY.Graph(versions={"producer": 99_999, **versions}).SerializeToString()
    unreadable = delimited(1, delimited(1, b"c") + delimited(2, b"Const"))
    (tmp_path / "g.pb").write_bytes(unreadable + later)
    with pytest.raises(errors.UnimplementedError, match=r"(?s)version.*GraphDef.*upgrade graphrt"):
        rt.load_graph(tmp_path / "g.pb")


def test_a_graph_by_a_later_writer_opens_if_it_allows_that(folder, tmp_path):
    later = BINARY.Graph(versions={"producer": 99_999}).SerializeToString()
    (tmp_path / "g.pb").write_bytes((folder / "frozen.pb").read_bytes() + later)
    check_y(rt.Session(rt.load_graph(tmp_path / "g.pb")))


def test_a_saved_model_of_a_later_version_is_refused(tmp_path):
    file = shutil.copytree(DATA / "tensorflow" / "module", tmp_path / "m") / "saved_model.pb"
    file.write_bytes(b"\x08\x02" + file.read_bytes().removeprefix(b"\x08\x01"))
    with pytest.raises(errors.UnimplementedError, match="version 2 of the SavedModel format"):
        rt.load_saved_model(file)


def test_a_checkpoint_for_later_readers_is_refused(tmp_path):
    header = layout.BUNDLE.Header(num_shards=1, version={"producer": 2, "min_consumer": 2})
    (tmp_path / "m.index").write_bytes(encode_table({b"": header.SerializeToString()}))
    with pytest.raises(errors.UnimplementedError, match="later version"):
        rt.CheckpointReader(tmp_path / "m")


@pytest.mark.parametrize("values", [1.5, [0.25, -3, 8]])
def test_8_bit_floats_are_saved_and_loaded(tmp_path, values):
    with rt.Graph() as graph:
        rt.constant(values, rt.float8_e4m3fn, name="narrow")
    rt.save_graph(graph, tmp_path / "graph.pb")
    found = rt.Session(rt.load_graph(tmp_path / "graph.pb")).run("narrow:0")
    assert found.dtype == rt.float8_e4m3fn.numpy
    assert np.asarray(found, float).tolist() == values
