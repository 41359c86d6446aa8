"""Runs an op's reference evaluation with CuPy as its array module.

That is for data movement, and for ops on floats whose references call only what CuPy has. All of
these check their own indexes, since CuPy wraps one that is out of range.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from graphrt.backends.cuda.device import CupyDevice
from graphrt.backends.interface import Buffer, DeviceKernel, Shapes
from graphrt.ir import dtypes
from graphrt.ir.evaluate import flatten_results
from graphrt.ir.graph import Operation
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape

# Those of which no trait tells.
_COMPUTATIONS = """
Cumsum L2Loss FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3 ResizeBilinear
ResizeNearestNeighbor
""".split()  # noqa: SIM905


def kernel_for(gpu: CupyDevice, op: Operation) -> DeviceKernel | None:
    traits = op.traits
    has_trait = traits.moves_data or traits.is_contraction or traits.normalization
    if not (has_trait or op.type in _COMPUTATIONS):
        return None
    run = (_StridedSlice if op.type == "StridedSlice" else _Evaluation)(gpu, op)
    data = [*op.outputs, *(op.inputs[position] for position in run.device_inputs)]
    if not traits.moves_data and not all(tensor.dtype.is_floating for tensor in data):
        return None
    return DeviceKernel(run, host_inputs(op), only_moves=traits.moves_data)


def host_inputs(op: Operation) -> set[int]:
    assert op.definition is not None
    arguments = enumerate(op.definition.flat_inputs(op.attrs))
    return {i for i, (arg, _) in arguments if arg.name in op.traits.host_inputs}


class _Evaluation:
    def __init__(self, gpu: CupyDevice, op: Operation) -> None:
        assert op.definition is not None
        self._xp, self._op, self._definition = gpu.xp, op, op.definition
        self.device_inputs = set(range(len(op.inputs))) - host_inputs(op)
        halves = [i for i in self.device_inputs if op.inputs[i].dtype in dtypes.HALF]
        self._widened = halves if op.declared.widen_half else []

    def __call__(self, inputs: list[Any], shapes: Shapes) -> list[Buffer]:
        op, values = self._op, list(inputs)
        for position in self._widened:
            values[position] = values[position].astype(np.float32)
        returned = op.declared.evaluate(self._xp, *self._definition.group_inputs(op.attrs, values))  # type: ignore[misc]
        results = flatten_results(op, self._definition, returned)
        outputs = [
            result.astype(tensor.dtype.numpy, copy=False)
            for tensor, result in zip(op.outputs, results, strict=True)
        ]
        if op.traits.moves_data:
            return outputs
        # What is not `only_moves` must be new, but a reference may hand back what it was given.
        taken = {inputs[position].data.mem for position in self.device_inputs}
        for position, output in enumerate(outputs):
            if output.data.mem in taken:
                outputs[position] = output.copy()
            taken.add(output.data.mem)
        return outputs


class _StridedSlice(_Evaluation):
    """Keeps the ranges last worked out, which take longer than a small kernel."""

    _last: tuple[Any, tuple[slice, ...]] = (None, ())

    def __call__(self, inputs: list[Any], shapes: Shapes) -> list[Buffer]:
        value, *bounds = inputs
        key = (value.shape, *[vector.tobytes() for vector in bounds])
        known_key, ranges = self._last
        if key != known_key:
            vectors = [Known(dtypes.as_dtype(v.dtype), Shape(v.shape), v) for v in bounds]
            slicing = self._op.declared.resolve(Shape(value.shape), *vectors)  # type: ignore[attr-defined]
            ranges = tuple(axis.as_slice() for axis in slicing.ranges)
            self._last = key, ranges
        return [value[ranges].reshape(shapes[self._op.outputs[0]])]
