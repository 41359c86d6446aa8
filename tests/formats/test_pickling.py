import copy
import gc
import multiprocessing
import pickle
import shutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.formats.graphdef.saving import serialize_graph
from graphrt.ir.values import LazyArray

DATA = Path(__file__).parents[1] / "data"
STORED = DATA / "graph-0.1.pickle"  # of `parts()`. Every later version must open it.


def parts():
    with rt.Graph() as inner:
        value = rt.placeholder(rt.float32, name="Value")
        square = rt.GraphToFunction(inner, "square", [value], [value * value])
    with rt.Graph() as graph:
        graph.add_function(square)
        x, scale = rt.placeholder(rt.float32, [], name="x"), rt.Variable(2.0, name="scale")
        (grown,) = rt.while_loop(lambda v: v < 100.0, lambda v: [v * scale], [x])
        y = rt.cond(x > 0.0, lambda: graph.add("square", [grown]).outputs[0], lambda: -x)
    return {
        "graph": graph,
        "x": x,
        "y": y,
        "scale": scale,
        "square": square,
        "others": [rt.bfloat16, rt.Shape([None, 3]), rt.Shape(None)],
    }


def check(found):
    graph, scale = found["graph"], found["scale"]
    assert found["x"] is graph.tensor("x:0") and found["x"].shape == []
    assert (scale.name, scale.dtype, scale.shape, scale.graph) == ("scale", rt.float32, [], graph)
    assert found["others"] == [rt.bfloat16, rt.Shape([None, 3]), rt.Shape(None)]
    session = rt.Session(graph)
    session.run(scale.initializer)
    assert session.run([found["y"], scale], {found["x"]: 3}) == [192**2, 2]
    session.run(scale.assign(10.0))
    assert session.run(found["y"], {found["x"]: 3}) == 300**2
    with rt.Graph() as other:
        other.add_function(found["square"])
        assert rt.Session(other).run(other.add("square", [rt.constant(5.0)]).outputs[0]) == 25


def pickled(item, protocol=pickle.HIGHEST_PROTOCOL):
    return pickle.loads(pickle.dumps(item, protocol))


def contents(graph):
    return b"".join(serialize_graph(graph))


@pytest.mark.parametrize("carry", [pickled, lambda item: pickled(item, 0), copy.deepcopy])
def test_a_graph_and_its_parts_travel_together(carry):
    original = parts()
    before = contents(original["graph"])
    carried = carry(original)
    assert contents(carried["graph"]) == before
    check(carried)
    assert contents(original["graph"]) == before


def test_a_stored_pickle_opens():
    check(pickle.loads(STORED.read_bytes()))


def test_a_spawned_process_runs_the_graph():
    with rt.Graph() as graph:
        y = ops.Square(rt.constant([3, 4]), name="y")
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context) as pool:
        assert pool.submit(eval, "g.node_count", {"g": graph}).result() == 2
        run = "__import__('graphrt').Session(y.graph).run(y).tolist()"
        assert pool.submit(eval, run, {"y": y}).result() == [9, 16]


def test_a_deep_graph_needs_no_recursion():
    with rt.Graph() as graph:
        y = rt.constant(1)
    for _ in range(5000):
        y = graph.add("Neg", [y], {"T": rt.int32}, check=False).outputs[0]
    assert pickled(y).graph.node_count == copy.deepcopy(y.op).graph.node_count == 5001


def test_stored_specs_and_slices_open():
    stored = pickle.loads((DATA / "values-0.1.pickle").read_bytes())
    for spec, slices in (stored, pickled(stored)):
        assert rt.function(lambda ids: ids + 1, input_signature=[spec])([4]).numpy().tolist() == [5]
        assert slices.to_dense().numpy().tolist() == [[0], [1]]


def test_unknown_ops_and_new_nodes_of_an_old_graph_are_kept(tmp_path):
    (tmp_path / "old.pbtxt").write_text("""
        node { name: "a" op: "Frobnicate" device: "/gpu:1" attr { key: "how" value { s: "so" } } }
        node { name: "b" op: "Quux" input: "a:2" input: "^a" }""")
    with rt.load_graph(tmp_path / "old.pbtxt") as graph:
        scalar = rt.placeholder(rt.float32, [])
    carried, unread, scalar = pickled([graph, graph.tensor("a:4"), scalar])
    assert contents(carried) == contents(graph)
    assert (unread.name, unread.op.attrs["how"], scalar.shape) == ("a:4", "so", [])


def test_weights_that_lay_in_a_file_do_not_need_it(tmp_path):
    weights = np.arange(2 << 20, dtype=np.float32)
    with rt.Graph() as graph:
        rt.constant(weights, name="weights")
    rt.save_graph(graph, tmp_path / "large.pb")
    graph = rt.load_graph(tmp_path / "large.pb")
    assert isinstance(graph.operation("weights").attrs["value"], LazyArray)
    (tmp_path / "large.pb").unlink()
    data = pickle.dumps(graph)
    del graph
    gc.collect()
    np.testing.assert_array_equal(rt.Session(pickle.loads(data)).run("weights:0"), weights)


def test_a_saved_models_graph_keeps_its_saver_and_its_assets(tmp_path):
    folder = shutil.copytree(DATA / "tensorflow" / "module", tmp_path / "module")
    model = rt.load_saved_model(folder)
    score = model.signatures["score"]
    graph, inputs, y = pickled([model.graph, score.inputs, score.outputs["y"]])
    of_the_graph = {key: value for key, value in model.graph.extra.items() if key != "objects"}
    assert (graph.folder, graph.extra) == (model.graph.folder, of_the_graph)
    session = rt.Session(graph)
    session.restore(folder / "variables" / "variables")
    assert session.run(y, {inputs["x"]: [[1, 1]], inputs["bias"]: 10}).tolist() == [[11, 12]]
    for item in (model, score, model.session, session.make_callable([])):
        with pytest.raises(errors.UnimplementedError, match="pickle its graph") as caught:
            pickle.dumps(item)
        assert isinstance(caught.value, TypeError)


def test_what_cannot_be_carried_says_so():
    graph = rt.Graph()
    gone = graph.add("NoOp")
    graph.remove(gone)
    with pytest.raises(errors.InvalidArgumentError, match="removed from its graph"):
        pickle.dumps(gone)
    graph.add_constant(LazyArray(np.float32, (1 << 30,), lambda: pytest.fail("it was read")))
    with pytest.raises(errors.ResourceExhaustedError, match=r"(?s)under 2 GiB.*variables"):
        pickle.dumps(graph)


def test_an_error_keeps_its_class_and_its_message():
    with pytest.raises(errors.InvalidArgumentError) as caught:
        ops.FloorDiv(1, 0)
    carried = pickled(caught.value)
    assert type(carried) is errors.InvalidArgumentError and str(carried) == str(caught.value)
