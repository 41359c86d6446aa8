from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport Call
from graphrt.kernels.signal.passes cimport Filterbank, Job, Pass, Runner


# A transform of each of `signals` dense arrays, over all `rank` axes. Nothing here may be 0.
# An array has `sizes`, and is cropped or padded with zeros to what `lengths` need.
ctypedef struct Transform:
    int dtype, rank
    bint is_inverse
    bint is_real  # only half of the last axis of the spectrum is held
    int source_form, target_form
    int64_t signals
    int64_t source_step  # in reals, from one signal to the next
    int64_t sizes[3]
    int64_t lengths[3]
    const void* window  # these two may be NULL, and must be unless the rank is 1
    const Filterbank* bank


ctypedef struct Plan:
    const Runner* runner
    int count
    Pass passes[5]
    int64_t work
    int64_t scratch_bytes
    int64_t spare_bytes[2]  # for each signal


# Its tables are the call's. False if there is no room for them, or the run must stop.
cdef bint plan_transform(Plan* plan, const Transform* transform, Call* call) noexcept nogil
cdef int64_t count_groups(const Plan* plan, int position, int64_t signals) noexcept nogil
# The bytes that the spare buffers take, and where they lie in `memory`.
cdef int64_t place_spares(const Plan* plan, int64_t signals, char* memory, Job* job) noexcept nogil
cdef void run_passes(const Plan* plan, const Job* job) noexcept nogil
