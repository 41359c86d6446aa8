"""Python's operators and indexing on tensors, spelt as ops."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.dispatch import call
from graphrt.ir.dtypes import DType
from graphrt.ir.shape import Shape


def _binary(op_type: str, for_bool: str | None = None) -> Callable[[Any, Any], Any]:
    def apply(self: TensorOperators, other: Any) -> Any:
        return call(for_bool if for_bool and self.dtype is dtypes.bool_ else op_type, self, other)

    return apply


def _reflected(op_type: str, for_bool: str | None = None) -> Callable[[Any, Any], Any]:
    def apply(self: TensorOperators, other: Any) -> Any:
        return call(for_bool if for_bool and self.dtype is dtypes.bool_ else op_type, other, self)

    return apply


class TensorOperators:
    """The base of every kind of tensor."""

    __slots__ = ()
    __array_priority__ = 100  # makes NumPy hand `array + tensor` over to us
    dtype: DType

    @property
    def shape(self) -> Shape:
        raise NotImplementedError

    def static_value(self) -> Any:
        """The value as an array if it is known without running anything, else None."""
        return None

    __sub__, __rsub__ = _binary("Sub"), _reflected("Sub")
    __mul__, __rmul__ = _binary("Mul"), _reflected("Mul")
    __floordiv__, __rfloordiv__ = _binary("FloorDiv"), _reflected("FloorDiv")
    __mod__, __rmod__ = _binary("FloorMod"), _reflected("FloorMod")
    __pow__, __rpow__ = _binary("Pow"), _reflected("Pow")
    __and__, __rand__ = _binary("BitwiseAnd", "LogicalAnd"), _reflected("BitwiseAnd", "LogicalAnd")
    __or__, __ror__ = _binary("BitwiseOr", "LogicalOr"), _reflected("BitwiseOr", "LogicalOr")
    __xor__, __rxor__ = _binary("BitwiseXor", "NotEqual"), _reflected("BitwiseXor", "NotEqual")
    __lt__, __le__ = _binary("Less"), _binary("LessEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterEqual")

    def __add__(self, other: Any) -> Self:
        return call("Add" if self.dtype is dtypes.string else "AddV2", self, other)

    def __radd__(self, other: Any) -> Self:
        return call("Add" if self.dtype is dtypes.string else "AddV2", other, self)

    def __truediv__(self, other: Any) -> Self:
        return call("RealDiv", *_as_floats(self, other))

    def __rtruediv__(self, other: Any) -> Self:
        return call("RealDiv", *reversed(_as_floats(self, other)))

    def __matmul__(self, other: Any) -> Self:
        return _matmul(self, other)

    def __rmatmul__(self, other: Any) -> Self:
        return _matmul(other, self)

    def __neg__(self) -> Self:
        return call("Neg", self)

    def __pos__(self) -> Self:
        return self

    def __abs__(self) -> Self:
        if self.dtype.is_complex:
            part = dtypes.float32 if self.dtype is dtypes.complex64 else dtypes.float64
            return call("ComplexAbs", self, Tout=part)
        return call("Abs", self)

    def __invert__(self) -> Self:
        return call("LogicalNot" if self.dtype is dtypes.bool_ else "Invert", self)

    def __bool__(self) -> bool:
        raise InvalidArgumentError(
            f"{self!r} has no value until the graph runs, so it cannot be a Python bool.",
            "use graphrt.cond for if, graphrt.while_loop for while, and & | ~ for and, or, not.",
        )

    def __iter__(self) -> Iterator[Self]:
        length = self.shape[0] if self.shape.rank else None
        if length is None:
            raise InvalidArgumentError(
                f"{self!r} has no known length to iterate over.",
                "index it in a graphrt.while_loop.",
            )
        return (self[index] for index in range(length))

    def __getitem__(self, key: Any) -> Self:
        parts = key if isinstance(key, tuple) else (key,)
        masks: dict[str, Any] = dict.fromkeys(
            ("begin", "end", "ellipsis", "new_axis", "shrink_axis"), 0
        )
        vectors: list[list[Any]] = [[], [], []]  # begin, end and strides
        for position, part in enumerate(parts):
            bounds, marks = _slice_bounds(part)
            for collected, bound in zip(vectors, bounds, strict=True):
                collected.append(bound)
            for mark in marks:
                masks[mark] |= 1 << position
        if any(getattr(b, "dtype", None) is dtypes.int64 for vector in vectors for b in vector):
            vectors = [[_as_int64(bound) for bound in vector] for vector in vectors]
        return call("StridedSlice", self, *vectors, **{f"{m}_mask": v for m, v in masks.items()})


class Concrete(TensorOperators):
    """A tensor or variable that belongs to no graph, and has its value already."""

    __slots__ = ()

    def as_symbolic(self, graph: Any, name: str) -> Any:
        """The tensor that stands for it in `graph`."""
        raise NotImplementedError


def _slice_bounds(part: Any) -> tuple[tuple[Any, Any, Any], list[str]]:
    """The begin, end and stride for one index, and the masks in which its bit is set."""
    if part is Ellipsis or part is None:
        return (0, 0, 1), ["new_axis" if part is None else "ellipsis"]
    if isinstance(part, slice):
        marks = [name for name, b in (("begin", part.start), ("end", part.stop)) if b is None]
        given = zip((part.start, part.stop, part.step), (0, 0, 1), strict=True)
        start, stop, step = (default if b is None else _index(b) for b, default in given)
        return (start, stop, step), marks
    index = _index(part)
    return (index, index + 1, 1), ["shrink_axis"]


def _index(value: Any) -> Any:
    if type(value) is int or (isinstance(value, numbers.Integral) and type(value) is not bool):
        return int(value)
    if isinstance(value, TensorOperators) and value.dtype in dtypes.INDEX and not value.shape.rank:
        return value
    raise InvalidArgumentError(
        f"{value!r} cannot index a tensor.",
        "use integers, integer scalars, slices, None and ...; ops.GatherV2 takes index arrays.",
    )


def _as_int64(bound: Any) -> Any:
    is_narrow = getattr(bound, "dtype", None) is dtypes.int32
    return call("Cast", bound, DstT=dtypes.int64) if is_narrow else bound


def _as_floats(tensor: TensorOperators, other: Any) -> list[Any]:
    """The operands of `/`, with integers made floats as in Python."""
    if not tensor.dtype.is_integer:
        return [tensor, other]
    wide = dtypes.float32 if tensor.dtype.itemsize <= 2 else dtypes.float64
    return [
        call("Cast", x, DstT=wide) if getattr(x, "dtype", None) is tensor.dtype else x
        for x in (tensor, other)
    ]


def _matmul(a: Any, b: Any) -> Any:
    ranks = [x.shape.rank if isinstance(x, TensorOperators) else np.ndim(x) for x in (a, b)]
    return call("MatMul" if ranks == [2, 2] else "BatchMatMulV2", a, b)
