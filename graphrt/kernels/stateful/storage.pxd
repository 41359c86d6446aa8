from libc.stdint cimport int64_t, uint64_t

from graphrt.kernels.core.actions cimport Action
from graphrt.kernels.core.base cimport Value
from graphrt.kernels.core.epochs cimport Epoch


cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_mutex_t:
        pass


# A variable's value. Between `acquire` and `let_go`, `held` may be read, and after `make_writable`
# written; a writer then calls `changed`. `held.dtype` is 0 while there is no value.
cdef class Storage:
    cdef Value held
    cdef int dtype_number
    cdef readonly int64_t version
    cdef public bint is_folded
    cdef readonly bint is_away  # only a device has the value, so `held` has none and actions decline
    cdef readonly Epoch epoch
    cdef public Epoch other_epoch  # eager code's, once that shares a Session's variable
    cdef pthread_mutex_t mutex

    cdef void acquire(self) noexcept nogil
    cdef void let_go(self) noexcept nogil
    cdef bint make_writable(self) noexcept nogil
    cdef void changed(self, bint is_reshaped) noexcept nogil
    cdef void replace(self, Value* value) noexcept nogil


cdef class VariableAction(Action):
    cdef int dtype
    cdef bint option, gives_ref

    cdef int act_locked(self, Storage storage, Value** inputs, Value** outputs) noexcept nogil


# The Storage behind a handle or a reference if it is a variable of `dtype`, or NULL.
cdef void* storage_of(const Value* handle, int dtype) noexcept nogil
cdef bint same_shape(const Value* a, const Value* b) noexcept nogil
