"""The loops over strings that are too hot for Python. The references of string ops call them."""

cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from graphrt.kernels.media.hashes cimport Pair, farm_hash, murmur_hash, sip_hash

import numpy as np

cnp.import_array()

cdef enum:
    RECENT = 1024


def hash_buckets(list strings, uint64_t buckets, str method, uint64_t key0=0, uint64_t key1=0):
    """The bucket of each string, as the bytes of int64s. `method` is farm, murmur or sip."""
    cdef bytearray result = bytearray(8 * len(strings))
    cdef int64_t* out = <int64_t*><char*>result
    cdef bint is_farm = method == "farm", is_murmur = method == "murmur"
    cdef const uint8_t* data
    cdef uint64_t hashed
    cdef Py_ssize_t index
    cdef bytes string
    if buckets == 0:
        raise ValueError("there are no buckets")
    for index in range(len(strings)):
        string = strings[index]
        data = string
        if is_farm:
            hashed = farm_hash(data, len(string))
        elif is_murmur:
            hashed = murmur_hash(data, len(string))
        else:
            hashed = sip_hash(data, len(string), Pair(key0, key1))
        out[index] = hashed % buckets
    return result


def text_size(strings):
    """The bytes in all elements. Many may share one string, so this can far exceed the memory."""
    cdef cnp.ndarray flat = np.ascontiguousarray(strings, object)
    cdef PyObject** items = <PyObject**>cnp.PyArray_DATA(flat)
    cdef Py_ssize_t index
    cdef double total = 0  # which cannot overflow, and is exact below 8 PiB
    for index in range(cnp.PyArray_SIZE(flat)):
        total += len(<bytes?><object>items[index])
    return int(total)


def ngrams(cnp.ndarray tokens not None, Py_ssize_t width, bytes separator not None):
    """Each run of `width` neighbouring tokens, joined. Short ones that recur share an object."""
    if width < 1:
        raise ValueError("an n-gram needs a token")
    tokens = np.ascontiguousarray(tokens, object).reshape(-1)
    cdef PyObject** items = <PyObject**>cnp.PyArray_DATA(tokens)
    result = np.empty(max(tokens.shape[0] - width + 1, 0), object)
    cdef PyObject** joined = <PyObject**>cnp.PyArray_DATA(result)
    cdef Py_ssize_t first, index, size, gap = PyBytes_GET_SIZE(separator)
    cdef uint64_t recent_keys[RECENT]
    cdef PyObject* recent[RECENT]
    cdef uint64_t key, place
    memset(recent_keys, 0, sizeof(recent_keys))
    for first in range(len(result)):
        size, key = gap * (width - 1), 1
        for index in range(first, first + width):
            size += PyBytes_GET_SIZE(<bytes?><object>items[index])
            if size < 8:
                key = with_bytes(key, <PyObject*>separator) if index > first else key
                key = with_bytes(key, items[index])
        place = (key * <uint64_t>0x9E3779B97F4A7C15ULL >> 40) % RECENT
        if size < 8 and recent_keys[place] == key:
            gram = <object>recent[place]
        else:
            gram = PyBytes_FromStringAndSize(NULL, size)
            join(PyBytes_AS_STRING(gram), items + first, width, separator)
            if size < 8:
                recent_keys[place], recent[place] = key, <PyObject*>gram
        Py_INCREF(gram)
        Py_XDECREF(joined[first])
        joined[first] = <PyObject*>gram
    return result


# `key` with the bytes of `string` shifted in.
cdef inline uint64_t with_bytes(uint64_t key, PyObject* string) noexcept:
    cdef Py_ssize_t index
    for index in range(PyBytes_GET_SIZE(<object>string)):
        key = key << 8 | <uint8_t>PyBytes_AS_STRING(<object>string)[index]
    return key


cdef inline void join(char* out, PyObject** tokens, Py_ssize_t count, bytes separator) noexcept:
    cdef Py_ssize_t index
    for index in range(count):
        if index:
            out = append(out, <PyObject*>separator)
        out = append(out, tokens[index])


cdef inline char* append(char* out, PyObject* string) noexcept:
    cdef const char* data = PyBytes_AS_STRING(<object>string)
    cdef Py_ssize_t size = PyBytes_GET_SIZE(<object>string)
    if size == 1:
        out[0] = data[0]
    else:
        memcpy(out, data, size)
    return out + size
