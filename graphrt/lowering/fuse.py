"""Replaces a group of pure nodes by a `_Fused` node: their primitive, with them as its body."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from graphrt.ir import deadline
from graphrt.ir.attrs import FuncRef
from graphrt.ir.graph import Function, Graph, Operation, Tensor, unique_function_name
from graphrt.ir.walk import dependency_order
from graphrt.lowering.lower import PRIMITIVE
from graphrt.lowering.ordering import Ordering
from graphrt.lowering.primitives import KINDS, Primitive
from graphrt.lowering.target import Target
from graphrt.optimizers.anchors import is_movable
from graphrt.optimizers.item import Item
from graphrt.optimizers.pipeline import FUSED_BODY


def fuse(
    item: Item,
    ops: Iterable[Operation],
    primitive: Primitive,
    target: Target,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
) -> Operation | None:
    """Put one node in place of `ops`; or change nothing and return None, if something forbids it.

    Its inputs are the primitive's, then whatever else the group reads that is not a constant.
    """
    group, kind, results = in_order(ops), KINDS[type(primitive)], list(outputs)
    if not target.fuses(primitive, group) or why_not_fuse(item, group, results) is not None:
        return None
    reads, given = [t for op in group for t in op.inputs if t.op not in group], set(inputs)
    others = [t for t in dict.fromkeys(reads) if t.known.constant is None and t not in given]
    arguments = [*inputs, *others]
    graph, last = item.graph, results[-1].op
    body_name = unique_function_name(graph.functions, f"fused_{kind}")
    types = {"Tin": [t.dtype for t in arguments], "Tout": [t.dtype for t in results]}
    node = graph.add(
        "_Fused",
        arguments,
        {**types, "kind": kind, "body": FuncRef(body_name), PRIMITIVE: primitive},
        name=graph.unique_name(f"{last.name}/{kind}"),
        control_inputs=item.anchors.lost(group, arguments),
        device=last.device,
        check=False,
    )
    node.inferred = [tensor.known for tensor in results]
    body = _Body(graph, group, arguments)
    _take_over(item, group, node, results)
    graph.functions[body_name] = body.finish(body_name, results)
    if ordering := item.analyses.get(Ordering):
        ordering.insert(node)
    return node


def why_not_fuse(item: Item, ops: Collection[Operation], outputs: Sequence[Tensor]) -> str | None:
    """What stands in the way of `fuse`, if anything does."""
    group: dict[Operation, Any] = dict.fromkeys(ops)
    device = next(iter(group)).device
    for op in group:
        if not (op.is_pure and is_movable(op)):
            return f"{op.name!r} is not pure"
        if op.device != device:
            return f"{op.name!r} is on another device"
    exports = exports_of(item, group)
    results = set(outputs)
    for tensor in exports:
        if tensor not in results:
            return f"{tensor.name!r} is fetched or used outside the group"
    if not exports:
        return "nothing reads the group"
    exits = [op for op in group if item.is_used_outside(op, group)]
    if len(exits) == 1:
        return None
    if Ordering not in item.analyses:
        item.analyses[Ordering] = Ordering(item.graph)
    return item.analyses[Ordering].why_not_merge(group, exits)


def in_order(ops: Iterable[Operation]) -> dict[Operation, Any]:
    group = dict.fromkeys(ops)
    return dict.fromkeys(
        dependency_order(group, lambda op: [p for p in op.sources() if p in group])
    )


def exports_of(item: Item, group: Collection[Operation]) -> list[Tensor]:
    """The tensors that are fetched, or read outside the group."""
    return [
        tensor
        for op in group
        for tensor in op.outputs
        if item.is_fetched(tensor) or tensor.is_read_outside(group)
    ]


class _Body:
    """Notes how a group is wired, and takes in its nodes once their graph has let them go."""

    def __init__(self, outer: Graph, group: Collection[Operation], arguments: list[Tensor]) -> None:
        self._outer, self._graph = outer, Graph()
        self._graph.functions = outer.functions
        self._parameters = [
            self._graph.add_placeholder(t.known, _source_name(t))
            for t in deadline.checking(arguments)
        ]
        self._inside = dict(zip(reversed(arguments), reversed(self._parameters), strict=True))
        self._wiring = [(op, op.inputs, op.control_inputs, op.is_checked) for op in group]
        self._constants = {
            tensor: tensor.known
            for op in group
            for tensor in op.inputs
            if tensor.op not in group and tensor not in self._inside
        }

    def finish(self, name: str, results: list[Tensor]) -> Function:
        graph, inside = self._graph, self._inside
        for tensor, known in self._constants.items():
            if tensor.op.type == "Const" and tensor.op not in self._outer:
                graph.adopt(tensor.op, ())
            else:
                inside[tensor] = graph.add_constant(known.constant, _source_name(tensor))  # type: ignore[arg-type]
        for op, inputs, control_inputs, is_checked in self._wiring:
            graph.adopt(op, [inside.get(tensor, tensor) for tensor in inputs])
            for earlier in control_inputs:
                if earlier in graph:
                    op.add_control_input(earlier)
            op.is_checked = is_checked
        body = Function(name, graph, self._parameters, results)
        body.attrs[FUSED_BODY] = True
        return body


def _source_name(tensor: Tensor) -> str:
    return f"{tensor.op.name}/{tensor.index}" if tensor.index else tensor.op.name


def _take_over(
    item: Item, group: Collection[Operation], node: Operation, results: list[Tensor]
) -> None:
    sources = [source for op in group for source in op.sources() if source not in group]
    for op in group:
        op.disconnect()
    exported: dict[Operation, dict[int, Tensor]] = {}
    for old, new in zip(results, node.outputs, strict=True):
        exported.setdefault(old.op, {})[old.index] = new
    for op in group:
        if op in exported:
            item.hand_over(op, exported[op], [node] if len(exported) == 1 else ())
        else:
            item.move_waiters(op, [node])
            item.graph.remove(op)
    item.discard(*sources)
