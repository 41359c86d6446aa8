"""Discrete Fourier transforms over the last one, two or three axes."""

from __future__ import annotations

from typing import ClassVar

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import COMPLEX, DType, complex64, float32, float64
from graphrt.ir.known import Known
from graphrt.ir.shape import Dim, Shape
from graphrt.ir.values import Array


def _padded_to(value: Value, sizes: Value) -> Value:
    kept = ops.Minimum(sizes, ops.Shape(value))  # an empty input is shorter than its transform
    value, missing = ops.Slice(value, ops.ZerosLike(kept), kept), sizes - kept
    return ops.Pad(value, ops.Pack([ops.ZerosLike(missing), missing], 1))


class _Transform:
    rank: ClassVar[int]
    inverse: ClassVar[bool]

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple(range(-self.rank, 0))

    def apply(self, kind: str, *inputs: Value, **attrs: DType) -> Value:
        """The transform of this `kind` over the same axes."""
        return getattr(ops, kind if self.rank == 1 else f"{kind}{self.rank}D")(*inputs, **attrs)


class _ComplexTransform(_Transform):
    Tcomplex: DType = one_of(COMPLEX, default=complex64)

    def shape(self, x: Known) -> Shape:
        return x.shape.with_rank_at_least(self.rank)

    def evaluate(self, xp: ArrayModule, x: Array) -> Array:
        transform = xp.fft.ifftn if self.inverse else xp.fft.fftn
        return transform(x, axes=self.axes) if x.size else x

    def gradient(self, forward: Call, grad: Value) -> Value:
        count = ops.Cast(ops.Prod(ops.Shape(grad)[-self.rank :], 0), DstT=self.Tcomplex)
        return self.apply("FFT", grad) / count if self.inverse else self.apply("IFFT", grad) * count


class _RealTransform(_Transform):
    """The spectrum of a real signal is symmetric, so only half of its last axis is held."""

    Treal: DType = one_of(float32, float64, default=float32)
    Tcomplex: DType = one_of(COMPLEX, default=complex64)

    def shape(self, x: Known, fft_length: Known) -> Shape:
        fft_length.shape.merge(Shape([self.rank]), "shapes of fft_length and of one length an axis")
        lengths = fft_length.ints() or [None] * self.rank
        return self._result_shape(x.shape.with_rank_at_least(self.rank), lengths)

    def _result_shape(self, shape: Shape, lengths: list[Dim]) -> Shape:
        signal = Shape(lengths)
        last = signal[-1]
        spectrum = signal.with_dim(-1, last and last // 2 + 1)
        read, written = (spectrum, signal) if self.inverse else (signal, spectrum)
        for axis, needed in zip(self.axes, read, strict=True):
            size = shape[axis]
            if size and needed and size < needed:
                raise InvalidArgumentError(
                    f"axis {axis} has size {size}, but fft_length {signal} needs {needed}.",
                    "pad the input with zeros, or lower fft_length.",
                )
        return shape[: -self.rank] + written

    def evaluate(self, xp: ArrayModule, x: Array, fft_length: Array) -> Array:
        lengths = fft_length.tolist()
        if x.size == 0 or 0 in lengths:
            return xp.zeros(self._result_shape(Shape(x.shape), lengths).concrete)
        return (xp.fft.irfftn if self.inverse else xp.fft.rfftn)(x, lengths, self.axes)

    def gradient(self, forward: Call, grad: Value) -> Value:
        x, lengths = forward.inputs
        count, last = ops.Cast(ops.Prod(lengths, 0), DstT=self.Treal), lengths[-1]
        if self.inverse:  # most frequencies also stand for their mirror images
            steps = ops.Range(0, last // 2 + 1, 1)
            copies = (
                ops.Cast(ops.NotEqual(steps * 2 % ops.Maximum(last, 1), 0), DstT=self.Treal) + 1
            )
            spectrum = self.apply("RFFT", grad, lengths, Tcomplex=self.Tcomplex)
            found = spectrum * ops.Cast(copies / count, DstT=self.Tcomplex)
        else:
            whole = _padded_to(grad, ops.ConcatV2([ops.Shape(grad)[:-1], [last]], 0))
            found = ops.Real(self.apply("IFFT", whole), Tout=self.Treal) * count
        return _padded_to(found, forward.shape_of(x)), None


def _declare(name: str, rank: int, axes: str) -> None:
    inverse, is_real = name.startswith("I"), "R" in name
    if is_real:
        source, target = ("Tcomplex", "Treal") if inverse else ("Treal", "Tcomplex")
        inputs, outputs = f"input: {source}, fft_length: int32", f"output: {target}"
    else:
        inputs, outputs = "input: Tcomplex", "output: Tcomplex"
    doc = (
        f"The {'inverse ' * inverse}Fourier transform of a {'real' if is_real else 'complex'} "
        f"signal, over the last {axes}."
    )
    members = {"__doc__": doc, "__module__": __name__, "rank": rank, "inverse": inverse}
    members["fourier_transform"] = "inverse" if inverse else "forward"
    base = _RealTransform if is_real else _ComplexTransform
    op(name, inputs, outputs)(type(name, (base,), members))


for _kind in ("FFT", "IFFT", "RFFT", "IRFFT"):
    _declare(_kind, 1, "axis")
    _declare(f"{_kind}2D", 2, "two axes")
    _declare(f"{_kind}3D", 3, "three axes")
