"""Making complex numbers, and taking them apart."""

from __future__ import annotations

from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import COMPLEX, DType, complex64, float32, float64
from graphrt.ir.values import Array
from graphrt.ops._elementwise import Elementwise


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


class _OfComplex(Elementwise):
    T: DType = one_of(COMPLEX, default=complex64)


class _ToReal(_OfComplex):
    Tout: DType = one_of(float32, float64, default=float32)


@op("Conj", inputs="input: T", outputs="output: T")
class Conj(_OfComplex):
    """The complex conjugate."""

    def evaluate(self, xp: ArrayModule, x: Array) -> Array:
        return xp.conj(x)


@op("Real", inputs="input: T", outputs="output: Tout")
class Real(_ToReal):
    """The real part."""

    def evaluate(self, xp: ArrayModule, x: Array) -> Array:
        return x.real


@op("Imag", inputs="input: T", outputs="output: Tout")
class Imag(_ToReal):
    """The imaginary part."""

    def evaluate(self, xp: ArrayModule, x: Array) -> Array:
        return x.imag


@op("Angle", inputs="input: T", outputs="output: Tout")
class Angle(_ToReal):
    """The angle to the real axis, from -pi to pi."""

    def evaluate(self, xp: ArrayModule, x: Array) -> Array:
        return xp.angle(x)


@op("ComplexAbs", inputs="x: T", outputs="y: Tout")
class ComplexAbs(_ToReal):
    """The magnitude."""

    def evaluate(self, xp: ArrayModule, x: Array) -> Array:
        return xp.abs(x)
