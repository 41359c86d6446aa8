"""Making complex numbers, and taking them apart."""

from __future__ import annotations

from typing import Any

from graphrt import ops
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import COMPLEX, DType, complex64, float32, float64
from graphrt.ir.formulas import from_parts
from graphrt.ir.values import Array
from graphrt.ops.elementwise.broadcasting import Elementwise


@op("Complex", inputs="real: T, imag: T", outputs="out: Tout")
class Complex(Elementwise):
    """Complex numbers from their real and imaginary parts."""

    T: DType = one_of(float32, float64, default=float32)
    Tout: DType = one_of(COMPLEX, default=complex64)

    def evaluate(self, xp: ArrayModule, real: Array, imag: Array) -> Array:
        # Not real + 1j * imag, where an infinite imag would make the real part NaN.
        result = xp.empty(xp.broadcast_shapes(real.shape, imag.shape), self.Tout.numpy)
        result.real, result.imag = real, imag
        return result

    def formula(self, xp: ArrayModule, real: Any, imag: Any) -> Any:
        return from_parts(real, imag)

    def gradient(self, forward: Call, grad: Value) -> Value:
        real, imag = forward.inputs
        return (
            forward.unbroadcast(ops.Real(grad, Tout=self.T), real),
            forward.unbroadcast(ops.Imag(grad, Tout=self.T), imag),
        )


class _OfComplex(Elementwise):
    T: DType = one_of(COMPLEX, default=complex64)


class _ToReal(_OfComplex):
    Tout: DType = one_of(float32, float64, default=float32)


@op("Conj", inputs="input: T", outputs="output: T")
class Conj(_OfComplex):
    """The complex conjugate."""

    is_involution = True

    def evaluate(self, xp: ArrayModule, x: Array) -> Array:
        return xp.conj(x)

    formula = evaluate

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.Conj(grad)


@op("Real", inputs="input: T", outputs="output: Tout")
class Real(_ToReal):
    """The real part."""

    def evaluate(self, xp: ArrayModule, x: Array) -> Array:
        return x.real

    formula = evaluate

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.Complex(grad, 0, Tout=self.T)


@op("Imag", inputs="input: T", outputs="output: Tout")
class Imag(_ToReal):
    """The imaginary part."""

    def evaluate(self, xp: ArrayModule, x: Array) -> Array:
        return x.imag

    formula = evaluate

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.Complex(0, grad, Tout=self.T)


@op("Angle", inputs="input: T", outputs="output: Tout")
class Angle(_ToReal):
    """The angle to the real axis, from -pi to pi."""

    def evaluate(self, xp: ArrayModule, x: Array) -> Array:
        return xp.angle(x)

    formula = evaluate

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.Complex(0, grad, Tout=self.T) / ops.Conj(forward.inputs[0])


@op("ComplexAbs", inputs="x: T", outputs="y: Tout")
class ComplexAbs(_ToReal):
    """The magnitude."""

    def evaluate(self, xp: ArrayModule, x: Array) -> Array:
        return xp.abs(x)

    formula = evaluate

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.Complex(ops.DivNoNan(grad, forward.output), 0, Tout=self.T) * forward.inputs[0]
