# For an output whose size only `run` can tell. `bind` says nothing of it; a phase of one task then
# calls `resize_output`, before anything is written to it.
from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport MAX_RANK, Call, Value
from graphrt.kernels.core.binding cimport is_hollow
from graphrt.kernels.core.checks cimport checked_size
from graphrt.kernels.core.fences cimport return_to_slots
from graphrt.kernels.core.memory cimport STRING, make_tensor
from graphrt.kernels.core.strings cimport make_strings


# False if there is no memory for it.
cdef inline bint resize_output(const Call* call, int index, int rank, const int64_t* dims) noexcept nogil:
    cdef Value* out = call.outputs[index]
    if rank > MAX_RANK or is_hollow(checked_size(rank, dims), rank, dims):
        return False
    return_to_slots(&out, 1)
    if out.dtype == STRING:
        return make_strings(out, rank, dims)
    return make_tensor(out, out.dtype, out.itemsize, rank, dims)
