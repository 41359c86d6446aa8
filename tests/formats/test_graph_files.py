import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphrt as rt
from graphrt import errors
from graphrt.formats.graphdef import large_tensors
from graphrt.formats.graphdef.graphs import decode_graph
from graphrt.formats.graphdef.messages import BINARY, TEXT
from graphrt.formats.graphdef.saving import serialize_graph
from graphrt.formats.protobuf.wire import delimited
from graphrt.ir import dtypes
from graphrt.ir.attrs import FuncRef, OpaqueAttr

FLOAT = 'attr { key: "T" value { type: DT_FLOAT } }'
SQUARE = f"""
# consumers may come first
node {{ name: "y" op: "Square" input: "x" {FLOAT} }}
node {{
\tname: "x" op: "Placeholder"
\tattr {{ key: "dtype" value {{ type: DT_FLOAT }} }}
\tattr {{ key: "shape" value {{ shape {{ }} }} }}
}}
"""


def const(tensor, dtype="DT_FLOAT"):
    return f"""node {{ name: "c" op: "Const" attr {{ key: "dtype" value {{ type: {dtype} }} }}
        attr {{ key: "value" value {{ tensor {{ dtype: {dtype} {tensor} }} }} }} }}"""


@pytest.fixture
def load(tmp_path):
    def load_content(content):
        path = tmp_path / "mödel file.bin"
        path.unlink(missing_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return rt.load_graph(path)

    return load_content


def binary(graph):
    return b"".join(serialize_graph(graph))


def reloaded(graph, path):
    rt.save_graph(graph, path)
    return rt.load_graph(path)


@pytest.mark.parametrize("name", ["g.pb", "g.pbtxt"])
@pytest.mark.parametrize("dtype", [*dtypes.NUMERIC, dtypes.bool_, dtypes.string], ids=str)
def test_constants_survive(tmp_path, name, dtype):
    items = [b"", b"\xff\n", b"a"] if dtype is dtypes.string else [1, 0, 100]
    row = np.array(items).astype(dtype.numpy)
    values = [row, row[2:].reshape(()), row[:0], np.broadcast_to(row[2:], (2, 3)), row[::-1]]
    graph = rt.Graph()
    names = [graph.add_constant(value).op.name for value in values]
    loaded = reloaded(graph, tmp_path / name)
    for node, value in zip(names, values, strict=True):
        found = loaded.operation(node).attrs["value"]
        np.testing.assert_array_equal(found, value, strict=True)
        assert not found.flags.writeable


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ("", [0, 0, 0]),
        ("float_val: 2", [2, 2, 2]),
        ("float_val: [1, 2]", [1, 2, 2]),
        ("float_val: [1, 2, 3, 4]", [1, 2, 3]),
    ],
)
def test_the_last_listed_value_fills_a_constant(load, listed, expected):
    graph = load(const(f"tensor_shape {{ dim {{ size: 3 }} }} {listed}"))
    assert graph.operation("c").attrs["value"].tolist() == expected


@pytest.mark.parametrize(
    ("dtype", "stored"),
    [
        ("DT_STRING", 'string_val: ""'),  # tf.zeros([0], tf.string)
        ("DT_STRING", r'tensor_content: "\000"'),
        ("DT_FLOAT", 'tensor_content: "abcd"'),
        ("DT_HALF", "half_val: [1, 2]"),
        ("DT_COMPLEX64", "scomplex_val: [1, 2]"),
        ("DT_BOOL", "bool_val: true"),
    ],
)
def test_an_empty_constant_may_list_values(load, dtype, stored):
    graph = load(const(f"tensor_shape {{ dim {{ size: 2 }} dim {{ size: 0 }} }} {stored}", dtype))
    assert rt.Session(graph).run("c:0").shape == (2, 0)


def test_gigabytes_of_one_value_take_no_memory_and_no_disk(load):
    graph = load(const(f"tensor_shape {{ dim {{ size: {2**32} }} }} float_val: 2"))
    assert graph.operation("c").attrs["value"][-1] == 2
    assert len(binary(graph)) < 100


@pytest.mark.parametrize("name", ["g.pb", "g.pbtxt"])
def test_unknown_ops_keep_every_kind_of_attribute(tmp_path, name):
    attrs = {
        "i": -3, "f": 0.5, "b": False, "s": "\udcff é", "type": dtypes.qint8, "empty": [],
        "shapes": [rt.Shape(None), rt.Shape([]), rt.Shape([None, 2])], "floats": [1.0],
        "function": FuncRef("f", {"T": rt.int32}),
    }  # fmt: skip
    graph = rt.Graph()
    source = graph.add("Mystery", (), attrs, name="m", device="/cpu:0", check=False)
    graph.add("Riddle", [source.output(2)], name="r", control_inputs=[source], check=False)
    loaded = reloaded(graph, tmp_path / name)
    assert (loaded.operation("m").attrs, loaded.operation("m").device) == (attrs, "/cpu:0")
    assert [tensor.name for tensor in loaded.operation("r").inputs] == ["m:2"]
    assert loaded.operation("r").control_inputs == [loaded.operation("m")]


def test_unknown_fields_survive(load):
    strange_attr = delimited(1, b"a") + delimited(2, delimited(40, b"in a value"))
    node = BINARY.Node(name="n", op="Mystery", attr=[strange_attr]).SerializeToString()
    data = delimited(1, node + delimited(41, b"in a node")) + delimited(42, b"in a graph")
    graph = load(data)
    assert isinstance(graph.operation("n").attrs["a"], OpaqueAttr)
    assert binary(graph).startswith(data[: -len(delimited(42, b"in a graph"))])
    assert delimited(42, b"in a graph") in binary(graph)


def graph_with_a_stranger(place):
    """A graph with the unknown field 99 in the message that `place` picks."""
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [1], name="x")
        rt.constant(np.arange(5000.0), name="c")
    graph.add_function(rt.GraphToFunction(graph, "f", [x], [-x]))
    graph.functions["f"].attrs["_noinline"] = True
    graph.functions["f"].inputs[0].op.set_attr("_note", 1)
    message = TEXT.Graph.FromString(binary(graph))
    place(message).MergeFromString(delimited(99, b"stranger"))
    return message.SerializeToString()


PLACES = {
    "graph": lambda g: g,
    "versions": lambda g: g.versions,
    "debug info": lambda g: g.debug_info.frames_by_id[7],
    "node": lambda g: g.node[0],
    "full type": lambda g: g.node[0].experimental_type,
    "value": lambda g: g.node[0].attr[0].value,
    "dim": lambda g: g.node[0].attr[1].value.shape.dim[0],
    "tensor": lambda g: g.node[1].attr[1].value.tensor,
    "library": lambda g: g.library,
    "function": lambda g: g.library.function[0],
    "signature": lambda g: g.library.function[0].signature,
    "argument": lambda g: g.library.function[0].signature.input_arg[0],
    "function's value": lambda g: g.library.function[0].attr[0].value,
    "argument's notes": lambda g: g.library.function[0].arg_attr[0].value,
    "argument's value": lambda g: g.library.function[0].arg_attr[0].value.attr[0].value,
    "body's value": lambda g: g.library.function[0].node_def[0].attr[0].value,
}


@pytest.mark.parametrize("place", PLACES)
def test_an_unknown_field_is_kept_in_binary_and_refused_as_text(load, tmp_path, monkeypatch, place):
    monkeypatch.setattr(large_tensors, "LARGE_FILE_BYTES", 1000)
    graph = load(graph_with_a_stranger(PLACES[place]))
    assert rt.Session(graph).run("c:0")[-1] == 4999
    saved = TEXT.Graph.FromString(binary(graph))
    assert b"stranger" in PLACES[place](saved).SerializeToString()
    with pytest.raises(errors.InvalidArgumentError, match=r"(?s)unknown field \S*99\..*in binary"):
        rt.save_graph(graph, tmp_path / "g.pbtxt")
    assert not (tmp_path / "g.pbtxt").exists()


def test_an_edit_replaces_an_attribute_with_an_unknown_field(load):
    graph = load(graph_with_a_stranger(PLACES["dim"]))
    graph.operation("x").set_attr("shape", rt.Shape([3]))
    assert load(binary(graph)).tensor("x").shape == [3]


def test_text_keeps_every_bit(load, tmp_path):
    graph, rng = rt.Graph(), np.random.default_rng(0)
    for dtype in (np.float16, np.float32, np.float64):
        numbers = np.frombuffer(rng.bytes(400), dtype)
        edges = [-0.0, np.inf, np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal]
        for number in (*numbers[~np.isnan(numbers)], *edges):
            graph.add_constant(np.array(number, dtype))
    graph.add_constant(np.array(bytes(range(256)), object))
    frame = b"\x08\x00" + delimited(5, b"\xff")  # file 0, where no value would mean file -1
    debug_info = delimited(4, b"\x09" + struct.pack("<Q", 7) + delimited(2, frame))
    graph = load(binary(graph) + delimited(5, debug_info))
    assert binary(reloaded(graph, tmp_path / "g.pbtxt")) == binary(graph)


def test_a_four_bit_constant_can_be_saved_but_not_run(load):
    graph = load(binary(load(const("tensor_shape { } int_val: 7", "DT_INT4"))))
    value = TEXT.Graph.FromString(binary(graph)).node[0].attr[1].value
    assert value.tensor.int_val == [7]
    with pytest.raises(errors.UnimplementedError, match="dtype_29"):
        rt.Session(graph).run("c:0")


@pytest.mark.parametrize(("producer", "dims"), [(21, None), (22, ())])
def test_an_empty_placeholder_shape_once_meant_any(load, producer, dims):
    graph = load(SQUARE + f"versions {{ producer: {producer} }}")
    assert graph.tensor("x").shape.dims == dims
    assert BINARY.Graph.FromString(binary(graph)).versions.producer == producer


def test_a_built_scalar_placeholder_stays_scalar(tmp_path):
    with rt.Graph() as graph:
        rt.placeholder(rt.float32, [], name="x")
    assert reloaded(graph, tmp_path / "g.pb").tensor("x").shape == []


def test_colocation_with_a_removed_node_is_not_saved(load):
    located = 'attr { key: "_class" value { list { s: ["loc:@gone", "loc:@x"] } } }'
    graph = load(SQUARE + f'node {{ name: "n" op: "NoOp" {located} }}')
    assert load(binary(graph)).operation("n").attrs["_class"] == ["loc:@x"]


def test_a_back_edge_is_no_cycle(load):
    graph = load(f"""{SQUARE}
        node {{ name: "m" op: "Merge" input: ["x", "n"] {FLOAT}
            attr {{ key: "N" value {{ i: 2 }} }} }}
        node {{ name: "n" op: "NextIteration" input: "m" {FLOAT} }}""")
    assert graph.operation("m").inputs[1] is graph.tensor("n:0")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SQUARE + SQUARE, "already has a node"),
        (SQUARE.replace('input: "x"', 'input: "xx"'), "(?s)'xx'.*did you mean 'x'"),
        (SQUARE.replace('input: "x"', 'input: "x:1"'), "no such output"),
        (SQUARE.replace('input: "x"', 'input: "y"'), "cycle"),
        (SQUARE.replace(FLOAT, ""), "'T' is not set"),
    ],
)
def test_faulty_graphs(load, text, message):
    with pytest.raises(errors.InvalidArgumentError, match=message):
        load(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SQUARE[:-8], "line 7"),
        (SQUARE.replace("input", "inptu"), "inptu"),
        (const('tensor_shape { } tensor_content: "abc"'), "has 3 bytes"),
        (const("tensor_shape { dim { size: -2 } }"), "shape"),
        (const(f"tensor_shape {{ dim {{ size: {2**62} }} }}"), "no memory holds"),
    ],
)
def test_corrupt_text(load, text, message):
    with pytest.raises(errors.DataLossError, match=message):
        load(text)


def test_every_cut_inside_a_node_is_reported(load):
    data = binary(load(const("tensor_shape { } float_val: 1")))
    for length in range(2, data[1] + 2):
        with pytest.raises(errors.DataLossError, match="truncated"):
            load(data[:length])


@given(st.data())
def test_damaged_bytes_load_or_raise_our_error(data):
    with rt.Graph() as graph:
        rt.while_loop(lambda v: v < 9.0, lambda v: [v * 2.0], [rt.constant(1.0)])
    damaged = bytearray(binary(graph))
    for _ in range(3):
        damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 255))
    try:
        assert isinstance(decode_graph(bytes(damaged)), rt.Graph)
    except errors.Error as error:
        assert error.fix


def test_a_missing_file_is_named_with_its_neighbours(tmp_path):
    (tmp_path / "other.pb").touch()
    with pytest.raises(errors.NotFoundError, match=r"(?s)model\.pb.*other\.pb"):
        rt.load_graph(tmp_path / "model.pb")
