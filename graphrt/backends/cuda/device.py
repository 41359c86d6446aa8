"""A GPU's memory and launches, through CuPy."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from graphrt.backends.cuda.source import (
    BLOCK_SIZE,
    COMPILE_OPTIONS,
    PRELUDE,
    Source,
    kernel_source,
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
Launch = Callable[..., None]  # takes the arguments in order; the ints at their end may be left out
_Form = int | tuple[np.dtype[Any], int | None]  # an int, or a dtype with an array's size

DTYPES = frozenset({*dtypes.REAL, dtypes.bool_})
_CUDA_MEMORY, _MANAGED_MEMORY = 2, 13  # DLPack's device types
_MOST_32_BIT_INDEX = 2**30  # leaves room for a sum of two
_OUT_OF_MEMORY = ("cudaErrorMemoryAllocation", "CUDA_ERROR_OUT_OF_MEMORY", "STATUS_ALLOC_FAILED")


class CupyDevice(Accelerator):
    """Its buffers are CuPy arrays of any strides. Work is queued on the thread's current stream."""

    def __init__(self, cupy: Any, index: int) -> None:
        super().__init__("GPU", index)
        self.xp, self._index = cupy, index
        self._compiled = functools.lru_cache(maxsize=4096)(self._compile)
        self._prepared = functools.lru_cache(maxsize=4096)(self._prepare)

    def holds(self, dtype: DType) -> bool:
        return dtype in DTYPES

    def to_device(self, array: Array) -> Buffer:
        # It waits, since the caller may write `array` next, or another stream read the buffer.
        return self._in_use(lambda: self.xp.asarray(array, order="C", blocking=True))

    def to_host(self, buffer: Buffer) -> Array:
        return self._in_use(self.xp.asnumpy, buffer)

    def duplicate(self, buffer: Buffer) -> Buffer:
        return self._in_use(buffer.copy)

    def adopt(self, value: Any) -> Buffer | None:
        locate = getattr(value, "__dlpack_device__", None)
        kind, index = locate() if locate else (None, None)
        # DLPack gives all managed memory the index 0; CuPy asks CUDA whose it is.
        if kind != _MANAGED_MEMORY and (kind, index) != (_CUDA_MEMORY, self._index):
            return None
        if not isinstance(value, self.xp.ndarray):
            value = self._in_use(self.xp.from_dlpack, value)
        return value if value.__dlpack_device__()[1] == self._index else None

    def launch(self, body: str, count: int, /, reach: int = 0, **arguments: Any) -> None:
        """Run the CUDA statements `body` for each `i` below `count`.

        An array is given as a pointer to its first element, a NumPy scalar as itself, and an int
        as an `index`. `reach` bounds the offsets, if they may pass the arrays' sizes.
        """
        if count:
            self.prepare(body, count, reach, arguments)(*arguments.values())

    def prepare(self, body: str, count: int, reach: int, arguments: Mapping[str, Any]) -> Launch:
        """What `launch` would run, for use again with arguments of these dtypes, sizes and ints."""
        forms = [
            v if type(v) is int else (v.dtype, None if isinstance(v, np.generic) else v.size)
            for v in arguments.values()
        ]
        return self._prepared(body, count, reach, tuple(arguments), tuple(forms))

    def dense(self, buffer: Buffer) -> Buffer:
        return buffer if buffer.flags.c_contiguous else buffer.copy()

    def _prepare(
        self, body: str, count: int, reach: int, names: tuple[str, ...], forms: tuple[_Form, ...]
    ) -> Launch:
        names, forms = (*names, "count"), (*forms, count)
        sizes = (abs(form) if isinstance(form, int) else form[1] or 0 for form in forms)
        index = np.dtype(np.int32 if max(reach, *sizes) < _MOST_32_BIT_INDEX else np.int64)
        types = [
            stored_type(index)
            if isinstance(form, int)
            else stored_type(form[0]) + "*" * (form[1] is not None)
            for form in forms
        ]
        parameters = tuple(zip(names, types, strict=True))
        kernel = self._compiled(kernel_source(body, stored_type(index), parameters))
        grid = (-(-count // BLOCK_SIZE),)
        fixed = [index.type(form) if isinstance(form, int) else None for form in forms]
        varying = [position for position, value in enumerate(fixed) if value is None]

        def launch(*given: Any) -> None:
            values = fixed.copy()
            for position in varying:
                values[position] = given[position]
            kernel(grid, (BLOCK_SIZE,), tuple(values))

        return launch

    def _compile(self, source: Source) -> Any:
        return self.xp.RawKernel(PRELUDE + source.text, source.name, COMPILE_OPTIONS)

    def _in_use(self, function: Callable[..., T], *arguments: Any) -> T:
        """Calls with this as the thread's GPU, and gives CuPy's failures their status codes."""
        try:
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
