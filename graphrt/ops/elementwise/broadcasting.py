"""What elementwise ops share: their shape rules, and a short way to declare one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir import formulas, traits
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, Op, one_of, op_on_demand
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, UNKNOWN, Dim, Shape
from graphrt.ir.values import Array

_LONGEST_FOLLOWED = 512  # a file can list one value for millions

Formula = Callable[..., Any]  # (xp, *arrays) -> array
_REFERENCE = "the reference"
# (grad, *inputs, result) -> one input's gradient, before any broadcast is summed away. Complex
# inputs and results come conjugated, so the formula for real numbers serves them too.
Partial = Callable[..., Value] | None


class Elementwise(Op):
    """Each element of the result follows from the inputs' elements, after broadcasting."""

    may_keep_subnormals = True
    elementwise = traits.BROADCAST
    widen_half: ClassVar[bool] = True

    def shape(self, *inputs: Known) -> Shape | Known:
        shape = SCALAR
        for known in inputs:
            shape = shape.broadcast(known.shape)
        return shape


class Arithmetic(Elementwise):
    """An elementwise op that keeps its dtype, and so can take part in computing a shape."""

    def shape(self, *inputs: Known) -> Shape | Known:
        shape = super().shape(*inputs)
        assert isinstance(shape, Shape)
        return with_known_elements(self, inputs, inputs[0].dtype, shape)


class SameShape(Op):
    """An elementwise op that does not broadcast."""

    elementwise = traits.SAME
    widen_half: ClassVar[bool] = True

    def shape(self, *inputs: Known) -> Shape:
        return common_shape(inputs)


def log1p(xp: ArrayModule, x: Array) -> Array:
    """For complex numbers NumPy takes log(1 + x), which loses a small real part."""
    result = xp.log1p(x)
    if x.dtype.kind != "c":
        return result
    real = xp.log1p(x.real * (2 + x.real) + x.imag * x.imag) / 2
    return xp.where(xp.abs(x) < 0.5, real + 1j * result.imag, result)


def common_shape(inputs: Sequence[Known]) -> Shape:
    shape = UNKNOWN
    for known in inputs:
        shape = shape.merge(known.shape, "shapes of the inputs")
    return shape


def with_known_elements(
    declared: Any, inputs: Sequence[Known], dtype: DType, shape: Shape
) -> Shape | Known:
    """`shape`, and the elements of the result that partly known integer vectors decide."""
    if all(known.partial is None for known in inputs) or shape.rank != 1 or not dtype.is_integer:
        return shape
    length = shape[0]
    if length is None or length > _LONGEST_FOLLOWED:
        return shape
    columns = [known.ints() for known in inputs]
    if None in columns:
        return shape
    rows = zip(*(c * length if len(c) == 1 else c for c in columns if c is not None), strict=True)
    return Known.of_ints(dtype, [_element(declared, inputs, row) for row in rows])


def _element(declared: Any, inputs: Sequence[Known], row: Sequence[Dim]) -> Dim:
    if None in row:
        return None
    arrays = [np.array(item, known.dtype.numpy) for item, known in zip(row, inputs, strict=True)]
    try:
        with np.errstate(all="ignore"):
            element = int(declared.evaluate(np, *arrays))
    except InvalidArgumentError:
        return None  # raised again if the node ever runs
    return element if element <= np.iinfo(np.int64).max else None


def elementwise(
    name: str,
    allowed: tuple[DType, ...],
    doc: str,
    reference: Formula,
    inputs: str,
    outputs: str,
    *partials: Partial,
    formula: Formula | str | None = _REFERENCE,
    base: type[Op] = Arithmetic,
    commutative: bool = False,
    differentiable: bool = True,
    **more_traits: Any,
) -> None:
    """Declare an op whose only attribute is `T`; it has none if no dtype is `allowed`.

    `partials` has one entry for each input, or none if the op has no gradient. The reference is
    the op's formula too, unless `formula` is another, the name of one scalar operation, or None.
    """

    def recorded(self: Op, xp: ArrayModule, *elements: Any) -> Any:
        chosen = reference if formula is _REFERENCE else formula
        return chosen(xp, *elements) if callable(chosen) else formulas.apply(str(chosen), *elements)

    def evaluate(self: Op, xp: ArrayModule, *arrays: Array) -> Array:
        return reference(xp, *arrays)

    def gradient(self: Op, forward: Call, grad: Value) -> Value:
        values = [forward.conj(value) for value in (*forward.inputs, forward.output)]
        grads = []
        for partial, value, needed in zip(partials, forward.inputs, forward.needs, strict=True):
            found = partial(grad, *values) if partial and needed else None
            is_summed = found is not None and base is not SameShape
            grads.append(forward.unbroadcast(found, value) if is_summed else found)
        return grads if len(grads) > 1 else grads[0]

    def make_class() -> type:
        members = {"__doc__": doc, "__module__": reference.__module__, "evaluate": evaluate}
        members |= {"formula": formula and recorded}
        members |= {"gradient": gradient if partials else None, "differentiable": differentiable}
        members |= {"fails_on": traits.UNEQUAL_SIZES} if formula else {}
        members |= more_traits
        if allowed:
            members |= {"__annotations__": {"T": "DType"}, "T": one_of(allowed)}
        return type(name, (base,), members)

    op_on_demand(name, inputs, outputs, make_class, reference.__module__, commutative=commutative)


def unary(
    name: str,
    allowed: tuple[DType, ...],
    doc: str,
    reference: Formula,
    *partial: Partial,
    **options: Any,
) -> None:
    elementwise(name, allowed, doc, reference, "x: T", "y: T", *partial, **options)


def binary(
    name: str,
    allowed: tuple[DType, ...],
    doc: str,
    reference: Formula,
    *partials: Partial,
    **options: Any,
) -> None:
    elementwise(name, allowed, doc, reference, "x: T, y: T", "z: T", *partials, **options)
