"""The part of a graph that a set of fetches needs, as a private copy."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence

from graphrt.errors import InvalidArgumentError
from graphrt.ir import deadline, dtypes
from graphrt.ir.graph import Function, Graph, Operation, Tensor, Text, copy_ops
from graphrt.ir.guards import check_outside_loops
from graphrt.ir.known import Known
from graphrt.ir.walk import ancestors
from graphrt.records import NamedTuple


class Subgraph(NamedTuple):
    """`fetches` and `feeds` are names in `graph`, in the order they were asked for."""

    graph: Graph
    fetches: list[str]
    feeds: list[str]


def find(graph: Graph, item: Text | Tensor | Operation) -> Tensor | Operation:
    """The tensor ("x:0") or node ("x") of `graph` that `item` names."""
    if isinstance(item, str):
        return graph.tensor(item) if ":" in item else graph.operation(item)
    found: Tensor | Operation = item.as_fetch() if hasattr(item, "as_fetch") else item
    op = found.op if isinstance(found, Tensor) else found
    if not isinstance(op, Operation):
        raise InvalidArgumentError(
            f"{item!r} is not a tensor, a node or a name.", 'give a name such as "output:0".'
        )
    if op not in graph:
        raise InvalidArgumentError(
            f"{found.name!r} belongs to another graph.", "use a tensor of this graph, or its name."
        )
    return found


def find_tensor(graph: Graph, item: Text | Tensor | Operation) -> Tensor:
    """`find`, where a node stands for its first output."""
    found = find(graph, item)
    return found if isinstance(found, Tensor) else found.output(0)


def needed_for(
    roots: Iterable[Operation], given: Container[Tensor], done: Container[Operation]
) -> set[Operation]:
    """`roots` and what they need, once the tensors `given` and the nodes `done` are at hand."""

    def before(op: Operation) -> list[Operation]:
        found = [tensor.op for tensor in op.inputs if tensor not in given]
        if op.control_inputs:
            found += [earlier for earlier in op.control_inputs if earlier not in done]
        return found

    return ancestors(roots, before)


def extract(
    graph: Graph, fetches: Sequence[Tensor | Operation], feeds: Sequence[Tensor] = ()
) -> Subgraph:
    """Copy what `fetches` need, with a Placeholder for each fed tensor.

    The Placeholder has the node's name if that has one output; such a node then counts as run.
    """
    fed = set(feeds)
    replaced = {tensor.op for tensor in feeds if len(tensor.op.outputs) == 1}
    roots = [item.op if isinstance(item, Tensor) else item for item in fetches if item not in fed]
    needed = needed_for((op for op in roots if op not in replaced), fed, replaced)
    check_outside_loops(graph, feeds, fetches)

    copy = _with_functions(graph, list(needed))
    copy.extra = dict(graph.extra)
    stand_ins = {tensor: _stand_in(tensor, graph, copy) for tensor in feeds}
    copy_ops([op for op in graph.operations if op in needed], copy, stand_ins)
    names = [stand_ins.get(item, item).name for item in fetches]  # type: ignore[arg-type]
    return Subgraph(copy, names, [stand_ins[tensor].name for tensor in feeds])


def called_functions(ops: Sequence[Operation]) -> list[Function]:
    """The functions that `ops` reach, each after those it calls unless they recurse."""
    order: list[Function] = []
    seen: set[Function] = set()
    op: Operation
    stack: list[tuple[Function, bool]] = []
    for op in deadline.checking(ops):
        if op.graph.functions:
            stack += [(function, False) for function in op.functions]
    while stack:
        deadline.check()
        function, is_expanded = stack.pop()
        if is_expanded:
            order.append(function)
        elif function not in seen:
            seen.add(function)
            stack.append((function, True))
            stack += [(callee, False) for callee in function.callees()]
    return order


def all_operations(graph: Graph) -> list[Operation]:
    """The nodes of `graph`, and of the functions that it reaches."""
    ops = graph.operations
    return ops + [op for function in called_functions(ops) for op in function.graph.operations]


def _stand_in(tensor: Tensor, graph: Graph, copy: Graph) -> Tensor:
    op = tensor.op
    if op.traits.is_placeholder:
        if op.inputs:
            op.check_signature()
        return copy_ops([op], copy)[op].outputs[0]
    name = op.name if len(op.outputs) == 1 else graph.unique_name(f"{op.name}/fed_{tensor.index}")
    return copy.add_placeholder(Known(dtype_as_used(tensor), tensor.shape), name)


def copy_graph(graph: Graph, ops: Sequence[Operation] | None = None) -> Graph:
    """Of all its nodes or of `ops`, with the functions that those call."""
    ops = graph.operations if ops is None else ops
    copy = _with_functions(graph, ops)
    copy_ops(ops, copy)
    return copy


def _with_functions(graph: Graph, callers: Sequence[Operation]) -> Graph:
    copy = Graph()
    copy.folder = graph.folder
    functions = called_functions(callers)
    copy.functions.update((f.name, f) for f in functions)  # for calls that come before their callee
    for function in functions:
        copy.functions[function.name] = function.copy(copy.functions)
    return copy


def dtype_as_used(tensor: Tensor) -> dtypes.DType:
    """The dtype of `tensor`; for the output of an unknown op, the one its consumers expect."""
    for op, position in tensor.uses if tensor.dtype is dtypes.unknown else ():
        expected = op.definition.flat_inputs(op.attrs) if op.definition else []
        if position < len(expected):
            return expected[position][1]
    return tensor.dtype
