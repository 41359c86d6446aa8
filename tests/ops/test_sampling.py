"""The expected values are those of TensorFlow on a CPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphrt.errors import InvalidArgumentError
from graphrt.ir.context import Context
from graphrt.ir.dtypes import bfloat16, float16, float32, float64, uint32
from tests.ops.direct import INF, NAN, assert_same, run

SEED = [1, -2]
PHILOX = 1


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "runs"),
    [
        (
            "RandomUniform",
            [[3]],
            {"dtype": float32},
            [[0.0231863, 0.0994875, 0.5691265], [0.7791548, 0.6328439, 0.9757682]],
        ),
        (
            "RandomStandardNormal",
            [[3]],
            {"dtype": float64},
            [[-0.6001801, -1.7347285, 0.3213296], [-1.6012019, 0.5895239, -1.528481]],
        ),
        (
            "TruncatedNormal",
            [[5]],
            {"dtype": float32},
            [
                [1.6056037, -0.5360345, -0.9164999, 1.2182597, 1.0531543],
                [-0.5412737, 0.1435659, -0.9128979, 0.1718521, -0.4939972],
            ],
        ),
        ("RandomUniformInt", [[3], -5, 1000], {}, [[903, 579, 802], [151, 304, 73]]),
        ("RandomShuffle", [[*range(7)]], {}, [[5, 3, 4, 2, 6, 0, 1], [5, 0, 4, 3, 2, 6, 1]]),
        ("Multinomial", [[[0.0, 1, 2]], 6], {}, [[[1, 2, 2, 2, 1, 2]], [[2, 0, 1, 2, 2, 1]]]),
    ],
)
def test_a_second_run_continues_the_stream(name, inputs, attrs, runs):
    context = Context()
    for expected in runs:
        drawn = run(name, *inputs, context=context, seed=7, seed2=11, **attrs)
        assert_allclose(drawn, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        (float16, [0.998046875, 0.27734375, 0.3984375]),
        (bfloat16, [0.984375, 0.21875, 0.1875]),
        (float32, [0.7476804256439209, 0.7566256523132324, 0.8433103561401367]),
        (float64, [0.9814439802553983, 0.7464831289745613, 0.6701934653369275]),
    ],
)
def test_a_seed_and_its_key_and_counter_give_the_same_values(dtype, expected):
    key, counter = run("StatelessRandomGetKeyCounter", SEED)
    assert (key.tolist(), counter.tolist()) == ([6403228833514061428], [0, 1432497372691926344])
    assert_same(run("StatelessRandomUniform", [3], SEED, dtype=dtype), expected)
    assert_same(run("StatelessRandomUniformV2", [3], key, counter, PHILOX, dtype=dtype), expected)


def test_rejection_sampling_over_many_groups():
    drawn = run("StatelessTruncatedNormal", [1000], SEED, dtype=float64)
    assert abs(drawn).max() < 2
    assert drawn.sum() == pytest.approx(12.12533361024622, abs=1e-10)


@pytest.mark.parametrize(("before", "after"), [([-1, 5], [0, 6]), ([-1, -1], [0, 0])])
def test_the_counter_carries(before, after):
    def words(count, counter):
        inputs = [count], np.uint64([9]), np.array(counter).astype(np.uint64), PHILOX
        return run("StatelessRandomUniformFullIntV2", *inputs, dtype=uint32)

    assert_same(words(8, before)[4:], words(4, after))


def test_without_seeds_sessions_differ():
    first, second = (run("RandomUniform", [4], dtype=float64) for _ in range(2))
    assert (first != second).all()


def test_concurrent_runs_share_out_one_stream():
    def draw(context):
        return float(run("RandomUniform", [1], context=context, dtype=float64, seed=1)[0])

    with ThreadPoolExecutor(4) as pool:
        concurrent = sorted(pool.map(draw, [Context()] * 20))
    assert concurrent == sorted(map(draw, [Context()] * 20))


def test_edges():
    assert run("StatelessRandomNormal", np.int32([]), SEED).shape == ()
    assert run("RandomUniformInt", [0], 3, 3).shape == (0,)
    assert_same(run("StatelessMultinomial", [[NAN, -INF, 0, INF]], 3, SEED), [[2, 2, 2]])


@pytest.mark.parametrize(
    ("name", "inputs", "cause"),
    [
        ("StatelessRandomUniform", [[-1], SEED], "negative"),
        ("StatelessRandomUniform", [[1], [1, 2, 3]], "seed"),
        ("RandomUniformInt", [[1], 3, 3], "no integer"),
        ("StatelessRandomUniformV2", [[1], np.uint64([1]), np.uint64([1]), PHILOX], "counter"),
        ("StatelessRandomUniformV2", [[1], np.uint64([1]), np.uint64([1, 2]), 2], "Philox"),
        ("Multinomial", [np.zeros((1, 0)), 1], "no class"),
    ],
)
def test_bad_input(name, inputs, cause):
    with pytest.raises(InvalidArgumentError, match=cause):
        run(name, *inputs)
