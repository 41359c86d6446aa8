"""Gradient cases of convolutions, pooling, normalization, losses and resizing.

Some of these ops exist only in float32, and are compared more loosely.
"""

import numpy as np

from graphrt import ops
from tests.autodiff.gradient_cases import case, followed_by, positive, real, single, spaced

case("Softmax", real(2, 3))
case("LogSoftmax", real(2, 2, 3))
case(
    "SoftmaxCrossEntropyWithLogits",
    real(2, 3),
    real(2, 3),
    build=lambda f, logits, scores: f(logits, ops.Softmax(scores)),
)
case("SoftmaxCrossEntropyWithLogits", real(2, 3), build=lambda f, x: f(x, [[0.25, 0.5, 0.25]])[0])
case("SparseSoftmaxCrossEntropyWithLogits", real(2, 3), build=followed_by([2, 0]))
case("SparseSoftmaxCrossEntropyWithLogits", real(2, 3), build=lambda f, x: f(x, [2, 0])[0])


def convolutions(names, image, weights, result, **attrs):
    case(names[0], real(*image), real(*weights), **attrs)
    case(names[1], real(*weights), real(*result), build=lambda f, *xs: f(image, *xs), **attrs)
    case(names[2], real(*image), real(*result), build=lambda f, x, g: f(x, weights, g), **attrs)


PLAIN = "Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"
DEPTHWISE = [f"DepthwiseConv2dNative{end}" for end in ("", "BackpropInput", "BackpropFilter")]
VOLUMES = "Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"
IMAGE, ONES, TWOS = (1, 4, 5, 2), [1] * 4, [1, 2, 2, 1]
EXPLICIT = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 0, 0, 1, 0, 0]}
convolutions(PLAIN, IMAGE, (2, 3, 2, 3), (1, 2, 3, 3), strides=TWOS, padding="SAME")
convolutions(PLAIN, IMAGE, (2, 2, 1, 2), (1, 3, 4, 2), strides=ONES, dilations=TWOS, **EXPLICIT)
convolutions(
    PLAIN,
    (1, 2, 3, 3),
    (2, 2, 2, 1),
    (1, 1, 2, 2),
    strides=ONES,
    padding="VALID",
    data_format="NCHW",
)
convolutions(DEPTHWISE, IMAGE, (2, 2, 2, 2), (1, 2, 2, 4), strides=TWOS, padding="VALID")
convolutions(
    VOLUMES, (1, 3, 2, 3, 2), (2, 1, 2, 2, 2), (1, 2, 2, 2, 2), strides=[1] * 5, padding="VALID"
)

WINDOW = {"ksize": [1, 2, 3, 1], "strides": [1, 2, 1, 1], "padding": "SAME"}
SIZES, POOLED = (WINDOW["ksize"], WINDOW["strides"]), (1, 2, 5, 2)
CUBE = {"ksize": [1, 2, 2, 2, 1], "strides": [1] * 5, "padding": "VALID"}
VOLUME, POOLED_VOLUME = (1, 2, 3, 3, 1), (1, 1, 2, 2, 1)
case("AvgPool", real(*IMAGE), **WINDOW)
case("AvgPoolGrad", real(*POOLED), build=lambda f, g: f(IMAGE, g), **WINDOW)
case("AvgPool3D", real(*VOLUME), **CUBE)
case("AvgPool3DGrad", real(*POOLED_VOLUME), build=lambda f, g: f(VOLUME, g), **CUBE)
case("MaxPool", real(*IMAGE), **WINDOW)
case("MaxPool", real(*IMAGE), **{**WINDOW, **EXPLICIT})
case("MaxPoolV2", real(*IMAGE), build=followed_by(*SIZES), padding="SAME")
case("MaxPool3D", spaced(*VOLUME), **CUBE)
for name, shape in ("MaxPoolGrad", POOLED), ("MaxPoolGradGrad", IMAGE):
    arrays = real(*IMAGE), real(*shape)
    case(name, *arrays, build=lambda f, x, g: f(x, ops.MaxPool(x, **WINDOW), g), **WINDOW)
    case(
        f"{name}V2",
        *arrays,
        build=lambda f, x, g: f(x, ops.MaxPool(x, **WINDOW), g, *SIZES, "SAME"),
    )
for name, shape in ("MaxPool3DGrad", POOLED_VOLUME), ("MaxPool3DGradGrad", VOLUME):
    arrays = spaced(*VOLUME), single(*shape)
    case(name, *arrays, build=lambda f, x, g: f(x, ops.MaxPool3D(x, **CUBE), g), **CUBE)
for across in False, True:
    attrs = {**WINDOW, "include_batch_in_index": across}
    case("MaxPoolWithArgmax", real(2, 4, 5, 2), **attrs)
    case(
        "MaxPoolGradWithArgmax",
        real(2, 4, 5, 2),
        real(2, 2, 5, 2),
        build=lambda f, x, g, attrs=attrs: f(x, g, ops.MaxPoolWithArgmax(x, **attrs)[1]),
        **attrs,
    )


def normalized_backward(backward, dy, x, scale, mean, variance):
    """In training, the moments must be those of x."""
    if backward.keywords["is_training"]:
        mean, variance = ops.FusedBatchNormV3(x, scale, scale, [], [], **backward.keywords)[3:5]
    spare = [0.0] * backward.func.__name__.endswith("V3")
    return backward(dy, x, scale, mean, variance, *spare)[:3]


for version, layout, trains in [
    ("", "NHWC", True),
    ("V2", "NCHW", False),
    ("V3", "NHWC", False),
    ("V3", "NCHW", True),
    ("V3", "NDHWC", True),
]:
    shape = (2, 3, 1, 2, 3)[: len(layout) - 1] + (3,)
    vectors = single(3), single(3), single(3), positive(3).astype(np.float32)
    attrs = {"data_format": layout, "is_training": trains}
    case(
        f"FusedBatchNorm{version}",
        single(*shape),
        *vectors,
        build=lambda f, *xs: f(*xs)[:3],
        exponential_avg_factor=0.75,
        **attrs,
    )
    arrays = single(*shape), single(*shape), *vectors[1:]
    case(f"FusedBatchNormGrad{version}", *arrays, build=normalized_backward, **attrs)
RESPONSE = {"depth_radius": 1, "alpha": 0.5, "beta": 0.75}
case("LRN", single(1, 1, 2, 4), **RESPONSE)
case("LRNGrad", single(1, 1, 2, 4), single(1, 1, 2, 4), single(1, 1, 2, 4), **RESPONSE)

for attrs in {}, {"align_corners": True}, {"half_pixel_centers": True}:
    for method in "Bilinear", "Bicubic", "NearestNeighbor":
        case(f"Resize{method}", real(1, 3, 2, 2), build=followed_by([2, 5]), **attrs)
    for method in "Bilinear", "Bicubic":
        original = followed_by(np.zeros((1, 3, 2, 2)))
        case(f"Resize{method}Grad", single(1, 2, 5, 2), build=original, **attrs)
    case("ResizeNearestNeighborGrad", real(1, 2, 5, 2), build=followed_by([3, 2]), **attrs)
case("FakeQuantWithMinMaxArgsGradient", single(4), build=followed_by([-7.0, 0, 1, 7]))

boxes = np.float32([[0.1, 0.2, 0.9, 0.7], [0.8, -0.2, 0.3, 1.1]]), np.int32([1, 0]), [2, 3]
for method in "bilinear", "nearest":
    case(
        "CropAndResize",
        single(2, 3, 4, 2),
        build=followed_by(*boxes),
        method=method,
        second_order=False,
    )
placement = np.float32([0.7, 1.6]), np.float32([0.3, -1])
case("ScaleAndTranslate", single(1, 4, 3, 2), build=followed_by([3, 4], *placement))
original = np.zeros((1, 4, 3, 2), np.float32)
case("ScaleAndTranslateGrad", single(1, 3, 4, 2), build=followed_by(original, *placement))
window = {"strides": [1, 2, 1, 1], "rates": [1, 1, 2, 1], "padding": "SAME"}
case("Dilation2D", real(1, 4, 4, 2), real(2, 2, 2), second_order=False, **window)
cells = {"pooling_ratio": [1, 1.5, 2, 1], "overlapping": True, "deterministic": True, "seed": 1}
for kind in "Max", "Avg":
    case(
        f"Fractional{kind}Pool",
        real(1, 5, 5, 2),
        build=lambda f, x: f(x)[0],
        second_order=False,
        **cells,
    )
case(
    "Conv",
    real(2, 1, 5, 4),
    real(2, 2, 2),
    strides=[1, 2, 1],
    padding="SAME",
    batch_dims=2,
    groups=2,
)
