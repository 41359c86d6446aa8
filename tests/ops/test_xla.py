"""The ops of tf2xla. What they share with StableHLO is held to JAX in test_stablehlo.py."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from tests.ops.direct import counting, normal


def run(build, *inputs, known=True):
    """With `known` false, not even the inputs' ranks are known before the run."""
    with rt.Graph() as graph:
        fed = [rt.placeholder(x.dtype, x.shape if known else None) for x in inputs]
        outputs = build(*fed)
    return rt.Session(graph).run(outputs, dict(zip(fed, inputs, strict=True)))


def function(body, count=2):
    with rt.Graph() as graph:
        inputs = [rt.placeholder(rt.int32, []) for _ in range(count)]
        return rt.GraphToFunction(graph, "body", inputs, [body(*inputs)])


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize(("starts", "at"), [([1, 2], (1, 2)), ([-5, 9], (0, 3)), ([7, 0], (2, 0))])
def test_a_block_that_starts_too_far_out_is_moved_inside(starts, at, known):
    x, starts, block = counting(4, 6), np.int32(starts), np.s_[at[0] : at[0] + 2, at[1] : at[1] + 3]
    found = run(lambda x, i: ops.XlaDynamicSlice(x, i, [2, 3]), x, starts, known=known)
    np.testing.assert_array_equal(found, x[block])
    wanted = x.copy()
    wanted[block] = -counting(2, 3)
    found = run(ops.XlaDynamicUpdateSlice, x, -counting(2, 3), starts, known=known)
    np.testing.assert_array_equal(found, wanted)
    np.testing.assert_array_equal(x, counting(4, 6))


def test_a_block_that_does_not_fit_is_refused():
    with pytest.raises(errors.InvalidArgumentError, match="does not fit"):
        run(ops.XlaDynamicUpdateSlice, counting(2, 2), counting(1, 3), np.int32([0, 0]))


def test_an_update_has_gradients():
    def grads(x, update):
        return rt.gradients(ops.XlaDynamicUpdateSlice(x, update, [9]) * np.arange(4.0), [x, update])

    by_x, by_update = run(grads, normal(4), normal(2))
    assert by_x.tolist() == [0, 1, 0, 0] and by_update.tolist() == [2, 3]


def test_they_run_eagerly():
    assert ops.XlaDynamicSlice(counting(5), [4], [2]).numpy().tolist() == [3, 4]


def test_padding_cuts_and_spreads():
    assert run(lambda x: ops.XlaPad(x, 9, [-1], [2], [1]), counting(3)).tolist() == [
        9,
        1,
        9,
        2,
        9,
        9,
    ]


def test_a_product_reads_its_dimension_numbers():
    a, b = normal(3, 2, 4), normal(2, 5, 3)
    numbers = bytes([10, 1, 0, 18, 1, 2, 26, 1, 1, 34, 1, 0])  # contract 0 with 2, batch 1 with 0
    found = run(lambda a, b: ops.XlaDot(a, b, numbers, b""), a, b)
    np.testing.assert_allclose(found, np.einsum("kbi,bjk->bij", a, b))


def test_a_gather_clamps_and_a_scatter_drops_what_is_out_of_range():
    x, indices = counting(3, 2), np.int32([[2], [5], [2]])
    numbers = bytes([10, 1, 1, 18, 1, 0, 26, 1, 0, 32, 1])  # whole rows
    found = run(lambda x, i: ops.XlaGather(x, i, [1, 2], numbers, False), x, indices)
    np.testing.assert_array_equal(found, x[[2, 2, 2]])
    found = run(
        lambda x, i: ops.XlaScatter(x, i, x, function(ops.AddV2), numbers, False), x, indices
    )
    assert found.tolist() == [[0, 1], [2, 3], [8, 11]]


def test_reductions_take_any_function():
    x, xor = counting(3, 5), function(ops.BitwiseXor)
    found = run(lambda x: ops.XlaReduce(x, 0, [1], xor), x)
    np.testing.assert_array_equal(found, np.bitwise_xor.reduce(x, 1))
    found = run(lambda x: ops.XlaReduceWindow(x, 0, [2], [2], [1], [1], [[0, 1]], xor), x[1])
    assert found.tolist() == [5 ^ 6, 7 ^ 8, 9]


def test_a_sort_by_keys_is_stable():
    keys, values = run(ops.XlaKeyValueSort, np.float32([2, -1, 2, 0]), counting(4))
    assert keys.tolist() == [-1, 0, 2, 2] and values.tolist() == [1, 3, 0, 2]


@pytest.mark.parametrize(
    ("algorithm", "after", "bits"),
    [
        (1, [7, 10], [2624491802, 3865826212, 2369117307]),
        (2, [7, 11], [2148922066, 1218255668, 17873132]),
    ],
)
def test_random_bits_are_those_of_xla(algorithm, after, bits):
    state = np.uint64([7, 9])
    found = run(lambda s: list(ops.XlaRngBitGenerator(algorithm, s, [3], dtype=rt.uint32)), state)
    assert [x.tolist() for x in found] == [after, bits]


def test_a_dynamic_size_is_set_on_an_axis_that_there_is():
    x = counting(3, 4)
    assert run(lambda x: ops.XlaSetDynamicDimensionSize(x, 1, 2), x).tolist() == x[:, :2].tolist()
    with pytest.raises(errors.InvalidArgumentError, match="dim_index 10000000 is out of range"):
        run(lambda x: ops.XlaSetDynamicDimensionSize(x, 10**7, 2), x)
