"""Files that parse, but say what cannot be. tests/fuzz looks for more."""

import struct

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors
from graphrt.formats.checkpoint import table
from graphrt.formats.checkpoint.slices import Part
from graphrt.formats.checkpoint.writer import Item, write_bundle
from graphrt.formats.graphdef import large_tensors
from graphrt.formats.graphdef.messages import BINARY
from graphrt.formats.graphdef.saving import serialize_graph
from graphrt.formats.protobuf.wire import encode_varint
from graphrt.ir.attrs import FuncRef
from tests.limits.hostile import F32, HELPERS, call, const, function, graph, loop, node


def test_an_output_index_is_read_whole(load):
    parts, zeros = node("parts", "Unpack", "x", T=F32, num=2), "0" * 5000
    loaded = load(graph(parts, node("y", "Neg", f"parts:{zeros}1", T=F32)))
    assert loaded.operation("y").inputs[0].index == 1
    inner = node("parts", "Unpack", "a", T=F32, num=2)
    loaded = load(graph(functions=[function("f", f"parts:output:{zeros}1", inner)]))
    assert loaded.functions["f"].outputs[0].index == 1
    with pytest.raises(errors.InvalidArgumentError, match="no such output"):
        load(graph(functions=[function("f", f"parts:output:{zeros}2", inner)]))


@pytest.mark.parametrize("name", ["^y", "y:1"])
def test_a_name_that_no_input_could_spell(load, name):
    with pytest.raises(errors.InvalidArgumentError, match="would be taken for"):
        load(graph(node(name, "NoOp")))


def test_two_arguments_of_one_name(load):
    twice = function("f", "a")
    twice.signature.input_arg.add(name="a", type=F32.number)
    with pytest.raises(errors.InvalidArgumentError, match="two of its arguments"):
        load(graph(functions=[twice]))


def test_a_fused_node_is_not_taken_from_a_file(load):
    fused = node("y", "_Fused", "x", Tin=[F32], Tout=[F32], kind="product", body=FuncRef("leaf"))
    with pytest.raises(errors.InvalidArgumentError, match="only a plan"):
        load(graph(fused, functions=HELPERS))


def test_a_loop_whose_body_is_missing(load):
    session = rt.Session(load(graph(loop("y", "x", "gone"), functions=HELPERS)))
    with pytest.raises(errors.NotFoundError, match="no function 'gone'"):
        session.run("y:0", {"x:0": [1]})


@pytest.mark.parametrize(
    ("gradient", "count"), [(FuncRef("gone"), 1), (3, 1), (FuncRef("leaf"), 9)]
)
def test_a_custom_gradient_that_does_not_fit(load, gradient, count):
    hook = {"_gradient_function": gradient, "_result_count": count}
    loaded = load(graph(node("y", "IdentityN", "x", "x", T=[F32] * 2, **hook), functions=HELPERS))
    with pytest.raises(errors.InvalidArgumentError, match="custom gradient"):
        rt.gradients(loaded.tensor("y"), loaded.tensor("x"))


def test_a_node_with_too_many_inputs_is_neither_differentiated_nor_fed(load):
    loaded = load(
        graph(node("y", "Mul", "x", "x", "x", T=F32), node("z", "Placeholder", "x", dtype=F32))
    )
    with pytest.raises(errors.InvalidArgumentError, match="takes 2 inputs"):
        rt.gradients(loaded.tensor("y"), loaded.tensor("x"))
    with pytest.raises(errors.InvalidArgumentError, match="takes 0 inputs"):
        rt.Session(loaded).run("z:0", {"z:0": 1})


def test_a_branch_that_does_not_fit_is_not_differentiated(load):
    arms = {"then_branch": FuncRef("leaf"), "else_branch": FuncRef("leaf")}
    wide = node("y", "If", "x", "x", "x", Tcond=F32, Tin=[F32] * 2, Tout=[F32], **arms)
    loaded = load(graph(wide, functions=HELPERS))
    with pytest.raises(errors.InvalidArgumentError, match="'leaf' takes"):
        rt.gradients(loaded.tensor("y"), loaded.tensor("x"))


def test_a_field_of_the_wrong_wire_type_is_not_dropped(load):
    damaged = node("y", "NoOp")
    damaged.MergeFromString(bytes([3 << 3, 7]))  # a number where an input should be
    with pytest.raises(errors.DataLossError, match="damaged 'input'"):
        load(graph(damaged))


def test_a_name_in_text_that_is_not_utf_8(load):
    with pytest.raises(errors.DataLossError, match="malformed"):
        load(b'node { name: "x" op: "NoOp" attr { key: "_t" value { type: \xb7 } } }')


@pytest.mark.parametrize("optimize", [True, False])
def test_a_switch_on_a_constant_that_is_no_scalar(load, optimize):
    switch = node("s", "Switch", "p", "p", T=rt.bool)
    loaded = load(
        graph(const("p", [1, 0], rt.bool), switch, node("y", "Identity", "s:1", T=rt.bool))
    )
    with pytest.raises(errors.InvalidArgumentError, match="scalar"):
        rt.Session(loaded, optimize).run("y:0")


def test_an_unreadable_constant_passes_through_the_optimizer(load):
    entry = BINARY.Attr(key="value", value={"tensor": {"dtype": 11}})
    quantized = node("y", "Const", dtype=F32)
    quantized.attr.append(entry.SerializeToString())
    assert "y" in rt.optimize(load(graph(quantized)), "y")


def test_a_misspelling_is_found_among_many_names(load):
    many = [node(f"layer_{i}/dense/out", "NoOp") for i in range(5000)]
    with pytest.raises(errors.InvalidArgumentError, match="mean 'layer_77/dense/out'"):
        load(graph(*many, call("y", "layer_77/dense/ot", "f")))


def test_a_generic_function_keeps_the_tensors_that_were_left_in_the_file(load, monkeypatch):
    generic = function("f", "c:output:0", const("c", np.arange(9000)), const("d", 1))
    generic.signature.input_arg[0].type = 0
    monkeypatch.setattr(large_tensors, "LARGE_FILE_BYTES", 0)
    saved = BINARY.Graph.FromString(b"".join(serialize_graph(load(graph(functions=[generic])))))
    assert list(saved.library.function) == [generic]


def test_loop_variables_that_hand_a_change_on_settle():
    with rt.Graph() as built:
        first = [rt.placeholder(rt.float32, [1]) for _ in range(50)]
        longer = rt.placeholder(rt.float32, [2])
        last = rt.while_loop(lambda *v: rt.ops.Size(v[-1]) < 2, lambda *v: [longer, *v[:-1]], first)
    feeds = {longer: [1, 2]} | {tensor: [0] for tensor in first}
    assert rt.Session(built).run(last[-1], feeds).tolist() == [1, 2]


def test_slices_that_overlap_and_leave_a_hole(tmp_path):
    parts = [Part((4,), ((0, 2),)), Part((4,), ((1, 2),))]
    write_bundle(tmp_path / "model", [Item("v", np.ones(2, "f4"), part) for part in parts])
    with pytest.raises(errors.DataLossError, match="overlap"):
        rt.CheckpointReader(tmp_path / "model").get_tensor("v")


def entry(shared, own):
    return b"".join(map(encode_varint, (shared, len(own), 0))) + own


@pytest.mark.parametrize(
    ("entries", "offsets", "message"),
    [
        (entry(0, b"a") * 2, 1, "twice"),
        (entry(0, b"a"), 1000, "shorter"),
        (entry(0, b"a" * 9000) + b"".join(entry(9000, b"%d" % i) for i in range(9000)), 1, "far"),
    ],
    ids=["a key twice", "offsets past the block", "keys that grow"],
)
def test_an_index_whose_checksums_hold(tmp_path, entries, offsets, message):
    def stored(block):
        return block + b"\0" + struct.pack("<I", table.checksum(block, b"\0"))

    block = entries + struct.pack("<II", 0, offsets)
    place = b"\0" + encode_varint(len(block))
    places = bytes([0, 1, len(place)]) + b"~" + place + struct.pack("<II", 0, 1)
    footer = b"\0\0" + encode_varint(len(stored(block))) + encode_varint(len(places))
    index = stored(block) + stored(places) + footer.ljust(40, b"\0") + table.TABLE_END
    (tmp_path / "model.index").write_bytes(index)
    with pytest.raises(errors.DataLossError, match=message):
        rt.CheckpointReader(tmp_path / "model")
