# The C side of elementwise programs, which elementwise/elementwise_simd.h explains.
from libc.stdint cimport int32_t, int64_t, uint64_t


cdef extern from "elementwise/elementwise_simd.h" nogil:
    enum:
        MAX_PERIOD "GRT_MAX_PERIOD"
        DENSE "GRT_DENSE"
        UNIFORM "GRT_UNIFORM"
        PERIODIC "GRT_PERIODIC"
        SHIFTED "GRT_SHIFTED"
        STRIDED "GRT_STRIDED"

    ctypedef void* Primitive "grt_primitive"

    ctypedef struct NamedPrimitive "grt_named_primitive":
        const char* name
        Primitive function

    ctypedef union Argument "grt_argument":
        int32_t slot
        float float32
        double float64

    ctypedef struct Step "grt_map_step":
        int32_t opcode
        Argument out, a, b, c
        Primitive primitive

    ctypedef void* Interpreter "grt_interpreter"

    ctypedef struct Code "grt_program":
        Interpreter interpret
        const Step* steps
        int32_t n_operands, n_outputs, n_constants, n_temporaries
        const char* constants

    ctypedef struct Access "grt_access":
        int32_t kind, itemsize, wraps, rank
        int64_t offset, period, source_size
        int64_t dims[8]
        int64_t strides[8]
        int64_t low[8]
        int64_t high[8]
        uint64_t fill

    ctypedef struct Slot "grt_slot":
        char* base
        int64_t step

    ctypedef struct Loop "grt_loop":
        const Code* program
        Access* accesses
        int64_t size
        int32_t is_blocked, follows_rows

    ctypedef struct Accumulator "grt_accumulator_table":
        const char** opcodes
        Interpreter interpret

    ctypedef struct Runner "grt_elementwise_table":
        int strip
        int64_t (*scratch_bytes)(const Loop* loop) noexcept nogil
        int (*run)(const Loop* loop, char* scratch, int64_t start, int64_t stop) noexcept nogil
        void (*pack)(char* out, const char* data, const Access* access, int64_t count) noexcept nogil

    ctypedef struct Primitives "grt_primitive_table":
        const NamedPrimitive* all

    const Runner* grt_elementwise_for(int level)
    const Accumulator* grt_accumulator_for(int level, int dtype)
    const Primitives* grt_functions_for(int level, int dtype)
    const Primitives* grt_primitives_for(int level)


cdef class Program:
    cdef Code code
    cdef const Runner* runner
    cdef int cost
    cdef int* operands         # the kernel's number for the operand in each slot
    cdef char* is_reusable     # [output, operand slot]
    cdef Blocks blocks


# Memory that lives as long as its owner.
cdef class Blocks:
    cdef list held

    cdef void* zeros(self, size_t size) except NULL
    cdef int* ints(self, object numbers) except NULL
