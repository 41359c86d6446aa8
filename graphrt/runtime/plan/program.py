"""Writes a whole plan: its feeds, its nodes and its fetches."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from graphrt.ir.graph import Operation, Tensor
from graphrt.runtime.plan.bodies import write_nodes
from graphrt.runtime.plan.code import HOST, Code, Feed, Instruction
from graphrt.runtime.plan.functional import COMPOUND
from graphrt.runtime.plan.instructions import Places
from graphrt.runtime.plan.writer import Writer


def write_code(
    fetches: Sequence[Tensor | Operation], feeds: Mapping[str, Tensor], places: Places
) -> Code:
    """`feeds` are placeholders, by the user's names, of a graph whose functions are specialized."""
    writer = Writer(COMPOUND, places)
    code = writer.code
    given = {tensor: code.new_slot(tensor.known) for tensor in feeds.values()}
    tensors = [item for item in fetches if isinstance(item, Tensor)]
    roots = [item.op if isinstance(item, Tensor) else item for item in fetches]
    results = iter(write_nodes(writer, roots, given, tensors, set(given.values())))
    fetched = [code.new_slot() if isinstance(item, Tensor) else None for item in fetches]
    for slot in filter(None, fetched):
        code.lasting.add(result := next(results))
        writer.transfer(slot, result)
    code.add(Instruction("Stop"))
    fed = [
        Feed(name, given[tensor], tensor.dtype, tensor.shape, places.tensors.get(tensor, HOST))
        for name, tensor in feeds.items()
    ]
    return Code(
        code.instructions,
        code.slot_count,
        code.scalars,
        code.constants,
        code.variables,
        code.lasting,
        fed,
        fetched,
        places.default,
        _types_by_name(places.fallbacks) if places.fallbacks else {},
    )


def _types_by_name(ops: Iterable[Operation]) -> dict[str, str]:
    from graphrt.runtime.plan.listing import describe

    return {name: label for label, names in map(describe, ops) for name in names}
