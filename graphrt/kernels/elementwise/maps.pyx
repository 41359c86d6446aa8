"""The kernel of elementwise programs: works out shapes, and how each operand is to be read."""
# Layout    Operands are broadcast against each other, each through a window if it has one.
#           Outputs of one shape are written in one pass, and otherwise each in a pass of its own.
# Aliasing  An output may take the memory of an input that is read once, densely, before it.
# Threads   Split by ranges of elements, none of which depends on another. Packs come before that.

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
    DENSE, SHIFTED, STRIDED, UNIFORM, Access, Blocks, Loop, Program, Slot
)

from collections import Counter

import numpy as np

cdef enum:
    SAME, BOUNDS, CONDITION, CHANNELS

cdef dict RULES = {"same": SAME, "bounds": BOUNDS, "condition": CONDITION, "channels": CHANNELS}


@cython.final
cdef class Elementwise(Kernel):
    """`operands` are (an input's position or a constant array, a window or None).

    `checks` and `shapes`, of the outputs, are as in a Map. The first of
    `programs` writes all outputs; if their shapes may differ, one for each output follows it.
    """

    def __init__(self, operands, checks, shapes, itemsizes, programs):
        self.state_bytes = sizeof(Bound)
        self.blocks = Blocks()
        self.itemsizes = self.blocks.ints(itemsizes)
        self.shapes = <Broadcast*>self.blocks.zeros(len(shapes) * sizeof(Broadcast))
        for position, shape in enumerate(shapes):
            self.shapes[position] = encode_shape(self, shape)
        encode_operands(self, operands)
        encode_checks(self, checks)
        encode_programs(self, programs)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef size_t size = (self.n_operands + self.n_accesses) * sizeof(Access)
        size += self.n_parts * sizeof(Loop) + self.n_operands * sizeof(Pack)
        cdef Access* layouts = <Access*>reserve_table(call, size)
        if layouts == NULL or not find_shapes(self, call, layouts):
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
        bound.packs, bound.n_packs = <Pack*>(bound.loops + self.n_parts), 0
        for position in range(bound.count):
            loop = &bound.loops[position]
            if not bind_loop(self, call, &bound.parts[position], layouts, accesses, loop):
                return DECLINE
            accesses += loop.program.n_operands
            work += loop.size * bound.parts[position].cost // 8
            largest = max(largest, loop.size)
            call.scratch_bytes = max(call.scratch_bytes, self.runner.scratch_bytes(loop))
        if are_alike and largest and not bound.loops.follows_rows:
            offer_inputs(self, call, bound.loops)
        share_work(call, work, count_strips(self, largest))
        pack_first(call, bound)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Bound* bound = <const Bound*>call.state
        cdef int64_t tasks = call.tasks[task.phase]
        cdef const Loop* loop
        cdef const Part* part
        cdef Slot* outputs
        cdef Span mine
        cdef int position, i
        if task.phase < call.phases - 1:
            self.pack(call, bound, task.index)
            return OK
        for position in range(bound.count):
            loop, part = &bound.loops[position], &bound.parts[position]
            mine = Span(0, loop.size)
            if tasks > 1:
                mine = span_of(count_strips(self, loop.size), task.index, tasks)
                mine.start *= self.runner.strip
                mine.stop = min(mine.stop * self.runner.strip, loop.size)
            if mine.start >= mine.stop:
                continue
            outputs = list_operands(self, call, bound, part, <Slot*>task.scratch)
            for i in range(part.code.n_outputs):
                outputs[i].base = call.outputs[part.first_output + i].data
                outputs[i].step = self.itemsizes[part.first_output + i]
            if self.runner.run(loop, task.scratch, mine.start, mine.stop):
                return DECLINE
        return OK

    cdef void pack(self, const Call* call, const Bound* bound, int64_t index) noexcept nogil:
        cdef const Pack* pack = &bound.packs[index]
        cdef const char* data = source_of(self, call, bound.parts.operands[pack.slot]).data
        self.runner.pack(call.shared + pack.offset, data, &pack.access, pack.size)

    cdef int compute(
        self, const Call* call, const Bound* bound, char* scratch, char* out, int64_t start,
        int64_t count,
    ) noexcept nogil:
        cdef Slot* output = list_operands(self, call, bound, bound.parts, <Slot*>scratch)
        output.step = self.itemsizes[0]
        output.base = <char*>(<size_t>out - <size_t>(start * output.step))
        return DECLINE if self.runner.run(bound.loops, scratch, start, start + count) else OK


cdef Broadcast encode_shape(Elementwise self, shape) except *:
    return Broadcast(len(shape), self.blocks.ints(shape))


cdef encode_operands(Elementwise self, operands):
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


cdef encode_checks(Elementwise self, checks):
    cdef Check* encoded = <Check*>self.blocks.zeros(len(checks) * sizeof(Check))
    self.checks, self.n_checks = encoded, len(checks)
    for check in checks:
        encoded.rule, encoded.axis = RULES[check.rule], check.axis
        encoded.least_rank, encoded.most_rank = check.ranks
        encoded.shape = encode_shape(self, check.shape)
        encoded.other = encode_shape(self, check.other)
        encoded += 1


cdef encode_programs(Elementwise self, programs):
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


cdef inline const Value* source_of(Elementwise self, const Call* call, int number) noexcept nogil:
    cdef const Operand* operand = &self.operands[number]
    return operand.constant if operand.input < 0 else call.inputs[operand.input]


cdef bint find_shapes(Elementwise self, Call* call, Access* layouts) noexcept nogil:
    cdef int i
    for i in range(self.n_operands):
        if not lay_out(source_of(self, call, i), self.operands[i].window, &layouts[i]):
            return False
    for i in range(self.n_checks):
        if not holds(&self.checks[i], layouts):
            return False
    for i in range(call.n_outputs):
        if not broadcast(self.shapes[i], layouts, &call.results[i]):
            return False
    return True


cdef bint bind_loop(
    Elementwise self, Call* call, const Part* part, const Access* layouts, Access* accesses,
    Loop* loop,
) noexcept nogil:
    cdef const Result* shape = &call.results[part.first_output]
    cdef const Access* layout
    cdef int slot
    loop[0] = Loop(part.code, accesses, checked_size(shape.rank, shape.dims), False, False)
    for slot in range(part.code.n_operands if loop.size else 0):
        layout = &layouts[part.operands[slot]]
        plan_access(layout, shape, loop.size, &accesses[slot])
        if accesses[slot].wraps and accesses[slot].kind != SHIFTED:
            return False
        consider_packing(call, layout, shape, loop.size, &accesses[slot], slot)
        loop.is_blocked |= accesses[slot].kind not in (DENSE, UNIFORM)
    if loop.is_blocked:
        loop.follows_rows = should_follow_rows(
            accesses, part.code.n_operands, self.runner.strip
        )
    return True


cdef void offer_inputs(Elementwise self, Call* call, const Loop* loop) noexcept nogil:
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


cdef inline int64_t count_strips(Elementwise self, int64_t size) noexcept nogil:
    return (size + self.runner.strip - 1) // self.runner.strip


# Returns the slots that follow, which are the outputs'.
cdef Slot* list_operands(
    Elementwise self, const Call* call, const Bound* bound, const Part* part, Slot* slots
) noexcept nogil:
    cdef int i
    for i in range(part.code.n_operands):
        slots[i].base = source_of(self, call, part.operands[i]).data
    for i in range(bound.n_packs):
        slots[bound.packs[i].slot].base = call.shared + bound.packs[i].offset
    return slots + part.code.n_operands


# If an operand is read with a stride, and over and over, have it read from a dense copy.
cdef void consider_packing(
    Call* call, const Access* layout, const Result* shape, int64_t size, Access* access, int slot
) noexcept nogil:
    cdef Bound* bound = <Bound*>call.state
    cdef Pack* pack = &bound.packs[bound.n_packs]
    cdef Value packed
    cdef Result own
    cdef Access dense
    if access.kind != STRIDED or access.strides[access.rank - 1] in (0, 1) or bound.count > 1:
        return
    packed.size = checked_size(layout.rank, layout.dims)
    if 4 * packed.size > size:
        return
    packed.rank = own.rank = layout.rank
    packed.itemsize = layout.itemsize
    memcpy(packed.dims, layout.dims, sizeof(packed.dims))
    memcpy(own.dims, layout.dims, sizeof(own.dims))
    plan_access(layout, &own, packed.size, &pack.access)
    pack.size, pack.offset, pack.slot = packed.size, call.shared_bytes, slot
    call.shared_bytes += (packed.size * packed.itemsize + 127) // 64 * 64
    bound.n_packs += 1
    lay_out(&packed, NULL, &dense)
    plan_access(&dense, shape, size, access)


cdef Value* encode_constant(Blocks blocks, array) except NULL:
    cdef Value* value = <Value*>blocks.zeros(sizeof(Value))
    array = np.require(array, requirements=["C", "A"])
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
