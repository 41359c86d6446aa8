import os
import threading
import time

import pytest

from graphrt import errors, fs
from graphrt.fs import environment


def test_the_clock_has_three_units(monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: 12_345_678_999)
    assert (fs.now_nanos(), fs.now_micros(), fs.now_seconds()) == (12_345_678_999, 12_345_678, 12)


def test_a_stack_size_is_for_one_thread(monkeypatch):
    sizes, names, real = [], [], threading.stack_size
    monkeypatch.setattr(threading, "stack_size", lambda size: sizes.append(size) or real(size))
    work = lambda: names.append(threading.current_thread().name)  # noqa: E731
    fs.start_thread(work, "reader", stack_size=1 << 20).join()
    assert (names, sizes) == (["reader"], [1 << 20, 0])
    with pytest.raises(errors.InvalidArgumentError, match="stack_size"):
        fs.start_thread(work, stack_size=10)


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs Linux")
def test_a_numa_node_is_a_hint(tmp_path, monkeypatch):
    cores, seen = os.sched_getaffinity(0), []
    (tmp_path / "node0").mkdir()
    (tmp_path / "node0" / "cpulist").write_text(f"{min(cores)},9000-9003\n")
    monkeypatch.setattr(environment, "_NUMA_NODES", tmp_path)
    for node in (0, 7):
        fs.start_thread(lambda: seen.append(os.sched_getaffinity(0)), numa_node=node).join()
    assert (seen, os.sched_getaffinity(0)) == ([{min(cores)}, cores], cores)
