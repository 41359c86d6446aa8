# cython: infer_types=True
"""Parses a scalar or a vector of Example messages. Strings stay where they lie in them.

Phase 0 checks each example and notes where its features are, phase 1 sizes the outputs, and
phase 2 fills them. The tasks of the first and the last share the examples.
"""

from libc.stdint cimport INT32_MAX, int64_t, uint8_t
from libc.string cimport memcpy, memset

from graphrt.kernels.core.base cimport (
    DECLINE, MAX_RANK, OK, Call, Kernel, Span, Task, Value, set_result, span_of,
)
from graphrt.kernels.core.checks cimport checked_product, put_int, same_dims, set_checked_result
from graphrt.kernels.core.memory cimport STRING, bytes_of
from graphrt.kernels.core.resizing cimport resize_output
from graphrt.kernels.core.strings cimport String, hold_text, put_bytes, strings_of
from graphrt.kernels.sparse.splits cimport can_hold
from graphrt.kernels.text.entries cimport (
    Entries, Held, add_entry, find_entry, free_entries, reserve_entries,
)
from graphrt.kernels.text.texts cimport string_in, weigh_text
from graphrt.kernels.text.utf8 cimport INVALID, read_character
from graphrt.kernels.text.wire cimport (
    BYTES_LIST, FIRST_FIELD, FLOAT_LIST, INT64_LIST, NO_KIND, SECOND_FIELD, Feature, read_feature,
    read_field, read_map_entry, read_values,
)

# In the same order as in backends/cpu/native/examples.py.
cdef enum:
    DENSE
    PADDED
    SPARSE
    RAGGED


# A feature to give.
ctypedef struct Wanted:
    int64_t layout
    int64_t key      # its index among the distinct keys
    int64_t values   # the output
    int64_t partner  # the input of the default, or the output of the indices or of the splits
    int64_t shape    # the output of a sparse one's dense shape
    int64_t size     # of the following shape: a dense feature's, or that of an item of a padded one
    int64_t rank
    int64_t dims[MAX_RANK]


# What one example has under one key.
ctypedef struct Found:
    Feature feature
    int64_t start  # the values in the examples before it


cdef inline int kind_of(const Value* values) noexcept nogil:
    return BYTES_LIST if values.dtype == STRING else FLOAT_LIST if values.itemsize == 4 else INT64_LIST


cdef bint is_utf8(String string) noexcept nogil:
    cdef int64_t at = 0
    while at < string.size:
        if read_character(string.data, string.size, &at) == INVALID:
            return False
    return True


cdef class ParseExamples(Kernel):
    """Inputs: the examples, and the dense features' defaults. `wanted` has the bytes of a Wanted
    for each feature, `keys` are distinct, and `ranks` are those that the examples may have.
    """

    cdef bytes kept
    cdef const Wanted* wanted
    cdef int64_t count
    cdef Entries keys
    cdef bint takes_scalar, takes_vector

    def __init__(self, bytes wanted, list keys, ranks):
        self.reads_values, self.kept = 0b1, wanted
        self.takes_scalar, self.takes_vector = 0 in ranks, 1 in ranks
        self.wanted, self.count = <const Wanted*><const char*>wanted, len(wanted) // sizeof(Wanted)
        self.keys.stride, self.keys.helds = sizeof(Held), 1
        for key in keys:
            if not reserve_entries(&self.keys, 1, len(key)):
                raise MemoryError
            add_entry(&self.keys, string_in(key))

    def __dealloc__(self):
        free_entries(&self.keys)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef int64_t[MAX_RANK + 1] dims
        cdef const Value* default
        examples = call.inputs[0]
        cdef int64_t cells = checked_product(examples.size, self.keys.count)
        if examples.rank > 1 or not (self.takes_vector if examples.rank else self.takes_scalar) or cells < 0:
            return DECLINE
        for wanted in self.wanted[: self.count]:
            if wanted.layout == SPARSE:
                dims[0] = examples.rank + 1
                set_result(call, wanted.shape, 1, dims)
                continue
            if wanted.layout == RAGGED:
                dims[0] = examples.size + 1 if examples.rank else 0
                set_result(call, wanted.partner, 1, dims)
                continue
            default = call.inputs[wanted.partner]
            if wanted.layout == PADDED:
                if default.size != 1:
                    return DECLINE
                continue
            if default.size and not (default.rank == wanted.rank and same_dims(default.dims, wanted.dims, default.rank)):
                return DECLINE
            dims[0] = examples.size
            memcpy(dims + examples.rank, wanted.dims, sizeof(wanted.dims))
            if set_checked_result(call, wanted.values, examples.rank + wanted.rank, dims) != OK:
                return DECLINE
        status = weigh_text(call, 32 * self.count, 2, examples.size)
        call.phases, call.tasks[1], call.tasks[2] = 3, 1, call.tasks[0]
        call.shared_bytes = cells * sizeof(Found)
        return status

    cdef inline Found* found_at(self, const Call* call, int64_t example, int64_t key) noexcept nogil:
        return <Found*>call.shared + example * self.keys.count + key

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        mine = span_of(call.inputs[0].size, task.index, call.tasks[task.phase])
        if task.phase == 0:
            for i in range(mine.start, mine.stop):
                if not self.scan(strings_of(call.inputs[0])[i], self.found_at(call, i, 0)):
                    return DECLINE
            return OK
        for k in range(self.count):
            if task.phase == 1 and self.wanted[k].layout != DENSE:
                if not self.measure(call, &self.wanted[k]):
                    return DECLINE
            elif task.phase == 2 and not self.fill(call, &self.wanted[k], mine):
                return DECLINE
        return OK

    # Of two features with one key the later counts, so examples can be merged by joining them.
    cdef bint scan(self, String example, Found* found) noexcept nogil:
        cdef String features, key, value
        cdef Feature other
        if self.keys.count:
            memset(found, 0, self.keys.count * sizeof(Found))
        while example.size:
            tag = read_field(&example, &features)
            if not tag:
                return False
            while tag == FIRST_FIELD and features.size:
                if not read_map_entry(&features, &key, &value):
                    return False
                index = find_entry(&self.keys, key)
                if not read_feature(value, &found[index].feature if index >= 0 else &other):
                    return False
                if index < 0 and not is_utf8(key):
                    return False
        return True

    cdef bint measure(self, const Call* call, const Wanted* wanted) noexcept nogil:
        cdef int64_t[MAX_RANK + 2] dims
        cdef int64_t total = 0, longest = 0, rows = call.inputs[0].size
        cdef int rank = call.inputs[0].rank
        for i in range(rows):
            found = self.found_at(call, i, wanted.key)
            found.start = total
            total, longest = total + found.feature.count, max(longest, <int64_t>found.feature.count)
        if wanted.layout == PADDED:
            dims[0], dims[rank] = rows, longest // wanted.size
            memcpy(dims + rank + 1, wanted.dims, sizeof(wanted.dims))
            return longest % wanted.size == 0 and resize_output(call, wanted.values, rank + 1 + wanted.rank, dims)
        dims[0], dims[1] = total, rank + 1
        if not resize_output(call, wanted.values, 1, dims):
            return False
        if call.outputs[wanted.values].dtype == STRING:
            if not hold_text(call.outputs[wanted.values], call.inputs, 1):
                return False
        if wanted.layout == RAGGED:
            if rank:
                put_int(call.outputs[wanted.partner], rows, total)
            return can_hold(call.outputs[wanted.partner], total)
        put_int(call.outputs[wanted.shape], 0, rows)
        put_int(call.outputs[wanted.shape], rank, longest)
        return resize_output(call, wanted.partner, 2, dims)

    cdef bint fill(self, const Call* call, const Wanted* wanted, Span mine) noexcept nogil:
        cdef Value* values = call.outputs[wanted.values]
        cdef int64_t width = values.size // call.inputs[0].size, itemsize = values.itemsize
        cdef int kind = kind_of(values), rank = call.inputs[0].rank
        cdef const Value* default
        cdef int64_t* indices
        cdef bint is_missing
        for i in range(mine.start, mine.stop):
            found = self.found_at(call, i, wanted.key)
            count, is_missing = found.feature.count, found.feature.kind == NO_KIND
            if found.feature.kind != kind and not is_missing:
                return False
            out = values.data + (i * width if wanted.layout in (DENSE, PADDED) else found.start) * itemsize
            if wanted.layout == DENSE:
                default = call.inputs[wanted.partner]
                if default.size == 0 if is_missing else count != width:
                    return False
                if is_missing:
                    put_bytes(<uint8_t*>out, String(<const uint8_t*>default.data, bytes_of(default)))
            elif wanted.layout == PADDED:
                if count % wanted.size:
                    return False
                default = call.inputs[wanted.partner]
                for place in range(count, width):
                    put_bytes(<uint8_t*>out + place * itemsize, String(<const uint8_t*>default.data, itemsize))
            elif wanted.layout == SPARSE:
                indices = <int64_t*>call.outputs[wanted.partner].data + found.start * (rank + 1)
                for place in range(count):
                    indices[place * (rank + 1)] = i
                    indices[place * (rank + 1) + rank] = place
            elif rank:
                put_int(call.outputs[wanted.partner], i, found.start)
            read_values(found.feature.values, kind, out)
        return True


include "_sequences.pxi"
