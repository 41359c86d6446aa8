"""Cuts a graph into one part for each task, with a Send and a Recv on each edge between two.

A plan runs in a fixed order and its Recv blocks. So all parts follow one order of the whole graph,
in which each Send comes before its Recv, and control edges hold them to it through optimization.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphrt.distributed.expansion import expand
from graphrt.distributed.membership import Membership
from graphrt.distributed.placement import is_copied, is_variable_read, place
from graphrt.ir import dtypes
from graphrt.ir.graph import Graph, Operation, Tensor
from graphrt.ir.guards import Frame, Guards, frames_of
from graphrt.ir.shape import UNKNOWN, Shape
from graphrt.ir.subgraph import copy_graph, extract, find
from graphrt.ir.walk import dependency_order, predecessors, topological


class Part(NamedTuple):
    """`fetches` and `feeds` map a position among the whole run's to a name in `graph`."""

    task: str
    graph: Graph
    fetches: dict[int, str]
    feeds: dict[int, str]
    targets: list[str]  # the further nodes to run


def partition(
    graph: Graph,
    fetches: Sequence[Tensor | Operation],
    feeds: Sequence[Tensor],
    cluster: Membership,
) -> list[Part]:
    whole = expand(extract(graph, fetches, feeds), cluster)
    graph = whole.graph
    wanted = [find(graph, name) for name in whole.fetches]
    fed = [graph.tensor(name) for name in whole.feeds]
    guards = Guards(graph)
    frames = {} if guards.is_trivial else frames_of(topological(graph))
    tasks = place(graph, cluster, frames, guards)
    cutter = _Cutter(graph, tasks, guards, frames)
    cutter.cut(_global_order(graph, tasks, frames))

    owners = [item.op if isinstance(item, Tensor) else item for item in wanted]
    parts = []
    for task in cluster.tasks:
        mine = {i: wanted[i].name for i, op in enumerate(owners) if tasks[op] == task}
        ops = dict.fromkeys([*cutter.ops.get(task, ()), *(owners[i] for i in mine)])
        if ops:
            given = {i: tensor.name for i, tensor in enumerate(fed) if tensor.op in ops}
            targets = [cutter.last_transfer[task].name] if task in cutter.last_transfer else []
            parts.append(Part(task, copy_graph(graph, list(ops)), mine, given, targets))
    return parts


def _global_order(
    graph: Graph, tasks: Mapping[Operation, str], frames: Mapping[Operation, Frame]
) -> list[list[Operation]]:
    """Single nodes and whole TF1 loops. What is behind fewer transfers comes first."""
    members: dict[Any, list[Operation]] = {}
    item_of: dict[Operation, Any] = {op: frames[op][0] if frames.get(op) else op for op in graph}
    for op, item in item_of.items():
        members.setdefault(item, []).append(op)

    def before(item: Any) -> list[Any]:
        sources = (item_of[p] for op in members[item] for p in predecessors(op))
        return [source for source in sources if source != item]

    def crosses(source: Any, item: Any) -> bool:
        op = members[source][0]
        return tasks[op] != tasks[members[item][0]] and not is_copied(op)

    transfers: dict[Any, int] = {}
    for item in dependency_order(members, before):
        transfers[item] = max((transfers[s] + crosses(s, item) for s in before(item)), default=0)
    return [members[item] for item in sorted(transfers, key=transfers.__getitem__)]


class _Cutter:
    """Sends each value as soon as it is made, and receives it just before its first use."""

    def __init__(
        self,
        graph: Graph,
        tasks: Mapping[Operation, str],
        guards: Guards,
        frames: Mapping[Operation, Frame],
    ) -> None:
        self.ops: dict[str, list[Operation]] = {}
        self.last_transfer: dict[str, Operation] = {}
        self._graph, self._tasks, self._guards, self._frames = graph, tasks, guards, frames
        self._sent: dict[tuple[Tensor | Operation, str], list[Operation]] = {}
        self._received: dict[tuple[Tensor | Operation, str], Tensor] = {}
        self._unused: dict[str, dict[Operation, None]] = {}  # made, but not yet read on its task
        self._shapes: dict[Tensor | Operation, Shape] = {
            t: t.shape for op in graph for t in op.outputs if self._other_tasks(t)
        }

    def cut(self, order: list[list[Operation]]) -> None:
        for item in order:
            if is_copied(item[0]):
                continue
            task = self._tasks[item[0]]
            for op in item:
                self._connect(op, task)
            for op in item:
                self._append(op, task)
            sources: list[Tensor | Operation] = [*(t for op in item for t in op.outputs), *item]
            for source in sources:
                for target in self._other_tasks(source):
                    self._send(source, task, target)

    def _other_tasks(self, source: Tensor | Operation) -> list[str]:
        op = source.op if isinstance(source, Tensor) else source
        users = source.consumers() if isinstance(source, Tensor) else source.control_outputs
        own = self._tasks[op]
        others = (self._tasks.get(user, own) for user in users if not is_copied(op))
        return [task for task in dict.fromkeys(others) if task != own]

    def _append(self, op: Operation, task: str) -> None:
        ops, unused = self.ops.setdefault(task, []), self._unused.setdefault(task, {})
        for source in predecessors(op):
            unused.pop(source, None)
            if is_copied(source):
                ops.append(source)
        ops.append(op)
        is_plain = not op.traits.dataflow and not self._frames.get(op)
        if op in self._tasks and is_plain and not self._guards.of_control(op):
            unused[op] = None

    def _connect(self, op: Operation, task: str) -> None:
        for position, tensor in enumerate(op.inputs):
            if (tensor, task) in self._sent:
                op.set_input(position, self._receive(tensor, task))
        for earlier in op.control_inputs[:]:
            if (earlier, task) in self._sent:
                op.remove_control_input(earlier)
                op.add_control_input(self._receive(earlier, task).op)

    def _send(self, source: Tensor | Operation, task: str, target: str) -> None:
        """A control edge travels as a constant. A dead tensor does as a zero, and word of that."""
        if isinstance(source, Tensor):
            tensor, guard = source, self._guards.of_tensor(source)
        else:
            tensor, guard = self._constant(task, True, [source]), self._guards.of_control(source)
        values = [tensor]
        if guard:
            blank = np.array(b"" if tensor.dtype is dtypes.string else 0, tensor.dtype.numpy)
            choices = [tensor, self._constant(task, blank)]
            values = self._add(task, "Merge", choices, {"T": tensor.dtype, "N": 2}).outputs
        sends = self._sent[source, target] = []
        for index, value in enumerate(values):
            ends = {"send_device": task, "send_device_incarnation": 0, "recv_device": target}
            attrs = {"T": value.dtype, "tensor_name": f"{source.name};{index}", **ends}
            sends.append(self._transfer(task, "Send", [value], attrs))

    def _receive(self, source: Tensor | Operation, task: str) -> Tensor:
        if (source, task) in self._received:
            return self._received[source, task]
        # The task's own work goes first, or the tasks would take turns. A variable's value is not
        # long in coming, and the edges would keep a layer from fusing around it.
        is_quick = isinstance(source, Tensor) and is_variable_read(source)
        waits_for = [] if is_quick else list(self._unused.get(task, ()))
        values = []
        for send in self._sent[source, task]:
            attrs = dict(send.attrs)
            attrs["tensor_type"] = attrs.pop("T")
            values.append(self._transfer(task, "Recv", [], attrs, waits_for).outputs[0])
        tensor, typed = values[0], {"T": values[0].dtype}
        if len(values) == 2:
            zero = self._constant(task, np.int32(0))
            is_alive = self._add(task, "Equal", [values[1], zero], {"T": zero.dtype}).outputs[0]
            switch = self._add(task, "Switch", [tensor, is_alive], typed)
            tensor = self._add(task, "Identity", [switch.outputs[1]], typed).outputs[0]
        shape = self._shapes.get(source, UNKNOWN)
        if shape.rank is not None and not tensor.dtype.is_handle:
            tensor = self._add(task, "EnsureShape", [tensor], {**typed, "shape": shape}).outputs[0]
        self._received[source, task] = tensor
        return tensor

    def _transfer(
        self,
        task: str,
        op_type: str,
        inputs: list[Tensor],
        attrs: dict[str, Any],
        waits_for: Sequence[Operation] = (),
    ) -> Operation:
        earlier = [self.last_transfer[task]] if task in self.last_transfer else []
        op = self._add(task, op_type, inputs, attrs, [*earlier, *waits_for])
        self.last_transfer[task] = op
        return op

    def _constant(self, task: str, value: Any, waits_for: Sequence[Operation] = ()) -> Tensor:
        array = np.asarray(value)
        attrs = {"value": array, "dtype": dtypes.as_dtype(array.dtype)}
        return self._add(task, "Const", [], attrs, waits_for).outputs[0]

    def _add(
        self,
        task: str,
        op_type: str,
        inputs: list[Tensor],
        attrs: dict[str, Any],
        waits_for: Sequence[Operation] = (),
    ) -> Operation:
        name = self._graph.unique_name(f"transfer/{op_type}")
        op = self._graph.add(
            op_type, inputs, attrs, name=name, control_inputs=waits_for, check=False
        )
        self._append(op, task)
        return op
