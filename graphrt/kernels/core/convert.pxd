from graphrt.kernels.core.base cimport Value

# A Python value for a reference op. It stays valid whatever the run does next.
cdef object to_python(const Value* value)
# A result that belongs to the caller: a writable array, or a scalar at rank 0. Releases `value`.
cdef object to_result(Value* value)
# The same, but a read-only view where `value` is on the heap.
cdef object to_view(const Value* value)
# The arrays that `reference` gives for `values`, which it reads in place and does not keep. A
# traceback may keep them even so, and with them `lender`, which must then keep their memory.
cdef list call_on_loan(object reference, Value** values, int count, object lender)
# Hold `source`, which nobody will write, in `value`.
cdef int from_python(Value* value, object source, int dtype) except -1
# Whether `array` is a dense one of objects, all of them bytes.
cdef bint is_all_bytes(object array) noexcept
# An object that shares `value`.
cdef object holder_of(const Value* value)
# Hold a feed for as long as the caller's array is alive.
cdef int borrow(Value* value, object array, int dtype) except -1
