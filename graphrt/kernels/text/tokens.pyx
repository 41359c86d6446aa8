# cython: infer_types=True
"""Kernels that split strings into tokens, which stay where they lie, number those, and join them."""

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memchr, memset

from graphrt.kernels.core.base cimport (
    DECLINE, OK, Call, Kernel, Task, byte_limit, int_at, must_stop, set_result, watch_of,
)
from graphrt.kernels.core.checks cimport SIZE_LIMIT, put_int
from graphrt.kernels.core.resizing cimport resize_output
from graphrt.kernels.core.strings cimport String, are_equal, hold_text, strings_of
from graphrt.kernels.sparse.splits cimport can_hold, take_splits
from graphrt.kernels.text.entries cimport Entries, Held, add_entry, free_entries, reserve_entries
from graphrt.kernels.text.texts cimport (
    Writer, bytes_in, end_string, finish_writing, is_space, part_of, start_writing, string_in,
    weigh_text, write_bytes,
)

cdef enum:
    LONGEST_SEPARATOR = 256  # the search is the plain one, whose worst case grows with this


# Gives the new count. With no `tokens`, that is all that is wanted.
cdef inline int64_t add_token(
    String* tokens, int64_t count, String string, int64_t start, int64_t stop
) noexcept nogil:
    if tokens != NULL:
        tokens[count] = part_of(string, start, stop)
    return count + 1


cdef class Splitter(Kernel):
    """Inputs: a vector and a separator. The tokens are counted first, and then found again."""

    cdef int64_t option

    def __init__(self, int64_t option):
        self.reads_values, self.state_bytes, self.option = 0b11, 256, option

    # Gives the number of tokens. `is_mark` says for each byte whether the separator has it.
    cdef int64_t split(
        self, String string, String separator, const uint8_t* is_mark, String* tokens
    ) noexcept nogil:
        return 0

    cdef int bind(self, Call* call) noexcept nogil:
        cdef int64_t two = 2
        if call.inputs[0].rank != 1 or call.inputs[1].rank != 0:
            return DECLINE
        separator = strings_of(call.inputs[1])[0]
        if separator.size > LONGEST_SEPARATOR:
            return DECLINE
        memset(call.state, 0, 256)
        for at in range(separator.size):
            (<uint8_t*>call.state)[separator.data[at]] = True
        set_result(call, 2, 1, &two)
        return weigh_text(call, 16, 8, 1)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef int64_t[2] dims = [0, 2]
        cdef int64_t longest = 0, rows = call.inputs[0].size
        strings, separator = strings_of(call.inputs[0]), strings_of(call.inputs[1])[0]
        is_mark, watch = <const uint8_t*>call.state, watch_of(call, 0)
        for row in range(rows):
            if must_stop(watch, 8 + 4 * strings[row].size):
                return DECLINE
            dims[0] += self.split(strings[row], separator, is_mark, NULL)
        if not (resize_output(call, 0, 2, dims) and resize_output(call, 1, 1, dims)):
            return DECLINE
        indices, tokens = <int64_t*>call.outputs[0].data, strings_of(call.outputs[1])
        for row in range(rows):
            if must_stop(watch, 8 + 4 * strings[row].size):
                return DECLINE
            count = self.split(strings[row], separator, is_mark, tokens)
            for place in range(count):
                indices[2 * place], indices[2 * place + 1] = row, place
            indices, tokens, longest = indices + 2 * count, tokens + count, max(longest, count)
        put_int(call.outputs[2], 0, rows)
        put_int(call.outputs[2], 1, longest)
        return OK if hold_text(call.outputs[1], call.inputs, 1) else DECLINE


cdef class SplitAtMarks(Splitter):
    """At each of the separator's bytes, or into bytes. With `option`, empty tokens are left out."""

    cdef int64_t split(
        self, String string, String separator, const uint8_t* is_mark, String* tokens
    ) noexcept nogil:
        cdef int64_t count = 0, start = 0
        if separator.size == 0 or string.size == 0:
            for at in range(string.size if tokens != NULL else 0):
                tokens[at] = part_of(string, at, at + 1)
            return string.size
        for at in range(string.size + 1):
            if at == string.size or is_mark[string.data[at]]:
                if at > start or not self.option:
                    count = add_token(tokens, count, string, start, at)
                start = at + 1
        return count


cdef class SplitAtSeparator(Splitter):
    """At the whole separator, or at runs of white space. At most `option` times, unless negative."""

    cdef int64_t split(
        self, String string, String separator, const uint8_t* is_mark, String* tokens
    ) noexcept nogil:
        cdef int64_t count = 0, start = 0, at = 0, last = string.size - separator.size
        if separator.size == 0 and self.option:
            return self.split_at_spaces(string, tokens)
        while count != self.option and at <= last:
            found = <const uint8_t*>memchr(string.data + at, separator.data[0], last - at + 1)
            if found == NULL:
                break
            at = found - string.data
            if separator.size == 1 or are_equal(String(found, separator.size), separator):
                count = add_token(tokens, count, string, start, at)
                start = at = at + separator.size
            else:
                at += 1
        return add_token(tokens, count, string, start, string.size)

    cdef int64_t split_at_spaces(self, String string, String* tokens) noexcept nogil:
        cdef int64_t count = 0, at = 0
        while True:
            while at < string.size and is_space(string.data[at]):
                at += 1
            if count == self.option:
                return add_token(tokens, count, string, at, string.size)
            if at == string.size:
                return count
            start = at
            while at < string.size and not is_space(string.data[at]):
                at += 1
            count = add_token(tokens, count, string, start, at)


cdef class NGrams(Kernel):
    """`sizes` has an int64 width and padding for each kind of n-gram. A row that is too short for
    any becomes one n-gram with `short_padding`, unless that is negative. The table has the splits.
    """

    cdef tuple kept
    cdef String separator, left, right
    cdef const int64_t* sizes
    cdef int64_t kinds, short_padding

    def __init__(self, bytes sizes, int64_t short_padding, bytes separator, bytes left, bytes right):
        self.reads_values, self.state_bytes = 0b11, sizeof(int64_t)
        self.kept = sizes, separator, left, right
        self.sizes, self.kinds = <const int64_t*><const char*>sizes, len(sizes) // 16
        self.separator, self.left, self.right = string_in(separator), string_in(left), string_in(right)
        self.short_padding = short_padding

    cdef inline int64_t count_of(self, int64_t kind, int64_t length) noexcept nogil:
        return max(length + 2 * self.sizes[2 * kind + 1] - self.sizes[2 * kind] + 1, 0)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef int64_t total = 0, widths = 0
        cdef double gaps = 0, pads = 0
        tokens = call.inputs[0]
        if tokens.rank != 1 or not take_splits(call, call.inputs[1], tokens.size):
            return DECLINE
        splits = <const int64_t*>call.table
        for row in range(call.inputs[1].size - 1 if tokens.size else 0):
            before, length = total, splits[row + 1] - splits[row]
            for kind in range(self.kinds):
                count, padding = self.count_of(kind, length), self.sizes[2 * kind + 1]
                total += count
                gaps += <double>count * (self.sizes[2 * kind] - 1)
                pads += <double>min(count, padding) * padding
            if total == before and length and self.short_padding >= 0:
                total += 1
                gaps += length + 2 * self.short_padding
                pads += self.short_padding
            if total > SIZE_LIMIT:
                return DECLINE
        for kind in range(self.kinds):
            widths += min(self.sizes[2 * kind], total)  # the n-grams that a token can be in
        cdef double size = <double>bytes_in(tokens) * max(widths, 1) + gaps * self.separator.size
        size += pads * (self.left.size + self.right.size)
        if max(size, gaps) > byte_limit() or not can_hold(call.inputs[1], total):
            return DECLINE
        (<int64_t*>call.state)[0] = <int64_t>size
        call.work = <int64_t>min(16 * (total + gaps) + size, 1e18)
        set_result(call, 0, 1, &total)
        set_result(call, 1, 1, call.inputs[1].dims)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Writer writer = start_writing(call.outputs[0], (<const int64_t*>call.state)[0])
        splits, watch = <const int64_t*>call.table, watch_of(call, 0)
        put_int(call.outputs[1], 0, 0)
        for row in range(call.inputs[1].size - 1):
            tokens, length = strings_of(call.inputs[0]) + splits[row], splits[row + 1] - splits[row]
            before = writer.count
            for kind in range(self.kinds if call.inputs[0].size else 0):
                width, padding = self.sizes[2 * kind], self.sizes[2 * kind + 1]
                for first in range(-padding, self.count_of(kind, length) - padding):
                    if must_stop(watch, 16 * width):
                        return DECLINE
                    self.join(&writer, tokens, length, first, first + width)
            if writer.count == before and length and self.short_padding >= 0:
                self.join(&writer, tokens, length, -self.short_padding, length + self.short_padding)
            put_int(call.outputs[1], row + 1, writer.count)
        return finish_writing(&writer)

    cdef inline void join(
        self, Writer* writer, const String* tokens, int64_t length, int64_t start, int64_t stop
    ) noexcept nogil:
        for at in range(start, stop):
            if at > start:
                write_bytes(writer, self.separator)
            write_bytes(writer, self.left if at < 0 else self.right if at >= length else tokens[at])
        end_string(writer)


cdef class Distinct(Kernel):
    """Outputs: a vector's distinct strings, each element's number among them, and perhaps counts."""

    def __cinit__(self):
        self.reads_values = 0b1

    cdef int bind(self, Call* call) noexcept nogil:
        set_result(call, 1, 1, call.inputs[0].dims)
        return weigh_text(call, 32, 1, 1) if call.inputs[0].rank == 1 else DECLINE

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Entries seen
        cdef int64_t i = 0
        memset(&seen, 0, sizeof(seen))
        seen.stride, seen.helds = sizeof(Held), 1
        x, numbers, watch = call.inputs[0], call.outputs[1], watch_of(call, 0)
        while i < x.size and reserve_entries(&seen, 1, strings_of(x)[i].size):
            if must_stop(watch, 32 + strings_of(x)[i].size):
                break
            put_int(numbers, i, add_entry(&seen, strings_of(x)[i]))
            i += 1
        free_entries(&seen)
        if i < x.size or not resize_output(call, 0, 1, &seen.count):
            return DECLINE
        for i in range(x.size):
            strings_of(call.outputs[0])[int_at(numbers, i)] = strings_of(x)[i]
        if call.n_outputs == 2:
            return OK
        if not resize_output(call, 2, 1, &seen.count):
            return DECLINE
        counts = call.outputs[2]
        memset(counts.data, 0, counts.size * counts.itemsize)
        for i in range(x.size):
            put_int(counts, int_at(numbers, i), int_at(counts, int_at(numbers, i)) + 1)
        return OK
