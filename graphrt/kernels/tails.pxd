from libc.stdint cimport int64_t

from graphrt.kernels.base cimport Call


cdef extern from "simd/finish.h" nogil:
    enum:
        GRT_NO_CURVE
        GRT_SIGMOID
        GRT_TANH
        GRT_SWISH
        GRT_GELU
        GRT_GELU_TANH

    ctypedef struct Finish "grt_finish":
        const float* bias
        const float* before
        float low
        float high
        const float* slopes
        int curve
        const float* after

    Finish no_finish "grt_no_finish"()
    bint has_late_steps "grt_has_late_steps"(const Finish* finish)
    Finish finish_at "grt_finish_at"(const Finish* finish, int64_t offset, int64_t column)


cdef class Floats:
    cdef float* data
    cdef int64_t size
    cdef object __weakref__


cdef Floats allocate_floats(int64_t size)
cdef Floats copy_floats(array)


cdef class Tail:
    cdef Finish constants
    cdef Floats bias, slopes
    cdef int before_input, after_input, shape_input
    cdef unsigned squeezed
    cdef readonly unsigned long long reads_values

    cdef int bind(self, Call* call, int rank, const int64_t* dims, int64_t columns) noexcept nogil
    cdef Finish finish(self, const Call* call) noexcept nogil


# Let the output take the memory of the tensor that is added before the activation, unless that
# is another input too.
cdef inline void overwrite_residual(Tail tail, Call* call) noexcept nogil:
    cdef int index, uses = 0
    if tail.before_input < 0 or tail.before_input == tail.after_input:
        return
    for index in range(call.n_inputs):
        uses += call.inputs[index] == call.inputs[tail.before_input]
    if uses == 1:
        call.results[0].may_overwrite = 1ULL << tail.before_input


cdef inline bint has_column_values(Tail tail) noexcept nogil:
    return tail.constants.bias != NULL or tail.constants.slopes != NULL
