"""A GPU's memory and launches, through CuPy."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from graphrt.backends.cuda.source import (
    BLOCK_SIZE,
    COMPILE_OPTIONS,
    PRELUDE,
    Source,
    kernel_source,
    power_of_two,
    stored_type,
)
from graphrt.backends.interface import Accelerator, Buffer
from graphrt.errors import (
    Error,
    InternalError,
    ResourceExhaustedError,
)
from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType
from graphrt.ir.values import Array

T = TypeVar("T")
Dims = tuple[int, ...]
Launch = Callable[..., None]

DTYPES = frozenset({*dtypes.REAL, dtypes.bool_})
_CUDA_MEMORY, _MANAGED_MEMORY = 2, 13  # DLPack's device types
_MOST_32_BIT_INDEX = 2**30  # leaves room for a sum of two
_OUT_OF_MEMORY = ("cudaErrorMemoryAllocation", "CUDA_ERROR_OUT_OF_MEMORY", "STATUS_ALLOC_FAILED")
_PER_THREAD_STREAM = 2


class Pointer(NamedTuple):
    """Stands for an array that is yet to be made."""

    dtype: np.dtype[Any]
    size: int


class CupyDevice(Accelerator):
    """Its buffers are CuPy arrays of any strides. Work is queued on the thread's current stream."""

    def __init__(self, cupy: Any, index: int) -> None:
        super().__init__("GPU", index)
        self.xp, self._index = cupy, index
        self._compiled = functools.lru_cache(maxsize=4096)(self._compile)
        self._current_index = cupy.cuda.runtime.getDevice

    def holds(self, dtype: DType) -> bool:
        return dtype in DTYPES

    def to_device(self, array: Array) -> Buffer:
        # It waits, since the caller may write `array` next, or another stream read the buffer.
        return self.in_use(lambda: self.xp.asarray(array, order="C", blocking=True))

    def to_host(self, buffer: Buffer) -> Array:
        return self.in_use(self.xp.asnumpy, buffer)

    def duplicate(self, buffer: Buffer) -> Buffer:
        return self.in_use(buffer.copy)

    def adopt(self, value: Any) -> Buffer | None:
        if type(value) is self.xp.ndarray:
            return value if value.data.device_id == self._index else None
        locate = getattr(value, "__dlpack_device__", None)
        kind, index = locate() if locate else (None, None)
        # DLPack gives all managed memory the index 0; CuPy asks CUDA whose it is.
        if kind != _MANAGED_MEMORY and (kind, index) != (_CUDA_MEMORY, self._index):
            return None
        if not isinstance(value, self.xp.ndarray):
            value = self.in_use(self.xp.from_dlpack, value)
        return value if value.__dlpack_device__()[1] == self._index else None

    def launch(
        self, body: str, count: int, /, reach: int = 0, block: int = 0, **arguments: Any
    ) -> None:
        """Run the CUDA statements `body` in `count` threads; see `kernel_source`.

        An array is given as a pointer to its first element, which may be written only if its name
        starts with "out". A NumPy scalar is given as itself, and an int as an `index`. `reach`
        bounds the offsets, if they may pass the arrays' sizes.
        """
        if count:
            given = {name: value for name, value in arguments.items() if type(value) is not int}
            sizes = {name: value for name, value in arguments.items() if type(value) is int}
            self.prepare(body, count, given, sizes, reach, block)(*given.values())

    def prepare(
        self,
        body: str,
        count: int,
        given: Mapping[str, Any],
        fixed: Mapping[str, Any],
        reach: int = 0,
        block: int = 0,
    ) -> Launch:
        """What `launch` would run. It takes arguments of the dtypes and sizes of those `given`."""
        fixed, types = {**fixed, "count": count}, {}
        for name, value in given.items():
            if isinstance(value, np.generic):
                types[name] = stored_type(value.dtype)
            else:
                access = "" if name.startswith("out") else "const "
                types[name] = f"{access}{stored_type(value.dtype)}* __restrict__"
                reach = max(reach, value.size)
        reach = max(reach, *(abs(value) for value in fixed.values() if type(value) is int))
        index = np.dtype(np.int32 if reach < _MOST_32_BIT_INDEX else np.int64)
        values, divisors = [], _divisors_in(body)
        for name, value in fixed.items():
            if type(value) is int and name in divisors:
                types[name], value = f"Divisor<{stored_type(index)}>", _as_divisor(value, index)
            else:
                value = value if isinstance(value, np.generic) else index.type(value)
                types[name] = stored_type(value.dtype)
            values.append(value)
        kernel = self._compiled(kernel_source(body, stored_type(index), (*types.items(),), block))
        threads, rest = (block or BLOCK_SIZE,), tuple(values)
        grid = (-(-count // threads[0]),)
        return lambda *first: kernel(grid, threads, first + rest)

    def shared_stream(self) -> Any:
        """The thread's current stream, unless its name means another in each thread."""
        stream = self.xp.cuda.get_current_stream()
        return None if stream.ptr == _PER_THREAD_STREAM else stream

    def failure_flag(self) -> Buffer:
        """For a kernel to set, if its input is wrong."""
        return self.xp.zeros((), np.bool_)

    def has_failed(self, flag: Buffer) -> bool:
        """It waits for the GPU."""
        return bool(self.to_host(flag))

    def _compile(self, source: Source) -> Any:
        return self.xp.RawKernel(PRELUDE + source.text, source.name, COMPILE_OPTIONS).kernel

    def in_use(self, function: Callable[..., T], *arguments: Any) -> T:
        """Calls with this as the thread's GPU, and gives CuPy's failures their status codes."""
        try:
            if self._current_index() == self._index:
                return function(*arguments)
            with self.xp.cuda.Device(self._index):
                return function(*arguments)
        except (Error, ValueError, IndexError, ArithmeticError):
            raise  # about the node's inputs
        except Exception as error:
            if isinstance(error, MemoryError) or any(s in str(error) for s in _OUT_OF_MEMORY):
                raise ResourceExhaustedError(
                    f"{self.name} is out of memory ({error}).",
                    "use a smaller batch, or free other arrays on the GPU.",
                ) from None
            raise InternalError(
                f"CuPy failed on {self.name} with {type(error).__name__}: {error}",
                'check that `cupy.show_config()` finds the CUDA libraries, or use device="cpu".',
            ) from error


@functools.lru_cache(maxsize=4096)
def _divisors_in(body: str) -> frozenset[str]:
    return frozenset(re.findall(r"[/%] (\w+)", body))


def _as_divisor(value: int, index: np.dtype[Any]) -> np.uint64:
    """The bytes of a Divisor, in prelude.cuh."""
    if index.itemsize == 8 or value < 1:
        return np.uint64(value)
    factor = ((power_of_two(value) - value) << 32) // value + 1
    return np.uint64(factor << 32 | value)
