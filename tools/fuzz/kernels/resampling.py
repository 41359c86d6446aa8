"""Random resizes and crops, alone and among the nodes that fuse with them; other image ops."""

import numpy as np

from graphrt.ops.media.resampling import FILTERS
from graphrt.ops.media.warping import FILL_MODES, INTERPOLATIONS
from tools.fuzz.kernels.draws import chance, data, images, number, pick
from tools.fuzz.kernels.nodes import Case, Leaf, Node, fixed

_SUMS = 1e-5
_PLACEMENTS = {}, {"align_corners": True}, {"half_pixel_centers": True}


def _pixels(rng):
    x = images(rng)
    return x if chance(rng) else data(rng, x.shape, pick(rng, "uint8", "uint8", "int64", "float16"))


def _size(rng, dims):
    return np.int32([pick(rng, side, 2 * side, 1, number(rng, 1, 50)) for side in dims[1:3]])


def _resized(rng, x, dims):
    """And its tolerance."""
    op_type = pick(rng, "ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "ResizeArea")
    attrs = pick(rng, *_PLACEMENTS[: 2 if op_type == "ResizeArea" else 3])
    is_summed = op_type in ("ResizeBicubic", "ResizeArea")
    return Node(op_type, x, _size(rng, dims), **attrs), _SUMS * is_summed


def _scaled(rng, x, dims):
    scale, shift = np.float32(rng.uniform(0.1, 3, 2)), np.float32(rng.integers(-3, 3, 2) / 2)
    attrs = {"kernel_type": pick(rng, *FILTERS), "antialias": chance(rng)}
    return Node("ScaleAndTranslate", x, _size(rng, dims), scale, shift, **attrs), 10 * _SUMS


def _cropped(rng, x, dims):
    count = pick(rng, 0, 1, 2, 9)
    boxes = rng.uniform(-0.2, 1.2, (count, 4)).round(pick(rng, 1, 5)).astype("f")
    owners, size = rng.integers(0, dims[0], count, np.int32), rng.choice(np.int32([1, 2, 7, 24]), 2)
    attrs = {"method": pick(rng, "bilinear", "nearest"), "extrapolation_value": -7.0}
    return Node("CropAndResize", x, boxes, owners, size, **attrs), 0.0


def _alone(resample):
    def drawn(rng):
        x = _pixels(rng)
        node, tolerance = resample(rng, x, x.shape)
        return Case(node, tolerance=tolerance)

    return drawn


def gradient(rng):
    grad = images(rng)
    op_type = pick(rng, "ResizeBilinearGrad", "ResizeBicubicGrad", "ResizeNearestNeighborGrad")
    like = size = _size(rng, grad.shape)
    if op_type != "ResizeNearestNeighborGrad":
        like = np.zeros((len(grad), *size, grad.shape[3]), np.float32)
    return Case(Node(op_type, grad, like, **pick(rng, *_PLACEMENTS)), tolerance=_SUMS)


def _sliced(rng, node, dims):
    if chance(rng, 0.3):
        return Node("ReverseV2", node, fixed([number(rng, 0, 3)], np.int32)), dims
    starts = [pick(rng, 0, 0, number(rng, 0, size - 1)) for size in dims]
    steps = [pick(rng, 1, 1, 1, 2, -1) for _ in dims]
    dims = [len(range(size)[at::by]) for size, at, by in zip(dims, starts, steps, strict=True)]
    settings = (fixed(values, np.int32) for values in (starts, [0] * 4, steps))
    return Node("StridedSlice", node, *settings, end_mask=15), dims


def _adjusted(rng, node, shape):
    constant = fixed(rng.uniform(1, 3, pick(rng, (), shape)), np.float32)
    return Node(pick(rng, "Mul", "RealDiv", "Maximum"), node, constant)


def frame(rng):
    x = _pixels(rng)
    node, dims = Node("Cast", Leaf(x, "shape"), DstT=np.float32), x.shape
    for _ in range(number(rng, 0, 2)):
        node, dims = (
            _sliced(rng, node, dims) if chance(rng) else (_adjusted(rng, node, dims[3:]), dims)
        )
    node, tolerance = pick(rng, _resized, _resized, _scaled, _cropped)(rng, node, dims)
    if chance(rng):
        node = _adjusted(rng, node, dims[3:])
    if chance(rng):
        node = Node("Transpose", node, fixed([0, 3, 1, 2], np.int32))
        node = _adjusted(rng, node, (dims[3], 1, 1)) if chance(rng) else node
    return Case(node, tolerance=tolerance)


def warped(rng):
    x = _pixels(rng)
    spread = [1, 1, 20, 1, 1, 20, 0.1, 0.1]
    transforms = np.float32(rng.normal(0, spread, (pick(rng, 1, len(x)), 8)).round(pick(rng, 1, 5)))
    attrs = {"interpolation": pick(rng, *INTERPOLATIONS), "fill_mode": pick(rng, *FILL_MODES)}
    inputs = x, transforms, _size(rng, x.shape), np.float32(pick(rng, 0, 7.5))
    return Case(Node("ImageProjectiveTransformV3", *inputs, **attrs))


def recolored(rng):
    x = np.float32(rng.integers(-1, 9, (*images(rng).shape[:3], 3)) / 7)
    op_type = pick(rng, "RGBToHSV", "HSVToRGB", "AdjustHue", "AdjustSaturation")
    amounts = [np.float32(rng.normal())] * op_type.startswith("Adjust")
    return Case(Node(op_type, x, *amounts))


def decomposed(rng):
    x = Leaf(images(rng), "shape")
    bounds = np.float32(np.sort(rng.normal(size=pick(rng, (2,), (2, x.value.shape[3]))), 0))
    quantizer = "FakeQuantWithMinMaxVars" + "PerChannel" * (bounds.ndim == 2)
    node = pick(
        rng,
        Node("LRN", x, depth_radius=number(rng, 0, 4), alpha=0.1, beta=0.75),
        Node("AdjustContrastv2", x, np.float32(rng.normal())),
        Node(quantizer, x, *bounds, num_bits=number(rng, 2, 9), narrow_range=chance(rng)),
    )
    return Case(node, tolerance=_SUMS * (node.op != quantizer))


DRAWS = [
    *map(_alone, (_resized, _scaled, _cropped)),
    gradient,
    frame,
    warped,
    recolored,
    decomposed,
]
