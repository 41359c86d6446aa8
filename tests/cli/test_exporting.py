import os
import shutil
from pathlib import Path

import fsspec
import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.formats.saved_model import state_nodes

AS_SAVED_MODEL = "--format", "saved_model", "-o"
PASS = """
from graphrt import ops
from graphrt.optimizers import pat, rule

@rule(pat.op("Neg", pat.any("x")))
def neg_as_product(x):
    return ops.Mul(x, -1.0)
"""


def op_types(model):
    return {op.type for op in model.graph}


@pytest.mark.parametrize("options", [(), ("--verify",)])
def test_a_saved_model_keeps_its_signatures_and_state(dump, tensorflow_files, tmp_path, options):
    shutil.copytree(tensorflow_files / "module", "module")
    done = dump("module", *options, *AS_SAVED_MODEL, "out")
    assert done.status == 0 and "(bias, x) -> calls, y" in done.out, done.err
    assert ("other functions" in done.err) == bool(options)
    shutil.rmtree("module")
    model = rt.load_saved_model("out")
    for calls in (1, 2):
        results = model.signatures["score"](x=[[1, 1]], bias=1)
        assert (results["y"].tolist(), results["calls"]) == ([[2, 3]], calls)
    found = model.signatures["look_up"](["bee", "ant"])
    assert (found["ids"].tolist(), found["seen"].tolist()) == ([1, 0], [0, 7])
    assert [v.name for v in model.variables] == ["weight", "calls"][bool(options) :]
    assert os.listdir("out/assets") == ["words.txt"]
    assert os.fsencode(tmp_path) not in Path("out/saved_model.pb").read_bytes()


def test_a_graph_is_saved_with_a_pass_of_the_users(dump, dense):
    Path("mine.py").write_text(PASS)
    done = dump(
        dense,
        "--fetch",
        "y",
        "--load",
        "mine.py",
        "--passes",
        "neg_as_product",
        "--verify",
        *AS_SAVED_MODEL,
        "out",
    )
    assert "each verified" in done.out, done.err
    model = rt.load_saved_model("out")
    assert model.signatures["serving_default"](x=[[1, 2, 3]])["y"].tolist() == [[7, 7]]
    assert "Mul" in op_types(model) and "Neg" not in op_types(model)


@pytest.mark.parametrize("output", [(*AS_SAVED_MODEL, "out"), ("-o", "out.pb"), ("-o", "out.grt")])
def test_a_wrong_pass_is_caught_behind_a_table(dump, output):
    table = ops.HashTableV2(key_dtype=rt.string, value_dtype=rt.float32)
    ops.LookupTableImportV2(table, ["a"], [1.0])
    traced = rt.function(lambda word: -ops.LookupTableFindV2(table, word, 3.0))
    signature = traced.get_concrete_function(rt.TensorSpec([], rt.string))
    rt.save_saved_model({"serving_default": signature}, "model")
    Path("mine.py").write_text(PASS.replace("-1.0", "-2.0"))
    assert "changes the answer" in dump("model", "--load", "mine.py", "--verify", *output).err


def test_optimizing_says_that_it_drops_custom_gradients(dump, tensorflow_files):
    model = tensorflow_files.parent / "gradients" / "custom"
    for options in (), ("--optimize",):
        done = dump(model, "--signature", "swish", *options, *AS_SAVED_MODEL, "out")
        assert done.status == 0 and ("custom gradients" in done.err) == bool(options)


def test_a_checkpoint_and_a_cut_are_saved_at_a_url(dump, tensorflow_files):
    meta = tensorflow_files / "partitioned" / "model.meta"
    assert (
        dump(meta, "--fetch", "y", "--feed", "row", *AS_SAVED_MODEL, "memory://dumped/1").status
        == 0
    )
    model = rt.load_saved_model("memory://dumped")
    fsspec.filesystem("memory").rm("/dumped", recursive=True)
    assert model.signatures["serving_default"](row=70)["y"].tolist() == [420, 423]
    assert [v.name for v in model.trainable_variables] == ["table/part_0", "table/part_1", "scale"]


def test_large_weights_go_back_into_variables(dump, tensorflow_files, monkeypatch):
    monkeypatch.setattr(state_nodes, "MOST_CONSTANT_BYTES", 700)
    assert dump(tensorflow_files / "two_graphs", "--optimize", *AS_SAVED_MODEL, "out").status == 0
    assert rt.load_saved_model("out").signatures["serving_default"](70)["y"].tolist() == [420, 423]
    assert list(rt.CheckpointReader("out").get_variable_to_shape_map().values()) == [[100, 2]]


def test_a_users_pass_runs_on_a_graph_that_writes_tf1_variables(dump, saved):
    with rt.Graph() as graph:
        total = ops.VariableV2(shape=[], dtype=rt.float32, name="total")
        ops.Assign(total, 1.0)
        ops.Neg(ops.Abs(ops.AssignAdd(total, 2.0)), name="y")
    Path("mine.py").write_text(PASS)
    assert (
        dump(saved(graph), "--fetch", "y", "--load", "mine.py", *AS_SAVED_MODEL, "out").status == 0
    )
    model = rt.load_saved_model("out")
    assert [model.signatures["serving_default"]()["y"] for _ in range(2)] == [-3, -5]
    assert "Neg" not in op_types(model)


def test_a_tf1_variable_keeps_its_declared_shape(dump, saved):
    with rt.Graph() as graph:
        last = ops.VariableV2(shape=[2], dtype=rt.float32, name="last")
        ops.Assign(last, rt.placeholder(rt.float32, [None]), name="y")
    assert dump(saved(graph), "--fetch", "y", "--optimize", *AS_SAVED_MODEL, "out").status == 0
    assert rt.load_graph("out").operation("last").attrs["shape"].dims == (2,)


def test_names_that_tensorflow_rejects_are_changed_but_keys_are_not(dump, saved):
    graph = rt.Graph()
    x = graph.add("Placeholder", (), {"dtype": rt.float32}, name="_in put", check=False)
    graph.add("Neg", x.outputs, {"T": rt.float32}, name="é", check=False, device="/job:ps/gpu:3")
    assert dump(saved(graph), "--fetch", "é", *AS_SAVED_MODEL, "out").status == 0
    model = rt.load_saved_model("out")
    assert model.signatures["serving_default"](**{"_in put": np.float32(2)}) == {"é": -2}
    assert [(op.name, op.device) for op in model.graph][:2] == [("in_put", ""), ("unnamed", "")]


def test_an_input_named_as_a_python_keyword_gets_objects(dump, saved):
    with rt.Graph() as graph:
        ops.Neg(rt.placeholder(rt.float32, [], name="in"), name="y")
    assert dump(saved(graph), "--fetch", "y", *AS_SAVED_MODEL, "out").status == 0
    model = rt.load_saved_model("out")
    assert model.signatures["serving_default"](**{"in": 2}) == {"y": -2} and model._objects


def test_what_cannot_be_written_is_refused(dump, saved, tensorflow_files):
    shutil.copytree(tensorflow_files / "module", "module")
    assert dump("module", "--format", "saved_model").fails_with("-o FOLDER")
    assert dump("module", *AS_SAVED_MODEL, "module/").fails_with("the model itself")
    assert dump("module", *AS_SAVED_MODEL, "module/variables").fails_with("not a SavedModel")
    graph = rt.Graph()
    strange = graph.add("NoSuchOp", name="strange", check=False)
    graph.add("Neg", [strange.output(0)], {"T": rt.float32}, name="y", check=False)
    assert dump(saved(graph), "--fetch", "y", *AS_SAVED_MODEL, "out").fails_with("'strange'")
    assert sorted(os.listdir()) == ["model.pb", "module"]


def test_an_output_may_be_a_variable_that_is_folded_or_only_ever_assigned(dump, saved):
    with rt.Graph() as graph:
        ops.ReadVariableOp(rt.Variable(3.0).handle, rt.float32, name="y")
        last = ops.VariableV2(shape=[], dtype=rt.float32)
        ops.Assign(last, rt.placeholder(rt.float32, [], name="x"), name="z")
    for fetch, inputs in ("y", {}), ("z", {"x": 3}):
        assert (
            dump(saved(graph), "--fetch", fetch, "--optimize", *AS_SAVED_MODEL, "out").status == 0
        )
        assert rt.load_saved_model("out").signatures["serving_default"](**inputs) == {fetch: 3}
