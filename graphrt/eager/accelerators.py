"""GPUs and plugin devices in eager code. They run ops through the kernels that Sessions use."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from graphrt._kernels import TOTALS
from graphrt.backends import registry
from graphrt.backends.interface import Accelerator, DeviceKernel, download, upload
from graphrt.backends.launching import Launcher, measure
from graphrt.eager import handles
from graphrt.eager.devices import Device
from graphrt.eager.prepared import EagerSession, PreparedOp
from graphrt.eager.tensors import EagerTensor, on_host
from graphrt.ir.devices import FIRST_CPU, DeviceSpec
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Operation
from graphrt.ir.known import Known
from graphrt.runtime.placement.constraints import kernel_for
from graphrt.runtime.plan.device_linking import Resident

_Run = Callable[[list[EagerTensor]], list[Any]]


class AcceleratorDevice(Device):
    """A tensor's payload is a buffer. What the accelerator cannot hold or run is the host's."""

    def __init__(self, accelerator: Accelerator) -> None:
        super().__init__(accelerator.name)
        self.accelerator = accelerator
        self._runs: weakref.WeakKeyDictionary[PreparedOp, _Run | None] = weakref.WeakKeyDictionary()

    def copy_to(self, tensor: EagerTensor) -> EagerTensor:
        if not self.accelerator.holds(tensor.dtype):
            return tensor._alias(None)
        return self.tensor_of(upload(self.accelerator, tensor.contents()), tensor.dtype)

    def copy_from(self, tensor: EagerTensor) -> EagerTensor:
        return self.tensor_of(download(self.accelerator, tensor.payload), tensor.dtype)

    def execute(self, op: PreparedOp, inputs: list[EagerTensor]) -> list[EagerTensor]:
        if op not in self._runs:
            self._runs[op] = self._prepare(op)
        run = self._runs[op]
        if run is None:
            TOTALS.add("nodes_left_to_host", 1)
            return op.compute([on_host(tensor) for tensor in inputs])
        return list(map(self.tensor_of, run(inputs), op.output_dtypes))

    def tensor_of(self, value: Any, dtype: DType) -> EagerTensor:
        """From a buffer, or from a value of the host."""
        if dtype.is_handle:
            return handles.holding(value, dtype)
        if isinstance(value, np.ndarray | np.generic | bytes):
            return handles.from_array(np.asarray(value, dtype.numpy), dtype)
        return self.new_tensor(value, dtype, tuple(value.shape))

    def _prepare(self, op: PreparedOp) -> _Run | None:
        node = op.as_node(op.arguments or [Known(dtype) for dtype in op.input_dtypes])
        if op.functions:
            return self._planned(op, node)
        if node.traits.reads_only_shapes and all(map(self.accelerator.holds, op.input_dtypes)):
            return lambda inputs: measure(node, [self._as_it_lies(tensor) for tensor in inputs])
        if op.type == "Identity" and self.accelerator.holds(op.input_dtypes[0]):
            return lambda inputs: [self.localize(inputs[0]).payload]
        kernel = kernel_for(self.accelerator, node)
        if kernel is None:
            return None
        return functools.partial(self._launch, Launcher(self.accelerator, node, kernel), kernel)

    def _launch(
        self, launcher: Launcher, kernel: DeviceKernel, inputs: list[EagerTensor]
    ) -> list[Any]:
        values = [
            on_host(tensor).contents() if i in kernel.host_inputs else self.localize(tensor).payload
            for i, tensor in enumerate(inputs)
        ]
        return launcher(values)

    def _planned(self, op: PreparedOp, node: Operation) -> _Run:
        """A call, a loop or a branch is placed and fused as in any Session.

        A trace's own graph names its variables, so that those can stay on the device.
        """
        feeds, fetches, count, captured = node.inputs, node.outputs, len(node.inputs), []
        if trace := op.trace and op.trace():
            _, feeds, fetches, node, captured = trace.signature
            count = len(trace.specs)
        session = EagerSession(
            node.graph, op.state, optimize=True, device=self.accelerator.name, keep_on_device=True
        )
        effects = [node.graph.add("NoOp", control_inputs=[node])] if node.has_effects else []
        call = session.make_callable([list(fetches), effects], feeds)
        return lambda inputs: call(*map(self._fed, [*inputs[:count], *captured]))[0]

    def _as_it_lies(self, tensor: EagerTensor) -> Any:
        return tensor.payload if tensor._placed is self else on_host(tensor).contents()

    def _fed(self, tensor: EagerTensor) -> Any:
        value = self._as_it_lies(tensor)
        return Resident(self.accelerator, value) if tensor._placed is self else value


def accelerator_device(spec: DeviceSpec) -> Device | None:
    """The device of a full name. If a GPU is asked for and there is none, the error says why."""
    is_local = spec[:3] == FIRST_CPU[:3]
    if not is_local or (
        spec.device_type != "GPU" and not registry.available(spec.device_type or "")
    ):
        return None
    return AcceleratorDevice(registry.named(spec))
