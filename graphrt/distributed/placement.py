"""Chooses the task of each node."""

from __future__ import annotations

from collections.abc import Mapping

from graphrt.distributed.membership import Membership
from graphrt.distributed.state import is_state
from graphrt.errors import Error, UnimplementedError
from graphrt.ir import dtypes
from graphrt.ir.blame import name_node
from graphrt.ir.devices import DeviceSpec, parse_device
from graphrt.ir.graph import Graph, Operation, Tensor
from graphrt.ir.guards import Frame, Guards
from graphrt.ir.resources import names_state, takes_ref
from graphrt.ir.subgraph import called_functions
from graphrt.ir.traits import VARIABLE
from graphrt.ir.walk import topological

ANYWHERE = DeviceSpec()


def task_part(device: str) -> DeviceSpec:
    """The job, replica and task that a device name gives. "localhost" is wherever it runs."""
    spec = parse_device(device)
    return ANYWHERE if spec.job == "localhost" else DeviceSpec(*spec[:3])


def is_copied(op: Operation) -> bool:
    """Whether each task that needs the node has one of its own: constants and feeds."""
    is_source = op.type == "Const" or op.traits.is_placeholder
    return is_source and not op.control_inputs and not names_state(op.outputs[0])


def is_variable_read(tensor: Tensor) -> bool:
    return (
        tensor.is_ref
        or tensor.op.traits.reads == VARIABLE
        or any(t.is_ref for t in tensor.op.inputs)
    )


def home_of(op: Operation, cluster: Membership) -> str:
    """The first task that fits the node's own device."""
    try:
        return cluster._find_task(task_part(op.device))
    except Error as error:
        raise name_node(error, op.name, op.type) from None


def place(
    graph: Graph, cluster: Membership, frames: Mapping[Operation, Frame], guards: Guards
) -> dict[Operation, str]:
    """A node without a task runs where its latest input is, or else where its result is used."""
    order = topological(graph)
    groups = _groups(order, frames, guards)
    tasks: dict[Operation, str] = {}

    def settle(op: Operation, task: str | None) -> None:
        if task is not None:
            tasks.update(dict.fromkeys(groups[op], task))

    for op in order:
        if op is groups[op][0]:
            settle(op, _named_task(groups[op], cluster, frames))
    position = {op: index for index, op in enumerate(order)}
    for op in order:
        placed = [tensor for tensor in op.inputs if tensor.op in tasks]
        if op not in tasks and placed:
            latest = max(placed, key=lambda t: (not is_variable_read(t), position[t.op]))
            settle(op, tasks[latest.op])
    for op in reversed(order):
        if op not in tasks:
            users = [user for tensor in op.outputs for user, _ in tensor.uses]
            near = (*users, *op.control_outputs, *op.control_inputs)
            settle(op, next((tasks[other] for other in near if other in tasks), cluster.tasks[0]))
    return tasks


def _groups(
    order: list[Operation], frames: Mapping[Operation, Frame], guards: Guards
) -> dict[Operation, list[Operation]]:
    """For each node, all that must be on its task: by a handle between them, or a TF1 loop."""
    groups = {op: [op] for op in order}

    def join(one: Operation, other: Operation) -> None:
        small, large = sorted((groups[one], groups[other]), key=len)
        if small is not large:
            large.extend(small)
            groups.update(dict.fromkeys(small, large))

    first_in_loop: dict[str, Operation] = {}
    for op in order:
        for position, tensor in enumerate(op.inputs):
            if _cannot_travel(op, position, guards):
                join(tensor.op, op)
        if frame := frames.get(op):
            join(first_in_loop.setdefault(frame[0], op), op)
    return groups


def _cannot_travel(op: Operation, position: int, guards: Guards) -> bool:
    tensor = op.inputs[position]
    if tensor.is_ref:
        return takes_ref(op, position)
    is_list_in_branch = tensor.dtype.is_handle and bool(guards.of_tensor(tensor))
    return tensor.dtype is dtypes.resource or is_list_in_branch


def _named_task(
    group: list[Operation], cluster: Membership, frames: Mapping[Operation, Frame]
) -> str | None:
    """State stays where it is, and draws the nodes that use it. A loop cannot be drawn."""
    bound: list[tuple[Operation, DeviceSpec]] = []
    constrained: list[Operation] = []
    for op in group:
        if is_state(op) or (op.traits.is_placeholder and names_state(op.outputs[0])):
            bound.append((op, task_part(home_of(op, cluster))))
        elif op.functions or (frames.get(op) and not any(map(names_state, op.inputs))):
            nodes = [op, *(node for f in called_functions([op]) for node in f.graph)]
            bound += [(node, spec) for node in nodes if (spec := _constraint(node)) != ANYWHERE]
        elif _constraint(op) != ANYWHERE:
            constrained.append(op)
    if not bound:
        return home_of(constrained[0], cluster) if constrained else None
    if fitting := cluster._matching_tasks({spec for _, spec in bound}):
        return fitting[0]
    raise _conflict(bound, cluster)


def _constraint(op: Operation) -> DeviceSpec:
    try:
        return task_part(op.device) if op.device else ANYWHERE
    except Error as error:
        raise name_node(error, op.name, op.type) from None


def _conflict(bound: list[tuple[Operation, DeviceSpec]], cluster: Membership) -> Error:
    examples = {spec: op for op, spec in bound}
    homes = [f"{op.name!r} ({op.type}) is on {home_of(op, cluster)}" for op in examples.values()]
    return UnimplementedError(
        "these nodes are on different tasks, but share a loop, a branch or a variable's handle:",
        "place them on one task. A loop or branch runs on a single task, so read another task's "
        "variable before it, and assign after it.",
        sorted(homes, key=lambda line: line.rpartition(" ")[2]),
    )
