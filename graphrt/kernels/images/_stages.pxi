# The Maps that a resampling applies to the pixels that it reads, and to those that it writes.
from graphrt.kernels.elementwise.programs cimport (
    DENSE, MAX_PERIOD, PERIODIC, UNIFORM, Access, Blocks, Loop, Program, Slot,
)


cdef class Stage:
    """`program` reads pixels as operand 0. The others are `constants`, with a value a channel.

    `itemsizes` are those of the pixels and of the result. With `by_plane`, it is applied to one
    channel at a time.
    """

    cdef Program program
    cdef Blocks blocks
    cdef Loop loop
    cdef Slot* slots
    cdef int64_t channels, scratch_bytes  # any number of channels will do if that is 0

    def __init__(self, Program program, itemsizes, constants, bint by_plane):
        cdef int slot, count = program.code.n_operands
        cdef Access* access
        cdef bytes values
        self.program, self.blocks = program, Blocks()
        self.channels = len(constants[0]) if constants else 0
        if self.channels > MAX_PERIOD or any([len(each) != self.channels for each in constants]):
            raise ValueError("the constants must be short vectors of one length")
        self.slots = <Slot*>self.blocks.zeros((count + 1) * sizeof(Slot))
        self.slots[count].step = itemsizes[1]
        self.loop.program = &program.code
        self.loop.accesses = <Access*>self.blocks.zeros((count + 1) * sizeof(Access))
        for slot in range(count):
            access = &self.loop.accesses[slot]
            access.kind, access.itemsize = DENSE, itemsizes[0]
            if program.operands[slot]:
                constant = constants[program.operands[slot] - 1]
                values, access.itemsize = constant.tobytes(), constant.itemsize
                self.slots[slot].base = <char*>self.blocks.zeros(len(values))
                memcpy(self.slots[slot].base, <const char*>values, len(values))
                access.kind, access.rank = UNIFORM if by_plane else PERIODIC, 2
                access.dims[0] = access.high[0] = access.strides[1] = 1
                access.dims[1] = access.high[1] = access.period = self.channels
                self.loop.is_blocked = not by_plane
            self.slots[slot].step = access.itemsize
        self.scratch_bytes = program.runner.scratch_bytes(&self.loop)

    cdef int apply(
        self, char* scratch, const char* source, char* target, int64_t count, int64_t plane
    ) noexcept nogil:
        cdef int slot, operands = self.program.code.n_operands
        cdef Slot* slots = <Slot*>memcpy(scratch, self.slots, (operands + 1) * sizeof(Slot))
        for slot in range(operands):
            if slots[slot].base == NULL:
                slots[slot].base = <char*>source
            else:
                slots[slot].base += plane * slots[slot].step
        slots[operands].base = target
        return self.program.runner.run(&self.loop, scratch, 0, count)
