"""Shapes of which the rank, or any dimension, may be unknown."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator
from typing import Any, overload

import cython

from graphrt.errors import InvalidArgumentError

Dim = int | None


def merge_dims(a: Dim, b: Dim, what: str = "sizes") -> Dim:
    """The size that `a` and `b` both describe."""
    if a is None:
        return b
    if b is not None and a != b:
        raise InvalidArgumentError(f"the {what} must be equal, but are {a} and {b}.")
    return a


def product(dims: Iterable[Dim]) -> Dim:
    sizes = tuple(dims)
    if 0 in sizes:
        return 0
    return None if None in sizes else math.prod(sizes)  # type: ignore[arg-type]


def normalize_axis(axis: int, rank: int, what: str = "axis") -> int:
    """`axis` counted from the front."""
    if not -rank <= axis < rank:
        raise InvalidArgumentError(
            f"{what} {axis} is out of range for rank {rank}.",
            f"use a value from {-rank} to {rank - 1}." if rank else "a scalar has no axes.",
        )
    return axis % rank


@cython.no_gc
@cython.cclass
class Shape:
    """An immutable partial shape. `dims` is None for unknown rank; a dimension may be None too."""

    def __init__(self, dims: Iterable[Dim] | None = None) -> None:
        self.dims: tuple[Dim, ...] | None = None
        if dims is None:
            return
        self.dims = tuple([None if dim is None else operator.index(dim) for dim in dims])
        for dim in self.dims:
            if dim is not None and dim < 0:
                raise InvalidArgumentError(f"the shape {self} has a negative size.")

    @staticmethod
    def _of_sizes(dims: tuple[Dim, ...]) -> Shape:
        """Of sizes that need no check, such as an array's."""
        shape: Shape = Shape.__new__(Shape)
        shape.dims = dims
        return shape

    @staticmethod
    def of_rank(rank: int | None) -> Shape:
        return UNKNOWN if rank is None else Shape((None,) * rank)

    @property
    def rank(self) -> int | None:
        return None if self.dims is None else len(self.dims)

    @property
    def size(self) -> Dim:
        """The number of elements."""
        dims = self.dims
        if dims is None:
            return None
        return product(dims) if None in dims else math.prod(dims)  # type: ignore[arg-type]

    @property
    def concrete(self) -> tuple[int, ...] | None:
        """The dimensions, if all are known."""
        return None if self.dims is None or None in self.dims else self.dims  # type: ignore[return-value]

    def is_fully_defined(self) -> bool:
        return self.concrete is not None

    def as_list(self) -> list[Dim]:
        return list(self)

    def with_rank(self, rank: int, what: str = "the input") -> Shape:
        if self.dims is None:
            return Shape.of_rank(rank)
        if len(self.dims) != rank:
            raise self._wrong_rank(what, str(rank))
        return self

    def with_rank_at_least(self, rank: int, what: str = "the input") -> Shape:
        if self.dims is not None and len(self.dims) < rank:
            raise self._wrong_rank(what, f"{rank} or more")
        return self

    def with_rank_at_most(self, rank: int, what: str = "the input") -> Shape:
        if self.dims is not None and len(self.dims) > rank:
            raise self._wrong_rank(what, f"{rank} or less")
        return self

    def _wrong_rank(self, what: str, wanted: str) -> InvalidArgumentError:
        return InvalidArgumentError(
            f"{what} must have rank {wanted}, but its shape is {self}.",
            "reshape it, or check the order of the inputs.",
        )

    def with_dim(self, axis: int, size: Dim) -> Shape:
        """This shape with one dimension replaced."""
        if self.dims is None:
            return self
        dims = list(self.dims)
        dims[normalize_axis(axis, len(dims))] = size
        return Shape(dims)

    def merge_dim(self, axis: int, size: Dim, what: str = "sizes") -> Shape:
        return self.with_dim(axis, merge_dims(self[axis], size, what))

    def is_compatible_with(self, other: Shape | Iterable[Dim] | None) -> bool:
        mine, theirs = self.dims, as_shape(other).dims
        if mine is None or theirs is None or mine == theirs:
            return True
        return len(mine) == len(theirs) and all(
            a == b or a is None or b is None for a, b in zip(mine, theirs, strict=True)
        )

    def merge(self, other: Shape, what: str = "shapes") -> Shape:
        """The shape that this and `other` both describe."""
        if other.dims is None or self.dims == other.dims:
            return self
        if self.dims is None:
            return other
        if not self.is_compatible_with(other):
            raise InvalidArgumentError(f"the {what} must be equal, but are {self} and {other}.")
        return Shape(map(merge_dims, self.dims, other.dims))

    def relax(self, other: Shape) -> Shape:
        """What is known of a value that has either this shape or `other`."""
        if self.dims == other.dims:
            return self
        if self.dims is None or other.dims is None or len(self.dims) != len(other.dims):
            return UNKNOWN
        return Shape(a if a == b else None for a, b in zip(self.dims, other.dims, strict=True))

    def broadcast(self, other: Shape) -> Shape:
        if self.dims == other.dims or other.dims == ():
            return self
        if self.dims is None or other.dims is None:
            return UNKNOWN
        extra = len(self.dims) - len(other.dims)
        if self.dims[extra:] == other.dims:
            return self
        dims: list[Dim] = []
        for a, b in zip((1,) * -extra + self.dims, (1,) * extra + other.dims, strict=True):
            if a == 1 or (a is None and b != 1):
                dims.append(b)
            elif b in (1, None, a):
                dims.append(a)
            else:
                raise InvalidArgumentError(
                    f"the shapes {self} and {other} do not broadcast: {a} is not {b}.",
                    "counted from the last axis, sizes must be equal or 1; reshape one input.",
                )
        return Shape._of_sizes(tuple(dims))

    @overload
    def __getitem__(self, key: int) -> Dim: ...
    @overload
    def __getitem__(self, key: slice) -> Shape: ...
    def __getitem__(self, key: int | slice) -> Dim | Shape:
        """A dimension or a run of them; unknown where the rank is."""
        if isinstance(key, slice):
            return UNKNOWN if self.dims is None else Shape._of_sizes(self.dims[key])
        return None if self.dims is None else self.dims[normalize_axis(key, len(self.dims))]

    def __add__(self, other: Shape | Iterable[Dim]) -> Shape:
        theirs = other.dims if isinstance(other, Shape) else tuple(other)
        return UNKNOWN if self.dims is None or theirs is None else Shape(self.dims + theirs)

    def __radd__(self, other: Iterable[Dim]) -> Shape:
        return Shape(other) + self

    def _known_dims(self) -> tuple[Dim, ...]:
        if self.dims is None:
            raise InvalidArgumentError("the rank is unknown.", "check `shape.rank` first.")
        return self.dims

    def __iter__(self) -> Iterator[Dim]:
        return iter(self._known_dims())

    def __len__(self) -> int:
        return len(self._known_dims())

    def __bool__(self) -> bool:
        return self.dims is not None

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Shape):
            return self.dims == other.dims
        if isinstance(other, (tuple, list)):
            return self.dims == tuple(other)
        return NotImplemented

    def __hash__(self) -> int:
        return hash(self.dims)

    def __str__(self) -> str:
        if self.dims is None:
            return "[...]"
        return f"[{', '.join('?' if dim is None else str(dim) for dim in self.dims)}]"

    def __reduce__(self) -> tuple[Any, ...]:
        return Shape, (self.dims,)

    def __repr__(self) -> str:
        return f"Shape({None if self.dims is None else list(self.dims)})"


UNKNOWN = Shape(None)
SCALAR = Shape(())


def as_shape(value: Any) -> Shape:
    """The Shape for a Shape, None, or a sequence in which None and -1 stand for unknown."""
    if isinstance(value, Shape):
        return value
    try:
        return Shape(None if value is None else [None if dim == -1 else dim for dim in value])
    except TypeError:
        raise InvalidArgumentError(
            f"{value!r} is not a shape.", "give a list of whole numbers, with None where unknown."
        ) from None
