"""The geometry of sliding windows: output sizes, padding and data formats, on any number of axes.

The declaration of a convolution has `window(filter_shape)`, and that of a pool `window()`, so a
pass gets a node's geometry from `node.declared`.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from graphrt.errors import InvalidArgumentError
from graphrt.ir.declare import ArrayModule
from graphrt.ir.shape import Dim, Shape
from graphrt.ir.values import Array
from graphrt.ir.window_axes import Axis
from graphrt.ops.common import blank
from graphrt.ops.linalg.pieces import check_interruptions
from graphrt.records import NamedTuple

Tap = tuple[int, ...]  # a position in a window
Region = tuple[slice, ...]  # an index into a channels-last array


class Layout(NamedTuple):
    """Where a data format keeps its channels. The batch is always first."""

    rank: int
    channels_first: bool = False

    @staticmethod
    def of(data_format: str) -> Layout:
        if data_format == "NCHW_VECT_C":
            raise InvalidArgumentError("NCHW_VECT_C is for quantized data.", "use NHWC or NCHW.")
        return Layout(len(data_format), data_format[1] == "C")

    @property
    def channel_axis(self) -> int:
        return 1 if self.channels_first else self.rank - 1

    @property
    def spatial(self) -> slice:
        return slice(2, None) if self.channels_first else slice(1, -1)

    def split(self, shape: Shape, what: str = "the input") -> tuple[Dim, list[Dim], Dim]:
        """The batch, the spatial sizes and the channels of `shape`."""
        dims = shape.with_rank(self.rank, what).as_list()
        return dims[0], dims[self.spatial], dims[self.channel_axis]

    def join(self, batch: Dim, sizes: Sequence[Dim], channels: Dim) -> Shape:
        return Shape(
            (batch, channels, *sizes) if self.channels_first else (batch, *sizes, channels)
        )

    def to_channels_last(self, xp: ArrayModule, value: Array) -> Array:
        return xp.moveaxis(value, 1, -1) if self.channels_first else value

    def from_channels_last(self, xp: ArrayModule, value: Array) -> Array:
        return xp.moveaxis(value, -1, 1) if self.channels_first else value

    def spatial_values(self, values: Sequence[int], name: str) -> list[int]:
        """The spatial entries of an attribute, such as `strides`, that has one for each axis."""
        if len(values) != self.rank or min(values) < 1:
            raise InvalidArgumentError(
                f"{name} is {list(values)}.",
                f"give {self.rank} positive values, one for each axis.",
            )
        if values[0] != 1 or values[self.channel_axis] != 1:
            raise InvalidArgumentError(
                f"{name} is {list(values)}, but must be 1 on the batch and the channels.",
                f"make entries 0 and {self.channel_axis} be 1, or check data_format.",
            )
        return list(values[self.spatial])


class Window(NamedTuple):
    """A window over all spatial axes. Methods on arrays take and give them channels-last."""

    layout: Layout
    axes: tuple[Axis, ...]

    @staticmethod
    def of(
        layout: Layout,
        sizes: Sequence[Dim],
        strides: Sequence[int],
        padding: str,
        explicit_paddings: Sequence[int] = (),
        dilations: Sequence[int] | None = None,
    ) -> Window:
        """From the window's spatial `sizes` and a node's attributes, which are checked."""
        steps = layout.spatial_values(strides, "strides")
        rates = [1] * len(steps)
        if dilations is not None:
            rates = layout.spatial_values(dilations, "dilations")
        pads = _spatial_padding(layout, padding, explicit_paddings)
        return Window(layout, tuple(map(Axis, sizes, steps, rates, pads)))

    def output_sizes(self, sizes: Sequence[Dim]) -> list[Dim]:
        return list(map(Axis.output_size, self.axes, sizes))

    def paddings(self, sizes: Sequence[int]) -> list[tuple[int, int]]:
        return list(map(Axis.padding, self.axes, sizes))

    def output_shape(self, shape: Shape, channels: Dim) -> Shape:
        """The result's shape for an input's, both in this window's layout."""
        batch, sizes, _ = self.layout.split(shape)
        return self.layout.join(batch, self.output_sizes(sizes), channels)

    def counts(self, value: Array) -> tuple[int, ...]:
        """The batch of `value`, and the number of windows along each axis."""
        return (len(value), *map(Axis.count, self.axes, value.shape[1:-1]))

    def views(self, xp: ArrayModule, value: Array) -> Iterator[tuple[Tap, Array]]:
        """For each tap, what it reads in every window of `value` padded with zeros."""
        shape = (*self.counts(value), value.shape[-1])
        found = {tap: regions for tap, *regions in self.overlaps(value.shape[1:-1])}
        for tap in itertools.product(*(range(axis.size or 0) for axis in self.axes)):
            check_interruptions()
            if tap in found and value[found[tap][1]].shape == shape:
                yield tap, value[found[tap][1]]
                continue
            view = blank(xp, shape, value.dtype)  # not a padded input, which could be vast
            if tap in found:
                outputs, inputs = found[tap]
                view[outputs] = value[inputs]
            yield tap, view

    def overlaps(self, sizes: Sequence[int]) -> Iterator[tuple[Tap, Region, Region]]:
        """For each tap in order: it, the outputs where it is not on padding, and what they read."""
        for parts in itertools.product(*map(Axis.overlaps, self.axes, sizes)):
            check_interruptions()
            tap, outputs, inputs = zip(*parts, strict=True)
            yield tap, (slice(None), *outputs), (slice(None), *inputs)


def _spatial_padding(
    layout: Layout, padding: str, amounts: Sequence[int]
) -> Sequence[tuple[int, int] | None]:
    if padding != "EXPLICIT":
        if amounts:
            raise InvalidArgumentError(
                f"explicit_paddings is set, but padding is {padding}.", 'set padding="EXPLICIT".'
            )
        return [None if padding == "SAME" else (0, 0)] * (layout.rank - 2)
    pairs = list(zip(amounts[::2], amounts[1::2], strict=False))
    if (
        len(amounts) != 2 * layout.rank
        or min(amounts) < 0
        or any(pairs[0] + pairs[layout.channel_axis])
    ):
        raise InvalidArgumentError(
            f"explicit_paddings is {list(amounts)}.",
            f"give {layout.rank} pairs of amounts: none negative, and 0 on the batch and channels.",
        )
    return pairs[layout.spatial]
