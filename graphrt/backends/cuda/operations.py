"""Kernels of ops that are no primitive. Most are made of primitives' kernels."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from graphrt.backends.cuda import backprops
from graphrt.backends.cuda.device import CupyDevice, Dims
from graphrt.backends.cuda.maps import MapKernel, dense, map_over
from graphrt.backends.cuda.normalization import NormalizeKernel
from graphrt.backends.cuda.reductions import ReduceKernel
from graphrt.backends.cuda.source import lanes_for
from graphrt.backends.interface import Buffer
from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Operation
from graphrt.ir.scalars import Term, cast, computed_dtype, constant
from graphrt.lowering.primitives import Normalize, Reduce

# From a node's inputs and the shape of its first result, its results; or None to decline.
Run = Callable[[list[Any], Dims], list[Buffer] | None]

# The params are [batch, outer, size, inner], and the indices [batch, picks].
_GATHER = """constexpr int LANES = {lanes};
const index i = thread * LANES, row = i / inner, block = row / picks;
const i64 wanted = indices[block / outer * picks + row % picks];
const bool is_inside = wanted >= 0 && wanted < size;
if (!is_inside) *out_failure = true;
const index found = block * size + index(is_inside ? wanted : 0);
store(out + i, load<LANES>(params + (found * inner + i % inner)));
"""


def gather(
    gpu: CupyDevice, params: Buffer, indices: Buffer, axis: int, batch_dims: int, shape: Dims
) -> Buffer | None:
    """None if an index is out of range."""
    out, size = gpu.xp.empty(shape, params.dtype), params.shape[axis]
    if 0 in shape or not size:
        return None if out.size else out
    inner, flag = math.prod(params.shape[axis + 1 :]), gpu.failure_flag()
    lanes = lanes_for(out.size, out.itemsize, inner)
    gpu.launch(
        _GATHER.format(lanes=lanes),
        out.size // lanes,
        params=dense(gpu, params),
        indices=dense(gpu, indices),
        out=out,
        out_failure=flag,
        outer=math.prod(params.shape[batch_dims:axis]),
        size=size,
        inner=inner,
        picks=math.prod(indices.shape[batch_dims:]),
    )
    return None if gpu.has_failed(flag) else out


def _gather(gpu: CupyDevice, op: Operation) -> Run:
    def run(inputs: list[Any], shape: Dims) -> list[Buffer] | None:
        params, indices, *axis = inputs
        batch_dims = op.attrs.get("batch_dims", 0)
        batch_dims += indices.ndim if batch_dims < 0 else 0
        along = int(axis[0]) % params.ndim if axis else 0
        out = gather(gpu, params, indices, along, batch_dims, shape)
        return None if out is None else [out]

    return run


def _sum(gpu: CupyDevice, dtype: DType, result: DType, *source: Any) -> ReduceKernel:
    """With a `source`, which is given as to `map_over`, of its result."""
    group, count = (map_over(*source), len(source[0])) if source else (None, 1)
    return ReduceKernel(gpu, Reduce("sum", dtype, dtypes.int64, result, False, group, count))


def _bias_gradient(gpu: CupyDevice, op: Operation) -> Run:
    total = _sum(gpu, op.inputs[0].dtype, op.inputs[0].dtype)
    kept: int = op.declared.axis  # type: ignore[attr-defined]
    return lambda x, shape: total([x[0], np.delete(np.arange(x[0].ndim), kept)], shape)


class _CrossEntropy:
    def __init__(self, gpu: CupyDevice, op: Operation) -> None:
        self._gpu, (dtype, of_labels) = gpu, (tensor.dtype for tensor in op.inputs)
        self._is_sparse, wide = of_labels.is_integer, computed_dtype(dtype)
        widening = map_over([dtype], lambda x: [cast(x, wide)])
        self._logs = NormalizeKernel(gpu, Normalize("log_softmax", wide), widening)

        def backprop(log: Term, label: Term, *column: Term) -> list[Term]:
            share = label.apply("equal", *column) if column else label
            return [cast(log.apply("exp").apply("sub", cast(share, wide)), dtype)]

        def loss(log: Term, *label: Term) -> list[Term]:
            if label:
                return [cast(label[0], wide).apply("mul", log.apply("neg"))]
            return [constant(0, wide).apply("sub", log)]

        read = [wide, of_labels]
        self._backprop = MapKernel(gpu, map_over(read + read[1:] * self._is_sparse, backprop))
        self._loss = _sum(gpu, wide, dtype, read[:1] if self._is_sparse else read, loss)

    def __call__(self, inputs: list[Any], shape: Dims) -> list[Buffer] | None:
        gpu, (logits, labels) = self._gpu, inputs
        if not self._is_sparse:
            logits, labels = gpu.xp.broadcast_arrays(logits, labels)
        if 0 in logits.shape or (found := self._logs([logits], logits.shape)) is None:
            return None
        terms = both = [found[0], labels]
        if self._is_sparse:
            if (chosen := gather(gpu, found[0], labels, 1, 1, (*shape, 1))) is None:
                return None
            columns = gpu.xp.arange(logits.shape[1], dtype=labels.dtype)
            terms, both = [chosen], [found[0], labels[:, None], columns]
        loss, backprop = self._loss([*terms, np.array(1)], shape), self._backprop(both)
        return loss and backprop and loss + backprop


_BY_IMAGES = "Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput"
_BY_FILTER = "Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter"
KERNELS: dict[str, Callable[[CupyDevice, Operation], Run]] = {
    "Gather": _gather,
    "GatherV2": _gather,
    "BiasAddGrad": _bias_gradient,
    "SoftmaxCrossEntropyWithLogits": _CrossEntropy,
    "SparseSoftmaxCrossEntropyWithLogits": _CrossEntropy,
    **dict.fromkeys(_BY_IMAGES.split(), backprops.ByImages),
    **dict.fromkeys(_BY_FILTER.split(), backprops.ByFilter),
}
