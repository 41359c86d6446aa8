import numpy as np

import graphrt as rt
from graphrt import ops
from tests.embedding.scripts import needs_teams, run_script


def test_parent_children_and_pools_work_after_parallel_work(tmp_path):
    with rt.Graph() as graph:  # large enough for its weights to stay in the file
        index = rt.placeholder(rt.int32, [], name="index")
        for number in range(4):
            weights = np.arange(300_000, dtype=np.float32) + number
            ops.GatherV2(weights, index, 0, name=f"part{number}")
    rt.save_graph(graph, tmp_path / "large.pb")
    run_script(f"""
        import multiprocessing
        call, stored = parallel_call(threads=3), rt.load_graph({str(tmp_path / "large.pb")!r})
        assert is_right(call)

        def works_around_a_fork():
            return is_right(call, 2) and works_in_child(lambda: is_right(call)) and is_right(call)

        assert works_in_child(works_around_a_fork)

        def work(n):
            found = rt.Session(stored).run(f"part{{n % 4}}:0", {{"index:0": n}})
            return found == n + n % 4 and is_right(call, n)

        with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=4) as pool:
            results = pool.map_async(work, range(12), 1)
            assert all(map(work, range(12))) and all(results.get(60))
    """)


@needs_teams
def test_a_child_has_threads_even_if_openmp_was_used_before_the_fork():
    run_script("""
        import ctypes
        openmp = ctypes.CDLL(rt._kernels.__file__)  # and what it links to
        region = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
        openmp.GOMP_parallel(region, None, 3, 0)
        call = parallel_call(threads=3)

        def has_followers():
            return is_right(call) and eventually(lambda: len(thread_ids()) >= 3) and is_right(call)

        assert is_right(call) and works_in_child(has_followers) and is_right(call)
    """)


def test_a_fork_among_busy_threads_gets_whole_variables_and_free_locks():
    run_script("""
        import itertools
        from tests.embedding.mixed_load import MixedLoad
        with rt.Graph() as graph:
            large = rt.Variable(np.zeros(500_000, np.float32))
            half = rt.Variable(np.zeros(50_000, np.float16))
            steps = [
                ops.ResourceApplyGradientDescent(large.handle, 1.0, np.ones(500_000, np.float32)),
                large.assign_add(np.ones(500_000), read_value=False),
                half.assign_add(np.ones(50_000), read_value=False),
            ]
        session, load, is_done = rt.Session(graph), MixedLoad(), threading.Event()
        session.run([large.initializer, half.initializer])

        def keep(work):
            for turn in itertools.takewhile(lambda _: not is_done.is_set(), itertools.count()):
                work(turn)

        def is_whole():
            session.run(steps)
            load.session.run(load.multiples[::-9], {load.n: 1})
            return np.ptp(session.run(large)) == 0 and is_right(parallel_call())

        jobs = [lambda _, step=step: session.run(step) for step in steps]
        jobs.append(lambda turn: load._rare(turn % 4, turn))
        threads = [threading.Thread(target=keep, args=[job], daemon=True) for job in jobs]
        for thread in threads:
            thread.start()
        assert all(works_in_child(is_whole) for _ in range(8))
        is_done.set()
        for thread in threads:
            thread.join()
        assert is_whole()
    """)


def test_a_fork_while_another_thread_plans_or_traces():
    run_script("""
        from graphrt.optimizers import Pass
        parent = os.getpid()
        arrived, may_go_on = threading.Semaphore(0), threading.Event()

        def dawdle():
            if os.getpid() == parent:
                arrived.release()
                may_go_on.wait()

        class Slow(Pass):
            def run(self, item):
                dawdle()
                return False

        @rt.function
        def doubled(x):
            dawdle()
            return 2 * x

        session = rt.Session(parallel_graph(), optimize=[Slow()])
        jobs = [
            lambda: is_right(session.make_callable("y:0", ["x:0"])),
            lambda: doubled(rt.constant(2)).numpy() == 4,
        ]
        results = []
        threads = [threading.Thread(target=lambda j=j: results.append(j())) for j in jobs]
        for thread in threads:
            thread.start()
            arrived.acquire()
        is_good = works_in_child(lambda: all(job() for job in jobs))
        may_go_on.set()
        for thread in threads:
            thread.join()
        assert is_good and results == [True, True]
    """)


def test_a_fork_waits_for_an_import_that_graphrt_has_begun():
    run_script("""
        class SlowFinder:
            def find_spec(self, name, *_):
                if name == "graphrt.lowering" and not arrived.is_set():
                    arrived.set()
                    self.real = __import__("importlib.util").util.find_spec(name)
                    execute = self.real.loader.exec_module
                    self.real.loader.exec_module = lambda module: (time.sleep(0.2), execute(module))
                    return self.real

        arrived = threading.Event()
        sys.meta_path.insert(0, SlowFinder())
        threading.Thread(target=parallel_call).start()
        assert arrived.wait(60) and works_in_child(lambda: is_right(parallel_call()))
    """)


def test_a_child_draws_its_own_numbers_unless_they_are_seeded():
    run_script("""
        with rt.Graph() as graph:
            draws = [ops.RandomUniform([8], dtype=rt.float32, seed=seed) for seed in (0, 7)]
        call = rt.Session(graph).make_callable(draws)
        call()
        source, sink = os.pipe()
        assert works_in_child(lambda: os.write(sink, np.array(call()).tobytes()))
        theirs = np.frombuffer(os.read(source, 64), np.float32).reshape(2, 8)
        assert (theirs == call()).all(axis=1).tolist() == [False, True]
    """)


def test_a_run_may_fork_and_go_on_in_both_processes():
    run_script("""
        import signal
        children = []
        with rt.Graph() as graph:
            x, done = rt.placeholder(rt.float32, [300, 300]), rt.Variable(False)
            (y,) = rt.while_loop(lambda v: ~done, lambda v: [v @ np.eye(300, dtype="f4")], [x])
            finish = done.assign(True)
        session = rt.Session(graph, threads=2)
        session.run(done.initializer)
        call = session.make_callable(y, [x])
        signal.signal(signal.SIGALRM, lambda *_: (children.append(os.fork()), session.run(finish)))
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        assert call(np.ones((300, 300))).min() == 1 and is_right(parallel_call(threads=2))
        assert children == [0] or os.waitpid(children[0], 0)[1] == 0
    """)


def test_an_executors_ops_are_finished_or_else_aborted_in_the_child():
    run_script("""
        from graphrt import forking
        executor, x = rt.eager.Executor(asynchronous=True), rt.constant(2)

        def is_aborted():
            try:
                late.numpy()
            except rt.errors.AbortedError:
                with executor:
                    return (x + x).numpy() == 4

        executor.__enter__()
        executor._submit(lambda: (time.sleep(0.1), [])[1])
        early = x * x
        assert works_in_child(lambda: early.numpy() == 4 and (early * x).numpy() == 8)
        may_go_on, forking.PATIENCE_SECONDS = threading.Event(), 0.05
        executor._submit(lambda: (may_go_on.wait(), [])[1])
        late = x * x
        is_good = works_in_child(is_aborted)
        may_go_on.set()
        assert is_good and late.numpy() == 4
    """)


def test_the_interpreter_exits_while_daemon_threads_run():
    """The process outlasts Python, as when another library is slow to unload."""
    run_script("""
        import ctypes
        with rt.Graph() as graph:
            x, text = rt.placeholder(rt.float32, [200, 200]), rt.placeholder(rt.string)
            ends = [
                rt.while_loop(lambda v: v[0, 0] > 0.0, lambda v: [ops.Tanh(v @ v)], [x]),
                rt.while_loop(lambda v: v > 0.0, lambda v: [v * v], [x[0, 0]]),
                rt.while_loop(lambda t: ops.Equal(t, "a"), lambda t: [t + ""], [text]),
            ]
        session = rt.Session(graph, threads=2)
        for end in ends:
            call = session.make_callable(end, [x, text])
            threading.Thread(target=call, args=[np.ones((200, 200)), "a"], daemon=True).start()
        time.sleep(0.1)
        libc = ctypes.CDLL(None)
        libc.__cxa_atexit(libc.usleep, ctypes.c_void_p(200_000), None)
    """)


def test_a_thread_may_plan_after_the_main_one_has_ended():
    answer = run_script("""
        with rt.Graph() as graph:
            x = y = rt.placeholder(rt.float32, [1, 400])
            for scale in (2, 0.5, 4, 0.25, 8, 0.125, 16, 0.0625):
                y = ops.Relu(y @ (scale * np.eye(400, dtype=np.float32)))

        def later():
            threading.main_thread().join()
            print(rt.Session(graph, threads=2).run(y, {x: np.ones((1, 400))}).sum())

        threading.Thread(target=later).start()
    """)
    assert answer == "400.0"


def test_a_child_does_not_give_way_to_a_thread_that_waited_in_the_parent():
    run_script("""
        import resource
        with rt.Graph() as graph:
            count = rt.Variable(0)
            step = count.assign_add(1)
        session = rt.Session(graph)
        session.run(count.initializer)
        call, (variable,) = session.make_callable(step, []), session.context.resources.values()

        def wait_for_it():
            with variable.lock:
                pass

        def never_sleeps():
            before = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
            counts = [call() for _ in range(1000)]
            sleeps = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw - before
            return counts[-1] == 1000 and sleeps < 500

        with variable.lock:
            threading.Thread(target=wait_for_it).start()
            time.sleep(0.1)
            assert works_in_child(never_sleeps)
    """)
