"""Lets a loop have folded weights, and still see what another thread assigns to them.

Such a loop gets a copy before it, in which the reads are folded. The copy stops early once a
folded variable has changed, and the original, which reads at run time, runs the iterations left.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from graphrt.ir.graph import Graph, Operation, copy_ops
from graphrt.ir.guards import Frame, frames_of
from graphrt.ir.resources import names_state
from graphrt.ir.specialize import give_own_functions
from graphrt.ir.subgraph import all_operations, called_functions
from graphrt.ir.traits import CALL, ENTER, EXIT, MERGE, NEXT_ITERATION, WHILE
from graphrt.ir.walk import forward_predecessors, is_back_edge, topological
from graphrt.runtime.plan.folding import only_reads_variables
from graphrt.runtime.plan.functional import STOPS_WHEN_OUTDATED

Test = Callable[[Operation], bool]


def nodes_to_fold(graph: Graph, is_foldable: Test) -> list[Operation]:
    """The reads that may be folded, once the loops of the specialized `graph` have their copies."""
    ops = all_operations(graph)
    if not any(op.traits.control_flow == WHILE or op.traits.dataflow == ENTER for op in ops):
        return list(filter(is_foldable, ops))
    found = []
    waiting = [(graph, False, False)]
    while waiting:
        body, is_late, is_copy = waiting.pop()
        copied = _copy_frames(body, is_foldable)
        for op, runs_late in _with_lateness(body, copied):
            if op.traits.control_flow == WHILE:
                if any(map(is_foldable, _nodes_in([op]))) and _only_read(_tests_of(op)):
                    op = _copy_before(op)  # which now takes the loop's inputs
                    waiting += [(f.graph, False, True) for f in give_own_functions(op)]
            elif op.functions:
                shares = is_copy or op in copied
                functions = give_own_functions(op) if shares else op.functions
                waiting += [(f.graph, is_late or runs_late, shares) for f in functions]
            if not (is_late or runs_late) and is_foldable(op):
                found.append(op)
    return found


def _with_lateness(body: Graph, copied: set[Operation]) -> Iterator[tuple[Operation, bool]]:
    """Each node, and whether it is in a TF1 loop that is no copy, or after a loop that uses state.

    That may have waited for another thread, whose assignments must then show.
    """
    late: set[Operation] = set()  # with the loops themselves
    for op in topological(body.operations):
        earlier = [] if op.traits.dataflow == ENTER and op in copied else forward_predecessors(op)
        # A call's reads, once it is inlined, do not wait for its arguments.
        is_call = op.traits.control_flow == CALL
        yield op, not late.isdisjoint(op.control_inputs if is_call else earlier)
        is_border = op.traits.dataflow == EXIT or (op.traits.dataflow == ENTER and op not in copied)
        if is_border or not late.isdisjoint(earlier) or _loops_with_state(op):
            late.add(op)


def _loops_with_state(op: Operation) -> bool:
    if not op.functions:
        return False
    loops = [node for node in (op, *_nodes_in([op])) if node.traits.control_flow == WHILE]
    return any(names_state(tensor) for node in _nodes_in(loops) for tensor in node.inputs)


def _nodes_in(ops: Sequence[Operation]) -> list[Operation]:
    return [node for function in called_functions(ops) for node in function.graph]


def _tests_of(loop: Operation) -> list[Operation]:
    return loop.graph.functions[loop.attrs["cond"].name].graph.operations


def _only_read(tests: Sequence[Operation]) -> bool:
    """The original evaluates the condition again, on the values with which the copy has ended."""
    return all(
        not op.has_effects or op.functions or only_reads_variables(op)
        for op in (*tests, *_nodes_in(tests))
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


def _copy_frames(body: Graph, is_foldable: Test) -> set[Operation]:
    """Give TF1 loops their copies, outer ones first. Returns the nodes of the copies' frames."""
    if not any(op.traits.dataflow == ENTER for op in body.operations):
        return set()
    copies: set[Frame] = set()
    outer: set[Frame] = {()}
    while outer:
        frames = frames_of(topological(body.operations))
        depth = len(next(iter(outer)))
        loops: defaultdict[Frame, list[Operation]] = defaultdict(list)
        for op, frame in frames.items():
            if len(frame) > depth and frame[:depth] in outer:
                loops[frame[: depth + 1]].append(op)
        outer = set()
        for frame, members in loops.items():
            own = [op for op in members if frames[op] == frame]
            if any(map(is_foldable, (*members, *_nodes_in(members)))) and _can_resume(members, own):
                outer.add((*frame[:-1], _copy_frame_before(members, own)))
        copies |= outer
    return {op for op, frame in frames_of(topological(body.operations)).items() if frame in copies}


def _can_resume(members: list[Operation], own: list[Operation]) -> bool:
    """Whether the loop has the form that tf.while_loop gives, so that its Merges hold its state."""
    conditions = [op.outputs[0] for op in own if op.type == "LoopCond"]
    if len(conditions) != 1 or not any(op.traits.dataflow == NEXT_ITERATION for op in own):
        return False
    if any(op.attrs.get("shared_name") == "" for op in members):
        return False  # the copy of such a node would name other state
    switches = {op for op in conditions[0].consumers() if op.type == "Switch"}
    in_body: set[Operation] = set()
    for op in members:
        sources = [t for t in op.inputs if not is_back_edge(t.op, op)]
        marks = [t.op in in_body or (t.op in switches and t.index == 1) for t in sources]
        if (
            all(marks)
            if op.traits.dataflow == MERGE
            else any(marks) or in_body.intersection(op.control_inputs)
        ):
            in_body.add(op)
    for op in own:
        if op.traits.dataflow == NEXT_ITERATION and not (op in in_body and _start_of(op)):
            return False
        if op.traits.dataflow == EXIT and (op.inputs[0].op not in switches or op in in_body):
            return False
        if op.traits.dataflow == ENTER and not op.attrs["is_constant"] and _start_of(op) is not op:
            return False
    return _only_read([op for op in members if op not in in_body])


def _start_of(op: Operation) -> Operation | None:
    """The Enter of the loop variable to whose Merge, and nothing else, `op` passes its value."""
    users = op.outputs[0].consumers()
    if len(users) != 1 or users[0].type != "Merge" or op.control_outputs:
        return None
    sources = sorted((tensor.op for tensor in users[0].inputs), key=lambda source: source.type)
    is_usual = [source.type for source in sources] == ["Enter", "NextIteration"]
    return sources[0] if is_usual and not sources[0].attrs["is_constant"] else None


def _copy_frame_before(members: list[Operation], own: list[Operation]) -> str:
    """Returns the name of the copy's frame."""
    graph, inside = members[0].graph, set(members)
    outside = {t: t for op in members for t in op.inputs if t.op not in inside}
    copies = copy_ops(members, graph, outside, prefix="folded/")
    for op, copy in copies.items():
        for earlier in op.control_inputs:
            copy.add_control_input(copies.get(earlier, earlier))
        # Errors and random streams go by name, and the copy usually runs.
        if op.traits.dataflow != EXIT:
            name = op.name
            graph.rename(op, graph.unique_name(f"{name}/resumed"))
            graph.rename(copy, name)
    enters = [op for op in own if op.traits.dataflow == ENTER]
    frame_name = enters[0].name  # which no other frame has
    for op in enters:
        copies[op].set_attr("frame_name", frame_name)
    test = next(copies[op] for op in own if op.type == "LoopCond")
    for op in (op for op in enters if not op.attrs["is_constant"]):
        (merge,) = copies[op].outputs[0].consumers()
        attrs = {"T": op.attrs["T"]}
        switch = graph.add("Switch", [merge.outputs[0], test.outputs[0]], attrs, check=False)
        op.set_input(0, graph.add("Exit", switch.outputs[:1], attrs, check=False).outputs[0])
    is_outdated = graph.add("_IsOutdated", control_inputs=[merge], check=False)
    is_current = graph.add("LogicalNot", is_outdated.outputs, check=False)
    goes_on = graph.add("LogicalAnd", [test.inputs[0], *is_current.outputs], check=False)
    test.set_input(0, goes_on.outputs[0])
    return frame_name
