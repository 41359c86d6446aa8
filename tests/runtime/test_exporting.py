"""Saved models are opened by graphrt here; tools/check_saving.py has TensorFlow open them."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.formats.graphdef.messages import BINARY
from graphrt.formats.saved_model import state_nodes
from graphrt.formats.saved_model.editing import every_node
from graphrt.formats.saved_model.messages import OBJECTS
from graphrt.optimizers import op
from graphrt.runtime import exporting

DATA = Path(__file__).parents[1] / "data"
VECTOR, WORDS = rt.TensorSpec([None]), rt.TensorSpec([None], rt.string)
MODULE = "tensorflow/module"


@pytest.fixture
def source(tmp_path):
    """Loads a copy of a model, at a path that must not show in what is saved."""
    return lambda name, **options: rt.load_saved_model(
        shutil.copytree(DATA / name, tmp_path / "private" / name), **options
    )


@pytest.fixture
def again(tmp_path):
    """Saves something, and loads it from another place, with the sources gone."""

    def save_and_load(saved):
        rt.save_saved_model(saved, first := tmp_path / "first")
        shutil.rmtree(tmp_path / "private", ignore_errors=True)
        shutil.rmtree(tmp_path / "copy", ignore_errors=True)
        folder = first.rename(tmp_path / "copy")
        for file in filter(Path.is_file, folder.rglob("*")):
            assert os.fsencode(tmp_path) not in file.read_bytes()
        notes = {name for node in every_node(rt.load_graph(folder)) for name in node.attrs}
        assert not notes & {"_asset", "_confined_to", "_gradient_function", "_result_count"}
        return rt.load_saved_model(folder)

    return save_and_load


def meta_of(folder):
    return BINARY.SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs[0]


def lists(results):
    return {key: value.tolist() for key, value in results.items()}


def served(function, *specs):
    return {"serving_default": rt.function(function, input_signature=specs)}


def labels(variables):
    return [(variable.name, variable.trainable) for variable in variables]


def test_a_loaded_model_keeps_its_state_functions_and_assets(source, again, tmp_path):
    model = source(MODULE)
    (tmp_path / "private" / MODULE / "assets.extra").mkdir()
    (tmp_path / "private" / MODULE / "assets.extra" / "warmup").write_text("requests")
    model.variables[0].assign([3.0, 4.0])
    model.score(np.ones((1, 2), np.float32), 0.0)
    with model.graph:
        rt.placeholder(rt.float32, name="added")
        insert = ops.LookupTableInsertV2(
            model.graph.tensor("MutableHashTable"), ["bee"], np.int64([8])
        )
    model.session.run(insert)
    copy = again(again(model))
    assert lists(copy.signatures["score"](x=[[1, 1]], bias=1)) == {"y": [[4, 5]], "calls": 2}
    assert lists(copy.look_up(["bee", "ant"])) == {"ids": [1, 0], "seen": [8, 7]}
    assert labels(copy.variables) == labels(model.variables)
    assert "added" not in copy.graph
    assert (tmp_path / "copy/assets.extra/warmup").read_text() == "requests"
    old, new = meta_of(DATA / MODULE), meta_of(tmp_path / "copy")
    assert new.signature_def["score"] == old.signature_def["score"]
    assert (new.object_graph_def, new.saver_def) == (old.object_graph_def, old.saver_def)


@pytest.mark.parametrize(
    "name, signature, inputs",
    [
        ("objects/functions", "look_up", {"words": ["ant", "bee"]}),
        ("objects/no_saver", "serving_default", {"words": ["ant", "bee"]}),
        ("objects/keras_3", "serving_default", {"inputs": [[1, 2]]}),
        ("objects/idle_state", "serving_default", {"x": 3}),
        ("objects/hub", "default", {"word": "a"}),
        ("tensorflow/two_graphs", "serving_default", {"row": 70}),
    ],
)
def test_every_kind_of_model_keeps_its_answers_and_keys(
    source, again, tmp_path, name, signature, inputs
):
    model = source(name)
    for variable in model.variables:
        if variable.dtype is rt.float32:
            variable.assign(variable.numpy() + 1)
    copy = again(model)
    assert lists(copy.signatures[signature](**inputs)) == lists(
        model.signatures[signature](**inputs)
    )
    assert copy.signatures.keys() == model.signatures.keys()
    assert list(copy.functions) == list(model.functions)
    old, new = (rt.CheckpointReader(folder) for folder in (DATA / name, tmp_path / "copy"))
    assert new.get_variable_to_shape_map() == old.get_variable_to_shape_map()
    assert meta_of(tmp_path / "copy").saver_def.restore_op_name


def test_composite_results_and_defaults_survive_a_signature_saved_alone(again, tmp_path):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.int64, [None], name="x")
        ops.Where(x > 0, name="indices"), ops.Shape(x, out_type=rt.int64, name="shape")
    message = BINARY.SavedModel()
    meta = message.meta_graphs.add(graph_def=rt.GraphToGraphDef(graph))
    signature = meta.signature_def["cells"]
    signature.inputs["x"].name, signature.method_name = "x:0", "tensorflow/serving/regress"
    signature.defaults["x"].CopyFrom(
        BINARY.Tensor(dtype=9, int64_val=[5], tensor_shape={"dim": [{"size": 1}]})
    )
    sparse = signature.outputs["y"].coo_sparse
    sparse.indices_tensor_name, sparse.values_tensor_name = "indices:0", "x:0"
    sparse.dense_shape_tensor_name = "shape:0"
    (tmp_path / "saved_model.pb").write_bytes(message.SerializeToString())
    copy = again({"renamed": rt.load_saved_model(tmp_path).signatures["cells"]})
    expected = {"y/indices": [[0]], "y/values": [5], "y/dense_shape": [1]}
    assert lists(copy.signatures["renamed"]()) == expected
    written = meta_of(tmp_path / "copy").signature_def["renamed"]
    assert (written.outputs["y"].coo_sparse, written.method_name) == (sparse, signature.method_name)


@pytest.mark.parametrize("is_whole", [True, False])
def test_what_tf1_initializes_keeps_its_present_value(again, tmp_path, is_whole):
    folder = tmp_path / "private"
    (folder / "assets").mkdir(parents=True)
    (folder / "assets" / "note.txt").write_text("hello")
    with rt.Graph() as graph:
        count = rt.Variable(0, name="count")
        table = ops.MutableHashTableV2(key_dtype=rt.string, value_dtype=rt.int32, name="table")
        fill = ops.LookupTableInsertV2(table, "k", 1)
        graph.add("NoOp", name="start", control_inputs=[count.initializer, fill])
        found = ops.LookupTableFindV2(table, "k", 0)
        with rt.control_dependencies([ops.LookupTableInsertV2(table, "k", found * 2)]):
            ops.Add(count.assign_add(100), found, name="y")
        ops.ReadFile(rt.constant("note.txt", name="path"), name="text")
    message = BINARY.SavedModel()
    meta = message.meta_graphs.add(graph_def=rt.GraphToGraphDef(graph))
    meta.collection_def["legacy_init_op"].node_list.value.append("start")
    meta.asset_file_def.add(filename="note.txt", tensor_info={"name": "path:0"})
    for key in ("y", "text"):
        meta.signature_def["step"].outputs[key].name = f"{key}:0"
    (folder / "saved_model.pb").write_bytes(message.SerializeToString())
    model = rt.load_saved_model(folder)
    assert model.signatures["step"]()["y"] == 101
    for expected in (202, 304):
        model = again(model if is_whole else model.signatures)
        assert model.signatures["step"]() == {"y": expected, "text": b"hello"}
        # TensorFlow feeds the path to the initializer alone.
        assert model.graph.operation("text").inputs[0].op.type == "ReadVariableOp"


def test_traced_functions_share_variables_and_have_tensorflows_keys(again, tmp_path):
    weight = rt.Variable([1.0, 2.0], name="layer/kernel:0")
    steps = rt.Variable(0, trainable=False)

    @rt.function(input_signature=[VECTOR, rt.TensorSpec([]), rt.TensorSpec([], name="by")])
    def apply(x, bias=0.5, scale=1.0):
        return x * weight * scale + bias

    @rt.function
    def learn(pair):
        return {"steps": steps.assign_add(1), "weight": weight.assign_add(pair[0] * pair[1])}

    model = again(
        {
            "serving_default": apply,
            "learn": learn.get_concrete_function([VECTOR, VECTOR]),
            "both": rt.function(lambda: (steps, weight)),
        }
    )
    assert lists(model.signatures["learn"](pair=[1, 1], pair_1=[1, 2])) == {
        "steps": 1,
        "weight": [2, 4],
    }
    assert lists(model.signatures["serving_default"](x=[1, 1], by=2)) == {"output_0": [4.5, 8.5]}
    assert lists(model.signatures["both"]()) == {"output_0": 1, "output_1": [2, 4]}
    assert labels(model.variables) == [("layer/kernel:0", True), ("Variable", False)]
    assert weight.numpy().tolist() == [1, 2]
    with rt.GradientTape() as tape:
        y = model.signatures["serving_default"](x=[3, 4])["output_0"]
    assert tape.gradient(y, model.trainable_variables)[0].numpy().tolist() == [3, 4]
    signature = meta_of(tmp_path / "copy").signature_def["serving_default"]
    assert signature.method_name == "tensorflow/serving/predict"
    assert [dim.size for dim in signature.outputs["output_0"].tensor_shape.dim] == [2]


def test_a_function_brings_the_tables_and_assets_of_the_models_that_it_calls(
    source, again, tmp_path
):
    first = source(MODULE)
    shutil.copytree(DATA / "objects/no_saver", other := tmp_path / "private" / "other")
    (other / "assets" / "words.txt").write_text("bee\nant\n")
    second = rt.load_saved_model(other)

    def both(words):
        calls = first.signatures["look_up"], second.signatures["serving_default"]
        return [call(words=words)[key] for call in calls for key in ("ids", "seen")]

    signatures = {**served(both, WORDS), "score": first.signatures["score"]}
    signatures["count"] = rt.function(lambda: first.variables[1].read_value())
    model = again(signatures)
    assert [*lists(model.signatures["serving_default"](["ant"])).values()] == [[0], [7], [1], [7]]
    model.signatures["score"](x=[[1, 1]], bias=0)
    assert model.signatures["count"]() == {"output_0": 1}
    assert sorted(os.listdir(tmp_path / "copy" / "assets")) == ["words.txt", "words_1.txt"]


def test_tables_of_eager_code_and_of_functions_are_saved(again, tmp_path):
    (tmp_path / "private").mkdir()
    (lines := tmp_path / "private" / "lines.txt").write_text("a\nb\n")
    kinds = {"key_dtype": rt.string, "value_dtype": rt.int64}
    fixed = ops.HashTableV2(**kinds)
    dense = ops.MutableDenseHashTableV2("", "-", value_dtype=rt.int64, initial_num_buckets=8)
    ops.LookupTableImportV2(fixed, ["b"], np.int64([5]))
    ops.LookupTableInsertV2(dense, ["b"], np.int64([6]))

    def look_up(words):
        own = ops.HashTableV2(**kinds)
        ops.InitializeTableFromTextFileV2(own, str(lines), key_index=-2, value_index=-1)
        return [ops.LookupTableFindV2(table, words, np.int64(-1)) for table in (fixed, dense, own)]

    results = again(served(look_up, WORDS)).signatures["serving_default"](["b", "c"])
    assert [*lists(results).values()] == [[5, -1], [6, -1], [1, -1]]


def test_a_custom_gradient_is_saved_in_tensorflows_form(again):
    scale = rt.Variable(3.0)

    @rt.custom_gradient
    def odd(x):
        return x * scale, lambda grad, variables: (grad * x * 10.0, [ops.Sum(grad, [0]) * 7.0])

    model = served(lambda x: odd(x), VECTOR)
    for _ in range(2):
        model, x = again(model), rt.Variable([1.0, 2.0])
        with rt.GradientTape() as tape:
            y = model.signatures["serving_default"](x=x.read_value())["output_0"]
        found = tape.gradient(y, [x, *model.trainable_variables])
        assert [value.numpy().tolist() for value in (y, *found)] == [[3, 6], [10, 20], 14]


def test_constants_past_the_limit_become_variables(again, monkeypatch, tmp_path):
    monkeypatch.setattr(state_nodes, "MOST_CONSTANT_BYTES", 3000)
    big, other, small = (np.arange(size, dtype=np.float32) for size in (1000, 900, 10))

    def step(i, total):
        return [i + 1, rt.cond(i > 0, lambda: total + ops.Gather(big, i), lambda: total)]

    def serve(n):
        total = rt.while_loop(lambda i, _: i < n, step, [0, 0.0])[1]
        return total + ops.Gather(other, n) + ops.Gather(small, n)

    model = again(served(serve, rt.TensorSpec([], rt.int32)))
    assert model.signatures["serving_default"](4) == {"output_0": 14}
    shapes = rt.CheckpointReader(tmp_path / "copy").get_variable_to_shape_map().values()
    assert sorted(shapes) == [[], [900], [1000]] and model.variables == []


def test_a_large_graph_is_written_in_two_rounds(again, monkeypatch):
    monkeypatch.setattr("graphrt.formats.saved_model.writer._MOST_BYTES_HELD", 100)
    assert again(served(lambda x: -x, VECTOR)).signatures["serving_default"]([2]) == {
        "output_0": -2
    }


@pytest.mark.parametrize(
    "dtype, build, written",
    [
        (rt.int8, lambda x: ops.MatMul(x, x), ("MatMul", rt.int32)),
        (rt.uint64, lambda x: ops.MatMul(x, x), ("MatMul", rt.int64)),
        (rt.uint32, lambda x: ops.Add(x, x), ("Add", rt.int64)),
        (rt.bfloat16, lambda x: ops.Rint(x), ("Rint", rt.float32)),
        (rt.float16, lambda x: ops.Mod(x, x[::-1]), ("Mod", rt.float32)),
        (rt.float32, lambda x: ops.ArgMin(x, 0, output_type=rt.int16), ("ArgMin", rt.float32)),
        (rt.int32, lambda x: [*ops.TopK(x, k=1)], ("TopKV2", rt.int32)),
        (
            rt.float16,
            lambda x: ops.BatchNormWithGlobalNormalization(
                x[None, None], x[0], *[x[1]] * 3, 0.1, True
            ),
            ("Sqrt", rt.float32),
        ),
        (rt.float32, lambda x: ops.BatchMatrixInverse(x), ("MatrixInverse", rt.float32)),
    ],
)
def test_a_node_that_tensorflow_lacks_is_rewritten_exactly(again, dtype, build, written):
    x = np.array([[100, -3], [127, 77]]).astype(dtype.numpy)
    signatures = served(lambda x: build(x), rt.TensorSpec([2, 2], dtype))
    model, expected = again(signatures), signatures["serving_default"](x)
    expected = expected if isinstance(expected, tuple | list) else [expected]
    for found, wanted in zip(
        model.signatures["serving_default"](x).values(), expected, strict=True
    ):
        assert (found.dtype, found.tobytes()) == (wanted.numpy().dtype, wanted.numpy().tobytes())
    nodes = [node for node in every_node(model.graph) if node.type == written[0]]
    assert [(node.type, node.attrs["T"]) for node in nodes] == [written]
    assert nodes[0].attrs.get("output_type") is not rt.int16


def test_a_convolution_of_volumes_in_groups_is_split(again):
    x, weights = np.arange(32.0).reshape(1, 2, 2, 2, 4), np.arange(12.0).reshape(1, 1, 1, 2, 6)
    spec = rt.TensorSpec([None, 2, 2, 2, 4], rt.float64)
    signatures = served(lambda x: ops.Conv3D(x, weights, [1] * 5, "SAME"), spec)
    model, expected = again(signatures), signatures["serving_default"](x).numpy()
    assert lists(model.signatures["serving_default"](x)) == {"output_0": expected.tolist()}
    assert [node.type for node in every_node(model.graph)].count("Conv3D") == 2


def test_layouts_devices_and_names_are_those_that_any_server_takes(again):
    def serve(x):
        with rt.device("cpu"):
            return ops.MaxPool(x, [1, 1, 2, 2], [1, 1, 2, 2], "VALID", data_format="NCHW")

    model = again(served(serve, rt.TensorSpec([1, 2, 2, 2])))
    results = model.signatures["serving_default"](np.arange(8).reshape(1, 2, 2, 2))
    assert lists(results) == {"output_0": [[[[3]], [[7]]]]}
    (pool,) = (node for node in every_node(model.graph) if node.type == "MaxPool")
    assert (pool.attrs["data_format"], pool.device) == ("NHWC", "/device:CPU:0")


@op("OwnOpToSave", inputs="x: float32", outputs="y: float32")
class OwnOpToSave:
    def formula(self, xp, x):
        return x * x


@pytest.mark.parametrize(
    "build, words",
    [
        (lambda x: ops.OwnOpToSave(x, name="culprit"), "not known to have"),
        (lambda x: ops.Unique(ops.Complex(x, x), name="culprit"), "T=complex64"),
        (lambda x: ops.RandomPoisson([1], x, name="culprit"), "retired"),
        (lambda x: ops.SegmentSumV2(x, [0], 1, name="culprit"), "no CPU kernel for this op"),
        (lambda x: ops.Pad(np.ones([1] * 7), [[0, 1]] * 7, name="culprit"), "at most 6"),
        (lambda x: ops.Sub(np.ones([1, 2] * 3), np.ones([2, 1] * 3), name="culprit"), "at most 5"),
    ],
)
def test_a_node_that_cannot_be_rewritten_is_named(tmp_path, build, words):
    with pytest.raises(errors.UnimplementedError, match=f"'culprit'.*{words}"):
        rt.save_saved_model(served(lambda x: build(x), VECTOR), tmp_path / "a" / "model")
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    "given, error",
    [
        ("folder", errors.InvalidArgumentError),
        ({}, errors.InvalidArgumentError),
        (rt.function(lambda: 1.0), errors.InvalidArgumentError),
        ({"a": lambda x: x}, errors.InvalidArgumentError),
        ({"__saved_model_init_op": rt.function(lambda: 1.0)}, errors.InvalidArgumentError),
        ({"a": rt.function(lambda x: x)}, errors.FailedPreconditionError),
        (served(lambda x: None, VECTOR), errors.InvalidArgumentError),
        (served(lambda x: rt.IndexedSlices(x, [0], [2]), VECTOR), errors.InvalidArgumentError),
        (served(lambda x: {"a": [x, x]}, VECTOR), errors.InvalidArgumentError),
    ],
)
def test_what_is_no_model_is_refused(tmp_path, given, error):
    with pytest.raises(error):
        rt.save_saved_model(given, tmp_path / "model")
    assert os.listdir(tmp_path) == []


def test_a_model_is_saved_over_its_own_folder_and_goes_on_working(source, tmp_path):
    model, folder = source(MODULE), tmp_path / "private" / MODULE
    for weight in (5.0, 6.0):
        model.variables[0].assign([weight, weight])
        rt.save_saved_model(model, folder)
        for each in (model, rt.load_saved_model(folder)):
            assert each.signatures["score"](x=[[1, 1]], bias=0)["y"].tolist() == [[weight] * 2]
            assert each.signatures["look_up"](["bee"])["ids"].tolist() == [1]
        (folder / "README").write_text("so that the second save goes file by file")


def test_an_asset_that_is_a_link_is_copied_only_if_the_model_may_read_it(tmp_path):
    folder = shutil.copytree(DATA / MODULE, tmp_path / "model")
    models = rt.load_saved_model(folder), rt.load_saved_model(folder, allow_paths=[tmp_path])
    (folder / "assets/words.txt").rename(tmp_path / "outside.txt")
    (folder / "assets/words.txt").symlink_to(tmp_path / "outside.txt")
    with pytest.raises(errors.PermissionDeniedError, match="may not read"):
        rt.save_saved_model(models[0], tmp_path / "copy")
    rt.save_saved_model(models[1], tmp_path / "copy")
    assert not (tmp_path / "copy/assets/words.txt").is_symlink()


def test_a_model_whose_signatures_were_changed_is_saved_with_those(source, again):
    model = source(MODULE)
    model.signatures["twice"] = rt.function(lambda: model.variables[0] * 2.0)
    del model.signatures["look_up"]
    with pytest.warns(RuntimeWarning, match="not the model's other functions"):
        copy = again(model)
    assert list(copy.signatures) == ["score", "twice"]
    assert lists(copy.signatures["twice"]()) == {"output_0": [2, 4]}


def test_keywords_name_inputs_and_tensorflow_gets_none_of_pythons(again, tmp_path):
    traced = rt.function(lambda **named: named["in"] - 2.0 * named["by"])
    model = again({"a": traced.get_concrete_function(**{"in": VECTOR, "by": VECTOR})})
    assert model.signatures["a"](**{"in": [7], "by": [1]}) == {"output_0": 5}
    nodes = OBJECTS.ObjectGraph.FromString(meta_of(tmp_path / "copy").object_graph_def).nodes
    assert ["by", "in_"] in [node.bare_concrete_function.argument_keywords for node in nodes]


def test_a_save_comes_after_an_executors_ops_and_not_in_a_trace(source, again):
    model, large = source(MODULE), np.ones((600, 600), np.float32)
    with rt.eager.Executor(asynchronous=True):
        model.variables[0].assign(ops.MatMul(large, large)[0, :2], read_value=False)
        assert again(model).variables[0].numpy().tolist() == [600, 600]
    with pytest.raises(errors.FailedPreconditionError, match="runs only once"):
        rt.function(lambda: again(model))()


def test_a_function_with_tf1_loops_gains_no_control_outputs(again):
    signature = rt.load_saved_model(DATA / "gradients/resources").signatures["recurrent"]
    spec = rt.TensorSpec(signature.inputs["x"].shape)
    model = again(again(served(lambda x: signature(x), spec)))
    bodies = model.graph.functions.values()
    assert [f.control_outputs for f in bodies if any(op.traits.dataflow for op in f.graph)] == [[]]


def test_a_compiled_model_can_be_saved(again):
    model = again(rt.load_compiled(DATA / "stored/2/model.grt"))
    assert model.signatures["count"]() == {"count": 41}
    assert model.signatures["look_up"](b"word 7") == {"ids": 7}


def test_describing_a_model_leaves_its_graph_as_it_is(source, tmp_path):
    model = source(MODULE)
    before = rt.GraphToGraphDef(model.graph)
    for options in (None, {}):
        contents = exporting.describe_model(model._eager._model, model.session, None, options)
        exporting.write_saved_model(contents, tmp_path / "copy")
    assert rt.GraphToGraphDef(model.graph) == before


def test_the_stored_models_open_for_good():
    model = rt.load_saved_model(DATA / "stored/3/traced")
    x = rt.Variable(np.eye(1, 16, dtype=np.float32))
    with rt.GradientTape() as tape:
        y = model.signatures["serving_default"](x=x.read_value())["y"]
    assert y.numpy().tolist() == [[0] * 15 + [8]]
    assert tape.gradient(y, x).numpy().tolist() == [[16] * 16]
    found = lists(model.signatures["look_up"](["bee", "cat"]))
    assert found == {"output_0": [1, -1], "output_1": [0, 9], "output_2": 41}
    assert labels(model.variables) == [("weights", True), ("count", False)]
    step = rt.load_saved_model(DATA / "stored/3/from_graph").signatures["serving_default"]
    assert [step()["y"], step(step=2)["y"]] == [2.5, 4.5]
