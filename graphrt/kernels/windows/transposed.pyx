# cython: infer_types=True
"""Conv2DBackpropInput and Conv3DBackpropInputV2, channels last, as matrix products."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from graphrt.kernels.core.base cimport (
    DECLINE, OK, Call, Span, Task, Value, int_at, must_stop, share_work, span_of, watch_of,
)
from graphrt.kernels.core.checks cimport same_dims
from graphrt.kernels.core.elements cimport computed_dtype, element, is_narrow, itemsize
from graphrt.kernels.windows.filters cimport (
    FilterKernel, Geometry, filter_rows, image_rows, output_at, outputs_inside,
)
from graphrt.kernels.products.gemm cimport (
    Gemm, Matrix, Product, Weights, columns_from, gemm_table, matrix_of, next_block, parts_of,
    round_up, take,
)
from graphrt.kernels.products.epilogues cimport Epilogue, EpilogueSpec, epilogue_at, no_epilogue


cdef enum:
    SPREAD_PIXELS = 96
    LONGEST_COPY = 2048  # bytes, whose source stays in the nearest cache


cdef inline int64_t groups_of(const Geometry* g) noexcept nogil:
    return g.channels // g.filter_depth


# With a `pixel` over and over, or if that is NULL, with zeros.
cdef void fill(char* band, int64_t size, const void* pixel, int64_t pixel_size) noexcept nogil:
    if pixel == NULL:
        memset(band, 0, size)
        return
    memcpy(band, pixel, pixel_size)
    cdef int64_t done = pixel_size, piece = pixel_size
    while done < size:
        piece = done if done <= LONGEST_COPY else piece
        memcpy(band + done, band, min(piece, size - done))
        done += piece


cdef class TransposedConvolution(FilterKernel):
    """The inputs are the small image, the filter unless it is constant, and the result's sizes.

    For each row of the filter, one product gives what each pixel adds to a row of the result.
    So no zero between the pixels is ever multiplied.

    Weights   For each row of the filter and each group, [its filters, taps across * filter depth].
    Threads   Split by the rows of the result, which are summed a band at a time.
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
        cdef Value result
        cdef int64_t dims[5]
        if small.rank != self.rank or not self.read_sizes(call, &result):
            return DECLINE
        if not self.measure(g, &result, call.inputs) or g.channels % g.filter_depth:
            return DECLINE
        cdef int64_t groups = groups_of(g), matrices = filter_rows(g) * groups
        self.shape_result(dims, g, g.filters)
        if (
            g.filters % groups or not same_dims(dims, small.dims, self.rank)
            or (self.is_constant and matrices != self.weights.count)
            or self.spec.bind(call, self.rank, result.dims, g.channels) != OK
        ):
            return DECLINE
        cdef int64_t columns = g.x.taps * g.filter_depth
        cdef int64_t work = small.size * filter_rows(g) * parts_of(columns, self.gemm.lanes) // 2
        # Each task reads the whole filter, so it should have enough pixels to repay that.
        cdef int64_t most = max(small.size // g.filters // SPREAD_PIXELS // call.threads, 1)
        share_work(call, work, min(image_rows(g), most * call.threads))
        cdef Matrix b = self.matrix(call, 0)
        call.scratch_bytes = (
            round_up(self.band_bytes(g), 64)
            + SPREAD_PIXELS * (sizeof(void*) + columns * self.sum_size)
            + self.gemm.scratch_for(SPREAD_PIXELS, 0, g.filters // groups, &b)
        )
        if not self.is_constant:  # a first phase packs the filter, a matrix to a task
            call.phases, call.tasks[1], call.tasks[0] = 2, call.tasks[0], matrices
            call.shared_bytes = matrices * self.matrix_bytes(g)
        return OK

    # Those of an image may be only its height and width.
    cdef bint read_sizes(self, const Call* call, Value* result) noexcept nogil:
        cdef const Value* sizes = call.inputs[self.sizes_input]
        cdef bint is_short = self.rank == 4 and sizes.size == 2
        if sizes.rank != 1 or not (is_short or sizes.size == self.rank):
            return False
        result.rank, result.dims[0] = self.rank, call.inputs[0].dims[0]
        result.dims[3] = self.filter_dims[2] if self.is_constant else call.inputs[1].dims[2]
        for axis in range(sizes.size):
            result.dims[axis + is_short] = int_at(sizes, axis)
        return True

    cdef int64_t band_rows(self, const Geometry* g) noexcept nogil:
        return min(parts_of(2 * SPREAD_PIXELS, g.x.count) * g.y.stride, g.y.length)

    # Only a narrow result is summed in scratch.
    cdef int64_t band_bytes(self, const Geometry* g) noexcept nogil:
        cdef int64_t sums = self.band_rows(g) * g.x.length * g.channels
        return sums * self.sum_size if is_narrow(self.spec.dtype) else 0

    cdef int64_t matrix_bytes(self, const Geometry* g) noexcept nogil:
        cdef int64_t columns = round_up(g.x.taps * g.filter_depth, self.gemm.lanes)
        return g.filters // groups_of(g) * columns * itemsize(self.spec.dtype)

    cdef Matrix matrix(self, const Call* call, int64_t index) noexcept nogil:
        if self.is_constant:
            return matrix_of(self.weights, index)
        cdef const Geometry* g = <const Geometry*>call.state
        data = call.shared + index * self.matrix_bytes(g)
        panel = self.gemm.panel_for(g.x.taps * g.filter_depth)
        return Matrix(data, self.spec.dtype, panel, 0, g.filters // groups_of(g))

    cdef void pack_matrix(self, const Call* call, int64_t index) noexcept nogil:
        cdef const Geometry* g = <const Geometry*>call.state
        cdef int64_t columns = g.x.taps * g.filter_depth, depth = g.filters // groups_of(g)
        cdef Matrix packed = self.matrix(call, index)
        data = element(packed.dtype, call.inputs[1].data, index % groups_of(g) * depth)
        cdef Matrix given = Matrix(data, packed.dtype, 0, 1, g.filters)
        given = columns_from(given, index // groups_of(g) * columns)
        self.gemm.pack(&packed, &given, depth, columns)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        if task.phase < call.phases - 1:
            self.pack_matrix(call, task.index)
            return OK
        cdef const Geometry* g = <const Geometry*>call.state
        cdef Span rows = span_of(image_rows(g), task.index, call.tasks[task.phase])
        cdef int64_t line = g.x.length * g.channels, top, count
        cdef Epilogue whole = self.spec.for_call(call), epilogue
        cdef const void* bias = NULL
        if not is_narrow(whole.dtype):  # the rest of the epilogue then takes a band as one row
            bias, whole.bias = whole.bias, NULL
        cdef Task own = task[0]
        cdef char* band = <char*>take(&own.scratch, self.band_bytes(g))
        while rows.start < rows.stop and not must_stop(watch_of(call, task.thread), 0):
            top = rows.start % g.y.length
            count = min(rows.stop - rows.start, g.y.length - top, self.band_rows(g))
            out = <char*>element(whole.dtype, call.outputs[0].data, rows.start * line)
            sums = band if is_narrow(whole.dtype) else out
            fill(sums, count * line * self.sum_size, bias, g.channels * self.sum_size)
            self.sum_band(call, sums, rows.start // g.y.length, Span(top, top + count), &own)
            epilogue = epilogue_at(&whole, rows.start * line, 0)
            self.gemm.apply_epilogue(&epilogue, out, g.channels, sums, count * g.x.length, g.channels)
            rows.start += count
        return OK

    # `sums` are the rows `band` of one of all the result's slices.
    cdef void sum_band(
        self, const Call* call, char* sums, int64_t slice_, Span band, const Task* task
    ) noexcept nogil:
        cdef Geometry g = (<const Geometry*>call.state)[0]
        cdef int64_t groups = groups_of(&g), pixels = g.y.count * g.x.count
        cdef char* scratch = task.scratch
        cdef Product p
        p.columns = p.all_columns = p.c_stride = g.x.taps * g.filter_depth
        p.all_rows, p.runs, p.run_length, p.next_b = pixels, 1, g.filters // groups, NULL
        p.a_dtype, p.epilogue = self.spec.dtype, no_epilogue(computed_dtype(self.spec.dtype))
        p.a = <const void**>take(&scratch, SPREAD_PIXELS * sizeof(void*))
        p.c = take(&scratch, SPREAD_PIXELS * p.columns * self.sum_size)
        p.scratch, p.watch = scratch, watch_of(call, task.thread)
        g.y.length, g.y.before = band.stop - band.start, g.y.before + band.start
        for tap in range(filter_rows(&g)):
            z = output_at(&g.z, slice_ % g.z.length, tap // g.y.taps)
            if must_stop(p.watch, 16) or z < 0:
                continue
            first = (slice_ // g.z.length * g.z.count + z) * pixels * g.filters
            small = element(p.a_dtype, call.inputs[0].data, first)
            for group in range(groups):
                p.b, p.a_offset = self.matrix(call, tap * groups + group), group * p.run_length
                own = sums + group * g.filter_depth * self.sum_size
                self.add_filter_row(&g, &p, own, small, tap % g.y.taps * g.y.dilation - g.y.before)

    # Add what row i of the `small` slice gives to row i * stride + shift of `sums`.
    cdef void add_filter_row(
        self, const Geometry* g, Product* p, char* sums, const void* small, int64_t shift
    ) noexcept nogil:
        cdef int64_t line_bytes = g.x.length * g.channels * self.sum_size, done, x, count
        cdef Span rows = outputs_inside(&g.y, shift)
        cdef int64_t pixel = rows.start * g.x.count, end = rows.stop * g.x.count
        while pixel < end and not must_stop(p.watch, 0):
            p.rows, done = next_block(end - pixel, SPREAD_PIXELS), 0
            for row in range(p.rows):
                p.a[row] = element(p.a_dtype, small, (pixel + row) * g.filters)
            self.gemm.multiply(p)
            while done < p.rows:
                x = pixel % g.x.count
                count = min(p.rows - done, g.x.count - x)
                line = sums + (pixel // g.x.count * g.y.stride + shift) * line_bytes
                self.spread(g, line, Span(x, x + count), <char*>p.c + done * p.columns * self.sum_size)
                done, pixel = done + count, pixel + count

    # Add the `taps` of some `pixels` of a small row to `line`.
    cdef inline void spread(
        self, const Geometry* g, char* line, Span pixels, const char* taps
    ) noexcept nogil:
        cdef int64_t pixel_bytes = g.channels * self.sum_size, count = 1
        cdef int64_t tap_bytes = g.filter_depth * self.sum_size, at = pixels.start
        cdef bint are_adjacent = g.x.dilation == 1 and g.filter_depth == g.channels
        while at < pixels.stop:
            x, count = at * g.x.stride - g.x.before, 1
            if are_adjacent and 0 <= x <= g.x.length - g.x.taps:
                if g.x.taps == g.x.stride:
                    count = min(pixels.stop - at, (g.x.length - x) // g.x.taps)
                self.gemm.add(line + x * pixel_bytes, taps, count * g.x.taps * g.channels)
            else:
                for tap in range(g.x.taps):
                    if 0 <= x < g.x.length:
                        self.gemm.add(line + x * pixel_bytes, taps + tap * tap_bytes, g.filter_depth)
                    x += g.x.dilation
            at, taps = at + count, taps + count * g.x.taps * tap_bytes
