"""Which input pixels each output pixel of a resize reads along one axis, and with what weights.

Positions are computed in float32, as TensorFlow's are: their rounding decides which pixel is read.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from graphrt import limits
from graphrt.ir.declare import ArrayModule
from graphrt.ir.values import Array
from graphrt.ops.common import blank

_CUBIC_STEPS = 1024  # TensorFlow rounds a bicubic position to this fraction of a pixel
_LEAST_TOTAL_WEIGHT = 1000 * 2.0**-126


class Taps(NamedTuple):
    """Output `i` is the sum over `k` of `weights[k, i]` times input `pixels[k, i]`.

    With `counts`, only so many taps are read, which matters if the pixels are not finite.
    """

    pixels: Array
    weights: Array
    counts: Array | None = None

    def read(self, xp: ArrayModule, value: Array, axis: int, tap: int = 0) -> Array:
        """One tap's pixel for each output. Between the two axes, this can outgrow both ends."""
        pixels = self.pixels[tap]
        limits.check_tensor([len(pixels), value.size // value.shape[axis]], value.itemsize)
        return value.take(xp.asarray(pixels), axis)

    def gather(self, xp: ArrayModule, value: Array, axis: int) -> Array:
        """In float32, to which only the pixels that are read are cast."""
        weights = xp.asarray(_along(self.weights, axis, value.ndim))
        limits.check_tensor([len(self.pixels[0]), value.size // value.shape[axis]], 4)

        def term(tap: int) -> Array:
            terms = self.read(xp, value, axis, tap).astype(xp.float32, copy=False) * weights[tap]
            if self.counts is not None:
                terms[(*[slice(None)] * axis, xp.asarray(self.counts <= tap))] = 0
            return terms

        total = term(0)
        for tap in range(1, len(weights)):
            total += term(tap)
        return total

    def scatter(self, xp: ArrayModule, grad: Array, axis: int, length: int) -> Array:
        """The transpose of `gather`, for an input of `length`."""
        total = blank(xp, (*grad.shape[:axis], length, *grad.shape[axis + 1 :]), grad.dtype)
        weights = xp.asarray(_along(self.weights, axis, grad.ndim))
        for pixels, weight in zip(self.pixels, weights, strict=True):
            xp.add.at(total, (*[slice(None)] * axis, xp.asarray(pixels)), grad * weight)
        return total


def _along(weights: Array, axis: int, rank: int) -> Array:
    return weights.reshape(weights.shape + (1,) * (rank - 1 - axis))


class Sampling(NamedTuple):
    """A resize of one axis from `length` pixels to `size`."""

    length: int
    size: int
    align_corners: bool
    half_pixel_centers: bool

    @property
    def scale(self) -> np.float32:
        ends = self.align_corners and min(self.length, self.size) > 1
        return np.float32(self.length - ends) / np.float32(self.size - ends)

    def _scaled(self) -> Array:
        """Where each output lies, measured from the input's edge."""
        outputs = np.arange(self.size, dtype=np.float32)
        return (outputs + 0.5 if self.half_pixel_centers else outputs) * self.scale

    def _positions(self) -> Array:
        """Where each output lies, measured from the first input pixel."""
        return self._scaled() - 0.5 if self.half_pixel_centers else self._scaled()

    def _inside(self, pixels: Array) -> Array:
        return np.clip(pixels.astype(np.intp), 0, self.length - 1)

    def nearest(self) -> Taps:
        scaled = self._scaled().astype(np.float64)
        pixels = self._inside(np.floor(scaled + 0.5 if self.align_corners else scaled))[None]
        return Taps(pixels, np.ones(pixels.shape, np.int8))

    def bilinear(self) -> Taps:
        positions = self._positions()
        below = np.floor(positions)
        fraction = positions - below
        pixels = self._inside(np.stack([below, np.ceil(positions)]))
        return Taps(pixels, np.stack([1 - fraction, fraction]))

    def bicubic(self) -> Taps:
        positions = self._positions()
        below = np.floor(positions)
        fraction = np.rint((positions - below) * _CUBIC_STEPS).astype(np.float64) / _CUBIC_STEPS
        offsets = np.arange(-1, 3)[:, None]
        slope = -0.5 if self.half_pixel_centers else -0.75
        weights = _keys_cubic(abs(offsets - fraction), slope).astype(np.float32)
        pixels = self._inside(below + offsets)
        if self.half_pixel_centers:  # taps beyond the edge are dropped, rather than moved onto it
            weights *= pixels == below + offsets
            weights *= 1 / weights.sum(0)
        return Taps(pixels, weights)

    def area(self) -> Taps:
        edges = np.arange(self.size + 1, dtype=np.float32) * self.scale
        starts, ends = edges[:-1], edges[1:]
        counts = np.ceil(ends) - np.floor(starts)
        pixels = np.floor(starts) + np.arange(int(counts.max(initial=1)), dtype=np.float32)[:, None]
        covered = np.maximum(np.minimum(pixels + 1, ends) - np.maximum(pixels, starts), 0)
        return Taps(self._inside(pixels), covered / self.scale, counts)


def _keys_cubic(x: Array, a: float = -0.5) -> Array:
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, ((a * x - 5 * a) * x + 8 * a) * x - 4 * a
    return np.where(x <= 1, near, far)


def _mitchell_cubic(x: Array) -> Array:
    near, far = (7 / 6 * x - 2) * x * x + 8 / 9, ((-7 / 18 * x + 2) * x - 10 / 3) * x + 16 / 9
    return np.where(x < 1, near, far)


class Filter(NamedTuple):
    """The weight of a pixel by its distance, which is 0 from `radius` on."""

    radius: float
    weight: Callable[[Array], Array]

    def taps(self, length: int, size: int, scale: Array, shift: Array, antialias: bool) -> Taps:
        """For `size` outputs that see the input scaled, then shifted. Those beside it are 0."""
        step = 1 / scale
        centers = (np.arange(size, dtype=np.float32) + 0.5) * step - step * shift
        stretch = np.maximum(step, 1) if antialias else np.float32(1)
        reach = self.radius * stretch
        first = np.fmin(np.fmax(np.ceil(centers - reach - 0.5), 0), length - 1)
        last = np.fmin(np.fmax(np.floor(centers + reach - 0.5), 0), length - 1)
        is_inside = (centers >= 0) & (centers <= length)
        first[~is_inside] = 0
        most = int(np.fmin(2 * np.ceil(reach) + 1, length))  # TensorFlow reads all, needed or not
        limits.check_tensor([most, size], 8)
        pixels = first + np.arange(most, dtype=np.float32)[:, None]
        distances = np.abs((pixels + 0.5 - centers) * (1 / stretch))
        counts = (pixels <= last) & (distances < self.radius) & is_inside
        weights = np.where(counts, self.weight(distances), 0).astype(np.float32)
        totals = weights.sum(0)
        weights = np.where(abs(totals) >= _LEAST_TOTAL_WEIGHT, weights * (1 / totals), 0)
        return Taps(np.minimum(pixels, length - 1).astype(np.intp), weights, length - first)


def _lanczos(radius: int) -> Filter:
    return Filter(radius, lambda x: np.sinc(x) * np.sinc(x / radius))


FILTERS = {
    "lanczos1": _lanczos(1),
    "lanczos3": _lanczos(3),
    "lanczos5": _lanczos(5),
    "gaussian": Filter(1.5, lambda x: np.exp(-2 * x * x)),
    "box": Filter(1, lambda x: np.heaviside(0.5 - x, 0.5)),
    "triangle": Filter(1, lambda x: 1 - x),
    "keyscubic": Filter(2, _keys_cubic),
    "mitchellcubic": Filter(2, _mitchell_cubic),
}
