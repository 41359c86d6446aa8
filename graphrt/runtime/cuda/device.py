"""A GPU, reached through CuPy."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from graphrt.errors import (
    Error,
    FailedPreconditionError,
    InternalError,
    NotFoundError,
    ResourceExhaustedError,
)
from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType
from graphrt.ir.nodes import Operation
from graphrt.ir.values import Array
from graphrt.runtime.cuda import kernels
from graphrt.runtime.cuda.source import (
    BLOCK_SIZE,
    COMPILE_OPTIONS,
    PRELUDE,
    Source,
    kernel_source,
    stored_type,
)
from graphrt.runtime.devices.interface import Accelerator, Buffer, DeviceKernel, Shapes

_DTYPES = frozenset({*dtypes.REAL, dtypes.bool_} - {dtypes.bfloat16})
_DLPACK_KINDS = (2, 13)  # CUDA's own memory, and that which it manages
_MOST_32_BIT_INDEX = 2**30  # leaves room for a sum of two
_OUT_OF_MEMORY = ("cudaErrorMemoryAllocation", "CUDA_ERROR_OUT_OF_MEMORY", "STATUS_ALLOC_FAILED")
_INSTALL = (
    """add the extra graphrt[cuda]: run `pip install ".[cuda]"` in graphrt's source folder. """
    'Or use device="auto".'
)


def find_gpus() -> list[Gpu]:
    """Every GPU, or an error that says what is missing."""
    try:
        import cupy
    except ImportError as error:
        is_absent = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        state = "is not installed" if is_absent else f"fails to load ({error})"
        raise FailedPreconditionError(f"a GPU needs CuPy, which {state}.", _INSTALL) from None
    try:
        count, reason = cupy.cuda.runtime.getDeviceCount(), "CUDA counts none"
    except cupy.cuda.runtime.CUDARuntimeError as error:
        count, reason = 0, str(error)
    if not count:
        raise NotFoundError(
            f"CuPy is installed, but there is no GPU that it can use ({reason}).",
            "install NVIDIA's driver so that `nvidia-smi` lists one, and check "
            'CUDA_VISIBLE_DEVICES; or use device="auto".',
        )
    return [Gpu(cupy, index) for index in range(count)]


class Gpu(Accelerator):
    """Its buffers are CuPy arrays of any strides. Work is queued on the thread's current stream."""

    def __init__(self, cupy: Any, index: int) -> None:
        super().__init__("GPU", index)
        self.xp, self._index = cupy, index
        self._compiled = functools.lru_cache(maxsize=4096)(self._compile)

    def holds(self, dtype: DType) -> bool:
        return dtype in _DTYPES

    def to_device(self, array: Array) -> Buffer:
        with self._in_use():
            return self.xp.asarray(array, order="C")

    def to_host(self, buffer: Buffer) -> Array:
        with self._in_use():
            return self.xp.asnumpy(buffer)

    def duplicate(self, buffer: Buffer) -> Buffer:
        with self._in_use():
            return buffer.copy()

    def adopt(self, value: Any) -> Buffer | None:
        locate = getattr(value, "__dlpack_device__", None)
        if locate is None or tuple(locate()) not in [(k, self._index) for k in _DLPACK_KINDS]:
            return None
        with self._in_use():
            return value if isinstance(value, self.xp.ndarray) else self.xp.from_dlpack(value)

    def fuses(self, kind: str, ops: Collection[Operation]) -> bool:
        return kernels.can_fuse(self, kind, ops)

    def kernel(self, op: Operation) -> DeviceKernel | None:
        kernel = kernels.kernel_for(self, op)
        if kernel is None:
            return None

        def run(inputs: list[Any], shapes: Shapes) -> Sequence[Buffer] | None:
            with self._in_use():
                return kernel.run(inputs, shapes)

        return kernel._replace(run=run)

    def launch(self, body: str, count: int, /, reach: int = 0, **arguments: Any) -> None:
        """Run the CUDA statements `body` for each `i` below `count`.

        An array is given as a pointer to its first element, a NumPy scalar as itself, and an int
        as an `index`. `reach` bounds the offsets, if they may pass the arrays' sizes.
        """
        if count == 0:
            return
        arguments["count"] = count
        sizes = (abs(v) if type(v) is int else v.size for v in arguments.values())
        index = np.dtype(np.int32 if max(reach, *sizes) < _MOST_32_BIT_INDEX else np.int64)
        values: list[Any] = [index.type(v) if type(v) is int else v for v in arguments.values()]
        parameters = tuple(
            (name, stored_type(value.dtype) + ("" if isinstance(value, np.generic) else "*"))
            for name, value in zip(arguments, values, strict=True)
        )
        kernel = self._compiled(kernel_source(body, stored_type(index), parameters))
        kernel((-(-count // BLOCK_SIZE),), (BLOCK_SIZE,), tuple(values))

    def dense(self, buffer: Buffer) -> Buffer:
        return buffer if buffer.flags.c_contiguous else buffer.copy()

    def _compile(self, source: Source) -> Any:
        return self.xp.RawKernel(PRELUDE + source.text, source.name, COMPILE_OPTIONS)

    @contextlib.contextmanager
    def _in_use(self) -> Iterator[None]:
        """Makes this the thread's GPU, and gives CuPy's failures their status codes."""
        try:
            with self.xp.cuda.Device(self._index):
                yield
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
