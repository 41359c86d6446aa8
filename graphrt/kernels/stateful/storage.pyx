"""The value of a variable, and the actions that read and assign it.

A read shares the buffer. An update works in place when nothing else holds that buffer, and on a
copy otherwise, so every read is a snapshot.
"""

from cpython.object cimport PyObject, PyTypeObject
from libc.stdint cimport int32_t
from libc.string cimport memcmp, memcpy
from posix.unistd cimport usleep

from graphrt.kernels.core.actions cimport instance_behind
from graphrt.kernels.core.base cimport DECLINE, FLOAT32, FLOAT64, INT32, INT64, OK, OPAQUE
from graphrt.kernels.core.checks cimport put_int
from graphrt.kernels.core.convert cimport from_python, to_view
from graphrt.kernels.core.epochs cimport atomic_add
from graphrt.kernels.core.memory cimport (
    ON_HEAP, Buffer, bytes_of, is_inline, keep, make_tensor, move, release, share,
)

import struct

cdef extern from "Python.h" nogil:
    PyObject* item_of "PyList_GET_ITEM"(PyObject* unchanging, Py_ssize_t index)

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_mutexattr_t:
        pass
    enum: PTHREAD_MUTEX_RECURSIVE
    int pthread_mutexattr_init(pthread_mutexattr_t*)
    int pthread_mutexattr_settype(pthread_mutexattr_t*, int)
    int pthread_mutex_init(pthread_mutex_t*, pthread_mutexattr_t*)
    int pthread_mutex_lock(pthread_mutex_t*)
    int pthread_mutex_trylock(pthread_mutex_t*)
    int pthread_mutex_unlock(pthread_mutex_t*)

ctypedef fused number:
    float
    double
    int32_t
    int64_t


# A hint that Python waits for this variable, which a loop would else retake before it has woken.
cdef void* awaited = NULL
cdef Epoch NO_SESSION = Epoch()


cdef class Storage:
    def __cinit__(self, *arguments, **options):
        self.renew_lock()
        self.epoch = NO_SESSION

    def renew_lock(self):
        """For a forked child, which cannot let go of what its parent's thread took."""
        global awaited
        if awaited == <void*>self:  # by a thread that is not there
            awaited = NULL
        cdef pthread_mutexattr_t recursive
        pthread_mutexattr_init(&recursive)
        pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE)
        pthread_mutex_init(&self.mutex, &recursive)

    def __init__(self, int dtype, Epoch epoch not None):
        self.dtype_number, self.epoch = dtype, epoch

    def __dealloc__(self):
        release(&self.held)

    def __enter__(self):
        global awaited
        if pthread_mutex_trylock(&self.mutex):
            with nogil:  # the holder may need the GIL before it can let go
                awaited = <void*>self
                pthread_mutex_lock(&self.mutex)
                awaited = NULL

    def __exit__(self, *_):
        self.let_go()

    @property
    def value(self):
        with self:
            if not self.held.dtype:
                return None
            value = to_view(&self.held)
            from_python(&self.held, value, self.dtype_number)  # the same object from now on
            return value

    def store(self, value):
        cdef Value new
        new.owner, new.dtype, new.rank = NULL, 0, OPAQUE
        if value is not None:
            from_python(&new, value, self.dtype_number)
        with self:
            self.replace(&new)

    def leave(self, bint is_reshaped):
        """Note a new value that lies on a device."""
        with self:
            release(&self.held)
            self.held.dtype, self.held.rank, self.is_away = 0, OPAQUE, True
            self.changed(is_reshaped)

    def come_back(self, value):
        """Take the host's copy of that value, which is no change."""
        with self:
            from_python(&self.held, value, self.dtype_number)
            self.is_away = False

    cdef void acquire(self) noexcept nogil:
        if awaited == <void*>self:
            usleep(50)
        pthread_mutex_lock(&self.mutex)

    cdef void let_go(self) noexcept nogil:
        pthread_mutex_unlock(&self.mutex)

    cdef bint make_writable(self) noexcept nogil:
        cdef Buffer* owner = <Buffer*>self.held.owner
        cdef Value copy
        if is_inline(&self.held) or (owner.kind == ON_HEAP and owner.count == 1):
            return True
        copy.owner = NULL
        if not make_tensor(&copy, self.held.dtype, self.held.itemsize, self.held.rank, self.held.dims):
            return False
        memcpy(copy.data, self.held.data, bytes_of(&copy))
        move(&self.held, &copy)
        return True

    cdef void changed(self, bint is_reshaped) noexcept nogil:
        self.version += 1
        if self.is_folded or is_reshaped:
            self.is_folded = False
            atomic_add(&self.epoch.value, 1)
            if self.other_epoch is not None:
                atomic_add(&self.other_epoch.value, 1)

    cdef void replace(self, Value* value) noexcept nogil:
        cdef bint is_reshaped = not (self.held.dtype and same_shape(&self.held, value))
        move(&self.held, value)
        self.is_away = False
        self.changed(is_reshaped)


cdef PyTypeObject* storage_type = <PyTypeObject*>Storage


cdef void* storage_of(const Value* handle, int dtype) noexcept nogil:
    cdef void* storage = instance_behind(handle, storage_type)
    return storage if storage != NULL and (<Storage>storage).dtype_number == dtype else NULL


# False for opaque values, of which only the references can tell.
cdef bint same_shape(const Value* a, const Value* b) noexcept nogil:
    return a.rank == b.rank != OPAQUE and memcmp(a.dims, b.dims, a.rank * sizeof(int64_t)) == 0


cdef class Outdated(Action):
    """Whether any of the variables has left its version in `versions`, into a bool scalar's slot."""

    cdef Epoch epoch
    cdef int64_t checked_at
    cdef Py_ssize_t count
    cdef list variables
    cdef bytes versions
    cdef const int64_t* version_of

    def __init__(self, Epoch epoch not None, dict versions not None):
        self.epoch, self.checked_at, self.count = epoch, -1, len(versions)
        self.variables = [<Storage?>variable for variable in versions]
        self.versions = struct.pack(f"{self.count}q", *versions.values())
        self.version_of = <const int64_t*><const char*>self.versions

    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil:
        cdef int64_t now = self.epoch.value
        cdef Py_ssize_t i
        outputs[0].small.b = False
        if now == self.checked_at:
            return OK
        for i in range(self.count):
            if (<Storage>item_of(<PyObject*>self.variables, i)).version != self.version_of[i]:
                outputs[0].small.b = True
                return OK
        self.checked_at = now
        return OK


cdef class VariableAction(Action):
    """Acts on the variable of input 0 while it is locked. An output of an update is that input."""

    def __init__(self, int dtype, bint option=False, bint gives_ref=False):
        self.dtype, self.option, self.gives_ref = dtype, option, gives_ref

    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil:
        cdef void* storage = storage_of(inputs[0], self.dtype)
        if storage == NULL:
            return DECLINE
        (<Storage>storage).acquire()
        cdef int status = self.act_locked(<Storage>storage, inputs, outputs)
        (<Storage>storage).let_go()
        if status == OK and self.gives_ref:
            share(outputs[0], inputs[0])
        return status

    cdef int act_locked(self, Storage storage, Value** inputs, Value** outputs) noexcept nogil:
        return DECLINE


cdef class Read(VariableAction):
    cdef int act_locked(self, Storage storage, Value** inputs, Value** outputs) noexcept nogil:
        if not storage.held.dtype:
            return DECLINE
        share(outputs[0], &storage.held)
        return OK


cdef class Measure(Action):
    """The shape of a variable of any dtype, as int64 or else as int32."""

    cdef bint is_wide

    def __init__(self, bint is_wide):
        self.is_wide = is_wide

    cdef int act(self, Value** inputs, Value** outputs, uint64_t dying) noexcept nogil:
        cdef void* storage = instance_behind(inputs[0], storage_type)
        if storage == NULL:
            return DECLINE
        (<Storage>storage).acquire()
        cdef Value held = (<Storage>storage).held
        (<Storage>storage).let_go()
        cdef int64_t axis, rank = held.rank
        if not held.dtype or held.rank == OPAQUE:
            return DECLINE
        if not make_tensor(outputs[0], INT64 if self.is_wide else INT32, 4 << self.is_wide, 1, &rank):
            return DECLINE
        for axis in range(rank):
            if not self.is_wide and held.dims[axis] >> 31:
                return DECLINE
            put_int(outputs[0], axis, held.dims[axis])
        return OK


cdef class Assign(VariableAction):
    """With `option`, the shape may not change."""

    cdef int act_locked(self, Storage storage, Value** inputs, Value** outputs) noexcept nogil:
        cdef Value new
        new.owner = NULL
        cdef bint has_value = storage.held.dtype or storage.is_away
        if self.option and has_value and not same_shape(&storage.held, inputs[1]):
            return DECLINE
        if not keep(&new, inputs[1]):
            return DECLINE
        storage.replace(&new)
        return OK


cdef void accumulate(number* total, const number* part, int64_t count, bint subtracts) noexcept nogil:
    cdef int64_t i
    if subtracts:
        for i in range(count):
            total[i] -= part[i]
    else:
        for i in range(count):
            total[i] += part[i]


cdef class Accumulate(VariableAction):
    """Adds; with `option`, subtracts. For float32, float64, int32 and int64."""

    cdef int act_locked(self, Storage storage, Value** inputs, Value** outputs) noexcept nogil:
        cdef Value* total = &storage.held
        cdef const char* part = inputs[1].data
        if not total.dtype or not same_shape(total, inputs[1]) or not storage.make_writable():
            return DECLINE
        if self.dtype == FLOAT32:
            accumulate(<float*>total.data, <const float*>part, total.size, self.option)
        elif self.dtype == FLOAT64:
            accumulate(<double*>total.data, <const double*>part, total.size, self.option)
        elif self.dtype == INT32:
            accumulate(<int32_t*>total.data, <const int32_t*>part, total.size, self.option)
        elif self.dtype == INT64:
            accumulate(<int64_t*>total.data, <const int64_t*>part, total.size, self.option)
        else:
            return DECLINE
        storage.changed(False)
        return OK
