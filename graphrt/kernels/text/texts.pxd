# What the kernels on strings share: weighing a text, and writing a new one.
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from graphrt.kernels.core.base cimport DECLINE, OK, Call, Value, byte_limit, share_work
from graphrt.kernels.core.memory cimport Buffer, free_buffer
from graphrt.kernels.core.strings cimport (
    String, new_text, put_bytes, strings_of, text_of, total_size,
)


cdef inline String string_in(bytes kept) noexcept:
    return String(<const uint8_t*>kept, len(kept))


cdef inline String part_of(String string, int64_t start, int64_t stop) noexcept nogil:
    return String(string.data + start, stop - start)


cdef inline bint is_space(uint8_t byte) noexcept nogil:
    return byte == 32 or 9 <= byte <= 13


cdef inline String stripped(String string) noexcept nogil:
    cdef int64_t start = 0, stop = string.size
    while start < stop and is_space(string.data[start]):
        start += 1
    while start < stop and is_space(string.data[stop - 1]):
        stop -= 1
    return part_of(string, start, stop)


cdef inline int64_t bytes_in(const Value* strings) noexcept nogil:
    return total_size(strings_of(strings), strings.size)


# For a `bind` that reads the values of input 0, which are strings: `share_work`, given the cycles
# for each of them and for each of their bytes.
cdef inline int weigh_text(Call* call, int64_t each, int64_t each_byte, int64_t most_tasks) noexcept nogil:
    cdef int64_t size = bytes_in(call.inputs[0])
    if size > min(byte_limit(), <int64_t>1 << 50):
        return DECLINE
    share_work(call, each * call.inputs[0].size + each_byte * size, most_tasks)
    return OK


# Writes the strings of an output in order, into a text that grows as it must. Once memory has been
# refused it writes nothing more, so only `finish_writing` needs checking.
ctypedef struct Writer:
    Value* out
    uint8_t* text    # NULL after a refusal
    int64_t room
    int64_t used
    int64_t ended    # the bytes in the strings that are whole
    int64_t count    # of those


cdef inline Writer start_writing(Value* out, int64_t room) noexcept nogil:
    cdef uint8_t* text = new_text(out, room)
    return Writer(out, text, room if text != NULL else -1, 0, 0, 0)


cdef inline bint grow_text(Writer* writer, int64_t size) noexcept nogil:
    if writer.text == NULL:
        return False
    cdef Buffer* old = text_of(writer.out)
    cdef int64_t room = max(writer.used + size, min(2 * writer.room + 64, byte_limit()))
    writer.text = new_text(writer.out, room)
    writer.room = room if writer.text != NULL else -1
    if writer.text != NULL:
        memcpy(writer.text, old.memory, writer.used)
    free_buffer(old)
    return writer.text != NULL


# Whether `size` bytes may be put at `text + used`.
cdef inline bint has_room(Writer* writer, int64_t size) noexcept nogil:
    return writer.used + size <= writer.room or grow_text(writer, size)


cdef inline void write_bytes(Writer* writer, String string) noexcept nogil:
    if has_room(writer, string.size):
        put_bytes(writer.text + writer.used, string)
        writer.used += string.size


cdef inline void end_string(Writer* writer) noexcept nogil:
    strings_of(writer.out)[writer.count].size = writer.used - writer.ended
    writer.ended = writer.used
    writer.count += 1


cdef inline int finish_writing(Writer* writer) noexcept nogil:
    cdef String* strings = strings_of(writer.out)
    cdef int64_t i, start = 0
    if writer.text == NULL:
        return DECLINE
    for i in range(writer.count):
        strings[i].data = writer.text + start
        start += strings[i].size
    return OK
