# cython: infer_types=True
"""A depthwise convolution with the cheap convolutions around it, a band of rows at a time.

The tensors between them are the largest of a mobile network. Here they never leave the cache.
All are float32.
"""

from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport (
    DECLINE, FLOAT32, OK, Call, Span, Task, Value, Watch, must_stop, share_work, span_of, watch_of,
)
from graphrt.kernels.core.checks cimport checked_size
from graphrt.kernels.windows.depthwise cimport (
    BAND_ROWS, EVERY_CHANNEL, OWN_CHANNEL, Band, Line, Lines, band_for, compute_rows,
)
from graphrt.kernels.windows.filters cimport FilterKernel, Geometry, image_rows
from graphrt.kernels.products.gemm cimport (
    Gemm, Product, Weights, gemm_table, next_block, parts_of, round_up, take,
)
from graphrt.kernels.products.epilogues cimport Constants, Epilogue, EpilogueSpec, epilogue_at


cdef enum:
    BAND_PIXELS = 96      # enough for a product to repay reading its weights
    BLOCK_PIXELS = 192
    USUAL_BAND_ROWS = 4   # enough for the depthwise filter to use most of its inputs again
    MOST_BAND_FLOATS = 96 * 1024  # with the rows that it reads, to stay in the L2 cache
    ROWS_FOR_EACH_REPEAT = 8  # the fewest that a task must expand for each that another does too


ctypedef struct Bound:
    Geometry geometry
    Geometry first     # of the stage before
    int64_t band_rows  # of the output
    int64_t ring_rows  # of the expanded image, that a band reads


ctypedef struct Scratch:
    const void** pointers
    float* ring
    float* band
    Watch* watch


cdef const Gemm* gemm = gemm_table(FLOAT32)


cdef inline int64_t pointer_bytes(const Bound* b) noexcept nogil:
    return (BLOCK_PIXELS + BAND_ROWS * b.geometry.y.taps + b.first.y.taps) * sizeof(Line)


cdef class Stage(FilterKernel):
    """A convolution of all channels, with a constant filter."""

    # Compute `rows` of the images, as the stage before the depthwise one.
    cdef void expand(
        self, const Call* call, const Geometry* g, float* out, Span rows, Scratch* scratch
    ) noexcept nogil:
        pass


cdef class Stem(Stage):
    """One of an image that has few channels."""

    cdef Constants filter

    def __init__(self, axes, EpilogueSpec spec, filter_shape, Constants filter):
        super().__init__(axes, spec, filter_shape)
        self.filter = filter

    cdef void expand(
        self, const Call* call, const Geometry* g, float* out, Span rows, Scratch* scratch
    ) noexcept nogil:
        cdef Band band = band_for(g, EVERY_CHANNEL, <Line*>scratch.pointers)
        cdef int64_t image_floats = g.y.length * g.x.length * g.channels
        band.epilogue = self.spec.for_call(call)
        for row in range(rows.start, rows.stop):
            image, y = <float*>call.inputs[0].data + row // g.y.count * image_floats, row % g.y.count
            band.out = out + (row - rows.start) * band.row_stride
            compute_rows(band, g, self.filter.data, Lines(<char*>image, g.y.length), Span(y, y + 1))


cdef class Pointwise(Stage):
    """A 1x1 one."""

    cdef Weights weights

    def __init__(self, axes, EpilogueSpec spec, filter_shape, Weights weights):
        super().__init__(axes, spec, filter_shape)
        self.weights = weights

    cdef void expand(
        self, const Call* call, const Geometry* g, float* out, Span rows, Scratch* scratch
    ) noexcept nogil:
        x = <float*>call.inputs[0].data + rows.start * g.x.length * g.channels
        self.apply(call, out, 0, x, (rows.stop - rows.start) * g.x.length, scratch)

    # Compute `pixels` that lie `offset` floats into the whole output.
    cdef void apply(
        self, const Call* call, float* out, int64_t offset, const float* x, int64_t pixels,
        Scratch* scratch,
    ) noexcept nogil:
        cdef Epilogue epilogue = self.spec.for_call(call)
        cdef Product p
        p.a, p.a_offset, p.runs, p.run_length = scratch.pointers, 0, 1, self.weights.depth
        p.a_dtype = FLOAT32
        p.b, p.next_b, p.scratch, p.watch = self.weights.first, NULL, NULL, scratch.watch
        p.columns = p.all_columns = p.c_stride = self.weights.columns
        p.all_rows = call.inputs[0].dims[1] * call.inputs[0].dims[2]
        cdef int64_t done = 0
        while done < pixels:
            p.rows = next_block(pixels - done, BLOCK_PIXELS)
            for row in range(p.rows):
                p.a[row] = x + (done + row) * p.run_length
            p.c, p.epilogue = out + done * p.columns, epilogue_at(&epilogue, offset + done * p.columns, 0)
            gemm.multiply(&p)
            done += p.rows


cdef class Separable(FilterKernel):
    """`expand` or `project` may be None. Only the last stage's epilogue may read inputs.

    Aliasing  None.
    Threads   Split by the rows of the output. A task expands the rows that it needs into a ring.
              If too many would be expanded twice, a first phase expands the whole image instead.
    """

    cdef Constants filter
    cdef Stage expand
    cdef Pointwise project

    def __init__(
        self, axes, EpilogueSpec spec, filter_shape, Constants filter, Stage expand, Pointwise project
    ):
        super().__init__(axes, spec, filter_shape)
        self.filter, self.expand, self.project = filter, expand, project
        self.state_bytes = sizeof(Bound)
        if project is not None:
            self.reads_values = project.spec.reads_values

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Bound* b = <Bound*>call.state
        cdef Geometry* g = &b.geometry
        cdef Geometry* first = &b.first
        cdef Value image = call.inputs[0][0]
        cdef int64_t channels = self.filter_dims[2], products = 0
        if self.expand is not None:
            if not self.expand.measure(first, &image, call.inputs) or first.channels != first.filter_depth:
                return DECLINE
            self.expand.shape_result(image.dims, first, first.filters)
            if checked_size(4, image.dims) < 0:
                return DECLINE
            products = first.y.count * first.x.count * first.y.taps * first.x.taps * first.channels
        if not self.measure(g, &image, call.inputs) or g.channels != channels:
            return DECLINE
        g.filter_depth, g.filters = 1, channels
        if self.project is None:
            status = self.bind_result(call, self.spec, g, channels)
        else:
            filters = self.project.weights.columns
            status = self.bind_result(call, self.project.spec, g, filters)
            products += g.y.count * g.x.count * filters
        products += g.y.count * g.x.count * g.y.taps * g.x.taps
        self.divide(call, b, g.images * products * channels // (2 * gemm.lanes))
        return status

    cdef void divide(self, Call* call, Bound* b, int64_t work) noexcept nogil:
        cdef const Geometry* g = &b.geometry
        cdef int64_t extent = (g.y.taps - 1) * g.y.dilation + 1, rows = g.images * g.y.count
        cdef int64_t line_bytes = g.x.length * g.channels * sizeof(float)
        cdef int64_t repeats = max(extent - g.y.stride, 0) if self.expand is not None else 0
        cdef int64_t most = rows * g.y.stride // (repeats * ROWS_FOR_EACH_REPEAT + 1)
        cdef int64_t fitting = MOST_BAND_FLOATS // ((g.y.stride * g.x.length + g.x.count) * g.channels)
        b.band_rows = max(parts_of(BAND_PIXELS, g.x.count), min(fitting, <int64_t>USUAL_BAND_ROWS))
        b.band_rows = g.y.count if g.y.count < 3 * b.band_rows // 2 else b.band_rows
        b.ring_rows = min((b.band_rows - 1) * g.y.stride + extent, g.y.length)
        if repeats and most < call.threads and call.threads > 1:
            share_work(call, work, rows)
            call.phases, call.tasks[1] = 2, call.tasks[0]
            call.shared_bytes = g.images * g.y.length * line_bytes
        else:
            share_work(call, work, min(rows, max(most // (4 * call.threads), 1) * call.threads))
        if self.expand is None or call.phases == 2:
            b.ring_rows = 0
        call.scratch_bytes = (
            round_up(pointer_bytes(b), 64)
            + round_up(b.ring_rows * line_bytes, 64)
            + b.band_rows * g.x.count * g.channels * sizeof(float)
        )

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Bound* b = <const Bound*>call.state
        cdef const Geometry* g = &b.geometry
        cdef char* memory = task.scratch
        cdef Scratch scratch
        scratch.pointers = <const void**>take(&memory, pointer_bytes(b))
        scratch.ring = <float*>take(&memory, b.ring_rows * g.x.length * g.channels * sizeof(float))
        scratch.band, scratch.watch = <float*>memory, watch_of(call, task.thread)
        if task.phase < call.phases - 1:
            mine = span_of(image_rows(g), task.index, call.tasks[0])
            out = <float*>call.shared + mine.start * g.x.length * g.channels
            self.expand.expand(call, &b.first, out, mine, &scratch)
            return OK
        mine = span_of(g.images * g.y.count, task.index, call.tasks[0])
        for picture in range(mine.start // g.y.count, parts_of(mine.stop, g.y.count)):
            top = picture * g.y.count
            rows = Span(max(mine.start - top, 0), min(mine.stop - top, g.y.count))
            self.compute_bands(call, picture, rows, &scratch)
        return OK

    cdef void compute_bands(
        self, const Call* call, int64_t picture, Span rows, Scratch* scratch
    ) noexcept nogil:
        cdef const Bound* b = <const Bound*>call.state
        cdef const Geometry* g = &b.geometry
        cdef Lines lines = Lines(<char*>scratch.ring, b.ring_rows)
        cdef int64_t expanded = 0
        if not b.ring_rows:
            image = <float*>(call.shared if call.phases == 2 else call.inputs[0].data)
            lines = Lines(<char*>(image + picture * g.y.length * g.x.length * g.channels), g.y.length)
        cdef int64_t band_work = call.work // max(g.images * g.y.count, 1) * b.band_rows
        while rows.start < rows.stop and not must_stop(scratch.watch, band_work):
            band = Span(rows.start, min(rows.start + b.band_rows, rows.stop))
            if b.ring_rows:
                expanded = self.fill_ring(call, picture, band, expanded, scratch)
            self.compute_band(call, picture, band, lines, scratch)
            rows.start = band.stop

    # Expand the rows that `band` reads, from row `start` on. Gives the row after the last.
    cdef int64_t fill_ring(
        self, const Call* call, int64_t picture, Span band, int64_t start, Scratch* scratch
    ) noexcept nogil:
        cdef const Bound* b = <const Bound*>call.state
        cdef const Geometry* g = &b.geometry
        cdef int64_t last_top = (band.stop - 1) * g.y.stride - g.y.before
        cdef int64_t stop = min(last_top + (g.y.taps - 1) * g.y.dilation + 1, g.y.length)
        start = max(start, band.start * g.y.stride - g.y.before)
        while start < stop:
            slot, first = start % b.ring_rows, picture * g.y.length + start
            count = min(stop - start, b.ring_rows - slot)
            out = scratch.ring + slot * g.x.length * g.channels
            self.expand.expand(call, &b.first, out, Span(first, first + count), scratch)
            start += count
        return start

    cdef void compute_band(
        self, const Call* call, int64_t picture, Span band, Lines lines, Scratch* scratch
    ) noexcept nogil:
        cdef const Geometry* g = &(<const Bound*>call.state).geometry
        cdef float* out = <float*>call.outputs[0].data
        cdef int64_t line = g.x.count * g.channels, first = picture * g.y.count + band.start
        cdef float* rows = out + first * line if self.project is None else scratch.band
        cdef Epilogue epilogue = self.spec.for_call(call)
        cdef Band middle = band_for(g, OWN_CHANNEL, <Line*>scratch.pointers)
        middle.out, middle.epilogue = rows, epilogue_at(&epilogue, first * line, 0)
        compute_rows(middle, g, self.filter.data, lines, band)
        if self.project is not None:
            offset = first * g.x.count * self.project.weights.columns
            pixels = (band.stop - band.start) * g.x.count
            self.project.apply(call, out + offset, offset, rows, pixels, scratch)
