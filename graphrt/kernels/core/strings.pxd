# Tensors of strings. An element is a String, which says where its bytes lie; all zeros is the
# empty one. So a kernel that moves elements of any size moves strings too.
#
# The Strings lie in a buffer of their own, never in a slot or the arena, and are not written again.
# That buffer holds one *text*, in which all the bytes lie: a block of the heap, or the array that
# they came from. Tensors share texts, but no text holds another, so a loop builds no chain of them.
#
# A kernel that makes new bytes puts all of an output's in its `new_text`. Any other output may
# point into the inputs, and the interpreter then calls `hold_text`.
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcmp, memcpy, memmove

from graphrt.kernels.core.base cimport OPAQUE, Value, byte_limit
from graphrt.kernels.core.checks cimport checked_size
from graphrt.kernels.core.memory cimport (
    AS_STRINGS, STRING, Buffer, new_heap_buffer, recount, release,
)


ctypedef struct String:
    const uint8_t* data  # anything, if `size` is 0
    int64_t size


cdef inline String* strings_of(const Value* value) noexcept nogil:
    return <String*>value.data


cdef inline bint holds_strings(const Value* value) noexcept nogil:
    return value.dtype == STRING and value.rank != OPAQUE


cdef inline Buffer* text_of(const Value* value) noexcept nogil:
    return <Buffer*>(<Buffer*>value.owner).source


cdef inline bint are_equal(String a, String b) noexcept nogil:
    return a.size == b.size and (a.size == 0 or memcmp(a.data, b.data, a.size) == 0)


# Copies the bytes to `out`, and gives their end. Words are too short for a call to pay.
cdef inline uint8_t* put_bytes(uint8_t* out, String string) noexcept nogil:
    cdef int64_t size = string.size
    if size > 16:
        memcpy(out, string.data, size)
    elif size >= 8:
        memcpy(out, string.data, 8)
        memcpy(out + size - 8, string.data + size - 8, 8)
    elif size >= 4:
        memcpy(out, string.data, 4)
        memcpy(out + size - 4, string.data + size - 4, 4)
    elif size:
        out[0], out[size >> 1] = string.data[0], string.data[size >> 1]
        out[size - 1] = string.data[size - 1]
    return out + size


# The bytes in all of them, or more than the limit.
cdef inline int64_t total_size(const String* strings, int64_t count) noexcept nogil:
    cdef int64_t i, total = 0, most = byte_limit()
    for i in range(count):
        total += strings[i].size
        if total > most:
            break
    return total


# Make `out` an unfilled tensor of strings, with no text yet. False if there is no memory for it.
cdef inline bint make_strings(Value* out, int rank, const int64_t* dims) noexcept nogil:
    cdef int64_t size = checked_size(rank, dims)
    cdef Buffer* buffer = new_heap_buffer(size * <int64_t>sizeof(String))
    if buffer == NULL:
        return False
    buffer.kind, buffer.source, buffer.mirrors_text = AS_STRINGS, NULL, False
    release(out)
    out.dtype, out.itemsize, out.rank, out.size = STRING, sizeof(String), rank, size
    out.data, out.owner = buffer.memory, buffer
    if rank:
        memmove(out.dims, dims, rank * sizeof(int64_t))
    return True


# Room for the bytes of `out`, which has no text yet. NULL if there is no memory.
cdef inline uint8_t* new_text(Value* out, int64_t size) noexcept nogil:
    cdef Buffer* text = new_heap_buffer(size)
    (<Buffer*>out.owner).source = text
    return <uint8_t*>text.memory if text != NULL else NULL


# Give `out` a text with a copy of the bytes that it points to.
cdef inline bint copy_text(Value* out) noexcept nogil:
    cdef String* strings = strings_of(out)
    cdef uint8_t* end = new_text(out, total_size(strings, out.size))
    cdef int64_t i
    for i in range(out.size if end != NULL else 0):
        end = put_bytes(end, strings[i])
        strings[i].data = end - strings[i].size
    return end != NULL


# Make the bytes of `out`, which lie in those `sources` that are strings, outlast them.
cdef inline bint hold_text(Value* out, Value** sources, int count) noexcept nogil:
    cdef Buffer* held = NULL
    cdef Buffer* text
    cdef int i
    for i in range(count):
        if holds_strings(sources[i]):
            text = text_of(sources[i])
            if text.size and held != NULL and text != held:
                return copy_text(out)
            held = text if text.size else held
    if held == NULL:
        return new_text(out, 0) != NULL
    recount(held, 1)
    (<Buffer*>out.owner).source = held
    return True
