from graphrt.kernels.base cimport Value


cdef class Handle:
    cdef Value value
    cdef const char* origin  # where a small borrowed tensor really lies; `value` has only a copy
    cdef object lender       # keeps `origin` alive
    cdef readonly object dtype
    cdef readonly object placed   # the Device, or None for the first CPU
    cdef readonly object pending  # while the value is not there: `pending.wait()` gets it or raises
    cdef readonly object payload  # what stands for the value on a device that is no CPU
    cdef readonly object payload_shape
    cdef public object item       # for a variable's handle, what is known of its value
    cdef object __weakref__

    cdef Value* on_host(self) except NULL
    cpdef wait(self)


cdef Handle new_handle(object dtype)
cpdef Handle from_array(object array, object dtype)


cdef inline bint is_plain(Handle handle) noexcept:
    return handle.pending is None and handle.placed is None
