"""What a back end takes, which is all that lowering knows of it."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from graphrt.ir.dtypes import DType
from graphrt.ir.nodes import Operation
from graphrt.lowering.primitives import Map, Primitive


class Target:
    """`dtypes` has the stored dtypes for each kind of primitive. A Map also casts `only_cast`."""

    def __init__(
        self, dtypes: Mapping[type[Primitive], Collection[DType]], only_cast: Collection[DType] = ()
    ) -> None:
        self.dtypes = {kind: frozenset(listed) for kind, listed in dtypes.items()}
        self._computed = self.dtypes.get(Map, frozenset())
        self._held = self._computed.union(only_cast)

    def at(self, op: Operation) -> Target:
        """That of the device which `op` is meant for."""
        return self

    def maps(self, held: Collection[DType], computed: Collection[DType]) -> bool:
        """Whether it runs formulas that have values of `held`, and calculate in `computed`."""
        return self._held.issuperset(held) and self._computed.issuperset(computed)

    def takes(self, primitive: Primitive) -> bool:
        if isinstance(primitive, Map):
            return self.maps(primitive.held, primitive.computed)
        return primitive.dtype in self.dtypes.get(type(primitive), ())

    def fuses(self, primitive: Primitive, ops: Collection[Operation]) -> bool:
        return self.at(next(iter(ops))).takes(primitive)
