# Reads protobuf's wire format, and the Feature messages that Examples and SequenceExamples share.
#
# A reader is the String that is left of a message. Each function gives False rather than read past
# it, and also for the valid but rare spellings that no writer uses, which are left to protobuf.
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from graphrt.kernels.core.strings cimport String, put_bytes


cdef enum:
    # A field's tag: its number times 8, plus its wire type.
    DELIMITED = 2
    FIRST_VARINT = 0x08
    FIRST_FIELD = 0x0A
    FIRST_FIXED32 = 0x0D
    SECOND_FIELD = 0x12
    # The kinds of Feature are the tags of their fields.
    NO_KIND = 0
    BYTES_LIST = 0x0A
    FLOAT_LIST = 0x12
    INT64_LIST = 0x1A


ctypedef struct Feature:
    String values  # the list's message
    int32_t kind
    int32_t count


cdef inline void advance(String* reader, int64_t size) noexcept nogil:
    reader.data += size
    reader.size -= size


cdef inline bint read_varint(String* reader, uint64_t* number, int most_bytes) noexcept nogil:
    cdef int at
    cdef uint64_t byte
    number[0] = 0
    for at in range(min(reader.size, most_bytes)):
        byte = reader.data[at]
        number[0] |= (byte & 0x7F) << 7 * at
        if byte < 0x80:
            advance(reader, at + 1)
            return at < 9 or byte < 2
    return False


# Gives the tag of a delimited field whose number is below 16, or 0 if no such field is next.
cdef inline int read_field(String* reader, String* content) noexcept nogil:
    cdef uint64_t size
    cdef int tag = reader.data[0] if reader.size >= 2 else 0
    if tag & 0x87 != DELIMITED or tag == DELIMITED:
        return 0
    size = reader.data[1]
    if size < 0x80:
        advance(reader, 2)
    else:
        advance(reader, 1)
        if not read_varint(reader, &size, 5) or size >> 31:
            return 0
    if <int64_t>size > reader.size:
        return 0
    content[0] = String(reader.data, size)
    advance(reader, size)
    return tag


# The next entry of a message that is one map from strings to messages.
cdef inline bint read_map_entry(String* reader, String* key, String* value) noexcept nogil:
    cdef String entry, content
    cdef int tag, seen = 0
    if read_field(reader, &entry) != FIRST_FIELD:
        return False
    key[0] = value[0] = String(entry.data, 0)
    while entry.size:
        tag = read_field(&entry, &content)
        if tag not in (FIRST_FIELD, SECOND_FIELD) or seen >> tag & 1:
            return False
        seen |= 1 << tag
        if tag == FIRST_FIELD:
            key[0] = content
        else:
            value[0] = content
    return True


# Gives the number of values in a list of that kind, or -1; and writes them, if there is an `out`.
cdef inline int64_t read_values(String reader, int kind, char* out) noexcept nogil:
    cdef String content
    cdef uint64_t number
    cdef int64_t count = 0
    while reader.size:
        if kind == FLOAT_LIST and reader.data[0] == FIRST_FIXED32 and reader.size > 4:
            content = String(reader.data + 1, 4)
            advance(&reader, 5)
        elif kind == INT64_LIST and reader.data[0] == FIRST_VARINT:
            advance(&reader, 1)
            content = reader
            if not read_varint(&reader, &number, 10):
                return -1
            content.size -= reader.size
        elif read_field(&reader, &content) != FIRST_FIELD:
            return -1
        if kind == BYTES_LIST:
            if out != NULL:
                (<String*>out)[count] = content
            count += 1
        elif kind == FLOAT_LIST:
            if content.size % 4:
                return -1
            if out != NULL:
                put_bytes(<uint8_t*>out + 4 * count, content)
            count += content.size // 4
        else:
            while content.size:
                if not read_varint(&content, &number, 10):
                    return -1
                if out != NULL:
                    (<uint64_t*>out)[count] = number
                count += 1
    return count


cdef inline bint read_feature(String reader, Feature* feature) noexcept nogil:
    feature.values, feature.kind, feature.count = reader, NO_KIND, 0
    if reader.size == 0:
        return True
    feature.kind = read_field(&reader, &feature.values)
    if reader.size or feature.kind not in (BYTES_LIST, FLOAT_LIST, INT64_LIST):
        return False
    feature.count = <int32_t>read_values(feature.values, feature.kind, NULL)
    return feature.count >= 0
