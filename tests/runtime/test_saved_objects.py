"""SavedModels that only their object graph describes, and signatures with composite inputs."""

import shutil
import types
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import graphrt as rt
from graphrt import errors

FILES = Path(__file__).parents[1] / "data" / "objects"
CELLS = [[0, 1], [0, 3], [1, 0]], [5.0, 1.0, 2.0], [2, 4]


@pytest.fixture(params=["functions", "no_saver"])
def model(request):
    return rt.load_saved_model(FILES / request.param)


def test_keras_variables_are_restored_and_saved(tmp_path):
    model = rt.load_saved_model(FILES / "keras_3")
    serve = model.signatures["serving_default"]
    assert serve([[1, 10]])["output_0"].tolist() == [[32.5]]
    reader = rt.CheckpointReader(model.session.save(tmp_path / "saved"))
    original = rt.CheckpointReader(FILES / "keras_3")
    assert reader.get_variable_to_shape_map() == original.get_variable_to_shape_map()
    (x,), (y,) = serve.inputs.values(), serve.outputs.values()
    assert rt.Session(rt.freeze(serve)).run(y.name, {x.name: [[1, 0]]}).tolist() == [[2.5]]


def test_the_trace_that_fits_is_called(model):
    assert model([1, 1]).tolist() == [12, 23]
    assert model(np.ones(2), training=True).tolist() == [-12, -23]
    assert model([1, 1], scale=2.0).tolist() == [14, 26]
    assert model.functions["inner.shift"]({"b": [4], "a": 1}) == 3


@pytest.mark.parametrize(
    ("args", "kwargs"), [([[1, 2, 3]], {}), ([[1, 2]], {"training": 1}), ([], {}), (["ab"], {})]
)
def test_a_misfit_lists_the_traces(model, args, kwargs):
    with pytest.raises(errors.InvalidArgumentError, match=r"x=float32\[2\], training=True"):
        model(*args, **kwargs)


def test_functions_share_state_with_signatures(model):
    signature = model.signatures.get("serving_default") or model.signatures["look_up"]
    for calls, look_up in enumerate((signature, model.look_up, model.functions["look_up"]), 1):
        found = {key: value.tolist() for key, value in look_up(["bee", "ant", "cat"]).items()}
        assert found == {"ids": [1, 0, -1], "seen": [0, 7, 0], "calls": calls}
    with pytest.raises(errors.NotFoundError, match="did you mean 'look_up'"):
        model.functions["lookup"]
    assert not hasattr(model, "lookup")


def test_a_save_has_the_keys_of_the_objects(model, tmp_path):
    model.look_up(["ant"])
    reader = rt.CheckpointReader(model.session.save(tmp_path / "saved"))
    assert reader.get_tensor("calls/.ATTRIBUTES/VARIABLE_VALUE") == 1
    assert reader.get_tensor("inner/step/.ATTRIBUTES/VARIABLE_VALUE") == 0.5
    assert reader.get_tensor("seen/.ATTRIBUTES/table-values").tolist() == [7]


def test_without_signatures_each_function_is_one():
    signatures = rt.load_saved_model(FILES / "functions").signatures
    assert set(signatures) == {"__call__", "look_up", "composite", "inner.shift"}
    assert signatures["__call__"](x=[1, 1])["output_0"].tolist() == [12, 23]


def test_composite_results(model):
    rows, sums, nothing = model.composite([[[1, 2], []], [[3]]], CELLS)
    assert rows.flat_values.tolist() == [2, 4, 6]
    assert [splits.tolist() for splits in rows.nested_row_splits] == [[0, 2, 3], [0, 2, 2, 3]]
    assert (sums.tolist(), nothing) == ([6, 2], None)
    assert model.composite(rows, CELLS)[0].flat_values.tolist() == [4, 8, 12]


@pytest.mark.parametrize(
    "cells",
    [
        CELLS,
        types.SimpleNamespace(indices=CELLS[0], values=CELLS[1], dense_shape=CELLS[2]),
        scipy.sparse.csc_array([[0, 5.0, 0, 1], [2, 0, 0, 0]]),
    ],
)
def test_a_signature_takes_composites_whole_or_in_parts(cells):
    signature = rt.load_saved_model(FILES / "functions").signatures["composite"]
    parts = {"rows": [1, 3], "rows_1": [0, 1, 2], "rows_2": [0, 1, 2]}
    for rows in ({"rows": [[[1]], [[3]]]}, parts):
        found = signature(**rows, cells=cells)
        assert (found["output_0"].tolist(), found["output_3"].tolist()) == ([2, 6], [6, 2])
    with pytest.raises(errors.InvalidArgumentError, match="'rows' is ragged"):
        signature(rows=[1, 3], cells=cells)
    with pytest.raises(errors.InvalidArgumentError, match="'cells' is sparse"):
        signature(**parts, cells=np.ones((2, 4)))


def test_unreadable_state_stops_only_what_reads_it():
    model = rt.load_saved_model(FILES / "idle_state")
    assert model.signatures["serving_default"](3)["output_0"] == 6
    with pytest.raises(errors.UnimplementedError, match=r"history.*variant"):
        model.recall()


def test_missing_weights_are_named_without_a_saver(tmp_path):
    folder = shutil.copytree(FILES / "no_saver", tmp_path / "model")
    shutil.rmtree(folder / "variables")
    with pytest.raises(errors.NotFoundError, match="lacks its weights"):
        rt.load_saved_model(folder)
