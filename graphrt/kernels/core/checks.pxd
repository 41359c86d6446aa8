# Integer tensors, and checks for a `bind` whose output shapes come from their values.
from libc.stdint cimport int32_t, int64_t

from graphrt.kernels.core.base cimport DECLINE, INT32, MAX_RANK, OK, Call, Value, int_at, set_result


cdef extern from * nogil:
    """
    #define GRT_SIZE_LIMIT ((int64_t)1 << 44)
    """
    # More elements than any memory holds, and few enough that sums of byte counts cannot overflow.
    const int64_t SIZE_LIMIT "GRT_SIZE_LIMIT"
    bint product_overflows "__builtin_mul_overflow"(int64_t a, int64_t b, int64_t* product)


# The number of elements, or -1 if a size is negative or those that are not 0 pass the limit.
cdef inline int64_t checked_size(int rank, const int64_t* dims) noexcept nogil:
    cdef int64_t size = 1
    cdef bint is_empty = False
    cdef int axis
    for axis in range(rank):
        if dims[axis] == 0:
            is_empty = True
        elif dims[axis] < 0 or product_overflows(size, dims[axis], &size) or size > SIZE_LIMIT:
            return -1
    return 0 if is_empty else size


# a * b, or -1 as for `checked_size`.
cdef inline int64_t checked_product(int64_t a, int64_t b) noexcept nogil:
    cdef int64_t[2] dims = [a, b]
    return checked_size(2, dims)


cdef inline int set_checked_result(
    Call* call, int output, int rank, const int64_t* dims
) noexcept nogil:
    if rank > MAX_RANK or checked_size(rank, dims) < 0:
        return DECLINE
    set_result(call, output, rank, dims)
    return OK


cdef inline int64_t size_of(const int64_t* dims, int start, int stop) noexcept nogil:
    cdef int64_t size = 1
    cdef int axis
    for axis in range(start, stop):
        size *= dims[axis]
    return size


cdef inline void put_int(Value* vector, int64_t position, int64_t number) noexcept nogil:
    if vector.dtype == INT32:
        (<int32_t*>vector.data)[position] = <int32_t>number
    else:
        (<int64_t*>vector.data)[position] = number


# Copies an integer vector into `ints` and gives its length, or -1 if it cannot be a shape's.
cdef inline int read_ints(const Value* vector, int64_t* ints) noexcept nogil:
    cdef int position
    if vector.rank != 1 or vector.size > MAX_RANK:
        return -1
    for position in range(vector.size):
        ints[position] = int_at(vector, position)
    return <int>vector.size


# As `read_ints`, for a new shape of `size` elements in which -1 stands for what is left.
cdef inline int read_reshaped(const Value* vector, int64_t size, int64_t* dims) noexcept nogil:
    cdef int axis, implied = -1, rank = read_ints(vector, dims)
    for axis in range(rank):
        if dims[axis] == -1 and implied < 0:
            implied, dims[axis] = axis, 1
    cdef int64_t stated = checked_size(rank, dims)
    if stated < 0 or size < 0 or (implied >= 0 and stated == 0):
        return -1
    if implied >= 0:
        dims[implied] = size // stated
        stated *= dims[implied]
    return rank if stated == size else -1


# `axis` counted from the front, or -1 if it is out of range.
cdef inline int checked_axis(int64_t axis, int rank) noexcept nogil:
    if not -rank <= axis < rank:
        return -1
    return <int>(axis + rank if axis < 0 else axis)


cdef inline int read_axis(const Value* scalar, int rank) noexcept nogil:
    return checked_axis(int_at(scalar, 0), rank) if scalar.rank == 0 else -1


cdef inline bint same_dims(const int64_t* a, const int64_t* b, int rank) noexcept nogil:
    cdef int axis
    for axis in range(rank):
        if a[axis] != b[axis]:
            return False
    return True


# Writes `dims` with `size` inserted at `axis` to `wider`, which has room for MAX_RANK + 1.
cdef inline void insert_dim(
    const Value* value, int axis, int64_t size, int64_t* wider
) noexcept nogil:
    cdef int position
    for position in range(value.rank):
        wider[position + (position >= axis)] = value.dims[position]
    wider[axis] = size
