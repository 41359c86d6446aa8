"""Lets a loop have folded weights, and still see what another thread assigns to them.

Such a While gets a copy before it, in which the reads are folded. The copy stops early once a
folded variable has changed, and the original, which reads at run time, makes the trips left.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from graphrt.ir.graph import Graph
from graphrt.ir.nodes import Operation
from graphrt.ir.op_types import CALL, WHILE
from graphrt.ir.specialize import give_own_functions
from graphrt.ir.subgraph import all_operations, called_functions
from graphrt.ir.walk import ENTER, EXIT, forward_predecessors, topological
from graphrt.runtime.cpu.functional import STOPS_WHEN_OUTDATED
from graphrt.runtime.variables import is_read, names_state

Test = Callable[[Operation], bool]


def nodes_to_fold(graph: Graph, is_foldable: Test) -> list[Operation]:
    """The reads that may be folded, once the loops of the specialized `graph` have their copies."""
    ops = all_operations(graph)
    if not any(op.type in WHILE or op.type in ENTER for op in ops):
        return list(filter(is_foldable, ops))
    found = []
    waiting = [(graph, False, False)]
    while waiting:
        body, is_late, is_copy = waiting.pop()
        for op, runs_late in _with_lateness(body):
            if op.type in WHILE:
                if any(map(is_foldable, _nodes_in([op]))) and _can_test_twice(op):
                    op = _copy_before(op)  # which now takes the loop's inputs
                    waiting += [(f.graph, False, True) for f in give_own_functions(op)]
            elif op.functions:
                functions = give_own_functions(op) if is_copy else op.functions
                waiting += [(f.graph, is_late or runs_late, is_copy) for f in functions]
            if not (is_late or runs_late) and is_foldable(op):
                found.append(op)
    return found


def _with_lateness(body: Graph) -> Iterator[tuple[Operation, bool]]:
    """Each node, and whether it is in a TF1 loop or after a loop that uses state.

    That may have waited for another thread, whose assignments must then show.
    """
    depths: dict[Operation, int] = {}
    late: set[Operation] = set()  # with the loops themselves
    for op in topological(body.operations):
        earlier = forward_predecessors(op)
        depth = max(map(depths.__getitem__, earlier), default=0)
        depths[op] = depth + (op.type in ENTER) - (op.type in EXIT)
        # A call's reads, once it is inlined, do not wait for its arguments.
        is_call = op.type in CALL or op.type in body.functions
        yield op, depth > 0 or not late.isdisjoint(op.control_inputs if is_call else earlier)
        if op.type in EXIT or not late.isdisjoint(earlier) or _loops_with_state(op):
            late.add(op)


def _loops_with_state(op: Operation) -> bool:
    if not op.functions:
        return False
    loops = [node for node in (op, *_nodes_in([op])) if node.type in WHILE]
    return any(names_state(tensor) for node in _nodes_in(loops) for tensor in node.inputs)


def _nodes_in(ops: Sequence[Operation]) -> list[Operation]:
    return [node for function in called_functions(ops) for node in function.graph]


def _can_test_twice(loop: Operation) -> bool:
    """The original evaluates the condition again, on the values with which the copy has ended."""
    tests = loop.graph.functions[loop.attrs["cond"].name].graph.operations
    return all(
        not op.has_effects or op.functions or is_read(op) for op in (*tests, *_nodes_in(tests))
    )


def _copy_before(loop: Operation) -> Operation:
    copy = loop.graph.add(
        loop.type,
        loop.inputs,
        loop.attrs | {STOPS_WHEN_OUTDATED: True},
        name=loop.graph.unique_name(f"{loop.name}/folded"),
        control_inputs=loop.control_inputs,
        device=loop.device,
        check=False,
    )
    for position, tensor in enumerate(copy.outputs[: len(loop.inputs)]):
        loop.set_input(position, tensor)
    loop.add_control_input(copy)
    return copy
