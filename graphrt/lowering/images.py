"""Fuses each resampling of images with what surrounds it."""

from __future__ import annotations

from graphrt.ir import deadline, dtypes
from graphrt.ir.graph import Operation
from graphrt.lowering.fuse import fuse
from graphrt.lowering.lower import lower
from graphrt.lowering.primitives import Resample
from graphrt.lowering.target import Target
from graphrt.optimizers.item import Item
from graphrt.optimizers.pipeline import Pass


class FuseImages(Pass):
    """A frame is then read as it is stored, and its result is written once."""

    name = "fuse_images"
    portable = False

    def __init__(self, target: Target) -> None:
        self._target = target

    def run(self, item: Item) -> bool:
        found = [op for op in item.graph if op.traits.resampling not in (None, "gradient")]
        return sum(self._fuse(item, op) for op in deadline.checking(found) if op in item.graph) > 0

    def _fuse(self, item: Item, op: Operation) -> bool:
        from graphrt.lowering.resampling import Surroundings

        target = self._target.at(op)
        match lower(op, target):
            case (Resample() as plain, [_, *settings]) if op.outputs[0].dtype is dtypes.float32:
                group = Surroundings(item, op, target)
                if len(group.ops) > 1:
                    inputs, primitive = [group.source, *settings], group.primitive(plain)
                    return bool(
                        fuse(item, group.ops, primitive, self._target, inputs, [group.result])
                    )
        return False
