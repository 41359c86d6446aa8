# cython: infer_types=True
# simd: depthwise_simd.c (float32 float64)
"""Depthwise convolutions of channels-last images and volumes."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from graphrt.kernels.core.base cimport (
    DECLINE, LONGEST_TASK, OK, Call, Span, Task, share_work, simd_level, span_of,
)
from graphrt.kernels.core.elements cimport computed_dtype, element, is_narrow, itemsize
from graphrt.kernels.windows.filters cimport (
    Axis, FilterKernel, Geometry, filter_rows, input_at, lay_column_flat, result_rows,
)
from graphrt.kernels.products.gemm cimport Gemm, Matrix, gemm_table, parts_of, round_up, take
from graphrt.kernels.products.epilogues cimport (
    Constants, Epilogue, EpilogueSpec, copy_constants, epilogue_at, has_late_steps, no_epilogue,
)


cdef extern from "windows/depthwise_simd.h" nogil:
    ctypedef struct Table "grt_depthwise_table":
        void (*row)(const Row*) noexcept nogil

    const Table* grt_depthwise_for(int level, int dtype)


cdef enum:
    PIECE = 448  # pixels; longer rows are cut, so that a single one can be shared among threads
    SHORTEST_PIECE = 14


# What a task keeps in scratch when the image cannot be read where it lies.
ctypedef struct Staging:
    int64_t* held  # for each slot of the ring, the row of the images that is in it, or -1
    char* ring
    int64_t slot_bytes


cdef int level = simd_level()


def copy_filter(array):
    """A constant filter, in the form that `Depthwise` takes."""
    return copy_constants(array)


cdef class Depthwise(FilterKernel):
    """With `is_grouped`, it is a Conv2D or Conv3D that has a group for each channel.

    Staging   If the image is narrow, or its channels are repeated by a multiplier, the rows that
              a piece reads are first copied into a ring, where the piece below finds most again.
    Aliasing  None.
    Threads   Split by the rows of the output.
    """

    cdef Constants filter
    cdef const Gemm* gemm
    cdef int64_t sum_size  # in bytes
    cdef bint is_grouped

    def __init__(
        self, axes, EpilogueSpec spec, filter_shape=None, Constants filter=None,
        bint is_grouped=False
    ):
        super().__init__(axes, spec, filter_shape)
        self.filter, self.is_grouped, self.state_bytes = filter, is_grouped, sizeof(Geometry)
        self.gemm, self.sum_size = gemm_table(spec.dtype), itemsize(computed_dtype(spec.dtype))

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Geometry* g = <Geometry*>call.state
        if not self.measure(g, call.inputs[0], call.inputs):
            return DECLINE
        if g.filter_depth != (1 if self.is_grouped else g.channels):
            return DECLINE
        g.filters *= g.filter_depth
        if g.filters % g.channels:
            return DECLINE
        if self.bind_result(call, self.spec, g, g.filters) != OK:
            return DECLINE
        lay_column_flat(g)
        cdef int64_t rows = result_rows(g), width = self.piece_of(g)
        cdef int64_t vectors = rows * g.x.count * parts_of(g.filters, self.gemm.lanes)
        share_work(call, vectors * (filter_rows(g) * g.x.taps // 2 + 4), rows * parts_of(g.x.count, width))
        call.scratch_bytes = 2 * round_up(filter_rows(g) * sizeof(Line), 64)
        if self.is_staged(g):
            call.scratch_bytes += slots_of(g) * self.slot_bytes(g)
        if is_narrow(self.spec.dtype):  # the filter, and a piece's sums
            call.scratch_bytes += (filter_rows(g) * g.x.taps + width) * g.filters * self.sum_size + 64
        return OK

    # Pixels; fewer with a vast filter, so that a piece does not keep the run from stopping.
    cdef int64_t piece_of(self, const Geometry* g) noexcept nogil:
        cdef int64_t work = filter_rows(g) * g.x.taps * parts_of(g.filters, self.gemm.lanes)
        return min(max(LONGEST_TASK // work, SHORTEST_PIECE), PIECE, g.x.count)

    cdef bint is_staged(self, const Geometry* g) noexcept nogil:
        return is_narrow(self.spec.dtype) or g.filters != g.channels

    cdef int64_t slot_bytes(self, const Geometry* g) noexcept nogil:
        cdef int64_t pixels = min(reach_of(&g.x, self.piece_of(g)), g.x.length)
        return round_up(pixels * g.filters * self.sum_size, 64)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Geometry* g = <const Geometry*>call.state
        if self.is_staged(g):
            return self.run_staged(call, task)
        cdef int64_t width = self.piece_of(g), pieces = parts_of(g.x.count, width)
        cdef int64_t height = g.z.count * g.y.count, kept = g.z.length * g.y.length
        cdef int64_t image_bytes = kept * g.x.length * g.filters * self.sum_size
        cdef Epilogue epilogue = self.spec.for_call(call)
        cdef Row row = row_for(g, <Line*>task.scratch)
        cdef Span mine = span_of(result_rows(g) * pieces, task.index, call.tasks[0])
        for piece in range(mine.start, mine.stop):
            out_row, row.start = piece // pieces, piece % pieces * width
            row.stop = min(row.start + width, g.x.count)
            offset = out_row * g.x.count * g.filters
            row.out = call.outputs[0].data + offset * self.sum_size
            row.epilogue = epilogue_at(&epilogue, offset, 0)
            lines = Lines(call.inputs[0].data + out_row // height * image_bytes, kept)
            compute_row(&row, g, self.filter_of(call), lines, out_row % height)
        return OK

    cdef const char* filter_of(self, const Call* call) noexcept nogil:
        return self.filter.data if self.is_constant else call.inputs[1].data

    # The pieces are taken column by column. The micro-kernel sees each as a whole row.
    cdef int run_staged(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Geometry* g = <const Geometry*>call.state
        cdef int dtype = self.spec.dtype
        cdef int64_t width = self.piece_of(g), rows = result_rows(g)
        cdef int64_t slots = slots_of(g), weights = filter_rows(g) * g.x.taps * g.filters
        cdef char* scratch = task.scratch
        cdef Row row = row_for(g, <Line*>take(&scratch, filter_rows(g) * sizeof(Line)))
        cdef Staging staging
        staging.held = <int64_t*>take(&scratch, slots * sizeof(int64_t))
        staging.slot_bytes = self.slot_bytes(g)
        staging.ring = <char*>take(&scratch, slots * staging.slot_bytes)
        cdef Matrix given = Matrix(self.filter_of(call), dtype, 0, 0, 1)
        cdef char* filter = <char*>given.data
        if is_narrow(dtype):
            filter = <char*>take(&scratch, weights * self.sum_size)
            self.gemm.gather(filter, 0, &given, 1, weights)
        cdef Epilogue whole = self.spec.for_call(call), epilogue
        cdef Span mine = span_of(rows * parts_of(g.x.count, width), task.index, call.tasks[0])
        for piece in range(mine.start, mine.stop):
            out_row, start = piece % rows, piece // rows * width
            if piece == mine.start or out_row == 0:
                memset(staging.held, -1, slots * sizeof(int64_t))
            row.stop, left = min(width, g.x.count - start), start * g.x.stride - g.x.before
            first = min(max(left, 0), g.x.length)
            row.length = max(min(left + reach_of(&g.x, row.stop), g.x.length) - first, 0)
            row.before = first - left
            self.stage_lines(call, &row, &staging, filter, out_row, first)
            offset = (out_row * g.x.count + start) * g.filters
            out, epilogue = element(dtype, call.outputs[0].data, offset), epilogue_at(&whole, offset, 0)
            row.out = scratch if is_narrow(dtype) else out
            row.epilogue = no_epilogue(computed_dtype(dtype))
            grt_depthwise_for(level, dtype).row(&row)
            self.gemm.apply_epilogue(&epilogue, out, g.filters, row.out, row.stop, g.filters)
        return OK

    # Point `row` at copies of what `out_row` reads, from the image's column `first` on.
    cdef void stage_lines(
        self, const Call* call, Row* row, const Staging* staging, const char* filter,
        int64_t out_row, int64_t first,
    ) noexcept nogil:
        cdef const Geometry* g = <const Geometry*>call.state
        cdef int64_t multiplier = g.filters // g.channels, values = row.length * g.channels
        cdef int64_t out_y = out_row % g.y.count, out_z = out_row // g.y.count % g.z.count
        cdef int64_t picture = out_row // g.y.count // g.z.count
        cdef Span slices = taps_inside(&g.z, out_z), taps = taps_inside(&g.y, out_y)
        cdef Matrix source = Matrix(NULL, self.spec.dtype, 0, 1, multiplier == 1)
        row.line_count = 0
        for tap_z in range(slices.start, slices.stop):
            z = input_at(&g.z, out_z, tap_z)
            for tap in range(taps.start, taps.stop):
                y = input_at(&g.y, out_y, tap)
                slot = slot_of(&g.z, z) * min(g.y.taps, g.y.length) + slot_of(&g.y, y)
                copy = staging.ring + slot * staging.slot_bytes
                add_line(row, copy, filter, (tap_z * g.y.taps + tap) * self.sum_size)
                line = (picture * g.z.length + z) * g.y.length + y
                if staging.held[slot] == line:
                    continue
                staging.held[slot] = line
                offset = (line * g.x.length + first) * g.channels
                source.data = element(source.dtype, call.inputs[0].data, offset)
                if multiplier == 1:
                    self.gemm.gather(copy, 0, &source, 1, values)
                else:
                    self.gemm.gather(copy, multiplier, &source, values, multiplier)


cdef inline int64_t slots_of(const Geometry* g) noexcept nogil:
    return min(g.z.taps, g.z.length) * min(g.y.taps, g.y.length)


cdef inline int64_t slot_of(const Axis* axis, int64_t position) noexcept nogil:
    return position // axis.dilation % axis.taps


# How many inputs lie from the first to the last that `count` adjacent outputs read.
cdef inline int64_t reach_of(const Axis* axis, int64_t count) noexcept nogil:
    return (count - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1


cdef Row row_for(const Geometry* g, Line* lines) noexcept nogil:
    cdef Row row
    row.taps, row.stride, row.dilation = g.x.taps, g.x.stride, g.x.dilation
    row.before, row.length, row.start, row.stop = g.x.before, g.x.length, 0, g.x.count
    row.channels, row.lines = g.filters, lines
    return row


cdef void compute_row(
    Row* row, const Geometry* g, const void* filter, Lines lines, int64_t y
) noexcept nogil:
    cdef int dtype = row.epilogue.dtype
    cdef int64_t offset = row.start * row.channels, out_z = y // g.y.count, out_y = y % g.y.count
    cdef Span slices = taps_inside(&g.z, out_z), taps = taps_inside(&g.y, out_y)
    row.line_count = 0
    for tap_z in range(slices.start, slices.stop):
        for tap in range(taps.start, taps.stop):
            line = input_at(&g.z, out_z, tap_z) * g.y.length + input_at(&g.y, out_y, tap)
            image = element(dtype, lines.first, line % lines.kept * row.length * row.channels)
            add_line(row, image, filter, (tap_z * g.y.taps + tap) * itemsize(dtype))
    grt_depthwise_for(level, dtype).row(row)
    cdef Epilogue epilogue = epilogue_at(&row.epilogue, offset, 0)
    if has_late_steps(&epilogue):
        gemm_table(dtype).apply_late_steps(
            &epilogue, element(dtype, row.out, offset), row.channels, row.stop - row.start,
            row.channels,
        )


# `place` is the row of the filter, times the bytes of an element.
cdef inline void add_line(Row* row, const void* image, const void* filter, int64_t place) noexcept nogil:
    row.lines[row.line_count] = Line(image, <const char*>filter + place * row.taps * row.channels)
    row.line_count += 1


# The taps that meet the input, for one `output`.
cdef inline Span taps_inside(const Axis* axis, int64_t output) noexcept nogil:
    cdef int64_t first = input_at(axis, output, 0)
    cdef Span taps = Span(max(-first, 0), max(axis.length - first, 0))
    if axis.dilation > 1:
        taps = Span(parts_of(taps.start, axis.dilation), parts_of(taps.stop, axis.dilation))
    return Span(taps.start, min(taps.stop, axis.taps))
