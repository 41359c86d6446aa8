"""What an eager tensor holds: a Value, a device's payload, or the promise of one of them."""

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from graphrt.kernels.core.base cimport MAX_RANK, OPAQUE
from graphrt.kernels.core.convert cimport borrow, from_python, to_view
from graphrt.kernels.core.memory cimport bytes_of, is_inline, make_tensor, release, share

from graphrt import limits
from graphrt.errors import FailedPreconditionError

cnp.import_array()

cdef extern from *:
    """
    #define grt_instance_of(kind, no_arguments) \\
        ((PyTypeObject*)(kind))->tp_new((PyTypeObject*)(kind), no_arguments, NULL)
    """
    object instance_of "grt_instance_of"(object kind, tuple no_arguments)

cdef object tensor_type = Handle


def set_tensor_type(kind):
    """Name the subclass of Handle that results are to be."""
    global tensor_type
    tensor_type = kind


class _Released:
    @staticmethod
    def wait():
        raise FailedPreconditionError("the tensor was released.", "release it after its last use.")


cdef class Handle:
    def __dealloc__(self):
        release(&self.value)

    cpdef wait(self):
        """Block until the tensor is computed. Raises if that failed."""
        pending = self._pending
        if pending is not None:
            pending.wait()

    cdef Value* on_host(self) except NULL:
        if self._pending is not None:
            self.wait()
        if self.payload is not None:
            raise TypeError("the tensor is not on the host")
        if self.lender is not None and is_inline(&self.value):
            memcpy(self.value.small.bytes, cnp.PyArray_DATA(self.lender), bytes_of(&self.value))
        return &self.value

    @property
    def _dims(self):
        self.wait()
        if self.payload is not None:
            return self._payload_shape.dims
        if self.value.rank == OPAQUE:
            return getattr(to_view(&self.value), "shape", ())
        return tuple([self.value.dims[axis] for axis in range(self.value.rank)])

    def contents(self):
        """The value of a tensor on the host: an array that nobody may write, or an object."""
        cdef Value* value = self.on_host()
        return to_view(value) if self.lender is None else self.lender

    def _alias(self, device):
        """Another tensor with the same value, which counts as being on `device`."""
        cdef Handle twin = new_handle(self.dtype)
        twin._adopt(self)
        twin._placed = device
        return twin

    def _adopt(self, Handle other not None):
        """Take the value of `other`, and stop pending."""
        other.wait()
        share(&self.value, &other.value)
        self.lender, self._placed = other.lender, other._placed
        self.payload, self._payload_shape = other.payload, other._payload_shape
        self.known_item = self.known_item or other.known_item
        self._pending = None

    def _drop(self):
        self._pending = _Released
        self.lender = self.payload = None
        release(&self.value)


cdef Handle new_handle(object dtype):
    cdef Handle handle = <Handle>instance_of(tensor_type, ())
    handle.dtype = dtype
    return handle


cpdef Handle from_array(object array, object dtype):
    """A tensor with a copy of `array`, which is of `dtype`."""
    cdef Handle handle = new_handle(dtype)
    cdef int itemsize = dtype.itemsize, rank = array.ndim
    if not cnp.PyArray_IS_C_CONTIGUOUS(array):  # a broadcast takes no memory until it is copied
        limits.check_tensor(array.shape, itemsize)
        try:
            array = array.copy()
        except MemoryError as fault:
            raise limits.as_error(fault) from None
    if not itemsize or rank > MAX_RANK or not cnp.PyArray_SIZE(array):
        from_python(&handle.value, array.copy(), dtype.number)
        return handle
    cdef cnp.ndarray dense = cnp.PyArray_GETCONTIGUOUS(array)
    if not make_tensor(&handle.value, dtype.number, itemsize, rank, <int64_t*>cnp.PyArray_DIMS(dense)):
        limits.check_tensor(array.shape, itemsize)
        raise limits.as_error(MemoryError())
    memcpy(handle.value.data, cnp.PyArray_DATA(dense), bytes_of(&handle.value))
    return handle


def holding(contents, dtype):
    """A tensor that shares `contents`: an array that nobody will write, or a handle's object."""
    cdef Handle handle = new_handle(dtype)
    from_python(&handle.value, contents, dtype.number)
    return handle


def borrowing(cnp.ndarray array not None, dtype):
    """A tensor over a numeric array of `dtype`, or with a copy if kernels cannot read that."""
    if not cnp.PyArray_ISCARRAY_RO(array) or cnp.PyArray_NDIM(array) > MAX_RANK:
        return from_array(array, dtype)
    cdef Handle handle = new_handle(dtype)
    borrow(&handle.value, array, dtype.number)
    handle.lender = array
    return handle


def on_device(device, payload, dtype, shape):
    cdef Handle handle = new_handle(dtype)
    handle._placed, handle.payload, handle._payload_shape = device, payload, shape
    return handle


def promised(pending, dtype, device):
    cdef Handle handle = new_handle(dtype)
    handle._pending, handle._placed = pending, device
    return handle
