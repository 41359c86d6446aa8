# cython: infer_types=True
# simd: winograd_simd.c
"""Conv2D with a 3x3 filter and strides of 1, with fewer multiplications."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int64_t, uint16_t
from libc.string cimport memset

from graphrt.kernels.core.base cimport (
    DECLINE, FLOAT32, MAX_RANK, OK, Call, Span, Task, Watch, must_stop, share_work, simd_level,
    span_of, watch_of,
)
from graphrt.kernels.core.checks cimport read_ints, same_dims
from graphrt.kernels.windows.filters cimport FilterKernel, Geometry
from graphrt.kernels.products.gemm cimport (
    Gemm, Matrix, Product, Weights, columns_from, gemm_table, next_block, parts_of, round_up,
    take,
)
from graphrt.kernels.products.epilogues cimport Epilogue, EpilogueSpec, epilogue_at, has_late_steps, no_epilogue


cdef extern from "windows/winograd_simd.h" nogil:
    ctypedef struct Tile "grt_winograd_tile":
        int side, height, width
        const float** pixels
        const float* absent
        bint may_skip_zeros
        int64_t channels
        float* out
        int64_t row_stride, filters, columns
        Epilogue epilogue

    ctypedef uint16_t Doubts "grt_winograd_doubts"
    enum:
        EVERY_OUTPUT "GRT_EVERY_OUTPUT"

    ctypedef struct Table "grt_winograd_table":
        bint (*is_even)(const float*, int64_t, int64_t) noexcept nogil
        void (*filter)(
            int, float*, int64_t, int64_t, const float*, int64_t, int64_t, int64_t
        ) noexcept nogil
        Doubts (*input)(const Tile*, float*, int64_t) noexcept nogil
        void (*output)(const Tile*, const float*, int64_t) noexcept nogil
        void (*direct)(const Tile*, Doubts, const float*) noexcept nogil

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
    const float* taps         # the filter as it was given
    const float* weights      # transformed
    bint is_even


# A task's memory for one block of tiles.
ctypedef struct Block:
    Span tiles
    const float* zeros
    const float** rows
    float* inputs
    Doubts* doubts
    float* sums
    Watch* watch


ctypedef struct Corner:
    int64_t picture
    int64_t y
    int64_t x


cdef const Gemm* gemm = gemm_table(FLOAT32)
cdef const Table* winograd = grt_winograd_for(simd_level())


# The transforms magnify the rounding errors of a long sum. So the channels are cut into slabs,
# which are packed and summed separately.
cdef int64_t slab_depth(int side, int64_t remaining) noexcept nogil:
    cdef int64_t usual = 64 if side == 4 else 256
    return remaining if 2 * remaining < 3 * usual else usual


cdef Matrix slab_of(
    Weights layout, const float* data, int64_t position, int64_t start, int64_t depth
) noexcept nogil:
    data += position * layout.matrix_stride + start * round_up(layout.columns, gemm.lanes)
    return Matrix(data, FLOAT32, layout.first.panel, 0, depth)


# Transform the channels `rows` of the filter `taps` into `data`.
cdef void transform_slab(
    Weights layout, const float* data, int side, Span rows, const float* taps
) noexcept nogil:
    cdef int64_t depth = rows.stop - rows.start
    winograd.filter(
        side, <float*>slab_of(layout, data, 0, rows.start, depth).data, layout.matrix_stride,
        layout.first.panel, taps + rows.start * layout.columns, layout.depth * layout.columns,
        depth, layout.columns,
    )


cdef bint is_all_doubtful(const Block* block) noexcept nogil:
    for index in range(block.tiles.stop - block.tiles.start):
        if block.doubts[index] != EVERY_OUTPUT:
            return False
    return True


cdef class Filter(Weights):
    """A contiguous float32 filter of [3, 3, channels, filters], transformed if it `is_even`."""

    cdef Py_buffer given
    cdef readonly bint is_even

    def __init__(self, array, int side):
        cdef int64_t channels = array.shape[2], filters = array.shape[3], start = 0
        PyObject_GetBuffer(array, &self.given, PyBUF_C_CONTIGUOUS)
        cdef const float* taps = <const float*>self.given.buf
        with nogil:
            self.is_even = winograd.is_even(taps, channels, filters)
        if not self.is_even:
            return
        self.allocate(FLOAT32, (side + 2) ** 2, channels, filters)
        with nogil:
            while start < channels:
                depth = slab_depth(side, channels - start)
                transform_slab(self, <float*>self.first.data, side, Span(start, start + depth), taps)
                start += depth

    def __dealloc__(self):
        PyBuffer_Release(&self.given)


cdef class Winograd(FilterKernel):
    """See windows/winograd_simd.h. `weights` are an even Filter.

    Aliasing  None.
    Threads   Split by tiles. If those are few, a first phase transforms them all, and the second
              is split by filters, so that each thread reads only its share of the weights.
    """

    cdef Weights weights
    cdef const float* taps
    cdef int side
    cdef bint is_backward

    def __init__(self, axes, EpilogueSpec spec, filter_shape, Weights weights, int side):
        super().__init__(axes, spec, filter_shape)
        if isinstance(weights, Filter):
            self.taps = <const float*>(<Filter>weights).given.buf
        self.weights, self.side, self.state_bytes = weights, side, sizeof(Bound)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Bound* b = <Bound*>call.state
        cdef Geometry* g = &b.geometry
        if call.inputs[0].rank != 4 or not self.measure(g, call.inputs[0].dims, call.inputs):
            return DECLINE
        if g.channels != g.filter_depth:
            return DECLINE
        if self.spec.bind(call, 4, [g.images, g.y.count, g.x.count, g.filters], g.filters) != OK:
            return DECLINE
        b.across, b.down = parts_of(g.x.count, self.side), parts_of(g.y.count, self.side)
        b.tiles, b.input_stride = g.images * b.down * b.across, round_up(g.channels, gemm.lanes)
        b.taps, b.weights, b.is_even = self.taps, <float*>self.weights.first.data, True
        self.divide(call, b)
        # The spare cache line keeps the positions out of one cache set.
        b.input_position = round_up(b.block_tiles * b.input_stride, 32) + 16
        b.sums_position = round_up(b.block_tiles * b.task_columns, 32) + 16
        cdef int64_t input_bytes = self.weights.count * b.input_position * sizeof(float)
        input_bytes += round_up(b.block_tiles * sizeof(Doubts), 64)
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
        cdef int64_t filters = b.geometry.filters, panel = self.weights.first.panel
        cdef int64_t positions = self.weights.count, zero_bytes = b.input_stride * sizeof(float)
        cdef Span mine, columns = Span(0, filters)
        cdef Block block
        block.zeros = <float*>memset(take(&scratch, zero_bytes), 0, zero_bytes)
        block.rows = <const float**>take(&scratch, b.block_tiles * sizeof(float*))
        block.sums = <float*>take(&scratch, positions * b.sums_position * sizeof(float))
        block.inputs = <float*>(call.shared if call.phases == 2 else scratch)
        block.doubts = <Doubts*>(block.inputs + positions * b.input_position)
        block.watch = watch_of(call, task.thread)
        if task.phase == 1:
            mine = span_of(parts_of(filters, panel), task.index, call.tasks[1])
            columns = Span(mine.start * panel, min(mine.stop * panel, filters))
            block.tiles = Span(0, b.tiles)
            self.multiply(b, &block, columns)
            self.write_tiles(call, &block, columns)
            return OK
        block.tiles = mine = span_of(b.tiles, task.index, call.tasks[0])
        if call.phases == 2:
            block.inputs += mine.start * b.input_stride
            block.doubts += mine.start
            self.read_tiles(call, &block)
            return OK
        while mine.start < mine.stop and not must_stop(block.watch, 0):
            block.tiles.start = mine.start
            block.tiles.stop = mine.start + next_block(mine.stop - mine.start, b.block_tiles)
            self.read_tiles(call, &block)
            self.multiply(b, &block, columns)
            self.write_tiles(call, &block, columns)
            mine.start = block.tiles.stop
        return OK

    # Say where tile `index` lies, and how much of it is inside the result.
    cdef inline Corner locate(self, const Bound* b, int64_t index, Tile* tile) noexcept nogil:
        cdef int64_t row = index // b.across
        at = Corner(row // b.down, row % b.down * self.side, index % b.across * self.side)
        tile.side, tile.channels = self.side, b.geometry.channels
        tile.height = min(self.side, b.geometry.y.count - at.y)
        tile.width = min(self.side, b.geometry.x.count - at.x)
        return at

    cdef inline void point_at_pixels(
        self, const Call* call, Corner at, const float* zeros, const float** pixels
    ) noexcept nogil:
        cdef const Geometry* g = &(<const Bound*>call.state).geometry
        cdef const float* image = <const float*>call.inputs[0].data
        for y in range(at.y - g.y.before, at.y - g.y.before + self.side + 2):
            for x in range(at.x - g.x.before, at.x - g.x.before + self.side + 2):
                pixels[0] = zeros
                if 0 <= y < g.y.length and 0 <= x < g.x.length:
                    pixel = (at.picture * g.y.length + y) * g.x.length + x
                    pixels[0] = image + pixel * g.channels
                pixels += 1

    cdef void read_tiles(self, const Call* call, const Block* block) noexcept nogil:
        cdef const Bound* b = <const Bound*>call.state
        cdef const float* pixels[36]
        cdef Tile tile
        tile.pixels = pixels
        for index in range(block.tiles.stop - block.tiles.start):
            block.doubts[index] = EVERY_OUTPUT
            if not b.is_even:
                continue
            at = self.locate(b, block.tiles.start + index, &tile)
            self.point_at_pixels(call, at, block.zeros, pixels)
            block.doubts[index] = winograd.input(
                &tile, block.inputs + index * b.input_stride, b.input_position
            )

    cdef void multiply(self, const Bound* b, const Block* block, Span columns) noexcept nogil:
        if is_all_doubtful(block):
            return
        cdef Product p
        p.a, p.a_dtype = <const void**>block.rows, FLOAT32
        p.rows, p.runs = block.tiles.stop - block.tiles.start, 1
        for tile in range(p.rows):
            p.a[tile] = block.inputs + tile * b.input_stride
        p.columns, p.c_stride = round_up(columns.stop - columns.start, gemm.lanes), b.task_columns
        p.all_rows, p.all_columns = b.tiles, b.geometry.filters
        p.epilogue, p.scratch, p.watch = no_epilogue(FLOAT32), NULL, block.watch
        cdef int64_t position = 0, start = 0, channels = b.geometry.channels
        cdef Matrix following = self.slab(b, position, start, columns.start)
        while position < self.weights.count:
            p.b, p.run_length = following, following.column_stride
            p.a_offset = position * b.input_position + start
            p.c = block.sums + position * b.sums_position
            p.epilogue.before = p.c if start else NULL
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

    cdef void write_tiles(self, const Call* call, const Block* block, Span columns) noexcept nogil:
        cdef const Bound* b = <const Bound*>call.state
        cdef const Geometry* g = &b.geometry
        cdef Epilogue epilogue = self.spec.for_call(call), late
        cdef int64_t line = g.x.count * g.filters
        cdef const float* pixels[36]
        cdef Tile tile
        tile.pixels, tile.row_stride, tile.may_skip_zeros = pixels, line, b.is_even
        # A gradient has no terms for the padding, so an infinite weight must make no NaN of it.
        tile.absent = block.zeros if self.is_backward else NULL
        tile.filters, tile.columns = g.filters, columns.stop - columns.start
        for index in range(block.tiles.stop - block.tiles.start):
            at = self.locate(b, block.tiles.start + index, &tile)
            offset = (at.picture * g.y.count + at.y) * line + at.x * g.filters + columns.start
            tile.out = <float*>call.outputs[0].data + offset
            tile.epilogue = epilogue_at(&epilogue, offset, columns.start)
            doubts = block.doubts[index]
            if doubts != EVERY_OUTPUT:
                winograd.output(&tile, block.sums + index * b.task_columns, b.sums_position)
            if doubts:
                if must_stop(block.watch, 8 * g.channels * tile.columns):
                    return
                self.point_at_pixels(call, at, block.zeros, pixels)
                winograd.direct(&tile, doubts, b.taps + columns.start)
            for y in range(tile.height if has_late_steps(&epilogue) else 0):
                late = epilogue_at(&epilogue, offset + y * line, columns.start)
                gemm.apply_late_steps(&late, tile.out + y * line, g.filters, tile.width, tile.columns)


cdef enum:
    TURN, TRANSFORM, CONVOLVE  # the phases, of which the last may be two


cdef class ChangingWinograd(Winograd):
    """For a filter that is input 1: each call transforms it first, a slab to a task.

    If `is_backward`, it is the Conv2DBackpropInput whose sizes are input 2. That is a convolution
    with the filter turned round and transposed, which `axes` and `filter_shape` describe.
    """

    def __init__(self, axes, EpilogueSpec spec, filter_shape, int side, bint is_backward):
        cdef Weights layout = Weights()
        layout.allocate(FLOAT32, 0, filter_shape[2], filter_shape[3])
        layout.count = (side + 2) ** 2
        super().__init__(axes, spec, filter_shape, layout, side)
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
        call.phases += CONVOLVE
        call.tasks[CONVOLVE], call.tasks[CONVOLVE + 1] = call.tasks[0], call.tasks[1]
        call.tasks[TURN], call.tasks[TRANSFORM] = 9 * self.is_backward, 2
        while self.slab_rows(call.tasks[TRANSFORM] - 2).stop < g.channels:
            call.tasks[TRANSFORM] += 1
        call.shared_bytes += self.turned_bytes() + self.weight_bytes()
        return OK

    # The shared memory has the turned filter, the transformed one, and what Winograd asked for.
    cdef int64_t turned_bytes(self) noexcept nogil:
        cdef int64_t floats = 9 * self.weights.depth * self.weights.columns * self.is_backward
        return round_up(floats * sizeof(float), 64)

    cdef int64_t weight_bytes(self) noexcept nogil:
        return self.weights.count * self.weights.matrix_stride * sizeof(float)

    cdef Span slab_rows(self, int64_t index) noexcept nogil:
        cdef Span rows = Span(0, 0)
        for _ in range(index + 1):
            rows.start = rows.stop
            rows.stop += slab_depth(self.side, self.weights.depth - rows.start)
        return rows

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        if task.phase == TURN:
            self.turn_tap(call, task.index)
            return OK
        if task.phase == TRANSFORM:
            self.transform(call, task.index)
            return OK
        cdef Call rest = call[0]
        cdef Task own = Task(task.phase - CONVOLVE, task.thread, task.index, task.scratch)
        rest.phases -= CONVOLVE
        rest.tasks[0], rest.tasks[1] = call.tasks[CONVOLVE], call.tasks[CONVOLVE + 1]
        rest.shared += self.turned_bytes() + self.weight_bytes()
        return Winograd.run(self, &rest, &own)

    cdef void turn_tap(self, const Call* call, int64_t tap) noexcept nogil:
        cdef int64_t channels = self.weights.depth, filters = self.weights.columns
        cdef int64_t tap_bytes = channels * filters * sizeof(float)
        cdef Matrix turned = Matrix(call.inputs[1].data + (8 - tap) * tap_bytes, FLOAT32, 0, 1, channels)
        gemm.gather(call.shared + tap * tap_bytes, filters, &turned, channels, filters)

    cdef void transform(self, const Call* call, int64_t index) noexcept nogil:
        cdef Bound* b = <Bound*>call.state
        cdef const float* taps = <float*>(call.shared if self.is_backward else call.inputs[1].data)
        cdef const float* weights = <const float*>(call.shared + self.turned_bytes())
        if index < call.tasks[TRANSFORM] - 1:
            transform_slab(self.weights, weights, self.side, self.slab_rows(index), taps)
            return
        b.taps, b.weights = taps, weights
        b.is_even = winograd.is_even(taps, self.weights.depth, self.weights.columns)
