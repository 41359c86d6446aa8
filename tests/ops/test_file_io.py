import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.formats.checkpoint.writer import Item, write_bundle


@pytest.fixture
def folder(tmp_path):
    """The allowed one. It has a link to a secret beside it."""
    for name in "allowed", "other":
        (tmp_path / name).mkdir()
    (tmp_path / "other/secret").write_text("secret")
    (tmp_path / "allowed/link").symlink_to(tmp_path / "other")
    return tmp_path / "allowed"


@pytest.fixture
def run(folder):
    with rt.Graph() as graph:
        yield rt.Session(graph, allow_paths=[folder]).run


def test_files_are_written_listed_and_read(folder, run):
    path, name = f"{folder}/new/a.bin", rt.placeholder(rt.string)
    read = ops.ReadFile(name)
    for number in 1, 2:
        content = np.int16([number, 0]).tobytes()
        run(ops.WriteFile(path, np.array(content, object)))
        assert run(read, {name: path}) == content
    assert run(ops.MatchingFiles([f"{folder}/*/*", f"{folder}/none/*"])).tolist() == [path.encode()]
    assert run(ops.ImmutableConst(rt.int16, [2], path)).tolist() == [2, 0]
    with pytest.raises(errors.DataLossError):
        run(ops.ImmutableConst(rt.int16, [3], path))
    with pytest.raises(errors.NotFoundError):
        run(read, {name: f"{folder}/none"})


@pytest.mark.parametrize("way", ["{}/../other", "{}/link", "file://{}/link", "memory://other"])
def test_a_fed_path_reaches_nothing_else(folder, run, way):
    name, path = rt.placeholder(rt.string), f"{way.format(folder)}/secret"
    for fetch in ops.ReadFile(name), ops.WriteFile(name, "x"), ops.MatchingFiles(name):
        with pytest.raises(errors.PermissionDeniedError):
            run(fetch, {name: path})
    with pytest.raises(errors.PermissionDeniedError):
        run(ops.DecodeProtoV2("", "M", [], [], descriptor_source=path)[0])
    assert (folder / "link/secret").read_text() == "secret"


def test_a_pattern_tells_nothing_of_other_folders(folder, run):
    (folder / "inner").mkdir()
    for pattern in "*/../../o*/../allowed", "*/../../other/*", "l*/s*", "l*/secret":
        assert run(ops.MatchingFiles(f"{folder}/{pattern}")).tolist() == []


def test_a_matrix_is_remapped_to_a_new_vocabulary(folder, run):
    (folder / "old").write_text("a\nb\nc\n")
    (folder / "new").write_text("x\nc\nd\na")
    write_bundle(folder / "net", [Item("w", np.float32([[1, 2], [3, 4], [5, 6]]))])
    rows, count = ops.GenerateVocabRemapping(f"{folder}/new", f"{folder}/old", 1, 3)
    matrix = ops.LoadAndRemapMatrix(f"{folder}/net", "w", rows, np.int64([]), [8.0, 9], 3, 2)
    assert (run(count), run(matrix).tolist()) == (2, [[5, 6], [8, 9], [1, 2]])
