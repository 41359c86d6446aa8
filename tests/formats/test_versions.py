"""A saved graph means what it meant, whatever the ages of its parts."""

import pickle

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.formats.graphdef.messages import BINARY, TEXT


def aged(**versions):
    """A graph with a function, and a placeholder "x" whose shape is empty."""
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [], name="x")
    graph.add_function(rt.GraphToFunction(graph, "f", [x], [-x]))
    message = BINARY.Graph.FromString(rt.GraphToGraphDef(graph))
    message.versions.CopyFrom(BINARY.Versions(**versions))
    return message.SerializeToString()


def versions_of(graph):
    found = BINARY.Graph.FromString(rt.GraphToGraphDef(graph)).versions
    return found.producer, found.min_consumer, sorted(found.bad_consumers)


def test_imports_join_their_versions():
    with rt.Graph() as graph:
        rt.constant(1.0)
    rt.GraphImportGraphDef(graph, aged(producer=5, bad_consumers=[7]), prefix="a")
    rt.GraphImportGraphDef(
        graph, aged(producer=30, min_consumer=20, bad_consumers=[7, 8]), prefix="b"
    )
    assert versions_of(graph) == (5, 20, [7, 8])
    assert versions_of(rt.optimize(graph, ["a/x:0"])) == (5, 20, [7, 8])


def test_an_import_in_a_branch_ages_the_whole_graph():
    old = (
        rt.GraphToGraphDef(rt.Graph()) + BINARY.Graph(versions={"producer": 5}).SerializeToString()
    )

    def branch():
        rt.GraphImportGraphDef((one := rt.constant(1.0)).graph, old)
        return one

    with rt.Graph() as graph:
        rt.cond(rt.placeholder(rt.bool, []), branch, lambda: rt.constant(2.0))
    assert versions_of(graph)[0] == 5


def test_a_function_brings_its_versions(load):
    function = load(aged(producer=8, min_consumer=15)).functions["f"]
    for each in (function, pickle.loads(pickle.dumps(function))):
        (graph := rt.Graph()).add_function(each)
        assert versions_of(graph) == (8, 15, [])


def test_a_retired_op_that_was_built_is_saved_in_a_graph_of_its_time():
    with rt.Graph() as graph:
        ops.TopK(np.ones(3, np.float32), k=1)
    assert versions_of(graph)[0] == 6


@pytest.mark.parametrize("route", ["built", "imported", "imported into"])
def test_old_and_new_placeholders_keep_their_shapes(load, tmp_path, route):
    with rt.Graph() as new:
        rt.placeholder(rt.float32, [], name="scalar")
    graph = load(aged())
    if route == "built":
        with graph:
            rt.placeholder(rt.float32, [], name="scalar")
    elif route == "imported":
        rt.GraphImportGraphDef(graph, new)
    else:
        rt.GraphImportGraphDef(graph := new, aged())
    rt.save_graph(graph, tmp_path / "g.pbtxt")
    for copy in (
        load(rt.GraphToGraphDef(graph)),
        rt.load_graph(tmp_path / "g.pbtxt"),
        pickle.loads(pickle.dumps(graph)),
        load(rt.GraphToGraphDef(rt.optimize(graph, ["x:0", "scalar:0"]))),
    ):
        assert [copy.tensor(name).shape.dims for name in ("x", "scalar")] == [None, ()]
    nodes = TEXT.Graph.FromString(rt.GraphToGraphDef(graph)).node
    stated = [node.name for node in nodes for attr in node.attr if attr.key == "_output_shapes"]
    assert stated == ["scalar"]  # by which TensorFlow knows
