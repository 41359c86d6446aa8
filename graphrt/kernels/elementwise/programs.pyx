"""Elementwise programs, encoded for the interpreter of the active instruction set."""
# simd: accumulator_simd.c (float32 float64), functions_simd.c (float32 float64), elementwise_simd.c, primitives_simd.c

from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from graphrt.kernels.core.base cimport FLOAT32, FLOAT64, simd_level
from graphrt.kernels.core.memory cimport aligned_memory


cdef dict number_opcodes(int dtype):
    cdef const char** names = <const char**>grt_accumulator_for(simd_level(), dtype).opcodes
    cdef dict numbers = {}
    while names[len(numbers)] != NULL:
        numbers.setdefault(names[len(numbers)].decode().lower(), len(numbers))
    return numbers


cdef dict addresses_of(const Primitives* table):
    cdef const NamedPrimitive* entry = table.all
    cdef dict addresses = {}
    while entry.name != NULL:
        addresses[entry.name.decode()] = <size_t>entry.function
        entry += 1
    return addresses


cdef const Runner* runner = grt_elementwise_for(simd_level())
cdef dict opcodes = {FLOAT32: number_opcodes(FLOAT32), FLOAT64: number_opcodes(FLOAT64)}
cdef dict primitives = {
    **addresses_of(grt_primitives_for(simd_level())),
    **addresses_of(grt_functions_for(simd_level(), FLOAT32)),
    **addresses_of(grt_functions_for(simd_level(), FLOAT64)),
}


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
    `dtype` is TensorFlow's number for the accumulator's.
    `reusable` lists, for each output, the operand slots whose memory it may take.
    `constants` are the bytes of one element each. `cost` is in cycles for eight elements.
    """

    def __init__(self, int dtype, steps, operands, reusable, constants, int temporaries, int cost):
        self.blocks = Blocks()
        self.runner = runner
        self.cost = cost
        self.operands = self.blocks.ints(operands)
        self.code.n_operands = len(operands)
        self.code.n_outputs = len(reusable)
        self.code.n_constants = len(constants)
        self.code.n_temporaries = temporaries
        self.code.interpret = grt_accumulator_for(simd_level(), dtype).interpret
        self.code.steps = encode_steps(self.blocks, dtype, steps)
        self.code.constants = spread_constants(self.blocks, constants)
        self.is_reusable = <char*>self.blocks.zeros(len(reusable) * len(operands))
        for output, slots in enumerate(reusable):
            for slot in slots:
                self.is_reusable[output * len(operands) + slot] = True


cdef const Step* encode_steps(Blocks blocks, int dtype, steps) except NULL:
    cdef dict numbers = opcodes[dtype]
    cdef Step* encoded = <Step*>blocks.zeros((len(steps) + 1) * sizeof(Step))
    cdef Step* step = encoded
    for name, out, args in steps:
        step.out.slot = out
        if name in primitives:
            step.opcode = numbers["call_"]
            step.primitive = <Primitive><size_t>primitives[name]
            step.a.slot, step.b.slot, step.c.slot = (args * 3)[:3]  # it may load unused ones
        else:
            kinds = "".join(["s" if isinstance(arg, int) else "n" for arg in args])
            step.opcode = numbers[f"{name}_{kinds}"]
            for position, arg in enumerate(args):
                encode_argument(&step.b if position else &step.a, dtype, arg)
        step += 1
    step.opcode = numbers["end_"]
    return encoded


cdef encode_argument(Argument* argument, int dtype, given):
    if isinstance(given, int):
        argument.slot = given
    elif dtype == FLOAT64:
        argument.float64 = given
    else:
        argument.float32 = given


cdef const char* spread_constants(Blocks blocks, constants) except NULL:
    cdef size_t room = 8 * runner.strip
    cdef char* strips = <char*>blocks.zeros(len(constants) * room)
    cdef size_t position
    cdef bytes strip
    for position, element in enumerate(constants):
        strip = element * runner.strip
        memcpy(strips + position * room, <const char*>strip, len(strip))
    return strips
