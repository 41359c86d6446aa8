import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops

RULES = """
from graphrt import ops
from graphrt.optimizers import pat, rule

@rule(pat.Neg(pat.Neg(pat.any("x"))))
def my_cancel(x):
    return x

@rule(pat.Relu(pat.any("x")))
def my_mistake(x):
    return ops.Tanh(x)

@rule(pat.Cos(pat.any("x")))
def my_idle(x):
    return x
"""


def names(entries):
    return [entry["name"] for entry in entries]


def test_json_has_the_promised_fields(dump, dense):
    facts = dump(dense, "--format", "json").json
    assert facts["format"] == "GraphDef"
    described = [(p["name"], p["dtype"], p["shape"]) for p in facts["inputs"] + facts["outputs"]]
    assert described == [("x:0", "float32", [None, 3]), ("y:0", "float32", [None, 2])]
    assert (facts["ops"]["Neg"], facts["parameters"], facts["unsupported"]) == (2, 8, [])
    assert facts["nodes"][-1]["inputs"] == ["up"]


def test_summary_is_plain_text(dump, dense):
    out = dump(dense).out
    assert re.search(r"Inputs\n +x:0 +float32\[\?, 3\]\n\nLikely outputs\n +y:0", out)
    assert "Parameters  8 (32 B)" in out and "\x1b" not in out


def test_unknown_ops_are_listed_with_a_node(dump, saved):
    graph = rt.Graph()
    graph.add("Mystery", name="m", check=False)
    facts = dump(saved(graph), "--format", "json").json
    assert (facts["unsupported"], names(facts["outputs"])) == (["Mystery"], ["m:0"])
    assert re.search(r"Mystery +at m", dump("model.pb").out)


def test_nodes_that_run_in_numpy_are_named(dump, saved):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [3], name="x")
        weights = ops.VariableV2(shape=[3], dtype=rt.float32, name="weights")
        start = ops.Dawsn(x, name="slow") + ops.Dawsn(weights) + ops.Dawsn([1.0, 2.0, 3.0])
        _, y = rt.while_loop(
            lambda i, _: i < 3, lambda i, v: (i + 1, ops.Spence(v, name="inner")), (0, start)
        )
        ops.Identity(y, name="y")
        ops.Neg(x, name="fast")
    path = saved(graph)
    found = dump(path, "--fetch", "y", "--format", "json").json["numpy_nodes"]
    assert found == {"Dawsn of float32": ["slow"], "Spence of float32": ["inner"]}
    assert re.search(r"In NumPy.*\n +Dawsn of float32 +slow\n", dump(path).out)
    assert re.search(r"In NumPy.*\n +nothing", dump(path, "--fetch", "fast").out)
    assert "In NumPy" not in dump(path, "--format", "text").out


def test_a_write_keeps_only_its_own_variable_from_being_folded(dump, saved):
    with rt.Graph() as graph:
        fixed, moving = (ops.VariableV2(shape=[3], dtype=rt.float32, name=n) for n in "ab")
        moved = ops.AssignAdd(moving, rt.placeholder(rt.float32, [3], name="x"))
        ops.AddV2(ops.Dawsn(fixed, name="folded"), ops.Dawsn(moved, name="slow"), name="y")
    found = dump(saved(graph), "--fetch", "y", "--format", "json").json["numpy_nodes"]
    assert found["Dawsn of float32"] == ["slow"]


def test_a_summary_does_not_need_a_plan(dump, saved, dense, monkeypatch):
    monkeypatch.setattr("graphrt.cli.slow_nodes._MOST_SECONDS", -1.0)
    assert "not known: planning takes long" in dump(dense).out
    monkeypatch.setattr("graphrt.cli.slow_nodes._MOST_SECONDS", 60.0)
    graph = rt.Graph()
    graph.add("Mystery", name="m", check=False)
    facts = dump(saved(graph), "--format", "json").json
    assert facts["numpy_nodes"] is None and "lacks" in facts["not_planned"]


def test_text_nests_bodies_with_their_shapes(dump, loop):
    out = dump(loop, "--format", "text").out
    assert re.search(
        r"While\(.*\n    function .*\n      squared = Square\(\w+\) -> float32\[\]", out
    )
    assert out.endswith("  return z\n}\n")


def test_a_function_has_the_shapes_that_its_calls_share(dump, saved):
    with rt.Graph() as inner:
        x = rt.placeholder(rt.float32, None, name="x")
        function = rt.GraphToFunction(inner, "f", inputs=[x], outputs=[ops.Neg(x, name="down")])
    with rt.Graph() as graph:
        for rows in (2, 5):
            ops.PartitionedCall([rt.placeholder(rt.float32, [rows, 3])], [rt.float32], function)
    assert "down = Neg(x) -> float32[?, 3]" in dump(saved(graph), "--format", "text").out


def test_fetch_and_feed_cut_the_graph(dump, dense):
    facts = dump(dense, "--fetch", "down", "--feed", "layer/biased", "--format", "json").json
    assert facts["ops"] == {"Neg": 1, "Placeholder": 1}
    assert (names(facts["inputs"]), names(facts["outputs"])) == (["layer/biased"], ["down"])


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("o.json", b"{"),
        ("o.txt", b"graph {"),
        ("o.dot", b"digraph"),
        ("o.html", b"<!DOCTYPE"),
        ("o.pbtxt", b"node {"),
        ("o.pb", b"\n"),
        ("o", b"Model"),
    ],
)
def test_the_suffix_chooses_the_format(dump, dense, name, start):
    assert dump(dense, "-o", name) == (0, "", "")
    assert Path(name).read_bytes().startswith(start)


def test_saved_model_shows_signatures_and_variables(dump, tensorflow_files):
    facts = dump(tensorflow_files / "module", "--signature", "score", "--format", "json").json
    assert (facts["format"], list(facts["signatures"])) == ("SavedModel", ["look_up", "score"])
    assert names(facts["outputs"]) == ["calls", "y"]
    assert {"weight", "calls"} <= set(names(facts["variables"]))
    assert re.search(r"(?s)Signatures\n  look_up.*Variables", dump(tensorflow_files / "module").out)


@pytest.mark.parametrize("path", ["", "all", "all.index", "all.data-00000-of-00001"])
def test_checkpoint_lists_its_variables(dump, tensorflow_files, path):
    facts = dump(tensorflow_files / "kinds" / path, "--format", "json").json
    expected = rt.CheckpointReader(tensorflow_files / "kinds").get_variable_to_shape_map()
    assert {entry["name"]: entry["shape"] for entry in facts["variables"]} == expected
    assert dump(tensorflow_files / "kinds" / path, "--plan").fails_with("only weights")


@pytest.mark.parametrize("flags", [["--freeze"], ["--optimize"], ["--passes", "prune"]])
def test_a_saved_graph_keeps_its_weights(dump, tensorflow_files, flags):
    facts = dump(tensorflow_files / "two_graphs", "--format", "json").json
    outcome = dump(tensorflow_files / "two_graphs", *flags, "-o", "frozen.pb")
    assert (outcome.status, outcome.err) == (0, "")
    (row,), (y,) = facts["inputs"], facts["outputs"]
    session = rt.Session(rt.load_graph("frozen.pb"))
    assert session.run(y["tensor"], {row["tensor"]: 1}).tolist() == [6, 9]


def test_a_checkpoint_freezes_with_its_meta_file(dump, tensorflow_files):
    assert dump(tensorflow_files / "partitioned", "--freeze", "-o", "frozen.pb").status == 0
    assert dump("frozen.pb", "--format", "json").json["variables"] == []


def test_weights_are_never_dropped_in_silence(dump, tensorflow_files):
    assert "--freeze" in dump(tensorflow_files / "two_graphs", "-o", "bare.pb").err
    counting = (tensorflow_files / "module", "--signature", "score", "--optimize")
    assert dump(*counting, "-o", "o.pb").fails_with("changes this variable")
    assert not Path("o.pb").exists()
    assert "stay variables" in dump(*counting).err
    shutil.copy(tensorflow_files / "partitioned" / "model.meta", ".")
    assert dump("model.meta", "--freeze", "-o", "o.pb").fails_with("--checkpoint")


@pytest.mark.parametrize("flag", ["--freeze", "--optimize", "--fetch=y"])
def test_an_input_keeps_its_default(dump, saved, flag):
    with rt.Graph() as graph:
        rate = ops.PlaceholderWithDefault(2.0, shape=[], name="rate")
        ops.Mul(rt.placeholder(rt.float32, [], name="x"), rate, name="y")
    assert dump(saved(graph), flag, "-o", "o.pb").status == 0
    session = rt.Session(rt.load_graph("o.pb"))
    assert session.run("y:0", {"x:0": 3}) == 6
    assert session.run("y:0", {"x:0": 3, "rate:0": 5}) == 15


def test_diff_shows_each_pass(dump, dense):
    Path("rules.py").write_text(RULES)
    out = dump(dense, "--load", "rules.py", "--passes", "my_cancel,my_idle,prune", "--diff").out
    assert re.search(r"=== my_cancel .*my_cancel x1", out)
    assert "- y = Relu(up)" in out and "+ y = Relu(layer/biased)" in out
    assert "rule my_idle never fired" in out


def test_verify_names_the_wrong_rule(dump, dense):
    Path("rules.py").write_text(RULES)
    loaded = (dense, "--load", "rules.py", "--verify")
    assert dump(*loaded, "-o", "o.pb").fails_with("my_mistake")
    assert not Path("o.pb").exists()
    facts = dump(*loaded, "--without", "my_mistake", "--format", "json").json
    assert facts["verified"] and facts["rules"]["my_cancel"] == 1 and "Neg" not in facts["ops"]


def test_plan_shows_groups_and_the_arena(dump, dense):
    plan = dump(dense, "--plan", "--shape", "x=1000,3", "--format", "json").json["plan"]
    (step,) = [step for step in plan["steps"] if "layer/product" in step["nodes"]]
    assert step["kind"] == "native" and "layer/biased" in step["nodes"]
    assert plan["input_shapes"] == {"x:0": [1000, 3]} and plan["arena_bytes"] is not None
    assert re.fullmatch(r"Contract\(.*weights=float32.*bias=float32.*", *step["primitive"])
    shown = r"(?s)Plan .*native .*layer/product.*\n +Contract\(.*Arena  \d"
    assert re.search(shown, dump(dense, "--plan").out)


def test_plan_is_shown_even_if_no_trial_runs(dump, saved):
    with rt.Graph() as graph:
        ops.Reshape(rt.placeholder(rt.float32, [None]), [977])
    outcome = dump(saved(graph), "--plan")
    assert outcome.status == 0 and "--shape" in outcome.err and "Arena  unknown" in outcome.out


@pytest.mark.parametrize("flags", [[], ["--format", "text"], ["--format", "dot"], ["--diff"]])
def test_names_cannot_drive_the_terminal(dump, hostile, flags):
    outcome = dump(hostile, *flags)
    assert outcome.status == 0 and "x1b[2J" in outcome.out
    assert (outcome.out + outcome.err).replace("\n", "").isprintable()


def test_names_stay_inside_dot_labels(dump, hostile):
    bare = re.sub(r'"(\\.|[^"\\\n])*"', "", dump(hostile, "--format", "dot").out)
    assert '"' not in bare and "evil" not in bare and bare.count("->") == 8


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_draws_the_dot(dump, loop):
    source = dump(loop, "--format", "dot").out
    drawn = subprocess.run(["dot", "-Tsvg"], input=source, capture_output=True, text=True)
    assert (drawn.returncode, drawn.stderr) == (0, "") and "squared" in drawn.stdout


def test_bad_input_is_explained(dump, dense):
    Path("cut.pb").write_bytes(Path(dense).read_bytes()[:-20])
    assert dump("cut.pb").fails_with("DataLossError", "cut.pb")
    assert dump("absent.pb").fails_with("NotFoundError", "absent.pb")
    assert dump(dense, "--fetch", "layer/prodcut").fails_with("did you mean 'layer/product")
    assert dump(dense, "--passes", "prnue").fails_with("did you mean 'prune'", "known:")
    assert dump(dense, "--signature", "s").fails_with("no signature 's'")
    assert dump(dense, "--plan", "--format", "dot").fails_with("--plan")
    assert dump(dense, "-o", "nowhere/o.json").fails_with("nowhere")
    assert dump(dense, "--format", "text", "-o", dense).fails_with("the model itself")
    assert np.size(rt.load_graph(dense).operation("layer/weights").attrs["value"]) == 6


@pytest.mark.parametrize("form", ["text", "json", "dot", "html"])
def test_constants_that_cannot_be_read_or_have_many_axes_are_shown(dump, form):
    axes = "dim { size: 1 } " * 40 + "dim { size: 9 }"
    tensors = {"DT_QINT8": "tensor_shape { } int_val: 7", "DT_FLOAT": f"tensor_shape {{ {axes} }}"}
    nodes = (
        f"""node {{ name: "{dtype}" op: "Const" attr {{ key: "dtype" value {{ type: {dtype} }} }}
        attr {{ key: "value" value {{ tensor {{ dtype: {dtype} {tensor} }} }} }} }}"""
        for dtype, tensor in tensors.items()
    )
    Path("model.pbtxt").write_text("".join(nodes))
    outcome = dump("model.pbtxt", "--format", form)
    assert (outcome.status, outcome.err) == (0, "")
    assert "DT_QINT8" in outcome.out and "DT_FLOAT" in outcome.out


def test_a_model_that_cannot_be_planned_says_why(dump, saved):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [2], name="x")
        rt.ops.XlaCallModule([x], version=9, module=b"other", Sout=[[2]], Tout=[rt.float32])
    path = saved(graph)
    assert re.search(r"Unsupported\n +node 'XlaCallModule'.*StableHLO", dump(path).out)
    (reason,) = dump(path, "--format", "json").json["unsupported"]
    assert "StableHLO" in reason


def test_a_saved_model_without_its_weights_says_so(dump, tmp_path):
    index = min((Path(__file__).parents[1] / "data" / "tensorflow").rglob("variables.index"))
    shutil.copy(index.parents[1] / "saved_model.pb", tmp_path)
    assert re.search(r"Unsupported\n +the model lacks its weights", dump(tmp_path).out)


def test_a_saved_model_without_an_asset_says_so(dump, tensorflow_files, tmp_path):
    asset = min(tensorflow_files.rglob("assets/*"))
    model = shutil.copytree(asset.parents[1], tmp_path / "model")
    assert dump(model, "--format", "json").json["unsupported"] == []
    (model / "assets" / asset.name).unlink()
    assert re.search(rf"Unsupported\n +the model lacks its asset '{asset.name}'", dump(model).out)
