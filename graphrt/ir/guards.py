"""TF1 control flow: the loop frame that each node runs in, and when it is alive.

A node runs only if none of its inputs and control inputs is dead. Here that is a `Guard`: a set
of conditions that must all hold. Nodes with equal guards are dead or alive together.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from graphrt import limits
from graphrt.errors import Error, InvalidArgumentError
from graphrt.ir import deadline
from graphrt.ir.blame import name_node
from graphrt.ir.graph import Graph, Operation, Tensor
from graphrt.ir.traits import ENTER, EXIT, MERGE, NEXT_ITERATION, SWITCH, TRIGGER
from graphrt.ir.walk import forward_predecessors, is_back_edge, topological
from graphrt.records import NamedTuple

Frame = tuple[str, ...]  # the names of the enclosing loops, outermost first


class Branch(NamedTuple):
    """The Switches on `selector` chose output `index` of `count`."""

    selector: Tensor
    choice: int
    choices: int


# An Operation stands for "this Enter, Merge, NextIteration or Exit passed a value on", or else for
# "this node ran".
Guard = frozenset[Branch | Operation]
ALWAYS: Guard = frozenset()
_MOST_CONDITIONS_PASSED_ON = 16
_CROSSING = (ENTER, EXIT, NEXT_ITERATION)


class Guards:
    """The guards of `ops`, and of all that they depend on."""

    def __init__(self, ops: Iterable[Operation]) -> None:
        ops = list(ops)
        self._to_run: dict[Operation, Guard] = {}
        self._after: dict[Operation, Guard] = {}
        self.is_trivial = not any(op.traits.dataflow for op in ops)
        for op in () if self.is_trivial else deadline.checking(topological(ops)):
            self._add(op)

    def of_op(self, op: Operation) -> Guard:
        """When the node runs."""
        return self._to_run.get(op, ALWAYS)

    def sums_up(self, op: Operation) -> bool:
        """Whether "it ran" stands for the node's long guard, which all later nodes would repeat."""
        return (
            len(self.of_op(op)) > _MOST_CONDITIONS_PASSED_ON and op.traits.dataflow not in _CROSSING
        )

    def of_control(self, op: Operation) -> Guard:
        """When a control edge from the node is alive."""
        if op.traits.dataflow == NEXT_ITERATION:
            return frozenset([op])
        return self._after.get(op, ALWAYS)

    def of_tensor(self, tensor: Tensor) -> Guard:
        op = tensor.op
        guard = self.of_control(op)
        if op.traits.dataflow == SWITCH:
            return guard | {Branch(op.inputs[1], tensor.index, len(op.outputs))}
        return guard

    def _add(self, op: Operation) -> None:
        if op.traits.dataflow == MERGE:
            self._after[op] = self._of_merge(op)
        elif op.traits.dataflow != TRIGGER:
            each = {*map(self.of_tensor, op.inputs), *map(self.of_control, op.control_inputs)}
            guard = self._to_run[op] = each.pop() if len(each) == 1 else ALWAYS.union(*each)
            starts_anew = op.traits.dataflow == EXIT or (
                op.traits.dataflow == ENTER and not op.attrs["is_constant"]
            )
            self._after[op] = frozenset([op]) if starts_anew or self.sums_up(op) else guard

    def _of_merge(self, op: Operation) -> Guard:
        arrivals = [self.of_tensor(tensor) for tensor in op.inputs]
        common = frozenset.intersection(*arrivals) if arrivals else ALWAYS
        rests = [guard - common for guard in arrivals]
        alone = [next(iter(rest)) for rest in rests if len(rest) == 1]
        branches = {condition for condition in alone if isinstance(condition, Branch)}
        taken = Counter((branch.selector, branch.choices) for branch in branches)
        covers_all = any(count == choices for (_, choices), count in taken.items())
        return common if covers_all or ALWAYS in rests else frozenset([op])


def frames_of(order: Sequence[Operation]) -> dict[Operation, Frame]:
    """The frame of each node of a topological order. Enter and Exit count as inside their loop."""
    frames: dict[Operation, Frame] = {}
    for op in deadline.checking(order):
        earlier = forward_predecessors(op)
        frame = max((frame_after(p, frames) for p in earlier), key=len, default=())
        for tensor in op.inputs:
            if is_back_edge(tensor.op, op):
                continue
            if frame_after(tensor.op, frames) != frame and tensor.op.type != "Const":
                raise _misplaced(op, f"its input {tensor.name!r} is of another loop frame.")
        for other in earlier:
            if (outer := frame_after(other, frames)) != frame[: len(outer)]:
                raise _misplaced(op, f"it waits for {other.name!r}, of another loop frame.")
        if op.traits.dataflow == ENTER:
            frame = (*frame, op.attrs["frame_name"])
            _check_depth(op, len(frame))
        elif not frame and op.traits.dataflow in (EXIT, NEXT_ITERATION):
            raise _misplaced(op, "it is not inside a loop.")
        frames[op] = frame
    for op in order:
        for tensor in op.inputs:
            if tensor.op.traits.dataflow == NEXT_ITERATION and frames.get(tensor.op) != frames[op]:
                raise _misplaced(op, f"its input {tensor.name!r} is of another loop frame.")
    return frames


def frame_after(op: Operation, frames: dict[Operation, Frame]) -> Frame:
    """The frame of the node's outputs."""
    return frames[op][:-1] if op.traits.dataflow == EXIT else frames[op]


def check_outside_loops(
    graph: Graph, feeds: Sequence[Tensor], fetches: Sequence[Tensor | Operation]
) -> None:
    """Refuse to feed or fetch what has a different value on each iteration."""
    if not any(op.traits.dataflow == ENTER for op in graph.operations):
        return
    asked = [(item.op if isinstance(item, Tensor) else item) for item in (*feeds, *fetches)]
    depths: dict[Operation, int] = {}
    for op in topological(asked):
        depth = max((depths[p] for p in forward_predecessors(op)), default=0)
        depths[op] = depth + (op.traits.dataflow == ENTER) - (op.traits.dataflow == EXIT)
        _check_depth(op, depths[op])
    for op in asked:
        if depths[op] > 0:
            error = InvalidArgumentError(
                "it is inside a loop, so it cannot be fed or fetched.",
                "use one of the loop's inputs or results.",
            )
            raise name_node(error, op.name, op.type)


def _check_depth(op: Operation, depth: int) -> None:
    if depth > limits.current().nesting:
        error = limits.exceeded("nesting", f"it lies in {depth:,} nested loop frames")
        raise name_node(error, op.name, op.type)


def _misplaced(op: Operation, cause: str) -> Error:
    error = InvalidArgumentError(cause, "pass values into a loop with Enter, and out with Exit.")
    return name_node(error, op.name, op.type)
