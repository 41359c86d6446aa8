# cython: infer_types=True
"""Conv2D and Conv2DBackpropInput on channels-last images, as matrix products."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from graphrt.kernels.core.base cimport (
    DECLINE, OK, Call, Span, Task, Value, int_at, must_stop, share_work, span_of, watch_of,
)
from graphrt.kernels.core.elements cimport computed_dtype, element, is_narrow, itemsize
from graphrt.kernels.windows.filters cimport FilterKernel, Geometry, outputs_inside
from graphrt.kernels.products.gemm cimport (
    Gemm, Grid, Matrix, Product, Share, Weights, columns_from, gemm_table, matrix_of,
    next_block, parts_of, plan_grid, round_up, share_of, take,
)
from graphrt.kernels.windows.patches cimport Patches, bytes_to_copy, plan_patches, point_at_patches
from graphrt.kernels.products.epilogues cimport (
    Epilogue, EpilogueSpec, epilogue_at, no_epilogue, overwrite_residual,
)


ctypedef struct Bound:
    Patches patches
    Grid grid


cdef class Convolution(FilterKernel):
    """Each output pixel is a row of a product, read from the image in place: see patches.pxd.

    Weights   One matrix for each group, of [taps * filter depth, the group's filters].
    Aliasing  The output may be the residual that is added first, and overlaps nothing else.
    Threads   Split by group, pixels and filters.
    """

    cdef Weights weights

    def __init__(self, axes, EpilogueSpec spec, filter_shape=None, Weights weights=None):
        super().__init__(axes, spec, filter_shape)
        self.weights, self.state_bytes = weights, sizeof(Bound)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Bound* bound = <Bound*>call.state
        cdef Geometry g
        if call.inputs[0].rank != 4 or not self.measure(&g, call.inputs[0].dims, call.inputs):
            return DECLINE
        cdef int64_t groups = g.channels // g.filter_depth
        if g.channels % g.filter_depth or g.filters % groups:
            return DECLINE
        if self.is_constant and groups != self.weights.count:
            return DECLINE
        if self.spec.bind(call, 4, [g.images, g.y.count, g.x.count, g.filters], g.filters) != OK:
            return DECLINE
        if g.images == 0:
            call.tasks[0] = 0
            return OK
        plan_patches(&bound.patches, &g, itemsize(self.spec.dtype))
        cdef Matrix b = Matrix(NULL, self.spec.dtype, 0, g.filters, 1)
        if self.is_constant:
            b = self.weights.first
        plan_grid(
            &bound.grid, call, groups, g.images * g.y.count * g.x.count, g.filters // groups,
            bound.patches.runs * bound.patches.run_length, &b,
        )
        call.scratch_bytes = (
            round_up(bound.patches.runs * bound.grid.block_rows * sizeof(void*), 64)
            + round_up(bound.patches.zero_bytes, 64)
            + round_up(bytes_to_copy(&bound.patches, bound.grid.block_rows), 64)
            + bound.grid.scratch_bytes
        )
        overwrite_residual(self.spec, call)
        return OK

    cdef Matrix filter_of(self, const Call* call, int64_t group) noexcept nogil:
        if self.is_constant:
            return matrix_of(self.weights, group)
        cdef const Grid* grid = &(<const Bound*>call.state).grid
        data = element(self.spec.dtype, call.inputs[1].data, group * grid.columns)
        return Matrix(data, self.spec.dtype, 0, grid.batches * grid.columns, 1)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Grid* grid = &(<const Bound*>call.state).grid
        cdef const Patches* patches = &(<const Bound*>call.state).patches
        cdef const char* image = call.inputs[0].data
        cdef Share share = share_of(grid, task.index)
        cdef Epilogue epilogue = self.spec.for_call(call)
        cdef char* scratch = task.scratch
        cdef Product p
        p.a = <const void**>take(&scratch, patches.runs * grid.block_rows * sizeof(void*))
        cdef char* zeros = <char*>take(&scratch, patches.zero_bytes)
        cdef char* copies = <char*>take(&scratch, bytes_to_copy(patches, grid.block_rows))
        memset(zeros, 0, patches.zero_bytes)
        p.a_dtype, p.scratch = self.spec.dtype, scratch
        p.runs, p.run_length = patches.runs, patches.run_length
        p.columns, p.c_stride = share.columns.stop - share.columns.start, patches.geometry.filters
        p.all_rows, p.all_columns, p.watch = grid.rows, grid.columns, watch_of(call, task.thread)
        cdef int64_t pixel = share.rows.start, column
        while pixel < share.rows.stop and not must_stop(p.watch, 0):
            p.rows = next_block(share.rows.stop - pixel, grid.block_rows)
            point_at_patches(patches, p.a, image, pixel, p.rows, zeros, copies)
            for group in range(share.batches.start, share.batches.stop):
                column = group * grid.columns + share.columns.start
                p.a_offset = group * patches.geometry.filter_depth
                p.b = columns_from(self.filter_of(call, group), share.columns.start)
                p.next_b = columns_from(p.b, p.columns).data
                p.c = element(p.a_dtype, call.outputs[0].data, pixel * p.c_stride + column)
                p.epilogue = epilogue_at(&epilogue, pixel * p.c_stride + column, column)
                grid.gemm.multiply(&p)
            pixel += p.rows
        return OK


cdef enum:
    SPREAD_PIXELS = 96


cdef class TransposedConvolution(FilterKernel):
    """The inputs are the small image, the filter unless it is constant, and the result's sizes.

    For each row of the filter, one product gives what each pixel adds to a row of the result.
    So no zero between the pixels is ever multiplied.

    Weights   One matrix for each row of the filter, of [filters, taps across * channels].
    Threads   Split by the rows of the result. A narrow one is summed in scratch, a band at a time.
    """

    cdef Weights weights
    cdef int sizes_input
    cdef const Gemm* gemm
    cdef int64_t sum_size  # in bytes

    def __init__(self, axes, EpilogueSpec spec, filter_shape=None, Weights weights=None):
        super().__init__(axes, spec, filter_shape)
        self.weights, self.state_bytes = weights, sizeof(Geometry)
        self.sizes_input = 1 if self.is_constant else 2
        self.reads_values |= 1 << self.sizes_input
        self.gemm, self.sum_size = gemm_table(spec.dtype), itemsize(computed_dtype(spec.dtype))

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Geometry* g = <Geometry*>call.state
        cdef const Value* small = call.inputs[0]
        cdef const Value* sizes = call.inputs[self.sizes_input]
        cdef int64_t dims[4]
        if small.rank != 4 or sizes.rank != 1 or sizes.size not in (2, 4):
            return DECLINE
        dims[0] = small.dims[0]
        dims[3] = self.filter_dims[2] if self.is_constant else call.inputs[1].dims[2]
        for axis in range(sizes.size):
            dims[axis + (sizes.size == 2)] = int_at(sizes, axis)
        if not self.measure(g, dims, call.inputs) or g.channels != g.filter_depth:
            return DECLINE
        if (
            g.images != small.dims[0] or g.y.count != small.dims[1]
            or g.x.count != small.dims[2] or g.filters != small.dims[3]
            or self.spec.bind(call, 4, dims, g.channels) != OK
        ):
            return DECLINE
        cdef int64_t columns = g.x.taps * g.channels
        cdef int64_t work = small.size * g.y.taps * parts_of(columns, self.gemm.lanes) // 2
        # Each task reads the whole filter, so it should have enough pixels to repay that.
        cdef int64_t most = max(small.size // g.filters // SPREAD_PIXELS // call.threads, 1)
        share_work(call, work, min(g.images * g.y.length, most * call.threads))
        cdef Matrix b = self.filter_row(call, 0)
        call.scratch_bytes = (
            round_up(self.band_bytes(g), 64)
            + SPREAD_PIXELS * (sizeof(void*) + columns * self.sum_size)
            + self.gemm.scratch_for(SPREAD_PIXELS, 0, g.filters, &b)
        )
        if not self.is_constant:  # a first phase packs the filter, a row to a task
            call.phases, call.tasks[1], call.tasks[0] = 2, call.tasks[0], g.y.taps
            call.shared_bytes = g.y.taps * self.packed_row_bytes(g)
        return OK

    cdef int64_t band_rows(self, const Geometry* g) noexcept nogil:
        if not is_narrow(self.spec.dtype):
            return g.y.length
        return min(parts_of(2 * SPREAD_PIXELS, g.x.count) * g.y.stride, g.y.length)

    cdef int64_t band_bytes(self, const Geometry* g) noexcept nogil:
        cdef int64_t sums = self.band_rows(g) * g.x.length * g.channels
        return sums * self.sum_size if is_narrow(self.spec.dtype) else 0

    cdef int64_t packed_row_bytes(self, const Geometry* g) noexcept nogil:
        cdef int64_t columns = round_up(g.x.taps * g.channels, self.gemm.lanes)
        return g.filters * columns * itemsize(self.spec.dtype)

    cdef Matrix filter_row(self, const Call* call, int64_t tap) noexcept nogil:
        if self.is_constant:
            return matrix_of(self.weights, tap)
        cdef const Geometry* g = <const Geometry*>call.state
        data = call.shared + tap * self.packed_row_bytes(g)
        return Matrix(data, self.spec.dtype, self.gemm.panel_for(g.x.taps * g.channels), 0, g.filters)

    cdef void pack_filter_row(self, const Call* call, int64_t tap) noexcept nogil:
        cdef const Geometry* g = <const Geometry*>call.state
        cdef int64_t columns = g.x.taps * g.channels
        cdef Matrix packed = self.filter_row(call, tap)
        cdef Matrix given = Matrix(call.inputs[1].data, packed.dtype, 0, 1, g.filters)
        given = columns_from(given, tap * columns)
        self.gemm.pack(&packed, &given, g.filters, columns)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        if task.phase < call.phases - 1:
            self.pack_filter_row(call, task.index)
            return OK
        cdef const Geometry* g = <const Geometry*>call.state
        cdef Span rows = span_of(g.images * g.y.length, task.index, call.tasks[task.phase])
        cdef int64_t line = g.x.length * g.channels, top, count
        cdef Epilogue whole = self.spec.for_call(call), epilogue
        cdef Task own = task[0]
        cdef char* band = <char*>take(&own.scratch, self.band_bytes(g))
        while rows.start < rows.stop and not must_stop(watch_of(call, task.thread), 0):
            picture, top = rows.start // g.y.length, rows.start % g.y.length
            count = min(rows.stop - rows.start, g.y.length - top, self.band_rows(g))
            out = <char*>element(whole.dtype, call.outputs[0].data, rows.start * line)
            sums = band if is_narrow(whole.dtype) else out
            memset(sums, 0, count * line * self.sum_size)
            for tap in range(g.y.taps):
                self.add_filter_row(call, sums, picture, Span(top, top + count), tap, &own)
            epilogue = epilogue_at(&whole, rows.start * line, 0)
            self.gemm.apply_epilogue(&epilogue, out, g.channels, sums, count * g.x.length, g.channels)
            rows.start += count
        return OK

    # Add what one row of the filter gives to `sums`, which are the rows `band` of one picture.
    cdef void add_filter_row(
        self, const Call* call, char* sums, int64_t picture, Span band, int64_t tap, const Task* task
    ) noexcept nogil:
        cdef Geometry g = (<const Geometry*>call.state)[0]
        cdef int64_t line_bytes = g.x.length * g.channels * self.sum_size
        cdef int64_t shift = tap * g.y.dilation - g.y.before - band.start
        cdef int64_t first = picture * g.y.count * g.x.count
        g.y.length = band.stop - band.start
        cdef Span rows = outputs_inside(&g.y, shift)
        cdef char* scratch = task.scratch
        cdef Product p
        p.columns = p.all_columns = p.c_stride = g.x.taps * g.channels
        p.all_rows = g.y.count * g.x.count
        p.runs, p.run_length, p.a_offset, p.next_b = 1, g.filters, 0, NULL
        p.a_dtype, p.epilogue = self.spec.dtype, no_epilogue(computed_dtype(self.spec.dtype))
        p.a = <const void**>take(&scratch, SPREAD_PIXELS * sizeof(void*))
        p.c = take(&scratch, SPREAD_PIXELS * p.columns * self.sum_size)
        p.b, p.scratch, p.watch = self.filter_row(call, tap), scratch, watch_of(call, task.thread)
        cdef int64_t pixel = rows.start * g.x.count, end = rows.stop * g.x.count, y, x
        while pixel < end and not must_stop(p.watch, 0):
            p.rows = next_block(end - pixel, SPREAD_PIXELS)
            for row in range(p.rows):
                p.a[row] = element(p.a_dtype, call.inputs[0].data, (first + pixel + row) * g.filters)
            self.gemm.multiply(&p)
            for row in range(p.rows):
                y, x = (pixel + row) // g.x.count, (pixel + row) % g.x.count
                spread(
                    self, &g, sums + (y * g.y.stride + shift) * line_bytes,
                    x * g.x.stride - g.x.before, <char*>p.c + row * p.columns * self.sum_size,
                )
            pixel += p.rows


# Add one pixel's `taps` to `line`, from column `x` on.
cdef inline void spread(
    TransposedConvolution kernel, const Geometry* g, char* line, int64_t x, const char* taps
) noexcept nogil:
    cdef int64_t pixel_bytes = g.channels * kernel.sum_size
    if g.x.dilation == 1 and 0 <= x <= g.x.length - g.x.taps:
        kernel.gemm.add(line + x * pixel_bytes, taps, g.x.taps * g.channels)
        return
    for tap in range(g.x.taps):
        if 0 <= x < g.x.length:
            kernel.gemm.add(line + x * pixel_bytes, taps + tap * pixel_bytes, g.channels)
        x += g.x.dilation
