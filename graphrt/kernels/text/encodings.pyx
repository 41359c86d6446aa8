# cython: infer_types=True
"""Kernels that turn strings into numbers or code points, and back."""

from libc.math cimport INFINITY, NAN, fabs, rint, signbit
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport strtod, strtof
from libc.string cimport memcpy, strspn
from posix.strings cimport strncasecmp

from graphrt.kernels.core.base cimport (
    BOOL, DECLINE, FLOAT32, FLOAT64, MAX_RANK, OK, Call, Kernel, Task, Value, byte_limit, must_stop,
    set_result, share_work, span_of, watch_of,
)
from graphrt.kernels.core.checks cimport insert_dim, put_int, set_checked_result
from graphrt.kernels.core.resizing cimport resize_output
from graphrt.kernels.core.strings cimport String, are_equal, holds_strings, put_bytes, strings_of
from graphrt.kernels.sparse.splits cimport can_hold, take_splits
from graphrt.kernels.text.texts cimport (
    Writer, end_string, finish_writing, has_room, part_of, start_writing, string_in, stripped,
    weigh_text, write_bytes,
)
from graphrt.kernels.text.utf8 cimport (
    INVALID, LONGEST_CHARACTER, is_character, put_character, read_character,
)


cdef extern from * nogil:
    bint product_overflows "__builtin_mul_overflow"(uint64_t a, uint64_t b, uint64_t* product)
    bint sum_overflows "__builtin_add_overflow"(uint64_t a, uint64_t b, uint64_t* total)


cdef enum:
    LONGEST_NUMERAL = 1024
    LAST_CONTROL = 0x1F
    LAST_EXACT_POWER = 22  # of ten, in a double
    MOST_EXACT_PLACES = 12  # by which a float32 can be shifted in a double

cdef double[LAST_EXACT_POWER + 1] POWERS = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16,
    1e17, 1e18, 1e19, 1e20, 1e21, 1e22,
]


# An element of any integer dtype. One that is signed is extended.
cdef inline uint64_t integer_at(const Value* x, int64_t i, bint is_signed) noexcept nogil:
    cdef uint64_t bits = (<const uint8_t*>x.data)[i]
    if x.itemsize == 8:
        return (<const uint64_t*>x.data)[i]
    if x.itemsize > 1:
        bits = (<const uint32_t*>x.data)[i] if x.itemsize == 4 else (<const uint16_t*>x.data)[i]
    cdef uint64_t sign = <uint64_t>is_signed << 8 * x.itemsize - 1
    return (bits ^ sign) - sign


# Written backwards from `end`, with a point before the last `places` digits.
cdef inline String decimal(uint8_t* end, uint64_t magnitude, int places, bint is_negative) noexcept nogil:
    cdef uint8_t* at = end
    cdef int count = 0
    while magnitude or count <= places:
        if places and count == places:
            at -= 1
            at[0] = ord(".")
        at -= 1
        at[0], magnitude, count = ord("0") + magnitude % 10, magnitude // 10, count + 1
    if is_negative:
        at -= 1
        at[0] = ord("-")
    return String(at, end - at)


cdef class AsString(Kernel):
    """Of bools, integers, float32 or float64. `form` is printf's. If that asks for no more than a
    number of decimal `places`, they are given too; else they are -1.
    """

    cdef bytes kept
    cdef const char* form
    cdef int places
    cdef bint is_signed

    def __init__(self, bytes form, places, is_signed):
        self.kept, self.form, self.places, self.is_signed = form, form, places, is_signed

    cdef int bind(self, Call* call) noexcept nogil:
        set_result(call, 0, call.inputs[0].rank, call.inputs[0].dims)
        share_work(call, 256 * call.inputs[0].size, 1)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef char[LONGEST_NUMERAL] numeral
        cdef String text
        x, watch = call.inputs[0], watch_of(call, 0)
        cdef Writer writer = start_writing(call.outputs[0], 8 * x.size)
        for i in range(x.size):
            text = self.spelled(x, i, numeral)
            if not 0 < text.size < LONGEST_NUMERAL or must_stop(watch, 256):
                return DECLINE
            write_bytes(&writer, text)
            end_string(&writer)
        return finish_writing(&writer)

    # Empty if C would not spell it as the reference does: a NaN, or under a locale with a comma.
    cdef inline String spelled(self, const Value* x, int64_t i, char* numeral) noexcept nogil:
        cdef int64_t size
        cdef double real
        if x.dtype == BOOL:
            return String(<const uint8_t*>"true", 4) if x.data[i] else String(<const uint8_t*>"false", 5)
        if x.dtype in (FLOAT32, FLOAT64):
            real = (<const float*>x.data)[i] if x.dtype == FLOAT32 else (<const double*>x.data)[i]
            if x.dtype == FLOAT32 and 0 <= self.places <= MOST_EXACT_PLACES:
                scaled = rint(fabs(real) * POWERS[self.places])
                if scaled < 1e18:
                    return decimal(<uint8_t*>numeral + 32, <uint64_t>scaled, self.places, signbit(real))
            size = snprintf(numeral, LONGEST_NUMERAL, self.form, real)
            return String(<uint8_t*>numeral, size if <int64_t>strspn(numeral, "0123456789.e+- ") == size else 0)
        bits = integer_at(x, i, self.is_signed)
        if self.places:
            size = snprintf(numeral, LONGEST_NUMERAL, self.form, <long long>bits)
            return String(<uint8_t*>numeral, size)
        cdef bint is_negative = self.is_signed and <int64_t>bits < 0
        return decimal(<uint8_t*>numeral + 32, 0 - bits if is_negative else bits, 0, is_negative)


cdef inline bint is_digit(uint8_t byte) noexcept nogil:
    return <uint8_t>(byte - ord("0")) < 10


# Whether it is negative.
cdef inline bint take_sign(String* text) noexcept nogil:
    cdef uint8_t first = text.data[0] if text.size else 0
    if first == ord("-") or first == ord("+"):
        text[0] = part_of(text[0], 1, text.size)
    return first == ord("-")


cdef inline bint read_digits(String text, uint64_t* number) noexcept nogil:
    number[0] = 0
    for at in range(text.size):
        if not is_digit(text.data[at]) or product_overflows(number[0], 10, number):
            return False
        if sum_overflows(number[0], text.data[at] - ord("0"), number):
            return False
    return text.size > 0


cdef inline bint is_word(String text, const char* word, int64_t size) noexcept nogil:
    return text.size == size and strncasecmp(<const char*>text.data, word, size) == 0


cdef inline void put_real(Value* out, int64_t i, double number) noexcept nogil:
    if out.dtype == FLOAT32:
        (<float*>out.data)[i] = <float>number
    else:
        (<double*>out.data)[i] = number


cdef bint read_real(String text, Value* out, int64_t i) noexcept nogil:
    cdef char[LONGEST_NUMERAL + 32] numeral  # without the point, whose spelling is the locale's
    cdef int64_t at = 0, count = 0, point = -1
    cdef uint64_t whole, power = 0, bits
    cdef double number, sign = -1 if take_sign(&text) else 1
    if is_word(text, "nan", 3) or is_word(text, "inf", 3) or is_word(text, "infinity", 8):
        put_real(out, i, NAN if is_word(text, "nan", 3) else sign * INFINITY)
        return True
    while at < text.size and count < LONGEST_NUMERAL:
        if is_digit(text.data[at]):
            count += 1
            numeral[count] = text.data[at]
        elif text.data[at] == ord(".") and point < 0:
            point = count
        else:
            break
        at += 1
    cdef int64_t exponent = 0 if point < 0 else point - count
    if at < text.size:
        rest = part_of(text, at + 1, text.size)
        is_fraction = take_sign(&rest)
        if text.data[at] | 32 != ord("e") or not read_digits(rest, &power) or power >> 30:
            return False
        exponent += -<int64_t>power if is_fraction else <int64_t>power
    if count == 0:
        return False
    # With both factors exact, one operation rounds correctly. To float32 it rounds a second time,
    # which is wrong only from halfway between two.
    if read_digits(String(<uint8_t*>numeral + 1, count), &whole) and whole >> 53 == 0:
        if -LAST_EXACT_POWER <= exponent <= LAST_EXACT_POWER:
            number = whole * POWERS[exponent] if exponent >= 0 else whole / POWERS[-exponent]
            memcpy(&bits, &number, 8)
            if out.dtype == FLOAT64 or bits & 0x1FFFFFFF != 0x10000000:
                put_real(out, i, sign * number)
                return True
    numeral[0] = ord("-") if sign < 0 else ord("+")
    snprintf(numeral + count + 1, 30, "e%lld", <long long>exponent)
    if out.dtype == FLOAT32:
        (<float*>out.data)[i] = strtof(numeral, NULL)
    else:
        (<double*>out.data)[i] = strtod(numeral, NULL)
    return True


cdef bint read_number(String text, Value* out, int64_t i, bint is_signed) noexcept nogil:
    cdef uint64_t number, most = ~<uint64_t>0 >> 64 - 8 * out.itemsize + is_signed
    if text.size > LONGEST_NUMERAL:
        return False
    text = stripped(text)
    if out.dtype in (FLOAT32, FLOAT64):
        return read_real(text, out, i)
    is_negative = take_sign(&text)
    if is_negative > is_signed or not read_digits(text, &number) or number > most + is_negative:
        return False
    number = 0 - number if is_negative else number
    if out.itemsize == 4:
        (<uint32_t*>out.data)[i] = <uint32_t>number
    else:
        (<uint64_t*>out.data)[i] = number
    return True


cdef class ToNumber(Kernel):
    """From decimal numerals to float32, float64, or integers of 32 or 64 bits."""

    cdef bint is_signed

    def __init__(self, is_signed):
        self.is_signed = is_signed

    cdef int bind(self, Call* call) noexcept nogil:
        set_result(call, 0, call.inputs[0].rank, call.inputs[0].dims)
        share_work(call, 64 * call.inputs[0].size, call.inputs[0].size)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        mine = span_of(call.inputs[0].size, task.index, call.tasks[0])
        for i in range(mine.start, mine.stop):
            if not read_number(strings_of(call.inputs[0])[i], call.outputs[0], i, self.is_signed):
                return DECLINE
        return OK


cdef class DecodeRaw(Kernel):
    """To numbers in the machine's byte order."""

    cdef int64_t itemsize

    def __init__(self, itemsize):
        self.reads_values, self.itemsize = 0b1, itemsize

    cdef int bind(self, Call* call) noexcept nogil:
        cdef int64_t[MAX_RANK + 1] dims
        x = call.inputs[0]
        cdef int64_t size = strings_of(x)[0].size if x.size else 0
        for string in strings_of(x)[: x.size]:
            if string.size != size:
                return DECLINE
        insert_dim(x, x.rank, size // self.itemsize, dims)
        if size % self.itemsize or set_checked_result(call, 0, x.rank + 1, dims) != OK:
            return DECLINE
        share_work(call, x.size * (4 + size // 16), x.size)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        mine = span_of(call.inputs[0].size, task.index, call.tasks[0])
        for i in range(mine.start, mine.stop):
            string = strings_of(call.inputs[0])[i]
            put_bytes(<uint8_t*>call.outputs[0].data + i * string.size, string)
        return OK


cdef class Utf8Kernel(Kernel):
    """`errors` is strict, replace or ignore."""

    cdef bint is_strict, drops, refuses_controls
    cdef int32_t replacement

    def __init__(self, errors, replacement, refuses_controls=False):
        self.is_strict, self.drops = errors == "strict", errors == "ignore"
        self.replacement, self.refuses_controls = replacement, refuses_controls


cdef class DecodeUtf8(Utf8Kernel):
    """Outputs: row splits, code points, and perhaps the byte at which each starts."""

    def __cinit__(self):
        self.reads_values = 0b1

    cdef int bind(self, Call* call) noexcept nogil:
        cdef int64_t ends = call.inputs[0].size + 1
        set_result(call, 0, 1, &ends)
        return weigh_text(call, 8, 4, 1)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef int64_t count = self.decode(call, NULL, NULL)
        if count < 0 or not can_hold(call.outputs[0], count):
            return DECLINE
        for index in range(1, call.n_outputs):
            if not resize_output(call, index, 1, &count):
                return DECLINE
        starts = <int64_t*>call.outputs[2].data if call.n_outputs == 3 else NULL
        return OK if self.decode(call, <int32_t*>call.outputs[1].data, starts) >= 0 else DECLINE

    # Gives the number of code points, or -1.
    cdef inline int64_t decode(self, const Call* call, int32_t* codes, int64_t* starts) noexcept nogil:
        cdef int64_t at, count = 0
        cdef int32_t least = LAST_CONTROL + 1 if self.refuses_controls else 0
        watch = watch_of(call, 0)
        put_int(call.outputs[0], 0, 0)
        for row in range(call.inputs[0].size):
            string, at = strings_of(call.inputs[0])[row], 0
            if must_stop(watch, 4 + 2 * string.size):
                return -1
            while at < string.size:
                start = at
                code = read_character(string.data, string.size, &at)
                if code < least:
                    if code == INVALID and self.is_strict:
                        return -1
                    if self.drops:
                        continue
                    code = self.replacement
                if codes != NULL:
                    codes[count] = code
                if starts != NULL:
                    starts[count] = start
                count += 1
            put_int(call.outputs[0], row + 1, count)
        return count


cdef class EncodeUtf8(Utf8Kernel):
    """Inputs: code points and row splits, of which the table has a copy."""

    def __cinit__(self):
        self.reads_values = 0b10

    cdef int bind(self, Call* call) noexcept nogil:
        cdef int64_t rows = call.inputs[1].size - 1
        if call.inputs[0].rank != 1 or not take_splits(call, call.inputs[1], call.inputs[0].size):
            return DECLINE
        set_result(call, 0, 1, &rows)
        call.work = 4 * (rows + call.inputs[0].size)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Writer writer = start_writing(call.outputs[0], call.inputs[0].size + LONGEST_CHARACTER)
        splits, codes = <const int64_t*>call.table, <const int32_t*>call.inputs[0].data
        watch = watch_of(call, 0)
        for row in range(call.outputs[0].size):
            for i in range(splits[row], splits[row + 1]):
                code = codes[i]
                if not is_character(code):
                    if self.is_strict:
                        return DECLINE
                    if self.drops:
                        continue
                    code = self.replacement
                if not has_room(&writer, LONGEST_CHARACTER) or must_stop(watch, 8):
                    return DECLINE
                writer.used = put_character(writer.text + writer.used, code) - writer.text
            end_string(&writer)
        return finish_writing(&writer)


include "_csv.pxi"
