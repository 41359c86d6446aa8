"""The storage of a TensorArray or a stack, and the actions that read and write one element."""

from cpython.object cimport PyTypeObject
from libc.stdint cimport int64_t, uint64_t

from graphrt.kernels.core.actions cimport Action, instance_behind
from graphrt.kernels.core.base cimport DECLINE, MAX_RANK, OK, OPAQUE, Value
from graphrt.kernels.core.checks cimport checked_size
from graphrt.kernels.core.convert cimport from_python, to_python
from graphrt.kernels.core.memory cimport (
    Items, append, fits, keep, make_list, may_append, release, resize_items, share,
)

cdef enum:
    CLEARED = -1  # as an element's dtype. Its shape stays, for the gradient's zeros.
    NO_RANK = 99  # as the element rank: nothing fits, so every write goes to the reference


cdef class Elements:
    cdef Value holder
    cdef Items* items
    cdef public bint is_dynamic, clears_after_read, is_identical

    def __cinit__(self, *arguments):
        self.items = make_list(&self.holder)
        if self.items == NULL:
            raise MemoryError

    def __init__(self, int dtype, int64_t length):
        self.items.dtype = dtype
        self.resize(length)

    def __dealloc__(self):
        release(&self.holder)

    def __len__(self):
        return self.items.length

    @property
    def max_length(self):
        return self.items.max_length

    @max_length.setter
    def max_length(self, int64_t length):
        self.items.max_length = length

    def set_element_dims(self, dims):
        self.items.rank = -1 if dims is None else len(dims) if len(dims) <= MAX_RANK else NO_RANK
        for axis in range(self.items.rank if self.items.rank != NO_RANK else 0):
            self.items.dims[axis] = -1 if dims[axis] is None else dims[axis]

    def resize(self, int64_t length):
        if length < 0 or not resize_items(self.items, length):
            raise MemoryError

    cdef Value* element(self, int64_t index) except NULL:
        if not 0 <= index < self.items.length:
            raise IndexError(f"index {index} is out of range")
        return &self.items.values[index]

    def get(self, int64_t index):
        return to_python(self.element(index)) if self.element(index).dtype > 0 else None

    def put(self, int64_t index, value):
        from_python(self.element(index), value, self.items.dtype)

    def clear(self, int64_t index):
        if not self.element(index).dtype:
            self.element(index).rank = OPAQUE
        clear(self.element(index))

    def is_cleared(self, int64_t index):
        return self.element(index).dtype == CLEARED

    def dims_at(self, int64_t index):
        cdef Value* element = self.element(index)
        if not element.dtype or element.rank == OPAQUE:
            return None
        return [element.dims[axis] for axis in range(element.rank)]


cdef PyTypeObject* elements_type = <PyTypeObject*>Elements


cdef inline void clear(Value* element) noexcept nogil:
    release(element)
    element.dtype = CLEARED


cdef class ElementAction(Action):
    cdef int dtype

    def __init__(self, int dtype):
        self.dtype = dtype

    cdef void* elements_of(self, const Value* handle) noexcept nogil:
        cdef void* elements = instance_behind(handle, elements_type)
        return elements if elements != NULL and (<Elements>elements).items.dtype == self.dtype else NULL


cdef class Write(ElementAction):
    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil:
        cdef void* elements = self.elements_of(inputs[0])
        if elements == NULL or inputs[1].rank != 0:
            return DECLINE
        cdef Items* items = (<Elements>elements).items
        cdef int64_t index = inputs[1].small.i32
        if index < 0 or not fits(items, inputs[2]):
            return DECLINE
        if (<Elements>elements).is_identical and (items.rank < 0 or checked_size(items.rank, items.dims) < 0):
            return DECLINE  # the first write, which fixes the shape
        if index >= items.length and not ((<Elements>elements).is_dynamic and resize_items(items, index + 1)):
            return DECLINE
        if items.values[index].dtype or not keep(&items.values[index], inputs[2]):
            return DECLINE
        share(outputs[0], inputs[3])
        return OK


cdef class Read(ElementAction):
    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil:
        cdef void* elements = self.elements_of(inputs[0])
        if elements == NULL or inputs[1].rank != 0:
            return DECLINE
        cdef Items* items = (<Elements>elements).items
        cdef int64_t index = inputs[1].small.i32
        if not 0 <= index < items.length or items.values[index].dtype <= 0:
            return DECLINE
        share(outputs[0], &items.values[index])
        if (<Elements>elements).clears_after_read:
            clear(&items.values[index])
        return OK


cdef class Push(ElementAction):
    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil:
        cdef void* elements = self.elements_of(inputs[0])
        if elements == NULL:
            return DECLINE
        cdef Items* items = (<Elements>elements).items
        if not (may_append(items, inputs[1]) and append(items, inputs[1])):
            return DECLINE
        share(outputs[0], inputs[1])
        return OK


cdef class Pop(ElementAction):
    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil:
        cdef void* elements = self.elements_of(inputs[0])
        if elements == NULL:
            return DECLINE
        cdef Items* items = (<Elements>elements).items
        if items.length == 0 or items.values[items.length - 1].dtype <= 0:
            return DECLINE
        share(outputs[0], &items.values[items.length - 1])
        resize_items(items, items.length - 1)
        return OK
