import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphrt.errors import InvalidArgumentError
from tests.ops.direct import normal, run, slope

X, GRAD, DIRECTION = (normal(2, 3, 2, 4, dtype="float32", seed=seed) for seed in range(3))
SCALE, OFFSET, MEAN, VARIANCE = abs(normal(4, 4, dtype="float32")) + 0.5
PIXELS = (0, 1, 2)


@pytest.mark.parametrize("version", ["", "V2", "V3"])
def test_inference_uses_the_given_moments(version):
    y, mean, *_ = run(
        f"FusedBatchNorm{version}", X, SCALE, OFFSET, MEAN, VARIANCE, is_training=False
    )
    assert_allclose(y, (X - MEAN) / np.sqrt(VARIANCE + 1e-4) * SCALE + OFFSET, atol=1e-5)
    assert_allclose(mean, MEAN)


def test_the_oldest_batch_norm_may_leave_out_the_scale():
    attrs = {"variance_epsilon": 0.5, "scale_after_normalization": False}
    y = run("BatchNormWithGlobalNormalization", X, MEAN, VARIANCE, OFFSET, SCALE, **attrs)
    assert_allclose(y, (X - MEAN) / np.sqrt(VARIANCE + 0.5) + OFFSET, atol=1e-5)


def test_training_averages_the_unbiased_variance_and_reserves_the_biased():
    outputs = run("FusedBatchNormV3", X, SCALE, OFFSET, MEAN, VARIANCE, exponential_avg_factor=0.25)
    assert_allclose(outputs[0].mean(PIXELS), OFFSET, atol=1e-5)
    assert_allclose(outputs[1], 0.75 * MEAN + 0.25 * X.mean(PIXELS), atol=1e-5)
    assert_allclose(outputs[2], 0.75 * VARIANCE + 0.25 * X.var(PIXELS, ddof=1), atol=1e-5)
    assert_allclose(outputs[4], X.var(PIXELS), atol=1e-5)


def test_training_needs_no_moments_but_inference_does():
    inputs = np.moveaxis(X, 3, 1), SCALE, OFFSET, MEAN[:0], MEAN[:0]
    y = run("FusedBatchNorm", *inputs, data_format="NCHW")[0]
    assert_allclose(y.std((0, 2, 3)), SCALE, rtol=1e-3)
    with pytest.raises(InvalidArgumentError, match="length of mean"):
        run("FusedBatchNorm", *inputs, data_format="NCHW", is_training=False)


def test_an_empty_batch_has_no_moments():
    assert np.isnan(run("FusedBatchNorm", X[:0], SCALE, OFFSET, MEAN, VARIANCE)[1:]).all()


@pytest.mark.parametrize("training", [False, True])
def test_batch_norm_gradients(training):
    def forward(x, scale=SCALE):
        return run("FusedBatchNormV3", x, scale, OFFSET, MEAN, VARIANCE, is_training=training)

    by_x, by_scale, by_offset, *_ = run(
        "FusedBatchNormGradV3", GRAD, X, SCALE, *forward(X)[3:], is_training=training
    )
    along_x = slope(lambda x: np.vdot(forward(x)[0], GRAD), X, DIRECTION)
    along_scale = slope(lambda scale: np.vdot(forward(X, scale)[0], GRAD), SCALE, MEAN)
    assert_allclose([np.vdot(by_x, DIRECTION), by_scale @ MEAN], [along_x, along_scale], rtol=5e-3)
    assert_allclose(by_offset, GRAD.sum(PIXELS), atol=1e-5)


def test_a_zero_variance_makes_the_scales_gradient_infinite():
    x, one = np.float32([1, -3]).reshape(2, 1, 1, 1), np.ones(1, np.float32)
    inputs = np.ones_like(x), x, one, 0 * one, 0 * one
    assert run("FusedBatchNormGrad", *inputs, epsilon=0.0, is_training=False)[1] == -np.inf


def test_local_response_and_its_gradient():
    attrs = {"depth_radius": 1, "bias": 2.0, "alpha": 0.5, "beta": 0.75}
    y = run("LRN", X, **attrs)
    near = abs(np.arange(4) - np.arange(4)[:, None]) <= 1
    assert_allclose(y, X / (2 + 0.5 * (X * X) @ near) ** 0.75, rtol=1e-5)
    expected = slope(lambda x: np.vdot(run("LRN", x, **attrs), GRAD), X, DIRECTION)
    assert_allclose(np.vdot(run("LRNGrad", GRAD, X, y, **attrs), DIRECTION), expected, rtol=5e-3)
