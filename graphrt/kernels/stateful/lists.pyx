"""TensorList actions. A list that nothing else holds is changed in place, so a write is O(1)."""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from graphrt.kernels.core.actions cimport Action
from graphrt.kernels.core.base cimport DECLINE, INT32, MAX_RANK, OK, OPAQUE, Value, int_at
from graphrt.kernels.core.checks cimport put_int, same_dims
from graphrt.kernels.core.memory cimport (
    STRING, Buffer, Items, append, bytes_of, data_of, fits, is_inline, items_of, keep, make_list,
    make_tensor, may_append, release, resize_items, share,
)
from graphrt.kernels.core.strings cimport copy_text, make_strings


# Narrow (rank, dims), in which -1 is unknown, by the shape that `spelling` spells.
cdef bint narrow(int32_t* rank, int64_t* dims, const Value* spelling) noexcept nogil:
    cdef int axis
    cdef int64_t size
    if spelling.rank == 0:
        return int_at(spelling, 0) == -1
    if spelling.rank != 1 or spelling.size > MAX_RANK or rank[0] not in (-1, spelling.size):
        return False
    for axis in range(spelling.size):
        size = int_at(spelling, axis)
        if rank[0] < 0 or dims[axis] < 0:
            dims[axis] = size
        if size < -1 or size not in (-1, dims[axis]):
            return False
    rank[0] = spelling.size
    return True


# Make `out` a list equal to inputs[0] that may be changed: that one itself, if it is free to take.
cdef Items* writable(Value* out, Value** inputs, uint64_t dying) noexcept nogil:
    cdef Items* source = items_of(inputs[0])
    cdef int64_t i
    if dying & 1 and (<Buffer*>inputs[0].owner).count == 1:
        share(out, inputs[0])
        return source
    cdef Items* copy = make_list(out)
    if copy == NULL:
        return NULL
    copy[0] = source[0]
    copy.values, copy.length, copy.capacity = NULL, 0, 0
    if not resize_items(copy, source.length):
        return NULL
    for i in range(source.length):
        if source.values[i].dtype:
            share(&copy.values[i], &source.values[i])
    return copy


cdef int read_item(Value* out, const Items* items, int64_t index, const Value* spelling) noexcept nogil:
    cdef int32_t rank = items.rank
    cdef int64_t dims[8]
    if items.values[index].dtype:
        share(out, &items.values[index])
        return OK
    memcpy(dims, items.dims, sizeof(dims))
    if not items.itemsize or not narrow(&rank, dims, spelling) or rank < 0:
        return DECLINE
    if not make_tensor(out, items.dtype, items.itemsize, rank, dims):
        return DECLINE
    memset(out.data, 0, bytes_of(out))
    return OK


cdef class ListAction(Action):
    cdef int dtype, itemsize
    cdef int64_t option

    def __init__(self, int dtype, int itemsize, int64_t option=0):
        self.dtype, self.itemsize, self.option = dtype, itemsize, option

    cdef Items* checked(self, const Value* handle) noexcept nogil:
        cdef Items* items = items_of(handle)
        return items if items != NULL and items.dtype == self.dtype else NULL

    cdef Items* new_list(self, Value* out, const Value* spelling, int64_t length) noexcept nogil:
        cdef Items* items = make_list(out)
        if items == NULL or length < 0 or not narrow(&items.rank, items.dims, spelling):
            return NULL
        items.dtype, items.itemsize = self.dtype, self.itemsize
        return items if resize_items(items, length) else NULL


cdef class Reserve(ListAction):
    """TensorListReserve; or with `option`, EmptyTensorList."""

    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil:
        if inputs[1].rank != 0:
            return DECLINE
        cdef int64_t count = inputs[1].small.i32
        cdef Items* items = self.new_list(outputs[0], inputs[0], 0 if self.option else count)
        if items == NULL:
            return DECLINE
        items.max_length = count if self.option else -1
        return OK


# Make `row` describe a row of `tensor`, which has some, but not yet where it lies.
cdef void describe_row(Value* row, const Value* tensor) noexcept nogil:
    row[0] = tensor[0]
    row.rank, row.size = tensor.rank - 1, tensor.size // tensor.dims[0]
    memcpy(row.dims, &tensor.dims[1], row.rank * sizeof(int64_t))


# Put views of the rows of `tensor` at `indices`, or if that is NULL, in order.
cdef int put_rows(Items* items, const Value* tensor, const Value* indices) noexcept nogil:
    cdef Value whole, row
    cdef int64_t i
    whole.owner = NULL
    if not keep(&whole, tensor):
        return DECLINE
    describe_row(&row, &whole)
    for i in range(whole.dims[0]):
        row.data = <char*>data_of(&whole) + i * bytes_of(&row)
        if is_inline(&row):
            row.owner = NULL
            memcpy(&row.small, row.data, bytes_of(&row))
        share(&items.values[i if indices == NULL else int_at(indices, i)], &row)
    release(&whole)
    return OK


cdef class FromTensor(ListAction):
    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil:
        cdef Value row
        if inputs[0].rank < 1 or inputs[0].dims[0] == 0:
            return DECLINE
        describe_row(&row, inputs[0])
        cdef Items* items = self.new_list(outputs[0], inputs[1], inputs[0].dims[0])
        return put_rows(items, inputs[0], NULL) if items != NULL and fits(items, &row) else DECLINE


cdef bint are_within(const Value* indices, const Items* items) noexcept nogil:
    cdef int64_t i
    if indices.rank != 1 or indices.size == 0:
        return False
    for i in range(indices.size):
        if not 0 <= int_at(indices, i) < items.length:
            return False
    return True


cdef class Scatter(ListAction):
    """Into a list that need not grow."""

    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil:
        cdef Items* items = self.checked(inputs[0])
        cdef Value row
        if items == NULL or inputs[1].rank < 1 or not are_within(inputs[2], items):
            return DECLINE
        if inputs[1].dims[0] != inputs[2].size:
            return DECLINE
        describe_row(&row, inputs[1])
        items = writable(outputs[0], inputs, dying) if fits(items, &row) else NULL
        return DECLINE if items == NULL else put_rows(items, inputs[1], inputs[2])


cdef class SetItem(ListAction):
    """With `option`, an index past the end grows the list."""

    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil:
        cdef Items* items = self.checked(inputs[0])
        if items == NULL or inputs[1].rank != 0 or not fits(items, inputs[2]):
            return DECLINE
        cdef int64_t index = inputs[1].small.i32
        if index < 0 or (index >= items.length and not self.option):
            return DECLINE
        items = writable(outputs[0], inputs, dying)
        if items == NULL or not resize_items(items, max(items.length, index + 1)):
            return DECLINE
        return OK if keep(&items.values[index], inputs[2]) else DECLINE


cdef class PushBack(ListAction):
    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil:
        cdef Items* items = self.checked(inputs[0])
        if items == NULL or not may_append(items, inputs[1]):
            return DECLINE
        items = writable(outputs[0], inputs, dying)
        return OK if items != NULL and append(items, inputs[1]) else DECLINE


cdef class GetItem(ListAction):
    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil:
        cdef Items* items = self.checked(inputs[0])
        if items == NULL or inputs[1].rank != 0 or not 0 <= inputs[1].small.i32 < items.length:
            return DECLINE
        return read_item(outputs[0], items, inputs[1].small.i32, inputs[2])


cdef class PopBack(ListAction):
    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil:
        cdef Items* items = self.checked(inputs[0])
        if items == NULL or items.length == 0:
            return DECLINE
        if read_item(outputs[1], items, items.length - 1, inputs[1]) != OK:
            return DECLINE
        items = writable(outputs[0], inputs, dying)
        return OK if items != NULL and resize_items(items, items.length - 1) else DECLINE


# The elements at `indices`, or if that is NULL, all of them.
cdef int stack(Value* out, const Items* items, const Value* indices, const Value* spelling) noexcept nogil:
    cdef int64_t i, count = items.length if indices == NULL else indices.size
    cdef int64_t dims[9]
    cdef const Value* first = &items.values[0 if indices == NULL else int_at(indices, 0)]
    cdef const Value* item
    cdef int32_t rank = first.rank
    if not first.dtype or not 0 <= rank < MAX_RANK:
        return DECLINE
    dims[0] = count
    memcpy(&dims[1], first.dims, rank * sizeof(int64_t))
    if not narrow(&rank, &dims[1], spelling):
        return DECLINE
    if items.dtype == STRING:
        if not make_strings(out, rank + 1, dims):
            return DECLINE
    elif not make_tensor(out, items.dtype, items.itemsize, rank + 1, dims):
        return DECLINE
    cdef int64_t size = bytes_of(first)
    for i in range(count):
        item = &items.values[i if indices == NULL else int_at(indices, i)]
        if not item.dtype:
            memset(out.data + i * size, 0, size)
        elif item.rank == rank and same_dims(item.dims, first.dims, rank):
            memcpy(out.data + i * size, data_of(item), size)
        else:
            return DECLINE
    return OK if items.dtype != STRING or copy_text(out) else DECLINE


cdef class Stack(ListAction):
    """`option` is the length that the list must have, or -1."""

    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil:
        cdef Items* items = self.checked(inputs[0])
        if items == NULL or items.length == 0 or self.option not in (-1, items.length):
            return DECLINE
        return stack(outputs[0], items, NULL, inputs[1])


cdef class Gather(ListAction):
    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil:
        cdef Items* items = self.checked(inputs[0])
        if items == NULL or not are_within(inputs[1], items):
            return DECLINE
        return stack(outputs[0], items, inputs[1], inputs[2])


cdef class Zeros(Action):
    """A list of numbers with zeros for each written element. Neighbours of one shape share them."""

    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil:
        cdef Items* items = items_of(inputs[0])
        cdef Value* item
        cdef Value* last = NULL
        cdef int64_t i
        if items == NULL or items.dtype == STRING or not items.itemsize:
            return DECLINE
        items = writable(outputs[0], inputs, 0)
        for i in range(0 if items == NULL else items.length):
            item = &items.values[i]
            if not item.dtype:
                continue
            if item.rank == OPAQUE:
                return DECLINE
            if last != NULL and last.rank == item.rank and same_dims(last.dims, item.dims, item.rank):
                share(item, last)
                continue
            last, item = item, &items_of(inputs[0]).values[i]
            if not make_tensor(last, item.dtype, item.itemsize, item.rank, item.dims):
                return DECLINE
            memset(last.data, 0, bytes_of(last))
        return DECLINE if items == NULL else OK


cdef class Length(Action):
    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil:
        cdef Items* items = items_of(inputs[0])
        if items == NULL or not make_tensor(outputs[0], INT32, 4, 0, items.dims):
            return DECLINE
        outputs[0].small.i32 = items.length
        return OK


cdef class Resize(Action):
    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil:
        if items_of(inputs[0]) == NULL or inputs[1].rank != 0 or inputs[1].small.i32 < 0:
            return DECLINE
        cdef Items* items = writable(outputs[0], inputs, dying)
        return OK if items != NULL and resize_items(items, inputs[1].small.i32) else DECLINE


cdef class ElementShape(ListAction):
    """`dtype` is that of the result."""

    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil:
        cdef Items* items = items_of(inputs[0])
        cdef int64_t i
        if items == NULL:
            return DECLINE
        cdef int64_t rank = items.rank
        if not make_tensor(outputs[0], self.dtype, self.itemsize, rank >= 0, &rank):
            return DECLINE
        for i in range(outputs[0].size):
            put_int(outputs[0], i, items.dims[i] if rank >= 0 else -1)
        return OK
