"""Convolution and pooling. Channels-first data is turned around them."""

from __future__ import annotations

import functools
import math
from typing import Any

from graphrt.backends.cuda.device import CupyDevice, Dims
from graphrt.backends.cuda.epilogues import EpilogueKernel
from graphrt.backends.cuda.products import multiply
from graphrt.backends.cuda.source import typedefs, widened
from graphrt.backends.interface import Buffer
from graphrt.lowering.primitives import Window
from graphrt.ops.linalg.einsum import parse_equation
from graphrt.ops.nn.windows import Axis, lowest

_MOST_PATCH_BYTES = 256 << 20
_GROUPED = parse_equation("ptgi,tigo->pgo")  # pixels, taps, groups, inputs and outputs

# For each axis {0}, from the last: `pixel` of the result ends as the number of its image.
_CORNER = "const index corner{0} = pixel % out{0} * stride{0} - pad{0}; pixel /= out{0};\n"
_TAP = "const index tap{0} = tap % taps{0}; tap /= taps{0};\n"
# For each axis from the first: `pixel` and `place` go on to count within an image and a filter.
_ENTER = """const index at{0} = corner{0} + tap{0} * rate{0};
if (at{0} >= 0 && at{0} < in{0}) {{
const index pixel{1} = pixel{0} * in{0} + at{0}, place{1} = place{0} * taps{0} + tap{0};
"""
_LOOP = "for (index tap{0} = 0; tap{0} < taps{0}; ++tap{0}) {{\n"

# Row `first + i / depth` of the patch matrix is one window, as [*taps, channels].
_PATCHES = """{typedefs}
index pixel = first + i / depth, tap = i % depth / channels;
{corners} const index pixel0 = pixel, place0 = 0;
T value = 0;
{enter} value = images[pixel{rank} * channels + i % channels]; {leave}
out[i] = value;
"""
# One thread makes one element of the result, from the taps of its window.
_SLIDE = """{typedefs}
const index depth = channels * multiplier, filter = i % depth;
index pixel = i / depth, area = 0;
{corners} const index pixel0 = pixel, place0 = 0;
T total = start;
{enter} const index place = place{rank};
const T value = images[pixel{rank} * channels + filter / multiplier];
{step}; ++area; {leave}
"""
# What is done with each tap's `value`, and then with `total`.
_SLIDES = {
    "depthwise": ("total += value * T(weights[place * depth + filter])", ""),
    "max": ("if (value > total) total = value", ""),  # it passes over NaN
    "average": ("total += value", "total /= T(area);"),
}


def _body(window: Window, epilogue: str) -> str:
    rank, slide = len(window.axes), _SLIDES.get(window.operation)
    corner, enter = (_CORNER, _LOOP + _ENTER) if slide else (_CORNER + _TAP, _ENTER)
    text = (_SLIDE if slide else _PATCHES).format(
        typedefs=typedefs(window.dtype.numpy),
        corners="".join(corner.format(axis) for axis in reversed(range(rank))),
        enter="".join(enter.format(axis, axis + 1) for axis in range(rank)),
        leave="}" * (rank * enter.count("{{")),
        rank=rank,
        step=slide and slide[0],
    )
    return f"{text}{slide[1]}{epilogue}out[i] = total;" if slide else text


class WindowKernel:
    def __init__(self, gpu: CupyDevice, window: Window) -> None:
        self._gpu, self._window = gpu, window
        self._weights = None if window.weights is None else gpu.device_constant(window.weights)
        self._epilogue = EpilogueKernel(gpu, window.epilogue, window.dtype)
        self._body = _body(window, self._epilogue.text)

    def __call__(self, inputs: list[Any], shape: Dims) -> list[Buffer] | None:
        gpu, window, images = self._gpu, self._window, inputs[0]
        if 0 in shape:
            return [gpu.xp.empty(shape, images.dtype)]
        if window.channels_first:
            images, shape = gpu.xp.moveaxis(images, 1, -1), (shape[0], *shape[2:], shape[1])
        weights, filters, taps = None, images.shape[-1], None
        if window.operation in ("convolution", "depthwise"):
            weights = gpu.dense(inputs[1] if self._weights is None else self._weights.buffer())
            filters = weights.shape[-1] * (filters if window.operation == "depthwise" else 1)
            taps = weights.shape[:-2]
        pixels, sizes = _geometry(window.axes, taps, images.shape)
        if pixels * filters != math.prod(shape):  # what the epilogue adds is larger
            return None
        if window.operation == "convolution":
            sums = self._convolve(gpu.dense(images), weights, pixels, sizes)
            out = self._epilogue.finish(sums, inputs, shape)
        else:
            out, dtype = gpu.xp.empty(shape, images.dtype), images.dtype
            start = lowest(dtype) if window.operation == "max" else 0
            arguments = sizes | self._epilogue.arguments(inputs, shape)
            arguments |= {} if weights is None else {"weights": weights}
            arguments["start"] = widened(dtype).type(start)
            arguments["multiplier"] = filters // images.shape[-1]
            gpu.launch(self._body, out.size, images=gpu.dense(images), out=out, **arguments)
        return [gpu.xp.moveaxis(out, -1, 1) if window.channels_first else out]

    def _convolve(
        self, images: Buffer, weights: Buffer, pixels: int, sizes: dict[str, int]
    ) -> Buffer:
        """Gathers windows into rows, a bounded number at a time, and has cuBLAS multiply them."""
        gpu, wide, channels = self._gpu, widened(images.dtype), images.shape[-1]
        *window_shape, inputs, filters = weights.shape
        taps, groups = math.prod(window_shape), channels // inputs
        weights = weights.astype(wide, copy=False).reshape(taps, inputs, groups, -1)
        is_unmoved = taps == 1 and all(
            axis.stride == 1 and not any(axis.explicit or ()) for axis in self._window.axes
        )
        sums, depth = gpu.xp.empty((pixels, filters), wide), taps * channels
        most_rows = pixels if is_unmoved else max(_MOST_PATCH_BYTES // (depth * wide.itemsize), 1)
        for first in range(0, pixels, most_rows):
            part = sums[first : first + most_rows]
            if is_unmoved:
                patches = images.reshape(-1, depth).astype(wide, copy=False)
            else:
                patches = gpu.xp.empty((len(part), depth), wide)
                arguments = {"images": images, "out": patches, "first": first, "depth": depth}
                gpu.launch(self._body, patches.size, **arguments, **sizes)
            if groups == 1:
                gpu.xp.dot(patches, weights.reshape(depth, filters), out=part)
            else:
                grouped = multiply(
                    gpu, _GROUPED, patches.reshape(-1, taps, groups, inputs), weights
                )
                part.reshape(grouped.shape)[...] = grouped
        return sums


@functools.lru_cache(maxsize=1024)
def _geometry(axes: tuple[Axis, ...], taps: Dims | None, shape: Dims) -> tuple[int, dict[str, int]]:
    """The number of windows in channels-last images of `shape`, and a launch's sizes."""
    pixels, reach, sizes = shape[0], 0, {"channels": shape[-1]}
    for number, (axis, length) in enumerate(zip(axes, shape[1:-1], strict=True)):
        axis = axis if taps is None else axis._replace(size=taps[number])
        count, before = axis.count(length), axis.padding(length)[0]
        values = (length, count, axis.size or 0, axis.stride, axis.dilation, before)
        names = (f"{name}{number}" for name in ("in", "out", "taps", "stride", "rate", "pad"))
        sizes.update(zip(names, values, strict=True))
        pixels, reach = pixels * count, max(reach, count * axis.stride + axis.extent)
    return pixels, sizes | {"reach": max(reach, pixels)}
