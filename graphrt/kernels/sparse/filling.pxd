# Writing one default into many places.
from libc.stdint cimport int64_t

from graphrt.kernels.movement.copying cimport Axis, Copy, copying


cdef inline void fill_with(char* out, int64_t count, const char* unit, int64_t unit_bytes) noexcept nogil:
    cdef Copy fill
    if count and unit_bytes:
        fill.unit, fill.rank, fill.axes[0] = unit_bytes, 1, Axis(count, 0, unit_bytes)
        copying().copy(&fill, unit, out, 0, 1)
