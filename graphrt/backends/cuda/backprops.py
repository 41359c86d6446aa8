"""The gradients of a convolution, as products with its matrix of patches."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from graphrt.backends.cuda import windows
from graphrt.backends.cuda.device import CupyDevice, Dims
from graphrt.backends.cuda.maps import dense
from graphrt.backends.cuda.products import multiply
from graphrt.backends.cuda.source import lanes_for, typedefs, widened
from graphrt.backends.interface import Buffer
from graphrt.ir.equations import parse_equation
from graphrt.ir.graph import Operation
from graphrt.ir.shape import Shape

# Pixels, taps, groups, inputs and outputs.
_BY_PATCHES, _BY_FILTER = parse_equation("pgo,tigo->ptgi"), parse_equation("ptgi,pgo->tigo")

# One thread sums all that the patches hold of a pack of the images.
_SUM = """{typedefs} constexpr int LANES = {lanes};
const index i = thread * LANES;
index pixel = i / channels;
{positions} const index pixel0 = pixel, place0 = 0;
Pack<T, LANES> totals = {{}};
{enter}
const auto values = load<LANES>(
    patches + ((pixel{rank} * taps + place{rank}) * channels + i % channels));
EACH_LANE totals[lane] += values[lane];
{leave}
store(out + i, totals);
"""
_POSITION = "const index at{0} = pixel % in{0} + pad{0}; pixel = pixel / in{0};\n"
_ENTER = """for (index tap{0} = 0; tap{0} < taps{0}; ++tap{0}) {{
const index corner{0} = at{0} - tap{0} * rate{0};
if (corner{0} >= 0 && corner{0} % stride{0} == 0 && corner{0} / stride{0} < size{0}) {{
const index pixel{1} = pixel{0} * size{0} + corner{0} / stride{0};
const index place{1} = place{0} * taps{0} + tap{0};
"""


class _Backprop:
    """Works channels-last, in the computed dtype, and on a bounded number of images at once."""

    def __init__(self, gpu: CupyDevice, op: Operation) -> None:
        self._gpu, self._dtype = gpu, op.outputs[0].dtype.numpy
        self._declared: Any = op.declared

    def _turned(self, images: Buffer) -> Buffer:
        turned = self._declared.layout.to_channels_last(self._gpu.xp, images)
        return dense(self._gpu, turned.astype(widened(self._dtype), copy=False))

    def _by_group(self, weights: Buffer, channels: int) -> Buffer:
        """A view of a dense filter as [taps, inputs, groups, outputs]."""
        grouped = self._declared.by_group(weights, channels).swapaxes(-3, -2)
        return grouped.reshape(-1, *grouped.shape[-3:])

    def _parts(self, images: Dims, weights: Dims) -> Iterator[tuple[slice, Any, dict[str, int]]]:
        """Some of the images, the window's axes, and a launch's sizes."""
        axes = self._declared.window(Shape(weights)).axes
        pixels, sizes = windows.geometry(axes, weights[:-2], (1, *images[1:]))
        count = max(
            windows.MOST_PATCH_BYTES // (4 * pixels * math.prod(weights[:-2]) * images[-1]), 1
        )
        return ((slice(first, first + count), axes, sizes) for first in range(0, images[0], count))


class ByImages(_Backprop):
    def __call__(self, inputs: list[Any], shape: Dims) -> list[Buffer]:
        gpu, (_, weights, backprop), layout = self._gpu, inputs, self._declared.layout
        if 0 in backprop.shape or 0 in shape:
            return [gpu.xp.zeros(shape, self._dtype)]
        shape = (shape[0], *shape[2:], shape[1]) if layout.channels_first else shape
        out, backprop = gpu.xp.empty(shape, widened(self._dtype)), self._turned(backprop)
        grouped = self._by_group(dense(gpu, weights.astype(out.dtype, copy=False)), shape[-1])
        for part, axes, sizes in self._parts(shape, weights.shape):
            rows = backprop[part].reshape(-1, *grouped.shape[2:])
            patches, images = dense(gpu, multiply(gpu, _BY_PATCHES, rows, grouped)), out[part]
            if windows.is_unmoved(axes, len(grouped)) and len(images) == len(out):
                out = patches.reshape(shape)
                break
            lanes, rank = lanes_for(images.size, out.itemsize, shape[-1]), len(axes)
            body = _SUM.format(
                typedefs=typedefs(out.dtype),
                lanes=lanes,
                positions="".join(map(_POSITION.format, reversed(range(rank)))),
                enter="".join(_ENTER.format(axis, axis + 1) for axis in range(rank)),
                leave="}}" * rank,
                rank=rank,
            )
            gpu.launch(
                body, images.size // lanes, patches=patches, out=images, taps=len(grouped), **sizes
            )
        return [layout.from_channels_last(gpu.xp, out.astype(self._dtype, copy=False))]


class ByFilter(_Backprop):
    def __call__(self, inputs: list[Any], shape: Dims) -> list[Buffer]:
        gpu, (images, _, backprop) = self._gpu, inputs
        if 0 in backprop.shape or 0 in images.shape:
            return [gpu.xp.zeros(shape, self._dtype)]
        images, backprop, total = self._turned(images), self._turned(backprop), None
        hollow = gpu.xp.empty(shape, images.dtype)
        taps, depth, groups, outputs = self._by_group(hollow, images.shape[-1]).shape
        for part, axes, sizes in self._parts(images.shape, shape):
            rows = backprop[part].reshape(-1, groups, outputs)
            patches = windows.patches_of(gpu, images[part], axes, taps, sizes, 0, len(rows))
            sums = multiply(gpu, _BY_FILTER, patches.reshape(-1, taps, groups, depth), rows)
            total = sums if total is None else total + sums
        assert total is not None
        return [total.reshape(shape).astype(self._dtype, copy=False)]
