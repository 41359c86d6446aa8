"""The kernel of elementwise programs: works out shapes, and how each operand is to be read."""
# Layout    Operands are broadcast against each other, each through a window if it has one.
#           Outputs of one shape are written in one pass, and otherwise each in a pass of its own.
# Aliasing  An output may take the memory of an input that is read once, densely, before it.
# Threads   Split by ranges of elements, none of which depends on another.

cimport cython
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from graphrt.kernels.elementwise.accesses cimport (
    ANY_SIZE, Window, lay_out, plan_access, set_axis, should_follow_rows
)
from graphrt.kernels.core.base cimport (
    DECLINE, OK, Call, Kernel, Result, Span, Task, Value, reserve_table, share_work,
    span_of,
)
from graphrt.kernels.core.checks cimport checked_size, same_dims
from graphrt.kernels.elementwise.programs cimport (
    DENSE, SHIFTED, UNIFORM, Access, Blocks, Code, Loop, Program, Runner, Slot
)

from collections import Counter

import numpy as np

cdef enum:
    SAME, BOUNDS, CONDITION, CHANNELS

cdef dict RULES = {"same": SAME, "bounds": BOUNDS, "condition": CONDITION, "channels": CHANNELS}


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


ctypedef struct Bound:
    const Part* parts
    Loop* loops
    int count


@cython.final
cdef class Elementwise(Kernel):
    """`operands` are (an input's position or a constant array, a window or None).

    `checks` and `shapes`, of the outputs, are as in `lowering.expressions`. The first of
    `programs` writes all outputs; if their shapes may differ, one for each output follows it.
    """

    cdef Blocks blocks
    cdef const Runner* runner
    cdef Operand* operands
    cdef Check* checks
    cdef Broadcast* shapes
    cdef Part* parts
    cdef int* itemsizes
    cdef int n_operands, n_checks, n_parts, n_accesses

    def __init__(self, operands, checks, shapes, itemsizes, programs):
        self.state_bytes = sizeof(Bound)
        self.blocks = Blocks()
        self.itemsizes = self.blocks.ints(itemsizes)
        self.shapes = <Broadcast*>self.blocks.zeros(len(shapes) * sizeof(Broadcast))
        for position, shape in enumerate(shapes):
            self.shapes[position] = self.encode_shape(shape)
        self.encode_operands(operands)
        self.encode_checks(checks)
        self.encode_programs(programs)

    cdef Broadcast encode_shape(self, shape) except *:
        return Broadcast(len(shape), self.blocks.ints(shape))

    cdef encode_operands(self, operands):
        cdef Operand* operand = <Operand*>self.blocks.zeros(len(operands) * sizeof(Operand))
        self.operands, self.n_operands = operand, len(operands)
        readers = Counter([source for source, _ in operands if isinstance(source, int)])
        for source, window in operands:
            if isinstance(source, int):
                operand.input, operand.is_sole_reader = source, readers[source] == 1
            else:
                operand.input, operand.constant = -1, encode_constant(self.blocks, source)
            if window is not None:
                operand.window = encode_window(self.blocks, window)
            operand += 1

    cdef encode_checks(self, checks):
        cdef Check* encoded = <Check*>self.blocks.zeros(len(checks) * sizeof(Check))
        self.checks, self.n_checks = encoded, len(checks)
        for check in checks:
            encoded.rule, encoded.axis = RULES[check.rule], check.axis
            encoded.least_rank, encoded.most_rank = check.ranks
            encoded.shape = self.encode_shape(check.shape)
            encoded.other = self.encode_shape(check.other)
            encoded += 1

    cdef encode_programs(self, programs):
        cdef Program program
        self.blocks.held.append(programs)
        self.parts = <Part*>self.blocks.zeros(len(programs) * sizeof(Part))
        for program in programs:
            self.parts[self.n_parts] = Part(
                &program.code, program.operands, program.is_reusable, program.cost,
                max(self.n_parts - 1, 0),
            )
            self.n_parts += 1
            self.n_accesses += program.code.n_operands
            self.runner = program.runner

    cdef inline const Value* source(self, const Call* call, int number) noexcept nogil:
        cdef const Operand* operand = &self.operands[number]
        return operand.constant if operand.input < 0 else call.inputs[operand.input]

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Access* layouts = <Access*>reserve_table(
            call, (self.n_operands + self.n_accesses) * sizeof(Access) + self.n_parts * sizeof(Loop)
        )
        if layouts == NULL or not self.find_shapes(call, layouts):
            return DECLINE
        cdef bint are_alike = True
        cdef int position
        for position in range(1, call.n_outputs):
            are_alike &= differ_by_leading_ones(&call.results[0], &call.results[position])
        if not are_alike and self.n_parts == 1:
            return DECLINE

        cdef Bound* bound = <Bound*>call.state
        cdef Access* accesses = layouts + self.n_operands
        cdef int64_t work = 0, largest = 0
        cdef Loop* loop
        bound.parts = self.parts if are_alike else self.parts + 1
        bound.count = 1 if are_alike else call.n_outputs
        bound.loops = <Loop*>(accesses + self.n_accesses)
        for position in range(bound.count):
            loop = &bound.loops[position]
            if not self.bind_loop(call, &bound.parts[position], layouts, accesses, loop):
                return DECLINE
            accesses += loop.program.n_operands
            work += loop.size * bound.parts[position].cost // 8
            largest = max(largest, loop.size)
            call.scratch_bytes = max(call.scratch_bytes, self.runner.scratch_bytes(loop))
        if are_alike and largest and not bound.loops.follows_rows:
            self.offer_inputs(call, bound.loops)
        share_work(call, work, self.count_strips(largest))
        return OK

    cdef bint find_shapes(self, Call* call, Access* layouts) noexcept nogil:
        cdef int i
        for i in range(self.n_operands):
            if not lay_out(self.source(call, i), self.operands[i].window, &layouts[i]):
                return False
        for i in range(self.n_checks):
            if not holds(&self.checks[i], layouts):
                return False
        for i in range(call.n_outputs):
            if not broadcast(self.shapes[i], layouts, &call.results[i]):
                return False
        return True

    cdef bint bind_loop(
        self, Call* call, const Part* part, const Access* layouts, Access* accesses, Loop* loop
    ) noexcept nogil:
        cdef const Result* shape = &call.results[part.first_output]
        cdef int slot
        loop[0] = Loop(part.code, accesses, checked_size(shape.rank, shape.dims), False, False)
        for slot in range(part.code.n_operands if loop.size else 0):
            plan_access(&layouts[part.operands[slot]], shape, loop.size, &accesses[slot])
            if accesses[slot].wraps and accesses[slot].kind != SHIFTED:
                return False
            loop.is_blocked |= accesses[slot].kind not in (DENSE, UNIFORM)
        if loop.is_blocked:
            loop.follows_rows = should_follow_rows(
                accesses, part.code.n_operands, self.runner.strip
            )
        return True

    cdef void offer_inputs(self, Call* call, const Loop* loop) noexcept nogil:
        cdef int output, slot, count = loop.program.n_operands
        cdef const Operand* operand
        for slot in range(count):
            operand = &self.operands[self.parts.operands[slot]]
            if not (operand.is_sole_reader and operand.input < 64):
                continue
            if loop.accesses[slot].kind != DENSE or call.inputs[operand.input].size != loop.size:
                continue
            for output in range(call.n_outputs):
                if (
                    self.parts.is_reusable[output * count + slot]
                    and self.itemsizes[output] == loop.accesses[slot].itemsize
                ):
                    call.results[output].may_overwrite |= <uint64_t>1 << operand.input

    cdef inline int64_t count_strips(self, int64_t size) noexcept nogil:
        return (size + self.runner.strip - 1) // self.runner.strip

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Bound* bound = <const Bound*>call.state
        cdef const Loop* loop
        cdef Span mine
        cdef int position
        for position in range(bound.count):
            loop = &bound.loops[position]
            mine = Span(0, loop.size)
            if call.tasks[0] > 1:
                mine = span_of(self.count_strips(loop.size), task.index, call.tasks[0])
                mine.start *= self.runner.strip
                mine.stop = min(mine.stop * self.runner.strip, loop.size)
            if mine.start < mine.stop:
                self.list_tensors(call, &bound.parts[position], <Slot*>task.scratch)
                if self.runner.run(loop, task.scratch, mine.start, mine.stop):
                    return DECLINE
        return OK

    cdef void list_tensors(self, const Call* call, const Part* part, Slot* slots) noexcept nogil:
        cdef int i
        for i in range(part.code.n_operands):
            slots[i].base = self.source(call, part.operands[i]).data
        slots += part.code.n_operands
        for i in range(part.code.n_outputs):
            slots[i].base = call.outputs[part.first_output + i].data
            slots[i].step = self.itemsizes[part.first_output + i]


cdef Value* encode_constant(Blocks blocks, array) except NULL:
    cdef Value* value = <Value*>blocks.zeros(sizeof(Value))
    array = np.require(array, requirements="CA")
    blocks.held.append(array)
    value.data = <char*><size_t>array.__array_interface__["data"][0]
    value.size, value.itemsize, value.rank = array.size, array.itemsize, array.ndim
    for axis, size in enumerate(array.shape):
        value.dims[axis] = size
    return value


cdef Window* encode_window(Blocks blocks, window) except NULL:
    cdef Window* encoded = <Window*>blocks.zeros(sizeof(Window))
    cdef bytes fill = window.fill
    if fill:
        memcpy(&encoded.fill, <const char*>fill, len(fill))
    encoded.wraps = window.wraps
    encoded.source_rank, encoded.rank = len(window.source_dims), len(window.axes)
    for position, size in enumerate(window.source_dims):
        encoded.source_dims[position] = ANY_SIZE if size is None else size
        encoded.origin[position] = window.origin[position]
    for position, axis in enumerate(window.axes):
        encoded.sources[position], encoded.steps[position] = axis.source, axis.step
        encoded.sizes[position] = ANY_SIZE if axis.size is None else axis.size
        encoded.low[position], encoded.high[position] = axis.low, axis.high or 0
    return encoded


cdef bint broadcast(Broadcast shape, const Access* layouts, Result* result) noexcept nogil:
    cdef const Access* layout
    cdef int64_t* dims
    cdef int member, axis
    result.rank = 0
    for member in range(shape.count):
        result.rank = max(result.rank, layouts[shape.operands[member]].rank)
    for axis in range(result.rank):
        result.dims[axis] = 1
    for member in range(shape.count):
        layout = &layouts[shape.operands[member]]
        dims = &result.dims[result.rank - layout.rank]
        for axis in range(layout.rank):
            if dims[axis] == 1:
                dims[axis] = layout.dims[axis]
            elif layout.dims[axis] not in (1, dims[axis]):
                return False
    return checked_size(result.rank, result.dims) >= 0


# Whether the shapes pass `check`. A vector that it turns gets trailing axes of size 1.
cdef bint holds(const Check* check, Access* layouts) noexcept nogil:
    cdef Result shape, other
    if not (broadcast(check.shape, layouts, &shape) and broadcast(check.other, layouts, &other)):
        return False
    if check.rule != CHANNELS:
        if shape.rank == other.rank and same_dims(shape.dims, other.dims, shape.rank):
            return True
        if check.rule != CONDITION or shape.rank == 0:
            return check.rule != SAME and shape.rank == 0
    elif checked_size(other.rank, other.dims) == 0:
        return False  # an empty batch norm has statistics of NaN
    if shape.rank != 1 or not check.least_rank <= other.rank <= check.most_rank:
        return False
    cdef int axis = check.axis + other.rank if check.axis < 0 else check.axis
    cdef Access* vector = &layouts[check.shape.operands[0]]
    while vector.rank < other.rank - axis:
        set_axis(vector, vector.rank, 1, 0, 0, 1)
        vector.rank += 1
    return shape.dims[0] == other.dims[axis]


cdef bint differ_by_leading_ones(const Result* a, const Result* b) noexcept nogil:
    cdef int rank = min(a.rank, b.rank)
    return (
        checked_size(a.rank, a.dims) == checked_size(b.rank, b.dims)
        and same_dims(&a.dims[a.rank - rank], &b.dims[b.rank - rank], rank)
    )
