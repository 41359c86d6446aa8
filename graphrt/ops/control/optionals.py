"""Optionals, in which a branch hands its intermediate values to its gradient."""

from __future__ import annotations

from typing import Any

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, at_least, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.lists import Optional
from graphrt.ir.shape import SCALAR, Shape
from graphrt.ops.control.list_elements import check_fits


def _as_optional(value: Any) -> Optional:
    if not isinstance(value, Optional):
        raise InvalidArgumentError(
            "its input is not an optional.", "pass one from OptionalFromValue."
        )
    return value


class _GivesScalar:
    def shape(self, *_: Any) -> Shape:
        return SCALAR


@op("OptionalFromValue", inputs="components: Toutput_types", outputs="optional: variant")
class OptionalFromValue(_GivesScalar):
    """An optional that holds `components`."""

    takes_handles = True
    Toutput_types: list[DType] = at_least(1)

    def evaluate(self, xp: ArrayModule, components: list[Any]) -> Optional:
        return Optional(tuple(self.Toutput_types), tuple(components))

    def gradient(self, forward: Call, grad: Value) -> Value:
        shapes = [component.shape for component in forward.inputs[0]]
        return ops.OptionalGetValue(grad, self.Toutput_types, shapes)


@op("OptionalNone", outputs="optional: variant")
class OptionalNone(_GivesScalar):
    """An optional that holds nothing."""

    def evaluate(self, xp: ArrayModule) -> Optional:
        return Optional((), ())


@op("OptionalHasValue", inputs="optional: variant", outputs="has_value: bool")
class OptionalHasValue(_GivesScalar):
    """Whether the optional holds anything."""

    def evaluate(self, xp: ArrayModule, optional: Any) -> bool:
        return bool(_as_optional(optional).items)


@op("OptionalGetValue", inputs="optional: variant", outputs="components: output_types")
class OptionalGetValue:
    """What the optional holds."""

    output_types: list[DType] = at_least(1)
    output_shapes: list[Shape] = at_least(1)

    def shape(self, optional: Known) -> list[Shape]:
        if len(self.output_shapes) != len(self.output_types):
            raise InvalidArgumentError(
                "it has more types or more shapes.", "give one shape a type."
            )
        return self.output_shapes

    def evaluate(self, xp: ArrayModule, optional: Any) -> tuple[Any, ...]:
        held = _as_optional(optional)
        if list(held.dtypes) != self.output_types:
            raise InvalidArgumentError(
                f"the optional holds {list(held.dtypes) or 'nothing'}, not {self.output_types}.",
                "check OptionalHasValue first, and ask for the dtypes that were put in.",
            )
        for shape, item in zip(self.output_shapes, held.items, strict=True):
            check_fits(shape, item)
        return held.items

    def gradient(self, forward: Call, grads: list[Value]) -> Value:
        pairs = zip(forward.output, grads, strict=True)
        return ops.OptionalFromValue(
            [forward.filled_like(y, 0) if g is None else g for y, g in pairs]
        )


@op("CompositeTensorVariantFromComponents", "components: Tcomponents", "encoded: variant")
class CompositeTensorVariantFromComponents(_GivesScalar):
    """The components of a composite tensor, as one value."""

    takes_handles = True
    metadata: str
    Tcomponents: list[DType]

    def evaluate(self, xp: ArrayModule, components: list[Any]) -> Optional:
        return Optional(tuple(self.Tcomponents), tuple(components))

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.CompositeTensorVariantToComponents(grad, self.metadata, self.Tcomponents)


@op("CompositeTensorVariantToComponents", "encoded: variant", "components: Tcomponents")
class CompositeTensorVariantToComponents:
    """The components of a composite tensor."""

    metadata: str
    Tcomponents: list[DType]

    def evaluate(self, xp: ArrayModule, encoded: Any) -> tuple[Any, ...]:
        if not isinstance(encoded, Optional) or list(encoded.dtypes) != self.Tcomponents:
            raise InvalidArgumentError(
                f"its input does not hold the components {self.Tcomponents}.",
                "ask for those that CompositeTensorVariantFromComponents was given.",
            )
        return encoded.items

    def gradient(self, forward: Call, grads: list[Value]) -> Value:
        pairs = zip(forward.output, grads, strict=True)
        whole = [forward.filled_like(y, 0) if g is None else g for y, g in pairs]
        return ops.CompositeTensorVariantFromComponents(whole, self.metadata)
