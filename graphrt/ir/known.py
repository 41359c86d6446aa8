"""What is known of a tensor before it is computed."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType
from graphrt.ir.shape import SCALAR, UNKNOWN, Dim, Shape
from graphrt.ir.slots import set_slots
from graphrt.ir.values import Array, LazyArray


class Known:
    """A tensor's dtype, partial shape and, sometimes, all or part of its value. Immutable.

    `constant`  the whole value, which may be lazy; `value` gives it as an array.
    `partial`   the elements of an integer scalar or vector of which only some are known.
    `item`      for a handle, what is known of the variable's value or of the list's elements.
    `resource`  for a handle or a reference, the key of the one variable that it names.
    """

    def __init__(
        self,
        dtype: DType,
        shape: Shape = UNKNOWN,
        constant: Array | LazyArray | None = None,
        *,
        partial: tuple[Dim, ...] | None = None,
        item: Known | None = None,
        resource: Hashable | None = None,
    ) -> None:
        self.dtype = dtype
        self.shape = shape
        self.constant = constant
        self.partial = partial
        self.item = item
        self.resource = resource

    @staticmethod
    def of(value: Array | LazyArray) -> Known:
        return Known(dtypes.as_dtype(value.dtype), _shape_of(value.shape), value)

    @staticmethod
    def of_ints(dtype: DType, elements: Sequence[Dim], *, scalar: bool = False) -> Known:
        """An integer vector (or a scalar, from one element) with None where it is unknown."""
        shape = SCALAR if scalar else Shape((len(elements),))
        if len(elements) > _MAX_TRACKED_INTS:  # joined vectors would double at each node
            return Known(dtype, shape)
        if None in elements:
            return Known(dtype, shape, partial=tuple(elements))
        value = np.array(elements[0] if scalar else elements, np.int64).astype(dtype.numpy)
        return Known(dtype, shape, value)

    @property
    def value(self) -> Array | None:
        return None if self.constant is None else np.asarray(self.constant)

    def ints(self) -> list[Dim] | None:
        """The flattened elements of a small integer tensor; None if their number is unknown."""
        if self.constant is not None and self.constant.size <= _MOST_INTS_LISTED:
            return np.asarray(self.constant).reshape(-1).tolist()
        if self.partial is not None:
            return list(self.partial)
        size = self.shape.size
        return None if size is None or size > _MAX_TRACKED_INTS else [None] * size

    def as_int(self, what: str = "the input") -> int | None:
        """The value of an integer scalar."""
        self.shape.with_rank(0, what)
        return None if self.constant is None else int(np.asarray(self.constant))

    def as_shape(self, what: str = "the shape") -> Shape:
        """The shape that this integer vector spells."""
        self.shape.with_rank(1, what)
        return Shape(self.ints())

    @property
    def is_bare(self) -> bool:
        """Whether it tells no more than a dtype and a shape."""
        return self.constant is self.partial is self.item is self.resource is None

    def without_value(self) -> Known:
        if self.constant is None and self.partial is None:
            return self
        return Known(self.dtype, self.shape)

    def relax(self, other: Known) -> Known:
        """What is known of a tensor that is either this one or `other`."""
        if self is other:
            return self
        item = self.item.relax(other.item) if self.item and other.item else None
        resource = self.resource if self.resource == other.resource else None
        return Known(self.dtype, self.shape.relax(other.shape), item=item, resource=resource)

    def key(self) -> Hashable:
        """Equal for two objects that say the same, while their constants are alive."""
        item = self.item and self.item.key()
        constant: Any = self.constant
        is_small = type(constant) is np.ndarray and constant.size <= _MOST_ELEMENTS_COMPARED
        value = constant.tobytes() if is_small else id(constant)
        return self.dtype, self.shape.dims, value, self.partial, item, self.resource

    def __reduce__(self) -> tuple[Any, ...]:
        rest = {"partial": self.partial, "item": self.item, "resource": self.resource}
        return Known, (self.dtype, self.shape, self.constant), (None, rest)

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        set_slots(self, state)

    def __repr__(self) -> str:
        return f"{self.dtype}{self.shape}"


_shape_of = functools.lru_cache(1024)(Shape._of_sizes)  # many constants have one shape
_MAX_TRACKED_INTS = 512
_MOST_INTS_LISTED = 1 << 20  # one value in a file can stand for billions
_MOST_ELEMENTS_COMPARED = 64  # inference makes such constants anew on each visit
