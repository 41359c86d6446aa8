import numpy as np
import pytest

from graphrt import ops
from graphrt.ir import dtypes
from graphrt.ops.media.resampling import FILTERS
from tests.support import check_kernel

PLACEMENTS = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
SHAPES = [
    ((2, 7, 9, 1), [20, 37]),
    ((1, 40, 70, 2), [3, 17]),
    ((3, 61, 83, 3), [50, 48]),
    ((1, 1, 1, 4), [2, 3]),
    ((1, 9, 5, 3), [9, 5]),
    ((2, 75, 11, 21), [1, 23]),
]


def pixels(shape, dtype="float32"):
    values = np.random.default_rng(shape).uniform(0, 120, shape)
    return values.astype(dtypes.as_dtype(dtype).numpy)


@pytest.mark.parametrize("attrs", PLACEMENTS)
@pytest.mark.parametrize("name", ["Bilinear", "NearestNeighbor", "Bicubic", "Area"])
def test_resizes_round_as_their_references(name, attrs):
    resize = getattr(ops, f"Resize{name}")
    attrs = {} if name == "Area" and "half_pixel_centers" in attrs else attrs
    for shape, size in SHAPES:
        for dtype in ("float32", "uint8"):
            x = pixels(shape, dtype)
            check_kernel(lambda x, size: resize(x, size, **attrs), x, np.int32(size), threads=3)


@pytest.mark.parametrize(
    "dtype", ["int8", "int16", "uint16", "int32", "int64", "float16", "bfloat16", "float64"]
)
def test_every_stored_dtype(dtype):
    def build(x):
        crops = ops.CropAndResize(x, [[0.1, 0.2, 0.9, 1.1]], [1], [6, 5])
        resizes = ops.ResizeBilinear, ops.ResizeBicubic, ops.ResizeArea, ops.ResizeNearestNeighbor
        return [crops, *(resize(x, [8, 19]) for resize in resizes)]

    for channels in (3, 6):
        check_kernel(build, pixels((2, 300, 9, channels), dtype), threads=1)


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("kernel", FILTERS)
def test_filters(kernel, antialias):
    def build(x, size, scale):
        return ops.ScaleAndTranslate(x, size, scale, [0.5, -1.25], kernel, antialias)

    for shape, size in SHAPES:
        scale = np.float32(size) / np.float32(shape[1:3])
        check_kernel(build, pixels(shape), np.int32(size), scale, tolerance=1e-5, threads=2)


@pytest.mark.parametrize("attrs", PLACEMENTS)
def test_gradients(attrs):
    def build(grad, like):
        return (
            ops.ResizeBilinearGrad(grad, like, **attrs),
            ops.ResizeBicubicGrad(grad, like, **attrs),
            ops.ResizeNearestNeighborGrad(grad, ops.Shape(like)[1:3], **attrs),
        )

    for shape, size in SHAPES:
        like = pixels((shape[0], *size, shape[3]))
        check_kernel(build, pixels(shape), like, tolerance=1e-5, threads=2)


@pytest.mark.parametrize("method", ["bilinear", "nearest"])
@pytest.mark.parametrize("count", [0, 40])
def test_crops(method, count):
    rng = np.random.default_rng(0)
    boxes = np.float32(rng.uniform(-0.4, 1.4, (count, 4)))
    for shape, size in SHAPES:
        owners = rng.integers(0, shape[0], count, np.int32)
        arrays = pixels(shape), boxes, owners, np.int32(size)
        check_kernel(lambda *given: ops.CropAndResize(*given, method, -3.0), *arrays, threads=2)


@pytest.mark.parametrize("channels", [1, 3, 5])
def test_infinities_and_nan_reach_only_the_results_that_read_them(channels):
    x = pixels((1, 24, 30, channels))
    x[0, 0, 0], x[0, 11, 14], x[0, 23, 28] = np.inf, np.nan, -np.inf

    def build(x):
        resizes = ops.ResizeBilinear, ops.ResizeBicubic, ops.ResizeArea
        scaled = ops.ScaleAndTranslate(x, [16, 15], [0.6, 0.5], [0.0, 0.0], "triangle")
        return [scaled, *(resize(x, size) for resize in resizes for size in ([48, 60], [9, 13]))]

    with np.errstate(invalid="ignore"):
        check_kernel(build, x, tolerance=1e-5)
