"""Convolution, its gradients, and pooling. Channels-first data is turned around them.

A convolution gathers its windows as the rows of a matrix of patches, a bounded number at a time,
and multiplies that by the filter.
"""

from __future__ import annotations

import functools
import math
from typing import Any

from graphrt.backends.cuda.device import CupyDevice, Dims
from graphrt.backends.cuda.epilogues import EpilogueKernel
from graphrt.backends.cuda.maps import dense
from graphrt.backends.cuda.products import multiply
from graphrt.backends.cuda.source import lanes_for, stored_type, typedefs, widened
from graphrt.backends.interface import Buffer
from graphrt.ir.dtypes import bfloat16, lowest
from graphrt.ir.equations import parse_equation
from graphrt.ir.window_axes import Axis
from graphrt.lowering.primitives import Window

MOST_PATCH_BYTES = 256 << 20
_GROUPED = parse_equation("ptgi,tigo->pgo")  # pixels, taps, groups, inputs and outputs

_HEAD = "{typedefs} constexpr int LANES = {lanes};\nconst index i = thread * LANES;\n"
# For each axis {0}, from the last: `pixel` of the result ends as the number of its image.
_CORNER = "const index corner{0} = pixel % size{0} * stride{0} - pad{0}; pixel = pixel / size{0};\n"
_TAP = "const index tap{0} = tap % taps{0}; tap = tap / taps{0};\n"
# For each axis from the first: `pixel` and `place` go on to count within an image and a filter.
_ENTER = """const index at{0} = corner{0} + tap{0} * rate{0};
if (at{0} >= 0 && at{0} < in{0}) {{
const index pixel{1} = pixel{0} * in{0} + at{0}, place{1} = place{0} * taps{0} + tap{0};
"""
_LOOP = "for (index tap{0} = 0; tap{0} < taps{0}; ++tap{0}) {{\n"

# Row `first + i / depth` of the patch matrix is one window, as [*taps, channels].
_PATCHES = """index pixel = first + i / depth, tap = i % depth / channels;
{corners} const index pixel0 = pixel, place0 = 0;
Pack<{stored}, LANES> values = {{}};
{enter} values = load<LANES>(images + (pixel{rank} * channels + i % channels)); {leave}
store(out + i, values);
"""
# One thread makes a pack of the result, from the taps of its window.
_SLIDE = """const index filter = i % depth;
index pixel = i / depth, area = 0;
{corners} const index pixel0 = pixel, place0 = 0;
Pack<T, LANES> totals;
EACH_LANE totals[lane] = start;
{enter} const index place = place{rank};
const auto values = load<LANES>(images + (pixel{rank} * channels + filter / multiplier));
{step}; ++area; {leave}
"""
# What is done with each tap's `values`, and then with `totals`.
_SLIDES = {
    "depthwise": (
        "const auto factors = load<LANES>(weights + (place * depth + filter));\n"
        "EACH_LANE totals[lane] = fma(T(values[lane]), T(factors[lane]), totals[lane])",
        "",
    ),
    # It passes over NaN.
    "max": ("EACH_LANE if (T(values[lane]) > totals[lane]) totals[lane] = values[lane]", ""),
    "average": ("EACH_LANE totals[lane] += T(values[lane])", "EACH_LANE totals[lane] /= T(area);"),
}


@functools.lru_cache(maxsize=1024)
def _body(operation: str, rank: int, dtype: Any, lanes: int) -> str:
    slide = _SLIDES.get(operation)
    corner, enter = (_CORNER, _LOOP + _ENTER) if slide else (_CORNER + _TAP, _ENTER)
    text = (_HEAD + (_SLIDE if slide else _PATCHES)).format(
        typedefs=typedefs(dtype),
        lanes=lanes,
        stored=stored_type(dtype),
        corners="".join(corner.format(axis) for axis in reversed(range(rank))),
        enter="".join(enter.format(axis, axis + 1) for axis in range(rank)),
        leave="}" * (rank * enter.count("{{")),
        rank=rank,
        step=slide and slide[0],
    )
    return text + slide[1] if slide else text


class WindowKernel:
    def __init__(self, gpu: CupyDevice, window: Window) -> None:
        self._gpu, self._window = gpu, window
        self._weights = None if window.weights is None else gpu.device_constant(window.weights)
        self._epilogue = EpilogueKernel(gpu, window.epilogue, window.dtype)

    def __call__(self, inputs: list[Any], shape: Dims) -> list[Buffer] | None:
        gpu, window, images = self._gpu, self._window, inputs[0]
        if 0 in shape:
            return [gpu.xp.empty(shape, images.dtype)]
        if window.channels_first:
            images, shape = gpu.xp.moveaxis(images, 1, -1), (shape[0], *shape[2:], shape[1])
        weights, filters, taps = None, images.shape[-1], None
        if window.operation in ("convolution", "depthwise"):
            weights = dense(gpu, inputs[1] if self._weights is None else self._weights.buffer())
            filters = weights.shape[-1] * (filters if window.operation == "depthwise" else 1)
            taps = weights.shape[:-2]
        pixels, sizes = geometry(window.axes, taps, images.shape)
        if pixels * filters != math.prod(shape):  # what the epilogue adds is larger
            return None
        images, arguments = dense(gpu, images), self._epilogue.arguments(inputs, shape)
        out = gpu.xp.empty((pixels, filters), images.dtype)
        if window.operation == "convolution":
            self._convolve(out, images, weights, sizes, arguments)
        else:
            arguments |= sizes | ({} if weights is None else {"weights": weights})
            self._slide(out, images, arguments)
        out = out.reshape(shape)
        return [gpu.xp.moveaxis(out, -1, 1) if window.channels_first else out]

    def _slide(self, out: Buffer, images: Buffer, arguments: dict[str, Any]) -> None:
        operation, dtype, depth = self._window.operation, out.dtype, out.shape[1]
        multiplier = depth // images.shape[-1]
        run = depth if multiplier == 1 else 1
        lanes = lanes_for(out.size, out.itemsize, run, arguments["columns"])
        body = _body(operation, len(self._window.axes), dtype, lanes) + self._epilogue.text
        arguments["start"] = widened(dtype).type(lowest(dtype) if operation == "max" else 0)
        arguments |= {"depth": depth, "multiplier": multiplier}
        self._gpu.launch(body, out.size // lanes, images=images, out=out, **arguments)

    def _convolve(
        self,
        out: Buffer,
        images: Buffer,
        weights: Buffer,
        sizes: dict[str, int],
        arguments: dict[str, Any],
    ) -> None:
        gpu, (pixels, filters), channels = self._gpu, out.shape, images.shape[-1]
        taps, inputs = math.prod(weights.shape[:-2]), weights.shape[-2]
        groups, depth, axes = channels // inputs, taps * channels, self._window.axes
        most_rows = max(MOST_PATCH_BYTES // (depth * out.itemsize), 1)
        most_rows = pixels if is_unmoved(axes, taps) else most_rows
        for first in range(0, pixels, most_rows):
            part = out[first : first + most_rows]
            patches = patches_of(gpu, images, axes, taps, sizes, first, len(part))
            if groups == 1 and out.dtype != bfloat16.numpy:
                gpu.xp.dot(patches, weights.reshape(depth, filters), out=part)
            else:
                patches = patches.reshape(-1, taps, groups, inputs)
                sums = multiply(gpu, _GROUPED, patches, weights.reshape(taps, inputs, groups, -1))
                part.reshape(sums.shape)[...] = sums
        self._epilogue.finish(out, arguments)


def is_unmoved(axes: tuple[Axis, ...], taps: int) -> bool:
    """Whether each window is one pixel, so that the images are their own patches."""
    return taps == 1 and all(axis.stride == 1 and not any(axis.explicit or ()) for axis in axes)


def patches_of(
    gpu: CupyDevice,
    images: Buffer,
    axes: tuple[Axis, ...],
    taps: int,
    sizes: dict[str, int],
    first: int,
    count: int,
) -> Buffer:
    """Those rows of the patch matrix of dense `images`."""
    depth = taps * images.shape[-1]
    if is_unmoved(axes, taps):
        return images.reshape(-1, depth)[first : first + count]
    out = gpu.xp.empty((count, depth), images.dtype)
    lanes = lanes_for(out.size, out.itemsize, images.shape[-1])
    body = _body("patches", len(axes), out.dtype, lanes)
    gpu.launch(body, out.size // lanes, images=images, out=out, first=first, depth=depth, **sizes)
    return out


@functools.lru_cache(maxsize=1024)
def geometry(axes: tuple[Axis, ...], taps: Dims | None, shape: Dims) -> tuple[int, dict[str, int]]:
    """The number of windows in channels-last images of `shape`, and a launch's sizes."""
    pixels, reach, sizes = shape[0], 0, {"channels": shape[-1]}
    for number, (axis, length) in enumerate(zip(axes, shape[1:-1], strict=True)):
        axis = axis if taps is None else axis._replace(size=taps[number])
        count, before = axis.count(length), axis.padding(length)[0]
        values = (length, count, axis.size or 0, axis.stride, axis.dilation, before)
        names = (f"{name}{number}" for name in ("in", "size", "taps", "stride", "rate", "pad"))
        sizes.update(zip(names, values, strict=True))
        pixels, reach = pixels * count, max(reach, count * axis.stride + axis.extent)
    return pixels, sizes | {"reach": max(reach, pixels)}
