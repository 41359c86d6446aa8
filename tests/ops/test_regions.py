"""Warps, regions, random crops, fractional pools and the rarer convolutions."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from tests.ops.direct import evaluate, normal, refuses, run

RAMP = np.arange(12, dtype=np.float32).reshape(1, 3, 4, 1)
GRID = np.float32(np.arange(35).reshape(1, 5, 7, 1) * 11 % 17)
BOXES = np.float32([[[0.2, 0.1, 0.9, 0.7]]])

# The op, its inputs, its attributes, and TensorFlow's outputs, flattened.
CASES = [
    (
        "ImageProjectiveTransformV3",
        [RAMP, np.float32([[1, 0, -2.5, 0, 1, 1, 0, 0]]), [1, 8], np.float32(-1)],
        {"interpolation": "NEAREST", "fill_mode": "CONSTANT"},
        [[-1, -1, -1, 5, 6, 7, -1, -1]],
    ),
    (
        "ImageProjectiveTransformV3",
        [RAMP, np.float32([[1, 0, -2.5, 0, 1, 1, 0, 0]]), [1, 8], np.float32(-1)],
        {"interpolation": "BILINEAR", "fill_mode": "CONSTANT"},
        [[-1, -1, 1.5, 4.5, 5.5, 6.5, 3, -1]],
    ),
    (
        "ImageProjectiveTransformV3",
        [RAMP, np.float32([[1, 0, -2.5, 0, 1, 1, 0, 0]]), [1, 8], np.float32(-1)],
        {"interpolation": "BILINEAR", "fill_mode": "REFLECT"},
        [[5.5, 4.5, 4, 4.5, 5.5, 6.5, 7, 6.5]],
    ),
    (
        "ImageProjectiveTransformV3",
        [RAMP, np.float32([[1, 0, -2.5, 0, 1, 1, 0, 0]]), [1, 8], np.float32(-1)],
        {"interpolation": "BILINEAR", "fill_mode": "WRAP"},
        [[5.5, 6.5, 7, 4.5, 5.5, 6.5, 4, 4.5]],
    ),
    (
        "ImageProjectiveTransformV3",
        [RAMP, np.float32([[1, 0, -2.5, 0, 1, 1, 0, 0]]), [1, 8], np.float32(-1)],
        {"interpolation": "NEAREST", "fill_mode": "NEAREST"},
        [[4, 4, 4, 5, 6, 7, 7, 7]],
    ),
    (
        "CropAndResizeGradBoxes",
        [RAMP[:, :2, :3], GRID, BOXES[0], [0]],
        {},
        [[-28.0, 3.0, 9.6001, 22.2001]],
    ),
    ("DrawBoundingBoxes", [RAMP * 0, BOXES], {}, [[1, 1, 1, 0, 1, 1, 1, 0, 0, 0, 0, 0]]),
    (
        "DrawBoundingBoxesV2",
        [RAMP * 0, BOXES - 0.7, RAMP[0, 1:, :, 0]],
        {},
        [[4, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]],
    ),
    (
        "ExtractGlimpse",
        [RAMP, [2, 2], np.float32([[1, 3]])],
        {"centered": False, "normalized": False, "uniform_noise": False, "noise": "zero"},
        [[2, 3, 6, 7]],
    ),
    (
        "ExtractGlimpseV2",
        [RAMP, [2, 2], np.float32([[1, 3]])],
        {"centered": False, "normalized": False, "uniform_noise": False, "noise": "zero"},
        [[7, 0, 11, 0]],
    ),
    (
        "NonMaxSuppressionWithOverlaps",
        [GRID[0, :, :5, 0], GRID[0, 1, :5, 0], 5, 9.0, 1.0],
        {},
        [[2, 0, 4]],
    ),
    (
        "StatelessSampleDistortedBoundingBox",
        [[40, 60, 3], BOXES, 0.5, [1, 2]],
        {},
        [[0, 3, 0], [39, 48, -1], [0, 0.05, 0.975, 0.85]],
    ),
    (
        "SampleDistortedBoundingBox",
        [[40, 60, 3], BOXES],
        {"seed": 1, "seed2": 2},
        [[6, 9, 0], [16, 16, -1], [0.15, 0.15, 0.55, 0.4167]],
    ),
    (
        "FractionalMaxPool",
        [GRID],
        {"pooling_ratio": [1, 2, 2, 1], "deterministic": True, "seed": 3},
        [[14, 16, 15, 15, 12, 16], [0, 2, 5], [0, 3, 5, 7]],
    ),
    (
        "FractionalAvgPool",
        [GRID],
        {
            "pooling_ratio": [1, 2, 2, 1],
            "deterministic": True,
            "seed": 3,
            "pseudo_random": True,
            "overlapping": True,
        },
        [[7.0833, 7.6667, 10, 6.6667, 6.7778, 8.1667], [0, 2, 5], [0, 3, 5, 7]],
    ),
    (
        "Conv",
        [GRID[None], RAMP[0, :2, :, :, None]],
        {"strides": [1, 2, 2, 1], "padding": "VALID", "batch_dims": 2},
        [[260, 247, 237, 258]],
    ),
    (
        "FusedPadConv2D",
        [RAMP, [[0, 0], [1, 0], [0, 1], [0, 0]], RAMP[0, ..., None]],
        {"mode": "REFLECT", "strides": [1, 1, 1, 1], "padding": "VALID"},
        [[290, 314, 506, 530]],
    ),
    (
        "FusedResizeAndPadConv2D",
        [RAMP, [2, 4], [[0, 0], [1, 0], [0, 1], [0, 0]], RAMP[0, ..., None]],
        {"mode": "SYMMETRIC", "strides": [1, 1, 1, 1], "padding": "VALID"},
        [[342, 387]],
    ),
    ("DataFormatDimMap", [[-1, 0, 1, 2]], {}, [[1, 0, 2, 3]]),
    ("DataFormatVecPermute", [[5, 6, 7, 8]], {}, [[5, 8, 6, 7]]),
    ("DataFormatVecPermute", [[[1, 2], [3, 4]]], {"dst_format": "NCWH"}, [[3, 4, 1, 2]]),
]


@pytest.mark.parametrize(("op_type", "inputs", "attrs", "expected"), CASES)
def test_answers_are_those_of_tensorflow(op_type, inputs, attrs, expected):
    for found, wanted in zip(evaluate(op_type, *inputs, **attrs), expected, strict=True):
        np.testing.assert_allclose(found.ravel(), wanted, 1e-5, 1e-4)


def test_the_gradient_of_a_warp_is_the_inverse_warp():
    shift = np.float32([[1, 0, 1, 0, 1, 0, 0, 0]])
    with rt.Graph() as graph:
        x = rt.constant(RAMP)
        y = ops.ImageProjectiveTransformV3(x, shift, [3, 4], 9.0, "BILINEAR")
        (grad,) = rt.gradients(y * RAMP, x)
    assert rt.Session(graph).run(grad)[0, 1, :, 0].tolist() == [0, 4, 5, 6]


@pytest.mark.parametrize("noise", ["uniform", "gaussian"])
def test_a_glimpse_has_noise_beside_the_image(noise):
    found = run("ExtractGlimpseV2", RAMP, [9, 9], [[0.0, 0]], uniform_noise=False, noise=noise)
    assert 0 <= found[0, 0].min() < found[0, 0].max() <= 11


def test_backprops_that_take_tensors_for_shapes():
    x, weights, grad = (normal(*s).round() for s in [(1, 4, 4, 2), (2, 2, 2, 3), (1, 3, 3, 3)])
    attrs = {"strides": [1, 1, 1, 1], "padding": "VALID"}
    for kind, inputs in ("Input", (x.shape, weights)), ("Filter", (x, weights.shape)):
        found = run(f"Conv2DBackprop{kind}V2", x, weights, grad, **attrs)
        np.testing.assert_allclose(found, run(f"Conv2DBackprop{kind}", *inputs, grad, **attrs))


def test_refusals():
    warp = [RAMP, np.zeros((2, 8), np.float32), [2, 2]]
    refuses("ImageProjectiveTransformV2", warp, "transforms", interpolation="NEAREST")
    refuses("ImageProjectiveTransformV2", warp, "interpolation", interpolation="CUBIC")
    refuses("SampleDistortedBoundingBox", [[4, 4, 3], BOXES + 1], "leaves the image")
    refuses("SampleDistortedBoundingBox", [[4, 4, 3], BOXES[:, :0]], "no boxes")
    refuses("FractionalMaxPool", [RAMP], "pooled by", pooling_ratio=[1, 4, 1, 1])
    edges = np.int64([0, 9]), np.int64([0, 4])
    refuses("FractionalAvgPoolGrad", [np.int64(RAMP.shape), RAMP[:, :1, :1], *edges], "sequence")
    refuses("DataFormatDimMap", [0], "formats", dst_format="NHWD")
