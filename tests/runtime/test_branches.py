"""Independent branches run side by side, with the answers and errors of one step at a time."""

import functools
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphrt as rt
from graphrt import _kernels, errors, ops
from graphrt._kernels import TOTALS
from graphrt.runtime.plan import branches, fork_join
from graphrt.runtime.plan.branches import LEADER, Unit, find_stretches

pytestmark = pytest.mark.skipif(_kernels.MOST_THREADS == 1, reason="needs a team")

WIDTH = 128


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32) / 8


def dense(x, seed):
    return ops.Tanh(ops.MatMul(x, normal(WIDTH, WIDTH, seed=seed)))


def tower(x, seed, depth=3):
    return functools.reduce(dense, range(depth * seed, depth * (seed + 1)), x)


def loop(x, seed, count):
    return rt.while_loop(lambda i, _: i < count, lambda i, x: [i + 1, dense(x, seed)], [0, x])[1]


def callable_of(build, *others, threads=2):
    with rt.Graph() as graph:
        feeds = [rt.placeholder(rt.float32, [None, WIDTH]), *(rt.placeholder(*o) for o in others)]
        results = build(*feeds)
    return rt.Session(graph, threads=threads).make_callable(results, feeds)


def forks(call, *values, runs=400):
    """Whether it comes to, with the same bits as at first."""
    expected, before = call(*values), TOTALS.read("branches")
    for _ in range(runs):
        np.testing.assert_equal(call(*values), expected)
        if TOTALS.read("branches") > before + 20:
            return True
    return False


def joined_towers(x, count=4):
    stem = dense(x, 99)
    return dense(ops.Maximum(*ops.Split(0, ops.ConcatV2(tops(stem, count), 0), 2)), 98)


def tops(x, count=4):
    return [tower(x, seed) for seed in range(count)]


def layer_by_layer(x):
    rows = [x] * 4
    for layer in range(3):
        rows = [dense(row, 4 * layer + n) for n, row in enumerate(rows)]
    return rows


def in_a_loop(x):
    def step(i, x):
        return i + 1, ops.AddN(tops(x))

    return rt.while_loop(lambda i, _: i < 3, step, [0, x])[1]


@pytest.mark.parametrize(
    "build",
    [
        joined_towers,
        tops,
        layer_by_layer,
        in_a_loop,
        lambda x: sum((tower(x, seed) for seed in range(1, 6)), tower(x, 0)),
        lambda x: loop(x, 0, 9) + loop(x, 1, 9),
        lambda x: rt.cond(ops.Size(x) > 0, lambda: ops.AddN(tops(x)), lambda: x),
    ],
)
def test_branches_run_side_by_side(build):
    assert forks(callable_of(build), normal(4, WIDTH))


@pytest.mark.parametrize("threads", [3, 64, 200])
def test_any_number_of_threads(threads):
    assert forks(callable_of(lambda x: joined_towers(x, 40), threads=threads), normal(2, WIDTH))


@pytest.mark.parametrize(
    ("build", "rows", "threads"),
    [(lambda x: tower(x, 0, 12), 4, 2), (tops, 4, 1), (lambda x: tops(x, 2), 2500, 2)],
)
def test_chains_large_kernels_and_lone_threads_do_not_fork(build, rows, threads):
    call = callable_of(build, threads=threads)
    assert not forks(call, normal(rows, WIDTH), runs=400 // rows + 5)


def test_each_size_is_planned_once_and_not_at_first(monkeypatch):
    sought = []
    monkeypatch.setattr(fork_join, "with_forks", lambda *_: sought.append(rows))
    call = callable_of(tops)
    for run in range(200):
        for rows in (8, 9, 64):
            call(normal(rows, WIDTH))
        assert run > 1 or not sought
    assert len(sought) == 2 and 64 in sought


def test_concurrent_runs_with_changing_shapes():
    call = callable_of(joined_towers, threads=4)
    values = [normal(rows, WIDTH, seed=rows) for rows in (0, 1, 2, 3, 7, 40)]
    expected = list(map(call, values))
    assert forks(call, values[3])
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_equal(list(pool.map(call, values * 150)), expected * 150)


def test_a_kernel_that_grows_too_large_is_left_to_the_team():
    def build(x, copies):
        return [ops.Sum(tower(ops.Tile(x, [copies, 1]) + n, n), 0) for n in range(4)]

    call, x = callable_of(build, (rt.int32, [])), normal(4, WIDTH)
    expected = call(x, 700)
    assert forks(call, x, 2)
    np.testing.assert_equal(call(x, 700), expected)


def test_the_first_fault_in_the_plans_order_is_reported():
    def build(x, ids):
        return [
            tower(ops.GatherV2(tower(x, n, 4 - n), ids[n : n + 1], 0, name=f"pick{n}"), n + 9)
            for n in range(3)
        ]

    def blamed(ids):
        with pytest.raises(errors.InvalidArgumentError) as caught:
            call(x, ids)
        return str(caught.value)

    call, x = callable_of(build, (rt.int32, [3])), normal(8, WIDTH)
    cases = [[9, 9, 9], [0, 9, 9], [0, 0, 9], [9, 0, 0]]
    expected = list(map(blamed, cases))
    assert forks(call, x, [0, 1, 2])
    assert list(map(blamed, cases * 20)) == expected * 20
    assert forks(call, x, [0, 1, 2])


def test_a_check_ahead_of_an_endless_loop_still_fails():
    def build(x, count):
        with rt.control_dependencies([ops.Assert(count < 100, [count])]):
            return [loop(x, 0, count), loop(x, 1, count)]

    call = callable_of(lambda x, count: [tower(x, 5), *build(x, count)], (rt.int32, []))
    assert forks(call, normal(4, WIDTH), 9)
    with pytest.raises(errors.InvalidArgumentError, match="Assert"):
        call(normal(4, WIDTH), 2**31 - 1, timeout=30)


def test_long_branches_go_on_after_a_pause_and_can_be_stopped():
    def interrupt(*_):
        raise KeyboardInterrupt

    call = callable_of(lambda x, n: [loop(dense(x, 7), s, n) for s in range(3)], (rt.int32, []))
    x, endless = normal(4, WIDTH), 2**31 - 1
    expected = call(x, 20000)
    assert forks(call, x, 9)
    np.testing.assert_equal(call(x, 20000), expected)
    with pytest.raises(errors.DeadlineExceededError):
        call(x, endless, timeout=0.02)
    before = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.03)
            call(x, endless)
    finally:
        signal.signal(signal.SIGVTALRM, before)
    assert forks(call, x, 9)


def test_effects_keep_their_order():
    with rt.Graph() as graph:
        x, total = rt.placeholder(rt.float32, [4, WIDTH]), rt.Variable(normal(4, WIDTH))
        with rt.control_dependencies([total.assign(ops.AddN(tops(x + total)))]):
            y = tops(total + 0)
    sessions = [rt.Session(graph, threads=threads) for threads in (1, 2)]
    for session in sessions:
        session.run(total.initializer)
    plain, forked = (session.make_callable(y, [x]) for session in sessions)
    before = TOTALS.read("branches")
    for seed in range(100):
        np.testing.assert_equal(forked(x := normal(4, WIDTH, seed=seed)), plain(x))
    assert TOTALS.read("branches") > before


def random_graph(x, rng):
    """With views, values that several branches read or could overwrite, strings and loops."""

    def halves(a):
        left, right = ops.Split(0, ops.Reshape(a, [-1]), 2)
        return ops.Reshape(ops.ConcatV2([ops.Cumsum(right, 0), -left], 0), [-1, WIDTH])

    def listed(a):
        def step(i, rows):
            row = ops.TensorListGetItem(rows, i, [WIDTH], element_dtype=rt.float32)
            return i + 1, ops.TensorListSetItem(rows, i, ops.Softmax(row))

        rows = rt.while_loop(lambda i, _: i < 3, step, [0, ops.TensorListFromTensor(a, [WIDTH])])[1]
        return ops.TensorListStack(rows, [WIDTH], element_dtype=rt.float32)

    def hashed(a):
        words = ops.AsString(ops.Cast(a[:, :2] * 9, rt.int32))
        return a * ops.Cast(ops.StringToHashBucketFast(words, 3)[:, :1], rt.float32)

    makers = [
        lambda a, b: dense(a, int(rng.integers(3))),
        lambda a, b: dense(a, 3) * b,
        lambda a, b: ops.Softmax(a),
        lambda a, b: ops.Cumsum(a, 0) - b,
        lambda a, b: halves(a),
        lambda a, b: listed(a),
        lambda a, b: hashed(a),
        lambda a, b: loop(a, 4, 2),
        lambda a, b: rt.cond(a[0, 0] > 0, lambda: dense(a, 5), lambda: b),
    ]
    values = [dense(x, 0)]
    for _ in range(24):
        a, b = (values[-min(n, len(values))] for n in rng.geometric(0.25, 2))
        values.append(makers[rng.integers(len(makers))](a, b))
    return [value for value in values if not value.uses or rng.random() < 0.1]


@pytest.mark.parametrize("seed", range(8))
def test_random_graphs_with_forks_wherever_they_can_be(seed, monkeypatch):
    monkeypatch.setattr(branches, "_FORK_CYCLES", 1)
    monkeypatch.setattr(branches, "_LEAST_GAIN", -100)
    call = callable_of(lambda x: random_graph(x, np.random.default_rng(seed)), threads=3)
    values = [normal(rows, WIDTH, seed=rows) for rows in (8, 9, 10, 11)]
    expected = list(map(call, values))
    assert forks(call, values[0], runs=2000)
    np.testing.assert_equal(list(map(call, values * 10)), expected * 10)


def test_towers_are_found_between_a_stem_and_a_sum():
    needs = [[], [0], [1], [0], [3], [2, 4], [0], [6], [5, 7], [8]]
    cycles = [100 if len(sources) > 1 else 50000 for sources in needs]
    units = [Unit(n, n, 0, sources) for n, sources in zip(cycles, needs, strict=True)]
    ((start, found, _),) = find_stretches(units, 4)
    assert start == 1 and found[4] == LEADER
    assert found[0] == found[1] != found[2] == found[3] != found[5] == found[6] != found[0]
    assert not list(find_stretches([unit._replace(size=10**6) for unit in units], 4))


def test_a_wide_join_is_taken_in_several_stretches():
    units = [
        *[Unit(5000, 5000, 0, [])] * 700,
        Unit(100, 100, 0, range(700)),
        Unit(9999, 1, 0, [700]),
    ]
    assert sum(len(stretch.branches) for stretch in find_stretches(units, 2)) == 700


def test_the_search_is_linear(monkeypatch):
    """Each join here has a far source, and nothing to gain."""
    count, added, add = 3000, [], branches._Groups.add
    monkeypatch.setattr(branches._Groups, "add", lambda *given: added.append(0) or add(*given))
    units = [Unit(2000, 1, 0, [])] * count
    units += [Unit(2000, 1, 0, [n, count + n - 1]) for n in range(count)]
    assert not list(find_stretches(units, 2))
    assert len(added) < 20 * len(units)
