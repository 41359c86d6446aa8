# Row splits. Kernels work from a checked copy, since a feed's owner may change it meanwhile.
from libc.stdint cimport INT32_MAX, int64_t

from graphrt.kernels.core.base cimport INT32, Call, Value, int_at, reserve_table


# Gives the last split, or -1 unless `splits` is a vector that starts at 0 and never falls.
cdef inline int64_t copy_splits(const Value* splits, int64_t* copy) noexcept nogil:
    cdef Value held = splits[0]  # which the stores below cannot alias
    cdef int64_t i, last = 0
    if held.rank != 1 or held.size == 0:
        return -1
    for i in range(held.size):
        copy[i] = int_at(&held, i)
        if copy[i] < last:
            return -1
        last = copy[i]
    return last if copy[0] == 0 else -1


# Make the call's table a copy of `splits`, if those cut `count` items into rows.
cdef inline bint take_splits(Call* call, const Value* splits, int64_t count) noexcept nogil:
    cdef int64_t* copy = <int64_t*>reserve_table(call, splits.size * sizeof(int64_t))
    return copy != NULL and copy_splits(splits, copy) == count


cdef inline bint can_hold(const Value* indices, int64_t number) noexcept nogil:
    return indices.dtype != INT32 or number <= INT32_MAX
