import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.cli import dump, run
from graphrt.formats.compiled import container
from graphrt.runtime import compiled
from graphrt.runtime.compiling import write_compiled
from tests.data import make_compiled_file
from tools.fuzz.readers.compiled import MODELS, build, rewrite

DATA = Path(__file__).parents[1] / "data"
KEY = "serving_default"


def compile_to(path, session, signatures):
    with open(path, "wb") as file:
        return write_compiled(file, session, signatures)


def uses_portable_graph(model):
    return model._parts._portable is not None


def inputs(name, rows):
    return np.random.default_rng(0).standard_normal((rows, *MODELS[name][1][1:]), np.float32)


@pytest.fixture
def dense(tmp_path):
    compile_to(tmp_path / "m.grt", *build("dense"))
    return tmp_path / "m.grt"


@pytest.fixture
def everything(tmp_path):
    assert compile_to(tmp_path / "m.grt", *make_compiled_file.build()) == {}
    return tmp_path / "m.grt"


def check_everything(model):
    x = np.arange(32, dtype=np.float32).reshape(2, 16)
    serve, look_up = model.signatures[KEY], model.signatures["look_up"]
    assert serve(x=x)["y"].tolist() == (8 * x[:, ::-1]).tolist()
    assert serve(trips=2, x=x[:1])["y"].tolist() == (4 * x[:1]).tolist()
    assert look_up(["word 149", "other"])["ids"].tolist() == [149, -1]
    assert [model.signatures["count"]()["count"] for _ in range(2)] == [41, 42]
    assert serve(x=x, trips=0, gain=3)["y"].tolist() == (3 * x).tolist()
    assert look_up(words="word 7")["ids"] == 7
    assert list(serve.inputs) == ["x", "trips", "gain"]


@pytest.mark.parametrize("name", MODELS)
def test_stored_plans_give_the_answers_of_fresh_ones(tmp_path, name):
    session, signatures = build(name)
    assert compile_to(tmp_path / "m.grt", session, signatures) == {}
    model = rt.load_compiled(tmp_path / "m.grt", threads=2)
    for x in (inputs(name, 3), inputs(name, 1) / 10):
        found = model.signatures[KEY](x)["y"]
        np.testing.assert_array_equal(found, session.run("y:0", {"x:0": x}), strict=True)
    assert not uses_portable_graph(model)


def test_defaults_state_and_tables(everything):
    check_everything(rt.load_compiled(everything))
    check_everything(rt.load_compiled(everything, optimize=False))


def test_a_file_of_version_1_opens_for_good(monkeypatch):
    monkeypatch.setattr(compiled, "build_identity", lambda: "a later one")
    check_everything(rt.load_compiled(DATA / "stored" / "2" / "model.grt"))
    check_functions(rt.load_compiled(DATA / "stored" / "2" / "functions.grt"))


def check_functions(model):
    assert model([1, 1]).tolist() == [12, 23]
    assert model([1, 1], training=True).tolist() == [-12, -23]
    assert model.functions["inner.shift"]({"a": 1.0, "b": [4.0]}) == 3
    found = [model.look_up(["bee", "ant"]) for _ in range(2)][-1]
    assert (found["ids"].tolist(), found["seen"].tolist(), found["calls"]) == ([1, 0], [0, 7], 2)


def test_the_saved_functions_that_are_named_are_compiled(tmp_path, capsys):
    arguments = [str(DATA / "objects" / "functions"), "-o", str(tmp_path / "m.grt")]
    names = "__call__", "look_up", "inner.shift"
    assert dump.main([*arguments, *(f"--function={name}" for name in names)]) == 0
    check_functions(model := rt.load_compiled(tmp_path / "m.grt"))
    with pytest.raises(errors.NotFoundError, match="--function"):
        model.functions["other"]
    assert dump.main([*arguments, "--function", "look_upp"]) != 0
    assert "look_up" in capsys.readouterr().err


def test_the_plans_of_another_build_are_not_read(everything):
    def edit(index, sections):
        index["plans"] = {"build": "another", "signatures": 5}

    rewrite(everything, edit)
    model = rt.load_compiled(everything)
    assert uses_portable_graph(model)
    check_everything(model)


def test_a_later_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(container, "VERSION", 2)
        compile_to(tmp_path / "m.grt", *build("dense"))
    with pytest.raises(errors.UnimplementedError, match=r"(?s)version 2.*upgrade"):
        rt.load_compiled(tmp_path / "m.grt")


def test_a_declined_input_gets_the_error_of_the_users_node(tmp_path):
    with rt.Graph() as graph:
        a, b = (rt.placeholder(rt.int32, [None], name=name) for name in "ab")
        first, second = ops.Split(0, ops.FloorDiv(a + 1, b, name="ratio"), 2, name="halves")
    rt.save_graph(graph, tmp_path / "g.pb")
    fetches = ["--fetch", first.name, "--fetch", second.name]
    assert dump.main([str(tmp_path / "g.pb"), *fetches, "-o", str(tmp_path / "g.grt")]) == 0
    model = rt.load_compiled(tmp_path / "g.grt")
    call = model.signatures[KEY]
    assert call(a=[5, 8], b=[2, 1]) == {"halves": [3], "halves:1": [9]}
    with pytest.raises(errors.InvalidArgumentError, match="node 'ratio'"):
        call(a=[1, 2], b=[1, 0])
    assert call(b=[2, 1], a=[5, 8]) == {"halves": [3], "halves:1": [9]}
    assert not uses_portable_graph(model)
    with pytest.raises(errors.InvalidArgumentError, match="needs the input 'b'"):
        call(a=[1, 2])


def test_a_plan_notices_that_a_variable_in_it_has_changed(tmp_path):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None, 2])
        weights = rt.Variable(np.eye(2, dtype=np.float32))
        y = x @ weights
        with rt.control_dependencies([weights.assign_add(x)]):
            done = ops.Identity(x)
    session = rt.Session(graph)
    session.run(weights.initializer)
    ends = {"predict": y, "learn": done}
    signatures = {k: make_compiled_file.signature({"x": x}, {"y": y}) for k, y in ends.items()}
    assert compile_to(tmp_path / "m.grt", session, signatures) == {}
    for predicts_first in (True, False):
        model = rt.load_compiled(tmp_path / "m.grt")
        predict, learn = model.signatures.values()
        assert not predicts_first or predict([[1, 2]])["y"].tolist() == [[1, 2]]
        learn(np.ones((2, 2), np.float32))
        assert not uses_portable_graph(model)
        assert predict([[1, 2]])["y"].tolist() == [[4, 5]]
        model.session.close()
        with pytest.raises(errors.FailedPreconditionError, match="closed"):
            learn(np.ones((2, 2), np.float32))


def test_quantized_weights_stay_small(tmp_path):
    assert compile_to(tmp_path / "m.grt", *build("quantized")) == {}
    assert (tmp_path / "m.grt").stat().st_size < 1.2 * 300 * 300


def test_a_file_that_the_model_reads_is_held(tmp_path):
    (tmp_path / "note").write_bytes(b"kept")
    with rt.Graph() as graph:
        text = ops.ReadFile(str(tmp_path / "note"))
    signatures = {KEY: make_compiled_file.signature({}, {"text": text})}
    compile_to(tmp_path / "m.grt", rt.Session(graph, allow_paths=tmp_path), signatures)
    (tmp_path / "note").unlink()
    assert rt.load_compiled(tmp_path / "m.grt").signatures[KEY]() == {"text": b"kept"}


def test_weights_are_stored_once(tmp_path):
    weights = np.random.default_rng(0).standard_normal((300, 300), np.float32)
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None, 300])
        ends = {"a": ops.Relu(x @ weights), "b": ops.Tanh(x @ weights.copy())}
    signatures = {k: make_compiled_file.signature({"x": x}, {"y": y}) for k, y in ends.items()}
    assert compile_to(tmp_path / "m.grt", rt.Session(graph), signatures) == {}
    assert (tmp_path / "m.grt").stat().st_size < 1.02 * weights.nbytes


def test_any_tensor_may_be_an_input(tmp_path):
    with rt.Graph() as graph:
        x, scale = rt.placeholder(rt.float32, []), rt.constant(2.0)
        middle = x + 1.0
        y = middle * (scale + 1.0)
    signatures = {
        "whole": make_compiled_file.signature({"x": x, "scale": scale}, {"y": y}),
        "rest": make_compiled_file.signature({"middle": middle}, {"y": y}),
    }
    assert compile_to(tmp_path / "m.grt", rt.Session(graph), signatures) == {}
    whole, rest = rt.load_compiled(tmp_path / "m.grt").signatures.values()
    assert [whole(x=1)["y"], whole(x=1, scale=4)["y"], rest(middle=7)["y"]] == [6, 10, 21]


def test_the_commands_write_and_open_one(tmp_path, capsys):
    folder = shutil.copytree(DATA / "tensorflow" / "module", tmp_path / "export")
    first, second = (str(tmp_path / name) for name in ("a.grt", "b.grt"))
    assert dump.main([str(folder), "-o", first]) == 0
    assert run.main([str(folder), "--random", "-o", str(tmp_path / "expected.npz")]) == 0
    names = list(rt.load_saved_model(folder).signatures)
    shutil.rmtree(folder)
    assert dump.main([first, "-o", second]) == 0
    assert list(rt.load_compiled(second).signatures) == names
    assert run.main([second, "--random", "-o", str(tmp_path / "found.npz")]) == 0
    np.testing.assert_equal(*(dict(np.load(tmp_path / f"{n}.npz")) for n in ("found", "expected")))
    capsys.readouterr()
    assert dump.main([second, "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out)["format"] == "compiled model"
    with pytest.raises(errors.InvalidArgumentError, match="load_compiled"):
        rt.load_saved_model(first)


def test_it_opens_from_a_url_and_outlives_its_file(dense, monkeypatch):
    monkeypatch.setattr(container, "_MOST_HELD_BYTES", 0)
    x = inputs("dense", 2)
    local = rt.load_compiled(dense)
    remote = rt.load_compiled(f"file://{dense}")
    dense.unlink()
    np.testing.assert_equal(local.signatures[KEY](x), remote.signatures[KEY](x))


def test_other_files_are_refused(tmp_path):
    for path in (DATA / "stored" / "1" / "frozen.pb", DATA / "tensorflow" / "module"):
        with pytest.raises(errors.InvalidArgumentError, match="not a compiled model"):
            rt.load_compiled(path)
    with pytest.raises(errors.NotFoundError):
        rt.load_compiled(tmp_path / "missing.grt")


def test_damage_anywhere_is_data_loss(dense):
    data = dense.read_bytes()
    places = [0, 8, 40, *range(64, len(data), 53), len(data) - 5, len(data) - 1]
    flipped = [data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :] for at in places]
    for damaged in (*flipped, data[:-1], data[:70], data[:9], data + b"\0"):
        dense.write_bytes(damaged)
        with pytest.raises(errors.DataLossError, match=r"m\.grt"):
            rt.load_compiled(dense).signatures[KEY](inputs("dense", 1))


def edited(path, name, edit):
    def edit_plan(index, sections):
        number = index["plans"]["signatures"][KEY][0]
        sections[number] = edit(sections[number].decode()).encode()

    compile_to(path, *build(name))
    rewrite(path, edit_plan)
    return rt.load_compiled(path).signatures[KEY]


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("dense", '"tanh",1', '"tanh",7'),
        ("dense", '["Stop",', '["Jump",'),
        ("dense", '"types":[10,1,', '"types":[10,2,'),
        ("loop", '"Add_i32"', '"Add_i64"'),
        ("loop", '["dtype",1]', '["dtype",2]'),
        ("formulas", '["tuple",0,39,0]', '["tuple",0,4000,0]'),
        ("formulas", '["operand",1,[],1]', '["operand",2,[],1]'),
        ("images", '["Axis",null,2,', '["Axis",null,0,'),
        ("movement", '"Transpose",{', '"Split",{'),
        ("signals", '"magnitude"', '"complex"'),
        ("segments", '"unsorted"', '"update"'),
        ("resized", '"crop","bilinear"', '"crop","area"'),
    ],
)
def test_an_edited_plan_is_not_trusted(tmp_path, name, old, new):
    call = edited(tmp_path / "m.grt", name, lambda text: text.replace(old, new))
    with pytest.raises(errors.Error, match=r"m\.grt"):
        call(inputs(name, 2))


def test_a_slot_that_was_released_is_never_read(tmp_path):
    def release_early(text):
        plan = json.loads(text)
        steps = plan["instructions"]
        steps.insert(1, ["Release", steps[0][2], [], None, None, None, []])
        return json.dumps(plan)

    with pytest.raises(errors.InvalidArgumentError, match="rank"):
        edited(tmp_path / "m.grt", "dense", release_early)(inputs("dense", 50))


@pytest.mark.parametrize("limit", [{"nodes": 2}, {"tensor_bytes": 1000}])
def test_it_obeys_the_limits(dense, limit):
    before = rt.limits.configure(**limit)
    try:
        with pytest.raises(errors.ResourceExhaustedError, match=next(iter(limit))):
            rt.load_compiled(dense).signatures[KEY](inputs("dense", 1))
    finally:
        rt.limits.configure(**before._asdict())


@pytest.mark.parametrize("name", ["dense", "movement"])
def test_a_stored_plan_of_common_steps_needs_no_graph_op_or_pass(tmp_path, name):
    compile_to(path := tmp_path / "m.grt", *build(name))
    script = f"""
import re, sys, numpy, graphrt as rt
rt.load_compiled({str(path)!r}).signatures["serving_default"](numpy.zeros({MODELS[name][1]}, "f"))
print([name for name in sys.modules if re.search("protobuf|graphrt.(op|ir.graph)", name)])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
