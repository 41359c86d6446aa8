# cython: infer_types=True
"""The gradient of a float32 filter that is 3x3 in each slice, by Winograd's transforms."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from graphrt.kernels.core.base cimport DECLINE, OK, Call, Span, Task, must_stop, span_of, watch_of
from graphrt.kernels.products.gemm cimport parts_of, take
from graphrt.kernels.windows.conv_grads cimport (
    OUTER_COLUMNS, OUTER_PIXELS, Bound, FilterGradient, Outer,
)
from graphrt.kernels.windows.filters cimport Axis, Geometry
from graphrt.kernels.windows.winograd cimport (
    RUN, Slab, Stack, Table, Tile, point_at_pixels, stack_at, winograd_table,
)


cdef enum:
    SIDE = 4
    POSITIONS = 36
    CHANNELS = 32   # a task has so many channels and columns, so that its sums stay in the L2 cache
    COLUMNS = 64
    BLOCK_TILES = 16
    PART_TILES = 96  # enough to repay transforming the sums back
    FEWEST_CHANNELS = 16
    LINE = 16        # floats in a cache line. A spare one keeps strides out of one set


cdef const Table* winograd = winograd_table()


# A task's part of the gradient, and its memory.
ctypedef struct Piece:
    int64_t channel, channels, columns
    float* taps
    float* zeros
    float* inputs
    float* sums
    float* weights
    float* rows     # a tile's gradient, for direct sums
    float* scratch
    Slab slab       # its `tiles` wait to be multiplied


cdef inline bint is_dense(const Axis* axis) noexcept nogil:
    return axis.stride == axis.dilation == 1


cdef inline int64_t tiles_of(const Geometry* g) noexcept nogil:
    return g.images * g.z.count * parts_of(g.y.count, SIDE) * parts_of(g.x.count, SIDE)


# Give `piece` its strides, and its memory from `start` on. Returns how much that is.
cdef int64_t lay_out(Piece* piece, const Geometry* g, char* start) noexcept nogil:
    cdef Slab* s = &piece.slab
    cdef int64_t panels = COLUMNS // winograd.panel, size = sizeof(float)
    cdef char* rest = start
    s.positions, s.input_position = POSITIONS, BLOCK_TILES * RUN + LINE
    s.sums_position, s.weight_position = BLOCK_TILES * winograd.panel + LINE, CHANNELS * winograd.panel + LINE
    piece.zeros = <float*>take(&rest, g.channels * size)
    piece.inputs = <float*>take(&rest, CHANNELS // RUN * POSITIONS * s.input_position * size)
    piece.sums = <float*>take(&rest, panels * POSITIONS * s.sums_position * size)
    piece.weights = <float*>take(&rest, panels * POSITIONS * s.weight_position * size)
    piece.rows = <float*>take(&rest, SIDE * SIDE * g.filters * size)
    piece.scratch = <float*>take(&rest, OUTER_PIXELS * OUTER_COLUMNS * size)
    return rest - start


cdef class WinogradGradient(FilterGradient):
    """Where the shapes do not suit the transforms, it is the plain kernel.

    A tile is added directly unless each of its windows has a fair part of its energy.

    Threads   Split by tiles while the filter is small, and by its slices, channels and columns.
    """

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Bound* bound = <Bound*>call.state
        cdef const Geometry* g = &bound.geometry
        cdef Piece piece
        if FilterGradient.bind(self, call) != OK:
            return DECLINE
        cdef int64_t tiles = tiles_of(g)
        if not (
            g.y.taps == g.x.taps == 3 and is_dense(&g.z) and is_dense(&g.y) and is_dense(&g.x)
            and g.channels == g.filter_depth and min(g.channels, g.filters) >= FEWEST_CHANNELS
            and call.inputs[2].size // g.filters >= 8 * tiles >= 8 * BLOCK_TILES
        ):
            return OK
        self.plan_parts(call, call.work // 3, parts_of(tiles, PART_TILES))
        call.tasks[0] *= g.z.taps * parts_of(g.channels, CHANNELS) * parts_of(g.filters, COLUMNS)
        bound.column_parts, call.scratch_bytes = 0, lay_out(&piece, g, NULL)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Bound* bound = <const Bound*>call.state
        if task.phase or bound.column_parts:
            return FilterGradient.run(self, call, task)
        cdef const Geometry* g = &bound.geometry
        cdef int64_t bands = parts_of(g.filters, COLUMNS), groups = parts_of(g.channels, CHANNELS)
        cdef int64_t column = task.index % bands * COLUMNS, rest = task.index // bands // groups
        cdef int64_t tap_z = rest % g.z.taps, part = rest // g.z.taps, tap_stride = g.channels * g.filters
        cdef Piece piece
        lay_out(&piece, g, task.scratch)
        piece.channel = task.index // bands % groups * CHANNELS
        piece.channels = min(g.channels - piece.channel, <int64_t>CHANNELS)
        piece.columns = min(g.filters - column, <int64_t>COLUMNS)
        piece.taps = <float*>self.sums_of(call, part) + 9 * tap_z * tap_stride
        piece.taps += piece.channel * g.filters + column
        memset(piece.zeros, 0, g.channels * sizeof(float))
        for tap in range(9):
            for row in range(piece.channels):
                memset(piece.taps + tap * tap_stride + row * g.filters, 0, piece.columns * sizeof(float))
        cdef Slab* s = &piece.slab
        s.tiles, s.adds, s.runs = 0, False, parts_of(piece.channels, RUN)
        for run in range(s.runs):
            s.inputs[run] = piece.inputs + run * POSITIONS * s.input_position
            s.lengths[run] = min(piece.channels - run * RUN, <int64_t>RUN)
        cdef Span tiles = span_of(tiles_of(g), part, bound.parts)
        for index in range(tiles.start, tiles.stop):
            if must_stop(watch_of(call, task.thread), POSITIONS * CHANNELS * 4):
                return DECLINE
            self.take_tile(call, &piece, index, tap_z, column)
            if s.tiles == BLOCK_TILES or (s.tiles and index == tiles.stop - 1):
                for panel in range(parts_of(piece.columns, winograd.panel)):
                    winograd.multiply_across(slab_at(&piece, panel))
                s.tiles, s.adds = 0, True
        for panel in range(parts_of(piece.columns, winograd.panel) if s.adds else 0):
            taps = piece.taps + panel * winograd.panel
            winograd.add_taps(taps, tap_stride, g.filters, slab_at(&piece, panel))
        return OK

    # Transform a tile into the piece's slab, or add it directly.
    cdef void take_tile(
        self, const Call* call, Piece* piece, int64_t index, int64_t tap_z, int64_t column
    ) noexcept nogil:
        cdef const Geometry* g = &(<const Bound*>call.state).geometry
        cdef int64_t z = index % g.z.count
        if not 0 <= z + tap_z - g.z.before < g.z.length:
            return
        cdef Stack at = stack_at(g, SIDE, index // g.z.count)
        cdef const float* pixels[POSITIONS]
        cdef Tile tile
        tile.side, tile.height, tile.width, tile.pixels = SIDE, at.height, at.width, pixels
        tile.slices, tile.channels, tile.columns = 1, piece.channels, piece.columns
        tile.row_stride, tile.pixel_stride = g.x.count * g.filters, g.filters
        first = ((at.picture * g.z.count + z) * g.y.count + at.y) * g.x.count + at.x
        tile.out = <float*>call.inputs[2].data + first * g.filters + column
        point_at_pixels(&tile, g, call.inputs[0], &at, z + tap_z, piece.zeros, NULL)
        for position in range(POSITIONS if piece.channel else 0):
            pixels[position] += piece.channel
        cdef Slab* s = &piece.slab
        if (
            not winograd.input(&tile, piece.inputs + s.tiles * RUN, s.input_position)
            and winograd.gradient(&tile, piece.sums + s.tiles * winograd.panel, s.sums_position)
        ):
            s.tiles += 1
        else:
            self.add_directly(g, piece, &tile)

    cdef void add_directly(self, const Geometry* g, const Piece* piece, const Tile* tile) noexcept nogil:
        cdef const void* patches[SIDE * SIDE]
        cdef Outer o
        o.pixels, o.runs, o.run_length, o.columns = tile.height * tile.width, 1, piece.channels, piece.columns
        o.patches, o.patch_offset, o.grad, o.stride, o.scratch = patches, 0, piece.rows, g.filters, piece.scratch
        for pixel in range(o.pixels):
            given = tile.out + pixel // tile.width * tile.row_stride + pixel % tile.width * g.filters
            memcpy(piece.rows + pixel * g.filters, given, o.columns * sizeof(float))
        for tap in range(9):
            for y in range(tile.height):
                for x in range(tile.width):
                    patches[y * tile.width + x] = tile.pixels[(y + tap // 3) * (SIDE + 2) + x + tap % 3]
            o.out = piece.taps + tap * g.channels * g.filters
            self.loops.add_outer(&o)


cdef inline const Slab* slab_at(Piece* piece, int64_t panel) noexcept nogil:
    cdef Slab* s = &piece.slab
    s.columns = min(piece.columns - panel * winograd.panel, winograd.panel)
    s.sums = piece.sums + panel * POSITIONS * s.sums_position
    s.weights = piece.weights + panel * POSITIONS * s.weight_position
    return s
