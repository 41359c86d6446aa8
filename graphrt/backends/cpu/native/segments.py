"""The kernel of Segments."""

from __future__ import annotations

from graphrt.backends.cpu.selection import native_primitive
from graphrt.ir.dtypes import number_range
from graphrt.kernels.core.base import Kernel
from graphrt.lowering.primitives import Segments


@native_primitive(Segments)
def _segments(segments: Segments) -> Kernel:
    from graphrt.kernels.reducing.segments import SegmentReduction

    dtype = segments.dtype
    greatest = float(number_range(dtype.numpy).max) if dtype.is_floating else 0.0
    return SegmentReduction(segments, greatest)
