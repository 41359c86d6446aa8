"""Tells whether bytes are still the same, several times faster than CRC-32C and without the GIL.

Each process has its own keys, so a digest is never stored.
"""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.errno cimport EINTR, errno
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset
from posix.unistd cimport pread

import os
from array import array

cdef extern from *:
    ctypedef unsigned long long wide "unsigned __int128"

cdef enum:
    LANES = 4
    ROW = LANES * 16  # bytes
    CHUNK = 256 << 10  # read at a time, so that it is still in the core's cache

cdef uint64_t[LANES] keys = array("Q", os.urandom(8 * LANES))


cdef inline uint64_t mix(uint64_t a, uint64_t b) noexcept nogil:
    cdef wide product = <wide>a * b
    return <uint64_t>product ^ <uint64_t>(product >> 64)


cdef inline void take_row(uint64_t* lanes, const char* row) noexcept nogil:
    cdef uint64_t first, second
    cdef int i
    for i in range(LANES):
        memcpy(&first, row + 16 * i, 8)
        memcpy(&second, row + 16 * i + 8, 8)
        lanes[i] = mix(first ^ keys[i], second ^ lanes[i])


cdef uint64_t take_chunk(uint64_t state, const char* data, int64_t size) noexcept nogil:
    cdef uint64_t[LANES] lanes
    cdef char[ROW] last
    cdef int64_t i
    for i in range(LANES):
        lanes[i] = mix(state ^ keys[i], size ^ keys[(i + 1) % LANES])
    for i in range(size // ROW):
        take_row(lanes, data + i * ROW)
    memset(last, 0, ROW)
    memcpy(last, data + size // ROW * ROW, size % ROW)
    take_row(lanes, last)
    for i in range(LANES):
        state = mix(state ^ keys[i], lanes[i])
    return state


def of_bytes(data, uint64_t so_far=0):
    """`so_far` is the digest of the bytes before these, which must be whole mebibytes."""
    cdef Py_buffer view
    cdef int64_t at = 0
    PyObject_GetBuffer(data, &view, PyBUF_SIMPLE)
    with nogil:
        while at < view.len:
            so_far = take_chunk(so_far, <char*>view.buf + at, min(view.len - at, <int64_t>CHUNK))
            at += CHUNK
    PyBuffer_Release(&view)
    return so_far


# 0, or the number of the error. What lies past the end of the file is left out.
cdef int take_range(
    uint64_t* state, int descriptor, int64_t at, int64_t stop, char* chunk
) noexcept nogil:
    cdef int64_t size, filled, count
    while at < stop:
        size, filled = min(stop - at, <int64_t>CHUNK), 0
        while filled < size:
            count = pread(descriptor, chunk + filled, size - filled, at + filled)
            if count == 0:
                return 0
            if count < 0 and errno != EINTR:
                return errno
            filled += max(count, 0)
        state[0] = take_chunk(state[0], chunk, size)
        at += size
    return 0


def of_ranges(int descriptor, ranges):
    """What `of_bytes` gives for each (start, stop) of a file."""
    ends = bytearray(array("q", [end for pair in ranges for end in pair]))
    found, buffer = bytearray(len(ends) // 2), bytearray(CHUNK)
    cdef int64_t* end_at = <int64_t*><char*>ends
    cdef uint64_t* states = <uint64_t*><char*>found
    cdef char* chunk = buffer
    cdef int64_t i = 0, count = len(found) // 8
    cdef int fault = 0
    with nogil:
        while i < count and not fault:
            fault = take_range(&states[i], descriptor, end_at[2 * i], end_at[2 * i + 1], chunk)
            i += 1
    if fault:
        raise OSError(fault, os.strerror(fault))
    return memoryview(found).cast("Q").tolist()
