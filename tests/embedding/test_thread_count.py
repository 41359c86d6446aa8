import warnings

import pytest

import graphrt as rt
from graphrt import _kernels
from graphrt.runtime import threads
from graphrt.runtime.cgroups import cpu_quota
from tests.embedding.scripts import needs_gnu_openmp, needs_teams, run_script

V2 = "30 25 0:26 {} /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = (
    "35 25 0:31 {0} /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
    "36 25 0:32 {0} /sys/fs/cgroup/cpu,cpuacct rw master:7 - cgroup cgroup rw,cpu,cpuacct\n"
)


def v1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "mounts", "files", "cores"),
    [
        ("0::/", V2.format("/"), {"cpu.max": "200000 100000\n"}, 2),
        ("0::/", V2.format("/"), {"cpu.max": "max 100000\n"}, None),
        ("0::/", V2.format("/"), {"cpu.max": "1000 100000\n"}, 1),
        ("0::/", V2.format("/"), {"cpu.max": "junk"}, None),
        ("0::/", V2.format("/"), {"cpu.max": "5 0"}, None),
        ("0::/a/b", V2.format("/"), {"a/b/cpu.max": "250000 100000", "c/cpu.max": "1 1"}, 3),
        ("0::/a/b", V2.format("/"), {"a/b/cpu.max": "8 1", "a/cpu.max": "4 1"}, 4),
        ("0::/a/b", V2.format("/"), {"a/b/cpu.max": "max 1", "a/cpu.max": "4 1"}, 4),
        ("0::/a b/c:d", V2.format(r"/a\040b"), {"c:d/cpu.max": "5 1"}, 5),
        ("0::/../../a", V2.format("/"), {"cpu.max": "6 1", "a/cpu.max": "1 1"}, 6),
        ("3:cpuset:/x\n2:cpu,cpuacct:/a\n0::/x", V1.format("/"), v1("cpu,cpuacct/a", 300000), 3),
        ("2:cpuacct,cpu:/a/b", V1.format("/"), v1("cpu,cpuacct/a", 150000), 2),
        ("2:cpu,cpuacct:/docker/1f", V1.format("/docker/1f"), v1("cpu,cpuacct", 400000), 4),
        ("2:cpu,cpuacct:/", V1.format("/"), v1("cpu,cpuacct", -1) | v1("cpuset", 1), None),
        (None, None, {"cpu.max": "7 1"}, 7),
        (None, None, v1("cpu", 200000), 2),
        (None, None, {}, None),
    ],
)
def test_cgroup_quotas(tmp_path, groups, mounts, files, cores):
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts, **tree}.items():
        if text is not None:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
    assert cpu_quota(str(tmp_path)) == cores


@pytest.fixture
def large_machine(monkeypatch):
    monkeypatch.setattr(_kernels, "MOST_THREADS", 256)
    monkeypatch.setattr(_kernels, "core_count", lambda: 16)
    monkeypatch.setattr(_kernels, "openmp_threads", lambda: 16)
    monkeypatch.setattr(threads, "cpu_quota", lambda: 12)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    return monkeypatch


@pytest.mark.parametrize(
    ("text", "count"),
    [("3", 3), (" 4, 2", 4), ("64", 12), *((junk, 12) for junk in ["", "0", "-2", "2.5", "many"])],
)
def test_the_default_is_the_least_limit_and_a_given_count_is_kept(large_machine, text, count):
    large_machine.setenv("OMP_NUM_THREADS", text)
    assert rt.Session(rt.Graph()).threads == count
    assert rt.Session(rt.Graph(), threads=20).threads == 20


def test_a_build_without_openmp_warns_once(large_machine):
    large_machine.setattr(_kernels, "MOST_THREADS", 1)
    threads._warn_of_serial_build.cache_clear()
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert rt.Session(rt.Graph(), threads=1).threads == 1 and not caught
        assert [rt.Session(rt.Graph(), threads=n).threads for n in (None, 4)] == [1, 1]
    assert ["without OpenMP" in str(warning.message) for warning in caught] == [True]


@needs_teams
@pytest.mark.parametrize(
    ("environment", "is_parallel"),
    [
        ({"OMP_NUM_THREADS": "1,4"}, False),
        ({"OMP_THREAD_LIMIT": "1"}, False),
        ({"OMP_DYNAMIC": "true"}, True),
        pytest.param({"OMP_NUM_THREADS": "junk"}, True, marks=needs_gnu_openmp),
        ({"OMP_WAIT_POLICY": "active", "GOMP_SPINCOUNT": "infinite"}, True),
        ({"OMP_PROC_BIND": "true", "OMP_WAIT_POLICY": "active"}, True),
    ],
    ids=str,
)
def test_openmps_settings_are_followed_and_idle_threads_sleep(environment, is_parallel):
    answer = run_script(
        """
        def others_sleep():
            others = thread_ids() - {str(os.getpid())}
            states = [Path(f"/proc/self/task/{id}/stat").read_text() for id in others]
            return all(state.rpartition(") ")[2][0] == "S" for state in states)

        assert is_right(parallel_call())
        print(rt.Session(rt.Graph()).threads > 1, len(thread_ids()) > 1)
        call = parallel_call(threads=4)
        assert all(is_right(call, n) for n in range(20))
        time.sleep(0.05)
        assert eventually(others_sleep, seconds=4)  # before they would end
        """,
        **environment,
    )
    assert answer == f"{is_parallel} {is_parallel}"


@needs_teams
def test_affinity_and_threadpoolctl_hold_for_new_and_existing_sessions_and_eager_ops():
    """Each check is made in a child, which has no threads until a run calls for a team."""
    pytest.importorskip("threadpoolctl")
    run_script("""
        import ctypes
        from concurrent.futures import ThreadPoolExecutor
        from threadpoolctl import ThreadpoolController
        limit = ThreadpoolController().limit
        ones = np.ones((200, 200), np.float32)

        def eager():
            return ops.MatMul(ones, ones).numpy().min() == 200

        def starts_threads(work):
            before = thread_ids()
            assert work()
            return bool(thread_ids() - before)

        def is_serial_only_under_limit(work):
            with limit(limits=1):
                assert not starts_threads(work)
            return starts_threads(work)

        default, given = parallel_call(), parallel_call(threads=2)
        with limit(limits=1):
            assert rt.Session(rt.Graph()).threads == 1 and eager()
            assert works_in_child(lambda: starts_threads(lambda: is_right(given)))
        assert rt.Session(rt.Graph()).threads > 1
        jobs = [eager, lambda: is_right(default)]

        def is_serial_on_one_core(work):
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
            time.sleep(0.02)
            return rt.Session(rt.Graph()).threads == 1 and not starts_threads(work)

        def is_limited_in_a_thread(work):
            with ThreadPoolExecutor(1) as pool:
                return pool.submit(is_serial_only_under_limit, work).result()

        def is_serial_in_a_region(work):
            answers, one_at_a_time = [], threading.Lock()

            def member(_):
                with one_at_a_time:
                    answers.append(starts_threads(work))

            region = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(member)
            ctypes.CDLL(rt._kernels.__file__).GOMP_parallel(region, None, 2, 0)
            return answers == [False, False] and is_right(given)

        for job in jobs:
            assert works_in_child(lambda: is_serial_only_under_limit(job))
            assert works_in_child(lambda: is_serial_on_one_core(job))
            assert works_in_child(lambda: is_limited_in_a_thread(job))
            assert works_in_child(lambda: is_serial_in_a_region(job))
    """)


@needs_teams
def test_a_process_that_cannot_start_all_its_threads_goes_on():
    run_script("""
        import resource
        call = parallel_call(threads=200)
        size = int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGE_SIZE")
        resource.setrlimit(resource.RLIMIT_AS, (size + (300 << 20), resource.RLIM_INFINITY))
        assert is_right(call)
        time.sleep(0.1)
        assert is_right(call)
    """)


WIDENING = """
import os
cores = os.sched_getaffinity(0)
os.sched_setaffinity(0, [min(cores)])
import time
import numpy as np
import graphrt as rt
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_limits
from tests.embedding.helpers import *

def default_threads():
    return rt.Session(rt.Graph()).threads

def eager():
    ones = np.ones((200, 200), np.float32)
    return rt.ops.MatMul(ones, ones).numpy().min() == 200

def is_parallel(work):
    before = thread_ids()
    assert work()
    return bool(thread_ids() - before)

assert default_threads() == 1 and not is_parallel(eager)
os.sched_setaffinity(0, cores)
time.sleep(0.02)
"""


@needs_teams
@needs_gnu_openmp
def test_a_mask_that_is_widened_after_import_counts_but_lifts_no_limit():
    pytest.importorskip("threadpoolctl")
    code = """
        def limited_at_once():
            with threadpool_limits(1):
                return default_threads() == 1 and not is_parallel(eager)

        def limited_for_a_while():
            return default_threads() > 1 and limited_at_once() and default_threads() > 1

        assert works_in_child(limited_at_once) and works_in_child(limited_for_a_while)
        assert works_in_child(lambda: is_parallel(eager))
        assert works_in_child(lambda: is_parallel(lambda: is_right(parallel_call())))
        assert ThreadPoolExecutor(1).submit(default_threads).result() > 1
    """
    run_script(code, prelude=WIDENING)
    code = "assert default_threads() == 1 and not is_parallel(eager)"
    run_script(code, prelude=WIDENING, OMP_NUM_THREADS="1")
