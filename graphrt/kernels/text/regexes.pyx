# cython: infer_types=True
"""A backtracking matcher, for the programs of backends/cpu/native/_patterns.py.

It prefers the same match as RE2. It declines text that is not UTF-8 where that matters, and when
its work is no longer in proportion to the text, so RE2's bound on time holds.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t

from graphrt.kernels.core.base cimport (
    DECLINE, OK, Call, Kernel, Task, Watch, must_stop, set_result, span_of, watch_of,
)
from graphrt.kernels.core.strings cimport String, strings_of
from graphrt.kernels.text.texts cimport (
    Writer, bytes_in, end_string, finish_writing, part_of, start_writing, string_in, weigh_text,
    write_bytes,
)
from graphrt.kernels.text.utf8 cimport INVALID, is_continuation, read_character

# In the order of `Opcode` there.
cdef enum:
    ONE
    RUN
    FORK
    JUMP
    SAVE
    AT_START
    AT_END
    AT_BOUNDARY
    MATCH

cdef enum:
    # What a set's table says of a byte, besides 0.
    IN_SET = 1
    SEE_RANGES = 2
    # In place of a position.
    NO_MATCH = -1
    GIVEN_UP = -2
    MOST_CHOICES = 4096
    STEPS_A_BYTE = 256
    MARKS = 20  # the ends of the groups that a rewrite can name


ctypedef struct Instruction:
    int32_t opcode, a, b, c


# To go on from `step` at `position`, and then from each character before it down to `least`.
# With a negative `step`, to give the mark `~step` that position back.
ctypedef struct Choice:
    int64_t step, position, least


ctypedef struct Search:
    String string
    bint is_whole  # the match must end with the string
    int64_t fuel
    Watch* watch
    Choice* choices
    int64_t marks[MARKS]


cdef inline bint is_word_at(String string, int64_t at) noexcept nogil:
    cdef uint8_t byte = string.data[at] if 0 <= at < string.size else 0
    return <uint8_t>((byte | 32) - ord("a")) < 26 or <uint8_t>(byte - ord("0")) < 10 or byte == ord("_")


cdef class Matcher(Kernel):
    cdef object kept
    cdef const Instruction* program
    cdef const uint8_t* tables  # the first is of the bytes with which a match can start
    cdef const int32_t* ranges

    def __init__(self, bytes program, bytes tables, bytes ranges):
        self.reads_values, self.kept = 0b1, (program, tables, ranges)
        self.program, self.tables = <const Instruction*><const char*>program, tables
        self.ranges = <const int32_t*><const char*>ranges

    cdef int bind(self, Call* call) noexcept nogil:
        set_result(call, 0, call.inputs[0].rank, call.inputs[0].dims)
        call.scratch_bytes = MOST_CHOICES * sizeof(Choice)
        return weigh_text(call, 32, 8, call.inputs[0].size)

    # The position after the character at `at`, if that is in the set.
    cdef inline int64_t take(self, const Instruction* step, String string, int64_t at) noexcept nogil:
        cdef uint8_t verdict = self.tables[256 * step.a + string.data[at]] if at < string.size else 0
        if verdict != SEE_RANGES:
            return at + 1 if verdict == IN_SET else NO_MATCH
        code = read_character(string.data, string.size, &at)
        for i in range(step.b, step.c):
            if self.ranges[2 * i] <= code <= self.ranges[2 * i + 1]:
                return at
        return GIVEN_UP if code == INVALID else NO_MATCH

    # The end of the match that starts at `at`.
    cdef int64_t match(self, Search* search, int64_t at) noexcept nogil:
        cdef const Instruction* step = self.program
        cdef Choice* top = search.choices
        cdef int64_t start, after, fuel = search.fuel
        string = search.string
        while True:
            if top == search.choices + MOST_CHOICES:
                return GIVEN_UP
            search.fuel -= 1
            if step.opcode == ONE:
                at = self.take(step, string, at)
            elif step.opcode == RUN:
                start = after = at
                while after >= 0:
                    at, after = after, self.take(step, string, after)
                if after == GIVEN_UP:
                    return GIVEN_UP
                search.fuel -= at - start
                if at > start:
                    top[0] = Choice(step + 1 - self.program, self.before(string, at), start)
                    top += 1
            elif step.opcode == FORK:
                top[0] = Choice(step + step.b - self.program, at, at)
                top += 1
                step += step.a - 1
            elif step.opcode == JUMP:
                step += step.a - 1
            elif step.opcode == SAVE:
                top[0] = Choice(~step.a, search.marks[step.a], 0)
                top += 1
                search.marks[step.a] = at
            elif step.opcode == AT_BOUNDARY:
                at = at if (is_word_at(string, at - 1) != is_word_at(string, at)) == step.a else NO_MATCH
            elif step.opcode == MATCH and not (search.is_whole and at < string.size):
                return at
            elif at != (0 if step.opcode == AT_START else string.size):
                at = NO_MATCH
            step += 1
            if at >= 0:
                continue
            if at == GIVEN_UP or search.fuel < 0 or must_stop(search.watch, 4 * (fuel - search.fuel)):
                return GIVEN_UP
            fuel = search.fuel
            while True:
                if top == search.choices:
                    return NO_MATCH
                top -= 1
                if top.step >= 0:
                    break
                search.marks[~top.step] = top.position
            step, at = self.program + top.step, top.position
            if at > top.least:
                top.position = self.before(string, at)
                top += 1

    # Only for a position after a character that `take` has read.
    cdef inline int64_t before(self, String string, int64_t at) noexcept nogil:
        at -= 1
        while is_continuation(string.data[at]):
            at -= 1
        return at


cdef inline void start_search(Search* search, const Call* call, const Task* task, bint is_whole) noexcept nogil:
    search.is_whole, search.choices = is_whole, <Choice*>task.scratch
    search.watch = watch_of(call, task.thread)
    for mark in range(MARKS):
        search.marks[mark] = NO_MATCH


cdef inline bint turn_to(Search* search, String string) noexcept nogil:
    search.string, search.fuel = string, STEPS_A_BYTE * (string.size + 64)
    return not must_stop(search.watch, 32 + string.size)


cdef class FullMatch(Matcher):
    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Search search
        start_search(&search, call, task, True)
        mine = span_of(call.inputs[0].size, task.index, call.tasks[0])
        for i in range(mine.start, mine.stop):
            end = self.match(&search, 0) if turn_to(&search, strings_of(call.inputs[0])[i]) else GIVEN_UP
            if end == GIVEN_UP:
                return DECLINE
            call.outputs[0].data[i] = end >= 0
        return OK


cdef class Replace(Matcher):
    """For a pattern that matches no empty string. In `rewrite`, each backslash is followed by
    another or by the digit of a group.
    """

    cdef bytes kept_rewrite
    cdef String rewrite
    cdef bint replaces_all, has_escapes

    def __init__(self, program, tables, ranges, bytes rewrite, replaces_all):
        super().__init__(program, tables, ranges)
        self.kept_rewrite, self.rewrite = rewrite, string_in(rewrite)
        self.replaces_all, self.has_escapes = replaces_all, b"\\" in rewrite

    cdef int bind(self, Call* call) noexcept nogil:
        status = Matcher.bind(self, call)
        call.tasks[0] = 1
        return status

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Writer writer = start_writing(call.outputs[0], bytes_in(call.inputs[0]))
        cdef Search search
        start_search(&search, call, task, False)
        for string in strings_of(call.inputs[0])[: call.inputs[0].size]:
            if not (turn_to(&search, string) and self.replace(&search, &writer)):
                return DECLINE
            end_string(&writer)
        return finish_writing(&writer)

    cdef bint replace(self, Search* search, Writer* writer) noexcept nogil:
        cdef int64_t at = 0, done = 0
        string, may_start = search.string, self.tables
        while True:
            while at < string.size and not may_start[string.data[at]]:
                at += 1
            if at == string.size:
                break
            end = self.match(search, at)
            if end == GIVEN_UP or must_stop(search.watch, 32 + self.rewrite.size):
                return False
            if end == NO_MATCH:
                read_character(string.data, string.size, &at)
                continue
            write_bytes(writer, part_of(string, done, at))
            if self.has_escapes:
                search.marks[0], search.marks[1] = at, end
                self.write_with_groups(search, writer)
            else:
                write_bytes(writer, self.rewrite)
            done = at = end
            if not self.replaces_all:
                break
        write_bytes(writer, part_of(string, done, string.size))
        return writer.text != NULL

    cdef void write_with_groups(self, Search* search, Writer* writer) noexcept nogil:
        cdef int64_t at = 0
        cdef const int64_t* ends
        cdef bint is_escaped
        while at < self.rewrite.size:
            is_escaped = self.rewrite.data[at] == ord("\\")
            at += 1 + is_escaped
            if not is_escaped or self.rewrite.data[at - 1] == ord("\\"):
                write_bytes(writer, part_of(self.rewrite, at - 1, at))
                continue
            ends = search.marks + 2 * (self.rewrite.data[at - 1] - ord("0"))
            if ends[0] >= 0:
                write_bytes(writer, part_of(search.string, ends[0], ends[1]))
        for mark in range(MARKS):
            search.marks[mark] = NO_MATCH
