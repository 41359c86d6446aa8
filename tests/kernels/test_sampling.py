import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.ir import dtypes
from graphrt.ir.context import Context
from graphrt.ir.evaluate import evaluate_op
from tests.support import assert_native, assert_same, check_kernel

SHAPES = [np.int32(dims) for dims in ([], [0, 3], [5], [3, 257], [40, 1001])]
KEYED = np.uint64([2**63 + 5]), np.uint64([2**64 - 3, 7]), np.int32(1)
SEED = np.int32([-4, 9])


@pytest.mark.parametrize("dtype", dtypes.FLOAT)
def test_floats(dtype):
    def uniform(shape, seed, *keyed):
        seeded = ops.StatelessRandomUniform(shape, seed, dtype)
        return seeded, ops.StatelessRandomUniformV2(shape, *keyed, dtype)

    def normal(shape, seed):
        keys = ops.StatelessRandomGetKeyCounterAlg(seed)
        return ops.Cast(ops.StatelessRandomNormalV2(shape, *keys, dtype), rt.float64)

    for shape in SHAPES:
        check_kernel(uniform, shape, SEED, *KEYED, threads=3)
        tolerance = {2: 1e-2, 4: 1e-6, 8: 1e-14}[dtype.itemsize]
        check_kernel(normal, shape, SEED, tolerance=tolerance, threads=2)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integers(dtype):
    for shape in SHAPES:
        for bounds in ([-3, 8], [np.iinfo(dtype).min, np.iinfo(dtype).max]):
            check_kernel(ops.StatelessRandomUniformInt, shape, SEED, *dtype(bounds), threads=2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [0, 1, 301])
def test_categories(count, dtype):
    logits = np.random.default_rng(0).normal(size=(9, 1003)).astype(dtype)
    logits[1], logits[2, ::2], logits[3, 5], logits[4, 6] = -np.inf, -np.inf, np.nan, np.inf
    with np.errstate(invalid="ignore"):
        check_kernel(ops.StatelessMultinomial, logits, np.int32(count), SEED, threads=3)


@pytest.mark.parametrize(
    "build",
    [
        lambda **seeds: ops.RandomUniform([7, 33], rt.float32, **seeds),
        lambda **seeds: ops.RandomStandardNormal([5], rt.float64, **seeds),
        lambda **seeds: ops.RandomUniformInt([300], 2, 50, **seeds),
        lambda **seeds: ops.Multinomial(np.zeros((3, 40), np.float32), 5, **seeds),
    ],
)
def test_a_stateful_node_continues_its_stream(build):
    with rt.Graph() as graph:
        noise = build(seed=2**62, seed2=-9)
    session, context = rt.Session(graph, threads=2), Context()
    inputs = [tensor.known.value for tensor in noise.op.inputs]
    for _ in range(3):
        assert_same(session.run(noise), evaluate_op(noise.op, inputs, context), 1e-14)
    assert_native(session, noise, {})
