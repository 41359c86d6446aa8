"""What a back end takes, which is all that lowering knows of it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from graphrt.ir.dtypes import DType
from graphrt.lowering.primitives import Contract, Map, Primitive, Reduce

if TYPE_CHECKING:
    from graphrt.ir.graph import Operation


class Target:
    """`dtypes` has the stored dtypes for each kind of primitive. A Map also casts `only_cast`.

    With `reduces_maps`, a Reduce may have a Map as its source. `widening_products` has the dtypes
    of the two operands and the result, for each Contract in which they may differ.
    """

    def __init__(
        self,
        dtypes: Mapping[type[Primitive], Collection[DType]],
        only_cast: Collection[DType] = (),
        reduces_maps: bool = False,
        widening_products: Collection[tuple[DType, ...]] = (),
    ) -> None:
        self._widening_products = widening_products
        self._reduces_maps = reduces_maps
        self.dtypes = {kind: frozenset(listed) for kind, listed in dtypes.items()}
        self._computed = self.dtypes.get(Map, frozenset())
        self._held = self._computed.union(only_cast)

    def at(self, op: Operation) -> Target:
        """That of the device which `op` is meant for."""
        return self

    def is_on_host(self, op: Operation) -> bool:
        """A device may have a kernel for `op`, and none for the ops that it can be spelled in."""
        return True

    def maps(self, held: Collection[DType], computed: Collection[DType]) -> bool:
        """Whether it runs formulas that have values of `held`, and calculate in `computed`."""
        return self._held.issuperset(held) and self._computed.issuperset(computed)

    def fuses_into(self, reduction: Operation) -> bool:
        """Whether the elementwise nodes that `reduction` reads may join it."""
        return self._reduces_maps and reduction.inputs[0].dtype in self.dtypes.get(Reduce, ())

    def takes(self, primitive: Primitive) -> bool:
        if isinstance(primitive, Map):
            return self.maps(primitive.held, primitive.computed)
        if isinstance(primitive, Contract) and primitive.operand_dtypes:
            return (*primitive.operand_dtypes, primitive.dtype) in self._widening_products
        source = primitive.source if isinstance(primitive, Reduce) else None
        if source and not (self._reduces_maps and self.takes(source)):
            return False
        return primitive.dtype in self.dtypes.get(type(primitive), ())

    def fuses(self, primitive: Primitive, ops: Collection[Operation]) -> bool:
        return self.at(next(iter(ops))).takes(primitive)
