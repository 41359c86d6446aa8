# cython: infer_types=True
"""Kernels that measure, edit, compare, join and hash strings. See core/strings.pxd."""

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.stdio cimport snprintf
from libc.string cimport memset

from graphrt.kernels.core.base cimport (
    DECLINE, MAX_RANK, OK, WATCH_CYCLES, Call, Kernel, Task, Value, byte_limit, int_at, must_stop,
    set_result, share_work, span_of, watch_of,
)
from graphrt.kernels.core.checks cimport (
    SIZE_LIMIT, checked_axis, checked_product, checked_size, put_int, same_dims, set_checked_result,
    size_of,
)
from graphrt.kernels.core.resizing cimport resize_output
from graphrt.kernels.core.strings cimport String, are_equal, holds_strings, strings_of
from graphrt.kernels.sparse.splits cimport can_hold, copy_splits
from graphrt.kernels.text.hashes cimport Pair, chain_hash, farm_hash, murmur_hash, sip_hash
from graphrt.kernels.text.texts cimport (
    Writer, bytes_in, end_string, finish_writing, has_room, part_of, start_writing, string_in,
    stripped, weigh_text, write_bytes,
)
from graphrt.kernels.text.utf8 cimport (
    INVALID, LONGEST_CHARACTER, is_continuation, put_character, read_character,
)


cdef extern from "Python.h" nogil:
    # These only read constant tables.
    int32_t to_lower "Py_UNICODE_TOLOWER"(int32_t code)
    int32_t to_upper "Py_UNICODE_TOUPPER"(int32_t code)


def text_size(strings):
    """The bytes in all elements. Many may share one string, so this can far exceed the memory."""
    cdef double total = 0  # which cannot overflow, and is exact below 8 PiB
    for string in strings.ravel().tolist():
        total += len(<bytes?>string)
    return int(total)


cdef class EachString(Kernel):
    """One result for each string of the one input. Tasks share the strings."""

    def __cinit__(self):
        self.reads_values = 0b1

    cdef int bind(self, Call* call) noexcept nogil:
        set_result(call, 0, call.inputs[0].rank, call.inputs[0].dims)
        return weigh_text(call, 16, 1, call.inputs[0].size)


cdef class Length(EachString):
    cdef bint in_characters

    def __init__(self, in_characters):
        self.in_characters = in_characters

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        mine = span_of(call.inputs[0].size, task.index, call.tasks[0])
        for i in range(mine.start, mine.stop):
            string = strings_of(call.inputs[0])[i]
            size = string.size
            for at in range(string.size if self.in_characters else 0):
                size -= is_continuation(string.data[at])
            if size > INT32_MAX:
                return DECLINE
            (<int32_t*>call.outputs[0].data)[i] = <int32_t>size
        return OK


cdef class Strip(EachString):
    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        mine = span_of(call.inputs[0].size, task.index, call.tasks[0])
        for i in range(mine.start, mine.stop):
            strings_of(call.outputs[0])[i] = stripped(strings_of(call.inputs[0])[i])
        return OK


cdef class Blank(EachString):
    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        mine = span_of(call.inputs[0].size, task.index, call.tasks[0])
        memset(strings_of(call.outputs[0]) + mine.start, 0, (mine.stop - mine.start) * sizeof(String))
        return OK


cdef enum Method:
    FARM
    MURMUR
    SIP


@cython.final
cdef class HashBuckets(EachString):
    """`method` is farm, murmur or sip, which takes the key. With 0 buckets, hashes stay whole."""

    cdef uint64_t buckets
    cdef Method method
    cdef Pair key

    def __init__(self, uint64_t buckets, method, uint64_t key0=0, uint64_t key1=0):
        self.buckets, self.key = buckets, Pair(key0, key1)
        self.method = FARM if method == "farm" else MURMUR if method == "murmur" else SIP

    def of(self, list strings):
        """The bucket of each, as the bytes of int64s. For the references, which have no hashes."""
        cdef bytearray result = bytearray(8 * len(strings))
        cdef Py_ssize_t i
        for i in range(len(strings)):
            (<int64_t*><char*>result)[i] = self.bucket(string_in(strings[i]))
        return result

    cdef uint64_t hashed(self, String string) noexcept nogil:
        if self.method == FARM:
            return farm_hash(string.data, string.size)
        if self.method == MURMUR:
            return murmur_hash(string.data, string.size)
        return sip_hash(string.data if string.size else <const uint8_t*>"", string.size, self.key)

    cdef inline int64_t bucket(self, String string) noexcept nogil:
        return self.hashed(string) % self.buckets if self.buckets else self.hashed(string)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        mine = span_of(call.inputs[0].size, task.index, call.tasks[0])
        for i in range(mine.start, mine.stop):
            (<int64_t*>call.outputs[0].data)[i] = self.bucket(strings_of(call.inputs[0])[i])
        return OK


# Whether the other case may be several characters, or depend on the neighbours.
cdef inline bint is_special(int32_t code, bint is_upper) noexcept nogil:
    if not is_upper:
        return code in (0x130, 0x3A3)
    if code in (0xDF, 0x149, 0x1F0, 0x390, 0x3B0, 0x587):
        return True
    return 0x1E96 <= code <= 0x1E9A or 0x1F50 <= code <= 0x1FFC or 0xFB00 <= code <= 0xFB17


cdef class ChangeCase(EachString):
    cdef bint is_upper, is_utf8

    def __init__(self, is_upper, is_utf8):
        self.is_upper, self.is_utf8 = is_upper, is_utf8

    cdef int bind(self, Call* call) noexcept nogil:
        set_result(call, 0, call.inputs[0].rank, call.inputs[0].dims)
        return weigh_text(call, 16, 1, 1)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Writer writer = start_writing(call.outputs[0], bytes_in(call.inputs[0]))
        cdef uint8_t byte, seen, first = ord("a") if self.is_upper else ord("A")
        cdef uint8_t* out
        watch = watch_of(call, 0)
        for string in strings_of(call.inputs[0])[: call.inputs[0].size]:
            if not has_room(&writer, string.size) or must_stop(watch, 16 + string.size):
                return DECLINE
            out, seen = writer.text + writer.used, 0
            for at in range(string.size):
                byte = string.data[at]
                out[at] = byte ^ (32 if <uint8_t>(byte - first) < 26 else 0)
                seen |= byte
            if seen < 0x80 or not self.is_utf8:
                writer.used += string.size
            elif not self.write_characters(&writer, string):
                return DECLINE
            end_string(&writer)
        return finish_writing(&writer)

    cdef bint write_characters(self, Writer* writer, String string) noexcept nogil:
        cdef int64_t at = 0
        while at < string.size:
            code = read_character(string.data, string.size, &at)
            if is_special(code, self.is_upper) or not has_room(writer, LONGEST_CHARACTER):
                return False
            code = 0xFFFD if code == INVALID else to_upper(code) if self.is_upper else to_lower(code)
            writer.used = put_character(writer.text + writer.used, code) - writer.text
        return True


# Give the output the shape to which all inputs broadcast, and one task.
cdef int broadcast_result(Call* call, int64_t cycles_each) noexcept nogil:
    cdef int64_t[MAX_RANK] dims = [1, 1, 1, 1, 1, 1, 1, 1]
    cdef int rank = 0
    cdef Value* x
    for x in call.inputs[: call.n_inputs]:
        rank = max(rank, x.rank)
        for axis in range(x.rank):
            size = &dims[MAX_RANK - x.rank + axis]
            if 1 != size[0] != x.dims[axis] != 1:
                return DECLINE
            size[0] = x.dims[axis] if size[0] == 1 else size[0]
    call.work = cycles_each * checked_size(MAX_RANK, dims)
    return set_checked_result(call, 0, rank, dims + MAX_RANK - rank)


# The element of `x` that broadcasts to element `position` of `out`.
cdef inline int64_t source_of(const Value* x, const Value* out, int64_t position) noexcept nogil:
    if x.size == out.size or x.size == 1:
        return position if x.size > 1 else 0
    cdef int64_t place = 0, step = 1
    for back in range(1, x.rank + 1):
        if x.dims[x.rank - back] > 1:
            place += position % out.dims[out.rank - back] * step
        position //= out.dims[out.rank - back]
        step *= x.dims[x.rank - back]
    return place


cdef inline String string_for(const Call* call, int input, int64_t position) noexcept nogil:
    return strings_of(call.inputs[input])[source_of(call.inputs[input], call.outputs[0], position)]


cdef inline bint have_one_shape(const Value* a, const Value* b) noexcept nogil:
    return a.rank == b.rank and same_dims(a.dims, b.dims, a.rank)


cdef class Equal(Kernel):
    cdef bint if_equal

    def __init__(self, if_equal):
        self.if_equal = if_equal

    cdef int bind(self, Call* call) noexcept nogil:
        return broadcast_result(call, 8)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        watch = watch_of(call, 0)
        for i in range(call.outputs[0].size):
            x = string_for(call, 0, i)
            if must_stop(watch, 8 + x.size // 8):
                return DECLINE
            call.outputs[0].data[i] = are_equal(x, string_for(call, 1, i)) == self.if_equal
        return OK


cdef class Select(Kernel):
    """Unless it `broadcasts`, the condition is a scalar, one for each row, or one for each string."""

    cdef bint broadcasts

    def __init__(self, broadcasts):
        self.broadcasts = broadcasts

    cdef int bind(self, Call* call) noexcept nogil:
        condition, x = call.inputs[0], call.inputs[1]
        if self.broadcasts:
            return broadcast_result(call, 4)
        if condition.rank not in (0, min(1, x.rank), x.rank) or not have_one_shape(x, call.inputs[2]):
            return DECLINE
        set_result(call, 0, x.rank, x.dims)
        return OK if same_dims(condition.dims, x.dims, condition.rank) else DECLINE

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        condition, out = call.inputs[0], call.outputs[0]
        width = out.size // max(condition.size, 1)
        for i in range(out.size):
            holds = condition.data[source_of(condition, out, i) if self.broadcasts else i // width]
            strings_of(out)[i] = string_for(call, 1 if holds else 2, i)
        return OK


# Where the character lies that is `count` after the one at `at`, or the end.
cdef inline int64_t skip_characters(String string, int64_t at, int64_t count) noexcept nogil:
    while count > 0 and at < string.size:
        at += 1
        count -= at == string.size or not is_continuation(string.data[at])
    return at


cdef class Substr(Kernel):
    cdef bint in_characters

    def __init__(self, in_characters):
        self.in_characters = in_characters

    cdef int bind(self, Call* call) noexcept nogil:
        is_paired = have_one_shape(call.inputs[1], call.inputs[2])
        return broadcast_result(call, 64) if is_paired else DECLINE

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        out, watch = call.outputs[0], watch_of(call, 0)
        for i in range(out.size):
            string, place = string_for(call, 0, i), source_of(call.inputs[1], out, i)
            start, length = int_at(call.inputs[1], place), int_at(call.inputs[2], place)
            size = string.size
            for at in range(1, string.size if self.in_characters else 0):
                size -= is_continuation(string.data[at])
            if not -size <= start <= size or must_stop(watch, 16 + size):
                return DECLINE
            start += size if start < 0 else 0
            if self.in_characters:
                start = skip_characters(string, 0, start)
                stop = skip_characters(string, start, length)
            else:
                stop = start + length if 0 <= length < size - start else size
            strings_of(out)[i] = part_of(string, start, stop)
        return OK


cdef class Joining(Kernel):
    cdef bytes kept
    cdef String separator
    cdef bint option

    def __init__(self, bytes separator, option):
        self.kept, self.separator, self.option = separator, string_in(separator), option


cdef class Join(Joining):
    """With `option` the inputs broadcast; without, only scalars do."""

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Value* x
        if broadcast_result(call, 32 * call.n_inputs) != OK:
            return DECLINE
        result = call.results
        for x in call.inputs[: 0 if self.option else call.n_inputs]:
            if x.rank and not (x.rank == result.rank and same_dims(x.dims, result.dims, x.rank)):
                return DECLINE
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        out, watch = call.outputs[0], watch_of(call, 0)
        cdef double size = <double>self.separator.size * (call.n_inputs - 1) * out.size
        for k in range(call.n_inputs):
            size += <double>bytes_in(call.inputs[k]) * (out.size // max(call.inputs[k].size, 1))
        if size > byte_limit():
            return DECLINE
        cdef Writer writer = start_writing(out, <int64_t>size)
        for i in range(out.size):
            for k in range(call.n_inputs):
                if k:
                    write_bytes(&writer, self.separator)
                write_bytes(&writer, string_for(call, k, i))
            if must_stop(watch, 32 * call.n_inputs + (writer.used - writer.ended) // 8):
                return DECLINE
            end_string(&writer)
        return finish_writing(&writer)


# Some of a tensor's axes. The first varies fastest.
ctypedef struct Axes:
    int count
    int64_t dims[MAX_RANK]
    int64_t steps[MAX_RANK]


cdef inline void add_axis(Axes* axes, const Value* x, int axis) noexcept nogil:
    axes.dims[axes.count], axes.steps[axes.count] = x.dims[axis], size_of(x.dims, axis + 1, x.rank)
    axes.count += 1


cdef inline int64_t offset_along(const Axes* axes, int64_t position) noexcept nogil:
    cdef int64_t offset = 0
    for axis in range(axes.count - 1):
        offset += position % axes.dims[axis] * axes.steps[axis]
        position //= axes.dims[axis]
    return offset + position * axes.steps[axes.count - 1] if axes.count else 0


cdef class ReduceJoin(Joining):
    """With `option` the joined axes stay. The state has those axes, then the others."""

    def __cinit__(self):
        self.reads_values, self.state_bytes = 0b10, 2 * sizeof(Axes)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Axes* joined = <Axes*>call.state
        cdef Axes* kept = joined + 1
        cdef int64_t[MAX_RANK] dims
        cdef int axis, rank = 0, listed = 0
        x = call.inputs[0]
        if call.inputs[1].rank > 1:
            return DECLINE
        joined.count = kept.count = 0
        for position in range(call.inputs[1].size):
            axis = checked_axis(int_at(call.inputs[1], position), x.rank)
            if axis < 0 or listed >> axis & 1:
                return DECLINE
            listed |= 1 << axis
            add_axis(joined, x, axis)
        for axis in range(x.rank):
            if not listed >> (x.rank - 1 - axis) & 1:
                add_axis(kept, x, x.rank - 1 - axis)
            dims[rank] = 1 if listed >> axis & 1 else x.dims[axis]
            rank += self.option or not listed >> axis & 1
        set_result(call, 0, rank, dims)
        share_work(call, 32 * x.size, 1)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef const Axes* joined = <const Axes*>call.state
        x, out, watch = call.inputs[0], call.outputs[0], watch_of(call, 0)
        cdef double size = bytes_in(x) + <double>self.separator.size * max(x.size - out.size, 0)
        if size > byte_limit():
            return DECLINE
        cdef Writer writer = start_writing(out, <int64_t>size)
        count = size_of(joined.dims, 0, joined.count)
        for i in range(out.size):
            first = strings_of(x) + offset_along(joined + 1, i)
            for k in range(count):
                if k:
                    write_bytes(&writer, self.separator)
                write_bytes(&writer, first[offset_along(joined, k)])
                if must_stop(watch, 32):
                    return DECLINE
            end_string(&writer)
        return finish_writing(&writer)


cdef class SegmentJoin(Joining):
    """Inputs: strings, the segment of each row, and the number of segments. The scratch has each
    segment's first row, and each row's next one in its segment, or -1.
    """

    def __cinit__(self):
        self.reads_values = 0b100

    cdef int bind(self, Call* call) noexcept nogil:
        cdef int64_t[MAX_RANK + 1] dims
        x, ids = call.inputs[0], call.inputs[1]
        if call.inputs[2].rank or ids.rank > x.rank or not same_dims(x.dims, ids.dims, ids.rank):
            return DECLINE
        dims[0] = int_at(call.inputs[2], 0)
        for axis in range(ids.rank, x.rank):
            dims[1 + axis - ids.rank] = x.dims[axis]
        if set_checked_result(call, 0, 1 + x.rank - ids.rank, dims) != OK:
            return DECLINE
        call.work, call.scratch_bytes = 32 * x.size, (dims[0] + ids.size) * sizeof(int64_t)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        x, ids, out, watch = call.inputs[0], call.inputs[1], call.outputs[0], watch_of(call, 0)
        first = <int64_t*>memset(task.scratch, -1, out.dims[0] * sizeof(int64_t))
        following, width = first + out.dims[0], size_of(out.dims, 1, out.rank)
        for row in range(ids.size - 1, -1, -1):
            segment = int_at(ids, row)
            if not 0 <= segment < out.dims[0]:
                return DECLINE
            following[row], first[segment] = first[segment], row
        cdef double size = bytes_in(x) + <double>self.separator.size * x.size
        if size > byte_limit():
            return DECLINE
        cdef Writer writer = start_writing(out, <int64_t>size)
        for i in range(out.size):
            row = first[i // width]
            while row >= 0:
                if writer.used > writer.ended:
                    write_bytes(&writer, self.separator)
                write_bytes(&writer, strings_of(x)[row * width + i % width])
                row = following[row]
                if must_stop(watch, 32):
                    return DECLINE
            end_string(&writer)
        return finish_writing(&writer)


include "_crosses.pxi"
