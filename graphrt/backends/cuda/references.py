"""Runs an op's reference evaluation with CuPy as its array module.

Only ops whose references call what CuPy has, and check their own indexes, are listed: CuPy wraps
an index that is out of range. Float products reach cuBLAS this way, through `matmul`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from graphrt.backends.cuda.device import CupyDevice
from graphrt.backends.interface import Buffer, DeviceKernel, Shapes
from graphrt.ir import dtypes
from graphrt.ir.evaluate import flatten_results
from graphrt.ir.known import Known
from graphrt.ir.nodes import Operation
from graphrt.ir.shape import Shape

# For each op, the arguments that its reference reads on the host.
_MOVEMENTS = {
    "BatchToSpaceND": "block_shape crops",
    "BroadcastTo": "shape",
    "Concat": "concat_dim",
    "ConcatV2": "axis",
    "DepthToSpace": "",
    "EnsureShape": "",
    "ExpandDims": "dim",
    "Fill": "dims",
    "Gather": "",
    "GatherNd": "",
    "GatherV2": "axis",
    "MirrorPad": "paddings",
    "OneHot": "depth",
    "Pack": "",
    "Pad": "paddings",
    "PadV2": "paddings",
    "Reshape": "shape",
    "ReverseV2": "axis",
    "Roll": "shift axis",
    "Slice": "begin size",
    "SpaceToBatchND": "block_shape paddings",
    "SpaceToDepth": "",
    "Split": "split_dim",
    "SplitV": "size_splits split_dim",
    "Squeeze": "",
    "StridedSlice": "begin end strides",
    "StridedSliceGrad": "shape begin end strides",
    "Tile": "multiples",
    "Transpose": "perm",
    "Unpack": "",
}
# These are for floats only.
_COMPUTATIONS = {
    "BatchMatMul": "",
    "BatchMatMulV2": "",
    "BatchMatMulV3": "",
    "BiasAddGrad": "",
    "Conv2DBackpropFilter": "filter_sizes",
    "Conv2DBackpropInput": "input_sizes",
    "Conv3D": "",
    "Cumsum": "axis",
    "DepthwiseConv2dNativeBackpropFilter": "filter_sizes",
    "DepthwiseConv2dNativeBackpropInput": "input_sizes",
    "Einsum": "",
    "FusedBatchNorm": "",
    "FusedBatchNormGrad": "",
    "FusedBatchNormGradV2": "",
    "FusedBatchNormGradV3": "",
    "FusedBatchNormV2": "",
    "FusedBatchNormV3": "",
    "L2Loss": "",
    "MatMul": "",
    "ResizeBilinear": "size",
    "ResizeNearestNeighbor": "size",
    "SoftmaxCrossEntropyWithLogits": "",
}


def is_movement(op: Operation) -> bool:
    return op.type in _MOVEMENTS


def kernel_for(gpu: CupyDevice, op: Operation) -> DeviceKernel | None:
    if not is_movement(op) and op.type not in _COMPUTATIONS:
        return None
    run = evaluation(gpu, op)
    data = [*op.outputs, *(op.inputs[position] for position in run.device_inputs)]
    if not is_movement(op) and not all(tensor.dtype.is_floating for tensor in data):
        return None
    host_inputs = set(range(len(op.inputs))) - run.device_inputs
    return DeviceKernel(run, host_inputs, only_moves=is_movement(op))


def evaluation(gpu: CupyDevice, op: Operation) -> Evaluation:
    return _SHORTCUTS.get(op.type, Evaluation)(gpu, op)


class Evaluation:
    def __init__(self, gpu: CupyDevice, op: Operation) -> None:
        assert op.definition is not None
        self._xp, self._op, self._definition = gpu.xp, op, op.definition
        on_host = (_MOVEMENTS.get(op.type) or _COMPUTATIONS.get(op.type, "")).split()
        arguments = enumerate(op.definition.flat_inputs(op.attrs))
        self.device_inputs = {i for i, (arg, _) in arguments if arg.name not in on_host}
        halves = [i for i in self.device_inputs if op.inputs[i].dtype is dtypes.float16]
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
        if is_movement(op):
            return outputs
        # What is not `only_moves` must be new, but a reference may hand back what it was given.
        taken = {inputs[position].data.mem for position in self.device_inputs}
        for position, output in enumerate(outputs):
            if output.data.mem in taken:
                outputs[position] = output.copy()
            taken.add(output.data.mem)
        return outputs


class _MatMul(Evaluation):
    """Its result is new and of the right dtype, so it needs none of the general steps."""

    def __call__(self, inputs: list[Any], shapes: Shapes) -> list[Buffer]:
        (a, b), attrs = inputs, self._op.attrs
        return [(a.T if attrs["transpose_a"] else a).dot(b.T if attrs["transpose_b"] else b)]


class _StridedSlice(Evaluation):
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


_SHORTCUTS = {"MatMul": _MatMul, "StridedSlice": _StridedSlice}
