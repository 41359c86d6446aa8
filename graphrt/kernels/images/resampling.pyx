# simd: resample_simd.c
"""The kernels of a Resample. Their inputs are its own: see lowering/primitives.py.

Tasks share the output's rows. A pick or a blend goes along the rows first, and a sum down the
columns first, as in TensorFlow. Either way, a task keeps the last few rows in a ring.
"""

from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from graphrt.kernels.core.base cimport (
    DECLINE, MAX_RANK, OK, Call, Kernel, Span, Task, Value, Watch, int_at, must_stop,
    reserve_table, set_result, share_work, simd_level, span_of, watch_of,
)
from graphrt.kernels.core.checks cimport checked_size, read_ints, same_dims
from graphrt.kernels.images.sources cimport FEW_CHANNELS, Cut, Source, cut_of, find_source
from graphrt.kernels.images.taps cimport (
    BILINEAR, MAX_SIDE, MOST_WEIGHTS, NEAREST, Method, Run, Sampling, Taps, blank_taps,
    count_elements, fill_crop, fill_taps, fill_transposed, inside, most_readers, most_taps,
    pitch_of, resizing, run_of, scaling, table_bytes,
)
from graphrt.kernels.movement.copying cimport Axis, Copy, copying, simplify

include "_stages.pxi"


cdef extern from "images/resample_simd.h" nogil:
    enum:
        PICK "GRT_PICK"
        BLEND "GRT_BLEND"
        SUM "GRT_SUM"
        ROWS_AT_ONCE "GRT_ROWS_AT_ONCE"

    ctypedef struct Passes "grt_resample_table":
        void (*to_planes)(int, const void*, float, int, const Taps*, float*) noexcept nogil
        void (*to_pixels)(int, const float*, int64_t, const Taps*, float*) noexcept nogil
        void (*blend_rows)(const float*, const float*, float, int64_t, float*) noexcept nogil
        void (*sum_rows)(const void**, float, const float*, int, int64_t, int, float*) noexcept nogil

    const Passes* grt_resampling_for(int level)


cdef const Passes* passes = grt_resampling_for(simd_level())

# In the order of `Method`.
METHODS = (
    "nearest", "bilinear", "bicubic", "area",
    "lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic",
)

cdef enum:
    MOST_HELD = 32  # rows in a ring
    BAND = 2048  # about so many results go through the last Map at a time


ctypedef struct Plan:
    Source source
    int mode
    float unit  # of the bytes that the passes read; 0 if they read floats
    bint converts  # whether `before` gives them those
    int64_t batch, planes, depth  # a result has planes of pixels, each of `depth` channels
    Taps y, x
    Run columns
    int64_t band, slots, slot_bytes
    int64_t raw, line, ring, result, staged, tables  # in the scratch, which starts with the Maps'


# What a task knows of the image that it is making.
ctypedef struct Work:
    const Plan* plan
    char* scratch
    Watch* watch
    const char* image
    const char* end  # of the input
    int64_t itemsize
    Taps y, x
    Run columns
    int32_t[MOST_HELD] held


cdef inline int64_t take(Call* call, int64_t size) noexcept nogil:
    cdef int64_t start = (call.scratch_bytes + 63) // 64 * 64
    call.scratch_bytes = start + size
    return start


cdef inline int read_size(const Value* size, int64_t* sides) noexcept nogil:
    return OK if read_ints(size, sides) == 2 else DECLINE


cdef inline bint are_sides(const int64_t* sides) noexcept nogil:
    return 0 < sides[0] <= MAX_SIDE and 0 < sides[1] <= MAX_SIDE


cdef inline void move_pixels(
    const void* source, void* target, int64_t unit, Axis pixels, Axis channels
) noexcept nogil:
    cdef Copy copy
    copy.unit, copy.rank, copy.axes[0], copy.axes[1] = unit, 2, pixels, channels
    simplify(&copy)
    copying().copy(&copy, <const char*>source, <char*>target, 0, 1)


cdef class Resampler(Kernel):
    """`before` and `after` are Stages or None. With a `unit`, `before` multiplies uint8 by it."""

    cdef Method method
    cdef Cut cut
    cdef Stage before, after
    cdef bint is_plain, aligns_corners, is_centered, antialias, channels_first, drops_batch
    cdef float unit, outside_value

    def __init__(self, resample, Stage before, Stage after, float unit):
        self.state_bytes, self.reads_values = sizeof(Plan), 0b10
        self.method, self.cut = METHODS.index(resample.method), cut_of(resample.view)
        self.before, self.after, self.unit = before, after, unit
        self.aligns_corners, self.is_centered = resample.aligns_corners, resample.is_centered
        self.antialias, self.outside_value = resample.antialias, resample.outside_value
        self.channels_first, self.drops_batch = resample.channels_first, resample.drops_batch
        self.is_plain = not (
            before or after or resample.view or self.channels_first or self.drops_batch
        )

    # Sets the plan's mode, batch, taps and columns.
    cdef int place(self, Call* call, Plan* plan) noexcept nogil:
        return DECLINE

    # Sets the image that result `index` is made from, with its taps.
    cdef int begin(self, const Call* call, Work* work, int64_t index) noexcept nogil:
        work.image += index * work.plan.source.steps[0]
        return OK

    # Changes row `y` of a plane, once it has been made.
    cdef void amend(self, const Work* work, int64_t y, float* row) noexcept nogil:
        pass

    cdef int tabulate(
        self, Call* call, Plan* plan, const Sampling* axes, bint is_transposed
    ) noexcept nogil:
        cdef int64_t[2] sizes, most
        cdef int axis
        for axis in range(2):
            sizes[axis] = axes[axis].length if is_transposed else axes[axis].size
            most[axis] = most_readers(axes + axis) if is_transposed else most_taps(axes + axis)
            if pitch_of(sizes[axis]) * most[axis] > MOST_WEIGHTS:
                return DECLINE
        cdef int64_t middle = table_bytes(sizes[0], most[0])
        cdef char* table = <char*>reserve_table(call, middle + table_bytes(sizes[1], most[1]))
        if table == NULL:
            return DECLINE
        plan.y = blank_taps(table, sizes[0], most[0])
        plan.x = blank_taps(table + middle, sizes[1], most[1])
        if not is_transposed:
            fill_taps(&plan.y, axes)
            fill_taps(&plan.x, axes + 1)
        elif fill_transposed(&plan.y, axes) or fill_transposed(&plan.x, axes + 1):
            return DECLINE
        plan.columns = count_elements(&plan.x, plan.source.stride)
        plan.mode = SUM if is_transposed else min(<int>axes.method, <int>SUM)
        return OK

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Plan* plan = <Plan*>call.state
        cdef Source* source = &plan.source
        cdef int64_t period = 0 if self.before is None else self.before.channels
        if find_source(source, &self.cut, call.inputs[0], period > 0) or not are_sides(source.dims + 1):
            return DECLINE
        cdef int64_t channels = source.dims[3]
        plan.batch = source.dims[0]
        if source.dims[2] * source.stride >> 29 or self.place(call, plan):
            return DECLINE
        if period not in (0, source.stride):
            return DECLINE
        if self.after is not None and self.after.channels not in (0, channels):
            return DECLINE
        if (self.drops_batch and plan.batch != 1) or (self.channels_first and channels > FEW_CHANNELS):
            return DECLINE
        cdef int64_t[4] dims = [plan.batch, plan.y.size, plan.x.size, channels]
        plan.planes, plan.depth = 1, channels
        if self.channels_first:
            plan.planes, plan.depth = channels, 1
            dims[1], dims[2], dims[3] = channels, plan.y.size, plan.x.size
        if checked_size(4, dims) < 0 or plan.x.size * channels >> 31:
            return DECLINE
        set_result(call, 0, 4 - self.drops_batch, dims + self.drops_batch)
        if call.results[0].view_of == 0:
            call.tasks[0] = 0
        else:
            self.lay_out(call, plan)
        return OK

    cdef void lay_out(self, Call* call, Plan* plan) noexcept nogil:
        cdef int64_t stride = plan.source.stride, rows = plan.batch * plan.y.size
        cdef int64_t read = plan.columns.count * stride, made = plan.x.pitch * stride
        cdef int64_t line_bytes = 4 * (read + (plan.x.most + 4) * stride)
        plan.unit = self.unit if plan.mode == SUM or stride <= FEW_CHANNELS else 0
        plan.converts = self.before is not None and not plan.unit
        plan.band = min(max(BAND // made, 1), plan.y.size)
        plan.slots, plan.slot_bytes = 2, 4 * made
        if plan.mode == SUM:
            plan.slots = min(plan.y.most, MOST_HELD)
            plan.slot_bytes = 4 * pitch_of(read) * (plan.converts or not plan.source.is_in_place)
        cdef double cycles = (plan.x.most * made + plan.y.most * min(read, plan.x.most * made)) / 8.0
        if plan.converts:
            call.scratch_bytes = self.before.scratch_bytes
            cycles += plan.y.most * read * self.before.program.cost / 16.0
        if self.after is not None:
            call.scratch_bytes = max(call.scratch_bytes, self.after.scratch_bytes)
            cycles += made * self.after.program.cost / 16.0
            plan.staged = take(call, 4 * plan.band * made)
        plan.raw = take(call, 8 * read * (not plan.source.is_in_place))
        plan.line, plan.result = take(call, line_bytes), take(call, 4 * made * (stride <= FEW_CHANNELS))
        plan.ring = take(call, plan.slots * plan.slot_bytes)
        if plan.x.first == NULL:
            plan.tables = take(call, table_bytes(plan.y.size, 1) + table_bytes(plan.x.size, 1))
        share_work(call, <int64_t>min(rows * (cycles + 50), 1e18), rows)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Plan* plan = <const Plan*>call.state
        cdef const Value* images = call.inputs[0]
        cdef const Value* out = call.outputs[0]
        cdef int64_t index, count, slot, height = plan.y.size
        cdef Span mine = span_of(plan.batch * height, task.index, call.tasks[0])
        cdef Work work
        work.plan, work.scratch, work.watch = plan, task.scratch, watch_of(call, task.thread)
        work.end, work.itemsize = images.data + images.size * images.itemsize, images.itemsize
        while mine.start < mine.stop:
            index = mine.start // height
            count = min(mine.stop, (index + 1) * height) - mine.start
            work.image = images.data + plan.source.offset
            work.y, work.x, work.columns = plan.y, plan.x, plan.columns
            for slot in range(plan.slots):
                work.held[slot] = -1
            if self.begin(call, &work, index) or self.make_rows(
                &work, mine.start - index * height, count,
                out.data + index * (out.size // plan.batch) * out.itemsize, out.itemsize,
            ):
                return DECLINE
            mine.start += count
        return OK

    cdef int make_rows(
        self, Work* work, int64_t start, int64_t count, char* image, int64_t itemsize
    ) noexcept nogil:
        cdef const Plan* plan = work.plan
        cdef int64_t width = plan.x.size * plan.depth, area = plan.y.size * width
        cdef int64_t y, rows, plane, pitch, stop = start + count
        cdef float* target
        cdef float* row
        while start < stop:
            rows = min(plan.band, stop - start)
            if self.after is None:
                target, pitch = <float*>image + start * width, area
            else:
                target, pitch = <float*>(work.scratch + plan.staged), rows * width
            for y in range(start, start + rows):
                row = target + (y - start) * width
                if plan.mode == SUM:
                    if self.sum_row(work, y, row, pitch):
                        return DECLINE
                elif work.y.count[y] and self.blend_row(work, y, row, pitch):
                    return DECLINE
                for plane in range(plan.planes):
                    self.amend(work, y, row + plane * pitch)
            for plane in range(0 if self.after is None else plan.planes):
                if self.after.apply(
                    work.scratch, <char*>(target + plane * pitch),
                    image + (plane * area + start * width) * itemsize, rows * width, plane,
                ):
                    return DECLINE
            start += rows
        return OK

    # `columns` of row `y` as the passes read them, in place or else in `room`; NULL to decline.
    cdef const char* fetch(self, Work* work, int64_t y, Run columns, char* room) noexcept nogil:
        cdef const Source* source = &work.plan.source
        cdef const char* row = work.image + y * source.steps[1] + columns.first * source.steps[2]
        cdef char* raw = work.scratch + work.plan.raw if work.plan.converts else room
        cdef int64_t unit = work.itemsize
        if not source.is_in_place:
            move_pixels(
                row, raw, unit, Axis(columns.count, source.steps[2], source.stride * unit),
                Axis(source.stride, source.steps[3], unit),
            )
            row = raw
        if not work.plan.converts:
            return row
        return NULL if self.before.apply(work.scratch, row, room, columns.count * source.stride, 0) else room

    # Row `y` at the result's width; NULL to decline.
    cdef const float* stretched(self, Work* work, int32_t y) noexcept nogil:
        cdef const Plan* plan = work.plan
        cdef float* slot = <float*>(work.scratch + plan.ring + y % 2 * plan.slot_bytes)
        if work.held[y % 2] == y:
            return slot
        cdef char* line = work.scratch + plan.line
        cdef const char* row = self.fetch(work, y, work.columns, line)
        cdef int64_t stride = plan.source.stride, size = work.columns.count * stride * work.itemsize
        if row == NULL:
            return NULL
        work.held[y % 2] = y
        if stride > FEW_CHANNELS:
            passes.to_pixels(plan.mode, <const float*>row, stride, &work.x, slot)
            return slot
        if row != line and work.end - row < size + 64:
            row = <const char*>memcpy(line, row, size)
        passes.to_planes(plan.mode, row, plan.unit, stride, &work.x, slot)
        return slot

    cdef int blend_row(self, Work* work, int64_t y, float* out, int64_t pitch) noexcept nogil:
        cdef const Plan* plan = work.plan
        cdef const float* low = self.stretched(work, work.y.first[y])
        cdef const float* high = self.stretched(work, work.y.first[y] + work.y.count[y] - 1)
        cdef float* planes = <float*>(work.scratch + plan.result)
        cdef int64_t channel, at, width = plan.x.size
        if low == NULL or high == NULL:
            return DECLINE
        if plan.source.stride > FEW_CHANNELS:
            if plan.mode == PICK:
                memcpy(out, low, 4 * width * plan.depth)
            else:
                passes.blend_rows(low, high, work.y.weights[y], width * plan.depth, out)
        elif plan.mode == PICK:
            store_planes(plan, low, out, pitch)
        else:
            for channel in range(plan.source.dims[3]):
                at = (plan.source.channel + channel * plan.source.turn) * plan.x.pitch
                passes.blend_rows(
                    low + at, high + at, work.y.weights[y], width,
                    out + channel * pitch if plan.depth == 1 else planes + at,
                )
            if plan.depth > 1:
                store_planes(plan, planes, out, pitch)
        return OK

    cdef int sum_row(self, Work* work, int64_t y, float* out, int64_t pitch) noexcept nogil:
        cdef const Plan* plan = work.plan
        cdef int64_t stride = plan.source.stride, width = plan.source.dims[2]
        cdef int32_t left = inside(work.columns.first, width)
        cdef Run real = Run(left, inside(work.columns.first + work.columns.count - 1, width) - left + 1)
        cdef float* line = <float*>(work.scratch + plan.line)
        cdef float* sums = line + (left - work.columns.first) * stride
        cdef const void* rows[ROWS_AT_ONCE]
        cdef float[ROWS_AT_ONCE] weights
        cdef char* slot
        cdef int32_t k, row, count, done = 0
        while True:
            count = min(work.y.count[y] - done, ROWS_AT_ONCE)
            for k in range(count):
                row = inside(work.y.first[y] + done + k, plan.source.dims[1])
                weights[k] = work.y.weights[(done + k) * work.y.pitch + y]
                slot = work.scratch + plan.ring + row % plan.slots * plan.slot_bytes
                rows[k] = slot
                if work.held[row % plan.slots] != row:
                    rows[k] = self.fetch(work, row, real, slot)
                if rows[k] == NULL:
                    return DECLINE
                if plan.slot_bytes:
                    work.held[row % plan.slots] = row
            passes.sum_rows(rows, plan.unit, weights, count, real.count * stride, done > 0, sums)
            done += count
            if done == work.y.count[y] or must_stop(work.watch, real.count * stride):
                break
        repeat_ends(line, work.columns, real, stride)
        if stride > FEW_CHANNELS:
            passes.to_pixels(SUM, line, stride, &work.x, out)
        else:
            passes.to_planes(SUM, line, 0, stride, &work.x, <float*>(work.scratch + plan.result))
            store_planes(plan, <float*>(work.scratch + plan.result), out, pitch)
        return OK


# `line` holds the pixels of `columns`, of which those that are `real` have been made.
cdef void repeat_ends(float* line, Run columns, Run real, int64_t stride) noexcept nogil:
    cdef int64_t i, start = (real.first - columns.first) * stride
    for i in reversed(range(start)):
        line[i] = line[i + stride]
    for i in range(start + real.count * stride, columns.count * stride):
        line[i] = line[i - stride]


# The wanted ones of a row's `planes` go to `out`, as pixels or as planes that are `pitch` apart.
cdef void store_planes(
    const Plan* plan, const float* planes, float* out, int64_t pitch
) noexcept nogil:
    cdef int64_t channel, step = plan.source.turn * plan.x.pitch, width = plan.x.size
    planes += plan.source.channel * plan.x.pitch
    if plan.depth > 1:
        move_pixels(planes, out, 4, Axis(width, 4, 4 * plan.depth), Axis(plan.depth, 4 * step, 4))
        return
    for channel in range(plan.planes):
        memcpy(out + channel * pitch, planes + channel * step, 4 * width)


cdef class Resize(Resampler):
    cdef int place(self, Call* call, Plan* plan) noexcept nogil:
        cdef int64_t[MAX_RANK] size
        cdef Sampling[2] axes
        cdef Method method = self.method
        cdef int axis
        if read_size(call.inputs[1], size) or not are_sides(size):
            return DECLINE
        if method <= BILINEAR and same_dims(size, plan.source.dims + 1, 2):
            method, call.results[0].view_of = NEAREST, 0 if self.is_plain else -1
        for axis in range(2):
            axes[axis] = resizing(
                method, plan.source.dims[1 + axis], size[axis], self.aligns_corners, self.is_centered
            )
        return self.tabulate(call, plan, axes, False)


cdef class ResizeGradient(Resampler):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.reads_values = 0b10 if self.method == NEAREST else 0

    cdef int place(self, Call* call, Plan* plan) noexcept nogil:
        cdef const Value* like = call.inputs[1]
        cdef const int64_t* dims = plan.source.dims
        cdef int64_t[MAX_RANK] size
        cdef Sampling[2] axes
        cdef int axis
        if self.method == NEAREST:
            if read_size(like, size):
                return DECLINE
        elif like.rank == 4 and like.dims[0] == dims[0] and like.dims[3] == dims[3]:
            size[0], size[1] = like.dims[1], like.dims[2]
        else:
            return DECLINE
        if not are_sides(size):
            return DECLINE
        for axis in range(2):
            axes[axis] = resizing(
                self.method, size[axis], dims[1 + axis], self.aligns_corners, self.is_centered
            )
        return self.tabulate(call, plan, axes, True)


cdef class Scale(Resampler):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.reads_values = 0b1110

    cdef int place(self, Call* call, Plan* plan) noexcept nogil:
        cdef const Value* scales = call.inputs[2]
        cdef const Value* shifts = call.inputs[3]
        cdef int64_t[MAX_RANK] size
        cdef Sampling[2] axes
        cdef int axis
        if read_size(call.inputs[1], size) or not are_sides(size):
            return DECLINE
        if not (scales.rank == shifts.rank == 1 and scales.size == shifts.size == 2):
            return DECLINE
        for axis in range(2):
            axes[axis] = scaling(
                self.method, plan.source.dims[1 + axis], size[axis],
                (<const float*>scales.data)[axis], (<const float*>shifts.data)[axis], self.antialias,
            )
            if not (0 < axes[axis].step < 1e30 and isfinite(axes[axis].shift)):
                return DECLINE
        return self.tabulate(call, plan, axes, False)


cdef class Crop(Resampler):
    """Each task works out the taps of its boxes."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.reads_values = 0b1000

    cdef int place(self, Call* call, Plan* plan) noexcept nogil:
        cdef const Value* boxes = call.inputs[1]
        cdef const Value* owners = call.inputs[2]
        cdef int64_t[MAX_RANK] size
        if boxes.rank != 2 or owners.rank != 1 or boxes.dims[0] != owners.size or boxes.dims[1] != 4:
            return DECLINE
        if read_size(call.inputs[3], size) or not are_sides(size):
            return DECLINE
        plan.batch, plan.mode, plan.columns = owners.size, self.method, Run(0, plan.source.dims[2])
        plan.y = Taps(size[0], pitch_of(size[0]), 2, NULL, NULL, NULL)
        plan.x = Taps(size[1], pitch_of(size[1]), 2, NULL, NULL, NULL)
        return OK

    cdef int begin(self, const Call* call, Work* work, int64_t index) noexcept nogil:
        cdef const Source* source = &work.plan.source
        cdef const float* box = <const float*>call.inputs[1].data + 4 * index
        cdef char* tables = work.scratch + work.plan.tables
        cdef int64_t owner = int_at(call.inputs[2], index)
        work.y = blank_taps(tables, work.y.size, 1)
        work.x = blank_taps(tables + table_bytes(work.y.size, 1), work.x.size, 1)
        if not 0 <= owner < source.dims[0]:
            return DECLINE
        if fill_crop(&work.y, self.method, box[0], box[2], source.dims[1]):
            return DECLINE
        if fill_crop(&work.x, self.method, box[1], box[3], source.dims[2]):
            return DECLINE
        work.columns = count_elements(&work.x, source.stride)
        work.image += owner * source.steps[0]
        return OK

    cdef void amend(self, const Work* work, int64_t y, float* row) noexcept nogil:
        # Positions are monotonic, so the columns that are inside lie together.
        cdef int64_t i, left = 0, right = work.x.size, depth = work.plan.depth
        cdef float value = self.outside_value
        while left < right and not (work.y.count[y] and work.x.count[left]):
            left += 1
        while left < right and not work.x.count[right - 1]:
            right -= 1
        for i in range(left * depth):
            row[i] = value
        for i in range(right * depth, work.x.size * depth):
            row[i] = value


cdef class Nearest(Kernel):
    """A plain resize that only copies, in any dtype. The table has the columns' offsets."""

    cdef bint aligns_corners, is_centered

    def __init__(self, aligns_corners, is_centered):
        self.state_bytes, self.reads_values = sizeof(Sampling), 0b10
        self.aligns_corners, self.is_centered = aligns_corners, is_centered

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef int64_t[MAX_RANK + 1] dims
        cdef float weight
        if x.rank != 4 or x.size == 0 or read_size(call.inputs[1], dims + 1):
            return DECLINE
        dims[0], dims[3] = x.dims[0], x.dims[3]
        if not (are_sides(dims + 1) and are_sides(x.dims + 1)) or checked_size(4, dims) < 0:
            return DECLINE
        cdef int64_t* offsets = <int64_t*>reserve_table(call, dims[2] * sizeof(int64_t))
        cdef int64_t i, rows = dims[0] * dims[1], pixel_bytes = dims[3] * x.itemsize
        cdef Sampling* sampling = <Sampling*>call.state
        if offsets == NULL:
            return DECLINE
        sampling[0] = resizing(NEAREST, x.dims[2], dims[2], self.aligns_corners, self.is_centered)
        for i in range(dims[2]):
            offsets[i] = run_of(sampling, i, &weight, 0).first * pixel_bytes
        sampling[0] = resizing(NEAREST, x.dims[1], dims[1], self.aligns_corners, self.is_centered)
        set_result(call, 0, 4, dims)
        share_work(call, rows * dims[2] * (1 + pixel_bytes // 16), rows)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Value* x = call.inputs[0]
        cdef const int64_t* dims = call.outputs[0].dims
        cdef Span mine = span_of(dims[0] * dims[1], task.index, call.tasks[0])
        cdef int64_t y, row, previous = -1, pixel_bytes = dims[3] * x.itemsize
        cdef int64_t row_bytes = dims[2] * pixel_bytes
        cdef char* out = call.outputs[0].data + mine.start * row_bytes
        cdef float weight
        for y in range(mine.start, mine.stop):
            row = y // dims[1] * x.dims[1] + run_of(<Sampling*>call.state, y % dims[1], &weight, 0).first
            if row == previous:
                memcpy(out, out - row_bytes, row_bytes)
            else:
                copying().gather(
                    x.data + row * x.dims[2] * pixel_bytes, out, pixel_bytes,
                    <const int64_t*>call.table, dims[2], Axis(1, 0, 0),
                )
            previous, out = row, out + row_bytes
        return OK
