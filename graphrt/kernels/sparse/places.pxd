# The coordinates of a sparse tensor's entries.
from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport Value, int_at
from graphrt.kernels.core.checks cimport checked_size, read_ints


# The row-major position of an entry, or -1 if it lies outside `dims`, whose size is checked.
cdef inline int64_t place_of(const Value* indices, int64_t entry, int rank, const int64_t* dims) noexcept nogil:
    cdef int64_t axis, index, place = 0
    for axis in range(rank):
        index = int_at(indices, entry * rank + axis)
        if not 0 <= index < dims[axis]:
            return -1
        place = place * dims[axis] + index
    return place


cdef inline bint has_coordinates(const Value* indices, const Value* dense_shape) noexcept nogil:
    return indices.rank == 2 and dense_shape.rank == 1 and 0 < indices.dims[1] == dense_shape.size


# Copies the dense shape of the three `parts` to `dims`. Gives its rank, or -1 if they do not agree.
cdef inline int read_sparse(Value** parts, int64_t* dims) noexcept nogil:
    cdef int rank = read_ints(parts[2], dims)
    if rank < 0 or not has_coordinates(parts[0], parts[2]) or checked_size(rank, dims) < 0:
        return -1
    return rank if parts[1].rank == 1 and parts[1].size == parts[0].dims[0] else -1
