# simd: scan_simd.c (float32 float64)
"""Running totals along the middle axis of [outer, length, inner]. They may overwrite their input.

Tasks take whole lines, so the result is the same for any team.
"""

from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport (
    DECLINE, FLOAT32, FLOAT64, OK, Call, Kernel, Span, Task, Value, set_result, share_work,
    simd_level, span_of,
)
from graphrt.kernels.core.checks cimport read_axis, size_of


cdef extern from "reducing/scan_simd.h" nogil:
    enum:
        MOST_COLUMNS "GRT_SCAN_COLUMNS"

    ctypedef struct Kind "grt_scan":
        int operation, dtype, is_exclusive, is_reverse

    ctypedef struct Loops "grt_scan_table":
        void (*rows)(const Kind*, void*, const void*, int64_t, int64_t) noexcept nogil
        void (*columns)(const Kind*, void*, const void*, int64_t, int64_t, int64_t) noexcept nogil

    const Loops* grt_scans_for(int level, int dtype)


cdef enum:
    LINES = 16  # that a vector holds, at most


# An item is `width` lines: rows if `inner` is 1, and else columns at one outer position.
ctypedef struct Lines:
    int64_t outer, length, inner, width, items


cdef class Scan(Kernel):
    """Inputs: x, axis. `operation` is sum, prod or logsumexp; `dtype` a float, int32 or int64."""

    cdef Kind kind
    cdef const Loops* loops

    def __init__(self, str operation, dtype, bint exclusive, bint reverse):
        names = ["sum", "prod", "integer sum", "integer prod", "logsumexp"]
        number = names.index("integer " * dtype.is_integer + operation)
        self.state_bytes, self.reads_values = sizeof(Lines), 2
        self.kind = Kind(number, dtype.number, exclusive, reverse)
        self.loops = grt_scans_for(simd_level(), FLOAT64 if dtype.itemsize == 8 else FLOAT32)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef Lines* lines = <Lines*>call.state
        cdef int axis = read_axis(call.inputs[1], x.rank)
        if axis < 0:
            return DECLINE
        set_result(call, 0, x.rank, x.dims).may_overwrite = 1
        call.tasks[0] = 0
        if x.size == 0:
            return OK
        lines.outer, lines.length = size_of(x.dims, 0, axis), x.dims[axis]
        lines.inner = size_of(x.dims, axis + 1, x.rank)
        if lines.inner == 1:
            lines.width, lines.items = LINES, (lines.outer - 1) // LINES + 1
        else:
            lines.width = lines.outer * lines.inner // (LINES * call.threads) * LINES
            lines.width = min(max(lines.width, <int64_t>LINES), <int64_t>MOST_COLUMNS)
            lines.items = lines.outer * ((lines.inner - 1) // lines.width + 1)
        share_work(call, x.size * (8 if self.kind.operation == 4 else 1) // 2, lines.items)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Lines lines = (<const Lines*>call.state)[0]
        cdef const Value* x = call.inputs[0]
        cdef char* out = call.outputs[0].data
        cdef Span mine = span_of(lines.items, task.index, call.tasks[0])
        cdef int64_t item, start, count, column, tiles = lines.items // lines.outer
        if lines.inner == 1:
            start = mine.start * LINES * lines.length * x.itemsize
            count = min(mine.stop * LINES, lines.outer) - mine.start * LINES
            self.loops.rows(&self.kind, out + start, x.data + start, count, lines.length)
            return OK
        for item in range(mine.start, mine.stop):
            column = item % tiles * lines.width
            start = (item // tiles * lines.length * lines.inner + column) * x.itemsize
            count = min(lines.width, lines.inner - column)
            self.loops.columns(
                &self.kind, out + start, x.data + start, count, lines.length, lines.inner
            )
        return OK
