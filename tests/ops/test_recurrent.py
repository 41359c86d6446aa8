"""The fused LSTM and GRU cells, against their formulas and each other."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.errors import InvalidArgumentError
from tests.ops.direct import normal, refuses
from tests.support import check_kernel

SHAPES = [(4, 2, 3), (2, 5), (2, 5), (8, 20), (5,), (5,), (5,), (20,)]
OPERANDS = [normal(*shape, dtype="f", seed=seed) / 2 for seed, shape in enumerate(SHAPES)]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_a_block_follows_the_formulas_and_ends_in_zeros():
    x, cs, h, w, wci, wcf, wco, b = OPERANDS
    wanted = np.zeros((4, 2, 5))
    for time in range(3):
        i, c, f, o = np.split(np.hstack([x[time], h]) @ w + b, 4, 1)
        cs = np.clip(sigmoid(i + cs * wci) * np.tanh(c) + sigmoid(f + 1 + cs * wcf) * cs, -0.6, 0.6)
        wanted[time] = h = sigmoid(o + cs * wco) * np.tanh(cs)
    found = ops.BlockLSTM(3, *OPERANDS, cell_clip=0.6, use_peephole=True).h
    np.testing.assert_allclose(found, wanted, atol=1e-6)
    check_kernel(lambda x: ops.BlockLSTM(3, x, *OPERANDS[1:]).h, x, tolerance=1e-5, static=True)


@pytest.mark.parametrize("is_v2", [False, True])
def test_a_block_has_the_gradients_of_its_cells(is_v2):
    settings = {"cell_clip": 0.0, "use_peephole": True}
    with rt.Graph() as graph:
        x, cs, h, w, *peepholes, b = operands = [*map(rt.constant, OPERANDS)]
        if is_v2:
            block = ops.BlockLSTMV2(3, *operands, **settings)
            w, b = (ops.GatherV2(t, np.r_[:5, 10:15, 5:10, 15:20], -1) for t in (w, b))
        else:
            block = ops.BlockLSTM(3, *operands, forget_bias=0.0, **settings)
        for time in range(3):
            _, cs, *_, h = ops.LSTMBlockCell(x[time], cs, h, w, *peepholes, b, 0.0, **settings)
        grads = [rt.gradients(y, operands) for y in (block.h[2] * block.cs[2], h * cs)]
        grads = [[g.to_dense() if hasattr(g, "to_dense") else g for g in each] for each in grads]
    for found, wanted in zip(*rt.Session(graph).run(grads), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_the_cells_gradient_ops_agree_with_differentiation():
    x, seed = OPERANDS[0][0], normal(2, 5, dtype="f")
    weights = [normal(*shape, dtype="f") for shape in [(8, 10), (8, 5), (10,), (5,)]]
    with rt.Graph() as graph:
        x, cs, h = map(rt.constant, [x, *OPERANDS[1:3]])
        *gates, state = ops.GRUBlockCell(x, h, *weights)
        found = [*ops.GRUBlockCellGrad(x, h, *weights, *gates, seed)[:2]]
        wanted = rt.gradients(state * seed, [x, h])
        operands = x, cs, h, *OPERANDS[3:]
        *gates, output = ops.LSTMBlockCell(*operands, use_peephole=True)
        found.append(ops.LSTMBlockCellGrad(*operands, *gates, 0 * seed, seed, True)[0])
        wanted += rt.gradients(output * seed, [cs])
    found, wanted, state = rt.Session(graph).run([found, wanted, state])
    for pair in zip(found, wanted, strict=True):
        np.testing.assert_allclose(*pair, atol=1e-5)
    x, h = OPERANDS[0][0], OPERANDS[2]
    r, u = np.split(sigmoid(np.hstack([x, h]) @ weights[0] + weights[2]), 2, 1)
    c = np.tanh(np.hstack([x, h * r]) @ weights[1] + weights[3])
    np.testing.assert_allclose(state, u * h + (1 - u) * c, atol=1e-6)


def test_sizes_that_do_not_fit_are_refused():
    refuses("BlockLSTM", [np.int64(5), *OPERANDS], "seq_len_max")
    with rt.Graph() as graph:
        cs = rt.placeholder(rt.float32, [None, None])
        x = rt.placeholder(rt.float32, [None, None])
        h = ops.LSTMBlockCell(x, cs, *OPERANDS[2:]).h
    with pytest.raises(InvalidArgumentError, match="cs_prev"):  # which would broadcast
        rt.Session(graph).run(h, {x: OPERANDS[0][0], cs: OPERANDS[1][:1]})
