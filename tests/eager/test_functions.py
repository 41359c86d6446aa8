import collections
import dataclasses
import decimal
import gc
import subprocess
import sys
import threading
import types
import weakref
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphrt as rt
from graphrt import errors, ops

Pair = collections.namedtuple("Pair", "first second")


def test_one_trace_for_each_signature():
    traces = []

    @rt.function
    def scale(x, factor=2):
        traces.append(factor)
        return x * factor

    x = rt.constant([1.0, 2])
    for _ in range(2):
        for result in scale(x), scale(x, 2), scale(factor=2, x=x), scale(np.float32([1, 2])):
            assert_array_equal(result, [2, 4])
    assert traces == [2]
    scale(x, 3), scale(x, 2.0), scale(x[:1]), scale(rt.constant([1, 2]))
    scale(x, float("nan")), scale(x, float("nan"))
    assert len(traces) == scale.trace_count == 6
    assert [np.signbit(scale(x, zero).numpy()[0]) for zero in (0.0, -0.0)] == [False, True]


def test_nested_arguments_and_results():
    @rt.function
    def swap(pair, *rest, **named):
        return {
            "pair": Pair(pair.second["a"], [pair.first, None]),
            "sum": rest[0] + named["k"],
            "n": 3,
        }

    one, two = rt.constant(1), rt.constant(2.0)
    for options in {"a": two, "b": "text"}, {"b": "text", "a": two}:
        result = swap(Pair(one, options), two, k=two * 5)
        assert (result["pair"].first, result["pair"].second) == (2.0, [1, None])
        assert (result["sum"], result["n"].dtype) == (12.0, rt.int32)
    assert swap.trace_count == 1


def test_equality_is_the_same_traced_and_not():
    def count(x, y):
        halved = rt.while_loop(lambda i: i != 1, lambda i: [i // 2], [x[0]])[0]
        return ops.Sum(ops.Cast(x == y, rt.int32), 0) + halved

    x, y = rt.constant([8, 2, 3]), rt.constant([8, 0, 3])
    assert count(x, y).numpy() == rt.function(count)(x, y).numpy() == 3


def test_a_symbolic_tensor_says_what_to_write_instead():
    v = rt.Variable(1.0)
    for misuse in lambda x: 1 if x > 0 else 0, lambda x: 1 if v else 0:
        with pytest.raises(errors.InvalidArgumentError, match=r"graphrt\.cond"):
            rt.function(misuse)(rt.constant(1.0))
    with pytest.raises(errors.InvalidArgumentError, match="return it"):
        rt.function(lambda x: x.numpy())(rt.constant(1.0))


def test_effects_keep_their_order():
    def program(v, w, n):
        first = v.read_value()
        v.assign(v * 2 + 1)

        def body(i):
            before = w + v
            v.assign_add(w)
            w.assign(before)
            rt.cond(i % 2 == 0, lambda: v.assign_sub(w * 2), lambda: w.assign(v - w))
            return [i + 1]

        rt.while_loop(lambda i: i < n, body, [0])
        middle = v + 0
        v.assign(w, read_value=False)
        w.assign(first)
        return first, middle, v + w

    outcomes = []
    for run in program, rt.function(program):
        v, w = rt.Variable(np.arange(50.0)), rt.Variable(np.ones(50))
        outcomes.append([[*run(v, w, rt.constant(n)), v + 0, w + 0] for n in (3, 0, 4)])
    assert_array_equal(*outcomes)


def test_a_failed_assertion_stops_later_writes():
    v = rt.Variable(0)

    @rt.function
    def guarded(x):
        v.assign_add(1)
        ops.Assert(x > 0, [x])
        v.assign_add(10)

    assert guarded(rt.constant(1)) is None
    with pytest.raises(errors.InvalidArgumentError, match="assertion failed"):
        guarded(rt.constant(0))
    assert v.numpy() == 12


def test_a_function_sees_each_change_of_its_variables():
    w, x = rt.Variable(np.eye(20, dtype=np.float32)), ops.Fill([1, 20], 1.0)
    forward, train = rt.function(lambda: x @ w), rt.function(lambda: w.assign_add(w))
    for step in range(6):
        assert_array_equal(forward(), np.full((1, 20), 2**step))
        train() if step % 2 else w.assign(w * 2)


class Counter:
    def __init__(self):
        self.total = None

    @rt.function
    def add(self, x):
        if self.total is None:
            self.total = rt.Variable(ops.ZerosLike(x) + x * 10)
        return self.total.assign_add(x)


def test_methods_make_variables_on_the_first_call():
    a, b = Counter(), Counter()
    x = rt.constant(1.0)
    assert [float(c.add(x * n)) for c, n in [(a, 1), (b, 2), (a, 1), (b, 1)]] == [11, 22, 12, 23]
    assert float(Counter().add(x)) == float(rt.function(Counter().add)(x)) == 11
    storage = weakref.ref(a.total.handle.contents())
    del a
    gc.collect()
    assert storage() is None


def test_initial_values_are_worked_out_while_tracing():
    made = {}

    @rt.function(input_signature=[rt.TensorSpec([None, 3])])
    def layer(x):
        def scaled():
            if "scale" not in made:
                made["scale"] = rt.Variable(ops.Sum(made["w"], 0) * 2)
            return x @ made["w"] * made["scale"]

        if not made:
            made["w"] = rt.Variable(ops.RandomStandardNormal([x.shape[1], 100], rt.float32))
            made["mean"] = rt.Variable(ops.ZerosLike(ops.Mean(x, 0)))
        return rt.cond(ops.Size(x) > 0, scaled, scaled)

    assert layer(np.ones((2, 3))).shape == (2, 100)
    assert_allclose(made["scale"], made["w"].numpy().sum(0) * 2, atol=1e-5)
    assert_array_equal(made["mean"], [0, 0, 0])
    with pytest.raises(errors.InvalidArgumentError, match="'x:0', which has no value"):
        rt.function(lambda x: rt.Variable(x + 1)).get_concrete_function(rt.TensorSpec([]))
    count = rt.function(lambda: made["mean"].assign_add([1, 1, 1]))
    with pytest.raises(errors.InvalidArgumentError, match="update of another"):
        rt.function(lambda: rt.Variable(count()))()


def test_a_callable_object():
    class Scale:
        factor = rt.Variable(2.0)

        @rt.function(input_signature=[rt.TensorSpec([None])])
        def __call__(self, x):
            return x * self.factor

    assert_array_equal(rt.function(Scale())(rt.constant([1.0])), [2])
    assert rt.Session(rt.freeze(Scale().__call__)).run("Identity:0", {"x:0": [3]}) == [6]


def test_a_variable_made_on_every_call_is_refused():
    with pytest.raises(errors.InvalidArgumentError, match="'fresh' on every call"):
        rt.function(lambda: rt.Variable(1.0, name="fresh") + 1)()


def test_variables_as_arguments_are_not_kept():
    increment = rt.function(lambda v: v.assign_add(1))
    for start in range(5):
        assert increment(rt.Variable(start)).numpy() == start + 1
    gc.collect()
    assert increment.trace_count == 0


def test_functions_nest():
    v, traces = rt.Variable(0.0), []

    @rt.function
    def inner(x):
        traces.append(x)
        return rt.cond(x > 1, lambda: v.assign_add(x), lambda: v + 0)

    @rt.function
    def outer(x):
        closure = rt.function(lambda y: x * y)
        return rt.cond(x > 0, lambda: closure(inner(x) + inner(x * 2)), lambda: x)

    assert [float(outer(rt.constant(x))) for x in (1.0, 2.0, -1.0)] == [2, 24, -1]
    assert len(traces) == 1


def test_a_function_can_be_called_in_a_graph():
    offset = rt.constant(1.0)
    shifted = rt.function(lambda x: x * x + offset)
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [])
    y = shifted(shifted(x))
    assert rt.Session(graph).run([y, *rt.gradients(y, x)], {x: 2}) == [26, 40]


def test_endless_recursion_is_refused():
    @rt.function
    def power(x, n):
        return x if n == 1 else x * power(x, n and n - 1)

    assert power(rt.constant(2), 4).numpy() == 16
    with pytest.raises(errors.InvalidArgumentError, match="calls itself"):
        power(rt.constant(2), 0)


def test_input_signature():
    @rt.function(input_signature=[rt.TensorSpec([None, 2]), {"k": rt.TensorSpec([], rt.int32)}])
    def total(x, options, axis=0):
        return ops.Sum(x, axis) * ops.Cast(options["k"], rt.float32)

    assert_array_equal(total([[1, 2]], {"k": 2}), [2, 4])
    assert_array_equal(total(options={"k": 1}, x=rt.Variable(np.ones((3, 2), "f"))), [3, 3])
    halve = rt.function(lambda x: x / 2, input_signature=[rt.TensorSpec(None)])
    assert [float(halve(x)) for x in (3, np.array(3), np.array(3.0)) * 2] == [1.5] * 6
    assert total.trace_count == 1
    for arguments in ([1.0], {"k": 1}), ([[1, 2]], {"j": 1}), ([[1, 2]], {"k": 1}, 1):
        with pytest.raises(errors.InvalidArgumentError, match="must match"):
            total(*arguments)


def test_tables_and_random_ops_in_a_function():
    table = ops.MutableHashTableV2(rt.int64, rt.float32)

    @rt.function
    def remember(key):
        before = ops.LookupTableFindV2(table, key, -1.0)
        ops.LookupTableInsertV2(table, key, ops.RandomUniform([], rt.float32))
        return before

    found = [float(remember(np.int64(1))) for _ in range(3)]
    assert found[0] == -1 and len(set(found)) == 3


def test_freeze(tmp_path):
    w, shift = rt.Variable(np.float32([[1, 2], [3, 4]])), rt.constant([1.0, 1])

    @rt.function
    def model(x):
        return rt.while_loop(lambda y: ops.Sum(y, [0, 1]) < 100, lambda y: [y @ w + shift], [x])[0]

    with pytest.raises(errors.FailedPreconditionError, match="0 signatures"):
        rt.freeze(model)
    x = np.float32([[1, 0]])
    expected = model(x)
    frozen = [rt.freeze(model), rt.freeze(model.get_concrete_function(rt.TensorSpec([None, 2])))]
    w.assign(w * 2)
    for graph in frozen:
        rt.save_graph(graph, tmp_path / "model.pb")
        session = rt.Session(rt.load_graph(tmp_path / "model.pb"))
        assert_allclose(session.run("Identity:0", {"x:0": x}), expected)
    with pytest.raises(errors.FailedPreconditionError, match="changes this variable"):
        rt.freeze(rt.function(lambda: w.assign_add(w)))


def test_the_example_learns():
    example = Path(__file__).parents[2] / "examples" / "train_cnn.py"
    done = subprocess.run(
        [sys.executable, example, "--steps", "50"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.split()[-1].rstrip("%")) > 80


@dataclasses.dataclass(frozen=True)
class Frozen:
    value: object


@dataclasses.dataclass
class Mutable:
    value: object


@pytest.mark.parametrize(
    "wrap",
    [
        Frozen,
        lambda v: {v: None},
        lambda v: {v},
        lambda v: frozenset([(v,)]),
        slice,
        decimal.Decimal,
    ],
)
def test_values_that_are_equal_but_not_the_same(wrap):
    spelled = rt.function(lambda value: rt.constant(repr(value)))
    values = [1, 1.0, True, 0.0, -0.0, "nan"]
    for _ in range(2):
        given = [wrap(float(value) if value == "nan" else value) for value in values]
        assert [spelled(value).numpy().decode() for value in given] == list(map(repr, given))
    assert spelled.trace_count == len(set(map(repr, given)))


def test_an_ordered_dict_has_its_order():
    first = rt.function(lambda items: next(iter(items.values())))
    pairs = [("a", rt.constant(1)), ("b", rt.constant(2))]
    assert [int(first(collections.OrderedDict(p))) for p in (pairs, pairs[::-1])] == [1, 2]


@pytest.mark.parametrize("kind", [Mutable, types.SimpleNamespace])
def test_a_change_to_a_record_or_a_default_makes_a_new_trace(kind):
    options = kind(value=[2.0])
    options.value.append(options)
    given = rt.function(lambda x, options: x * options.value[0])
    default = rt.function(lambda x, options=options: x * options.value[0])
    for factor in 2.0, 3.0, 2.0:
        options.value[0] = factor
        assert given(rt.constant(1.0), options) == default(rt.constant(1.0)) == factor
    assert given.trace_count == default.trace_count == 2


def test_a_table_that_a_function_makes_is_its_own():
    def counter():
        def count(_=0):
            table = ops.MutableHashTableV2(rt.int64, rt.int32)
            seen = ops.LookupTableFindV2(table, np.int64(0), 0) + 1
            ops.LookupTableInsertV2(table, np.int64(0), seen)
            return seen

        return rt.function(count)

    one, other = counter(), counter()
    assert [int(f()) for f in (one, one, other, one)] == [1, 2, 1, 3]
    assert [int(one(1)), int(rt.function(lambda: one())()), int(one())] == [4, 5, 6]


def test_traces_keep_tables_of_other_names_or_dtypes_apart():
    @rt.function
    def put(keys, name):
        table = ops.MutableHashTableV2(keys.dtype, rt.int32, name=name)
        ops.LookupTableInsertV2(table, keys, [1])
        return ops.LookupTableSizeV2(table)

    calls = [([1], "users"), ([2], "items"), (["a"], "users"), ([3], "users")]
    assert [int(put(rt.constant(keys), name)) for keys, name in calls] == [1, 1, 1, 2]


def test_a_vocabulary_follows_the_python_arguments():
    @rt.function
    def ids(words, vocabulary):
        table = ops.HashTableV2(rt.string, rt.int32)
        ops.LookupTableImportV2(table, list(vocabulary), [0, 1])
        return ops.LookupTableFindV2(table, words, -1)

    for words in (rt.constant("a"), rt.constant(["a"])):
        assert [int(ids(words, vocabulary)) for vocabulary in ("ab", "ba")] == [0, 1]
    assert len({trace.state.tables[-1] for trace in ids._traces.values()}) == 2


@pytest.mark.parametrize("wrap", [lambda f: f, rt.function])
def test_a_loop_sees_another_threads_assignment(wrap):
    v, iterations = rt.Variable([0.0, 0.0]), rt.Variable(0, dtype=rt.int64)

    def step(_):
        iterations.assign_add(1)
        return [ops.Sum(v, 0)]

    def stop():
        while iterations.numpy() == 0:
            pass
        v.assign([1.0, 1.0])

    wait = wrap(lambda: rt.while_loop(lambda t: (t < 1.0) & (iterations < 10**9), step, [0.0])[0])
    thread = threading.Thread(target=stop, daemon=True)
    thread.start()
    assert rt.function(wait)() == 2.0
    thread.join()
