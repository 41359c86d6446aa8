import inspect

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.ir.conversion import to_array
from graphrt.ir.shape import Shape


def test_op_def_describes_the_signature():
    add_n = rt.op_def("AddN")
    assert (add_n.is_stateful, add_n.is_commutative) == (False, True)
    assert (add_n.inputs[0].number_attr, add_n.inputs[0].type_attr) == ("N", "T")
    assert add_n.attrs["N"].minimum == 1
    assert rt.op_def("Assign").inputs[0].is_ref
    assert rt.op_def("RandomUniform").is_stateful
    with pytest.raises(errors.NotFoundError, match="did you mean 'Conv2D'"):
        rt.op_def("conv2d")


def test_op_functions_have_the_arguments_of_raw_ops():
    assert list(inspect.signature(ops.Sum).parameters) == ["input", "axis", "keep_dims", "name"]
    assert "MatMul" in dir(ops)
    with rt.Graph():
        x = rt.placeholder(rt.float32, [2, 3])
        assert ops.Sum(x, axis=0).shape == ops.Sum(input=x, reduction_indices=0).shape == [3]
        assert ops.TopKV2(x, 2).indices.dtype is rt.int32
        with pytest.raises(errors.InvalidArgumentError, match="did you mean 'keep_dims'"):
            ops.Sum(x, 0, keepdims=True)


def test_shape_arithmetic_resolves():
    with rt.Graph():
        x = rt.placeholder(rt.float32, [None, 4, 6])
        shape = ops.Shape(x)
        assert ops.Reshape(x, [shape[0], shape[1] * shape[2]]).shape == [None, 24]


def test_a_deep_chain_needs_no_recursion():
    with rt.Graph() as graph:
        x = y = rt.placeholder(rt.int32, [2])
        for _ in range(3000):
            y = ops.Neg(y)
    graph.forget_shapes()
    assert y.shape == [2]
    assert rt.Session(graph, optimize=False).run(y, {x: [1, 2]}).tolist() == [1, 2]


def test_to_networkx_has_an_edge_for_each_input():
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, name="x")
        with rt.control_dependencies([ops.NoOp(name="first")]):
            ops.Mul(x, x, name="y")
    view = graph.to_networkx()
    assert list(view) == ["x", "first", "y"]
    assert view.number_of_edges("x", "y") == 2
    assert view.edges["first", "y", 0]["control"]


def test_a_used_node_cannot_be_removed():
    with rt.Graph() as graph:
        y = -rt.placeholder(rt.float32, name="x")
    with pytest.raises(errors.InvalidArgumentError, match="'Neg' uses it"):
        graph.remove(graph.operation("x"))
    graph.remove(y.op)
    assert graph.tensor("x:0").consumers() == []


@pytest.mark.parametrize(
    ("a", "b", "both"),
    [([None, 1], [3], [None, 3]), ([None], [1], [None]), ([None], [0], [0]), (None, [2], None)],
)
def test_partial_shapes_broadcast(a, b, both):
    assert Shape(a).broadcast(Shape(b)) == Shape(b).broadcast(Shape(a)) == Shape(both)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1.5, "float32"),
        ([1, 2], "int32"),
        (2**40, "int64"),
        (np.float64(1), "float64"),
        ("é", "object"),
    ],
)
def test_python_data_gets_tensorflows_dtype(value, dtype):
    assert to_array(value).dtype == dtype


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1.5, rt.int32),
        (300, rt.uint8),
        ("a", rt.float32),
        (1, rt.string),
        ([[1], []], None),
        (None, None),
    ],
)
def test_lossy_conversions_are_refused(value, dtype):
    with pytest.raises(errors.InvalidArgumentError):
        to_array(value, dtype)


@pytest.mark.parametrize("dtype", [None, rt.string])
def test_strings_keep_every_byte(dtype):
    assert to_array([b"\xe2\0", "é"], dtype).tolist() == [b"\xe2\0", b"\xc3\xa9"]


def test_names_may_be_of_a_subclass_of_str():
    x_name, y_name, new_name, op_type, device = np.array(["x", "y", "z", "Neg", "/cpu:0"])
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [2], name=x_name)
        y = graph.add(op_type, [x], {"T": rt.float32}, name=y_name, device=device)
    graph.rename(y, new_name)
    assert graph.operation(new_name) is y and graph.tensor(x_name) is x and new_name in graph
    assert y.get_attr(np.str_("T")) is rt.float32
    optimized = rt.optimize(graph, [new_name], [x_name])
    assert rt.Session(optimized).run(np.str_("z:0"), {x_name: [1, 2]}).tolist() == [-1, -2]


def test_like_nodes_of_a_file_have_attributes_of_their_own(tmp_path):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [2], name="x")
        for name in "abc":
            x = ops.LeakyRelu(x, alpha=0.5, name=name)
    rt.save_graph(graph, tmp_path / "graph.pb")
    graph = rt.load_graph(tmp_path / "graph.pb")
    held = graph.operation("c").attrs
    copy = rt.optimize(graph, "c", "x", passes=[])
    graph.operation("a").set_attr("alpha", 0.25)
    held["alpha"] = 2.0
    assert [graph.operation(name).get_attr("alpha") for name in "abc"] == [0.25, 0.5, 2.0]
    assert [copy.operation(name).get_attr("alpha") for name in "abc"] == [0.5] * 3


@pytest.mark.parametrize("count", [1, 2, 3, 5])
def test_uses_follow_each_edit_in_order(count):
    with rt.Graph() as graph:
        x, y = rt.placeholder(rt.float32), rt.placeholder(rt.float32)
        op = ops.AddN([x] * count).op
    assert list(x.uses) == [(op, position) for position in range(count)]
    for position in reversed(range(count)):
        op.set_input(position, y)
        assert op.inputs == [x] * position + [y] * (count - position)
        assert list(x.uses) == [(op, earlier) for earlier in range(position)]
    assert list(y.uses) == [(op, position) for position in reversed(range(count))]
    graph.remove(op)
    assert not y.uses and not op.inputs and op not in graph
