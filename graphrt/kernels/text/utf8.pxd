# Characters in UTF-8.
from libc.stdint cimport int32_t, int64_t, uint8_t


cdef enum:
    INVALID = -1
    LONGEST_CHARACTER = 4


cdef inline bint is_continuation(uint8_t byte) noexcept nogil:
    return byte & 0xC0 == 0x80


cdef inline bint is_character(int32_t code) noexcept nogil:
    return 0 <= code < 0xD800 or 0xE000 <= code <= 0x10FFFF


# The character at `at[0]`, which is below `size` and moves past it. Of an INVALID one, as many
# bytes are passed as could begin a character, and at least one.
cdef inline int32_t read_character(const uint8_t* data, int64_t size, int64_t* at) noexcept nogil:
    cdef int32_t code = data[at[0]]
    at[0] += 1
    if code < 0x80:
        return code
    if not 0xC2 <= code <= 0xF4:
        return INVALID
    cdef int _, rest = 1 + (code >= 0xE0) + (code >= 0xF0)
    # The second byte's range leaves out overlong forms, surrogates and what is past Unicode.
    cdef uint8_t least = 0xA0 if code == 0xE0 else 0x90 if code == 0xF0 else 0x80
    cdef uint8_t most = 0x9F if code == 0xED else 0x8F if code == 0xF4 else 0xBF
    code &= 0x3F >> rest
    for _ in range(rest):
        if at[0] == size or not least <= data[at[0]] <= most:
            return INVALID
        code = code << 6 | data[at[0]] & 0x3F
        least, most = 0x80, 0xBF
        at[0] += 1
    return code


# Gives the end of what it wrote.
cdef inline uint8_t* put_character(uint8_t* out, int32_t code) noexcept nogil:
    if code < 0x80:
        out[0] = code
        return out + 1
    cdef int i, rest = 1 + (code >= 0x800) + (code >= 0x10000)
    out[0] = (0xFF80 >> rest | code >> 6 * rest) & 0xFF
    for i in range(1, rest + 1):
        out[i] = 0x80 | code >> 6 * (rest - i) & 0x3F
    return out + rest + 1
