"""Every kind of run at once on one Session, each checked. benchmarks/neighbour.py uses it too."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import graphrt as rt
from graphrt import errors, ops

THREADS = 8
_TURN = 500  # runs, in which each rare kind comes once


class MixedLoad:
    def __init__(self, **options):
        with rt.Graph() as graph:
            self.x = rt.placeholder(rt.float32, [None, 16])
            self.n = rt.placeholder(rt.int32, [])
            self.text = rt.placeholder(rt.string, [None])
            self.weights = rt.Variable(np.eye(16, dtype=np.float32))
            self.sums = ops.Sum(ops.Relu(self.x @ self.weights) + 1.0, 1)
            self.counter = rt.Variable(np.zeros(100, np.int64))
            self.count = self.counter.assign_add(np.ones(100, np.int64))
            self.reassign = self.weights.assign(np.eye(16), read_value=False)
            self.shouted = self.text + "!"
            self.halves = ops.Cast(ops.Cast(self.x, rt.float16) * 2, rt.float32)
            self.quotient = ops.FloorDiv(600, self.n)
            self.stacked = _rows_through_a_list(self.x)
            (self.endless,) = rt.while_loop(lambda n: n > 0, lambda n: [n * n], [self.n])
            self.multiples = [self.n * factor for factor in range(100)]
        self.session = rt.Session(graph, **options)
        self.session.run([self.weights.initializer, self.counter.initializer])
        self.call = self.session.make_callable(self.sums, [self.x])
        self.counted = 0

    def run(self, runs, first=0):
        """Make `runs` runs in all, on threads that end with them."""
        shares = [range(first + i, first + runs, THREADS) for i in range(THREADS)]
        with ThreadPoolExecutor(THREADS) as pool:
            self.counted += sum(pool.map(lambda share: sum(map(self._one, share)), shares))
        assert self.session.run(self.counter).tolist() == [self.counted] * 100

    def replace_plans(self):
        """Fill the cache with plans of one run each. Others hold an arena for each overlap."""
        for multiple in self.multiples:
            self.session.run(multiple, {self.n: 1})

    def _one(self, number):
        """Gives 1 if it has counted."""
        run, kind, level = self.session.run, number // THREADS % 7, number % 251
        x = np.full((2000 + level if number % 53 == 0 else number % 41, 16), level, np.float32)
        if number % _TURN < 4:
            self._rare(number % _TURN, number // _TURN)
        elif kind < 2:
            sums = self.call(x) if kind else run(self.sums, {self.x: x})
            assert sums.shape == (len(x),) and (sums == 16 * (level + 1)).all()
        elif kind == 2:
            counts = run(self.count)
            assert counts.min() == counts.max() > 0
            return 1
        elif kind == 3:
            assert run(self.shouted, {self.text: [str(number)]})[0] == b"%d!" % number
        elif kind == 4:
            assert np.array_equal(run(self.halves, {self.x: x}), 2 * x)
        elif kind == 5:
            assert np.array_equal(run(self.stacked, {self.x: x}), x + 1)
        else:
            assert run(self.quotient, {self.n: level + 1}) == 600 // (level + 1)
        return 0

    def _rare(self, kind, turn):
        run = self.session.run
        if kind == 0:
            _fails(errors.InvalidArgumentError, lambda: run(self.quotient, {self.n: 0}))
        elif kind == 1:
            _fails(errors.DeadlineExceededError, lambda: run(self.endless, {self.n: 1}, 1e-4))
        elif kind == 2:
            run(self.reassign)
        else:  # a set of fetches that is new for 10,000 turns
            factors = [turn % 100, turn // 100 % 100]
            fetched = run([self.multiples[factor] for factor in factors], {self.n: 3})
            assert fetched == [3 * factor for factor in factors]


def _rows_through_a_list(x):
    shape = np.array([16], np.int32)
    rows = ops.TensorListFromTensor(x + 1.0, shape)
    return ops.TensorListStack(rows, shape, element_dtype=rt.float32)


def _fails(error, work):
    try:
        work()
    except error:
        return
    raise AssertionError(f"there was no {error.__name__}")
