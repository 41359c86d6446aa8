"""The shapes that hold on every iteration of a loop."""

from __future__ import annotations

from graphrt.ir.graph import Graph, Operation
from graphrt.ir.inference import infer_upstream
from graphrt.ir.known import Known
from graphrt.ir.traits import MERGE
from graphrt.ir.walk import is_back_edge, topological

# Values that hand a change on to each other would take a round each. After these, all give way.
MOST_SETTLING_ROUNDS = 32


def settle_dataflow_loops(graph: Graph) -> None:
    """Find the shapes that hold on every iteration of the graph's Merge/NextIteration loops.

    Each loop variable starts from its first shape, and loses what an iteration contradicts.
    """
    merges = [op for op in graph.operations if op.traits.dataflow == MERGE]
    merges = [op for op in merges if any(is_back_edge(t.op, op) for t in op.inputs)]
    if not merges:
        return
    heads = set(merges)
    for merge in merges:
        merge.assumed = None
    order = topological(graph)
    changed, rounds = True, 0
    while changed:
        rounds += 1
        for merge in merges if rounds == MOST_SETTLING_ROUNDS else ():
            _assume_either(merge, [Known(merge.outputs[0].dtype)])
        graph.forget_shapes()
        for op in order:
            if op in heads:
                entering = [t.known for t in op.inputs if not is_back_edge(t.op, op)]
                _assume_either(op, entering)
            infer_upstream(op)
        changed = False
        for merge in merges:
            changed |= _assume_either(merge, [tensor.known for tensor in merge.inputs])


def _assume_either(merge: Operation, arrivals: list[Known]) -> bool:
    """Loosen what `merge` is assumed to give until it covers `arrivals`; True if that changed."""
    if not arrivals:
        return False
    before = merge.assumed[0] if merge.assumed else arrivals[0].without_value()
    after = before
    for known in arrivals:
        after = after.relax(known)
    merge.assumed = [after, Known.of_ints(merge.outputs[1].dtype, [None], scalar=True)]
    return after.key() != before.key()
