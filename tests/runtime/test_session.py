import os
import signal
import threading
from collections import OrderedDict

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from tests.support import assert_native, assert_same, check_kernel


@pytest.fixture(params=[True, False], ids=["optimized", "plain"])
def session(request):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None, 3], name="input")
        doubled = ops.Mul(x, 2.0, name="doubled")
        ops.AddV2(doubled, rt.placeholder(rt.float32, name="offset"), name="output")
        ops.NoOp(name="nothing")
    return rt.Session(graph, request.param)


FEEDS = {"input:0": [[1, 2, 3]], "offset": 1}


def test_fetches_nest(session):
    result = session.run(
        {"a": ("output:0", ["nothing"]), "b": session.graph.tensor("offset:0")}, FEEDS
    )
    assert result["a"][0].tolist() == [[3, 5, 7]]
    assert result["a"][1] == [None]
    assert type(result["b"]) is np.float32


def test_any_tensor_can_be_fed(session):
    assert session.run("output:0", {"doubled:0": [[0, 0, 1]], "offset:0": 1}).tolist() == [
        [1, 1, 2]
    ]


@pytest.mark.parametrize(
    ("fetch", "feeds", "error", "message"),
    [
        ("outptu:0", FEEDS, errors.NotFoundError, "did you mean 'output:0'"),
        ("output:1", FEEDS, errors.NotFoundError, "no output 1"),
        (3, FEEDS, errors.InvalidArgumentError, "not a tensor"),
        (
            "output:0",
            {"offset:0": 1},
            errors.InvalidArgumentError,
            r"feed 'input:0' a float32\[\?, 3\]",
        ),
        ("output:0", FEEDS | {"input:0": [1, 2, 3]}, errors.InvalidArgumentError, "batch axis"),
        ("output:0", FEEDS | {"offset": "a"}, errors.InvalidArgumentError, "converted to float32"),
        ("output:0", FEEDS | {"offset:0": 1}, errors.InvalidArgumentError, "fed twice"),
        (
            "output:0",
            FEEDS | {"offset": [1, 2]},
            errors.InvalidArgumentError,
            r"^node 'output' \(AddV2\)",
        ),
    ],
)
def test_a_bad_run_leaves_the_session_usable(session, fetch, feeds, error, message):
    with pytest.raises(error, match=message):
        session.run(fetch, feeds)
    assert session.run("output:0", FEEDS).tolist() == [[3, 5, 7]]


def test_all_unknown_ops_are_listed_at_once():
    graph = rt.Graph()
    first = graph.add("Frobnicate", name="a", check=False)
    graph.add("Quux", [first.output(0)], name="b", check=False)
    with pytest.raises(
        errors.UnimplementedError, match=r"(?s)Frobnicate, at node 'a'.*Quux, at node 'b'"
    ):
        rt.Session(graph).run("b")


@pytest.mark.parametrize("rows", [1, 100, 20000])
def test_feeds_are_not_written_and_results_are_the_callers(session, rows):
    call = session.make_callable(["doubled:0", "doubled:0", "input:0"], ["input:0"])
    x = np.ones((rows, 3), np.float32)
    first, twin, same = call(x)
    first += 1
    same += 1
    call(x * 5)
    assert (x.max(), first.min(), twin.min(), same.min()) == (1, 3, 2, 2)


@pytest.mark.parametrize(
    "arrange", [np.asfortranarray, lambda a: a.astype(">f4"), lambda a: a[::-1], np.float64]
)
def test_feeds_of_any_layout(session, arrange):
    x = arrange(np.arange(60, dtype=np.float32).reshape(20, 3))
    np.testing.assert_array_equal(session.run("doubled:0", {"input:0": x}), 2 * x)


def test_strings_and_high_ranks_pass_through():
    with rt.Graph() as graph:
        text, deep = rt.placeholder(rt.string), rt.placeholder(rt.float32)
        fetches = [text + "!", -deep]
    ones = np.ones((1,) * 9 + (2,), np.float32)
    joined, negated = rt.Session(graph).run(fetches, {text: "é", deep: ones})
    assert joined == "é!".encode()
    assert_same(negated, -ones)


def test_the_graph_may_grow(session):
    session.run("output:0", FEEDS)
    assert session.run(-session.graph.tensor("offset:0"), FEEDS) == -1


def test_a_closed_session_says_so(session):
    call = session.make_callable("offset:0", ["offset:0"])
    with pytest.raises(errors.InvalidArgumentError, match="takes 1 values, but is given 2"):
        call(1, 2)
    session.close()
    with pytest.raises(errors.FailedPreconditionError, match="closed"):
        call(1)


def test_an_impossible_allocation_is_an_error():
    with rt.Graph() as graph:
        size = rt.placeholder(rt.int64, [1])
        total = ops.Sum(ops.Fill(size, 1.0), 0)
    session = rt.Session(graph)
    with pytest.raises(errors.ResourceExhaustedError, match="node 'Fill'"):
        session.run(total, {size: [2**50]})
    assert session.run(total, {size: [5]}) == 5


def endless(width):
    with rt.Graph() as graph:
        start = rt.placeholder(rt.float32, [width] * (width > 1), name="start")
        (end,) = rt.while_loop(
            lambda v: ops.All(ops.Reshape(v > 0, [-1]), 0) if width > 1 else v > 0,
            lambda v: [v + 1],
            [start],
        )
    call = rt.Session(graph).make_callable(end, [start])
    return lambda value, **options: call(np.full(start.shape.dims, value, np.float32), **options)


@pytest.mark.parametrize("width", [1, 100_000])
def test_timeout_and_interrupt_stop_an_endless_loop(width):
    call = endless(width)
    with pytest.raises(errors.DeadlineExceededError):
        call(1, timeout=0.05)
    threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        call(1, timeout=30)
    assert np.all(call(-1) == -1)


def test_the_arena_holds_only_what_is_alive():
    with rt.Graph() as graph:
        x = y = rt.placeholder(rt.float32, [100, 100])
        for _ in range(50):
            y = ops.Transpose(ops.Tanh(y), [1, 0])
    session = rt.Session(graph, optimize=False)
    feeds = {x: np.ones((100, 100), np.float32)}
    assert_native(session, y, feeds)
    assert 0 < session.plan(y, [x]).arena_bytes < 3 * feeds[x].nbytes


SCALARS = [0, 1, -1, 2, -7, 3.5, -0.0, np.inf, np.nan, 2**31 - 1, -(2**31)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_scalar_instructions_agree_with_the_references(dtype):
    is_float = np.dtype(dtype).kind == "f"
    binary = "AddV2 Sub Mul Maximum Minimum Less LessEqual Greater GreaterEqual Equal NotEqual Div"
    binary += "" if is_float else " FloorDiv FloorMod BitwiseAnd BitwiseOr BitwiseXor"

    def build(a, b):
        results = [getattr(ops, name)(a, b) for name in binary.split()]
        results += [-a, abs(a), ops.Square(a), ops.SelectV2(a < b, a, b), (a < b) & ~(a > b)]
        return results + [ops.Cast(a, to) for to in (rt.float32, rt.float64, rt.bool)]

    values = [dtype(v) for v in SCALARS if is_float or isinstance(v, int)]
    for a in values:
        for b in values[3:] if is_float else [*values[3:5], dtype(1), dtype(64), dtype(3)]:
            check_kernel(build, a, b, static=True, optimize=False)


def test_integer_division_by_zero_names_the_node():
    with rt.Graph() as graph:
        n = rt.placeholder(rt.int32, [])
        quotient = ops.FloorDiv(-(2**31), n, name="quotient")
    call = rt.Session(graph).make_callable(quotient, [n])
    with pytest.raises(errors.InvalidArgumentError, match="node 'quotient'"):
        call(0)
    assert (call(-1), call(2)) == (-(2**31), -(2**30))


def test_feeds_nest_and_fetches_keep_their_kind_of_dict():
    with rt.Graph() as graph:
        a, b = rt.placeholder(rt.int32), rt.placeholder(rt.int32)
    session = rt.Session(graph, optimize="prune")
    results = session.run(OrderedDict(z=a - b, y=b), feed_dict={(a, (b,)): (5, [2])})
    assert type(results) is OrderedDict
    assert list(results.items()) == [("z", 3), ("y", 2)]
    with pytest.raises(errors.InvalidArgumentError, match="names 2 tensors"):
        session.run(a, {(a, b): 1})
