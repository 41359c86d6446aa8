# cython: infer_types=True
# simd: conv_grads_simd.c (float32 float64)
"""Gradients of convolutions in float32 or float64, channels last. Empty tensors are declined.

Inputs    The image or, for its gradient, its sizes; the filter or its sizes; the result's gradient.
Aliasing  The output overlaps nothing.
"""

from libc.stdint cimport int64_t
from libc.string cimport memset

from graphrt.kernels.core.base cimport (
    DECLINE, OK, Call, Span, Task, Value, Watch, must_stop, set_result, share_work, simd_level,
    span_of, watch_of,
)
from graphrt.kernels.core.checks cimport checked_size, read_ints, same_dims
from graphrt.kernels.core.elements cimport itemsize
from graphrt.kernels.windows.filters cimport FilterKernel, Geometry, output_at, outputs_inside
from graphrt.kernels.products.gemm cimport gemm_table, parts_of, round_up, take
from graphrt.kernels.core.partials cimport count_parts
from graphrt.kernels.windows.patches cimport Patches, bytes_to_copy, plan_patches, point_at_patches

from graphrt.kernels.products.epilogues import EpilogueSpec


cdef extern from "windows/conv_grads_simd.h" nogil:
    const Loops* grt_conv_grads_for(int level, int dtype)


cdef class ConvolutionGradient(FilterKernel):
    def __init__(self, axes, dtype):
        super().__init__(axes, EpilogueSpec(dtype), None)
        self.state_bytes, self.size = sizeof(Bound), itemsize(self.spec.dtype)
        self.loops = grt_conv_grads_for(simd_level(), self.spec.dtype)

    # Fill the geometry, and shape the output as the input `wanted` says. False if nothing fits.
    cdef bint measure_all(self, Call* call, int wanted, bint is_depthwise) noexcept nogil:
        cdef Geometry* g = &(<Bound*>call.state).geometry
        cdef Value result
        cdef Value* operands[2]
        cdef int64_t dims[5]
        result.rank = read_ints(call.inputs[wanted], result.dims)
        operands[wanted], operands[1 - wanted] = &result, call.inputs[1 - wanted]
        if result.rank != self.rank or checked_size(self.rank, result.dims) <= 0:
            return False
        if not self.measure(g, operands[0], operands) or g.images == 0:
            return False
        if is_depthwise and g.filter_depth != g.channels:
            return False
        self.shape_result(dims, g, g.filters * (g.channels if is_depthwise else 1))
        set_result(call, 0, self.rank, result.dims)
        return call.inputs[2].rank == self.rank and same_dims(call.inputs[2].dims, dims, self.rank)

    # Plan a second phase that adds up the parts' sums, if there are several.
    cdef void plan_parts(self, Call* call, int64_t work, int64_t terms) noexcept nogil:
        cdef Bound* bound = <Bound*>call.state
        cdef int64_t size = checked_size(self.rank, call.results[0].dims)
        bound.parts = count_parts(work, terms, size)
        call.work, call.tasks[0], call.phases, call.shared_bytes = work, bound.parts, 1, 0
        if bound.parts > 1:
            call.phases, call.tasks[1] = 2, call.threads if size > 1024 else 1
            call.shared_bytes = (bound.parts - 1) * round_up(size, 32) * self.size

    cdef char* sums_of(self, const Call* call, int64_t part) noexcept nogil:
        if part == 0:
            return call.outputs[0].data
        return call.shared + (part - 1) * round_up(call.outputs[0].size, 32) * self.size

    cdef int add_up_parts(self, const Call* call, const Task* task) noexcept nogil:
        cdef Span mine = span_of(call.outputs[0].size, task.index, call.tasks[1])
        cdef int64_t start = mine.start * self.size
        for part in range(1, (<const Bound*>call.state).parts):
            gemm_table(self.spec.dtype).add(
                self.sums_of(call, 0) + start, self.sums_of(call, part) + start, mine.stop - mine.start
            )
        return OK


cdef class FilterGradient(ConvolutionGradient):
    """A filter's gradient: outer products of patches, read in place, and the gradient's pixels.

    Threads   Split by pixels while the filter is small, and else by its columns.
    """

    def __init__(self, axes, dtype):
        super().__init__(axes, dtype)
        self.reads_values = 0b10

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Bound* bound = <Bound*>call.state
        cdef const Geometry* g = &bound.geometry
        cdef Patches* patches = &bound.patches
        if not self.measure_all(call, 1, False):
            return DECLINE
        cdef int64_t groups = g.channels // g.filter_depth
        cdef int64_t pixels = call.inputs[2].size // g.filters
        if g.channels % g.filter_depth or g.filters % groups:
            return DECLINE
        plan_patches(patches, g, self.size)
        work = pixels * patches.runs * (patches.run_length * parts_of(g.filters, 16) + 2)
        self.plan_parts(call, work, parts_of(pixels, OUTER_PIXELS))
        panels = parts_of(g.filters // groups, OUTER_COLUMNS)
        bound.column_parts = min(panels, parts_of(call.threads, bound.parts))
        call.tasks[0] *= bound.column_parts
        call.scratch_bytes = (
            OUTER_PIXELS * (patches.runs * sizeof(void*) + OUTER_COLUMNS * self.size)
            + round_up(patches.zero_bytes, 64)
            + bytes_to_copy(patches, OUTER_PIXELS)
        )
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        if task.phase:
            return self.add_up_parts(call, task)
        cdef const Bound* bound = <const Bound*>call.state
        cdef const Geometry* g = &bound.geometry
        cdef const Patches* patches = &bound.patches
        cdef int64_t groups = g.channels // g.filter_depth, width = g.filters // groups
        cdef int64_t part = task.index // bound.column_parts
        cdef Span pixels = span_of(call.inputs[2].size // g.filters, part, bound.parts)
        cdef Span panels = span_of(
            parts_of(width, OUTER_COLUMNS), task.index % bound.column_parts, bound.column_parts
        )
        cdef int64_t first = panels.start * OUTER_COLUMNS, pixel = pixels.start
        cdef char* sums = self.sums_of(call, part) + first * self.size
        cdef char* scratch = task.scratch
        cdef Outer o
        o.runs, o.run_length, o.stride = patches.runs, patches.run_length, g.filters
        o.columns = min(panels.stop * OUTER_COLUMNS, width) - first
        o.patches = <const void**>take(&scratch, OUTER_PIXELS * o.runs * sizeof(void*))
        o.scratch = <char*>take(&scratch, OUTER_PIXELS * OUTER_COLUMNS * self.size)
        cdef char* zeros = <char*>take(&scratch, patches.zero_bytes)
        memset(zeros, 0, patches.zero_bytes)
        for row in range(o.runs * o.run_length * groups):
            memset(sums + row * width * self.size, 0, o.columns * self.size)
        while pixel < pixels.stop:
            o.pixels = min(pixels.stop - pixel, <int64_t>OUTER_PIXELS)
            point_at_patches(patches, o.patches, call.inputs[0].data, pixel, o.pixels, zeros, scratch)
            for group in range(groups):
                if must_stop(watch_of(call, task.thread), o.runs * o.run_length * (o.columns + 8)):
                    return DECLINE
                o.patch_offset, o.out = group * g.filter_depth, sums + group * width * self.size
                o.grad = call.inputs[2].data + (pixel * g.filters + group * width + first) * self.size
                self.loops.add_outer(&o)
            pixel += o.pixels
        return OK


cdef class DepthwiseGradient(ConvolutionGradient):
    """The gradient of a depthwise convolution by its image, or with `by_filter` by its filter.

    Threads   Split by the rows of the image.
    """

    cdef bint by_filter

    def __init__(self, axes, dtype, bint by_filter):
        super().__init__(axes, dtype)
        self.by_filter, self.reads_values = by_filter, 1 << by_filter

    cdef int bind(self, Call* call) noexcept nogil:
        cdef const Geometry* g = &(<Bound*>call.state).geometry
        if not self.measure_all(call, self.by_filter, True):
            return DECLINE
        cdef int64_t work = call.inputs[2].size * g.y.taps * g.x.taps // 6
        if self.by_filter:
            self.plan_parts(call, work, g.images * g.y.length)
        else:
            share_work(call, work, g.images * g.y.length)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        if task.phase:
            return self.add_up_parts(call, task)
        cdef const Geometry* g = &(<const Bound*>call.state).geometry
        cdef Span rows = span_of(g.images * g.y.length, task.index, call.tasks[0])
        cdef int64_t line = g.x.length * g.channels * self.size
        cdef char* image = (call.inputs[0] if self.by_filter else call.outputs[0]).data
        cdef char* weights = call.inputs[1].data
        if self.by_filter:
            weights = self.sums_of(call, task.index)
            memset(weights, 0, call.outputs[0].size * self.size)
        cdef const char* grad = call.inputs[2].data
        cdef Watch* watch = watch_of(call, task.thread)
        for row in range(rows.start, rows.stop):
            if must_stop(watch, line):
                return DECLINE
            if not self.by_filter:
                memset(image + row * line, 0, line)
            self.add_row(g, row, image + row * line, weights, grad, watch)
        return OK

    # Add the products of each tap that reads `line`, which is that row of the images.
    cdef void add_row(
        self, const Geometry* g, int64_t row, char* line, char* weights, const char* grad,
        Watch* watch,
    ) noexcept nogil:
        cdef int64_t depth = g.channels * g.filters
        cdef Tap tap = Tap(0, g.channels, g.filters, g.x.stride * g.channels, NULL)
        for tap_y in range(g.y.taps):
            y = output_at(&g.y, row % g.y.length, tap_y)
            if y < 0:
                continue
            first = (row // g.y.length * g.y.count + y) * g.x.count
            for tap_x in range(g.x.taps):
                shift = tap_x * g.x.dilation - g.x.before
                inside = outputs_inside(&g.x, shift)
                tap.pixels = inside.stop - inside.start
                if must_stop(watch, tap.pixels * depth):
                    return
                tap.grad = grad + (first + inside.start) * depth * self.size
                pixel = line + (inside.start * tap.image_step + shift * g.channels) * self.size
                weight = weights + (tap_y * g.x.taps + tap_x) * depth * self.size
                if self.by_filter:
                    self.loops.add_to_weights(&tap, pixel, weight)
                else:
                    self.loops.add_to_image(&tap, pixel, weight)
