"""Checkpoints while others save, or are killed as they do."""

import contextlib
import errno
import itertools
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors
from graphrt.formats.checkpoint import reader, writer
from graphrt.formats.checkpoint.reader import BundleReader, starting_over
from graphrt.formats.checkpoint.writer import Item, merge_bundles, write_bundle
from graphrt.fs import cache, files
from graphrt.fs.drafts import scratch_name
from graphrt.fs.writing import NewFile

WHOLE = ["m.data-00000-of-00001", "m.index"]
SAVER = """
import os, signal, sys, graphrt as rt
prefix, value, repeats, stop_in, signal_name = sys.argv[1:]
if os.environ.get("WITHOUT_NAMELESS_FILES"):
    os.O_TMPFILE = 0
if stop_in:
    def stop(*arguments, go_on=getattr(os, stop_in)):
        setattr(os, stop_in, go_on)
        os.kill(os.getpid(), getattr(signal, signal_name))
        return go_on(*arguments)
    setattr(os, stop_in, stop)
for _ in range(int(repeats)):
    rt.eager.save_variables(prefix, {key: rt.Variable([int(value)] * 99) for key in "ab"})
"""


def save(prefix, value):
    write_bundle(files.as_path(prefix), [Item(key, np.full(99, value)) for key in "ab"])


def value_in(bundle):
    (value,) = {int(number) for key in bundle for number in bundle.read(key)}
    return value


@contextlib.contextmanager
def saver(prefix, value, repeats=1, stop_in="", signal_name=""):
    arguments = map(str, (prefix, value, repeats, stop_in, signal_name))
    with subprocess.Popen([sys.executable, "-c", SAVER, *arguments]) as child:
        try:
            yield child
        finally:
            child.kill()


@pytest.fixture(params=["local", "memory"])
def prefix(request, tmp_path):
    return files.as_path(tmp_path if request.param == "local" else f"memory:/{tmp_path}") / "m"


@pytest.fixture(params=["nameless", "named"])
def drafts(request, monkeypatch):
    if request.param == "named":
        monkeypatch.setattr(os, "O_TMPFILE", 0)
        monkeypatch.setenv("WITHOUT_NAMELESS_FILES", "1")
    return request.param


def test_an_open_checkpoint_outlasts_a_save(prefix):
    save(prefix, 1)
    bundle = BundleReader(prefix)
    save(prefix, 2)
    assert (value_in(bundle), value_in(BundleReader(prefix))) == (1, 2)


def test_so_does_one_of_more_shards_than_descriptors(tmp_path):
    parts = [tmp_path / f"part{number}" for number in range(40)]
    for part in parts:
        write_bundle(part, [Item(part.name, np.array([1]))])
    merge_bundles(parts, tmp_path / "m", files.as_path)
    before = len(os.listdir("/proc/self/fd"))
    bundle = BundleReader(tmp_path / "m")
    assert len(os.listdir("/proc/self/fd")) - before < len(parts)
    save(tmp_path / "m", 2)
    assert value_in(bundle) == 1


def test_a_save_between_opening_the_index_and_the_shard(prefix, monkeypatch):
    save(prefix, 1)

    def count_and_save(index):
        monkeypatch.undo()
        count = reader.shard_count(index)
        save(prefix, 2)
        return count

    monkeypatch.setattr(reader, "shard_count", count_and_save)
    assert value_in(BundleReader(prefix)) == 2


def test_a_large_remote_checkpoint_is_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "shared", cache.BlockCache(block_size=100))
    prefix, news = files.as_path(f"memory:/{tmp_path}/m"), [2]
    save(prefix, 1)
    bundle = BundleReader(prefix)
    save(prefix, 1)
    assert value_in(bundle) == 1  # the same bytes are no change

    @starting_over
    def read():
        opened = BundleReader(prefix)
        first = opened.read("a")[0]
        if news:
            save(prefix, news.pop())
        return first, opened.read("b")[0]

    assert read() == (2, 2)
    with pytest.raises(errors.DataLossError, match="changed after it was opened"):
        bundle.read("b")


def test_an_open_checkpoint_is_judged_by_content(tmp_path):
    save(tmp_path / "m", 1)
    bundle, shard = BundleReader(tmp_path / "m"), tmp_path / WHOLE[0]
    assert bundle.read("a")[0] == 1
    os.utime(shard, (1, 1))
    assert value_in(bundle) == 1
    shard.write_bytes(np.full(198, 2).tobytes())
    os.utime(shard, (1, 1))
    with pytest.raises(errors.DataLossError, match="overwritten"):
        bundle.read("a")


def test_threads_that_save_and_read(prefix):
    save(prefix, 0)
    with ThreadPoolExecutor(3) as pool:
        saves = [pool.submit(save, prefix, value) for value in range(1, 40)]
        while not all(future.done() for future in saves):
            value_in(BundleReader(prefix))
    assert [future.result() for future in saves] and value_in(BundleReader(prefix)) > 0
    assert files.names_in(prefix.parent) == WHOLE


def test_processes_that_save_and_read(tmp_path, drafts):
    save(tmp_path / "m", 0)
    with saver(tmp_path / "m", 1, 60) as first, saver(tmp_path / "m", 2, 60) as second:
        while first.poll() is None or second.poll() is None:
            value_in(BundleReader(tmp_path / "m"))
    assert (first.returncode, second.returncode) == (0, 0)
    assert value_in(BundleReader(tmp_path / "m")) in (1, 2)
    assert files.names_in(tmp_path) == WHOLE


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_what_a_killed_save_leaves_is_cleared(tmp_path, drafts, step):
    users = ["m.0123456789ab.tmp", "m.tmp"]
    for name in users:
        (tmp_path / name).touch()
    with saver(tmp_path / "other", 1, 1, step, "SIGKILL") as child:
        assert child.wait() == -signal.SIGKILL
    assert (files.names_in(tmp_path) == users) == ((drafts, step) == ("nameless", "fsync"))
    save(tmp_path / "m", 2)
    assert files.names_in(tmp_path) == sorted(WHOLE + users)


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_live_writer_is_left_alone(tmp_path, drafts, step):
    with saver(tmp_path / "m", 1, 1, step, "SIGSTOP") as child:
        os.waitpid(child.pid, os.WUNTRACED)
        rt.save_graph(rt.Graph(), tmp_path / "g.pb")
        child.send_signal(signal.SIGCONT)
        assert child.wait() == 0
    assert files.names_in(tmp_path) == ["g.pb", *WHOLE]


def test_so_is_one_in_this_process(tmp_path, drafts):
    with files.replacing(tmp_path / "a") as file:
        file.write(b"a")
        save(tmp_path / "m", 1)
    assert files.names_in(tmp_path) == ["a", *WHOLE]


def test_a_remote_leftover_goes_once_no_upload_can_take_that_long(tmp_path, monkeypatch):
    prefix = files.as_path(f"memory:/{tmp_path}/m")
    rt.fs.new_writable_file(scratch_name(prefix)).close()
    save(prefix, 1)
    assert len(files.names_in(prefix.parent)) == 3
    monkeypatch.setattr("graphrt.fs.drafts._LONGEST_UPLOAD_SECONDS", -1)
    save(prefix, 1)
    assert files.names_in(prefix.parent) == WHOLE


@pytest.mark.parametrize("failing", range(2))
def test_a_failed_save_leaves_no_folder(prefix, monkeypatch, drafts, failing):
    files.make_folder(prefix.parent / "kept")
    calls, put_at = itertools.count(), NewFile.put_at

    def put_or_fail(*arguments):
        if next(calls) == failing:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        put_at(*arguments)

    monkeypatch.setattr(NewFile, "put_at", put_or_fail)
    with pytest.raises(errors.ResourceExhaustedError):
        save(prefix.parent / "kept" / "a" / "b" / "m", 1)
    assert files.names_in(prefix.parent / "kept") == []


def test_an_old_checkpoint_that_cannot_be_looked_at_is_not_overwritten(prefix, monkeypatch):
    def refuse(_):
        raise errors.UnavailableError("the store is busy.", "wait.")

    save(prefix, 1)
    monkeypatch.setattr(writer, "shard_count", refuse)
    with pytest.raises(errors.UnavailableError):
        save(prefix, 2)
    assert value_in(BundleReader(prefix)) == 1
