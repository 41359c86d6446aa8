# cython: infer_types=True
# simd: depthwise_simd.c
"""DepthwiseConv2dNative on channels-last images."""

from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport (
    DECLINE, LONGEST_TASK, OK, Call, Span, Task, share_work, simd_level, span_of,
)
from graphrt.kernels.windows.filters cimport Axis, FilterKernel, Geometry, lay_column_flat
from graphrt.kernels.products.gemm cimport Gemm, gemm_table, parts_of
from graphrt.kernels.products.epilogues cimport Epilogue, Floats, EpilogueSpec, copy_floats, epilogue_at


cdef extern from "windows/depthwise_simd.h" nogil:
    ctypedef struct Table "grt_depthwise_table":
        void (*row)(const Row*) noexcept nogil

    const Table* grt_depthwise_for(int level)


cdef enum:
    PIECE = 448  # pixels; longer rows are cut, so that a single one can be shared among threads
    SHORTEST_PIECE = 14


cdef const Gemm* gemm = gemm_table()
cdef const Table* depthwise = grt_depthwise_for(simd_level())


def copy_filter(array):
    """A constant filter, in the form that `Depthwise` takes."""
    return copy_floats(array)


cdef class Depthwise(FilterKernel):
    """With `is_grouped`, it is a Conv2D that has a group for each channel.

    Phases    With a multiplier, the first repeats each channel so many times.
    Aliasing  None.
    Threads   Split by the rows of the output.
    """

    cdef Floats filter
    cdef bint is_grouped

    def __init__(
        self, axes, EpilogueSpec spec, filter_shape=None, Floats filter=None, bint is_grouped=False
    ):
        super().__init__(axes, spec, filter_shape)
        self.filter, self.is_grouped, self.state_bytes = filter, is_grouped, sizeof(Geometry)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Geometry* g = <Geometry*>call.state
        if call.inputs[0].rank != 4 or not self.measure(g, call.inputs[0].dims, call.inputs):
            return DECLINE
        if g.filter_depth != (1 if self.is_grouped else g.channels):
            return DECLINE
        g.filters *= g.filter_depth
        if g.filters % g.channels:
            return DECLINE
        if self.spec.bind(call, 4, [g.images, g.y.count, g.x.count, g.filters], g.filters) != OK:
            return DECLINE
        lay_column_flat(g)
        cdef int64_t rows = g.images * g.y.count
        cdef int64_t vectors = rows * g.x.count * parts_of(g.filters, gemm.lanes)
        share_work(
            call, vectors * (g.y.taps * g.x.taps // 2 + 4), rows * parts_of(g.x.count, piece_of(g))
        )
        call.scratch_bytes = g.y.taps * sizeof(float*)
        if g.filters != g.channels:
            call.phases, call.tasks[1] = 2, call.tasks[0]
            call.shared_bytes = call.inputs[0].size * (g.filters // g.channels) * sizeof(float)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Geometry* g = <const Geometry*>call.state
        cdef const float* image = <const float*>call.inputs[0].data
        cdef int64_t multiplier = g.filters // g.channels, width = piece_of(g)
        cdef int64_t pieces = parts_of(g.x.count, width)
        cdef Span mine
        if multiplier > 1:
            if task.phase == 0:
                mine = span_of(call.inputs[0].size, task.index, call.tasks[0])
                repeat(<float*>call.shared, image, mine, multiplier)
                return OK
            image = <const float*>call.shared
        cdef float* filter = self.filter.data if self.is_constant else <float*>call.inputs[1].data
        cdef Epilogue epilogue = self.spec.for_call(call)
        cdef Row row = row_for(g, <const float**>task.scratch)
        cdef int64_t image_floats = g.y.length * g.x.length * g.filters
        mine = span_of(g.images * g.y.count * pieces, task.index, call.tasks[0])
        for piece in range(mine.start, mine.stop):
            out_row, row.start = piece // pieces, piece % pieces * width
            row.stop = min(row.start + width, g.x.count)
            offset = out_row * g.x.count * g.filters
            row.out = <float*>call.outputs[0].data + offset
            row.epilogue = epilogue_at(&epilogue, offset, 0)
            lines = Lines(image + out_row // g.y.count * image_floats, g.y.length)
            compute_row(&row, g, filter, lines, out_row % g.y.count)
        return OK


# Pixels; fewer with a vast filter, so that a piece does not keep the run from stopping.
cdef inline int64_t piece_of(const Geometry* g) noexcept nogil:
    cdef int64_t work = g.y.taps * g.x.taps * parts_of(g.filters, gemm.lanes)
    return PIECE if work * PIECE <= LONGEST_TASK else max(LONGEST_TASK // work, SHORTEST_PIECE)


cdef Row row_for(const Geometry* g, const float** lines) noexcept nogil:
    cdef Row row
    row.taps, row.stride, row.dilation = g.x.taps, g.x.stride, g.x.dilation
    row.before, row.length, row.start, row.stop = g.x.before, g.x.length, 0, g.x.count
    row.channels, row.lines = g.filters, lines
    return row


cdef void compute_row(
    Row* row, const Geometry* g, const float* filter, Lines lines, int64_t y
) noexcept nogil:
    cdef int64_t top = y * g.y.stride - g.y.before, offset = row.start * row.channels
    cdef Span taps = taps_inside(&g.y, top)
    for tap in range(taps.start, taps.stop):
        line = (top + tap * g.y.dilation) % lines.kept
        row.lines[tap - taps.start] = lines.first + line * row.length * row.channels
    row.filter = filter + taps.start * row.taps * row.channels
    row.line_count = taps.stop - taps.start
    depthwise.row(row)
    cdef Epilogue epilogue = epilogue_at(&row.epilogue, offset, 0)
    gemm.apply_late_steps(&epilogue, row.out + offset, row.channels, row.stop - row.start, row.channels)


# The taps that meet the image, of a window that starts at `top`.
cdef Span taps_inside(const Axis* y, int64_t top) noexcept nogil:
    cdef int64_t start = min(parts_of(max(-top, 0), y.dilation), y.taps)
    return Span(start, max(min(parts_of(max(y.length - top, 0), y.dilation), y.taps), start))


cdef void repeat(float* to, const float* values, Span span, int64_t times) noexcept nogil:
    for index in range(span.start, span.stop):
        for copy in range(times):
            to[index * times + copy] = values[index]
