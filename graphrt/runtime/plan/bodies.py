"""Writes a graph's nodes in order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from graphrt.errors import InvalidArgumentError
from graphrt.ir.blame import name_node
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.walk import ancestors, topological
from graphrt.runtime.plan.code import Slot
from graphrt.runtime.plan.scheduling import reads_used_before_updates
from graphrt.runtime.plan.writer import Body, Writer


def write_nodes(
    writer: Writer,
    roots: Sequence[Operation],
    given: Mapping[Tensor, Slot | None],
    outputs: Sequence[Tensor],
    owned: set[Slot],
) -> list[Slot]:
    """Write `roots` and all they need, from `given` placeholders; the slots in `owned` are freed.

    Gives the slots of `outputs`, each with one read pending.
    """
    needed = ancestors(roots)
    order = topological(op for op in (roots[0].graph if roots else ()) if op in needed)
    body = Body(writer, order, outputs)
    for tensor, slot in given.items():
        if slot is not None:
            body.define(tensor, slot)
    for slot in owned:
        if writer.pending[slot] == 0:
            writer.code.release(slot)
    _check_fed(order, given)
    order = [op for op in order if not op.traits.is_placeholder]
    if any(op.traits.dataflow for op in order):
        from graphrt.runtime.plan.dataflow import write_guarded

        write_guarded(body, order, outputs)
    else:
        for op in reads_used_before_updates(order):
            body.write(op)
    return [body.read(tensor, tensor.op) for tensor in outputs]


def _check_fed(ops: Sequence[Operation], given: Mapping[Tensor, Any]) -> None:
    for op in ops:
        if op.traits.is_placeholder and (tensor := op.outputs[0]) not in given:
            error = InvalidArgumentError(
                "this placeholder is needed, but not fed.",
                f"feed {tensor.name!r} a {tensor.known} value.",
            )
            raise name_node(error, op.name, op.type)
