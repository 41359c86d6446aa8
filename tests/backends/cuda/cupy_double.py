"""A stand-in for CuPy on NumPy, stricter than the real one, which records how it is used.

It refuses to mix host and device arrays, or those of two GPUs, and to work on a GPU that is not the
current one. Like CuPy, it does not check indexes. Raw kernels are compiled for the host, and run.
"""

import contextlib
import copy
import ctypes
import inspect
import operator
import re
import sys
import threading
import types
import weakref
from unittest import mock

import numpy as np

from graphrt.backends import registry
from graphrt.backends.cuda.source import stored_type
from tests.backends.cuda.compilers import FAULTS, host_launcher, parameter_types

# Over all doubles: (dotted name, number of positional arguments or None, keywords), and sources.
USES = set()
KERNELS = set()
_current = threading.local()
_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"


class Refusal(AssertionError):
    pass


class OutOfMemoryError(MemoryError):
    pass


class CUDARuntimeError(RuntimeError):
    pass


def _use(name, args=None, kwargs=()):
    USES.add((name, None if args is None else len(args), tuple(sorted(kwargs))))


def _device():
    return getattr(_current, "index", 0)


def _unwrap(value):
    if isinstance(value, ndarray):
        if value._device != _device():
            raise Refusal(f"an array of GPU {value._device} is used on GPU {_device()}")
        return value._array
    if isinstance(value, np.ndarray):
        raise Refusal("a host array is mixed with device arrays")
    return type(value)(map(_unwrap, value)) if type(value) in (list, tuple) else value


def _wrap(value):
    if isinstance(value, np.ndarray | np.generic):
        return ndarray(np.asarray(value))
    return type(value)(map(_wrap, value)) if type(value) in (list, tuple) else value


def _forwarded(name, function, uncounted=0):
    def call(*args, **kwargs):
        _use(name, args[uncounted:], kwargs)
        with np.errstate(all="ignore"):
            return _wrap(function(*_unwrap(args), **{k: _unwrap(v) for k, v in kwargs.items()}))

    return call


def _stream():
    return getattr(_current, "stream", _NULL_STREAM)


class _Stream:
    def __init__(self, *args, **kwargs):
        _use("cuda.Stream", args, kwargs)
        self.ptr = id(self)

    def __enter__(self):
        self._previous, _current.stream = _stream(), self

    def __exit__(self, *_):
        _current.stream = self._previous

    def synchronize(self):
        _use("cuda.Stream.synchronize")


_NULL_STREAM = _Stream()


class ndarray:
    __array_ufunc__ = None
    _is_managed = False

    def __init__(self, array):
        self._array, self._device = array, _device()
        self._root = array
        while isinstance(self._root.base, np.ndarray):
            self._root = self._root.base
        sys.modules["cupy"].account_for(self._root)

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._array, name)
        if not callable(found):
            _use(f"ndarray.{name}")
            return _wrap(found)
        method = _take if name == "take" else lambda a, *args, **kw: getattr(a, name)(*args, **kw)
        if name in ("item", "tolist"):
            sys.modules["cupy"].downloads.append(self._array.shape)
        return types.MethodType(_forwarded(f"ndarray.{name}", method, uncounted=1), self)

    @property
    def data(self):
        _use("cuda.MemoryPointer.mem"), _use("cuda.MemoryPointer.device_id")
        return types.SimpleNamespace(
            mem=id(self._root), ptr=self._array.ctypes.data, device_id=self._device
        )

    @property
    def __cuda_array_interface__(self):
        return self._array.__array_interface__

    def __dlpack_device__(self):
        _use("ndarray.__dlpack_device__", ())
        return 13 if self._is_managed else 2, self._device

    def __dlpack__(self, **_):
        return self

    def __len__(self):
        return len(self._array)

    def __getitem__(self, key):
        key = _unwrap(key if isinstance(key, tuple) else (key,))
        try:
            return _wrap(self._array[key if any(k is ... for k in key) else (*key, ...)])
        except IndexError:
            if any(isinstance(part, np.ndarray) for part in key):
                raise Refusal("CuPy would wrap this index around") from None
            raise

    def __setitem__(self, key, value):
        _unwrap(self)[_unwrap(key)] = _unwrap(value)

    def __bool__(self):
        return bool(self.item())

    def __int__(self):
        return int(self.item())

    def __format__(self, spec):
        return format(self.item(), spec)


class Foreign:
    """Another library's array on a GPU."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__
        if array._is_managed:
            self.__dlpack_device__ = lambda: (13, 0)  # as dlpack.h says, on whichever GPU


def managed(array):
    array._is_managed = True
    return array


class _Device:
    def __init__(self, index, capability):
        _use("cuda.Device", [index])
        self._index, self._capability = index, capability

    @property
    def compute_capability(self):
        _use("cuda.Device.compute_capability")
        return self._capability

    def __enter__(self):
        _use("cuda.Device.__enter__")
        self._previous, _current.index = _device(), self._index

    def __exit__(self, *_):
        _use("cuda.Device.__exit__")
        _current.index = self._previous


def _answering(name, answer):
    return lambda: _use(name, ()) or answer


def _add_operator(name, function):
    setattr(ndarray, f"__{name}__", _forwarded(f"ndarray.__{name}__", function, uncounted=1))


for _name in _OPERATORS.split():
    _function = getattr(operator, f"__{_name}__")
    _add_operator(_name, _function)
    _add_operator(f"r{_name}", lambda a, b, function=_function: function(b, a))
    _add_operator(f"i{_name}", getattr(operator, f"__i{_name}__"))
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "invert", "abs"):
    _add_operator(_name, getattr(operator, _name))


def _take(array, indices, axis=None):
    return np.take(array, indices, axis, mode="wrap")


def _empty(shape, dtype):
    array = np.empty(shape, dtype)
    array.reshape(-1).view(np.uint8)[...] = 1 if array.dtype == bool else 0xAB
    return array


class CuPyDouble(types.ModuleType):
    """`uploads` and `downloads` list the shapes copied, and `launches` the kernels run."""

    ndarray = ndarray

    def __init__(self, gpus=1, capabilities=None, driver=13000):
        super().__init__("cupy")
        self.uploads, self.downloads, self.launches = [], [], []
        self.capacity = None
        self._gpus, self._live = gpus, weakref.WeakValueDictionary()
        self._driver, capabilities = driver, capabilities or ["90"] * gpus
        runtime = types.SimpleNamespace(
            driverGetVersion=_answering("cuda.runtime.driverGetVersion", driver),
            runtimeGetVersion=_answering("cuda.runtime.runtimeGetVersion", 13020),
            getDevice=lambda: _use("cuda.runtime.getDevice", ()) or _device(),
            getDeviceCount=self._count_gpus,
            CUDARuntimeError=CUDARuntimeError,
            deviceSynchronize=lambda: _use("cuda.runtime.deviceSynchronize", ()),
        )
        self.cuda = types.SimpleNamespace(
            Device=lambda index: _Device(index, capabilities[index]),
            runtime=runtime,
            Stream=_Stream,
            get_current_stream=lambda: _use("cuda.get_current_stream", ()) or _stream(),
            nvrtc=types.SimpleNamespace(
                getSupportedArchs=_answering("cuda.nvrtc.getSupportedArchs", (75, 80, 90, 120))
            ),
        )

    @property
    def bytes_in_use(self):
        return sum(array.nbytes for array in self._live.values())

    def account_for(self, array):
        is_limited = self.capacity is not None and id(array) not in self._live
        if is_limited and self.bytes_in_use + array.nbytes > self.capacity:
            raise OutOfMemoryError(f"Out of memory allocating {array.nbytes} bytes")
        self._live[id(array)] = array

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        found = {"take": _take, "empty": _empty}.get(name) or getattr(np, name)
        if isinstance(found, type) or not callable(found):
            _use(name)
            return found
        return _forwarded(name, found)

    def asarray(self, *args, **kwargs):
        _use("asarray", args, kwargs)
        kwargs.pop("blocking", None)
        if isinstance(args[0], ndarray):
            return _wrap(np.asarray(*_unwrap(args), **kwargs))
        array = ndarray(np.array(*args, **kwargs))
        self.uploads.append(array._array.shape)
        return array

    def asnumpy(self, array):
        _use("asnumpy", [array])
        self.downloads.append(array._array.shape)
        return np.array(_unwrap(array), order="C")

    def from_dlpack(self, source):
        _use("from_dlpack", [source])
        return copy.copy(source.__dlpack__())  # on its own GPU, whichever is current

    def RawKernel(self, code, name, options):
        _use("RawKernel", [code, name, options])
        KERNELS.add(code)

        def call(grid, block, args):
            _use("RawKernel.__call__", [grid, block, args])
            assert type(grid) is type(block) is type(args) is tuple
            assert 0 < grid[0] < 2**31 and 0 < block[0] <= 1024
            cells = list(map(_cell, parameter_types(code, name), args))
            assert len(cells) == len(args) and sum(max(cell.nbytes, 8) for cell in cells) <= 4096
            addresses = (ctypes.c_void_p * len(cells))(*(cell.ctypes.data for cell in cells))
            fault = host_launcher(code, name)(*grid, *block, addresses)
            assert not fault, FAULTS[fault]
            self.launches.append(code)

        _use("RawKernel.kernel")
        return types.SimpleNamespace(kernel=call)

    def _count_gpus(self):
        _use("cuda.runtime.getDeviceCount", ())
        if self._driver < 13000:
            raise CUDARuntimeError(
                "cudaErrorInsufficientDriver: CUDA driver version is insufficient"
            )
        if not self._gpus:
            _use("cuda.runtime.CUDARuntimeError")
            raise CUDARuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
        return self._gpus


def _cell(declared, value):
    """An array that holds what CuPy would pass for a kernel's parameter."""
    if isinstance(value, ndarray):
        assert declared == stored_type(value._array.dtype) + "*"
        return np.array(_unwrap(value).ctypes.data, np.uintp)
    if not isinstance(value, np.generic):
        raise Refusal(f"a kernel is given a {type(value).__name__}")
    assert ("u64" if declared.startswith("Divisor") else declared) == stored_type(value.dtype)
    return np.array(value)


@contextlib.contextmanager
def installed(module):
    """Within the block, graphrt finds `module` as CuPy. None makes the import fail."""
    previous = sys.modules.get("cupy")
    sys.modules["cupy"] = module
    try:
        with mock.patch.dict(registry._found, clear=True):
            yield module
    finally:
        del sys.modules["cupy"]
        if previous is not None:
            sys.modules["cupy"] = previous


def unsupported_uses(cupy, uses):
    """Those of `uses` whose name or arguments the real `cupy` lacks, each with the reason."""
    faults = []
    for name, count, keywords in sorted(uses, key=str):
        try:
            target = operator.attrgetter(name)(cupy)
            if count is not None and not name.startswith("ndarray.__"):
                is_method = name.startswith(("ndarray.", "RawKernel."))
                arguments = [None] * (count + is_method)
                _signature(cupy, target).bind(*arguments, **dict.fromkeys(keywords))
        except (AttributeError, TypeError) as error:
            faults.append(f"cupy.{name} with {count} arguments and {keywords}: {error}")
    return faults


def _signature(cupy, target):
    """What is compiled may tell its parameters only at the head of its docstring."""
    kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
    target = getattr(target, "_ufunc", target)
    if isinstance(target, cupy.ufunc):
        names = [f"x{i}" for i in range(target.nin)] + ["out=", "dtype=", "casting="]
    else:
        with contextlib.suppress(ValueError):
            return inspect.signature(target)
        head = re.match(r"[\w.]+\((.*)\)", target.__doc__.strip().splitlines()[0])[1]
        words = [
            re.match(r"(?:[\w.]+ )?(\*{0,2}\w*)(:[^=]*)?(=?)", p) for p in head.split(", ") if p
        ]
        names = [word[1] + word[3] for word in words]
    parameters = []
    for name in names:
        if name.startswith("**"):
            parameters.append(inspect.Parameter(name[2:], inspect.Parameter.VAR_KEYWORD))
        elif name.startswith("*"):
            if name[1:]:
                parameters.append(inspect.Parameter(name[1:], inspect.Parameter.VAR_POSITIONAL))
            kind = inspect.Parameter.KEYWORD_ONLY
        else:
            default = None if name.endswith("=") else empty
            parameters.append(inspect.Parameter(name.rstrip("="), kind, default=default))
    return inspect.Signature(parameters)
