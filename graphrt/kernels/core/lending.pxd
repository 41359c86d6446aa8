# An arena's buffers are counted and freed by one thread. While others may read them, they are lent:
# counted atomically, and held once more, so that none is freed or overwritten meanwhile.
from graphrt.kernels.core.base cimport Value
from graphrt.kernels.core.memory cimport IN_ARENA, Buffer, free_buffer


cdef enum:
    LENT = -1  # a buffer's kind


# `loans` is the head of a chain.
cdef inline void lend(const Value* value, Buffer** loans) noexcept nogil:
    cdef Buffer* buffer = <Buffer*>value.owner
    if buffer != NULL and buffer.kind == IN_ARENA:
        buffer.kind, buffer.next_free = LENT, loans[0]
        buffer.count += 1
        loans[0] = buffer


cdef inline void take_back(Buffer** loans) noexcept nogil:
    cdef Buffer* buffer
    while loans[0] != NULL:
        buffer = loans[0]
        buffer.kind, loans[0] = IN_ARENA, buffer.next_free
        buffer.count -= 1
        if buffer.count == 0:
            free_buffer(buffer)
