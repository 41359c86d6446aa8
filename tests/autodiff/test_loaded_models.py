"""Gradients that files hold, and those through TF1's control flow, against TensorFlow's."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphrt as rt
from graphrt import errors, ops

DATA = Path(__file__).parent.parent / "data" / "gradients"
TF1 = ["recurrent", "nested", "branches", "growing", "mapped", "updating", "overridden", "defined"]
CASES = [
    *(("references", name) for name in TF1),
    *(("resources", name) for name in ("recurrent", "updating")),
    *(("custom", name) for name in ("swish", "with_variable", "partly", "in_loop")),
]


def check(folder, name, differentiate):
    model, answers = rt.load_saved_model(DATA / folder), np.load(DATA / folder / "answers.npz")
    found = differentiate(model, model.signatures[name], answers["x"])
    for part, value in zip(("y", "by_x", "by_w"), found, strict=True):
        value = value.to_dense() if isinstance(value, rt.IndexedSlices) else value
        assert_allclose(value, answers[f"{name} {part}"], rtol=1e-5, atol=1e-6, err_msg=part)
    if name == "updating":
        assert model.variables[1].numpy() == 1


def on_tape(model, signature, x):
    with rt.GradientTape() as tape:
        tape.watch(x := ops.Identity(x))
        y = signature(x)["y"]
    return y, *tape.gradient(y, [x, *model.trainable_variables])


def in_graph(model, signature, value):
    x, y = signature.inputs["x"], signature.outputs["y"]
    found = rt.gradients(y, [x, model.graph.tensor("w")])
    return model.session.run([y, *found], {x: value})


@pytest.mark.parametrize(("folder", "name"), CASES)
@pytest.mark.parametrize(
    "way", [on_tape, rt.function(on_tape), in_graph], ids=["tape", "trace", "graph"]
)
def test_gradients_are_tensorflows(folder, name, way):
    check(folder, name, way)


@pytest.mark.parametrize("name", TF1)
def test_tf1_control_flow_runs_in_a_trace_without_a_gradient(name):
    model, answers = (
        rt.load_saved_model(DATA / "references"),
        np.load(DATA / "references/answers.npz"),
    )
    y = rt.function(lambda x: model.signatures[name](x)["y"])(answers["x"])
    assert_allclose(y, answers[f"{name} y"], rtol=1e-5, atol=1e-6)


def test_a_second_derivative_passes_a_loop_that_was_rebuilt():
    model, x = (
        rt.load_saved_model(DATA / "references"),
        np.load(DATA / "references/answers.npz")["x"],
    )
    signature = model.signatures["recurrent"]
    fed = signature.inputs["x"]
    (first,) = rt.gradients(signature.outputs["y"], fed)
    (second,) = rt.gradients(first, fed)
    above, below = (model.session.run(first, {fed: x + step}) for step in (0.01, -0.01))
    assert_allclose(model.session.run(second, {fed: x}), (above - below) / 0.02, atol=5e-3)


def conditional(x, then):
    off, on = ops.Switch(x, ops.Greater(ops.Sum(x, 0), 0.0))
    inside = then(on)
    return ops.Merge([off, inside])[0], inside


def test_random_numbers_are_drawn_once_for_a_value_and_its_gradient():
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [8])
        y, _ = conditional(x, lambda v: v * ops.RandomUniform(ops.Shape(v), rt.float32))
    (grad,) = rt.gradients(y, x)
    assert_array_equal(*rt.Session(graph).run([y, grad], {x: np.ones(8)}))


def test_a_lowered_case_is_differentiated():
    with rt.Graph() as graph:
        x, index = rt.placeholder(rt.float32, []), rt.placeholder(rt.int32, [])
        sides = graph.add("_SwitchN", [x, index], {"T": x.dtype, "num_outs": 3}).outputs
        y, taken = ops.Merge([ops.Square(sides[2]), sides[0], ops.Neg(sides[1])])
    fetches, session = [*rt.gradients(y, x), taken], rt.Session(graph)
    assert [session.run(fetches, {x: 3, index: i}) for i in range(3)] == [[1, 1], [-1, 2], [6, 0]]


def test_what_cannot_be_rebuilt_is_refused_and_leaves_the_graph():
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [2])
        y, inside = conditional(x, ops.Square)
        crossed = ops.Merge([ops.Switch(x, x[0] > 0)[1], ops.Switch(x, x[1] > 0)[0]])[0]
        both = crossed + y
    before = rt.GraphToGraphDef(graph)
    for target, source in [(y, inside), (inside, x), (both, x)]:
        with pytest.raises(errors.UnimplementedError, match="TF1 control flow"):
            rt.gradients(target, source)
    assert rt.GraphToGraphDef(graph) == before


@pytest.mark.parametrize("name", ["with_variable", "in_loop"])
def test_a_saved_trace_keeps_the_gradients_of_a_signature(name, tmp_path):
    signature = rt.load_saved_model(DATA / "custom").signatures[name]
    traced = rt.function(lambda x: signature(x), input_signature=[rt.TensorSpec([None, 2, 2])])
    rt.save_saved_model({name: traced}, tmp_path / "again")
    for _ in range(2):
        again = rt.load_saved_model(tmp_path / "again")
        check("custom", name, lambda _, __, x, m=again: on_tape(m, m.signatures[name], x))
        rt.save_saved_model(again, tmp_path / "again")


def test_a_saved_model_keeps_the_nodes_that_only_its_gradients_need(tmp_path):
    def nodes(graph):
        return {(name, op.name) for name, f in graph.functions.items() for op in f.graph}

    rt.save_saved_model(rt.load_saved_model(DATA / "custom"), tmp_path)
    assert nodes(rt.load_graph(tmp_path)) == nodes(rt.load_graph(DATA / "custom"))
