from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport Call, Task
from graphrt.kernels.windows.filters cimport FilterKernel, Geometry
from graphrt.kernels.windows.patches cimport Patches


cdef extern from "windows/conv_grads_simd.h" nogil:
    enum:
        OUTER_PIXELS "GRT_OUTER_PIXELS"
        OUTER_COLUMNS "GRT_OUTER_COLUMNS"

    ctypedef struct Outer "grt_outer":
        int64_t pixels, runs, run_length, columns
        const void** patches
        int64_t patch_offset
        const void* grad
        void* out
        int64_t stride
        void* scratch

    ctypedef struct Tap "grt_tap":
        int64_t pixels, channels, multiplier, image_step
        const void* grad

    ctypedef struct Loops "grt_conv_grads_table":
        void (*add_outer)(const Outer*) noexcept nogil
        void (*add_to_image)(const Tap*, void*, const void*) noexcept nogil
        void (*add_to_weights)(const Tap*, const void*, void*) noexcept nogil


ctypedef struct Bound:
    Geometry geometry
    Patches patches
    int64_t parts         # of the pixels, each with its own sums
    int64_t column_parts  # 0 where Winograd's transforms are used


cdef class ConvolutionGradient(FilterKernel):
    cdef const Loops* loops
    cdef int64_t size  # of an element

    cdef bint measure_all(self, Call* call, int wanted, bint is_depthwise) noexcept nogil
    cdef void plan_parts(self, Call* call, int64_t work, int64_t terms) noexcept nogil
    cdef char* sums_of(self, const Call* call, int64_t part) noexcept nogil
    cdef int add_up_parts(self, const Call* call, const Task* task) noexcept nogil


cdef class FilterGradient(ConvolutionGradient):
    pass
