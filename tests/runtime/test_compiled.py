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
    assert compile_to(tmp_path / "m.grt", *make_compiled_file.build()) == [KEY, "look_up"]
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
    assert compile_to(tmp_path / "m.grt", session, signatures) == [KEY]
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
    with pytest.raises(errors.InvalidArgumentError, match="needs the input 'b'"):
        call(a=[1, 2])
    assert not uses_portable_graph(model)
    with pytest.raises(errors.InvalidArgumentError, match="node 'ratio'"):
        call(a=[1, 2], b=[1, 0])
    assert call(b=[2, 1], a=[5, 8]) == {"halves": [3], "halves:1": [9]}


def test_weights_are_stored_once(tmp_path):
    weights = np.random.default_rng(0).standard_normal((300, 300), np.float32)
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None, 300])
        ends = {"a": ops.Relu(x @ weights), "b": ops.Tanh(x @ weights.copy())}
    signatures = {k: make_compiled_file.signature({"x": x}, {"y": y}) for k, y in ends.items()}
    assert compile_to(tmp_path / "m.grt", rt.Session(graph), signatures) == ["a", "b"]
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
    compile_to(tmp_path / "m.grt", rt.Session(graph), signatures)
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


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("branches", '"shapes":["list",["shape",[]]]', '"shapes":["list",["shape",[2]]]'),
        ("dense", '["shape",[null,24]]],"kind"', '["shape",[]]],"kind"'),
        ("dense", '"tanh",1', '"tanh",7'),
        ("formulas", '["tuple",0,39,0]', '["tuple",0,4000,0]'),
        ("formulas", '["operand",1,[],1]', '["operand",2,[],1]'),
        ("images", '["Axis",null,2,', '["Axis",null,0,'),
    ],
)
def test_an_edited_plan_is_not_trusted(tmp_path, name, old, new):
    def edit(index, sections):
        number = index["plans"]["signatures"][KEY]
        assert old.encode() in sections[number]
        sections[number] = sections[number].replace(old.encode(), new.encode())

    session, signatures = build(name)
    compile_to(tmp_path / "m.grt", session, signatures)
    rewrite(tmp_path / "m.grt", edit)
    model, x = rt.load_compiled(tmp_path / "m.grt"), inputs(name, 2)
    np.testing.assert_array_equal(model.signatures[KEY](x)["y"], session.run("y:0", {"x:0": x}))
    assert uses_portable_graph(model)


@pytest.mark.parametrize("limit", [{"nodes": 2}, {"tensor_bytes": 1000}])
def test_it_obeys_the_limits(dense, limit):
    before = rt.limits.configure(**limit)
    try:
        with pytest.raises(errors.ResourceExhaustedError, match=next(iter(limit))):
            rt.load_compiled(dense).signatures[KEY](inputs("dense", 1))
    finally:
        rt.limits.configure(**before._asdict())


def test_a_stored_plan_needs_neither_protobuf_nor_the_passes(dense):
    script = f"""
import sys, graphrt as rt
rt.load_compiled({str(dense)!r}).signatures["serving_default"]([[0.0] * 24])
print([name for name in sys.modules if "protobuf" in name or "optimizers" in name])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
