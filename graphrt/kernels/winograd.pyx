# cython: infer_types=True
# simd: winograd
"""Conv2D with a 3x3 filter and strides of 1, with fewer multiplications."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int64_t
from libc.string cimport memset

from graphrt.kernels.base cimport (
    DECLINE, MAX_RANK, OK, Call, Span, Task, share_work, simd_level, span_of,
)
from graphrt.kernels.checks cimport read_ints, same_dims
from graphrt.kernels.filters cimport FilterKernel, Geometry
from graphrt.kernels.gemm cimport (
    Gemm, Matrix, Product, Weights, columns_from, gemm_table, next_block, parts_of, round_up,
    take,
)
from graphrt.kernels.tails cimport Finish, Tail, finish_at, has_late_steps, no_finish


cdef extern from "simd/winograd.h" nogil:
    ctypedef struct Table "grt_winograd_table":
        void (*filter)(
            int, float*, int64_t, int64_t, const float*, int64_t, int64_t, int64_t
        ) noexcept nogil
        void (*input)(int, float*, int64_t, const float**, int64_t) noexcept nogil
        int (*output)(
            int, float*, int64_t, int64_t, int, int, const float*, int64_t, int64_t, const Finish*
        ) noexcept nogil

    const Table* grt_winograd_for(int level)


cdef enum:
    BLOCK_FLOATS = 64 * 1024   # of a block's transformed inputs and sums, to stay in the L2 cache
    FEWEST_BLOCK_TILES = 24    # with fewer, reading the weights would take longer than using them
    MOST_BLOCK_TILES = 96


ctypedef struct Bound:
    Geometry geometry
    int64_t across            # tiles in a row of them
    int64_t down
    int64_t tiles
    int64_t block_tiles
    int64_t task_columns      # the most that a task has
    int64_t input_stride      # floats from one tile to the next, of the transformed inputs
    int64_t input_position    # floats from one position to the next
    int64_t sums_position
    const float* weights      # the transformed filter


ctypedef struct Corner:
    int64_t picture
    int64_t y
    int64_t x


cdef const Gemm* gemm = gemm_table()
cdef const Table* winograd = grt_winograd_for(simd_level())


# The transforms magnify the rounding errors of a long sum. So the channels are cut into slabs,
# which are packed and summed separately.
cdef int64_t slab_depth(int side, int64_t remaining) noexcept nogil:
    cdef int64_t usual = 64 if side == 4 else 256
    return remaining if 2 * remaining < 3 * usual else usual


cdef Matrix slab_of(
    Weights layout, const float* data, int64_t position, int64_t start, int64_t depth
) noexcept nogil:
    data += position * layout.matrix_floats + start * round_up(layout.columns, gemm.lanes)
    return Matrix(data, layout.first.panel, 0, depth)


# Transform the channels `rows` of a filter, whose first tap is at `taps`, into `data`.
cdef void transform_slab(
    Weights layout, const float* data, int side, Span rows, const float* taps, int64_t tap_stride
) noexcept nogil:
    cdef int64_t depth = rows.stop - rows.start
    winograd.filter(
        side, <float*>slab_of(layout, data, 0, rows.start, depth).data, layout.matrix_floats,
        layout.first.panel, taps, tap_stride, depth, layout.columns,
    )


def transform_filter(array, int side):
    """The weights for a contiguous float32 filter of [3, 3, channels, filters]."""
    cdef Weights weights = Weights()
    cdef Py_buffer view
    cdef int64_t channels = array.shape[2], filters = array.shape[3], start = 0
    weights.allocate((side + 2) ** 2, channels, filters)
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    with nogil:
        while start < channels:
            depth = slab_depth(side, channels - start)
            transform_slab(
                weights, weights.first.data, side, Span(start, start + depth),
                <const float*>view.buf + start * filters, channels * filters,
            )
            start += depth
    PyBuffer_Release(&view)
    return weights


cdef class Winograd(FilterKernel):
    """See simd/winograd.h. It declines a run in which a result is not finite.

    Aliasing  None.
    Threads   Split by tiles. If those are few, a first phase transforms them all, and the second
              is split by filters, so that each thread reads only its share of the weights.
    """

    cdef Weights weights
    cdef int side

    def __init__(self, axes, Tail tail, filter_shape, Weights weights, int side):
        super().__init__(axes, tail, filter_shape)
        self.weights, self.side, self.state_bytes = weights, side, sizeof(Bound)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Bound* b = <Bound*>call.state
        cdef Geometry* g = &b.geometry
        if call.inputs[0].rank != 4 or not self.measure(g, call.inputs[0].dims, call.inputs):
            return DECLINE
        if g.channels != g.filter_depth:
            return DECLINE
        if self.tail.bind(call, 4, [g.images, g.y.count, g.x.count, g.filters], g.filters) != OK:
            return DECLINE
        b.across, b.down = parts_of(g.x.count, self.side), parts_of(g.y.count, self.side)
        b.tiles, b.input_stride = g.images * b.down * b.across, round_up(g.channels, gemm.lanes)
        b.weights = self.weights.first.data
        self.divide(call, b)
        # The spare cache line keeps the positions out of one cache set.
        b.input_position = round_up(b.block_tiles * b.input_stride, 32) + 16
        b.sums_position = round_up(b.block_tiles * b.task_columns, 32) + 16
        cdef int64_t input_bytes = self.weights.count * b.input_position * sizeof(float)
        call.scratch_bytes = (
            round_up(b.input_stride * sizeof(float), 64)
            + round_up(b.block_tiles * sizeof(float*), 64)
            + self.weights.count * b.sums_position * sizeof(float)
        )
        if call.phases == 2:
            call.shared_bytes = input_bytes
        else:
            call.scratch_bytes += input_bytes
        return OK

    cdef void divide(self, Call* call, Bound* b) noexcept nogil:
        cdef int64_t channels = b.input_stride, filters = round_up(b.geometry.filters, gemm.lanes)
        cdef int64_t positions = self.weights.count, panel = self.weights.first.panel
        cdef int64_t panels = parts_of(filters, panel), threads = call.threads
        cdef int64_t fitting = BLOCK_FLOATS // (positions * (channels + filters))
        b.block_tiles = min(max(fitting // 6 * 6, FEWEST_BLOCK_TILES), MOST_BLOCK_TILES, b.tiles)
        b.task_columns = filters
        cdef int64_t blocks = max(b.tiles // (threads * max(b.block_tiles, 1)), 1) * threads
        share_work(
            call, b.tiles * positions * channels * filters // (2 * gemm.lanes), min(blocks, b.tiles)
        )
        if call.tasks[0] > 1 and b.tiles < threads * FEWEST_BLOCK_TILES and panels >= 2 * threads:
            call.phases, call.tasks[1], b.block_tiles = 2, threads, b.tiles
            b.task_columns = parts_of(panels, threads) * panel
        elif call.tasks[0] and parts_of(b.tiles, call.tasks[0]) < 3 * b.block_tiles // 2:
            b.block_tiles = parts_of(b.tiles, call.tasks[0])

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Bound* b = <const Bound*>call.state
        cdef char* scratch = task.scratch
        cdef float* zeros = <float*>take(&scratch, b.input_stride * sizeof(float))
        cdef const float** rows = <const float**>take(&scratch, b.block_tiles * sizeof(float*))
        cdef float* sums = <float*>take(
            &scratch, self.weights.count * b.sums_position * sizeof(float)
        )
        cdef float* inputs = <float*>(call.shared if call.phases == 2 else scratch)
        cdef int64_t filters = b.geometry.filters, panel = self.weights.first.panel
        cdef Span mine, block, columns = Span(0, filters)
        if task.phase == 1:
            mine = span_of(parts_of(filters, panel), task.index, call.tasks[1])
            columns = Span(mine.start * panel, min(mine.stop * panel, filters))
            self.multiply(b, inputs, b.tiles, columns, rows, sums)
            return self.write_tiles(call, Span(0, b.tiles), columns, sums)
        memset(zeros, 0, b.input_stride * sizeof(float))
        mine = span_of(b.tiles, task.index, call.tasks[0])
        if call.phases == 2:
            self.read_tiles(call, mine, zeros, inputs + mine.start * b.input_stride)
            return OK
        while mine.start < mine.stop:
            block = Span(mine.start, mine.start + next_block(mine.stop - mine.start, b.block_tiles))
            self.read_tiles(call, block, zeros, inputs)
            self.multiply(b, inputs, block.stop - block.start, columns, rows, sums)
            if self.write_tiles(call, block, columns, sums) != OK:
                return DECLINE
            mine.start = block.stop
        return OK

    cdef Corner corner_of(self, const Bound* b, int64_t tile) noexcept nogil:
        cdef int64_t row = tile // b.across
        return Corner(row // b.down, row % b.down * self.side, tile % b.across * self.side)

    cdef void read_tiles(
        self, const Call* call, Span tiles, const float* zeros, float* to
    ) noexcept nogil:
        cdef const Bound* b = <const Bound*>call.state
        cdef const Geometry* g = &b.geometry
        cdef const float* image = <const float*>call.inputs[0].data
        cdef const float* pixels[36]
        cdef int count
        for tile in range(tiles.start, tiles.stop):
            at, count = self.corner_of(b, tile), 0
            for y in range(at.y - g.y.before, at.y - g.y.before + self.side + 2):
                for x in range(at.x - g.x.before, at.x - g.x.before + self.side + 2):
                    pixels[count] = zeros
                    if 0 <= y < g.y.length and 0 <= x < g.x.length:
                        pixel = (at.picture * g.y.length + y) * g.x.length + x
                        pixels[count] = image + pixel * g.channels
                    count += 1
            winograd.input(self.side, to, b.input_position, pixels, g.channels)
            to += b.input_stride

    cdef void multiply(
        self, const Bound* b, const float* inputs, int64_t tiles, Span columns, const float** rows,
        float* sums,
    ) noexcept nogil:
        cdef Product p
        for tile in range(tiles):
            rows[tile] = inputs + tile * b.input_stride
        p.a, p.rows, p.runs = rows, tiles, 1
        p.columns, p.c_stride = round_up(columns.stop - columns.start, gemm.lanes), b.task_columns
        p.all_rows, p.all_columns = b.tiles, b.geometry.filters
        p.finish, p.scratch, p.watch = no_finish(), NULL, NULL
        cdef int64_t position = 0, start = 0, channels = b.geometry.channels
        cdef Matrix following = self.slab(b, position, start, columns.start)
        while position < self.weights.count:
            p.b, p.run_length = following, following.column_stride
            p.a_offset, p.c = position * b.input_position + start, sums + position * b.sums_position
            p.finish.before = p.c if start else NULL
            start += p.run_length
            if start == channels:
                position, start = position + 1, 0
            following = self.slab(b, position, start, columns.start)
            p.next_b = following.data
            gemm.multiply(&p)

    cdef Matrix slab(
        self, const Bound* b, int64_t position, int64_t start, int64_t column
    ) noexcept nogil:
        cdef int64_t depth = slab_depth(self.side, self.weights.depth - start)
        return columns_from(slab_of(self.weights, b.weights, position, start, depth), column)

    cdef int write_tiles(
        self, const Call* call, Span tiles, Span columns, const float* sums
    ) noexcept nogil:
        cdef const Bound* b = <const Bound*>call.state
        cdef const Geometry* g = &b.geometry
        cdef float* out = <float*>call.outputs[0].data
        cdef Finish finish = self.tail.finish(call), here
        cdef int64_t line = g.x.count * g.filters, count = columns.stop - columns.start
        for tile in range(tiles.start, tiles.stop):
            at = self.corner_of(b, tile)
            height, width = min(self.side, g.y.count - at.y), min(self.side, g.x.count - at.x)
            offset = (at.picture * g.y.count + at.y) * line + at.x * g.filters + columns.start
            here = finish_at(&finish, offset, columns.start)
            if not winograd.output(
                self.side, out + offset, line, g.filters, height, width, sums, b.sums_position,
                count, &here,
            ):
                return DECLINE
            for y in range(height if has_late_steps(&finish) else 0):
                here = finish_at(&finish, offset + y * line, columns.start)
                gemm.finish_late(&here, out + offset + y * line, g.filters, width, count)
            sums += b.task_columns
        return OK


cdef class ChangingWinograd(Winograd):
    """For a filter that is input 1: a first phase transforms it, a slab to a task.

    If `is_backward`, it is the Conv2DBackpropInput whose sizes are input 2. That is a convolution
    with the filter turned round and transposed, which `axes` and `filter_shape` describe.
    """

    cdef bint is_backward

    def __init__(self, axes, Tail tail, filter_shape, int side, bint is_backward):
        cdef Weights layout = Weights()
        layout.allocate(0, filter_shape[2], filter_shape[3])
        layout.count = (side + 2) ** 2
        super().__init__(axes, tail, filter_shape, layout, side)
        self.is_backward = is_backward
        self.reads_values |= is_backward << 2

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Geometry* g = &(<Bound*>call.state).geometry
        if Winograd.bind(self, call) != OK:
            return DECLINE
        cdef int64_t[4] filter_dims = [3, 3, g.channels, g.filters]
        cdef int64_t[4] result_dims = [g.images, g.y.count, g.x.count, g.filters]
        cdef int64_t sizes[MAX_RANK]
        if self.is_backward:
            filter_dims[2], filter_dims[3] = g.filters, g.channels
            if read_ints(call.inputs[2], sizes) != 4 or not same_dims(sizes, result_dims, 4):
                return DECLINE
        if call.inputs[1].rank != 4 or not same_dims(call.inputs[1].dims, filter_dims, 4):
            return DECLINE
        call.phases, call.tasks[2], call.tasks[1] = call.phases + 1, call.tasks[1], call.tasks[0]
        call.tasks[0] = 1
        while self.slab_rows(call.tasks[0] - 1).stop < g.channels:
            call.tasks[0] += 1
        call.shared_bytes += self.weight_bytes()
        if self.is_backward:
            most = min(g.channels, 2 * slab_depth(self.side, g.channels))
            call.scratch_bytes = max(call.scratch_bytes, most * g.filters * <int>sizeof(float) * 9)
        return OK

    cdef int64_t weight_bytes(self) noexcept nogil:
        return self.weights.count * self.weights.matrix_floats * sizeof(float)

    cdef Span slab_rows(self, int64_t index) noexcept nogil:
        cdef Span rows = Span(0, 0)
        for _ in range(index + 1):
            rows.start = rows.stop
            rows.stop += slab_depth(self.side, self.weights.depth - rows.start)
        return rows

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        if task.phase == 0:
            self.transform(call, task)
            return OK
        cdef Call rest = call[0]
        cdef Task own = Task(task.phase - 1, task.thread, task.index, task.scratch)
        rest.phases, rest.tasks[0], rest.tasks[1] = call.phases - 1, call.tasks[1], call.tasks[2]
        rest.shared += self.weight_bytes()
        return Winograd.run(self, &rest, &own)

    cdef void transform(self, const Call* call, const Task* task) noexcept nogil:
        cdef Span rows = self.slab_rows(task.index)
        cdef int64_t channels = self.weights.depth, filters = self.weights.columns
        cdef int64_t depth = rows.stop - rows.start, tap_stride = channels * filters
        cdef const float* given = <const float*>call.inputs[1].data
        cdef const float* taps = given + rows.start * filters
        if self.is_backward:
            taps, tap_stride = <const float*>task.scratch, depth * filters
            for tap in range(9):
                gemm.transpose(
                    <float*>taps + tap * tap_stride, filters,
                    given + (8 - tap) * channels * filters + rows.start, channels, depth, filters,
                )
        transform_slab(self.weights, <const float*>call.shared, self.side, rows, taps, tap_stride)
        if task.index == 0:
            (<Bound*>call.state).weights = <const float*>call.shared
