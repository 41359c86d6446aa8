"""Eager ops and functions on a task. A remote tensor's payload is a handle to what it holds."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from typing import Any

from graphrt.distributed.membership import Membership
from graphrt.distributed.peers import Deadline, Held, Peer
from graphrt.distributed.placement import task_part
from graphrt.distributed.programs import Program
from graphrt.distributed.tasks import run_step
from graphrt.distributed.worker import Stored, as_eager
from graphrt.eager.devices import Device, device_of
from graphrt.eager.prepared import PreparedOp
from graphrt.eager.tensors import EagerTensor, on_host
from graphrt.errors import InvalidArgumentError, UnavailableError
from graphrt.formats.graphdef.saving import serialize_graph
from graphrt.ir import dtypes
from graphrt.ir.graph import Operation
from graphrt.ir.known import Known
from graphrt.ir.resources import ANONYMOUS
from graphrt.ir.subgraph import called_functions


class RemoteHandle(Held):
    """`mirrors` are its copies on other tasks, which go when it does."""

    def __init__(self, peer: Peer) -> None:
        super().__init__(peer)
        self.mirrors: dict[Peer, RemoteHandle] = {}
        self.lock = threading.Lock()

    def check(self) -> None:
        if self.peer.is_lost:
            raise UnavailableError(
                f"the tensor or variable was on {self.peer.endpoint.name}, and is lost: "
                "that task has ended, been replaced or been closed.",
                "make it anew; graphrt.eager.restore_variables reads values from a checkpoint.",
            )


class RemoteDevices:
    """The eager devices of one cluster."""

    def __init__(self, cluster: Membership) -> None:
        self.cluster = cluster
        self.made: list[RemoteDevice] = []

    def add(self, name: str, task: str) -> RemoteDevice:
        self.made.append(device := RemoteDevice(name, self, task))
        return device

    def first_of(self, task: str) -> RemoteDevice:
        found = next((device for device in self.made if device.task == task), None)
        return found or self.add(task, task)


class RemoteDevice(Device):
    def __init__(self, name: str, siblings: RemoteDevices, task: str) -> None:
        super().__init__(name)
        self.siblings, self.cluster, self.task = siblings, siblings.cluster, task
        self._calls: weakref.WeakKeyDictionary[PreparedOp, dict[Any, Any]]
        self._calls = weakref.WeakKeyDictionary()
        self._lock = threading.Lock()

    def copy_to(self, tensor: EagerTensor) -> EagerTensor:
        handle = RemoteHandle(self.cluster._peer(self.task))
        handle.peer.call("store", handle.key, _argument(tensor, handle.peer))
        return self.tensor(handle, tensor.known)

    def copy_from(self, tensor: EagerTensor) -> EagerTensor:
        handle = tensor.payload
        handle.check()
        _refuse_resource(tensor, "this process")
        return as_eager(*handle.peer.call("load", handle.key))

    def localize(self, tensor: EagerTensor) -> EagerTensor:
        if not isinstance(tensor.payload, RemoteHandle):
            return super().localize(tensor)
        return self.tensor(_handle_on(tensor, self.cluster._peer(self.task)), tensor.known)

    def execute(self, op: PreparedOp, inputs: list[EagerTensor]) -> list[EagerTensor]:
        # Only a function can be given variables that lie elsewhere.
        homes = tuple(self._home(x) for x in inputs) if op.functions else ()
        with self._lock:
            calls = self._calls.setdefault(op, {})
            if homes not in calls:
                calls[homes] = self._new_call(op, inputs, homes)
        return calls[homes](inputs)

    def delete(self) -> None:
        self._calls.clear()

    def tensor(self, handle: RemoteHandle, known: Known) -> EagerTensor:
        tensor = self.new_tensor(handle, known.dtype, known.shape)
        tensor.known_item = known.item
        return tensor

    def _home(self, tensor: EagerTensor) -> str:
        if tensor.dtype is not dtypes.resource:
            return self.task
        device = device_of(tensor)
        if not isinstance(device, RemoteDevice):
            _refuse_resource(tensor, self.task)
        return device.task  # type: ignore[attr-defined]

    def _new_call(
        self, op: PreparedOp, inputs: list[EagerTensor], homes: tuple[str, ...]
    ) -> Callable[[list[EagerTensor]], list[EagerTensor]]:
        known = op.arguments or [Known(x.dtype, item=x.known_item) for x in inputs]
        node = op.as_node(known)
        named = {task_part(inner.device) for f in called_functions([node]) for inner in f.graph}
        if set(homes) <= {self.task} and self.task in self.cluster._matching_tasks(named):
            return _CallOnOneTask(self, node, op.arguments is not None)
        return _CallAcrossTasks(self, node, homes)


class _CallOnOneTask:
    """The task runs the op as an eager op of its own."""

    def __init__(self, device: RemoteDevice, node: Operation, has_fixed_shapes: bool) -> None:
        if node.type == "VarHandleOp" and not node.attrs["shared_name"]:
            node.set_attr("shared_name", ANONYMOUS)  # or a GraphDef would give all the same name
        self._device, self._node = device, node
        self._known = [_portable(x.known) for x in node.inputs] if has_fixed_shapes else None
        self._prepared: Held | None = None
        self._lock = threading.Lock()

    def __call__(self, inputs: list[EagerTensor]) -> list[EagerTensor]:
        for tensor in inputs:
            if isinstance(tensor.payload, RemoteHandle) and tensor.dtype is dtypes.resource:
                tensor.payload.check()
        device = self._device
        peer = device.cluster._peer(device.task)
        prepared = self._prepare(peer)
        arguments = [_argument(tensor, peer) for tensor in inputs]
        outputs = [RemoteHandle(peer) for _ in self._node.outputs]
        call = ("run_op", prepared.key, arguments, [handle.key for handle in outputs])
        results = run_step({peer: call}, Deadline())[device.task]
        return [device.tensor(*pair) for pair in zip(outputs, results, strict=True)]

    def _prepare(self, peer: Peer) -> Held:
        with self._lock:
            if self._prepared is None or self._prepared.peer is not peer:
                held, graph_def = Held(peer), b"".join(serialize_graph(self._node.graph))
                peer.call("prepare", held.key, graph_def, self._node.name, self._known)
                self._prepared = held
            return self._prepared


class _CallAcrossTasks:
    """A function whose variables or nodes are on several tasks is cut like a Session's graph."""

    def __init__(self, device: RemoteDevice, node: Operation, homes: tuple[str, ...]) -> None:
        self._device, graph = device, node.graph
        node.device = device.task
        for tensor, home in zip(node.inputs, homes, strict=True):
            tensor.op.device = home
        self._known = [_portable(tensor.known) for tensor in node.outputs]
        outputs = [
            graph.add("Identity", [y], {"T": y.dtype}, device=device.task).outputs[0]
            for y in node.outputs
        ]
        effects = graph.add("NoOp", control_inputs=[node], device=device.task)
        self._program = Program(device.cluster, graph, [*outputs, effects], node.inputs, {})
        self._states: dict[str, Held] = {}

    def __call__(self, inputs: list[EagerTensor]) -> list[EagerTensor]:
        parts, cluster = self._program.parts, self._device.cluster
        for part in parts:
            peer = cluster._peer(part.task)
            if part.task not in self._states or self._states[part.task].peer is not peer:
                self._states[part.task] = Held(peer)
        plans = self._program.register(self._states, Deadline())
        calls, handles = {}, {}
        for part in parts:
            plan = plans[part.task]
            kept = {i: RemoteHandle(plan.peer) for i in part.fetches if i < len(self._known)}
            handles[part.task] = kept
            arguments = [_argument(inputs[position], plan.peer) for position in part.feeds]
            outputs = [(handle.key, self._known[i].dtype) for i, handle in kept.items()]
            calls[plan.peer] = ("run_part_eagerly", plan.key, arguments, outputs)
        results = {}
        for task, described in run_step(calls, Deadline()).items():
            device = (
                self._device if task == self._device.task else self._device.siblings.first_of(task)
            )
            for (i, handle), known in zip(handles[task].items(), described, strict=True):
                results[i] = device.tensor(handle, known)
                results[i].known_item = self._known[i].item
        return [results[position] for position in sorted(results)]


def _portable(known: Known) -> Known:
    return Known(known.dtype, known.shape, item=known.item and _portable(known.item))


def _argument(tensor: EagerTensor, peer: Peer) -> Any:
    """How `peer` is told of an input: by its key there, or by value if it is on the client."""
    if isinstance(tensor.payload, RemoteHandle):
        return Stored(_handle_on(tensor, peer).key)
    _refuse_resource(tensor, peer.endpoint.name)
    return on_host(tensor).contents(), tensor.dtype


def _handle_on(tensor: EagerTensor, peer: Peer) -> RemoteHandle:
    """The tensor's own handle, or its mirror, which `peer` fetches from the tensor's task once."""
    handle: RemoteHandle = tensor.payload
    with handle.lock:
        if peer not in handle.mirrors:
            handle.check()
            if handle.peer is peer:
                return handle
            _refuse_resource(tensor, peer.endpoint.name)
            mirror = RemoteHandle(peer)
            peer.call("mirror", mirror.key, handle.peer.endpoint, handle.key)
            handle.mirrors[peer] = mirror
        return handle.mirrors[peer]


def _refuse_resource(tensor: EagerTensor, destination: str) -> None:
    if tensor.dtype is dtypes.resource:
        raise InvalidArgumentError(
            f"a variable or table on {tensor.device} cannot be used by {destination}.",
            "make it on a task of the cluster and call the function on one, or pass its value.",
        )
