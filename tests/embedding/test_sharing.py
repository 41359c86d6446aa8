import gc
import os
import shutil
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from tests.embedding.helpers import is_right, parallel_graph
from tests.embedding.scripts import ROOT, needs_teams, on_linux, run_script


@on_linux
def test_eight_threads_get_right_answers_and_keep_nothing():
    """A leak of one Python object or 64 bytes in each run would show."""
    growth = run_script("""
        import ctypes, gc
        from tests.embedding.mixed_load import MixedLoad

        def held():
            load.replace_plans()
            gc.collect()
            ctypes.CDLL(None).malloc_trim(0)  # what malloc keeps free depends on timing
            return np.array([sys.getallocatedblocks(), resident_bytes()])

        load = MixedLoad()
        load.run(36_000)
        before = held()
        load.run(64_000, first=36_000)
        print(*(held() - before))
    """)
    blocks, resident = map(int, growth.split())
    assert blocks < 2000
    assert resident < 64 * 64_000


@on_linux
def test_dropped_sessions_leave_no_threads_or_files(tmp_path):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None, 1024], name="x")
        ops.MatMul(x, np.eye(1024, 1100, dtype=np.float32), name="y")
    rt.save_graph(graph, path := tmp_path / "large.pb")
    run_script(f"""
        import gc

        def held_after(uses):
            for _ in range(uses):
                session = rt.Session(rt.load_graph({str(path)!r}), threads=2)
                assert session.run("y:0", {{"x:0": np.ones((8, 1024))}}).sum() == 8 * 1024
            del session
            gc.collect()
            return np.array([len(os.listdir(f"/proc/self/{{kind}}")) for kind in ("task", "fd")])

        before = held_after(1)
        assert (held_after(10) <= before).all()
    """)


def test_threads_may_each_be_the_first_to_use_a_part():
    """Most of graphrt is imported on first use, which each child has still to do."""
    run_script("""
        import random
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(1e-4)
        jobs = [
            lambda: is_right(parallel_call()),
            lambda: is_right(parallel_call(optimize=False)),
            lambda: (rt.constant(2.0) * 2).numpy() == 4,
            lambda: rt.function(lambda x: x * x)(np.float32(2)).numpy() == 4,
            lambda: rt.optimizers.default_pipeline(),
            lambda: rt.GradientTape() and rt.Accelerator,
            lambda: rt.eager.Executor(),
            lambda: rt.TensorSpec([], rt.float32),
        ]

        def all_work():
            with ThreadPoolExecutor(len(jobs)) as pool:
                return all(result is not False for result in pool.map(lambda job: job(), jobs))

        for seed in range(3):
            random.Random(seed).shuffle(jobs)
            assert works_in_child(all_work)
    """)


def test_a_dropped_session_frees_its_plans_without_a_collection():
    session = rt.Session(parallel_graph())
    session.run("y:0", {"x:0": np.ones((1, 64))})
    plan = weakref.ref(session.plan("y:0", ["x:0"]))
    call = session.make_callable("y:0", ["x:0"])
    gc.disable()
    try:
        del session
        assert is_right(call)
        del call
        assert plan() is None
    finally:
        gc.enable()


def test_an_assignment_is_seen_by_every_later_run():
    with rt.Graph() as graph:
        value = rt.placeholder(rt.int32, [])
        version = rt.Variable(0)
        update, read = version.assign(value, read_value=False), version + 0
    done = [0]

    def keep_reading(call):
        while (least := done[0]) < 6:
            assert call() >= least

    for _ in range(10):  # only the first few assignments meet a folded variable
        session, done[0] = rt.Session(graph), 0
        session.run(version.initializer)
        with ThreadPoolExecutor(3) as pool:
            readers = [pool.submit(keep_reading, session.make_callable(read)) for _ in range(3)]
            for number in range(1, 7):
                session.run(update, {value: number})
                done[0] = number
        assert [reader.result() for reader in readers] == [None] * 3


@needs_teams
def test_callers_share_one_pool_through_forks_and_timeouts():
    run_script("""
        from tests.embedding.pool_stress import stress
        stress(callers=8, rounds=12)
    """)


@pytest.mark.parametrize("binding", ["false", "true"])
def test_teams_run_each_task_once_and_end_when_unused(tmp_path, binding):
    source, program = Path(__file__).with_name("team_stress.c"), tmp_path / "stress"
    command = ["cc", "-O1", "-fopenmp", f"-I{ROOT}/graphrt/kernels", source, "-o", program]
    probe = ["cc", "-fopenmp", "-xc", "-", "-o", program]
    empty = b"#include <omp.h>\nint main(void) { return omp_get_max_threads(); }"
    can_build = sys.platform == "linux" and shutil.which("cc")
    if not can_build or subprocess.run(probe, input=empty, capture_output=True).returncode:
        pytest.skip("needs Linux, and a C compiler with OpenMP")
    subprocess.run(command, check=True)
    subprocess.run([program], check=True, timeout=100, env=os.environ | {"OMP_PROC_BIND": binding})
