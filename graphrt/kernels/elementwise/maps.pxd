# The kernel of a Map. A reduction binds one too, and has it compute a block at a time.
cimport cython
from libc.stdint cimport int64_t

from graphrt.kernels.core.base cimport Call, Kernel, Value
from graphrt.kernels.elementwise.accesses cimport Window
from graphrt.kernels.elementwise.programs cimport Access, Blocks, Code, Loop, Runner, Slot


ctypedef struct Operand:
    int input           # or -1 for `constant`
    bint is_sole_reader  # of that input
    Value* constant
    Window* window      # or NULL


# The shape that some operands broadcast to.
ctypedef struct Broadcast:
    int count
    int* operands


ctypedef struct Check:
    int rule, axis, least_rank, most_rank
    Broadcast shape, other


# A program, and the outputs that it writes.
ctypedef struct Part:
    const Code* code
    const int* operands
    const char* is_reusable
    int cost, first_output


# An operand that is copied to the shared memory first, to be read from there without a stride.
ctypedef struct Pack:
    Access access
    int64_t size, offset
    int slot


ctypedef struct Bound:
    const Part* parts
    Loop* loops
    Pack* packs
    int count, n_packs


@cython.final
cdef class Elementwise(Kernel):
    cdef Blocks blocks
    cdef const Runner* runner
    cdef Operand* operands
    cdef Check* checks
    cdef Broadcast* shapes
    cdef Part* parts
    cdef int* itemsizes
    cdef int n_operands, n_checks, n_parts, n_accesses

    cdef void pack(self, const Call* call, const Bound* bound, int64_t index) noexcept nogil
    # Elements of the only output, from `start` on. `scratch` is as large as `bind` asked.
    cdef int compute(
        self, const Call* call, const Bound* bound, char* scratch, char* out, int64_t start,
        int64_t count,
    ) noexcept nogil


# Put a phase for the packs before those that the call has.
cdef inline void pack_first(Call* call, const Bound* bound) noexcept nogil:
    cdef int phase
    if bound.n_packs:
        for phase in reversed(range(call.phases)):
            call.tasks[phase + 1] = call.tasks[phase]
        call.phases, call.tasks[0] = call.phases + 1, bound.n_packs
