"""Hub modules, single-file checkpoints, archives and frozen training graphs of TensorFlow 1."""

import shutil
from pathlib import Path

import pytest

import graphrt as rt
from graphrt import errors

FILES = Path(__file__).parents[1] / "data" / "objects"


def look_up(path, *tags):
    return rt.load_saved_model(path, *tags).signatures["default"]("a")["y"]


@pytest.mark.parametrize("tags", [(), ("",), ([],)])
def test_a_hub_module(tags):
    assert look_up(FILES / "hub", *tags) == 4


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
@pytest.mark.parametrize("inside", [".", "model", "downloads/model/3"])
def test_a_model_in_an_archive(kind, inside, tmp_path):
    shutil.copytree(FILES / "hub", tmp_path / "top" / inside)
    archive = shutil.make_archive(tmp_path / "model", kind, tmp_path / "top")
    assert look_up(archive) == 4
    assert look_up(Path(archive).rename(tmp_path / "download")) == 4


def test_graphs_in_an_archive(tmp_path):
    def opened():
        return rt.load_graph(shutil.make_archive(tmp_path / "net", "gztar", tmp_path, "net"))

    (folder := tmp_path / "net").mkdir()
    (folder / "labels.txt").write_text("cat")
    with pytest.raises(errors.NotFoundError, match=r"holds no SavedModel.*labels.txt"):
        opened()
    with rt.Graph() as graph:
        rt.constant(1.0, name="one")
    rt.save_graph(graph, folder / "frozen.pb")
    rt.save_graph(rt.Graph(), folder / "eval.pbtxt")
    assert "one" in opened()
    rt.save_graph(graph, folder / "other.pb")
    with pytest.raises(errors.InvalidArgumentError, match=r"several models.*net/other.pb"):
        opened()


@pytest.mark.parametrize(
    "path",
    [
        "single_file",
        "single_file/net.ckpt",
        "single_file/net.ckpt.meta",
        "single_file_shards",
        "single_file_shards/net.ckpt",
        "single_file_shards/net.ckpt-00001-of-00002",
        "single_file_shards/net.ckpt-?????-of-00002",
    ],
)
def test_single_file_checkpoints(path, tmp_path):
    reader = rt.CheckpointReader(FILES / path)
    assert reader.get_variable_to_shape_map() == {"layer/w": [4], "names": [2]}
    assert reader.get_tensor("names").tolist() == [b"ab", b""]
    session = rt.Session(rt.load_graph(FILES / "single_file" / "net.ckpt.meta"))
    session.restore(FILES / path)
    assert session.run("y:0").tolist() == [1, 2, 3, 4]
    saved = rt.CheckpointReader(session.save(tmp_path / "new"))
    assert saved.get_tensor("layer/w").tolist() == [1, 2, 3, 4]


def test_a_damaged_single_file(tmp_path):
    data = bytearray((FILES / "single_file" / "net.ckpt").read_bytes())
    data[20] ^= 1
    (tmp_path / "net.ckpt").write_bytes(data)
    with pytest.raises(errors.DataLossError, match=r"net.ckpt.*checksum"):
        rt.CheckpointReader(tmp_path / "net.ckpt")


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize(
    ("switch", "write", "types"),
    [("RefSwitch", "AssignSub", "T"), ("Switch", "AssignSubVariableOp", "dtype")],
)
def test_a_frozen_training_branch_fails_only_if_taken(switch, write, types, optimize):
    with rt.Graph() as graph:
        training, mean = rt.placeholder(rt.bool, []), rt.constant(2.0)
        kept, taken = graph.add(switch, [mean, training], {"T": rt.float32}, check=False).outputs
        update = graph.add(write, [taken, mean], {types: rt.float32}, name="update", check=False)
        updated = graph.add("Identity", [taken], {"T": rt.float32}, check=False)
        updated.add_control_input(update)
        attrs = {"T": rt.float32, "N": 2}
        y = graph.add("Merge", [kept, *updated.outputs], attrs, check=False).outputs[0]
    session = rt.Session(graph, optimize=optimize)
    assert session.run(y, {training: False}) == 2
    with pytest.raises(errors.FailedPreconditionError, match=r"'update'.*was frozen"):
        session.run(y, {training: True})
