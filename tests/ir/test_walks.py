"""Orders, guards and frames, and the part of a graph that fetches need."""

import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.ir.guards import ALWAYS, Branch, Guards, frames_of
from graphrt.ir.subgraph import extract, find
from graphrt.ir.walk import ancestors, dependency_order, topological


def names(nodes):
    return [op.name for op in nodes]


@pytest.fixture
def graph():
    """x -> a -> b -> c, where c also waits for `side`, and nothing needs `unused`."""
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [2], name="x")
        b = ops.Exp(ops.Neg(x, name="a"), name="b")
        ops.Abs(x, name="unused")
        with rt.control_dependencies([ops.NoOp(name="side")]):
            ops.Identity(b, name="c")
    return graph


@pytest.fixture
def loop():
    with rt.Graph() as graph:
        enter = ops.Enter(rt.placeholder(rt.bool, [], name="x"), frame_name="loop", name="enter")
        merged, _ = ops.Merge([enter, enter], name="merge")
        done, again = ops.Switch(merged, ops.LoopCond(merged), name="switch")
        merged.op.set_input(1, ops.NextIteration(ops.LogicalNot(again), name="next"))
        ops.Identity(ops.Exit(done, name="exit"), name="after")
    return graph


def test_walks_follow_data_and_control_edges(graph):
    c = graph.operation("c")
    assert names(topological([c])) == ["x", "a", "b", "side", "c"]
    assert ancestors([c]) == set(graph) - {graph.operation("unused")}


def test_a_cycle_is_refused_with_only_its_own_nodes():
    before = {"tail": "a", "a": "b", "b": "a"}
    with pytest.raises(errors.InvalidArgumentError, match=r"cycle through 'a', 'b'\."):
        dependency_order(["tail"], before.get)


def test_a_back_edge_is_no_cycle(loop):
    order = names(topological(reversed(loop.operations)))
    assert order.index("enter") < order.index("merge") < order.index("next")


def test_enter_and_exit_lie_inside_their_frame(loop):
    frames = frames_of(topological(loop))
    assert names(op for op, frame in frames.items() if frame != ("loop",)) == ["x", "after"]


def test_a_value_cannot_go_into_a_loop_without_enter(loop):
    loop.operation("switch").set_input(0, loop.tensor("x:0"))
    with pytest.raises(errors.InvalidArgumentError, match="'x:0' is of another loop frame"):
        frames_of(topological(loop))


def test_a_merge_is_always_alive_only_if_it_covers_every_branch():
    with rt.Graph() as graph:
        p, q = (rt.placeholder(rt.bool, []) for _ in range(2))
        no, yes = ops.Switch(rt.constant(1.0), p)
        _, nested = ops.Switch(yes, q)
        negated = ops.Neg(yes)
        whole, partial = ops.Merge([no, negated])[0], ops.Merge([no, nested])[0]
    guards = Guards(graph)
    assert guards.of_op(negated.op) == {Branch(p, 1, 2)}
    assert guards.of_tensor(nested) == {Branch(p, 1, 2), Branch(q, 1, 2)}
    assert guards.of_tensor(whole) == ALWAYS
    assert guards.of_tensor(partial) == {partial.op}


def test_extraction_stops_at_a_feed_and_leaves_the_graph_alone(graph):
    part = extract(graph, [graph.tensor("c:0")], [graph.tensor("a:0")])
    assert (names(part.graph), part.fetches, part.feeds) == (
        ["a", "b", "side", "c"],
        ["c:0"],
        ["a:0"],
    )
    fed = part.graph.tensor("a:0")
    assert (fed.op.type, fed.shape) == ("Placeholder", [2])
    assert graph.operation("a").type == "Neg"
    assert graph.tensor("a:0").consumers() == [graph.operation("b")]


def test_a_node_with_one_output_fed_still_gives_its_others():
    with rt.Graph() as graph:
        first, second = ops.Unpack(rt.constant([1.0, 2.0]), num=2, name="both")
        total = first + second
    part = extract(graph, [total], [first])
    assert [t.op.type for t in part.graph.tensor(total.name).op.inputs] == ["Placeholder", "Unpack"]


def test_only_what_is_outside_a_loop_can_be_fetched(loop):
    assert names(extract(loop, [loop.tensor("exit:0")]).graph) == names(loop)[:-1]
    with pytest.raises(errors.InvalidArgumentError, match="inside a loop"):
        extract(loop, [loop.tensor("merge:0")])


def test_a_tensor_of_another_graph_is_refused_even_under_a_known_name(graph, loop):
    with pytest.raises(errors.InvalidArgumentError, match="another graph"):
        find(graph, loop.tensor("x:0"))
