"""The devices of a shared library that is written against include/graphrt_device.h."""

from __future__ import annotations

import ctypes
import functools
import math
import sys
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphrt import errors
from graphrt.backends.interface import Accelerator, DeviceKernel, Shapes
from graphrt.backends.plugin import abi
from graphrt.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    printable,
)
from graphrt.ir.dtypes import DType, as_dtype
from graphrt.ir.graph import Operation
from graphrt.ir.values import Array

_REQUIRED = ("device_type", "allocate", "deallocate", "copy_to_device", "copy_to_host")
_MOST_DEVICES = 4096
_REBUILD = "build it against the graphrt_device.h in graphrt.plugin_include_dir()."


def load_library(file: Path) -> tuple[str, list[Accelerator]]:
    """The library's device type, and its devices."""
    plugin = _description(file)
    missing = [name for name in _REQUIRED if not getattr(plugin, name)]
    if plugin.kernel_count and not plugin.kernels:
        missing.append("kernels")
    kernels = plugin.kernels[: plugin.kernel_count] if plugin.kernels else []
    missing += [f"kernels[{i}]'s op or run" for i, k in enumerate(kernels) if not (k.op and k.run)]
    if plugin.device_count > _MOST_DEVICES:
        missing.append(f"a device_count of at most {_MOST_DEVICES}")
    if missing:
        raise InvalidArgumentError(
            f"the plugin {str(file)!r} lacks {', '.join(missing)}.", "fill in its GraphrtPlugin."
        )
    device_type = plugin.device_type.decode(errors="replace")
    table = {(kernel.op.decode(errors="replace"), kernel.dtype): kernel for kernel in kernels}
    indexes = range(plugin.device_count)
    return device_type, [PluginDevice(device_type, index, plugin, table) for index in indexes]


def _description(file: Path) -> abi.Plugin:
    if not file.is_file():
        raise NotFoundError(
            f"there is no file {str(file)!r}.", "give the path of a shared library."
        )
    try:
        library = ctypes.CDLL(str(file))  # which is never unloaded
    except OSError as error:
        raise InvalidArgumentError(
            f"{str(file)!r} cannot be loaded: {printable(str(error))}.",
            "give a shared library for this machine, and install those that it needs.",
        ) from None
    if not hasattr(library, "graphrt_plugin"):
        raise NotFoundError(f"{str(file)!r} does not export the symbol graphrt_plugin.", _REBUILD)
    library.graphrt_plugin.restype = ctypes.POINTER(abi.Plugin)
    pointer = library.graphrt_plugin()
    if not pointer:
        raise FailedPreconditionError(
            f"the plugin {str(file)!r} could not start.", "check its hardware and driver."
        )
    if (version := pointer.contents.abi_version) != abi.VERSION:
        raise FailedPreconditionError(
            f"{str(file)!r} is for version {version} of the device interface, "
            f"but this graphrt has version {abi.VERSION}.",
            _REBUILD,
        )
    return pointer.contents


class PluginBuffer:
    """A dense tensor in a plugin's memory, which is freed with it. `numpy.asarray` copies it."""

    def __init__(self, device: PluginDevice, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.device, self.shape, self.dtype = device, shape, dtype
        self.nbytes = math.prod(shape) * dtype.itemsize
        self.block = device.allocate(self, self.nbytes) if self.nbytes else None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError(f"a tensor on {self.device.name} cannot be read without a copy")
        return np.asarray(self.device.to_host(self), dtype)


class PluginDevice(Accelerator):
    def __init__(
        self,
        device_type: str,
        index: int,
        plugin: abi.Plugin,
        kernels: dict[tuple[str, int], abi.Kernel],
    ) -> None:
        super().__init__(device_type, index)
        self._index, self._plugin, self._kernels = index, plugin, kernels

    def allocate(self, owner: PluginBuffer, size: int) -> int | None:
        if size > sys.maxsize:
            raise MemoryError
        block = ctypes.c_void_p()
        status = self._plugin.allocate(self._index, size, ctypes.byref(block))
        self._check(status, f"allocate {size:,} bytes")
        weakref.finalize(owner, self._plugin.deallocate, self._index, block.value)
        return block.value

    def to_device(self, array: Array) -> PluginBuffer:
        dense = np.asarray(array, order="C")
        buffer = PluginBuffer(self, dense.shape, dense.dtype)
        if buffer.nbytes:
            arguments = (self._index, buffer.block, dense.ctypes.data, buffer.nbytes)
            self._check(self._plugin.copy_to_device(*arguments), "copy from the host")
        return buffer

    def to_host(self, buffer: PluginBuffer) -> Array:
        array = np.empty(buffer.shape, buffer.dtype)
        if buffer.nbytes:
            arguments = (self._index, array.ctypes.data, buffer.block, buffer.nbytes)
            self._check(self._plugin.copy_to_host(*arguments), "copy to the host")
        return array

    def adopt(self, value: Any) -> PluginBuffer | None:
        return value if isinstance(value, PluginBuffer) and value.device is self else None

    def kernel(self, op: Operation) -> DeviceKernel | None:
        dtype = op.attrs.get("T")
        dtype = dtype if isinstance(dtype, DType) else op.outputs[0].dtype
        kernel = self._kernels.get((op.type, dtype.number))
        if kernel is None:
            return None
        attrs = [attr for item in op.attrs.items() if (attr := _attr(*item)) is not None]
        host_inputs = {i for i in range(len(op.inputs)) if kernel.host_inputs >> i & 1}
        run = functools.partial(self._run, kernel, op, _c_array(abi.Attr, attrs))
        return DeviceKernel(run, host_inputs)

    def _run(
        self, kernel: abi.Kernel, op: Operation, attrs: Any, inputs: list[Any], shapes: Shapes
    ) -> list[PluginBuffer] | None:
        if any(tensor not in shapes for tensor in op.outputs):
            return None  # its size depends on data
        inputs = [np.asarray(v, order="C") if isinstance(v, np.ndarray) else v for v in inputs]
        outputs = [PluginBuffer(self, shapes[tensor], tensor.dtype.numpy) for tensor in op.outputs]
        tensors = [_c_array(abi.Tensor, list(map(_tensor, values))) for values in (inputs, outputs)]
        call = abi.Call(*tensors, attrs, len(inputs), len(outputs), len(attrs), self._index)
        status = kernel.run(ctypes.byref(call))
        if status == abi.DECLINE:
            return None
        self._check(status, "run it")
        return outputs

    def _check(self, status: int, attempt: str) -> None:
        if status == 0:
            return
        message = self._plugin.last_error() if self._plugin.last_error else None
        reason = printable(message.decode(errors="replace")) if message else f"status {status}"
        kinds = {kind.error_code: kind for kind in errors.Error.__subclasses__()}
        raise kinds.get(status, errors.UnknownError)(
            f"{self.name} could not {attempt}: {reason}.",
            'see the plugin\'s documentation, or use device="cpu".',
        )


def _c_array(kind: Any, items: Sequence[Any]) -> Any:
    return (kind * len(items))(*items)


def _tensor(value: PluginBuffer | Array) -> abi.Tensor:
    data = value.ctypes.data if isinstance(value, np.ndarray) else value.block
    dims = _c_array(ctypes.c_int64, value.shape)
    return abi.Tensor(data, dims, math.prod(value.shape), len(dims), as_dtype(value.dtype).number)


def _attr(name: str, value: Any) -> abi.Attr | None:
    """None for a kind that the interface does not carry: tensors, shapes and lists of strings."""
    if isinstance(value, str | bytes):
        text = value if isinstance(value, bytes) else value.encode(errors="surrogateescape")
        return abi.Attr(name.encode(), None, None, text, len(text))
    items = value if isinstance(value, list) else [value]
    items = [item.number if isinstance(item, DType) else item for item in items]
    if all(isinstance(item, int) for item in items):
        return abi.Attr(name.encode(), _c_array(ctypes.c_int64, items), None, None, len(items))
    if all(isinstance(item, float) for item in items):
        return abi.Attr(name.encode(), None, _c_array(ctypes.c_double, items), None, len(items))
    return None
