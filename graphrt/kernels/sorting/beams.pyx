# cython: infer_types=True
"""CTCBeamSearchDecoder, as ops/nn/_beams.py has it. Doubles hold float32 too, rounded at each step."""

from libc.math cimport INFINITY, exp, expf, fabs, isfinite, log, log1pf, logf
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.string cimport memset

from graphrt.kernels.core.base cimport (
    DECLINE, FLOAT32, OK, Call, Kernel, Task, Watch, byte_limit, int_at, must_stop, set_result,
    share_work, span_of, watch_of,
)
from graphrt.kernels.core.resizing cimport resize_output


ctypedef struct Prefix:
    double total, blank, other, old_total, old_blank
    int32_t parent, label, first_child, next_sibling  # the root is prefix 0, and nobody's child


# A member of the beam. One with no `prefix` (-1) gets it only if it lasts to the end of the step.
ctypedef struct Entry:
    double total
    int64_t order
    int32_t prefix, parent, label


ctypedef struct Search:
    Prefix* prefixes
    Entry* heap        # the worst is first
    double* logs       # for each class
    int32_t* beam      # the best is first
    int32_t* child_of  # for each class; zeros between uses
    int64_t width, classes, made, size, order
    bint is_single


cdef inline double rounded(const Search* s, double x) noexcept nogil:
    return <float>x if s.is_single else x


cdef inline double log_add(const Search* s, double a, double b) noexcept nogil:
    if a == -INFINITY or b == -INFINITY:
        return max(a, b)
    return rounded(s, max(a, b) + log1pf(expf(<float>-fabs(a - b))))


cdef inline double before(const Prefix* prefix, int64_t label) noexcept nogil:
    return prefix.old_blank if label == prefix.label else prefix.old_total


cdef inline bint is_worse(const Entry* a, const Entry* b) noexcept nogil:
    return a.total < b.total or (a.total == b.total and a.order > b.order)


cdef inline bint has_room(const Search* s, double total) noexcept nogil:
    return total > (-INFINITY if s.size < s.width else s.heap[0].total)


cdef void push(Search* s, double total, int32_t prefix, int32_t parent, int32_t label) noexcept nogil:
    cdef Entry entry = Entry(total, s.order, prefix, parent, label)
    cdef int64_t at = s.size
    s.size, s.order = s.size + 1, s.order + 1
    while at and is_worse(&entry, &s.heap[(at - 1) // 2]):
        s.heap[at], at = s.heap[(at - 1) // 2], (at - 1) // 2
    s.heap[at] = entry


cdef Entry pop(Search* s) noexcept nogil:
    cdef Entry worst = s.heap[0]
    cdef int64_t at = 0, child = 1
    s.size -= 1
    while child < s.size:
        child += child + 1 < s.size and is_worse(&s.heap[child + 1], &s.heap[child])
        if not is_worse(&s.heap[child], &s.heap[s.size]):
            break
        s.heap[at], at, child = s.heap[child], child, 2 * child + 1
    s.heap[at] = s.heap[s.size]
    return worst


cdef void list_children(Search* s, const Prefix* prefix, bint is_shown) noexcept nogil:
    cdef int32_t child = prefix.first_child
    while child:
        s.child_of[s.prefixes[child].label] = child if is_shown else 0
        child = s.prefixes[child].next_sibling


cdef void grow(Search* s, int32_t parent) noexcept nogil:
    prefix = &s.prefixes[parent]
    list_children(s, prefix, True)
    for label in range(s.classes - 1):
        child = &s.prefixes[s.child_of[label]] if s.child_of[label] else NULL
        if child != NULL and child.total != -INFINITY:
            continue
        total = rounded(s, s.logs[label] + before(prefix, label))
        if has_room(s, total):
            if s.size == s.width:
                last = pop(s).prefix
                if last >= 0:
                    s.prefixes[last].total = s.prefixes[last].blank = s.prefixes[last].other = -INFINITY
            if child != NULL:
                child.total, child.other, child.blank = total, total, -INFINITY
            push(s, total, s.child_of[label] or -1, parent, label)
        elif child != NULL:
            child.old_total = child.old_blank = -INFINITY
    list_children(s, prefix, False)


# `logs` has the logits. False if they have no finite sum, or the run must stop.
cdef bint step(Search* s, Watch* watch) noexcept nogil:
    cdef double most = -INFINITY, norm = 0, blank = s.logs[s.classes - 1]
    cdef int64_t count = s.size
    for label in range(s.classes):
        most = max(most, s.logs[label])
    for label in range(s.classes):
        gap = s.logs[label] - most
        norm = rounded(s, norm + (expf(<float>gap) if s.is_single else exp(gap)))
    norm = rounded(s, most + (logf(<float>norm) if s.is_single else log(norm)))
    if not isfinite(norm):
        return False
    for label in range(s.classes):
        s.logs[label] = rounded(s, s.logs[label] - norm)
    for i in range(count):
        prefix = &s.prefixes[s.beam[i]]
        prefix.old_total, prefix.old_blank = prefix.total, prefix.blank
    for i in range(count):
        prefix = &s.prefixes[s.beam[i]]
        if s.beam[i]:
            if s.prefixes[prefix.parent].total != -INFINITY:
                prefix.other = log_add(s, prefix.other, before(&s.prefixes[prefix.parent], prefix.label))
            prefix.other = rounded(s, prefix.other + s.logs[prefix.label])
        prefix.blank = rounded(s, rounded(s, prefix.old_total + blank) - norm)
        prefix.total = log_add(s, prefix.blank, prefix.other)
    s.size = 0
    for i in range(count):
        push(s, s.prefixes[s.beam[i]].total, s.beam[i], 0, 0)
    for i in range(count):
        if must_stop(watch, 10 * s.classes + 100):
            return False
        if has_room(s, s.prefixes[s.beam[i]].old_total):
            grow(s, s.beam[i])
    count = s.size
    while s.size:
        entry = pop(s)
        if entry.prefix < 0:
            entry.prefix, s.made = s.made, s.made + 1
            s.prefixes[entry.prefix] = Prefix(
                entry.total, -INFINITY, entry.total, -INFINITY, -INFINITY,
                entry.parent, entry.label, 0, s.prefixes[entry.parent].first_child,
            )
            s.prefixes[entry.parent].first_child = entry.prefix
        s.beam[s.size] = entry.prefix
    s.size = count
    return True


cdef class BeamSearch(Kernel):
    """Tasks search whole sequences, and a second phase lists their paths.

    `shared` has, for each sequence and rank, a path's length and then its labels, last first.
    """

    cdef int64_t width, paths
    cdef bint merges_repeats

    def __init__(self, width, paths, merges_repeats):
        self.width, self.paths, self.merges_repeats = width, paths, merges_repeats

    cdef int bind(self, Call* call) noexcept nogil:
        logits, lengths = call.inputs[0], call.inputs[1]
        if logits.rank != 3 or lengths.rank != 1 or logits.size == 0 or self.paths > self.width:
            return DECLINE
        steps, batch, classes = logits.dims[0], logits.dims[1], logits.dims[2]
        cdef double most = <double>(steps + 1) * self.width
        cdef double scratch = most * sizeof(Prefix) + self.width * (sizeof(Entry) + 4.0) + classes * 12.0
        if lengths.dims[0] != batch or max(most, classes) > INT32_MAX:
            return DECLINE
        if max(scratch, 4.0 * batch * self.paths * (steps + 1)) > byte_limit():
            return DECLINE
        cdef int64_t[2] dims = [batch, self.paths]
        set_result(call, 3 * self.paths, 2, dims)
        share_work(call, <int64_t>min(most * batch * (4.0 * classes + 200), 1e15), batch)
        call.phases, call.tasks[1] = 2, 1
        call.scratch_bytes, call.shared_bytes = <int64_t>scratch, 4 * batch * self.paths * (steps + 1)
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        if task.phase:
            for rank in range(self.paths):
                if not self.list_paths(call, rank):
                    return DECLINE
            return OK
        cdef Search s
        logits = call.inputs[0]
        s.width, s.classes, s.is_single = self.width, logits.dims[2], logits.dtype == FLOAT32
        s.prefixes = <Prefix*>task.scratch
        s.heap = <Entry*>(s.prefixes + (logits.dims[0] + 1) * s.width)
        s.logs = <double*>(s.heap + s.width)
        s.beam = <int32_t*>(s.logs + s.classes)
        s.child_of = s.beam + s.width
        memset(s.child_of, 0, 4 * s.classes)
        mine = span_of(logits.dims[1], task.index, call.tasks[0])
        for row in range(mine.start, mine.stop):
            if not self.search(call, &s, row, watch_of(call, task.thread)):
                return DECLINE
        return OK

    cdef inline int32_t* path_of(self, const Call* call, int64_t row, int64_t rank) noexcept nogil:
        return <int32_t*>call.shared + (row * self.paths + rank) * (call.inputs[0].dims[0] + 1)

    cdef bint search(self, const Call* call, Search* s, int64_t row, Watch* watch) noexcept nogil:
        logits, scores, length = call.inputs[0], call.outputs[3 * self.paths], int_at(call.inputs[1], row)
        if length > logits.dims[0]:
            return False
        s.prefixes[0] = Prefix(0, 0, -INFINITY, -INFINITY, -INFINITY, -1, -1, 0, 0)
        s.beam[0], s.size, s.made, s.order = 0, 1, 1, 0
        for time in range(length):
            start = (time * logits.dims[1] + row) * s.classes
            for i in range(s.classes):
                s.logs[i] = (<float*>logits.data)[start + i] if s.is_single else (<double*>logits.data)[start + i]
            if not step(s, watch):
                return False
        if s.size < self.paths:
            return False
        for rank in range(self.paths):
            path, prefix = self.path_of(call, row, rank), &s.prefixes[s.beam[rank]]
            if s.is_single:
                (<float*>scores.data)[row * self.paths + rank] = <float>prefix.total
            else:
                (<double*>scores.data)[row * self.paths + rank] = prefix.total
            path[0] = 0
            while prefix.parent >= 0:
                if not (self.merges_repeats and path[0] and path[path[0]] == prefix.label):
                    path[0] += 1
                    path[path[0]] = prefix.label
                prefix = &s.prefixes[prefix.parent]
        return True

    cdef bint list_paths(self, const Call* call, int64_t rank) noexcept nogil:
        cdef int64_t batch = call.inputs[0].dims[1], longest = 0, at = 0
        cdef int64_t[2] dims = [0, 2]
        for row in range(batch):
            dims[0] += self.path_of(call, row, rank)[0]
            longest = max(longest, self.path_of(call, row, rank)[0])
        if not (resize_output(call, rank, 2, dims) and resize_output(call, self.paths + rank, 1, dims)):
            return False
        if not resize_output(call, 2 * self.paths + rank, 1, dims + 1):
            return False
        indices, labels = <int64_t*>call.outputs[rank].data, <int64_t*>call.outputs[self.paths + rank].data
        shape = <int64_t*>call.outputs[2 * self.paths + rank].data
        shape[0], shape[1] = batch, longest
        for row in range(batch):
            path = self.path_of(call, row, rank)
            for i in range(path[0]):
                indices[2 * at], indices[2 * at + 1], labels[at] = row, i, path[path[0] - i]
                at += 1
        return True
