"""Plans give back the memory that their runs no longer need."""

from tests.embedding.scripts import PRELUDE, on_linux, run_script

# A large run needs about 80 MiB.
BURSTS = """
from graphrt._kernels import held_bytes, sweep

ALLOWANCE, PATIENCE = 32 << 20, 3
small, large = np.ones((1, 4), np.float32), np.ones((20_000, 4), np.float32)

def widen(x):
    return ops.Sum(ops.Cumsum(ops.Tile(x, [1, 256]), 1), [0, 1])

def new_call():
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None, 4])
        y = widen(x)
    return rt.Session(graph, threads=1).make_callable(y, [x])

def burst(call):
    def work():
        for _ in range(3):
            barrier.wait()
            call(large)

    barrier = threading.Barrier(3)
    threads = [threading.Thread(target=work) for _ in range(3)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert held_bytes() > 2 * ALLOWANCE
"""


def run_bursts(code):
    run_script(code, prelude=PRELUDE + BURSTS)


def test_small_runs_do_not_keep_a_bursts_memory():
    run_bursts("""
        burst(call := new_call())
        for _ in range(PATIENCE):
            assert call(small) == 1024 * 1025 / 2
            sweep()
        assert held_bytes() < 1 << 20 and call(small) == 1024 * 1025 / 2
    """)


def test_a_frame_that_is_never_idle_at_a_sweep_shrinks_too():
    run_bursts("""
        import signal
        with rt.Graph() as graph:
            x, done = rt.placeholder(rt.float32, [None, 4]), rt.Variable(True)
            (y,) = rt.while_loop(lambda total: ~done, lambda total: [total + 1.0], [widen(x)])
            start, finish = done.assign(False), done.assign(True)
        session = rt.Session(graph, threads=1)
        session.run(done.initializer)
        session.run(y, {x: large})
        session.run(start)
        sweeps = lambda *_: (sweep(), sweep(), sweep(), session.run(finish))
        signal.signal(signal.SIGVTALRM, sweeps)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
        session.run(y, {x: small})
        assert held_bytes() < 1 << 20
    """)


@on_linux
def test_an_idle_process_frees_its_arenas_and_then_its_sweeper_ends():
    run_bursts("""
        threads = thread_ids()
        burst(call := new_call())
        assert eventually(lambda: held_bytes() <= ALLOWANCE and thread_ids() == threads)
    """)


def test_traced_functions_give_their_memory_back():
    run_bursts("""
        function = rt.function(widen)
        burst(lambda x: function(rt.constant(x)))
        for _ in range(PATIENCE):
            sweep()
        assert held_bytes() <= ALLOWANCE
    """)


def test_alternating_sizes_keep_their_arena():
    run_bursts("""
        call = new_call()
        call(large)
        held = held_bytes()
        for _ in range(2 * PATIENCE):
            call(large), call(small)
            sweep()
            assert held_bytes() == held > ALLOWANCE
    """)


def test_a_modest_plan_stays_warm_however_seldom_it_runs():
    run_bursts("""
        modest, other = new_call(), new_call()
        modest(large[:2000])
        held = held_bytes()
        other(large)
        for _ in range(2 * PATIENCE):
            sweep()
        assert held_bytes() == held > 1 << 20
    """)


def test_a_forked_child_drops_idle_arenas_and_sweeps_its_own():
    run_bursts("""
        burst(call := new_call())

        def work():
            assert held_bytes() <= ALLOWANCE
            burst(call)
            return eventually(lambda: held_bytes() <= ALLOWANCE)

        assert works_in_child(work)
    """)
