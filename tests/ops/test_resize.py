import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphrt.errors import InvalidArgumentError
from tests.ops.direct import normal, run

ROW = np.float32([0, 4, 8]).reshape(1, 1, 3, 1)
GRID = np.arange(9, dtype=np.uint8).reshape(1, 3, 3, 1)
CORNERS, CENTERS = {"align_corners": True}, {"half_pixel_centers": True}


@pytest.mark.parametrize(
    ("op_type", "attrs", "expected"),
    [
        ("ResizeBilinear", {}, [0, 2, 4, 6, 8, 8]),
        ("ResizeBilinear", CORNERS, [0, 2, 4, 6, 8]),
        ("ResizeBilinear", CENTERS, [0, 1, 3, 5, 7, 8]),
        ("ResizeNearestNeighbor", {}, [0, 4]),
        ("ResizeNearestNeighbor", CORNERS, [0, 4, 4, 8, 8]),
        ("ResizeNearestNeighbor", CENTERS, [0, 8]),
        ("ResizeBicubic", {}, [0, 1.625, 4, 6.375, 8, 8.375]),
        ("ResizeBicubic", CENTERS, [4]),
        ("ResizeArea", {}, [4 / 3, 20 / 3]),
        ("ResizeArea", CORNERS, [2, 8]),
    ],
)
def test_sampling(op_type, attrs, expected):
    resized = run(op_type, ROW, [2, len(expected)], **attrs)
    assert_allclose(resized[0, :, :, 0], [expected] * 2, atol=1e-5)


@pytest.mark.parametrize("attrs", [{}, CORNERS, CENTERS])
@pytest.mark.parametrize("op_type", ["ResizeBilinear", "ResizeBicubic", "ResizeNearestNeighbor"])
def test_gradients_are_adjoint(op_type, attrs):
    x, grad = normal(2, 4, 7, 3, dtype="float32"), normal(2, 9, 3, 3, dtype="float32")
    by_x = run(f"{op_type}Grad", grad, [4, 7] if "Nearest" in op_type else x, **attrs)
    assert_allclose(np.vdot(by_x, x), np.vdot(run(op_type, x, [9, 3], **attrs), grad), atol=1e-4)


@pytest.mark.parametrize(
    ("images", "size", "attrs", "message"),
    [
        (ROW, [0, 2], {}, "positive"),
        (ROW, [2, 2, 2], {}, "height, width"),
        (ROW[:, :0], [2, 2], {}, "empty"),
        (ROW, [2, 2], CORNERS | CENTERS, "both set"),
    ],
)
def test_bad_resizes(images, size, attrs, message):
    with pytest.raises(InvalidArgumentError, match=message):
        run("ResizeBilinear", images, size, **attrs)


def test_crops_blend_flip_and_extrapolate():
    boxes = [[0.25, 0.25, 1.0, 1.0], [1.0, 1.0, 0.0, 0.0], [0.0, -1.0, 2.0, 1.0]]
    images = np.concatenate([GRID, GRID + 10])
    crops = run("CropAndResize", images, boxes, [0, 1, 0], [2, 2], extrapolation_value=-1.0)
    assert crops.reshape(3, 4).tolist() == [[2, 3.5, 6.5, 8], [18, 16, 12, 10], [-1, 2, -1, -1]]


def test_a_crop_of_one_pixel_reads_the_centre_and_rounds_up():
    assert run("CropAndResize", GRID, [[0.0, 0.0, 0.5, 0.5]], [0], [1, 1], method="nearest") == 4


def test_no_boxes():
    assert run("CropAndResize", GRID, np.zeros((0, 4), "f"), np.int32([]), [2, 5]).shape == (
        0,
        2,
        5,
        1,
    )


@pytest.mark.parametrize(
    ("corner", "image", "message"),
    [(0.0, -1, "box_ind"), (0.0, 1, "box_ind"), (np.nan, 0, "finite")],
)
def test_bad_boxes(corner, image, message):
    with pytest.raises(InvalidArgumentError, match=message):
        run("CropAndResize", GRID, [[corner, 0.0, 1.0, 1.0]], [image], [2, 2])


def test_scaling_through_a_filter():
    def scaled(width, scale, shift, **attrs):
        row = np.float32([0, 8, 16, 32]).reshape(1, 1, 4, 1)
        return run(
            "ScaleAndTranslate", row, [1, width], [1.0, scale], [0.0, shift], **attrs
        ).ravel()

    np.testing.assert_allclose(scaled(4, 1, 2), [0, 0, 0, 8], atol=1e-5)
    np.testing.assert_allclose(scaled(2, 0.5, 0, kernel_type="box"), [4, 24])
    np.testing.assert_allclose(scaled(2, 0.5, 0, kernel_type="triangle"), [40 / 7, 152 / 7], 1e-6)
    np.testing.assert_allclose(scaled(2, 0.5, 0, kernel_type="triangle", antialias=False), [4, 24])
