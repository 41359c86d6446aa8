"""DLPack's capsules, for memory on the host. The structs are those of version 1 of its ABI."""

cimport numpy as cnp
from cpython.exc cimport PyErr_Fetch, PyErr_Restore
from cpython.object cimport PyObject
from cpython.pycapsule cimport (
    PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New, PyCapsule_SetName,
)
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free

from graphrt.eager.handles cimport Handle

from graphrt.errors import InvalidArgumentError, UnimplementedError

cnp.import_array()

cdef extern from "Python.h":
    bint Py_IsInitialized() nogil

cdef enum:
    HOST = 1
    PINNED_HOST = 3
    READ_ONLY = 1
    IS_COPIED = 2
    MOST_AXES = 64

ctypedef struct Described:
    char* data
    int32_t device_type, device_id
    int32_t rank
    uint8_t code, bits
    uint16_t lanes
    int64_t* dims
    int64_t* strides  # in elements; NULL for row-major
    uint64_t byte_offset

ctypedef void (*Deleter)(void* managed) noexcept nogil

ctypedef struct Legacy:
    Described tensor
    void* owner
    Deleter deleter

ctypedef struct Versioned:
    uint32_t major, minor
    void* owner
    Deleter deleter
    uint64_t flags
    Described tensor


cdef void drop_owner(void* owner) noexcept with gil:
    Py_DECREF(<object>owner)


cdef void delete_legacy(void* managed) noexcept nogil:
    if Py_IsInitialized():
        drop_owner((<Legacy*>managed).owner)
    free(managed)


cdef void delete_versioned(void* managed) noexcept nogil:
    if Py_IsInitialized():
        drop_owner((<Versioned*>managed).owner)
    free(managed)


# A consumer renames the capsule, and then it is the consumer who calls the deleter.
cdef void delete_if_unused(object capsule) noexcept:
    cdef PyObject* kind
    cdef PyObject* error
    cdef PyObject* traceback
    PyErr_Fetch(&kind, &error, &traceback)
    if PyCapsule_IsValid(capsule, "dltensor"):
        delete_legacy(PyCapsule_GetPointer(capsule, "dltensor"))
    elif PyCapsule_IsValid(capsule, "dltensor_versioned"):
        delete_versioned(PyCapsule_GetPointer(capsule, "dltensor_versioned"))
    PyErr_Restore(kind, error, traceback)


def is_borrowed(Handle tensor not None):
    return tensor.lender is not None


def to_capsule(cnp.ndarray array not None, int code, bint is_versioned, bint is_copy):
    """A capsule over the memory of a dense, row-major array of numbers."""
    cdef int axis, rank = cnp.PyArray_NDIM(array)
    cdef char* data = cnp.PyArray_BYTES(array)
    cdef size_t head = sizeof(Versioned) if is_versioned else sizeof(Legacy)
    cdef char* managed = <char*>calloc(1, head + 2 * (rank + 1) * sizeof(int64_t))
    if managed == NULL:
        raise MemoryError
    cdef int64_t* dims = <int64_t*>(managed + head)
    cdef int64_t* strides = dims + rank
    cdef int64_t stride = 1
    for axis in range(rank - 1, -1, -1):
        dims[axis], strides[axis] = cnp.PyArray_DIM(array, axis), stride
        stride *= max(dims[axis], 1)
    cdef uint8_t bits = 8 * cnp.PyArray_ITEMSIZE(array)
    cdef Described described = Described(data, HOST, 0, rank, code, bits, 1, dims, strides, 0)
    Py_INCREF(array)
    if not is_versioned:
        (<Legacy*>managed)[0] = Legacy(described, <void*>array, delete_legacy)
        return PyCapsule_New(managed, "dltensor", delete_if_unused)
    cdef uint64_t flags = IS_COPIED if is_copy else READ_ONLY
    (<Versioned*>managed)[0] = Versioned(1, 0, <void*>array, delete_versioned, flags, described)
    return PyCapsule_New(managed, "dltensor_versioned", delete_if_unused)


cdef class Loan:
    """A producer's memory, which goes back when the last array over it does."""

    cdef void* managed
    cdef Deleter deleter
    cdef readonly dict __array_interface__

    def __dealloc__(self):
        if self.deleter != NULL:
            self.deleter(self.managed)


def device_of(capsule):
    """The type and index of an unused capsule's device; None for anything else."""
    cdef Versioned* versioned
    cdef Described* tensor
    if PyCapsule_IsValid(capsule, "dltensor"):
        tensor = &(<Legacy*>PyCapsule_GetPointer(capsule, "dltensor")).tensor
    elif PyCapsule_IsValid(capsule, "dltensor_versioned"):
        versioned = <Versioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned")
        if versioned.major != 1:
            return None
        tensor = &versioned.tensor
    else:
        return None
    return tensor.device_type, tensor.device_id


def from_capsule(capsule, itemsize_of):
    """Use up a capsule. Gives its (code, bits), and its memory as a Loan of raw elements.

    `itemsize_of(code, bits)` raises for a type that we lack. A refused capsule stays unused.
    """
    cdef Described* tensor
    cdef Versioned* versioned = NULL
    cdef Legacy* legacy = NULL
    if PyCapsule_IsValid(capsule, "dltensor_versioned"):
        versioned = <Versioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned")
        if versioned.major != 1:
            raise UnimplementedError(f"the capsule is of DLPack {versioned.major}.", "ask for version 1.")
        tensor = &versioned.tensor
    elif PyCapsule_IsValid(capsule, "dltensor"):
        legacy = <Legacy*>PyCapsule_GetPointer(capsule, "dltensor")
        tensor = &legacy.tensor
    elif PyCapsule_IsValid(capsule, "used_dltensor") or PyCapsule_IsValid(capsule, "used_dltensor_versioned"):
        raise InvalidArgumentError(
            "the DLPack capsule has been used already, and can be used only once.",
            "pass the array itself, or have it make another capsule.",
        )
    else:
        raise InvalidArgumentError(
            f"a {type(capsule).__name__} is not a DLPack capsule and has no __dlpack__.",
            "use graphrt.constant for other data.",
        )
    cdef Loan loan = Loan.__new__(Loan)
    loan.__array_interface__ = interface_of(tensor, itemsize_of(tensor.code, tensor.bits))
    if versioned != NULL:
        PyCapsule_SetName(capsule, "used_dltensor_versioned")
        loan.managed, loan.deleter = versioned, versioned.deleter
    else:
        PyCapsule_SetName(capsule, "used_dltensor")
        loan.managed, loan.deleter = legacy, legacy.deleter
    return (tensor.code, tensor.bits), loan


cdef dict interface_of(const Described* tensor, int64_t itemsize):
    if tensor.device_type != HOST and tensor.device_type != PINNED_HOST:
        raise UnimplementedError(
            f"the memory is on a device of DLPack's type {tensor.device_type}.", "copy it to the CPU first."
        )
    if tensor.lanes != 1 or not 0 <= tensor.rank <= MOST_AXES:
        raise UnimplementedError(
            f"the capsule has {tensor.lanes} lanes and rank {tensor.rank}.", "give an ordinary array."
        )
    dims = tuple([tensor.dims[axis] for axis in range(tensor.rank)])
    strides = None
    if tensor.strides != NULL:
        strides = tuple([tensor.strides[axis] * itemsize for axis in range(tensor.rank)])
    # An empty tensor may have no address, which NumPy does not take.
    cdef size_t address = <size_t>tensor if 0 in dims else <size_t>tensor.data + tensor.byte_offset
    return {"version": 3, "shape": dims, "strides": strides, "typestr": f"|V{itemsize}", "data": (address, True)}
