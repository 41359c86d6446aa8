import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.backends.cpu.target import CPU
from graphrt.lowering.fuse import exports_of, fuse, in_order
from graphrt.lowering.maps import map_of
from graphrt.lowering.views import view_of, whole
from graphrt.optimizers import Item
from graphrt.optimizers.validate import check_structure
from tests.optimizers.pass_support import run_plainly, types_in


def fuse_named(graph, names, fetches, outputs=None):
    item = Item(graph, fetches, ["x:0"])
    group = in_order(map(graph.operation, names))
    outputs = outputs or exports_of(item, group)
    primitive, inputs = map_of(group, outputs)
    node = fuse(item, group, primitive, CPU, inputs, outputs)
    check_structure(item)
    return node


@pytest.fixture
def graph():
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [], name="x")
        a = ops.Mul(x, 2.0, name="a")
        b = ops.Sin(a, name="b")
        ops.AddV2(a, b, name="c")
    return graph


def test_the_body_holds_the_nodes_and_their_constants(graph):
    node = fuse_named(graph, "cab", ["c:0"])
    assert [op.name for op in graph] == ["x", "c"]
    assert {"a", "b", "c", "a/y"} <= {op.name for op in node.functions[0].graph}
    assert run_plainly(graph, "c:0", {"x:0": 1.0}) == pytest.approx(2 + np.sin(2))


def test_values_used_outside_become_outputs(graph):
    assert len(fuse_named(graph, "ab", ["c:0", "b:0"]).outputs) == 2
    expected = [np.sin(2), 2 + np.sin(2)]
    assert run_plainly(graph, ["b:0", "c:0"], {"x:0": 1.0}) == pytest.approx(expected)


def test_a_group_is_refused_if_an_output_is_missing_or_a_path_returns(graph):
    assert fuse_named(graph, "ab", ["c:0"], outputs=[graph.tensor("b:0")]) is None
    assert fuse_named(graph, "ac", ["c:0"]) is None
    assert types_in(graph) == {"Mul": 1, "Sin": 1, "AddV2": 1}


def test_control_edges_move_to_the_fused_node(graph):
    with graph:
        before, after = ops.NoOp(), ops.NoOp()
    graph.operation("b").add_control_input(before)
    after.add_control_input(graph.operation("a"))
    node = fuse_named(graph, "abc", ["c:0", after.name])
    assert (node.control_inputs, after.control_inputs) == ([before], [node])


def test_a_live_value_is_not_fused_with_one_that_may_be_dead(graph):
    with graph:
        taken = ops.Switch(graph.tensor("x:0"), rt.placeholder(rt.bool, []))[1]
        ops.Mul(graph.tensor("a:0"), taken, name="d")
    assert fuse_named(graph, "ad", ["a:0", "d:0"]) is None


@pytest.mark.parametrize(("parts", "is_window"), [(256, True), (257, False)])
def test_only_a_split_into_few_parts_is_read_through_windows(parts, is_window):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [parts, 2])
        last = ops.Split(0, x, num_split=parts)[-1]
        y = last * 2.0 + 1.0
    assert (view_of(last, whole(x)) is not None) == is_window
    value = np.arange(2 * parts, dtype=np.float32).reshape(parts, 2)
    assert (rt.Session(graph).run(y, {x: value}) == value[-1:] * 2 + 1).all()
