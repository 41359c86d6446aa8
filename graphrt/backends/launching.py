"""Runs one node on a device, with the checks and the errors that it has on the host."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from graphrt import limits
from graphrt._kernels import TOTALS
from graphrt.backends.interface import (
    Accelerator,
    Buffer,
    DeviceKernel,
    Shapes,
    download,
    upload,
)
from graphrt.ir.blame import INPUT_FAULTS, blame
from graphrt.ir.context import Context
from graphrt.ir.evaluate import apply_shape_rule, evaluate_op
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.walk import topological

_MOST_SHAPES_KEPT = 64


class Launcher:
    """Takes the values of the node's inputs that are not constants, and gives buffers."""

    def __init__(self, device: Accelerator, op: Operation, kernel: DeviceKernel) -> None:
        self.device, self.op, self.kernel = device, op, kernel
        known = [tensor.known for tensor in op.inputs]
        self._given = [i for i, k in enumerate(known) if k.constant is None]
        self._steering = [i for i in self._given if i in kernel.host_inputs]
        stay = {*kernel.host_inputs, *kernel.any_inputs}
        self._on_host = [k.value if i in stay else None for i, k in enumerate(known)]
        self._constants = [
            (i, device.device_constant(k.constant))
            for i, k in enumerate(known)
            if k.constant is not None and i not in stay
        ]
        self._shapes: dict[Hashable, Shapes] = {}

    def __call__(self, values: Sequence[Any]) -> list[Buffer]:
        inputs: list[Any] = list(self._on_host)
        for position, value in zip(self._given, values, strict=True):
            inputs[position] = value
        try:
            shapes = self._checked_shapes(inputs)
            for position, constant in self._constants:
                inputs[position] = constant.buffer()
            outputs = self.kernel.run(inputs, shapes)
            return self._run_on_host(inputs) if outputs is None else list(outputs)
        except INPUT_FAULTS as fault:
            raise blame(fault, self.op, self._describe(inputs)) from None

    def _checked_shapes(self, inputs: list[Any]) -> Shapes:
        key: tuple[Hashable, ...] = tuple([tuple(inputs[i].shape) for i in self._given])
        if self._steering:
            key += tuple([inputs[i].tobytes() for i in self._steering])
        shapes = self._shapes.get(key)
        if shapes is None:
            if len(self._shapes) >= _MOST_SHAPES_KEPT:
                self._shapes.clear()
            self._shapes[key] = shapes = _infer(self.op, self._describe(inputs))
        return shapes

    def _describe(self, inputs: list[Any]) -> list[Known]:
        known = [tensor.known for tensor in self.op.inputs]
        for i in self._given:
            value = inputs[i] if i in self._steering else None
            known[i] = Known(known[i].dtype, Shape(inputs[i].shape), value)
        return known

    def _run_on_host(self, inputs: list[Any]) -> list[Buffer]:
        TOTALS.add("nodes_left_to_host", 1)
        arrays = [
            download(self.device, value) if i in self._given else tensor.known.value
            for i, (tensor, value) in enumerate(zip(self.op.inputs, inputs, strict=True))
        ]
        return [upload(self.device, array) for array in evaluate_op(self.op, arrays)]


class VariableLauncher(Launcher):
    """For a `variable_kernel`, which makes its own checks, and declines what does not pass."""

    def __init__(
        self, device: Accelerator, op: Operation, kernel: DeviceKernel, context: Context
    ) -> None:
        super().__init__(device, op, kernel)
        self._context = context

    def _checked_shapes(self, inputs: list[Any]) -> Shapes:
        return {}

    def _describe(self, inputs: list[Any]) -> list[Known]:
        return [tensor.known for tensor in self.op.inputs]

    def _run_on_host(self, inputs: list[Any]) -> list[Buffer]:
        stay = self.kernel.host_inputs
        values = [x if i in stay else download(self.device, x) for i, x in enumerate(inputs)]
        return evaluate_op(self.op, values, self._context)


def measure(op: Operation, values: Sequence[Any]) -> list[Any]:
    """The outputs of a node that reads only the shapes of `values`, wherever they lie."""
    hollow = [
        np.broadcast_to(np.zeros((), tensor.dtype.numpy), tuple(value.shape))
        for tensor, value in zip(op.inputs, values, strict=True)
    ]
    return evaluate_op(op, hollow)


def _infer(op: Operation, inputs: list[Known]) -> Shapes:
    """The shapes of the outputs, and of all inside a fused node. Raises what a shape rule does."""
    found: dict[Tensor, Known] = {}
    if op.type == "_Fused":
        body = op.functions[0]
        found.update(zip(body.inputs, inputs, strict=True))
        for node in topological(tensor.op for tensor in body.outputs):
            if node.outputs[0] not in found:
                results = apply_shape_rule(node, [found[tensor] for tensor in node.inputs])
                found.update(zip(node.outputs, results, strict=True))
        outputs = [found[tensor] for tensor in body.outputs]
    else:
        found.update(zip(op.inputs, inputs, strict=True))
        outputs = apply_shape_rule(op, inputs)
    found.update(zip(op.outputs, outputs, strict=True))
    for known in outputs:
        limits.check_tensor(known.shape.concrete or (), known.dtype.itemsize)
    return {t: dims for t, known in found.items() if (dims := known.shape.concrete) is not None}
