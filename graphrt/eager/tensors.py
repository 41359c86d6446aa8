"""Eager tensors."""

from __future__ import annotations

import numbers
import operator
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from graphrt.builder.scopes import device as device_scope
from graphrt.eager import handles
from graphrt.eager.executors import drain_executors
from graphrt.eager.fastpath import Arithmetic, thread_state
from graphrt.eager.scopes import detached
from graphrt.errors import Error, InternalError, InvalidArgumentError
from graphrt.ir.devices import FIRST_CPU
from graphrt.ir.dispatch import call
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Graph, Tensor, scopes
from graphrt.ir.known import Known
from graphrt.ir.operators import Concrete, TensorOperators
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array, frozen

_COMPARABLE = (TensorOperators, numbers.Number, np.ndarray, np.generic, list, tuple, str, bytes)


class ComparesElements:
    """`==` and `!=` as in NumPy. The hash stays that of the object."""

    __slots__ = ()
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> Any:
        return call("Equal", self, other) if isinstance(other, _COMPARABLE) else NotImplemented

    def __ne__(self, other: object) -> Any:
        return call("NotEqual", self, other) if isinstance(other, _COMPARABLE) else NotImplemented


class HasValue(Concrete):
    """The conversions to Python and NumPy that eager tensors and variables share."""

    __slots__ = ()

    def _array(self) -> Array:
        """The value, which may not be written."""
        raise NotImplementedError

    def numpy(self) -> Any:
        """A copy of the value: an array, or at rank 0 a NumPy scalar or bytes."""
        array = self._array()
        return array.copy() if array.ndim else array[()]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        view = self._array().view()
        view.flags.writeable = False
        return np.array(view, dtype, copy=copy)

    def __bool__(self) -> bool:
        return bool(self._only_element("bool"))

    def __int__(self) -> int:
        return int(self._only_element("int"))

    def __float__(self) -> float:
        return float(self._only_element("float"))

    def __complex__(self) -> complex:
        return complex(self._only_element("complex"))

    def __index__(self) -> int:
        return operator.index(self._array())  # type: ignore[arg-type]

    def __len__(self) -> int:
        if not self.shape.rank or (length := self.shape[0]) is None:
            raise TypeError(f"a tensor of shape {self.shape} has no length")
        return length

    def __format__(self, spec: str) -> str:
        return format(self._only_element("number"), spec) if spec else str(self)

    def _leave_tapes(self) -> None:
        for tape in scopes.tapes:
            tape.record_exit(self, "made a constant of a graph")

    def _only_element(self, wanted: str) -> Any:
        array = self._array()
        if array.size != 1:
            raise InvalidArgumentError(
                f"a tensor of shape {self.shape} cannot be one Python {wanted}.",
                "reduce it first, as with ops.All, ops.Any or ops.Sum.",
            )
        return array.item()


class _Named(Protocol):
    @property
    def name(self) -> str: ...


class DebugInfo(NamedTuple):
    """`on_device_shape` and `nbytes` are None while the tensor is not ready."""

    device: str
    dtype: DType
    is_ready: bool
    on_device_shape: Shape | None
    nbytes: int | None


class EagerTensor(Arithmetic, ComparesElements, HasValue):
    """An immutable value on a device. Under an asynchronous executor, reading it waits for it."""

    __slots__ = ()

    @property
    def shape(self) -> Shape:
        return Shape(self._dims)

    @property
    def ndim(self) -> int | None:
        return self.shape.rank

    @property
    def device(self) -> str:
        return str(FIRST_CPU) if self._placed is None else self._placed.name

    @property
    def known(self) -> Known:
        """All but the value."""
        return Known(self.dtype, self.shape, item=self.known_item)

    def copy_to_device(self, device: str | _Named) -> Self:
        with device_scope(None), device_scope(device.name if hasattr(device, "name") else device):
            return call("Identity", self)

    def debug_info(self) -> DebugInfo:
        """What can be said of the tensor without waiting for it."""
        if self._pending is not None:
            return DebugInfo(self.device, self.dtype, False, None, None)
        size = self.shape.size
        nbytes = size * self.dtype.itemsize if size is not None and self.dtype.itemsize else None
        return DebugInfo(self.device, self.dtype, True, self.shape, nbytes)

    def release(self) -> None:
        """Let go of the memory now. Using the tensor afterwards is an error."""
        drain_executors()  # ops that are in flight may need it
        self._drop()

    def static_value(self) -> Array | None:
        self.wait()
        return None if self.payload is not None or self.dtype.is_handle else self.contents()

    def as_symbolic(self, graph: Graph, name: str) -> Tensor:
        root: Any = graph.outermost
        if root.is_trace:
            return root.stand_in_for(self)
        if self.dtype.is_handle:
            raise InvalidArgumentError(
                "an eager variable, table or list cannot be part of a graph.",
                "make it inside the graph's `with` block, or use graphrt.function.",
            )
        self._leave_tapes()
        return graph.add_constant(frozen(self._array()), name)

    def _array(self) -> Array:
        if self.dtype.is_handle:
            raise InvalidArgumentError(
                f"a tensor of type {self.dtype} is no array.", "read from it with an op."
            )
        return on_host(self).contents()

    def __dlpack__(self, **options: Any) -> Any:
        from graphrt.eager import dlpack_export

        return dlpack_export.to_dlpack(self, on_host, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        from graphrt.eager import dlpack_export

        return dlpack_export.dlpack_device(self)

    def __copy__(self) -> Self:
        twin = self._alias(self._placed)
        for tape in thread_state().tapes:
            tape.record_copy(self, twin)
        return twin

    def __deepcopy__(self, _: Any) -> Self:
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._array(), self.dtype)

    def __repr__(self) -> str:
        try:
            value = self.static_value()
        except Error as error:
            return f"<EagerTensor {self.dtype} without a value: {error.cause}>"
        where = "" if self._placed is None else f" on {self.device}"
        shown = "" if value is None else ("\n" if value.ndim > 1 else " ") + np.array2string(value)
        return f"<EagerTensor {self.dtype}{self.shape}{where}{shown}>"


def on_host(tensor: EagerTensor) -> EagerTensor:
    """`tensor` once it is computed, or a copy if it is not on a CPU."""
    tensor.wait()
    while tensor.payload is not None:  # one device may keep its tensors on another
        device = tensor._placed
        assert device is not None
        with detached():
            tensor = checked_copy(device.name, "copy_from", tensor, device.copy_from(tensor))
        tensor.wait()
        if tensor._placed is device and tensor.payload is not None:
            raise InternalError(
                f"copy_from of {device.name} gave a tensor on that same device.",
                "have it return one on the host.",
            )
    return tensor


def checked_copy(device: str, method: str, original: EagerTensor, copy: Any) -> EagerTensor:
    if not isinstance(copy, type(original)) or copy.dtype is not original.dtype:
        raise InternalError(
            f"{method} of {device} gave {copy!r}.",
            f"have it return an eager tensor of {original.dtype}.",
        )
    return copy


def _unpickled(array: Array, dtype: DType) -> EagerTensor:
    return handles.from_array(array, dtype)
