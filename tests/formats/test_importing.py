from pathlib import Path

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.errors import DataLossError, InvalidArgumentError, NotFoundError


def scaling(factor):
    """y = x * factor**2: once in a loop, and once in a function that is called by name."""
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None], name="x")
        graph.add_function(rt.GraphToFunction(graph, "scale", [x], [x * factor]))
        (looped,) = rt.while_loop(lambda v: True, lambda v: [v * factor], [x], maximum_iterations=1)
        graph.add("scale", [looped], name="y")
    return graph


def counting_with_frames():
    """y = the first whole step from x that reaches 5, as a TF1 loop."""
    with rt.Graph() as graph:
        entered = ops.Enter(rt.placeholder(rt.float32, [], name="x"), frame_name="loop")
        limit, one = (ops.Enter(n, frame_name="loop", is_constant=True) for n in (5.0, 1.0))
        merged = ops.Merge([entered, entered])[0]
        done, going = ops.Switch(merged, ops.LoopCond(merged < limit))
        merged.op.set_input(1, ops.NextIteration(going + one))
        ops.Exit(done, name="y")
    return graph


def chained(graph, x, sources):
    for index, source in enumerate(sources):
        (x,) = rt.GraphImportGraphDef(
            graph, source, prefix=f"part{index}", input_map={"x:0": x}, return_elements=["y:0"]
        )
    return x


def test_bytes_are_those_of_the_file_and_survive_a_round_trip(tmp_path):
    rt.save_graph(scaling(2.0), tmp_path / "model.pb")
    data, graph = (tmp_path / "model.pb").read_bytes(), rt.Graph()
    assert rt.GraphToGraphDef(scaling(2.0)) == data
    assert rt.GraphImportGraphDef(graph, data, return_elements=["y"]) == [graph.operation("y")]
    assert rt.GraphToGraphDef(graph) == rt.GraphToGraphDef(rt.load_graph(tmp_path / "model.pb"))


@pytest.mark.parametrize("optimize", [False, True])
def test_graphs_whose_functions_share_names_are_chained(optimize):
    with rt.Graph() as graph:
        y = chained(graph, rt.constant([1.0]), [scaling(2.0), scaling(3.0), scaling(5.0)])
        (slope,) = rt.gradients(y, graph.tensor("part0/y:0"))
    assert y.name == "part2/y:0"
    assert rt.Session(graph, optimize).run([y, slope]) == [900, 225]
    again = rt.Graph()
    rt.GraphImportGraphDef(again, graph)
    assert rt.Session(again, optimize).run(y.name) == 900


def test_each_import_of_a_tf1_loop_has_its_own_frame():
    with rt.Graph() as graph:
        y = chained(graph, rt.constant(0.5), [counting_with_frames()] * 2)
    frames = {op.attrs["frame_name"] for op in graph if op.type == "Enter"}
    assert frames == {"part0/loop", "part1/loop"}
    assert rt.Session(graph).run(y) == 5.5


def test_colocations_follow_the_prefix():
    source = rt.load_graph(Path(__file__).parents[1] / "data/tensorflow/partitioned/model.meta")
    graph = rt.Graph()
    rt.GraphImportGraphDef(graph, source, prefix="old/")
    groups = [group for op in graph for group in op.attrs.get("_class", ())]
    assert groups and all(group.removeprefix("loc:@") in graph for group in groups)


def test_an_import_in_a_branch_may_read_outer_tensors():
    with rt.Graph() as graph:
        x = rt.constant([1.0])

        def imported():
            return chained(rt.constant(0).graph, x, [scaling(2.0)])

        y = rt.cond(x[0] > 0.0, imported, lambda: x)
    assert rt.Session(graph).run(y) == 4


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"prefix": ""}, InvalidArgumentError, "already has a node 'x'"),
        ({"prefix": "a b"}, InvalidArgumentError, "prefix"),
        ({"graph_def": "model.pb"}, InvalidArgumentError, "load_graph"),
        ({"graph_def": b"\x0a\x7f"}, DataLossError, "corrupt"),
        ({"return_elements": ["yy:0"]}, NotFoundError, "y:0"),
        ({"input_map": {"xx:0": "x"}}, NotFoundError, "x:0"),
        ({"input_map": {"x:0": "count"}}, InvalidArgumentError, r"gives it int32\[1\]"),
        ({"input_map": {"x:0": "x"}}, InvalidArgumentError, r"gives it float32\[\]"),
        ({"input_map": {"x:0": "foreign"}}, InvalidArgumentError, "another graph"),
        ({"input_map": {"x:0": "array"}}, InvalidArgumentError, "ndarray"),
    ],
)
def test_a_refused_import_changes_nothing(change, error, words):
    with rt.Graph() as graph:
        values = {"x": rt.placeholder(rt.float32, [], name="x"), "count": rt.constant([1])}
    values |= {"foreign": scaling(1.0).tensor("x"), "array": np.ones(1)}
    arguments = {"graph_def": scaling(2.0), "prefix": "new", "input_map": {}} | change
    arguments["input_map"] = {name: values[key] for name, key in arguments["input_map"].items()}
    before = rt.GraphToGraphDef(graph)
    with pytest.raises(error, match=words):
        rt.GraphImportGraphDef(graph, **arguments)
    assert rt.GraphToGraphDef(graph) == before
