"""The loops over strings that are too hot for Python. The references of string ops call them."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from graphrt.kernels.hashes cimport Pair, farm_hash, murmur_hash, sip_hash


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


def ngrams(list tokens, Py_ssize_t width, bytes separator not None):
    """Each run of `width` neighbouring tokens, joined."""
    cdef list joined = []
    cdef Py_ssize_t first, index, size, gap = len(separator)
    cdef bytes token, gram
    cdef char* out
    if width < 1:
        raise ValueError("an n-gram needs a token")
    for first in range(len(tokens) - width + 1):
        size = gap * (width - 1)
        for index in range(first, first + width):
            token = tokens[index]
            size += len(token)
        gram = PyBytes_FromStringAndSize(NULL, size)
        out = PyBytes_AS_STRING(gram)
        for index in range(first, first + width):
            if index > first:
                out = append(out, PyBytes_AS_STRING(separator), gap)
            token = <bytes>tokens[index]
            out = append(out, PyBytes_AS_STRING(token), len(token))
        joined.append(gram)
    return joined


cdef inline char* append(char* out, const char* data, Py_ssize_t size) noexcept:
    if size == 1:
        out[0] = data[0]
    else:
        memcpy(out, data, size)
    return out + size
