# Lines of comma-separated values. Part of encodings.pyx.

cdef enum:
    QUOTE = 0x22


cdef inline bint ends_line(uint8_t byte) noexcept nogil:
    return byte == ord("\n") or byte == ord("\r")


# Where a quoted field had doubled quotes, its size is negative until this has halved them.
cdef int unescape(Value* out) noexcept nogil:
    cdef int64_t at, size = 0, marked = 0
    cdef String field
    for field in strings_of(out)[: out.size]:
        size, marked = min(size + max(field.size, -field.size), byte_limit() + 1), marked + (field.size < 0)
    if not marked:
        return OK
    cdef Writer writer = start_writing(out, size)
    for field in strings_of(out)[: out.size if writer.text != NULL else 0]:
        if field.size >= 0:
            write_bytes(&writer, field)
        at = 0
        while at < -field.size:
            write_bytes(&writer, part_of(field, at, at + 1))
            at += 1 + (field.data[at] == QUOTE)
        end_string(&writer)
    return finish_writing(&writer)


cdef class DecodeCsv(Kernel):
    """Inputs: the lines, and each output's default. `chosen` has the bytes of an int64 for each
    output, the number of its field; or is empty to take all. Tasks share the lines.
    """

    cdef tuple kept
    cdef const int64_t* chosen
    cdef String absent
    cdef uint8_t delimiter
    cdef int quote

    def __init__(self, uint8_t delimiter, bint has_quotes, bytes absent, bytes chosen):
        self.reads_values, self.kept = 0b1, (absent, chosen)
        self.delimiter, self.quote, self.absent = delimiter, QUOTE if has_quotes else -1, string_in(absent)
        self.chosen = <const int64_t*><const char*>chosen if chosen else NULL

    cdef int bind(self, Call* call) noexcept nogil:
        for k in range(call.n_outputs):
            if call.inputs[1 + k].rank > 1 or call.inputs[1 + k].size > 1:
                return DECLINE
            set_result(call, k, call.inputs[0].rank, call.inputs[0].dims)
        call.phases, call.tasks[1] = 2, 1
        return weigh_text(call, 48 * call.n_outputs, 2, call.inputs[0].size)

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        if task.phase == 1:
            for k in range(call.n_outputs):
                if holds_strings(call.outputs[k]) and unescape(call.outputs[k]) != OK:
                    return DECLINE
            return OK
        mine = span_of(call.inputs[0].size, task.index, call.tasks[0])
        for i in range(mine.start, mine.stop):
            if not self.read_line(call, strings_of(call.inputs[0])[i], i):
                return DECLINE
        return OK

    cdef bint read_line(self, const Call* call, String line, int64_t row) noexcept nogil:
        cdef int64_t at = 0, number = 0, taken = 0
        cdef String field
        while at <= line.size and line.size:
            if not self.next_field(line, &at, &field):
                return False
            if self.chosen == NULL or self.chosen[taken] == number:
                if taken == call.n_outputs or not self.put(field, call.inputs[1 + taken], call.outputs[taken], row):
                    return False
                taken += 1
                if self.chosen != NULL and taken == call.n_outputs:
                    break
            number += 1
        return taken == call.n_outputs

    # Moves `at` past the field and its delimiter.
    cdef inline bint next_field(self, String line, int64_t* at, String* field) noexcept nogil:
        cdef int64_t start = at[0], stop = start
        cdef bint is_escaped = False
        if start < line.size and line.data[start] == self.quote:
            stop += 1
            while stop < line.size:
                if line.data[stop] == QUOTE:
                    if stop + 1 == line.size or line.data[stop + 1] != QUOTE:
                        break
                    stop, is_escaped = stop + 1, True
                stop += 1
            field[0], at[0] = part_of(line, start + 1, stop), stop + 2
            field.size *= -1 if is_escaped else 1
            return stop + 1 == line.size or (stop < line.size and line.data[stop + 1] == self.delimiter)
        while stop < line.size and line.data[stop] != self.delimiter:
            if line.data[stop] == self.quote or ends_line(line.data[stop]):
                return False
            stop += 1
        field[0], at[0] = part_of(line, start, stop), stop + 1
        return True

    cdef inline bint put(self, String field, const Value* default, Value* out, int64_t row) noexcept nogil:
        if field.size == 0 or are_equal(field, self.absent):
            if default.size:
                put_bytes(<uint8_t*>out.data + row * out.itemsize, String(<const uint8_t*>default.data, out.itemsize))
            return default.size
        if holds_strings(out):
            strings_of(out)[row] = field
            return True
        return field.size > 0 and read_number(field, out, row, True)
