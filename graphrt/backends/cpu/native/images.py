"""The kernels of a Resample, and those for colours."""

from __future__ import annotations

from typing import TYPE_CHECKING

from graphrt.backends.cpu.native._programs import compile_program
from graphrt.backends.cpu.selection import native, native_primitive
from graphrt.ir import dtypes
from graphrt.ir.scalars import Term, cast
from graphrt.kernels.core.base import Kernel
from graphrt.kernels.images import resampling
from graphrt.lowering.primitives import Map, Resample

if TYPE_CHECKING:
    from graphrt.ir.graph import Operation

_KERNELS = {
    "resize": resampling.Resize,
    "gradient": resampling.ResizeGradient,
    "scale": resampling.Scale,
    "crop": resampling.Crop,
}
_COLOR_OPERATIONS = ("RGBToHSV", "HSVToRGB", "AdjustHue", "AdjustSaturation")


@native(*_COLOR_OPERATIONS)
def _recolor(op: Operation) -> Kernel | None:
    from graphrt.kernels.images.colors import Recolor

    return Recolor(_COLOR_OPERATIONS.index(op.type)) if op.attrs["T"] is dtypes.float32 else None


@native_primitive(Resample)
def _resample(resample: Resample) -> Kernel:
    dtype, before, after = resample.dtype, resample.before, resample.after
    is_plain = not (before or after or resample.view or resample.channels_first)
    if resample[:2] == ("resize", "nearest") and is_plain and not resample.drops_batch:
        return resampling.Nearest(resample.aligns_corners, resample.is_centered)
    pixels = before.results[0] if before else Term("operand", dtype, payload=0)
    widened = cast(pixels, dtypes.float32)
    first = last = None
    if widened.name != "operand":
        first = _stage(widened, dtype.itemsize, before, by_plane=False)
    if after:
        last = _stage(after.results[0], 4, after, by_plane=resample.channels_first)
    unit = _unit_of(widened) if dtype is dtypes.uint8 else 0.0
    return _KERNELS[resample.operation](resample, first, last, unit)


def _stage(result: Term, itemsize: int, group: Map | None, *, by_plane: bool) -> resampling.Stage:
    constants = [c for c, *_ in group.operands if not isinstance(c, int)] if group else []
    itemsizes = itemsize, result.dtype.itemsize
    return resampling.Stage(compile_program([result]), itemsizes, constants, by_plane)


def _unit_of(term: Term) -> float:
    """The number by which it multiplies a byte, if that is all that it does; or else 0."""
    unit = 1.0
    if term.name == "mul" and term.args[1].name == "constant":
        term, unit = term.args[0], float(term.args[1].payload)
    while term.name.startswith("to_") and term.dtype.itemsize > 1:
        (term,) = term.args
    return unit if term.name == "operand" and 1e-30 < unit < 1e30 else 0.0
