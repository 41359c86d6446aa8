"""A graph whose weights stay in its file gives its own weights or an error, and holds little."""

import gc
import os
import pickle

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.formats.graphdef import large_tensors
from graphrt.fs import digests
from graphrt.fs.files import OpenFile
from graphrt.ir.values import LazyArray

WEIGHTS = np.arange(50_000.0)


def model(weights):
    with rt.Graph() as graph:
        negated = ops.Neg(rt.constant(weights, name="weights"), name="y")
    graph.add_function(rt.GraphToFunction(graph, "negated", [], [negated]))
    return rt.GraphToGraphDef(graph)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(large_tensors, "LARGE_FILE_BYTES", 1000)
    (tmp_path / "large.pb").write_bytes(model(WEIGHTS))
    return tmp_path / "large.pb"


def test_a_middling_file_is_read_at_once(tmp_path):
    weights = np.arange(100_000, dtype=np.float32)
    (tmp_path / "middling.pb").write_bytes(model(weights))
    value = rt.load_graph(tmp_path / "middling.pb").operation("weights").attrs["value"]
    assert type(value) is np.ndarray
    assert not value.flags.writeable
    np.testing.assert_array_equal(value, weights)


def overwrite(path, data):
    """As `cp -p` does."""
    before = path.stat()
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


HARMLESS = {
    "touched": lambda path: os.utime(path, (1, 1)),
    "made unreadable": lambda path: path.chmod(0),
    "linked": lambda path: os.link(path, path.with_name("link")),
    "renamed": lambda path: path.rename(path.with_name("other")),
    "deleted": lambda path: path.unlink(),
    "replaced": lambda path: rt.save_graph(rt.Graph(), path),
    "written again": lambda path: path.write_bytes(path.read_bytes()),
}


@pytest.mark.parametrize("change", HARMLESS)
def test_large_constants_stay_in_the_file_and_outlast_its_name(path, change):
    graph = rt.load_graph(path)
    HARMLESS[change](path)
    for body in (graph, graph.functions["negated"].graph):
        weights = body.operation("weights").attrs["value"]
        assert isinstance(weights, LazyArray)
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(weights)), WEIGHTS)
    assert rt.GraphToGraphDef(graph) == model(WEIGHTS)


@pytest.mark.parametrize("is_renamed", [False, True])
@pytest.mark.parametrize("size", [None, 100_000, 0])
def test_a_file_changed_in_place_is_not_misread(path, is_renamed, size):
    weights = rt.load_graph(path).operation("weights").attrs["value"]
    if is_renamed:
        path = path.rename(path.with_name("other"))
    overwrite(path, model(WEIGHTS + 1)[:size])
    with pytest.raises(errors.DataLossError, match="changed after it was opened"):
        np.asarray(weights)


@pytest.mark.parametrize("step", [0, 1])
def test_a_file_written_during_its_load_is_judged_by_content(path, monkeypatch, step):
    digest = OpenFile.digests

    def digest_and_write(*arguments):
        found = digest(*arguments)
        path.write_bytes(model(WEIGHTS + step))
        os.utime(path, (1, 1))
        return found

    monkeypatch.setattr(OpenFile, "digests", digest_and_write)
    if step:
        with pytest.raises(errors.DataLossError, match="changed after it was opened"):
            rt.load_graph(path)
    else:
        assert rt.Session(rt.load_graph(path)).run("y:0")[1] == -1


@pytest.mark.parametrize("size", [1, 63, 64, 200, 2**18, 2**20 + 70])
def test_a_digest_tells_any_flipped_bit_and_any_length(tmp_path, size):
    data = bytearray(size)
    found = [digests.of_bytes(data), digests.of_bytes(data + b"\0")]
    for position in {*range(min(size, 130)), *range(size)[-130:], size // 2}:
        data[position] = 1 << position % 8
        found.append(digests.of_bytes(data))
        data[position] = 0
    assert len(set(found)) == len(found)
    data = np.random.default_rng(0).bytes(size)
    (tmp_path / "file").write_bytes(b"abc" + data)
    expected = digests.of_bytes(data[2**20 :], digests.of_bytes(data[: 2**20]))
    assert OpenFile(tmp_path / "file").digests([(3, 3 + size)]) == [expected]
    assert digests.of_bytes(data) == expected


def test_a_truncated_large_file(path):
    os.truncate(path, 50_000)
    with pytest.raises(errors.DataLossError, match="truncated"):
        rt.load_graph(path)


def test_a_graph_holds_no_descriptor_and_lets_go_of_its_file(path):
    session = rt.Session(rt.load_graph(path))
    assert session.run("y:0")[1] == -1
    assert str(path) not in [os.path.realpath(e.path) for e in os.scandir("/proc/self/fd")]
    del session
    gc.collect()
    with open("/proc/self/maps") as maps:
        assert str(path) not in maps.read()
