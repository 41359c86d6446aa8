# How to factor the length of a Fourier transform, and roughly the cycles that each way takes.
from libc.stdint cimport int64_t, uint8_t

from graphrt.kernels.signal.passes cimport LARGEST_RADIX


# A signal as a matrix of `rows`, whose columns and then rows are transformed.
ctypedef struct Split:
    int64_t rows
    double cycles


cdef inline int64_t parts_of(int64_t count, int64_t size) noexcept nogil:
    return (count + size - 1) // size


# Writes the radices and gives their number, or -1 if a prime factor is too large.
cdef inline int find_radices(int64_t length, uint8_t* radices) noexcept nogil:
    cdef int count = 0, radix
    while length % 2 == 0:
        radix = 8 if length % 8 == 0 and length % 32 != 16 else 4 if length % 4 == 0 else 2
        radices[count], count, length = radix, count + 1, length // radix
    radix = 3
    while length > 1 and radix <= LARGEST_RADIX:
        if length % radix:
            radix += 2
        else:
            radices[count], count, length = radix, count + 1, length // radix
    return count if length == 1 else -1


# `length` if it has radices; else a size that has, and that holds Bluestein's convolution.
cdef inline int64_t size_for(int64_t length) noexcept nogil:
    cdef uint8_t[32] radices
    cdef int64_t[6] odd = [1, 3, 5, 9, 15, 25]
    cdef int64_t choice, size, best = 4 * length
    if find_radices(length, radices) >= 0:
        return length
    for choice in range(6):
        size = odd[choice]
        while size < 2 * length - 1:
            size *= 2
        best = min(best, size)
    return best


# For one line in each lane. Those that leave the first or second level of the cache cost more.
cdef inline double group_cycles(int64_t length) noexcept nogil:
    cdef uint8_t[32] radices
    cdef int64_t size = size_for(length)
    cdef double each = 4
    cdef int stage
    for stage in range(find_radices(size, radices)):
        each += 1 + radices[stage] * (0.5 if radices[stage] % 2 else 0.25)
    each *= 1 if size <= 320 else 1.3 if size <= 2048 else 2 if size <= 8192 else 4
    return 100 + each * size * (1 if size == length else 2)


cdef inline Split best_split(int64_t length, int lanes) noexcept nogil:
    cdef Split best = Split(1, 1e300)
    cdef int64_t rows = 2, columns
    cdef double cycles
    while rows * rows <= length:
        if length % rows == 0:
            columns = length // rows
            cycles = parts_of(columns, lanes) * (group_cycles(rows) + 2 * rows)
            cycles += parts_of(rows, lanes) * group_cycles(columns)
            if cycles < best.cycles * 1.05:  # the squarer, the better for threads and caches
                best = Split(rows, cycles)
        rows += 1
    return best
