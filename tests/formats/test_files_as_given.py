"""A file as people have it gives the clean file's result, or a message that says what it is."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.cli import dump, run
from graphrt.formats.graphdef import large_tensors
from graphrt.formats.graphdef.messages import TEXT
from graphrt.formats.protobuf import wire
from graphrt.formats.protobuf.wire import delimited

FILES = Path(__file__).parents[1] / "data" / "tensorflow"
SHARD = "variables/variables.data-00000-of-00001"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"
PAGE = b"\n<!DOCTYPE html>\n<title>404</title>"
GRAPH = """# 模型, with a comment: node { "
node {
\tname: "c" op: "Const"  # and another
\tattr { key: "dtype" value { type: DT_STRING } }
\tattr { key: "value" value { tensor { dtype: DT_STRING string_val: "é # \\r\\n" } } }
}
"""


@pytest.fixture(params=["small", "large"])
def write(request, tmp_path, monkeypatch):
    """Makes a file with a misleading name. Large files are read in another way."""
    if request.param == "large":
        monkeypatch.setattr(large_tensors, "LARGE_FILE_BYTES", 0)

    def write_file(content):
        (tmp_path / "mödel [1]*.index").write_bytes(content)
        return tmp_path / "mödel [1]*.index"

    return write_file


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(FILES / "two_graphs", tmp_path / "modèle [a-z] *?#%20")


def check_model(path, tmp_path):
    """Every way in finds the graph and the weights of two_graphs."""
    loaded = rt.load_saved_model(path)
    assert loaded.signatures["serving_default"](row=1)["y"].tolist() == [6, 9]
    assert rt.CheckpointReader(path).get_tensor("old_scale") == 3
    session = rt.Session(rt.load_graph(path))
    session.restore(path)
    assert session.run("y:0", {"row:0": 1}).tolist() == [6, 9]
    assert run.main([os.fsdecode(path), "--feed", "row=1", "-o", str(tmp_path / "y.npy")]) == 0
    assert np.load(tmp_path / "y.npy").tolist() == [6, 9]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_text_in_any_encoding_and_packing(write, encoding):
    for text in (GRAPH, GRAPH.partition("\n")[2], "\n\n" + GRAPH):
        for mark, end in [("", "\n"), ("", "\r"), ("\ufeff", "\r\n"), ("\ufeff" * 2, "\r\r\n")]:
            data = (mark + text.replace("\n", end)).encode(encoding)
            for content in (data, gzip.compress(data)):
                value = rt.load_graph(write(content)).operation("c").attrs["value"]
                assert value.item() == "é # \r\n".encode()


def test_a_comment_may_be_in_any_code_page_and_of_any_length(write):
    assert "c" in rt.load_graph(write(("# café\n" * 1000).encode("latin-1") + GRAPH.encode()))
    with pytest.raises(errors.DataLossError, match="line 4"):
        rt.load_graph(write(GRAPH.partition("\n")[2].encode("latin-1")))


@pytest.mark.parametrize("name", ["TFL3", "x" * 45, "x" * 250 + "mustard" * 3])
def test_a_binary_graph_is_not_taken_for_something_else(write, name):
    data = delimited(1, delimited(1, name.encode()) + delimited(2, b"NoOp"))
    in_members = gzip.compress(data[:3]) + gzip.compress(data[3:])
    for content in (data, gzip.compress(gzip.compress(data)), in_members):
        assert [op.name for op in rt.load_graph(write(content))] == [name]


@pytest.mark.parametrize(
    "spell",
    [
        str,
        os.fsencode,
        lambda folder: f"{folder}//",
        lambda folder: f"file://{folder}",
        lambda folder: f"~/{folder.name}",
        lambda folder: f"{folder.name}/variables/..",
        lambda folder: folder / "saved_model.pb",
    ],
)
def test_any_spelling_of_a_models_path(model, tmp_path, monkeypatch, spell):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    check_model(spell(model), tmp_path)


def test_saving_under_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    loaded = rt.load_saved_model(FILES / "two_graphs")
    rt.save_graph(loaded.graph, "~/g.pb")
    loaded.session.save("~/run/m")
    assert sorted(os.listdir(tmp_path)) == ["g.pb", "run"]


def test_allowing_a_folder_under_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with rt.Graph() as graph:
        prefix = rt.placeholder(rt.string, [])
        save = ops.SaveV2(prefix, ["v"], [""], [rt.constant(2)])
    session = rt.Session(graph, allow_paths=["~/run"])
    session.run(save, {prefix: str(tmp_path / "run" / "m")})
    assert rt.CheckpointReader("~/run/m").get_tensor("v") == 2
    with pytest.raises(errors.PermissionDeniedError):  # in a graph, ~ is a plain name
        session.run(save, {prefix: "~/run/m"})


def test_a_folder_whose_name_is_not_utf8(tmp_path):
    folder = shutil.copytree(FILES / "module", tmp_path / os.fsdecode(b"caf\xe9"))
    look_up = rt.load_saved_model(os.fsencode(folder)).signatures["look_up"]
    assert look_up(["bee"])["ids"].tolist() == [1]


@pytest.mark.parametrize("name", ["saved_model.pbtxt", "saved_model.pbtxt.gz", "saved_model.pb.gz"])
def test_a_saved_model_as_text_or_packed(model, tmp_path, name):
    data = (model / "saved_model.pb").read_bytes()
    (model / "saved_model.pb").unlink()
    if "pbtxt" in name:
        from google.protobuf import text_format

        text = text_format.MessageToString(TEXT.SavedModel.FromString(data))
        data = text.replace("\n", "\r\n").encode("utf-16")
    (model / name).write_bytes(gzip.compress(data) if name.endswith("gz") else data)
    check_model(model, tmp_path)
    assert rt.CheckpointReader(model / name).has_tensor("table")


def test_the_fingerprint_stands_for_its_model(model):
    (model / "fingerprint.pb").write_bytes(b"\x08\x07")
    assert "y" in rt.load_graph(model / "fingerprint.pb")


def test_links(model, tmp_path):
    (tmp_path / "current").symlink_to(model)
    (tmp_path / "saved_model.pb").symlink_to(model / "saved_model.pb")
    check_model(tmp_path / "current", tmp_path)
    check_model(tmp_path / "saved_model.pb", tmp_path)
    for number, name in enumerate(["saved_model.pb", SHARD, "variables/variables.index"]):
        (model / name).symlink_to((model / name).rename(tmp_path / f"blob{number}"))
    check_model(model, tmp_path)


def test_the_highest_finished_version_is_used(model, tmp_path):
    versions = tmp_path / "versions"
    for name in ("9", "temp-12", "13.bak"):
        shutil.copytree(FILES / "module", versions / name)
    model.rename(versions / "0010")
    shutil.copytree(FILES / "module" / "variables", versions / "11" / "variables")
    for name in ("14", ".DS_Store", "README"):
        (versions / name).touch()
    (versions / "15").symlink_to("gone")
    check_model(versions, tmp_path)
    (versions / "11" / "saved_model.pb").touch()  # an older one must not be served in its place
    with pytest.raises(errors.InvalidArgumentError, match=r"(?s)empty.*11/saved_model\.pb"):
        rt.load_saved_model(versions)


def test_a_model_one_folder_down_is_pointed_to(model):
    with pytest.raises(errors.NotFoundError, match=r"did you mean .*modèle"):
        rt.load_saved_model(model.parent)


@pytest.mark.parametrize(
    "name", ["", "checkpoint", "model", "model.index", "model.meta", "model.data-00000-of-00001"]
)
def test_any_file_of_a_checkpoint_stands_for_it(tmp_path, name):
    path = shutil.copytree(FILES / "partitioned", tmp_path / "rün [1]") / name
    assert rt.CheckpointReader(path).get_tensor("old_scale") == 3
    assert run.main([str(path), "--feed", "row=1", "--fetch", "y", "-o", f"{tmp_path}/y.npy"]) == 0
    assert np.load(tmp_path / "y.npy").tolist() == [6, 9]
    if name not in ("", "model.meta"):
        with pytest.raises(errors.InvalidArgumentError, match="CheckpointReader"):
            rt.load_graph(path)


def test_a_packed_meta_file_finds_its_weights(tmp_path):
    meta = shutil.copytree(FILES / "partitioned", tmp_path / "run") / "model.meta"
    meta.with_name("model.meta.gz").write_bytes(gzip.compress(meta.read_bytes()))
    assert run.main([f"{meta}.gz", "--feed", "row=1", "--fetch", "y"]) == 0


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b'model_checkpoint_path: "./run/model"',
        rb'model_checkpoint_path: "C:\\Users\\Zo\303\253\\model"' + b"\r\n",
        'model_checkpoint_path: "gs://bucket/model"\r\n'.encode("utf-16"),
    ],
)
def test_a_list_of_checkpoints_from_elsewhere(tmp_path, content):
    folder = shutil.copytree(FILES / "partitioned", tmp_path / "run")
    (folder / "checkpoint").write_bytes(content)
    (folder / "._model.index").touch()
    assert rt.CheckpointReader(folder).get_tensor("old_scale") == 3


def zipped(name):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, "{}")
    return buffer.getvalue()


OTHER_FILES = {
    "empty.*again": b"",
    "Git LFS.*git lfs pull": POINTER,
    "HTML.*raw file": codecs.BOM_UTF8 + PAGE,
    "JSON": b'{"error": "not found"}',
    "TFLite.*converted from": b"\x1c\0\0\0TFL3" + bytes(20),
    "ONNX model": b'ir_version: 8\ngraph { name: "g" }',
    r"HDF5.*model\.export": b"\x89HDF\r\n\x1a\n" + bytes(20),
    r"\.keras.*model\.export": zipped("metadata.json"),
    "PyTorch": zipped("archive/data.pkl"),
    "safetensors": b"\x08\x01" + bytes(6) + b'{"w":{}}',
    "pickle": pickle.dumps({"w": 1}),
    "NumPy": zipped("x.npy"),
    "bzip2.*unpack": bz2.compress(GRAPH.encode()),
    "xz.*unpack": lzma.compress(GRAPH.encode()),
}


@pytest.mark.parametrize("message", OTHER_FILES)
def test_another_kind_of_file_is_named(write, message):
    for read in (rt.load_graph, rt.load_saved_model, rt.CheckpointReader):
        path = write(OTHER_FILES[message])
        with pytest.raises(errors.InvalidArgumentError, match=f"(?s){message}"):
            read(path.rename(path.with_name("weights")))
    with pytest.raises(errors.InvalidArgumentError, match=f"(?s){message}"):
        rt.load_graph(write(gzip.compress(OTHER_FILES[message])))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x08\x08" + delimited(2, b"tool") + delimited(7, b"\x12\x01g"), "ONNX"),
        (b"404: Not Found", "text that begins '404: Not Found'"),
        ("\r\n# nothing yet\r\n".encode("utf-16"), "empty"),
        (POINTER.decode().encode("utf-16"), "Git LFS"),
    ],
)
def test_the_commands_name_it_too(write, capsys, content, message):
    for command in (dump, run):
        assert command.main([str(write(content))]) == 1
        assert message in capsys.readouterr().err


def test_an_unzipped_keras_model_is_named(tmp_path):
    for name in ("config.json", "metadata.json", "model.weights.h5"):
        (tmp_path / name).touch()
    with pytest.raises(errors.InvalidArgumentError, match=r"(?s)\.keras.*model\.export"):
        rt.load_saved_model(tmp_path)


@pytest.mark.parametrize("name", ["saved_model.pb", "variables/variables.index", SHARD])
@pytest.mark.parametrize(
    ("content", "what"),
    [(POINTER, "Git LFS"), (PAGE, "HTML"), (PAGE * 100, "HTML"), (b"", "is empty")],
    ids=["pointer", "page", "long page", "empty"],
)
def test_a_stand_in_for_part_of_a_model_is_named(model, name, content, what):
    (model / name).write_bytes(content)
    with pytest.raises(errors.Error, match=what) as caught:
        rt.load_saved_model(model)
    assert name in str(caught.value)


def test_a_pointer_is_not_read_as_a_vocabulary(tmp_path):
    folder = shutil.copytree(FILES / "module", tmp_path / "model")
    (folder / "assets" / "words.txt").write_bytes(POINTER)
    with pytest.raises(errors.DataLossError, match=r"words\.txt' is a Git LFS pointer"):
        rt.load_saved_model(folder)


def test_a_small_gzip_file_cannot_unpack_without_bound(write, tmp_path):
    with rt.Graph() as graph:
        ops.Identity(np.zeros(1 << 19, np.float32))
    rt.save_graph(graph, tmp_path / "zeros.pb")
    packed = gzip.compress((tmp_path / "zeros.pb").read_bytes())
    assert len(rt.load_graph(write(packed)).operations) == 2
    earlier = rt.limits.configure(tensor_bytes=128 << 20)
    try:
        with pytest.raises(errors.ResourceExhaustedError, match=r"(?s)tensor_bytes.*gunzip"):
            rt.load_graph(write(packed))
    finally:
        rt.limits.configure(**earlier._asdict())


def test_a_cut_gzip_file(write):
    with pytest.raises(errors.DataLossError, match="truncated"):
        rt.load_graph(write(gzip.compress(GRAPH.encode())[:-9]))


def test_text_past_the_largest_message_is_not_cut_short(write, monkeypatch):
    monkeypatch.setattr(wire, "MAX_MESSAGE_BYTES", len(GRAPH.encode()))
    longer = (GRAPH + 'node { name: "last" op: "NoOp" }').encode()
    for content in (longer, gzip.compress(longer)):
        with pytest.raises(errors.ResourceExhaustedError, match="2 GiB"):
            rt.load_graph(write(content))
