from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport Call


cdef extern from "simd/epilogue.h" nogil:
    enum:
        GRT_NO_ACTIVATION
        GRT_SIGMOID
        GRT_TANH
        GRT_SWISH
        GRT_GELU
        GRT_GELU_TANH

    ctypedef struct Epilogue "grt_epilogue":
        const void* bias
        const void* before
        double low
        double high
        const void* slopes
        int activation
        int dtype
        const void* after

    Epilogue no_epilogue "grt_no_epilogue"(int dtype)
    bint has_late_steps "grt_has_late_steps"(const Epilogue* epilogue)
    Epilogue epilogue_at "grt_epilogue_at"(const Epilogue* epilogue, int64_t offset, int64_t column)


cdef class Constants:
    cdef char* data
    cdef int64_t size  # in bytes
    cdef object __weakref__


cdef Constants allocate_constants(int64_t size)
cdef Constants copy_constants(array)


cdef class EpilogueSpec:
    cdef int dtype
    cdef Epilogue constants
    cdef Constants bias, slopes
    cdef int before_input, after_input, shape_input
    cdef unsigned squeezed
    cdef readonly unsigned long long reads_values

    cdef int bind(self, Call* call, int rank, const int64_t* dims, int64_t columns) noexcept nogil
    cdef Epilogue for_call(self, const Call* call) noexcept nogil


# Let the output take the memory of the tensor that is added before the activation, unless that
# is another input too.
cdef inline void overwrite_residual(EpilogueSpec spec, Call* call) noexcept nogil:
    cdef int index, uses = 0
    if spec.before_input < 0 or spec.before_input == spec.after_input:
        return
    for index in range(call.n_inputs):
        uses += call.inputs[index] == call.inputs[spec.before_input]
    if uses == 1:
        call.results[0].may_overwrite = 1ULL << spec.before_input


cdef inline bint has_column_values(EpilogueSpec spec) noexcept nogil:
    return spec.constants.bias != NULL or spec.constants.slopes != NULL
