import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.errors import InvalidArgumentError
from tests.lowering.fusing import check_lowered, normal
from tests.support import run

MEAN = np.float32([0.485, 0.456, 0.406])
RESIZES = {
    "bilinear": lambda x: ops.ResizeBilinear(x, [21, 34], half_pixel_centers=True),
    "nearest": lambda x: ops.ResizeNearestNeighbor(x, [21, 34]),
    "bicubic": lambda x: ops.ResizeBicubic(x, [21, 34]),
    "filter": lambda x: ops.ScaleAndTranslate(x, [21, 34], [0.4, 0.6], [0.0, 0.0]),
}
READS = {
    "cast": lambda x: floats(x),
    "flipped channels": lambda x: floats(x)[..., ::-1],
    "mirrored": lambda x: ops.ReverseV2(floats(x), [2]),
    "cropped": lambda x: floats(x[1:, 40:3:-2, 5:-4]) * (1 / 255),
    "centred": lambda x: floats(x)[:, 3:] - MEAN,
    "rounded": lambda x: floats(ops.Cast(floats(x) / 7.0, rt.float16)),
}


def frames(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def floats(x):
    return ops.Cast(x, rt.float32)


@pytest.mark.parametrize("read", READS)
@pytest.mark.parametrize("resize", RESIZES)
def test_a_frame_is_prepared_by_one_kernel(resize, read):
    def pixels(x):
        return (RESIZES[resize](READS[read](x)) / 255.0 - MEAN) / MEAN[::-1]

    check_lowered(pixels, frames(3, 50, 61, 3), steps=1)
    check_lowered(lambda x: ops.Transpose(pixels(x), [0, 3, 1, 2]), frames(2, 45, 40, 3), steps=1)


@pytest.mark.parametrize(
    ("shape", "read"),
    [
        ((1, 30, 40, 4), lambda x: x[..., :3]),
        ((1, 30, 40, 3), lambda x: x[..., 1:2]),
        ((2, 30, 40, 9), lambda x: x[..., 1::3]),
        ((2, 30, 40, 9), lambda x: x[..., 2:]),
        ((30, 40), lambda x: x[None, :, :, None]),
    ],
)
def test_chosen_channels(shape, read):
    for resize in RESIZES.values():
        check_lowered(lambda x, resize=resize: resize(read(floats(x))), frames(*shape), steps=1)


def test_one_image_to_planes_of_bytes():
    def build(x):
        image = ops.Squeeze(RESIZES["bilinear"](ops.ExpandDims(x, 0)), [0])
        planes = ops.Transpose(ops.BiasAdd(image, MEAN), [2, 0, 1]) * MEAN[:, None, None]
        return ops.Cast(ops.ClipByValue(ops.Round(planes), 0.0, 255.0), rt.uint8)

    check_lowered(build, frames(50, 61, 3), steps=1)


def test_what_lies_outside_a_box_is_normalized_too():
    def build(x, boxes):
        crops = ops.CropAndResize(floats(x)[..., ::-1], boxes, [0, 0, 0], [9, 20], "bilinear", 5.0)
        return ops.Transpose(crops - MEAN, [0, 3, 1, 2])

    check_lowered(build, frames(1, 30, 40, 3), normal(3, 4), steps=1)


@pytest.mark.parametrize(
    "build",
    [
        lambda x: RESIZES["bilinear"](floats(x)[..., ::-1] - MEAN),
        lambda x: RESIZES["bilinear"](ops.Pad(floats(x), [[0, 0], [1, 1], [2, 2], [0, 0]])),
        lambda x: RESIZES["bilinear"](x) * normal(34, 1),
        lambda x: ops.Transpose(RESIZES["bilinear"](x), [0, 2, 1, 3]),
        lambda x: [y := floats(x), z := RESIZES["bicubic"](y), z + 1.0],
    ],
)
def test_what_cannot_join_stays_outside(build):
    check_lowered(build, frames(1, 30, 40, 3))


def test_a_bad_size_is_blamed_on_the_resize():
    def build(x, size):
        return ops.ResizeBilinear(floats(x), size, name="shrink") + 1.0

    with pytest.raises(InvalidArgumentError, match=r"'shrink'.*new size"):
        run(build, frames(1, 4, 4, 3), np.int32([0, 2]))
