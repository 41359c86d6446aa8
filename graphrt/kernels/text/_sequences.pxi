# SequenceExamples. Part of examples.pyx: their context is written as an Example's features are.

# What one example has under one key of its feature lists.
ctypedef struct FoundList:
    String features
    int64_t is_there
    int64_t kind  # of the steps that have one
    int64_t steps, count, narrowest, widest
    int64_t first_step, start  # the steps and the values in the examples before it


cdef bint read_list(String reader, FoundList* found) noexcept nogil:
    cdef String step
    cdef Feature feature
    memset(found, 0, sizeof(FoundList))
    found.features, found.is_there, found.narrowest = reader, True, INT32_MAX
    while reader.size:
        if read_field(&reader, &step) != FIRST_FIELD or not read_feature(step, &feature):
            return False
        if feature.kind != NO_KIND and found.kind not in (NO_KIND, feature.kind):
            return False
        found.kind, found.steps, found.count = found.kind | feature.kind, found.steps + 1, found.count + feature.count
        found.narrowest = min(found.narrowest, <int64_t>feature.count)
        found.widest = max(found.widest, <int64_t>feature.count)
    return True


cdef class ParseSequences(ParseExamples):
    """`lists` wants the feature lists. A dense one's partner is its lengths, and it is PADDED if it
    may be missing. A ragged one's partner is its inner splits, and its shape the outer.
    """

    cdef ParseExamples lists

    def __init__(self, bytes wanted, list keys, ranks, ParseExamples lists not None):
        ParseExamples.__init__(self, wanted, keys, ranks)
        self.lists = lists

    cdef int bind(self, Call* call) noexcept nogil:
        examples = call.inputs[0]
        cdef int64_t length, cells = checked_product(examples.size, self.lists.keys.count)
        if cells < 0 or ParseExamples.bind(self, call) != OK:
            return DECLINE
        for wanted in self.wanted[: self.count]:
            if wanted.layout == RAGGED and not examples.rank:
                return DECLINE
        for wanted in self.lists.wanted[: self.lists.count]:
            if wanted.layout == RAGGED and not examples.rank:
                return DECLINE
            if wanted.layout in (SPARSE, RAGGED):
                length = examples.rank + 2 if wanted.layout == SPARSE else examples.size + 1
                set_result(call, wanted.shape, 1, &length)
            else:
                set_result(call, wanted.partner, examples.rank, examples.dims)
        call.shared_bytes += cells * sizeof(FoundList)
        return OK

    cdef inline FoundList* list_at(self, const Call* call, int64_t example, int64_t key) noexcept nogil:
        return <FoundList*>self.found_at(call, call.inputs[0].size, 0) + example * self.lists.keys.count + key

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        if ParseExamples.run(self, call, task) != OK:
            return DECLINE
        mine = span_of(call.inputs[0].size, task.index, call.tasks[task.phase])
        for i in range(mine.start, mine.stop if task.phase == 0 else 0):
            if not self.scan_lists(strings_of(call.inputs[0])[i], self.list_at(call, i, 0)):
                return DECLINE
        for k in range(self.lists.count):
            if task.phase == 1 and not self.measure_list(call, &self.lists.wanted[k]):
                return DECLINE
            for i in range(mine.start, mine.stop if task.phase == 2 else 0):
                if not self.fill_list(call, &self.lists.wanted[k], i):
                    return DECLINE
        return OK

    cdef bint scan_lists(self, String example, FoundList* found) noexcept nogil:
        cdef String lists, key, value
        cdef FoundList other
        if self.lists.keys.count:
            memset(found, 0, self.lists.keys.count * sizeof(FoundList))
        while example.size:
            tag = read_field(&example, &lists)
            if not tag:
                return False
            while tag == SECOND_FIELD and lists.size:
                if not read_map_entry(&lists, &key, &value):
                    return False
                index = find_entry(&self.lists.keys, key)
                if not read_list(value, found + index if index >= 0 else &other) or (index < 0 and not is_utf8(key)):
                    return False
        return True

    cdef bint measure_list(self, const Call* call, const Wanted* wanted) noexcept nogil:
        cdef int64_t[MAX_RANK + 2] dims
        cdef int64_t total = 0, steps = 0, longest = 0, widest = 0, rows = call.inputs[0].size
        cdef int rank = call.inputs[0].rank
        cdef bint is_dense = wanted.layout in (DENSE, PADDED)
        for i in range(rows):
            found = self.list_at(call, i, wanted.key)
            found.first_step, found.start = steps, total
            total, steps = total + found.count, steps + found.steps
            longest, widest = max(longest, found.steps), max(widest, found.widest)
            if found.kind not in (NO_KIND, kind_of(call.outputs[wanted.values])):
                return False
            if wanted.layout == DENSE and not found.is_there:
                return False
            if is_dense and found.steps and not found.narrowest == found.widest == wanted.size:
                return False
        if is_dense:
            dims[0], dims[rank] = rows, longest
            memcpy(dims + rank + 1, wanted.dims, sizeof(wanted.dims))
            return resize_output(call, wanted.values, rank + 1 + wanted.rank, dims)
        dims[0], dims[1] = total, rank + 2
        if not resize_output(call, wanted.values, 1, dims):
            return False
        shape = call.outputs[wanted.shape]
        if wanted.layout == SPARSE:
            put_int(shape, 0, rows)
            put_int(shape, rank, longest)
            put_int(shape, rank + 1, widest)
            return resize_output(call, wanted.partner, 2, dims)
        dims[0] = steps + 1
        if not (can_hold(shape, max(total, steps)) and resize_output(call, wanted.partner, 1, dims)):
            return False
        put_int(shape, rows, steps)
        put_int(call.outputs[wanted.partner], steps, total)
        return True

    cdef bint fill_list(self, const Call* call, const Wanted* wanted, int64_t row) noexcept nogil:
        cdef FoundList* found = self.list_at(call, row, wanted.key)
        cdef String step, reader = found.features
        cdef Feature feature
        cdef int64_t* index
        cdef int64_t at = found.start, rank = call.inputs[0].rank
        values, partner = call.outputs[wanted.values], call.outputs[wanted.partner]
        if wanted.layout == RAGGED:
            put_int(call.outputs[wanted.shape], row, found.first_step)
        elif wanted.layout != SPARSE:
            width = values.size // call.inputs[0].size
            at = row * width
            put_int(partner, row, found.steps)
            if width > found.count:
                memset(values.data + (at + found.count) * values.itemsize, 0, (width - found.count) * values.itemsize)
        for number in range(found.steps):
            if not (read_field(&reader, &step) and read_feature(step, &feature)):
                return False
            read_values(feature.values, feature.kind, values.data + at * values.itemsize)
            if wanted.layout == RAGGED:
                put_int(partner, found.first_step + number, at)
            for place in range(feature.count if wanted.layout == SPARSE else 0):
                index = <int64_t*>partner.data + (at + place) * (rank + 2)
                index[0] = row
                index[rank], index[rank + 1] = number, place
            at += feature.count
        return True
