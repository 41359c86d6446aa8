"""Values to and from NumPy arrays and other Python objects."""

cimport numpy as cnp
from cpython.bytes cimport (
    PyBytes_AS_STRING, PyBytes_CheckExact, PyBytes_FromStringAndSize, PyBytes_GET_SIZE,
)
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from graphrt.kernels.core.base cimport MAX_RANK, OPAQUE, byte_limit
from graphrt.kernels.core.memory cimport (
    IN_ARENA, IN_OBJECT, ON_HEAP, STRING, VARIANT, Buffer, Items, bytes_of, data_of, is_inline,
    items_of, make_list, new_object_buffer, release, resize_items, share,
)
from graphrt.kernels.core.strings cimport String, holds_strings, make_strings, strings_of, text_of

from graphrt import limits
from graphrt.errors import ResourceExhaustedError

cnp.import_array()

cdef extern from "Python.h":
    Py_ssize_t reference_count "Py_REFCNT"(PyObject*)

cdef extern from "numpy/arrayobject.h":
    object new_array "PyArray_NewFromDescr"(
        void* kind, cnp.dtype dtype, int rank, const void* dims, void* strides, void* data,
        int flags, void* parent,
    )
    char array_type "PyArray_Type"

cdef enum:
    MOST_LIST_NESTING = 200  # in Python, where each level takes frames of the stack
    RECENT_BITS = 8

cdef object codec = None
cdef list numpy_dtypes = [None] * 32


def set_codec(given):
    """Say how dtypes and lists look in Python; see `Codec` in the stub."""
    global codec
    codec = given


cdef class Block:
    """Keeps a heap buffer alive as the memory of an array."""

    cdef Value value

    def __dealloc__(self):
        release(&self.value)


cdef object holder_of(const Value* value):
    cdef Block block = Block.__new__(Block)
    share(&block.value, value)
    return block


cdef cnp.ndarray array_like(const Value* value, char* data, int flags):
    dtype = numpy_dtypes[value.dtype]
    if dtype is None:
        dtype = numpy_dtypes[value.dtype] = codec.numpy_dtype(value.dtype)
    Py_INCREF(dtype)  # the array takes this reference
    return new_array(&array_type, dtype, value.rank, value.dims, NULL, data, flags, NULL)


cdef cnp.ndarray copy_of(const Value* value):
    cdef cnp.ndarray array = array_like(value, NULL, 0)
    memcpy(cnp.PyArray_DATA(array), data_of(value), bytes_of(value))
    return array


cdef cnp.ndarray array_over(const Value* value, int flags):
    cdef Block block = <Block>holder_of(value)
    cdef cnp.ndarray array = array_like(value, block.value.data, flags)
    cnp.set_array_base(array, block)
    return array


cdef object to_view(const Value* value):
    if value.owner != NULL and (<Buffer*>value.owner).kind == ON_HEAP:
        return array_over(value, cnp.NPY_ARRAY_CARRAY_RO)
    return to_python(value)


# Whether the elements lie in a feed or the arena, where no count of holders can keep them.
cdef inline bint is_transient(const Value* value) noexcept:
    cdef Buffer* owner = <Buffer*>value.owner
    return value.rank != OPAQUE and not is_inline(value) and (owner == NULL or owner.kind == IN_ARENA)


cdef list call_on_loan(object reference, Value** values, int count, object lender):
    cdef list inputs = []
    cdef const char* start
    cdef int i
    for i in range(count):
        if is_transient(values[i]):
            inputs.append(array_like(values[i], values[i].data, cnp.NPY_ARRAY_CARRAY_RO))
            cnp.set_array_base(inputs[i], lender)
        else:
            inputs.append(to_view(values[i]))
    cdef list outputs = list(reference(inputs))
    for position, output in enumerate(outputs):
        start = cnp.PyArray_BYTES(<cnp.ndarray?>output)
        for i in range(count):
            if is_transient(values[i]) and 0 <= start - values[i].data <= bytes_of(values[i]):
                outputs[position] = output.copy()
                break
    return outputs


cdef bint is_whole_of(const Value* value, cnp.ndarray array):
    return (
        cnp.PyArray_DATA(array) == value.data
        and cnp.PyArray_NDIM(array) == value.rank
        and memcmp(cnp.PyArray_DIMS(array), value.dims, value.rank * sizeof(int64_t)) == 0
        and array.descr is numpy_dtypes[value.dtype]
    )


cdef object to_python(const Value* value):
    cdef Buffer* owner = <Buffer*>value.owner
    cdef cnp.ndarray view
    if items_of(value) != NULL:
        return list_to_python(items_of(value), 0)
    if holds_strings(value):
        view = mirrored_strings(value) if owner.mirrors_text else copied_strings(value)
        cnp.PyArray_CLEARFLAGS(view, cnp.NPY_ARRAY_WRITEABLE)
        return view
    if owner == NULL or owner.kind != IN_OBJECT:
        return None if value.rank == OPAQUE else copy_of(value)
    source = <object>owner.source
    if value.rank == OPAQUE or is_whole_of(value, source):
        return source
    view = array_like(value, value.data, cnp.NPY_ARRAY_CARRAY_RO)
    cnp.set_array_base(view, source)
    return view


cdef object to_result(Value* value):
    cdef Buffer* owner = <Buffer*>value.owner
    cdef bint is_alone = owner != NULL and owner.count == 1
    if holds_strings(value) and not owner.mirrors_text:
        result = copied_strings(value) if value.rank else copied_strings(value)[()]
    elif value.rank == OPAQUE or value.dtype == STRING:
        result = to_python(value)
        if cnp.PyArray_Check(result):
            result = result.copy() if result.ndim else result[()]
    elif value.rank == 0:
        result = copy_of(value)[()]
    elif is_alone and owner.kind == ON_HEAP and 2 * bytes_of(value) > owner.size:
        result = array_over(value, cnp.NPY_ARRAY_CARRAY)
    elif is_alone and owner.kind == IN_OBJECT and is_private(owner, value):
        result = <object>owner.source
    else:
        result = copy_of(value)
    release(value)
    return result


# Whether only this run can reach the array that a reference op returned.
cdef bint is_private(Buffer* owner, const Value* value):
    if reference_count(<PyObject*>owner.source) != 1:
        return False
    cdef cnp.ndarray array = <object>owner.source
    cdef int flags = cnp.NPY_ARRAY_OWNDATA | cnp.NPY_ARRAY_WRITEABLE
    return cnp.PyArray_CHKFLAGS(array, flags) and is_whole_of(value, array)


cdef inline bint is_native(object source):
    return (
        cnp.PyArray_Check(source)
        and cnp.PyArray_TYPE(source) != cnp.NPY_OBJECT
        and cnp.PyArray_NDIM(source) <= MAX_RANK
    )


# To NumPy any byte but 0 is true, as in `mask.view(bool)`. Kernels count on 0 and 1.
cdef bint has_stray_bools(cnp.ndarray dense) noexcept:
    if cnp.PyArray_TYPE(dense) != cnp.NPY_BOOL:
        return False
    cdef const uint8_t* flags = <const uint8_t*>cnp.PyArray_DATA(dense)
    cdef int64_t position, size = cnp.PyArray_SIZE(dense)
    cdef uint8_t seen = 0
    for position in range(size):
        seen |= flags[position]
    return seen > 1


def normalized(cnp.ndarray array not None):
    """`array` in C order, with 1 for every true bool. It is copied only if it must be."""
    cdef cnp.ndarray dense = array if cnp.PyArray_ISCARRAY_RO(array) else array.copy()
    return dense.view("u1").astype("?") if has_stray_bools(dense) else dense


cdef void point_at(Value* value, cnp.ndarray array, int dtype) noexcept:
    release(value)
    value.dtype, value.itemsize = dtype, cnp.PyArray_ITEMSIZE(array)
    value.rank, value.size = cnp.PyArray_NDIM(array), 1
    for axis in range(value.rank):
        value.dims[axis] = cnp.PyArray_DIM(array, axis)
        value.size *= value.dims[axis]
    value.data = cnp.PyArray_BYTES(array)
    if is_inline(value):
        value.data = <char*>memcpy(value.small.bytes, value.data, bytes_of(value))


cdef int from_python(Value* value, object source, int dtype) except -1:
    if is_native(source):
        if not cnp.PyArray_ISCARRAY_RO(source) or has_stray_bools(source):
            source = normalized(source)
        point_at(value, source, dtype)
        if not is_inline(value):
            value.owner = new_object_buffer(source)
    elif dtype == STRING and strings_from_python(value, source):
        pass
    elif dtype != VARIANT or not list_from_python(value, codec.unpack_list(source)):
        release(value)
        value.dtype, value.itemsize, value.rank, value.size = dtype, 0, OPAQUE, 0
        value.owner = new_object_buffer(source)
        if cnp.PyArray_Check(source):
            value.size = cnp.PyArray_NDIM(source)
            for axis in range(min(value.size, MAX_RANK)):
                value.dims[axis] = cnp.PyArray_DIM(source, axis)
    return 0


cdef int borrow(Value* value, object array, int dtype) except -1:
    if not is_native(array):
        return from_python(value, frozen_copy(array) if cnp.PyArray_Check(array) else array, dtype)
    if has_stray_bools(array):
        return from_python(value, array, dtype)
    point_at(value, array, dtype)
    return 0


cdef bint is_all_bytes(object array) noexcept:
    if not cnp.PyArray_CheckExact(array) or cnp.PyArray_TYPE(array) != cnp.NPY_OBJECT:
        return False
    if not cnp.PyArray_ISCARRAY_RO(array):
        return False
    cdef PyObject* item
    for item in (<PyObject**>cnp.PyArray_DATA(array))[: cnp.PyArray_SIZE(array)]:
        if item == NULL or not PyBytes_CheckExact(<object>item):
            return False
    return True


cdef cnp.ndarray frozen_copy(cnp.ndarray array):
    array = cnp.PyArray_NewCopy(array, cnp.NPY_CORDER)
    cnp.PyArray_CLEARFLAGS(array, cnp.NPY_ARRAY_WRITEABLE)
    return array


# The bytes stay in their objects, which an array that nobody can write holds.
cdef bint strings_from_python(Value* value, object source) except -1:
    if not cnp.PyArray_Check(source) or cnp.PyArray_NDIM(source) > MAX_RANK:
        return False
    if cnp.PyArray_SIZE(source) > byte_limit() // <int64_t>sizeof(String):
        return False
    cdef cnp.ndarray array = source
    cdef int flags = cnp.NPY_ARRAY_OWNDATA | cnp.NPY_ARRAY_CARRAY_RO
    if cnp.PyArray_ISWRITEABLE(array) or not cnp.PyArray_CHKFLAGS(array, flags):
        array = frozen_copy(array)
    if not is_all_bytes(array):
        return False
    if not make_strings(value, cnp.PyArray_NDIM(array), <int64_t*>cnp.PyArray_DIMS(array)):
        return False
    cdef Buffer* text = new_object_buffer(array)
    cdef PyObject** items = <PyObject**>cnp.PyArray_DATA(array)
    cdef int64_t i, size
    (<Buffer*>value.owner).source, (<Buffer*>value.owner).mirrors_text = text, True
    for i in range(value.size):
        size = PyBytes_GET_SIZE(<object>items[i])
        strings_of(value)[i] = String(<const uint8_t*>PyBytes_AS_STRING(<object>items[i]), size)
        text.size = max(text.size, size)  # only whether it is 0 matters
    return True


# The array that they came from, or a part of it.
cdef object mirrored_strings(const Value* value):
    cdef cnp.ndarray source = <object>text_of(value).source
    cdef PyObject** first = <PyObject**>cnp.PyArray_DATA(source)
    if cnp.PyArray_NDIM(source) == value.rank:
        if not value.rank or not memcmp(cnp.PyArray_DIMS(source), value.dims, 8 * value.rank):
            return source
    first += strings_of(value) - <String*>(<Buffer*>value.owner).memory
    view = array_like(value, <char*>first, cnp.NPY_ARRAY_CARRAY_RO)
    cnp.set_array_base(view, source)
    return view


# Elements that a gather or a tile has repeated mostly share an object.
cdef cnp.ndarray copied_strings(const Value* value):
    cdef cnp.ndarray array = array_like(value, NULL, 0)
    cdef PyObject** items = <PyObject**>cnp.PyArray_DATA(array)
    cdef const String* strings = strings_of(value)
    cdef int64_t[1 << RECENT_BITS] recent
    cdef int64_t i, earlier, made = 0, most = byte_limit()
    cdef uint64_t place
    memset(recent, 0, sizeof(recent))
    for i in range(value.size):
        place = <size_t>strings[i].data * <uint64_t>0x9E3779B97F4A7C15ULL >> (64 - RECENT_BITS)
        earlier, recent[place] = recent[place], i
        if i and memcmp(&strings[earlier], &strings[i], sizeof(String)) == 0:
            item = <object>items[earlier]
        else:
            made += strings[i].size
            if made > most:
                limits.check_text(made)
            item = PyBytes_FromStringAndSize(<const char*>strings[i].data, strings[i].size)
        Py_INCREF(item)
        Py_XDECREF(items[i])
        items[i] = <PyObject*>item
    return array


cdef object list_to_python(const Items* items, int depth):
    if depth > MOST_LIST_NESTING:
        raise ResourceExhaustedError("lists are nested too deeply.", "keep the items in one list.")
    dims = None if items.rank < 0 else [items.dims[axis] for axis in range(items.rank)]
    values = [None] * items.length
    for i in range(items.length):
        if items_of(&items.values[i]) != NULL:
            values[i] = list_to_python(items_of(&items.values[i]), depth + 1)
        elif items.values[i].dtype:
            values[i] = to_python(&items.values[i])
    return codec.pack_list(items.dtype, dims, values, items.max_length)


cdef bint list_from_python(Value* value, tuple fields) except -1:
    if fields is None:
        return False
    dtype, itemsize, dims, values, max_length = fields
    if dims is not None and len(dims) > MAX_RANK:
        return False
    cdef Items* items = make_list(value)
    if items == NULL or not resize_items(items, len(values)):
        raise MemoryError
    items.dtype, items.itemsize, items.max_length = dtype, itemsize, max_length
    if dims is not None:
        items.rank = len(dims)
        for axis in range(items.rank):
            items.dims[axis] = dims[axis]
    for i in range(items.length):
        if values[i] is not None:
            from_python(&items.values[i], values[i], dtype)
    return True
