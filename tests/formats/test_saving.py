"""A save that cannot be finished says why, and leaves the folder as it was."""

import contextlib
import errno
import itertools
import os
import resource

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.cli import dump, run
from graphrt.formats.protobuf import wire
from graphrt.ir.values import LazyArray


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def unread(size):
    return LazyArray(np.uint8, (size,), pytest.fail)


@pytest.mark.parametrize("name", ["g.pb", "g.pbtxt"])
@pytest.mark.parametrize(
    "values",
    [
        [unread(2**31 - 8)],
        [unread(2**26)] * 33,
        [[unread(2**30)] * 2],
        [np.array([bytes(2**20)] * 2**11, object)],
    ],
    ids=["one", "many", "listed", "strings"],
)
def test_a_graph_over_2_gib_is_refused_before_a_weight_is_read(tmp_path, name, values):
    graph = rt.Graph()
    for number, value in enumerate(values):
        graph.add("Holder", (), {"value": value}, name=f"n{number}", check=False)
    (tmp_path / name).write_bytes(b"old")
    with pytest.raises(errors.ResourceExhaustedError, match=r"(?s)2 GiB.*variables.*Session\.save"):
        rt.save_graph(graph, tmp_path / name)
    assert contents(tmp_path) == {name: b"old"}


def test_a_graph_that_is_too_large_only_as_text(tmp_path):
    graph = rt.Graph()
    graph.add_constant(np.broadcast_to(np.arange(2, dtype=np.float32), (2**27, 2)))
    with pytest.raises(errors.ResourceExhaustedError, match=r"(?s)as text.*in binary"):
        rt.save_graph(graph, tmp_path / "g.pbtxt")
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("name", ["g.pb", "g.pbtxt"])
def test_a_graph_that_is_too_large_by_its_nodes(tmp_path, monkeypatch, name):
    monkeypatch.setattr(wire, "MAX_MESSAGE_BYTES", 100_000)
    graph = rt.Graph()
    for number in range(101):
        graph.add("NoOp", name=f"{number:01000}")
    with pytest.raises(errors.ResourceExhaustedError, match="2 GiB"):
        rt.save_graph(graph, tmp_path / name)
    assert contents(tmp_path) == {}


def savers(size, model):
    """Every way to write files, each into the current folder. They differ by `size`."""
    weights = np.arange(size, dtype=np.float32)
    with rt.Graph() as graph:
        variable = rt.Variable(weights, name="v")
        ops.Neg(weights, name="y")
        save_op = ops.SaveV2("m", ["v"], [""], [variable.read_value()])
    session = rt.Session(graph, allow_paths=["."])
    session.run(variable.initializer)
    rt.save_graph(graph, model)

    def command(main, *arguments):
        return lambda: main([str(model), "--fetch", "y", *arguments])

    return {
        "save_graph": lambda: rt.save_graph(graph, "m.pb"),
        "save_graph as text": lambda: rt.save_graph(graph, "m.pbtxt"),
        "Session.save": lambda: session.save("m"),
        "SaveV2": lambda: session.run(save_op),
        "save_variables": lambda: rt.eager.save_variables("m", [rt.Variable(weights, name="v")]),
        "graph-dump": command(dump.main, "-o", "m.pb"),
        "graph-run to npy": command(run.main, "-o", "m.npy"),
        "graph-run to npz": command(run.main, "-o", "m.npz"),
    }


@contextlib.contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextlib.contextmanager
def full_after(file_count):
    """A disk that, as many do, reports that it is full only when a file is synced."""
    synced = itertools.count()

    def sync(_):
        if next(synced) >= file_count:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", sync)
        yield


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "out").mkdir()
    monkeypatch.chdir(tmp_path / "out")
    monkeypatch.setenv("GRAPHRT_TRACEBACK", "1")  # the commands then raise, as the others do
    return tmp_path / "out"


@pytest.mark.parametrize("has_old", [False, True])
def test_a_full_disk_changes_nothing(folder, has_old):
    old, new = (savers(size, folder.parent / f"{size}.pb") for size in (2, 5000))
    for way, save in new.items():
        if has_old:
            old[way]()
        before = contents(folder)
        disks = [*map(files_limited_to, (0, 100, 19_999)), full_after(0)]
        if way in ("Session.save", "SaveV2", "save_variables"):  # a shard, then one index or two
            disks += [full_after(1), full_after(1 + has_old)]
        for disk in disks:
            with pytest.raises(errors.ResourceExhaustedError, match="cannot write") as caught, disk:
                save()
            assert contents(folder) == before, way
            assert ".tmp" not in str(caught.value)
        save()
        assert contents(folder) != before
        for path in folder.iterdir():
            path.unlink()


@pytest.mark.parametrize("has_old", [False, True])
def test_a_checkpoint_whose_index_cannot_be_named_leaves_no_shard(folder, monkeypatch, has_old):
    old, new = (savers(size, folder.parent / "g.pb")["Session.save"] for size in (2, 3))
    if has_old:
        old()
    before, replace = contents(folder), os.replace

    def replace_all_but_index(source, target):
        if target.suffix == ".index":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_all_but_index)
    with pytest.raises(errors.ResourceExhaustedError, match="free some space"):
        new()
    assert contents(folder) == before
