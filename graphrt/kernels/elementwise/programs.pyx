"""Elementwise programs, encoded for the interpreter of the active instruction set."""
# simd: elementwise_simd.c, primitives_simd.c

from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from graphrt.kernels.core.base cimport simd_level
from graphrt.kernels.core.memory cimport aligned_memory

cdef const Interpreter* interpreter = grt_elementwise_for(simd_level())
cdef const NamedPrimitive* primitives = grt_primitives_for(simd_level()).all
cdef dict opcodes = {}
cdef dict primitive_numbers = {}

while interpreter.opcodes[len(opcodes)] != NULL:
    opcodes.setdefault(interpreter.opcodes[len(opcodes)].decode(), len(opcodes))
while primitives[len(primitive_numbers)].name != NULL:
    primitive_numbers.setdefault(
        primitives[len(primitive_numbers)].name.decode(), len(primitive_numbers)
    )


cdef class Block:
    cdef char* memory

    def __dealloc__(self):
        free(self.memory)


cdef class Blocks:
    def __cinit__(self):
        self.held = []

    cdef void* zeros(self, size_t size) except NULL:
        """`size` bytes that start a cache line."""
        cdef Block block = Block()
        block.memory = aligned_memory(size)
        if block.memory == NULL:
            raise MemoryError
        self.held.append(block)
        return memset(block.memory, 0, size)

    cdef int* ints(self, object numbers) except NULL:
        cdef int* copy = <int*>self.zeros(len(numbers) * sizeof(int))
        for position, number in enumerate(numbers):
            copy[position] = number
        return copy


cdef class Program:
    """`steps` are (opcode or primitive, slot written or -1, arguments).

    An argument is a slot's number, or for an opcode it may be a float.
    `reusable` lists, for each output, the operand slots whose memory it may take.
    `constants` are the bytes of one element each. `cost` is in cycles for eight elements.
    """

    def __init__(self, steps, operands, reusable, constants, int temporaries, int cost):
        self.blocks = Blocks()
        self.interpreter = interpreter
        self.cost = cost
        self.operands = self.blocks.ints(operands)
        self.code.n_operands = len(operands)
        self.code.n_outputs = len(reusable)
        self.code.n_constants = len(constants)
        self.code.n_temporaries = temporaries
        self.code.steps = encode_steps(self.blocks, steps)
        self.code.constants = spread_constants(self.blocks, constants)
        self.is_reusable = <char*>self.blocks.zeros(len(reusable) * len(operands))
        for output, slots in enumerate(reusable):
            for slot in slots:
                self.is_reusable[output * len(operands) + slot] = True


cdef const Step* encode_steps(Blocks blocks, steps) except NULL:
    cdef Step* encoded = <Step*>blocks.zeros((len(steps) + 1) * sizeof(Step))
    cdef Step* step = encoded
    for name, out, args in steps:
        step.out.slot = out
        if name in primitive_numbers:
            step.opcode = opcodes["call_"]
            step.primitive = primitives[<int>primitive_numbers[name]].function
            step.a.slot, step.b.slot, step.c.slot = (args * 3)[:3]  # it may load unused ones
        else:
            kinds = "".join(["s" if isinstance(arg, int) else "n" for arg in args])
            step.opcode = opcodes[f"{name}_{kinds}"]
            for position, arg in enumerate(args):
                encode_argument(&step.b if position else &step.a, arg)
        step += 1
    step.opcode = opcodes["end_"]
    return encoded


cdef encode_argument(Argument* argument, given):
    if isinstance(given, int):
        argument.slot = given
    else:
        argument.number = given


cdef const char* spread_constants(Blocks blocks, constants) except NULL:
    cdef size_t room = 8 * interpreter.strip
    cdef char* strips = <char*>blocks.zeros(len(constants) * room)
    cdef size_t position
    cdef bytes strip
    for position, element in enumerate(constants):
        strip = element * interpreter.strip
        memcpy(strips + position * room, <const char*>strip, len(strip))
    return strips
