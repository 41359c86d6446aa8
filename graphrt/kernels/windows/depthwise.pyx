# cython: infer_types=True
# simd: depthwise_simd.c (float32 float64)
"""Depthwise convolutions, and others in which each filter reads few channels."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from graphrt.kernels.core.base cimport (
    DECLINE, FLOAT32, LONGEST_TASK, OK, Call, Span, Task, share_work, simd_level, span_of,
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
        void (*band)(const Band*) noexcept nogil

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


LANES = gemm_table(FLOAT32).lanes
SOURCES = {"depthwise": OWN_CHANNEL, "own": OWN_CHANNEL, "swapped": SWAPPED_CHANNELS, "every": EVERY_CHANNEL}


def copy_filter(array):
    """A constant filter, in the form that `Depthwise` takes."""
    return copy_constants(array)


cdef class Depthwise(FilterKernel):
    """`source` is "depthwise" for that op. For Conv2D or Conv3D it is "own", "swapped" or "every".

    See windows/depthwise_simd.h for those. A "swapped" filter must be in that order already.

    Staging   If the image is narrow, or its channels are repeated by a multiplier, the rows that
              a piece reads are first copied into a ring, where the piece below finds most again.
    Aliasing  None.
    Threads   Split by the rows of the output.
    """

    cdef Constants filter
    cdef const Gemm* gemm
    cdef int64_t sum_size  # in bytes
    cdef bint is_depthwise
    cdef int source

    def __init__(self, axes, EpilogueSpec spec, source, filter_shape=None, Constants filter=None):
        super().__init__(axes, spec, filter_shape)
        self.source, self.is_depthwise = SOURCES[source], source == "depthwise"
        self.filter, self.state_bytes = filter, sizeof(Geometry)
        self.gemm, self.sum_size = gemm_table(spec.dtype), itemsize(computed_dtype(spec.dtype))

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Geometry* g = <Geometry*>call.state
        if not self.measure(g, call.inputs[0], call.inputs):
            return DECLINE
        if self.is_depthwise and g.filter_depth == g.channels:
            g.filter_depth, g.filters = 1, g.filters * g.channels
        elif self.is_depthwise or not self.suits(g):
            return DECLINE
        if self.bind_result(call, self.spec, g, g.filters) != OK:
            return DECLINE
        lay_column_flat(g)
        cdef int64_t rows = result_rows(g), width = self.piece_of(g)
        cdef int64_t vectors = rows * g.x.count * parts_of(g.filters, self.gemm.lanes)
        share_work(call, vectors * (terms_of(g) // 2 + 4), rows * parts_of(g.x.count, width))
        call.scratch_bytes = round_up(BAND_ROWS * filter_rows(g) * sizeof(Line), 64)
        if self.is_staged(g):
            call.scratch_bytes += slots_of(g) * self.slot_bytes(g)
            call.scratch_bytes += round_up(slots_of(g) * sizeof(int64_t), 64)
        if is_narrow(self.spec.dtype):  # the filter, and a piece's sums
            call.scratch_bytes += (terms_of(g) + width) * g.filters * self.sum_size + 64
        return OK

    cdef bint suits(self, const Geometry* g) noexcept nogil:
        if self.source == OWN_CHANNEL:
            return g.filter_depth == 1 and g.filters % g.channels == 0
        if self.source == EVERY_CHANNEL:  # as lowering/primitives.py has MOST_THIN_CHANNELS
            return g.channels == g.filter_depth <= 4 and g.x.taps == 3
        return g.channels == g.filters

    # Pixels; fewer with a vast filter, so that a piece does not keep the run from stopping.
    cdef int64_t piece_of(self, const Geometry* g) noexcept nogil:
        cdef int64_t work = terms_of(g) * parts_of(g.filters, self.gemm.lanes)
        return min(max(LONGEST_TASK // work, SHORTEST_PIECE), PIECE, g.x.count)

    # How many times the micro-kernel must see each channel.
    cdef int64_t multiplier_of(self, const Geometry* g) noexcept nogil:
        return g.filters // g.channels if self.source == OWN_CHANNEL else 1

    cdef bint is_staged(self, const Geometry* g) noexcept nogil:
        return is_narrow(self.spec.dtype) or self.multiplier_of(g) > 1

    cdef int64_t slot_bytes(self, const Geometry* g) noexcept nogil:
        cdef int64_t pixels = min(reach_of(&g.x, self.piece_of(g)), g.x.length)
        return round_up(pixels * g.channels * self.multiplier_of(g) * self.sum_size, 64)

    # The pieces are taken column by column.
    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Geometry* g = <const Geometry*>call.state
        if self.is_staged(g):
            return self.run_staged(call, task)
        cdef int64_t width = self.piece_of(g), pieces = parts_of(g.x.count, width)
        cdef int64_t height = g.z.count * g.y.count, kept = g.z.length * g.y.length
        cdef int64_t image_bytes = kept * g.x.length * g.channels * self.sum_size
        cdef Epilogue epilogue = self.spec.for_call(call)
        cdef Band band = band_for(g, self.source, <Line*>task.scratch)
        cdef Span mine = span_of(result_rows(g) * pieces, task.index, call.tasks[0])
        while mine.start < mine.stop:
            row, band.start = mine.start % result_rows(g), mine.start // result_rows(g) * width
            top, count = row % height, min(mine.stop - mine.start, height - row % height)
            band.stop = min(band.start + width, g.x.count)
            band.out = call.outputs[0].data + row * band.row_stride * self.sum_size
            band.epilogue = epilogue_at(&epilogue, row * band.row_stride, 0)
            lines = Lines(call.inputs[0].data + row // height * image_bytes, kept)
            compute_rows(band, g, self.filter_of(call), lines, Span(top, top + count))
            mine.start += count
        return OK

    cdef const char* filter_of(self, const Call* call) noexcept nogil:
        return self.filter.data if self.is_constant else call.inputs[1].data

    # The micro-kernel sees each piece as a whole row.
    cdef int run_staged(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Geometry* g = <const Geometry*>call.state
        cdef int dtype = self.spec.dtype
        cdef int64_t width = self.piece_of(g), rows = result_rows(g)
        cdef int64_t slots = slots_of(g), weights = terms_of(g) * g.filters
        cdef char* scratch = task.scratch
        cdef Band row = band_for(g, self.source, <Line*>take(&scratch, filter_rows(g) * sizeof(Line)))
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
            grt_depthwise_for(level, dtype).band(&row)
            self.gemm.apply_epilogue(&epilogue, out, g.filters, row.out, row.stop, g.filters)
        return OK

    # Point `row` at copies of what `out_row` reads, from the image's column `first` on.
    cdef void stage_lines(
        self, const Call* call, Band* row, const Staging* staging, const char* filter,
        int64_t out_row, int64_t first,
    ) noexcept nogil:
        cdef const Geometry* g = <const Geometry*>call.state
        cdef int64_t multiplier = self.multiplier_of(g), values = row.length * g.channels
        cdef int64_t out_y = out_row % g.y.count, out_z = out_row // g.y.count % g.z.count
        cdef int64_t picture = out_row // g.y.count // g.z.count
        cdef Span slices = taps_inside(&g.z, out_z), taps = taps_inside(&g.y, out_y)
        cdef Matrix source = Matrix(NULL, self.spec.dtype, 0, 1, multiplier == 1)
        row.rows, row.line_counts[0] = 1, 0
        for tap_z in range(slices.start, slices.stop):
            z = input_at(&g.z, out_z, tap_z)
            for tap in range(taps.start, taps.stop):
                y = input_at(&g.y, out_y, tap)
                slot = slot_of(&g.z, z) * min(g.y.taps, g.y.length) + slot_of(&g.y, y)
                copy = staging.ring + slot * staging.slot_bytes
                weights = filter + (tap_z * g.y.taps + tap) * row_weights(g) * self.sum_size
                row.lines[row.line_counts[0]] = Line(copy, weights)
                row.line_counts[0] += 1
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


# In the sum of one output.
cdef inline int64_t terms_of(const Geometry* g) noexcept nogil:
    return filter_rows(g) * g.x.taps * g.filter_depth


cdef inline int64_t row_weights(const Geometry* g) noexcept nogil:
    return g.x.taps * g.filter_depth * g.filters


cdef inline int64_t slots_of(const Geometry* g) noexcept nogil:
    return min(g.z.taps, g.z.length) * min(g.y.taps, g.y.length)


cdef inline int64_t slot_of(const Axis* axis, int64_t position) noexcept nogil:
    return position // axis.dilation % axis.taps


# How many inputs lie from the first to the last that `count` adjacent outputs read.
cdef inline int64_t reach_of(const Axis* axis, int64_t count) noexcept nogil:
    return (count - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1


cdef Band band_for(const Geometry* g, int source, Line* lines) noexcept nogil:
    cdef Band band
    band.taps, band.stride, band.dilation = g.x.taps, g.x.stride, g.x.dilation
    band.before, band.length, band.start, band.stop = g.x.before, g.x.length, 0, g.x.count
    band.source, band.depth, band.filters = source, g.filter_depth, g.filters
    band.lines, band.row_stride = lines, g.x.count * g.filters
    return band


cdef void compute_rows(
    Band band, const Geometry* g, const void* filter, Lines lines, Span rows
) noexcept nogil:
    cdef int dtype = band.epilogue.dtype
    cdef int64_t most = 1 if band.source == EVERY_CHANNEL else BAND_ROWS  # little is read again
    cdef int64_t offset = band.start * band.filters
    cdef Epilogue late
    cdef Line* line
    while rows.start < rows.stop:
        band.rows, line = parts_of(rows.stop - rows.start, parts_of(rows.stop - rows.start, most)), band.lines
        for row in range(band.rows):
            band.line_counts[row] = list_lines(line, g, dtype, filter, lines, rows.start + row)
            line += band.line_counts[row]
        grt_depthwise_for(level, dtype).band(&band)
        for row in range(band.rows):
            if has_late_steps(&band.epilogue):
                late, out = epilogue_at(&band.epilogue, offset, 0), element(dtype, band.out, offset)
                gemm_table(dtype).apply_late_steps(&late, out, g.filters, band.stop - band.start, g.filters)
            band.out = element(dtype, band.out, band.row_stride)
            band.epilogue = epilogue_at(&band.epilogue, band.row_stride, 0)
        rows.start += band.rows


# Those that one `row` of the output reads. Gives their number.
cdef inline int64_t list_lines(
    Line* listed, const Geometry* g, int dtype, const void* filter, Lines lines, int64_t row
) noexcept nogil:
    cdef int64_t out_z = row // g.y.count, out_y = row % g.y.count, count = 0
    cdef Span slices = taps_inside(&g.z, out_z), taps = taps_inside(&g.y, out_y)
    for tap_z in range(slices.start, slices.stop):
        for tap in range(taps.start, taps.stop):
            line = input_at(&g.z, out_z, tap_z) * g.y.length + input_at(&g.y, out_y, tap)
            if line >= lines.kept:
                line %= lines.kept
            listed[count].image = element(dtype, lines.first, line * g.x.length * g.channels)
            listed[count].filter = element(dtype, filter, (tap_z * g.y.taps + tap) * row_weights(g))
            count += 1
    return count


# The taps that meet the input, for one `output`.
cdef inline Span taps_inside(const Axis* axis, int64_t output) noexcept nogil:
    cdef int64_t first = input_at(axis, output, 0)
    cdef Span taps = Span(max(-first, 0), max(axis.length - first, 0))
    if axis.dilation > 1:
        taps = Span(parts_of(taps.start, axis.dilation), parts_of(taps.stop, axis.dilation))
    return Span(taps.start, min(taps.stop, axis.taps))
