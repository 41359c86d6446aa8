"""Floats rounded as if they had been quantized, with gradients that pass straight through."""

from __future__ import annotations

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import one_of, op
from graphrt.ir.decomposing import Decomposed, value_of
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Tensor
from graphrt.ir.scalars import computed_dtype
from graphrt.ops.quantized._ranges import along, clip, least_and_most, scalar
from graphrt.ops.quantized.conversions import check_order, scale_to
from graphrt.ops.requirements import shaped
from graphrt.ops.xla._shapes import cast, constant, sizes_of

_INPUTS = "input: T, input_min: T, input_max: T"


class _RoundTrip(Decomposed):
    signed_input: bool = True

    def rounded(
        self,
        given: Tensor,
        bounds: list[Tensor] | None,
        bits: int,
        is_narrow: bool = False,
        axis: int = -1,
        mode: str = "HALF_TO_EVEN",
    ) -> Tensor:
        """Without `bounds`, over the range of the values."""
        if not 0 < bits < 63 - self.signed_input:
            raise InvalidArgumentError(f"num_bits is {bits}.", "use from 1 to 61 bits.")
        x = cast(given, computed_dtype(given.dtype))
        if bounds:
            low, high = (cast(along(bound, x, axis, "a bound"), x.dtype) for bound in bounds)
            check_order(low, high)
        else:
            low, high = least_and_most(x, axis)
        first = float(is_narrow - 2 ** (bits - 1)) if self.signed_input else 0.0
        last = float(2 ** (bits - self.signed_input) - 1)
        by_low, by_high = scale_to(first, low), scale_to(last, high)
        is_by_low = by_low < by_high
        step = ops.SelectV2(is_by_low, low / first, high / last)
        if bounds:
            low = ops.SelectV2(is_by_low, low, first * step)
            x = clip(x, low, ops.SelectV2(is_by_low, last * step, high))
        steps = x * ops.SelectV2(is_by_low, by_low, by_high)
        codes = ops.Floor(steps + 0.5) if mode == "HALF_UP" else ops.Rint(steps)
        return cast(codes * step, given.dtype)

    def gradient(self, forward: Call, *grads: Value) -> Value:
        others = [None] * (len(forward.inputs) - 1)
        return (grads[0], *others) if others else grads[0]


@op("QuantizeAndDequantize", "input: T", "output: T")
class QuantizeAndDequantize(_RoundTrip):
    """QuantizeAndDequantizeV2, with the range in attributes."""

    num_bits: int = 8
    range_given: bool = False
    input_min: float = 0.0
    input_max: float = 0.0
    T: DType = one_of(dtypes.FLOAT)

    def decompose(self, x: Tensor) -> Tensor:
        bounds = [constant(bound, x.dtype) for bound in (self.input_min, self.input_max)]
        return self.rounded(x, bounds if self.range_given else None, self.num_bits)


@op("QuantizeAndDequantizeV2", _INPUTS, "output: T")
class QuantizeAndDequantizeV2(_RoundTrip):
    """Rounds to the multiples of a step that spreads `num_bits` over a range."""

    num_bits: int = 8
    range_given: bool = False
    T: DType = one_of(dtypes.FLOAT)
    round_mode: str = one_of("HALF_TO_EVEN", "HALF_UP", default="HALF_TO_EVEN")
    narrow_range: bool = False
    axis: int = -1

    def decompose(self, x: Tensor, *bounds: Tensor) -> Tensor:
        settings = self.num_bits, self.narrow_range, self.axis, self.round_mode
        return self.rounded(x, list(bounds) if self.range_given else None, *settings)


@op("QuantizeAndDequantizeV3", f"{_INPUTS}, num_bits: int32", "output: T")
class QuantizeAndDequantizeV3(_RoundTrip):
    """QuantizeAndDequantizeV2, with `num_bits` as an input."""

    host_inputs = ("num_bits",)
    range_given: bool = True
    T: DType = one_of(dtypes.FLOAT)
    narrow_range: bool = False
    axis: int = -1

    def decompose(self, x: Tensor, low: Tensor, high: Tensor, bits: Tensor) -> Tensor:
        settings = value_of(shaped(bits, "num_bits")), self.narrow_range, self.axis
        return self.rounded(x, [low, high] if self.range_given else None, *settings)


@op("QuantizeAndDequantizeV4", _INPUTS, "output: T")
class QuantizeAndDequantizeV4(QuantizeAndDequantizeV2):
    """QuantizeAndDequantizeV2, with no gradient outside the range."""

    def gradient(self, forward: Call, *grads: Value) -> Value:
        x, low, high = forward.inputs
        return tuple(ops.QuantizeAndDequantizeV4Grad(grads[0], x, low, high, axis=self.axis))


@op(
    "QuantizeAndDequantizeV4Grad",
    f"gradients: T, {_INPUTS}",
    "input_backprop: T, input_min_backprop: T, input_max_backprop: T",
)
class QuantizeAndDequantizeV4Grad(Decomposed):
    """The gradients of QuantizeAndDequantizeV4. Those of the bounds are zero."""

    T: DType = one_of(dtypes.FLOAT)
    axis: int = -1

    def decompose(self, grad: Tensor, x: Tensor, *bounds: Tensor) -> tuple[Tensor, ...]:
        low, high = (along(bound, x, self.axis, "a bound") for bound in bounds)
        passed = shaped(grad, "the gradients", *sizes_of(x)) * cast(
            (x >= low) & (x <= high), self.T
        )
        return passed, *(ops.ZerosLike(scalar(b) if self.axis == -1 else b) for b in bounds)

    def gradient(self, forward: Call, *grads: Value) -> Value:
        if grads[0] is None:
            return None, None, None, None
        _, x, low, high = forward.inputs
        passed = ops.QuantizeAndDequantizeV4Grad(grads[0], x, low, high, axis=self.axis)
        return passed[0], None, None, None
