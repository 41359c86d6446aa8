from libc.stdint cimport int64_t


# In place, for rows that are not empty.
cdef void softmax_rows(float* x, int64_t rows, int64_t width) noexcept nogil
