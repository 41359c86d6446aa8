"""Loaded models under tapes and in traced functions."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphrt as rt
from graphrt import errors, ops
from graphrt.eager.context import context
from graphrt.formats.graphdef.messages import BINARY
from graphrt.runtime.composites import RaggedValue

OBJECTS = Path(__file__).parent.parent / "data" / "objects"
X = np.float32([[1, 2], [3, 4]])


@pytest.fixture
def dense():
    return rt.load_saved_model(OBJECTS / "keras_3")


def answer(model, x=X):
    (y,) = model.signatures["serving_default"](x).values()
    return y


@pytest.fixture(params=["eager", "traced"])
def mode(request):
    return rt.function if request.param == "traced" else lambda function: function


def test_variables_are_those_that_the_signatures_read(dense):
    kernel, bias = sorted(dense.trainable_variables, key=lambda v: -v.shape.rank)
    assert isinstance(kernel, rt.Variable)
    assert (kernel.name, bias.name) == ("sequential/dense/kernel", "sequential/dense/bias")
    assert dense.variables[0] is dense.variables[0]
    assert_allclose(answer(dense), [[8.5], [18.5]])
    bias.assign([1.5])
    assert_allclose(answer(dense), [[9.5], [19.5]])


def test_a_signature_is_differentiated_by_inputs_and_variables(dense, mode):
    @mode
    def gradients(x):
        with rt.GradientTape() as tape:
            tape.watch(x)
            y = answer(dense, x)
        return tape.gradient(y, [x, *dense.trainable_variables])

    by_x, by_kernel, by_bias = gradients(rt.constant(X))
    assert_allclose(by_x, [[2, 3], [2, 3]])
    assert_allclose(by_kernel, [[4], [6]])
    assert_allclose(by_bias, [2])


def test_arrays_come_back_outside_tapes_and_traces(dense):
    with rt.GradientTape() as tape:
        assert isinstance(answer(dense, X.astype(np.float64)), rt.eager.EagerTensor)
        with tape.stop_recording():
            assert type(answer(dense)) is np.ndarray
    assert type(answer(dense, rt.constant(X))) is np.ndarray


def test_steps_and_evaluation_alternate_without_planning(dense):
    bias, serve = dense.trainable_variables[1], dense.signatures["serving_default"]
    step = rt.function(lambda: bias.assign_add([1.0]))
    plans = []
    for count in range(1, 9):
        step()
        assert_allclose(answer(dense)[0], 8.5 + count)
        plans.append(dense.session.plan(list(serve.outputs.values()), list(serve.inputs.values())))
    assert len(set(plans[3:])) == 1


def test_a_trace_follows_the_sessions_writes(dense, tmp_path):
    traced = rt.function(lambda: answer(dense))
    prefix = dense.session.save(tmp_path / "before")
    assert_allclose(traced()[0], 8.5)
    dense.trainable_variables[1].assign([0.0])
    assert_allclose(traced()[0], 8.0)
    dense.session.restore(prefix)
    assert_allclose(traced()[0], 8.5)


def test_saved_functions_with_tables_and_effects(mode):
    model = rt.load_saved_model(OBJECTS / "functions")
    assert [variable.dtype for variable in model.variables] == [rt.float32, rt.int32, rt.float32]
    look_up = mode(lambda words: model.look_up(words))
    model.look_up(["bee"])
    with rt.GradientTape():
        found = look_up(rt.constant(["bee", "ant", "cat"]))
    assert found["ids"].numpy().tolist() == [1, 0, -1]
    assert found["seen"].numpy().tolist() == [0, 7, 0]
    assert int(found["calls"]) == int(model.variables[1]) == 2


def test_saved_functions_with_python_and_composite_arguments(mode):
    model = rt.load_saved_model(OBJECTS / "functions")

    @mode
    def gradients(x, values):
        with rt.GradientTape() as tape:
            tape.watch(values)
            rows = RaggedValue(values, ([0, 1], [0, 2]))
            doubled, _, _ = model.composite(rows, ([[0, 1]], [5.0], [1, 4]))
            y = model(x, True) + doubled.flat_values
        return tape.gradient(y, [model.variables[0], values])

    by_weight, by_values = gradients(rt.constant([1.0, 2.0]), rt.constant([1.0, 1.0]))
    assert_allclose(by_weight, [-1, -2])
    assert_allclose(by_values, [2, 2])


def test_a_trace_is_frozen_with_the_models_tables():
    model = rt.load_saved_model(OBJECTS / "hub")
    spec = rt.TensorSpec([], rt.string)
    traced = rt.function(lambda word: model.signatures["default"](word), input_signature=[spec])
    assert rt.Session(rt.freeze(traced)).run("Identity:0", {"word:0": "a"}) == 4


def test_bad_inputs_are_refused(dense, mode):
    for value in (np.ones((2, 3), np.float32), np.ones((2, 2), np.int32)):
        with pytest.raises(errors.InvalidArgumentError), rt.GradientTape():
            mode(lambda x: answer(dense, x))(rt.constant(value))


def test_a_closed_model_is_refused(dense):
    dense.session.close()
    with pytest.raises(errors.FailedPreconditionError, match="closed"):
        _ = dense.variables


def exported(folder, build):
    """A TF1 model without collections, whose signature takes the string `x` to `build(x)`."""
    with rt.Graph() as graph:
        x = rt.placeholder(rt.string, [], name="x")
        ops.Identity(build(x), name="y")
    meta = BINARY.MetaGraph(graph_def=rt.GraphToGraphDef(graph))
    meta.signature_def["serving_default"].inputs["x"].name = "x:0"
    meta.signature_def["serving_default"].outputs["y"].name = "y:0"
    folder.mkdir()
    saved = BINARY.SavedModel(saved_model_schema_version=1, meta_graphs=[meta])
    (folder / "saved_model.pb").write_bytes(saved.SerializeToString())
    return rt.load_saved_model(folder)


def test_a_function_that_names_its_state_is_differentiated(tmp_path, mode):
    def weight():
        return ops.VarHandleOp(dtype=rt.float32, shape=[], shared_name="w", name="w")

    def build(x):
        ops.AssignVariableOp(weight(), 3.0, name="start")
        return rt.cond(
            ops.Equal(x, "a"),
            lambda: ops.Square(ops.ReadVariableOp(weight(), rt.float32)),
            lambda: 0.0,
        )

    model = exported(tmp_path / "model", build)
    model.session.run("start")

    @mode
    def gradient():
        with rt.GradientTape() as tape:
            y = answer(model, "a")
        return tape.gradient(y, model.variables)

    assert [each.numpy() for each in gradient()] == [6]


def test_a_model_keeps_to_its_folder(tmp_path, mode):
    model = exported(tmp_path / "model", ops.ReadFile)
    for folder in (tmp_path, tmp_path / "model"):
        (folder / "text").write_text("words")
    read = mode(lambda path: answer(model, path))
    with rt.GradientTape():
        assert read(rt.constant(str(tmp_path / "model/text"))).numpy() == b"words"
        with pytest.raises(errors.PermissionDeniedError):
            read(rt.constant(str(tmp_path / "text")))


def test_a_restore_waits_for_the_other_sides_runs(dense, tmp_path):
    ours = rt.eager.save_variables(tmp_path / "eager", dense.variables)
    theirs = dense.session.save(tmp_path / "session")
    with dense.session.context.epoch, pytest.raises(errors.DeadlineExceededError):
        rt.eager.restore_variables(ours, dense.variables, timeout=0.01)
    with context.epoch, pytest.raises(errors.DeadlineExceededError):
        dense.session.restore(theirs, timeout=0.01)


def test_the_example_learns():
    example = Path(__file__).parents[2] / "examples" / "fine_tune.py"
    done = subprocess.run(
        [sys.executable, example, "--steps", "100"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    before, after = map(float, re.findall(r"model: ([\d.]+)%", done.stdout))
    assert before < 60 and after > 80
