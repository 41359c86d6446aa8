"""Readies a private graph for cutting: calls are inlined, and all that crosses tasks is an edge."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from graphrt.builder.scopes import device
from graphrt.distributed import collectives
from graphrt.distributed.membership import Membership
from graphrt.distributed.placement import ANYWHERE, home_of, task_part
from graphrt.eager.scopes import detached
from graphrt.errors import Error, InvalidArgumentError
from graphrt.ir.blame import name_node
from graphrt.ir.context import Context
from graphrt.ir.devices import parse_device
from graphrt.ir.dispatch import call
from graphrt.ir.graph import Graph, Operation, Tensor
from graphrt.ir.specialize import specialize_functions
from graphrt.ir.subgraph import Subgraph, all_operations
from graphrt.optimizers.item import Item
from graphrt.optimizers.passes.inline_functions import InlineFunctions
from graphrt.optimizers.pipeline import Pipeline
from graphrt.runtime.plan.folding import Assumptions, assume_shapes
from graphrt.runtime.plan.support import check_runnable

_REDUCTIONS = {"Add": "sum", "Mul": "prod", "Min": "min", "Max": "max"}


def expand(whole: Subgraph, cluster: Membership) -> Subgraph:
    graph = whole.graph
    check_runnable(all_operations(graph))
    specialize_functions(graph)
    if assume_shapes(graph, Context(), Assumptions()):
        graph.forget_shapes()
    if graph.functions:
        _pass_tasks_inward(graph)
        item = Item(graph, fetches=whole.fetches, feeds=whole.feeds)
        Pipeline([InlineFunctions()]).run(item)
        graph = item.graph
    with detached(), graph:
        _join_transfers(graph)
        for members in _collective_instances(graph):
            _expand_collective(members, cluster)
    return whole._replace(graph=graph)


def _pass_tasks_inward(graph: Graph) -> None:
    """What a body's node leaves open of its task is its caller's."""
    waiting = [graph]
    while waiting:
        for op in waiting.pop():
            for function in op.functions:
                waiting.append(function.graph)
                outer = task_part(op.device)
                for inner in function.graph if outer != ANYWHERE else ():
                    within = parse_device(inner.device)._replace(job=None, replica=None, task=None)
                    inner.device = str(outer.merged(task_part(inner.device)).merged(within))


def _join_transfers(graph: Graph) -> None:
    """A Send and Recv that the user wired become the edge that they stand for."""
    sends = {_transfer_key(op): op for op in graph if op.type == "Send"}
    for recv in (op for op in graph if op.type == "Recv"):
        send = sends.get(_transfer_key(recv))
        if send is None or send.attrs["T"] is not recv.attrs["tensor_type"]:
            cause = f"no Send of this run gives it a {recv.attrs['tensor_type']}."
            fix = "run the Send of the same tensor_name and devices too."
            raise name_node(InvalidArgumentError(cause, fix), recv.name, recv.type)
        recv.device = recv.device or recv.attrs["recv_device"]
        send.device = send.device or send.attrs["send_device"]
        _replace(recv, _taken_in(send))
    for send in sends.values():
        _replace(send, send.inputs[0])


def _transfer_key(op: Operation) -> Hashable:
    return tuple(op.attrs[name] for name in ("tensor_name", "send_device", "recv_device"))


def _collective_instances(graph: Graph) -> list[list[Operation]]:
    instances: dict[Hashable, list[Operation]] = {}
    for op in graph:
        if op.traits.is_collective:
            instances.setdefault(_keys(op)[1:], []).append(op)
    return list(instances.values())


def _keys(op: Operation) -> tuple[int, ...]:
    """The group's size, the group's key and the instance's key."""
    first = 0 if op.type == "CollectiveBcastRecvV2" else 1
    values = [tensor.static_value() for tensor in op.inputs[first : first + 3]]
    if any(value is None or value.size != 1 for value in values):
        raise _refuse(op, "its group size and keys are not constant scalars.", "make them so.")
    return tuple(int(value.item()) for value in values if value is not None)


def _expand_collective(members: list[Operation], cluster: Membership) -> None:
    members.sort(key=lambda op: cluster.tasks.index(home_of(op, cluster)))
    first = members[0]
    if any(_keys(op)[0] != len(members) for op in members):
        cause = f"its group has the size {_keys(first)[0]}, but {len(members)} of it would run."
        raise _refuse(first, cause, "fetch every member of the instance in the same run.")
    types = [op.type for op in members]
    sources = [op for op in members if op.type != "CollectiveBcastRecvV2"]
    if [op.type for op in sources] == ["CollectiveBcastSendV2"]:
        is_matched = len({op.attrs["T"] for op in members}) == 1
    else:
        kinds = {(op.type, *map(op.attrs.get, ("T", "merge_op", "final_op"))) for op in members}
        is_matched = len(kinds) == 1 and "Bcast" not in first.type
    if not is_matched:
        cause = f"the members of its instance, {types}, do not match."
        raise _refuse(first, cause, "give each collective an instance_key of its own.")
    results = _results(members, [_taken_in(op) for op in sources])
    for op, result in zip(members, results, strict=True):
        _replace(op, result)


def _results(members: list[Operation], tensors: list[Tensor]) -> list[Tensor]:
    first = members[0]
    if first.type == "CollectiveGatherV2":
        return collectives.all_gather(tensors)
    if first.type != "CollectiveReduceV2":
        return tensors * len(members)
    results = collectives.all_reduce(tensors, _REDUCTIONS[first.attrs["merge_op"]])
    for index, op in enumerate(members if first.attrs["final_op"] == "Div" else ()):
        with device(op.device):
            results[index] = call(
                "Div", results[index], np.array(len(members), op.attrs["T"].numpy)
            )
    return results


def _taken_in(op: Operation) -> Tensor:
    """The node's first input, on the node's device and after its control inputs."""
    tensor = op.inputs[0]
    return op.graph.add(
        "Identity",
        [tensor],
        {"T": tensor.dtype},
        control_inputs=op.control_inputs,
        device=op.device,
    ).outputs[0]


def _replace(op: Operation, value: Tensor) -> None:
    graph = op.graph
    heir = graph.add(
        "Identity", [value], {"T": value.dtype}, control_inputs=op.control_inputs, device=op.device
    )
    for output in op.outputs:
        output.replace_uses(heir.outputs[0])
    for later in list(op.control_outputs):
        later.remove_control_input(op)
        later.add_control_input(heir)
    graph.remove(op)
    graph.rename(heir, op.name)


def _refuse(op: Operation, cause: str, fix: str) -> Error:
    return name_node(InvalidArgumentError(cause, fix), op.name, op.type)
