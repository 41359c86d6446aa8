"""Sorts values alone where nothing reads their indices, which halves the keys."""

from __future__ import annotations

from collections.abc import Iterator

from graphrt.ir import dtypes
from graphrt.ir.graph import Tensor
from graphrt.lowering.fusions import Group, fusion
from graphrt.lowering.primitives import Sort
from graphrt.optimizers import pat
from graphrt.optimizers.patterns import Node


@fusion(pat.op("TopKV2", pat.any("x"), pat.any("k"), bind="top"))
def sorted_values(top: Node, x: Tensor, k: Tensor) -> Iterator[Group]:
    """`tf.sort`, which negates floats before and after to have them rise."""
    values = top.outputs[0]
    if k.dtype not in dtypes.INDEX:
        return
    users = [user for user, _ in values.uses]
    if (
        x.dtype.is_floating
        and len(users) == 1
        and x.op.traits.family == users[0].traits.family == "Neg"
    ):
        yield Group(Sort(x.dtype, True), [x.op.inputs[0], k], users[0].outputs[0], [x.op, *users])
    yield Group(Sort(x.dtype), [x, k], values)
