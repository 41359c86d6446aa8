# The base of kernels that only move bytes. Their `describe` cuts the outputs into pieces, each a
# strided copy from one input, which together write every element exactly once.
#
# Views     An output that is one contiguous piece of an input is not copied.
# Threads   Each task does the same share of every piece, so it stays in one region of the output.
from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport Call, Kernel


cdef extern from "movement/copy_simd.h" nogil:
    ctypedef struct Axis "grt_axis":
        int64_t count
        int64_t source_step
        int64_t target_step

    ctypedef struct Copy "grt_copy":
        int64_t unit
        int rank
        Axis axes[16]

    ctypedef struct Copying "grt_copy_table":
        void (*copy)(const Copy*, const char*, char*, int64_t, int64_t) noexcept nogil
        void (*gather)(const char*, char*, int64_t, const int64_t*, int64_t, Axis) noexcept nogil

    void simplify "grt_copy_simplify"(Copy* copy)


cdef enum:
    ZEROS = -1  # in place of an input: one element of zero bytes


# Offsets and steps are in bytes.
ctypedef struct Piece:
    int input
    int output
    int64_t source
    int64_t target
    int64_t bytes
    Copy copy


cdef class Mover(Kernel):
    # Sets the results' shapes, and calls `add_piece` for each piece.
    cdef int describe(self, Call* call) noexcept nogil


cdef const Copying* copying() noexcept nogil
# Takes the piece, whose contents are undefined afterwards. An empty one is ignored.
cdef int add_piece(Call* call, Piece* piece) noexcept nogil


cdef inline void dense_steps(
    int rank, const int64_t* dims, int64_t itemsize, int64_t* steps
) noexcept nogil:
    cdef int axis
    for axis in range(rank - 1, -1, -1):
        steps[axis] = itemsize
        itemsize *= dims[axis]


cdef inline void start_piece(Piece* piece, int input, int output, int64_t unit) noexcept nogil:
    piece.input = input
    piece.output = output
    piece.source = piece.target = 0
    piece.copy.unit = unit
    piece.copy.rank = 0


cdef inline void add_axis(
    Piece* piece, int64_t count, int64_t source_step, int64_t target_step
) noexcept nogil:
    piece.copy.axes[piece.copy.rank] = Axis(count, source_step, target_step)
    piece.copy.rank += 1


# Adds a piece that writes the whole of its output in order, whatever its `target_step`s were.
cdef inline int add_dense_piece(Call* call, Piece* piece) noexcept nogil:
    cdef int64_t step = piece.copy.unit
    cdef int axis
    for axis in range(piece.copy.rank - 1, -1, -1):
        piece.copy.axes[axis].target_step = step
        step *= piece.copy.axes[axis].count
    return add_piece(call, piece)
