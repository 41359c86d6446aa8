# simd: resize_simd.c
"""Resizing NHWC images: bilinear in float32, and nearest in any dtype.

Tasks share the output's rows. Positions are computed in float32, in TensorFlow's order of
operations, since their rounding decides which pixel is read.
"""

from libc.math cimport isfinite
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from graphrt.kernels.core.base cimport (
    DECLINE, MAX_RANK, OK, Call, Kernel, Span, Task, Value, int_at, reserve_table, share_work,
    simd_level, span_of,
)
from graphrt.kernels.core.checks cimport read_ints, same_dims, set_checked_result
from graphrt.kernels.movement.copying cimport Axis, copying


cdef extern from "windows/resize_simd.h" nogil:
    enum:
        SLACK "GRT_RESIZE_SLACK"

    ctypedef struct Samples "grt_samples":
        int64_t count
        int64_t* low
        int64_t* high
        float* weight

    ctypedef struct Resizing "grt_resize_table":
        void (*bilinear)(const char*, int64_t, Samples, Samples, float*, float*) noexcept nogil

    const Resizing* grt_resizing_for(int level)


cdef const Resizing* resizing = grt_resizing_for(simd_level())

cdef enum:
    SAMPLE_BYTES = 24
    MAX_SIDE = 1 << 24  # float32 counts pixels exactly up to here
    OUTSIDE = -1  # the weight of a crop's sample that is off the image


cdef inline Samples samples_in(char* memory, int64_t count) noexcept nogil:
    cdef int64_t* words = <int64_t*>memory
    return Samples(count, words, words + count, <float*>(words + 2 * count))


cdef inline Samples part_of(Samples whole, int64_t start, int64_t count) noexcept nogil:
    return Samples(count, whole.low + start, whole.high + start, whole.weight + start)


# Sample `i` is at `position`, which is above -1, on `axis` of `images`.
cdef inline void set_sample(
    Samples samples, int64_t i, float position, const Value* images, int axis
) noexcept nogil:
    cdef int64_t step = images.itemsize * images.dims[3] * (images.dims[2] if axis == 1 else 1)
    cdef int64_t below = <int64_t>position - (position < 0), last = images.dims[axis] - 1
    samples.weight[i] = position - below
    samples.low[i] = min(max(below, 0), last) * step
    samples.high[i] = min(below + (position > below), last) * step


cdef inline float rounded(float position) noexcept nogil:
    return <float><int64_t>(<double>position + 0.5)


cdef class Resampler(Kernel):
    """Input 0 is the images, and the last input is the new size."""

    cdef bint is_bilinear

    cdef int plan(self, Call* call, int64_t batch) noexcept nogil:
        cdef const Value* images = call.inputs[0]
        cdef int64_t[MAX_RANK + 1] dims
        if images.rank != 4 or read_ints(call.inputs[call.n_inputs - 1], dims + 1) != 2:
            return DECLINE
        if min(dims[1], dims[2], images.size) < 1:
            return DECLINE
        if max(dims[1], dims[2], images.dims[1], images.dims[2]) > MAX_SIDE:
            return DECLINE
        dims[0], dims[3] = batch, images.dims[3]
        if set_checked_result(call, 0, 4, dims) != OK:
            return DECLINE
        cdef int64_t rows = batch * dims[1]
        share_work(call, rows * dims[2] * (1 + dims[3] // 4), rows)
        if self.is_bilinear and rows:
            call.scratch_bytes = 2 * (dims[2] * dims[3] + SLACK) * sizeof(float)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Value* out = call.outputs[0]
        cdef int64_t count, height = out.dims[1]
        cdef int64_t row_bytes = out.dims[2] * out.dims[3] * out.itemsize
        cdef Span mine = span_of(out.dims[0] * height, task.index, call.tasks[0])
        while mine.start < mine.stop:
            count = min(mine.stop - mine.start, height - mine.start % height)
            if self.make_rows(
                call, task.scratch, mine.start // height, mine.start % height, count,
                out.data + mine.start * row_bytes,
            ):
                return DECLINE
            mine.start += count
        return OK

    # Writes `count` rows of output image `index`, from row `start` on.
    cdef int make_rows(
        self, const Call* call, char* scratch, int64_t index, int64_t start, int64_t count,
        char* out,
    ) noexcept nogil:
        return DECLINE

    cdef void resample(
        self, const Value* images, int64_t index, Samples y, Samples x, char* scratch, char* out
    ) noexcept nogil:
        cdef int64_t row, pixel_bytes = images.dims[3] * images.itemsize
        cdef int64_t row_bytes = x.count * pixel_bytes
        cdef const char* image = images.data + index * images.dims[1] * images.dims[2] * pixel_bytes
        cdef Axis once = Axis(1, 0, 0)
        if self.is_bilinear:
            resizing.bilinear(image, images.dims[3], y, x, <float*>out, <float*>scratch)
            return
        for row in range(y.count):
            if row and y.low[row] == y.low[row - 1]:
                memcpy(out, out - row_bytes, row_bytes)
            else:
                copying().gather(image + y.low[row], out, pixel_bytes, x.low, x.count, once)
            out += row_bytes


cdef class Resize(Resampler):
    """Inputs: images, size. The table has the samples of the rows, then those of the columns."""

    cdef bint align_corners, half_pixel_centers

    def __init__(self, is_bilinear, align_corners, half_pixel_centers):
        self.reads_values = 0b10
        self.is_bilinear = is_bilinear
        self.align_corners = align_corners
        self.half_pixel_centers = half_pixel_centers

    cdef int bind(self, Call* call) noexcept nogil:
        if self.plan(call, call.inputs[0].dims[0]) != OK:
            return DECLINE
        cdef const int64_t* dims = call.results[0].dims
        if self.is_bilinear and same_dims(dims, call.inputs[0].dims, 4):
            call.results[0].view_of = call.results[0].view_offset = call.tasks[0] = 0
            return OK
        cdef char* table = <char*>reserve_table(call, (dims[1] + dims[2]) * SAMPLE_BYTES)
        if table == NULL:
            return DECLINE
        self.place(samples_in(table, dims[1]), call.inputs[0], 1)
        self.place(samples_in(table + dims[1] * SAMPLE_BYTES, dims[2]), call.inputs[0], 2)
        return OK

    cdef void place(self, Samples samples, const Value* images, int axis) noexcept nogil:
        cdef int64_t i, ends = self.align_corners and samples.count > 1
        cdef float scale = <float>(images.dims[axis] - ends) / <float>(samples.count - ends)
        cdef float position, half = 0.5 * self.half_pixel_centers
        for i in range(samples.count):
            position = (<float>i + half) * scale
            if self.is_bilinear:
                position -= half
            elif self.align_corners:
                position = rounded(position)
            set_sample(samples, i, position, images, axis)

    cdef int make_rows(
        self, const Call* call, char* scratch, int64_t index, int64_t start, int64_t count,
        char* out,
    ) noexcept nogil:
        cdef const int64_t* dims = call.outputs[0].dims
        cdef Samples y = samples_in(<char*>call.table, dims[1])
        cdef Samples x = samples_in(<char*>call.table + dims[1] * SAMPLE_BYTES, dims[2])
        self.resample(call.inputs[0], index, part_of(y, start, count), x, scratch, out)
        return OK


cdef class CropAndResize(Resampler):
    """Inputs: float32 images, boxes, box_ind, crop_size. Scratch starts with a box's samples."""

    cdef float outside_value

    def __init__(self, is_bilinear, outside_value):
        self.reads_values = 0b1000
        self.is_bilinear = is_bilinear
        self.outside_value = outside_value

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Value* boxes = call.inputs[1]
        cdef const Value* owners = call.inputs[2]
        if boxes.rank != 2 or owners.rank != 1 or boxes.dims[0] != owners.size:
            return DECLINE
        if boxes.dims[1] != 4 or self.plan(call, owners.size) != OK:
            return DECLINE
        call.scratch_bytes += (call.results[0].dims[1] + call.results[0].dims[2]) * SAMPLE_BYTES
        return OK

    cdef int place(
        self, Samples samples, float start, float end, const Value* images, int axis
    ) noexcept nogil:
        cdef float last = images.dims[axis] - 1, half = 0.5, position
        cdef float step = (end - start) * last / <float>(samples.count - 1)
        cdef int64_t i
        for i in range(samples.count):
            position = start * last + <float>i * step
            if samples.count == 1:
                position = half * (start + end) * last
            if 0 <= position <= last:
                position = position if self.is_bilinear else rounded(position)
                set_sample(samples, i, position, images, axis)
            else:
                samples.low[i] = samples.high[i] = 0
                samples.weight[i] = OUTSIDE
        return OK if isfinite(start) and isfinite(end) else DECLINE

    cdef int make_rows(
        self, const Call* call, char* scratch, int64_t index, int64_t start, int64_t count,
        char* out,
    ) noexcept nogil:
        cdef const Value* images = call.inputs[0]
        cdef const float* box = <const float*>call.inputs[1].data + 4 * index
        cdef const int64_t* dims = call.outputs[0].dims
        cdef int64_t owner = int_at(call.inputs[2], index)
        cdef Samples y = samples_in(scratch, dims[1])
        cdef Samples x = samples_in(scratch + dims[1] * SAMPLE_BYTES, dims[2])
        if not 0 <= owner < images.dims[0]:
            return DECLINE
        if self.place(y, box[0], box[2], images, 1) or self.place(x, box[1], box[3], images, 2):
            return DECLINE
        y = part_of(y, start, count)
        self.resample(images, owner, y, x, scratch + (dims[1] + dims[2]) * SAMPLE_BYTES, out)
        self.cover_outside(y, x, dims[3], <float*>out)
        return OK

    cdef void cover_outside(
        self, Samples y, Samples x, int64_t channels, float* out
    ) noexcept nogil:
        # Positions are monotonic, so the columns that are inside lie together.
        cdef int64_t row, i, left = 0, right = x.count, size = x.count * channels
        cdef float value = self.outside_value
        while left < right and x.weight[left] == OUTSIDE:
            left += 1
        while left < right and x.weight[right - 1] == OUTSIDE:
            right -= 1
        for row in range(y.count):
            for i in range(size if y.weight[row] == OUTSIDE else left * channels):
                out[row * size + i] = value
            for i in range(right * channels, size):
                out[row * size + i] = value
