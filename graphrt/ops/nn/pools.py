"""What pooling ops and their gradient ops share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.declare import ArrayModule, at_least, one_of
from graphrt.ir.dtypes import DType, lowest
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.ops.common import filled
from graphrt.ops.nn.windows import Layout, Window


def pool_window(
    data_format: str,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: str,
    explicit_paddings: Sequence[int] = (),
) -> Window:
    layout = Layout.of(data_format)
    sizes = layout.spatial_values(ksize, "ksize")
    window = Window.of(layout, sizes, strides, padding, explicit_paddings)
    if any(axis.explicit and max(axis.explicit) >= axis.extent for axis in window.axes):
        raise InvalidArgumentError(
            f"explicit_paddings {list(explicit_paddings)} would hold a whole window of {sizes}.",
            "pad by less than the window's size.",
        )
    return window


def pooled_shape(window: Window, shape: Shape) -> Shape:
    return window.output_shape(shape, window.layout.split(shape)[2])


def reduce_windows(
    xp: ArrayModule, window: Window, value: Array, combine: Callable[..., Any], start: Any
) -> Array:
    """Combine what each window of a channels-last array holds, one axis after the other."""
    for at, axis in enumerate(window.axes, 1):
        length, outer = value.shape[at], (slice(None),) * at
        shape = (*value.shape[:at], axis.count(length), *value.shape[at + 1 :])
        total = filled(xp, shape, start, value.dtype)
        for _, outputs, inputs in axis.overlaps(length):
            part = total[*outer, outputs]
            combine(part, value[*outer, inputs], out=part)
        value = total
    return value


def window_areas(xp: ArrayModule, window: Window, value: Array) -> Array:
    """How many elements of `value` each window holds, padding left out."""
    return reduce_windows(xp, window, xp.ones((1, *value.shape[1:-1], 1), value.dtype), xp.add, 0)


def greatest_places(xp: ArrayModule, window: Window, value: Array) -> Array:
    """The flat position in channels-last `value` of the first greatest element of each window."""
    positions = xp.arange(value.size).reshape(value.shape)
    found = xp.full((*window.counts(value), value.shape[-1]), -1)
    best = xp.full(found.shape, lowest(value.dtype), value.dtype)
    for _, outputs, inputs in window.overlaps(value.shape[1:-1]):
        better = (value[inputs] > best[outputs]) | (found[outputs] < 0)
        xp.copyto(best[outputs], value[inputs], where=better)
        xp.copyto(found[outputs], positions[inputs], where=better)
    return found


class Sizes:
    ksize: list[int] = at_least(4)
    strides: list[int] = at_least(4)
    padding: str = one_of("SAME", "VALID")

    def settings(self) -> dict[str, Any]:
        """The attributes that describe the window, for another op of the family."""
        names = ("ksize", "strides", "padding", "explicit_paddings", "data_format")
        return {name: value for name, value in vars(self).items() if name in names}


class Pool(Sizes):
    accumulates = True

    widen_half: ClassVar[bool] = True
    data_format: str = one_of("NHWC", "NCHW", default="NHWC")

    def window(self) -> Window:
        return pool_window(self.data_format, self.ksize, self.strides, self.padding)


class Pool3D(Pool):
    ksize: list[int] = at_least(5)
    strides: list[int] = at_least(5)
    data_format: str = one_of("NDHWC", "NCDHW", default="NDHWC")


def known_sizes(ksize: Known, strides: Known) -> tuple[list[int], list[int]] | None:
    ksize.shape.merge(Shape([4]), "shape of ksize and that of one size an axis")
    strides.shape.merge(Shape([4]), "shape of strides and that of one step an axis")
    if ksize.value is None or strides.value is None:
        return None
    return ksize.value.tolist(), strides.value.tolist()


class WithArgmax(Sizes):
    accumulates = True

    T: DType = one_of(dtypes.REAL)

    def window(self) -> Window:
        return pool_window("NHWC", self.ksize, self.strides, self.padding)


def image_starts(xp: ArrayModule, value: Array) -> Array:
    """The flat position at which each image of a batch begins."""
    return xp.arange(len(value)).reshape(-1, 1, 1, 1) * math.prod(value.shape[1:])
