"""Goes over messages without protobuf: to refuse one that is too large, or to read a plain one."""

cimport cython
from cpython.object cimport PyObject_GenericGetAttr
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

cdef enum:
    VARINT = 0
    FIXED64 = 1
    DELIMITED = 2
    FIXED32 = 5


# The position after the number, or -1 if it does not end before `stop`.
cdef inline int64_t read_varint(
    const unsigned char* data, int64_t at, int64_t stop, uint64_t* value
) noexcept nogil:
    cdef int shift = 0
    value[0] = 0
    while at < stop and shift < 64:
        value[0] |= <uint64_t>(data[at] & 0x7F) << shift
        at += 1
        if data[at - 1] < 0x80:
            return at
        shift += 7
    return -1


# The position after the field at `at`, or -1 if no whole one is there. Its value begins at `start`.
cdef inline int64_t read_field(
    const unsigned char* data, int64_t at, int64_t stop, uint64_t* tag, int64_t* start
) noexcept nogil:
    cdef uint64_t size = 0
    at = start[0] = read_varint(data, at, stop, tag)
    if at < 0 or tag[0] >> 3 == 0:
        return -1
    if tag[0] & 7 == VARINT:
        return read_varint(data, at, stop, &size)
    if tag[0] & 7 == DELIMITED:
        at = start[0] = read_varint(data, at, stop, &size)
    elif tag[0] & 7 == FIXED64 or tag[0] & 7 == FIXED32:
        size = 8 if tag[0] & 7 == FIXED64 else 4
    else:
        return -1
    return at + <int64_t>size if at >= 0 and size <= <uint64_t>(stop - at) else -1


def skip_small_fields(bytes data not None, int64_t large):
    """How many bytes at the start of `data` are whole fields of under `large` bytes each."""
    cdef const unsigned char* first = data
    cdef int64_t at = 0, start = 0, after, stop = len(data)
    cdef uint64_t tag = 0
    while True:
        after = read_field(first, at, stop, &tag, &start)
        if after < 0 or after - start >= large:
            return at
        at = after


cdef int64_t count_within(
    const unsigned char* data, int64_t at, int64_t stop, const unsigned char* route, int steps,
    int64_t most,
) noexcept nogil:
    cdef int64_t count = 0, start = 0
    cdef uint64_t tag = 0
    while count <= most:
        at = read_field(data, at, stop, &tag, &start)
        if at < 0:
            break
        if tag == <uint64_t>(route[0] << 3 | DELIMITED):
            count += 1 if steps == 1 else count_within(data, start, at, route + 1, steps - 1, most)
    return count


def count_messages(bytes data not None, route, int64_t most):
    """How many lie at the end of a `route` of field numbers. Counting stops once past `most`."""
    cdef bytes numbers = bytes(route)
    return count_within(data, 0, len(data), numbers, len(numbers), most) if numbers else 1


cdef inline bint is_in_word(unsigned char letter) noexcept nogil:
    return c'a' <= letter | 32 <= c'z' or c'0' <= letter <= c'9' or letter == c'_'


def measure_text(bytes text not None):
    """The depth of the braces in a text GraphDef or model, and its number of nodes."""
    cdef const unsigned char* data = text
    cdef int64_t at = 0, start, stop = len(text), depth = 0, deepest = 0, nodes = 0
    cdef int64_t listed_at = -1  # the depth of a list written `node: [{...}, {...}]`
    cdef bint follows_node = False
    cdef unsigned char letter
    while at < stop:
        start, letter = at, data[at]
        at += 1
        if is_in_word(letter):
            while at < stop and is_in_word(data[at]):
                at += 1
            follows_node = at - start in (4, 8) and memcmp(data + start, b"node_def", at - start) == 0
        elif letter == c'#':
            while at < stop and data[at] != c'\n':
                at += 1
        elif letter == c'"' or letter == c"'":
            while at < stop and data[at] != letter and data[at] != c'\n':
                at += 2 if data[at] == c'\\' else 1
            at += 1
        elif letter == c'{' or letter == c'<':
            nodes += follows_node or depth == listed_at
            depth, follows_node = depth + 1, False
            deepest = max(deepest, depth)
        elif letter == c'}' or letter == c'>':
            depth = max(depth - 1, 0)
        elif letter == c'[' and follows_node:
            listed_at, follows_node = depth, False
        elif letter == c']' and depth == listed_at:
            listed_at = -1
    return deepest, nodes


include "_plain.pxi"
