from graphrt.kernels.core.base cimport Value


cdef class Handle:
    cdef Value value
    # The array of a borrowed tensor, which may change. As with a feed, `value` has no owner then,
    # so that whatever keeps it makes a copy.
    cdef object lender
    cdef readonly object dtype
    cdef readonly object _placed   # the Device, or None for the first CPU
    cdef readonly object _pending  # while the value is not there: its `wait()` gets it or raises
    cdef readonly object payload  # what stands for the value on a device that is no CPU
    cdef readonly object _payload_shape
    cdef public object known_item  # for a variable's handle, what is known of its value
    cdef object __weakref__

    cdef Value* on_host(self) except NULL
    cpdef wait(self)


cdef Handle new_handle(object dtype)
cpdef Handle from_array(object array, object dtype)


cdef inline bint is_plain(Handle handle) noexcept:
    return handle._pending is None and handle._placed is None
