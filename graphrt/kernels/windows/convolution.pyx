# cython: infer_types=True
"""Conv2D and Conv2DBackpropInput on channels-last images, as matrix products."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from graphrt.kernels.core.base cimport (
    DECLINE, OK, Call, Span, Task, Value, int_at, must_stop, share_work, span_of, watch_of,
)
from graphrt.kernels.windows.filters cimport FilterKernel, Geometry, outputs_inside
from graphrt.kernels.products.gemm cimport (
    PACKING_FLOATS, Gemm, Grid, Matrix, Product, Share, Weights, columns_from, gemm_table,
    matrix_of, next_block, parts_of, plan_grid, round_up, share_of, take,
)
from graphrt.kernels.windows.patches cimport Patches, floats_to_copy, plan_patches, point_at_patches
from graphrt.kernels.products.epilogues cimport Epilogue, EpilogueSpec, epilogue_at, no_epilogue, overwrite_residual


cdef const Gemm* gemm = gemm_table()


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
        plan_patches(&bound.patches, &g)
        cdef Matrix b = self.weights.first if self.is_constant else Matrix(NULL, 0, g.filters, 1)
        plan_grid(
            &bound.grid, call, groups, g.images * g.y.count * g.x.count, g.filters // groups,
            bound.patches.runs * bound.patches.run_length, &b,
        )
        call.scratch_bytes = (
            round_up(bound.patches.runs * bound.grid.block_rows * sizeof(float*), 64)
            + round_up(bound.patches.zero_floats * sizeof(float), 64)
            + round_up(floats_to_copy(&bound.patches, bound.grid.block_rows) * sizeof(float), 64)
            + (0 if self.is_constant else PACKING_FLOATS * sizeof(float))
        )
        overwrite_residual(self.spec, call)
        return OK

    cdef Matrix filter_of(self, const Call* call, int64_t group) noexcept nogil:
        if self.is_constant:
            return matrix_of(self.weights, group)
        cdef const Grid* grid = &(<const Bound*>call.state).grid
        cdef const float* data = <const float*>call.inputs[1].data
        return Matrix(data + group * grid.columns, 0, grid.batches * grid.columns, 1)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Grid* grid = &(<const Bound*>call.state).grid
        cdef const Patches* patches = &(<const Bound*>call.state).patches
        cdef const float* image = <const float*>call.inputs[0].data
        cdef Share share = share_of(grid, task.index)
        cdef Epilogue epilogue = self.spec.for_call(call)
        cdef char* scratch = task.scratch
        cdef Product p
        p.a = <const float**>take(&scratch, patches.runs * grid.block_rows * sizeof(float*))
        cdef float* zeros = <float*>take(&scratch, patches.zero_floats * sizeof(float))
        cdef float* copies = <float*>take(
            &scratch, floats_to_copy(patches, grid.block_rows) * sizeof(float)
        )
        memset(zeros, 0, patches.zero_floats * sizeof(float))
        p.scratch, p.runs, p.run_length = <float*>scratch, patches.runs, patches.run_length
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
                p.next_b = p.b.data + p.columns * p.b.column_stride
                p.c = <float*>call.outputs[0].data + pixel * p.c_stride + column
                p.epilogue = epilogue_at(&epilogue, pixel * p.c_stride + column, column)
                gemm.multiply(&p)
            pixel += p.rows
        return OK


cdef enum:
    SPREAD_PIXELS = 96


cdef class TransposedConvolution(FilterKernel):
    """The inputs are the small image, the filter unless it is constant, and the result's sizes.

    For each row of the filter, one product gives what each pixel adds to a row of the result.
    So no zero between the pixels is ever multiplied.

    Weights   One matrix for each row of the filter, of [filters, taps across * channels].
    Threads   Split by the rows of the result.
    """

    cdef Weights weights
    cdef int sizes_input

    def __init__(self, axes, EpilogueSpec spec, filter_shape=None, Weights weights=None):
        super().__init__(axes, spec, filter_shape)
        self.weights, self.state_bytes = weights, sizeof(Geometry)
        self.sizes_input = 1 if self.is_constant else 2
        self.reads_values |= 1 << self.sizes_input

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
        cdef int64_t work = small.size * g.y.taps * parts_of(columns, gemm.lanes) // 2
        # Each task reads the whole filter, so it should have enough pixels to repay that.
        cdef int64_t most = max(small.size // g.filters // SPREAD_PIXELS // call.threads, 1)
        share_work(call, work, min(g.images * g.y.length, most * call.threads))
        call.scratch_bytes = SPREAD_PIXELS * (sizeof(float*) + columns * sizeof(float))
        if not self.is_constant:  # a first phase packs the filter, a row to a task
            call.phases, call.tasks[1], call.tasks[0] = 2, call.tasks[0], g.y.taps
            call.shared_bytes = g.y.taps * g.filters * round_up(columns, gemm.lanes) * sizeof(float)
        return OK

    cdef Matrix filter_row(self, const Call* call, int64_t tap) noexcept nogil:
        if self.is_constant:
            return matrix_of(self.weights, tap)
        cdef const Geometry* g = <const Geometry*>call.state
        cdef int64_t columns = g.x.taps * g.channels
        data = <const float*>call.shared + tap * g.filters * round_up(columns, gemm.lanes)
        return Matrix(data, gemm.panel_for(columns), 0, g.filters)

    cdef void pack_filter_row(self, const Call* call, int64_t tap) noexcept nogil:
        cdef const Geometry* g = <const Geometry*>call.state
        cdef int64_t columns = g.x.taps * g.channels
        cdef Matrix packed = self.filter_row(call, tap), given = Matrix(NULL, 0, 1, g.filters)
        given.data = <const float*>call.inputs[1].data + tap * columns * g.filters
        gemm.pack(<float*>packed.data, packed.panel, &given, g.filters, columns)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        if task.phase < call.phases - 1:
            self.pack_filter_row(call, task.index)
            return OK
        cdef const Geometry* g = <const Geometry*>call.state
        cdef Span rows = span_of(g.images * g.y.length, task.index, call.tasks[task.phase]), band
        cdef int64_t line = g.x.length * g.channels, top
        cdef float* out = <float*>call.outputs[0].data
        cdef Epilogue epilogue = self.spec.for_call(call)
        memset(out + rows.start * line, 0, (rows.stop - rows.start) * line * sizeof(float))
        for picture in range(rows.start // g.y.length, parts_of(rows.stop, g.y.length)):
            top = picture * g.y.length
            band = Span(max(rows.start - top, 0), min(rows.stop - top, g.y.length))
            for tap in range(g.y.taps):
                self.add_filter_row(call, picture, band, tap, task)
        epilogue = epilogue_at(&epilogue, rows.start * line, 0)
        gemm.apply_epilogue(
            &epilogue, out + rows.start * line, g.channels, (rows.stop - rows.start) * g.x.length,
            g.channels,
        )
        return OK

    # Add what one row of the filter gives to the rows `band` of one picture.
    cdef void add_filter_row(
        self, const Call* call, int64_t picture, Span band, int64_t tap, const Task* task
    ) noexcept nogil:
        cdef Geometry g = (<const Geometry*>call.state)[0]
        cdef int64_t line = g.x.length * g.channels, shift = tap * g.y.dilation - g.y.before
        cdef float* out = <float*>call.outputs[0].data + (picture * g.y.length + shift) * line
        cdef const float* small = <const float*>call.inputs[0].data
        small += picture * g.y.count * g.x.count * g.filters
        g.y.length = band.stop - band.start
        cdef Span rows = outputs_inside(&g.y, shift - band.start)
        cdef char* scratch = task.scratch
        cdef Product p
        p.columns = p.all_columns = p.c_stride = g.x.taps * g.channels
        p.all_rows = g.y.count * g.x.count
        p.runs, p.run_length, p.a_offset, p.next_b, p.epilogue = 1, g.filters, 0, NULL, no_epilogue()
        p.a = <const float**>take(&scratch, SPREAD_PIXELS * sizeof(float*))
        p.c = <float*>take(&scratch, SPREAD_PIXELS * p.columns * sizeof(float))
        p.b, p.scratch, p.watch = self.filter_row(call, tap), NULL, watch_of(call, task.thread)
        cdef int64_t pixel = rows.start * g.x.count, end = rows.stop * g.x.count, y, x
        while pixel < end and not must_stop(p.watch, 0):
            p.rows = next_block(end - pixel, SPREAD_PIXELS)
            for row in range(p.rows):
                p.a[row] = small + (pixel + row) * g.filters
            gemm.multiply(&p)
            for row in range(p.rows):
                y, x = (pixel + row) // g.x.count, (pixel + row) % g.x.count
                left = x * g.x.stride - g.x.before
                spread(&g, out + y * g.y.stride * line, left, p.c + row * p.columns)
            pixel += p.rows


# Add one pixel's `taps` to `line`, from column `x` on.
cdef inline void spread(
    const Geometry* g, float* line, int64_t x, const float* taps
) noexcept nogil:
    if g.x.dilation == 1 and 0 <= x <= g.x.length - g.x.taps:
        add_to(line + x * g.channels, taps, g.x.taps * g.channels)
        return
    for tap in range(g.x.taps):
        if 0 <= x < g.x.length:
            add_to(line + x * g.channels, taps + tap * g.channels, g.channels)
        x += g.x.dilation


cdef inline void add_to(float* total, const float* values, int64_t count) noexcept nogil:
    for index in range(count):
        total[index] += values[index]
