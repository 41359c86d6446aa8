# cython: infer_types=True
# simd: winograd_simd.c
"""Convolutions whose filter is 3x3 in each slice, with strides of 1, in fewer multiplications."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int64_t
from libc.string cimport memset

from graphrt.kernels.core.base cimport (
    DECLINE, FLOAT32, MAX_RANK, OK, PARALLEL_WORK, Call, Span, Task, Value, Watch, must_stop,
    simd_level, span_of, watch_of,
)
from graphrt.kernels.core.checks cimport read_ints, same_dims
from graphrt.kernels.core.elements cimport element, is_narrow
from graphrt.kernels.windows.filters cimport FilterKernel, Geometry
from graphrt.kernels.products.gemm cimport Gemm, Matrix, gemm_table, parts_of, round_up, take
from graphrt.kernels.products.epilogues cimport (
    Constants, Epilogue, EpilogueSpec, allocate_constants, epilogue_at, has_late_steps, no_epilogue,
)


cdef extern from "windows/winograd_simd.h" nogil:
    const Table* grt_winograd_for(int level)


cdef enum:
    BLOCK_FLOATS = 64 * 1024     # of a block's transformed inputs and sums, to stay in the L2 cache
    FEWEST_BLOCK_TILES = 24      # with fewer, reading the weights would take longer than using them
    FEWEST_STREAMING_TILES = 60  # the same for transforming them
    MOST_BLOCK_TILES = 96
    BAND = 64                    # columns that are summed before their outputs are written
    LINE = 16                    # floats in a cache line. A spare one keeps strides out of one set


MOST_KEPT_WEIGHTS = 1 << 18  # transformed


ctypedef struct Bound:
    Geometry geometry
    int64_t stacks          # a stack is the tiles that lie at one place of an image's slices
    int64_t stack_parts     # a block is a part of the stacks, by a part of their slices
    int64_t slice_parts
    int64_t panel_parts
    int64_t block_stacks    # the most that a block has
    int64_t input_position  # floats from one position to the next
    int64_t sums_position


# A task's tiles, which are numbered slice by slice, and its memory.
ctypedef struct Block:
    Span slices
    int64_t count  # of stacks
    Stack* stacks
    const float* filter
    bint is_even
    const float* zeros
    const float** pixels
    float* wide_pixels   # for a narrow image
    float* wide_outputs
    Doubts* doubts
    float* inputs
    float* weights
    float* sums
    Range* ranges
    Fetches ahead
    Watch* watch


cdef const Gemm* gemm = gemm_table(FLOAT32)
cdef const Table* winograd = grt_winograd_for(simd_level())


cdef const Table* winograd_table() noexcept nogil:
    return winograd


cdef Stack stack_at(const Geometry* g, int side, int64_t index) noexcept nogil:
    cdef int64_t across = parts_of(g.x.count, side), down = parts_of(g.y.count, side)
    cdef int64_t row = index // across, y = row % down * side, x = index % across * side
    return Stack(row // down, y, x, min(side, g.y.count - y), min(side, g.x.count - x))


cdef void point_at_pixels(
    Tile* tile, const Geometry* g, const Value* images, const Stack* at, int64_t z,
    const float* zeros, float* wide,
) noexcept nogil:
    cdef int64_t size = tile.side + 2, channels = g.channels
    cdef int64_t top = at.y - g.y.before, left = at.x - g.x.before
    cdef int64_t start = min(max(-left, 0), size), stop = min(max(g.x.length - left, start), size)
    cdef const float** pixels = tile.pixels
    cdef Matrix row = Matrix(NULL, images.dtype, 0, 0, 1)
    cdef const float* pixel
    cdef bint is_inside
    for slice_ in range(z - g.z.before, z - g.z.before + tile.slices):
        for y in range(top, top + size):
            is_inside = 0 <= slice_ < g.z.length and 0 <= y < g.y.length and start < stop
            for x in range(0 if is_inside and stop - start == size else size):
                pixels[x] = zeros
            if is_inside:
                first = ((at.picture * g.z.length + slice_) * g.y.length + y) * g.x.length + left
                row.data = images.data + (first + start) * channels * images.itemsize
                pixel = <const float*>row.data
                if is_narrow(row.dtype):
                    pixel = wide + (pixels - tile.pixels) * channels
                    gemm.gather(<float*>pixel, 0, &row, 1, (stop - start) * channels)
                for x in range(start, stop):
                    pixels[x] = pixel + (x - start) * channels
            pixels += size


cdef class Filter:
    """The layout of a filter of `shape`, and if `array` is given, its weights in that layout.

    A small filter is also kept transformed. A large one is streamed: transformed a slab at a time
    as it is used, which is quicker than reading four times as much from memory.
    If `is_backward`, it is turned round and transposed, for the gradient of its convolution.
    """

    cdef tuple shape
    cdef int side
    cdef bint is_backward, is_streamed
    cdef int64_t positions, slices, channels, columns, panels
    cdef int64_t panel_floats, weight_position, floats
    cdef Constants memory
    cdef readonly bint is_even
    cdef object __weakref__

    def __init__(self, shape, int side, bint is_backward, dtype, array=None):
        *taps, channels, columns = shape
        self.shape, self.side, self.is_backward = tuple(shape), side, is_backward
        self.channels, self.columns = (columns, channels) if is_backward else (channels, columns)
        self.slices, self.positions = taps[0] if len(taps) == 3 else 1, (side + 2) * (side + 2)
        self.panels = parts_of(self.columns, winograd.panel)
        cdef int64_t depth = self.slices * self.channels
        self.is_streamed = self.positions * depth * self.columns > MOST_KEPT_WEIGHTS
        self.panel_floats = 9 * depth * winograd.panel
        self.weight_position = (MOST_RUNS * RUN if self.is_streamed else depth) * winograd.panel
        self.weight_position = round_up(self.weight_position, 2 * LINE) + LINE
        self.floats = round_up(self.panels * self.panel_floats, LINE)
        if not self.is_streamed:
            self.floats += self.panels * self.positions * self.weight_position
        if array is not None:
            self.take_in(array, dtype.number)

    cdef int take_in(self, array, int dtype) except -1:
        cdef Py_buffer given
        self.memory, self.is_even = allocate_constants(self.floats * sizeof(float)), True
        PyObject_GetBuffer(array, &given, PyBUF_C_CONTIGUOUS)
        with nogil:
            for panel in range(self.panels):
                self.is_even &= self.pack(<float*>self.memory.data, panel, given.buf, dtype)
        PyBuffer_Release(&given)
        return 0

    cdef inline float* transformed(self, const float* memory, int64_t panel) noexcept nogil:
        memory += round_up(self.panels * self.panel_floats, LINE)
        return <float*>memory + panel * self.positions * self.weight_position

    # Fill one panel of `memory`. Gives whether the transforms suit it.
    cdef bint pack(self, float* memory, int64_t panel, const void* given, int dtype) noexcept nogil:
        cdef int64_t width = winograd.panel, columns = min(self.columns - panel * width, width)
        cdef int64_t slice_floats = 9 * self.channels * width, taps = 9 * self.slices
        cdef float* packed = memory + panel * self.panel_floats
        cdef Matrix tap = Matrix(NULL, dtype, 0, self.columns, 1)
        if self.is_backward:
            tap.depth_stride, tap.column_stride = 1, self.channels
        if columns < width:
            memset(packed, 0, self.panel_floats * sizeof(float))
        for index in range(taps):
            start = (taps - 1 - index if self.is_backward else index) * self.channels * self.columns
            tap.data = element(dtype, given, start + panel * width * tap.column_stride)
            to = packed + index // 9 * slice_floats + index % 9 * width
            gemm.gather(to, 9 * width, &tap, self.channels, columns)
        for index in range(self.slices):
            if not winograd.is_even(packed + index * slice_floats, self.channels):
                return False
        if not self.is_streamed:
            to, depth = self.transformed(memory, panel), self.slices * self.channels
            winograd.filter(self.side, to, self.weight_position, packed, depth)
        return True


cdef class Winograd(FilterKernel):
    """See windows/winograd_simd.h. A `filter` that has weights must be even.

    Without them, a first phase packs input 1. A backward filter makes this the transposed
    convolution whose sizes are the next input, and `axes` those of the plain one that equals it.

    Aliasing  None.
    Threads   Split by tiles. If those are few, by panels too, and then each task transforms the
              same inputs, which costs no more than fetching them from another core.
    """

    cdef Filter filter
    cdef bint is_changing
    cdef int64_t given_dims[5]

    def __init__(self, axes, EpilogueSpec spec, Filter filter):
        cdef int index
        *taps, _, _ = filter.shape
        super().__init__(axes, spec, (*taps, filter.channels, filter.columns))
        self.filter, self.is_changing, self.state_bytes = filter, filter.memory is None, sizeof(Bound)
        self.reads_values |= filter.is_backward << (1 + self.is_changing)
        for index, size in enumerate(filter.shape):
            self.given_dims[index] = size

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Bound* b = <Bound*>call.state
        cdef Geometry* g = &b.geometry
        if not self.measure(g, call.inputs[0], call.inputs) or g.channels != g.filter_depth:
            return DECLINE
        if not self.fits_inputs(call, g) or self.bind_result(call, self.spec, g, g.filters) != OK:
            return DECLINE
        if g.images == 0:
            call.tasks[0] = 0
            return OK
        b.stacks = g.images * parts_of(g.y.count, self.filter.side) * parts_of(g.x.count, self.filter.side)
        self.divide(call, b)
        cdef int64_t slices = parts_of(g.z.count, b.slice_parts)
        b.block_stacks = parts_of(b.stacks, b.stack_parts)
        b.input_position = (b.block_stacks * (slices + g.z.taps - 1) | 1) * RUN
        b.sums_position = round_up(b.block_stacks * slices * winograd.panel, 2 * LINE) + LINE
        cdef Block block
        call.scratch_bytes = self.lay_out(b, &block, NULL)
        call.tasks[self.is_changing] = b.stack_parts * b.slice_parts * b.panel_parts
        if self.is_changing:  # after the filter comes whether each panel is even
            call.phases, call.tasks[0] = 2, self.filter.panels
            call.shared_bytes = self.filter.floats * sizeof(float) + self.filter.panels
        return OK

    cdef bint fits_inputs(self, const Call* call, const Geometry* g) noexcept nogil:
        cdef int64_t sizes[MAX_RANK]
        cdef int64_t dims[5]
        if self.is_changing and not (
            call.inputs[1].rank == self.rank
            and same_dims(call.inputs[1].dims, self.given_dims, self.rank)
        ):
            return False
        self.shape_result(dims, g, g.filters)
        return not self.filter.is_backward or (
            read_ints(call.inputs[1 + self.is_changing], sizes) == self.rank
            and same_dims(sizes, dims, self.rank)
        )

    cdef void divide(self, Call* call, Bound* b) noexcept nogil:
        cdef const Geometry* g = &b.geometry
        cdef int64_t tiles = b.stacks * g.z.count, positions = self.filter.positions
        cdef int64_t vectors = g.z.taps * parts_of(g.filters, gemm.lanes), least = -1, shares = 1
        call.work = tiles * positions * g.channels * vectors // 2
        cdef int64_t threads = call.threads if call.work >= PARALLEL_WORK else 1
        for parts in range(1, min(threads, self.filter.panels) + 1):
            # For each channel and position: a thread's products, its weights, and its inputs.
            own = parts_of(tiles, threads // parts)
            cost = parts_of(self.filter.panels, parts) * winograd.panel * g.z.taps
            cost = cost * (own + (8 if self.filter.is_streamed else 2)) + 8 * own
            if least < 0 or cost < least:
                least, b.panel_parts, shares = cost, parts, threads // parts
        cdef int64_t most = BLOCK_FLOATS // (positions * (g.channels + min(g.filters, <int64_t>BAND)))
        most = max(most, FEWEST_STREAMING_TILES if self.filter.is_streamed else FEWEST_BLOCK_TILES)
        most = min(most // 12 * 12, MOST_BLOCK_TILES, parts_of(tiles, shares))
        # Long parts of stacks share the most inputs, unless the filter has a single slice.
        b.slice_parts = parts_of(g.z.count, max(most // 2, 1))
        stacks = most // parts_of(g.z.count, b.slice_parts)
        b.stack_parts = parts_of(b.stacks, stacks)
        if b.slice_parts % shares:
            b.stack_parts = min(round_up(b.stack_parts, shares), b.stacks)

    # Give `block` its memory from `start` on, and return how much that is.
    cdef int64_t lay_out(self, const Bound* b, Block* block, char* start) noexcept nogil:
        cdef const Geometry* g = &b.geometry
        cdef int64_t positions = self.filter.positions, size = sizeof(float)
        cdef int64_t narrow_size = size * is_narrow(self.spec.dtype), runs = parts_of(g.channels, RUN)
        cdef int64_t panels = min(self.filter.panels, BAND // winograd.panel)
        cdef int64_t weights = positions * self.filter.weight_position * self.filter.is_streamed
        cdef char* rest = start
        block.stacks = <Stack*>take(&rest, 2 * b.block_stacks * sizeof(Stack))
        block.zeros = <float*>take(&rest, g.channels * size)
        block.pixels = <const float**>take(&rest, g.z.taps * positions * sizeof(float*))
        block.wide_pixels = <float*>take(&rest, g.z.taps * positions * g.channels * narrow_size)
        block.wide_outputs = <float*>take(&rest, 16 * BAND * narrow_size)
        block.ranges = <Range*>take(&rest, 10 * b.input_position // RUN * sizeof(Range))
        block.doubts = <Doubts*>take(&rest, b.input_position // RUN * sizeof(Doubts))
        block.inputs = <float*>take(&rest, runs * positions * b.input_position * size)
        block.sums = <float*>take(&rest, panels * positions * b.sums_position * size)
        block.weights = <float*>take(&rest, weights * size)
        return rest - start

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Bound* b = <const Bound*>call.state
        cdef char* memory = call.shared if self.is_changing else self.filter.memory.data
        cdef char* are_even = memory + self.filter.floats * sizeof(float)
        if task.phase < call.phases - 1:
            given, dtype = call.inputs[1].data, self.spec.dtype
            are_even[task.index] = self.filter.pack(<float*>memory, task.index, given, dtype)
            return OK
        cdef Block block
        self.lay_out(b, &block, task.scratch)
        block.filter, block.is_even, block.watch = <float*>memory, True, watch_of(call, task.thread)
        for panel in range(self.filter.panels if self.is_changing else 0):
            block.is_even &= are_even[panel]
        memset(<float*>block.zeros, 0, b.geometry.channels * sizeof(float))
        cdef int64_t blocks = b.stack_parts * b.slice_parts, band = BAND // winograd.panel
        self.locate(b, &block, task.index % blocks)
        cdef bint is_trusted = self.read_tiles(call, &block)
        cdef Span panels = span_of(self.filter.panels, task.index // blocks, b.panel_parts)
        self.list_fetches(call, &block, task.index % blocks + 1)
        while panels.start < panels.stop and not must_stop(block.watch, 0):
            own = Span(panels.start, min(panels.start + band, panels.stop))
            for panel in range(own.start, own.stop if is_trusted else 0):
                sums = block.sums + (panel - own.start) * self.filter.positions * b.sums_position
                self.multiply(b, &block, panel, sums)
            self.write_tiles(call, &block, own)
            panels.start = own.stop
        return OK

    cdef void locate(self, const Bound* b, Block* block, int64_t index) noexcept nogil:
        cdef Span stacks = span_of(b.stacks, index % b.stack_parts, b.stack_parts)
        block.slices = span_of(b.geometry.z.count, index // b.stack_parts, b.slice_parts)
        block.count = stacks.stop - stacks.start
        for stack in range(stacks.start, stacks.stop):
            block.stacks[stack - stacks.start] = stack_at(&b.geometry, self.filter.side, stack)

    # With few channels, the transforms would wait on memory for about as long as the products take.
    # So those fetch this block's outputs, and the inputs of the block that is likely to be next.
    cdef void list_fetches(self, const Call* call, Block* block, int64_t following) noexcept nogil:
        cdef const Bound* b = <const Bound*>call.state
        cdef const Geometry* g = &b.geometry
        cdef int64_t side = self.filter.side, slabs = parts_of(g.z.taps * g.channels, MOST_RUNS * RUN)
        cdef Block next = block[0]
        block.ahead = Fetches(block.ranges, block.ranges, 0)
        if self.filter.is_streamed or b.panel_parts > 1:
            return
        for z in range(block.slices.start, block.slices.stop):
            for at in block.stacks[:block.count]:
                first = ((at.picture * g.z.count + z) * g.y.count + at.y) * g.x.count + at.x
                for y in range(at.height):
                    add_fetch(&block.ahead, call.outputs[0], g.filters, first + y * g.x.count, at.width)
        if following < b.stack_parts * b.slice_parts:
            next.stacks += b.block_stacks
            self.locate(b, &next, following)
            for z in range(next.slices.start - g.z.before, next.slices.stop + g.z.taps - 1 - g.z.before):
                for at in next.stacks[:next.count if 0 <= z < g.z.length else 0]:
                    left = max(at.x - g.x.before, 0)
                    count = min(at.x - g.x.before + side + 2, g.x.length) - left
                    for y in range(max(at.y - g.y.before, 0), min(at.y - g.y.before + side + 2, g.y.length)):
                        first = ((at.picture * g.z.length + z) * g.y.length + y) * g.x.length + left
                        add_fetch(&block.ahead, call.inputs[0], g.channels, first, count)
        block.ahead.bytes //= self.filter.panels * slabs

    # Gives whether the transforms can be trusted with any output.
    cdef bint read_tiles(self, const Call* call, const Block* block) noexcept nogil:
        cdef const Bound* b = <const Bound*>call.state
        cdef int64_t index = 0
        cdef bint is_trusted = False
        cdef Tile tile
        cdef const Geometry* g = &b.geometry
        tile.side, tile.slices, tile.channels, tile.pixels = self.filter.side, 1, g.channels, block.pixels
        for z in range(block.slices.start, block.slices.stop + g.z.taps - 1):
            for stack in range(block.count):
                at, block.doubts[index] = &block.stacks[stack], EVERY_OUTPUT
                if block.is_even:
                    tile.height, tile.width = at.height, at.width
                    point_at_pixels(&tile, g, call.inputs[0], at, z, block.zeros, block.wide_pixels)
                    to = block.inputs + index * RUN
                    block.doubts[index] = winograd.input(&tile, to, b.input_position)
                is_trusted |= block.doubts[index] != EVERY_OUTPUT
                index += 1
        return is_trusted

    # The transforms magnify the rounding errors of a long sum, so it is taken a slab at a time.
    cdef void multiply(
        self, const Bound* b, Block* block, int64_t panel, float* sums
    ) noexcept nogil:
        cdef int64_t channels = b.geometry.channels, width = winograd.panel
        cdef int64_t remaining = b.geometry.z.taps * parts_of(channels, RUN), tap = 0, channel = 0
        cdef int64_t done = 0, depth
        cdef const float* taps = block.filter + panel * self.filter.panel_floats
        cdef Range following
        cdef Slab s
        s.weights_ahead = Fetches(NULL, NULL, 0)
        s.positions, s.tiles = self.filter.positions, block.count * (block.slices.stop - block.slices.start)
        s.columns, s.sums = min(b.geometry.filters - panel * width, width), sums
        s.input_position, s.sums_position = b.input_position, b.sums_position
        s.weight_position, s.images_ahead = self.filter.weight_position, block.ahead
        while remaining and not must_stop(block.watch, 4 * RUN * s.positions * s.tiles):
            s.runs, s.adds, depth = remaining if remaining <= MOST_RUNS else MOST_RUNS - 1, done > 0, 0
            for run in range(s.runs):
                first = channel // RUN * s.positions * s.input_position + tap * block.count * RUN
                s.inputs[run], s.lengths[run] = block.inputs + first, min(channels - channel, <int64_t>RUN)
                depth, channel = depth + s.lengths[run], channel + RUN
                if channel >= channels:
                    tap, channel = tap + 1, 0
            if self.filter.is_streamed:
                winograd.filter(self.filter.side, block.weights, s.weight_position, taps, depth)
                taps += 9 * depth * width
                s.weights, following = block.weights, Range(<char*>taps, <char*>(taps + 9 * depth * width))
                s.weights_ahead = Fetches(&following, &following + 1, following.stop - following.start)
            else:
                s.weights = self.filter.transformed(block.filter, panel) + done * width
            winograd.multiply(&s)
            done, remaining = done + depth, remaining - s.runs
        block.ahead = s.images_ahead

    cdef void write_tiles(self, const Call* call, const Block* block, Span panels) noexcept nogil:
        cdef const Bound* b = <const Bound*>call.state
        cdef const Geometry* g = &b.geometry
        cdef int64_t column = panels.start * winograd.panel, index = 0
        cdef Epilogue whole = self.spec.for_call(call)
        cdef Doubts doubts
        cdef Tile tile
        tile.side, tile.slices, tile.channels = self.filter.side, g.z.taps, g.channels
        tile.pixels, tile.may_skip_zeros = block.pixels, block.is_even
        # A gradient has no terms for the padding, so an infinite weight must make no NaN of it.
        tile.absent = block.zeros if self.filter.is_backward else NULL
        tile.columns = min(panels.stop * winograd.panel, g.filters) - column
        tile.row_stride, tile.pixel_stride = g.x.count * g.filters, g.filters
        if is_narrow(whole.dtype):
            tile.out, tile.epilogue = block.wide_outputs, no_epilogue(FLOAT32)
            tile.row_stride, tile.pixel_stride = 4 * tile.columns, tile.columns
        for z in range(block.slices.start, block.slices.stop):
            for stack in range(block.count):
                at, doubts = &block.stacks[stack], 0
                tile.height, tile.width = at.height, at.width
                row = (at.picture * g.z.count + z) * g.y.count + at.y
                offset = (row * g.x.count + at.x) * g.filters + column
                if not is_narrow(whole.dtype):
                    tile.out = <float*>call.outputs[0].data + offset
                    tile.epilogue = epilogue_at(&whole, offset, column)
                for tap in range(g.z.taps):
                    doubts |= block.doubts[index + tap * block.count]
                if doubts != EVERY_OUTPUT:
                    winograd.output(&tile, block.sums + index * winograd.panel, b.sums_position)
                if doubts:
                    if must_stop(block.watch, 8 * g.z.taps * g.channels * tile.columns):
                        return
                    point_at_pixels(&tile, g, call.inputs[0], at, z, block.zeros, block.wide_pixels)
                    winograd.direct(&tile, doubts, block.filter + panels.start * self.filter.panel_floats)
                if is_narrow(whole.dtype) or has_late_steps(&whole):
                    finish_tile(call, &tile, &whole, offset, column)
                index += 1


cdef inline void add_fetch(
    Fetches* ahead, const Value* images, int64_t channels, int64_t first, int64_t pixels
) noexcept nogil:
    cdef int64_t size = channels * images.itemsize
    if pixels > 0:
        ahead.end[0] = Range(images.data + first * size, images.data + (first + pixels) * size)
        ahead.end, ahead.bytes = ahead.end + 1, ahead.bytes + pixels * size


# Do what is left of the epilogue, for the tile that starts `offset` elements into the output.
cdef void finish_tile(
    const Call* call, const Tile* tile, const Epilogue* whole, int64_t offset, int64_t column
) noexcept nogil:
    cdef const Geometry* g = &(<const Bound*>call.state).geometry
    cdef Epilogue epilogue
    for y in range(tile.height):
        epilogue = epilogue_at(whole, offset, column)
        out, sums = element(whole.dtype, call.outputs[0].data, offset), tile.out + y * tile.row_stride
        if is_narrow(whole.dtype):
            gemm.apply_epilogue(&epilogue, out, g.filters, sums, tile.width, tile.columns)
        else:
            gemm.apply_late_steps(&epilogue, out, g.filters, tile.width, tile.columns)
        offset += g.x.count * g.filters
