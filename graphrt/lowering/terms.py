"""The expression graph that elementwise ops are spelled in, for any back end to compile."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType


class Term:
    """The primitive `name` of `args`, element by element, rounded to `dtype`.

    The leaves are a "constant", whose `payload` is a NumPy scalar, and an "operand", whose
    `payload` is its number. Python numbers become constants of the other argument's dtype.
    """

    __slots__ = ("args", "dtype", "name", "payload")

    def __init__(self, name: str, dtype: DType, *args: Term, payload: Any = None) -> None:
        self.name = name
        self.dtype = dtype
        self.args = args
        self.payload = payload

    def like(self, other: Term | float) -> Term:
        return other if isinstance(other, Term) else constant(other, self.dtype)

    def apply(self, name: str, *others: Term | float) -> Term:
        return Term(name, self.dtype, self, *map(self.like, others))

    def test(self, name: str, other: Term | float) -> Term:
        return Term(name, dtypes.bool_, self, self.like(other))

    def equals(self, other: Term | float) -> Term:
        return self.test("equal", other)

    def __add__(self, other: Term | float) -> Term:
        return self.apply("add", other)

    def __sub__(self, other: Term | float) -> Term:
        return self.apply("sub", other)

    def __rsub__(self, other: float) -> Term:
        return self.like(other) - self

    def __mul__(self, other: Term | float) -> Term:
        return self.apply("mul", other)

    def __truediv__(self, other: Term | float) -> Term:
        return self.apply("div", other)

    def __rtruediv__(self, other: float) -> Term:
        return self.like(other) / self

    def __neg__(self) -> Term:
        return self.apply("neg")

    def __abs__(self) -> Term:
        return self.apply("abs")

    def __and__(self, other: Term) -> Term:
        return self.apply("and", other)

    def __lt__(self, other: Term | float) -> Term:
        return self.test("less", other)

    def __le__(self, other: Term | float) -> Term:
        return self.test("less_equal", other)

    def __gt__(self, other: Term | float) -> Term:
        return self.like(other) < self


def constant(value: Any, dtype: DType) -> Term:
    return Term("constant", dtype, payload=np.asarray(value).astype(dtype.numpy).reshape(())[()])


def select(condition: Term, yes: Term | float, no: Term) -> Term:
    return Term("select", no.dtype, condition, no.like(yes), no)
