"""Spells out some ops that have no kernel in others that do, which then fuse as usual."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from graphrt import ops
from graphrt.ir import dtypes
from graphrt.ir.calls import Call
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.scalars import NARROW_INTEGERS, computed_dtype
from graphrt.lowering.lower import lower
from graphrt.lowering.primitives import Reduce
from graphrt.lowering.target import Target
from graphrt.optimizers import pat
from graphrt.optimizers.patterns import Node
from graphrt.optimizers.rules import Rule, decline, rule

_MOST_RADIUS = 16
_ANY_GROUP = Reduce("sum", dtypes.float32, dtypes.int32, dtypes.float32)

# Each gives None unless the shapes are known to be right, since the pieces would not check them.
Decomposition = Callable[..., Tensor | None]


def _local_response(op: Operation, x: Tensor) -> Tensor | None:
    radius, channels = op.attrs["depth_radius"], x.shape.rank == 4 and x.shape[3]
    if not channels or not 0 <= radius <= _MOST_RADIUS:
        return None
    padded = ops.Pad(x, [[0, 0]] * 3 + [[radius, radius]])
    windows = (
        ops.Slice(padded, [0, 0, 0, at], [-1, -1, -1, channels]) for at in range(2 * radius + 1)
    )
    first, *others = (ops.Square(Call.cast(window, dtypes.float32)) for window in windows)
    norm = sum(others, first) * op.attrs["alpha"] + op.attrs["bias"]
    return Call.cast(x, dtypes.float32) * ops.Pow(norm, -op.attrs["beta"])


def _contrast(op: Operation, images: Tensor, factor: Tensor) -> Tensor | None:
    if (images.shape.rank or 0) < 3 or factor.shape.rank != 0:
        return None
    x = Call.cast(images, computed_dtype(images.dtype))
    mean = ops.Mean(x, [-3, -2], keep_dims=True)
    return (x - mean) * factor + mean


def _fake_quantized(op: Operation, x: Tensor, *bounds: Tensor) -> Tensor | None:
    quantizer: Any = op.declared
    is_per_channel = op.type.endswith("PerChannel")
    wanted = x.shape[-1:].concrete if is_per_channel and x.shape.rank else ()
    if any(bound.shape.dims != wanted for bound in bounds) or (is_per_channel and not wanted):
        return None
    if not 2 <= quantizer.num_bits <= 16 or not (bounds or quantizer.min < quantizer.max):
        return None
    on_tensors = SimpleNamespace(
        float32=dtypes.float32,
        float64=dtypes.float64,
        asarray=Call.cast,
        floor=ops.Floor,
        equal=ops.Equal,
        maximum=ops.Maximum,
        minimum=ops.Minimum,
        where=ops.SelectV2,
        clip=lambda x, low, high: ops.Minimum(ops.Maximum(x, low), high),
    )
    known = [bound.known.value for bound in bounds] or [quantizer.min, quantizer.max]
    with np.errstate(all="ignore"):
        is_fixed = all(value is not None for value in known)
        grid = quantizer.grid(np, *known) if is_fixed else quantizer.grid(on_tensors, *bounds)
        return grid.round(on_tensors, x, divide=bool(bounds) and not is_per_channel)


def _square_blocks(op: Operation, x: Tensor, borders: Tensor) -> Tensor | None:
    general = getattr(ops, f"{op.type}ND")
    return general(x, [op.attrs["block_size"]] * 2, borders) if x.shape.rank == 4 else None


def _unmirrored(op: Operation, x: Tensor, paddings: Tensor) -> Tensor | None:
    """One axis after another, the inside plus each border, turned over and moved into place."""
    amounts, inner = paddings.known.value, op.outputs[0].shape
    if amounts is None or x.shape.rank != inner.rank or inner.rank != len(amounts):
        return None
    padded = sorted(set(amounts.nonzero()[0].tolist()))
    if not x.dtype.is_floating or any(inner[axis] is None for axis in padded):
        return None
    skipped, nothing = int(op.attrs["mode"] == "REFLECT"), np.array(-0.0, x.dtype.numpy)
    for axis in padded:
        (before, after), size = amounts[axis].tolist(), inner[axis] or 0
        unit = np.eye(len(amounts), dtype=np.int64)[axis]
        total = ops.Slice(x, unit * before, unit * (size + 1) - 1)
        for start, count, at in (
            (0, before, skipped),
            (before + size, after, size - skipped - after),
        ):
            if count:
                border = ops.ReverseV2(ops.Slice(x, unit * start, unit * (count + 1) - 1), [axis])
                total += ops.PadV2(border, np.outer(unit, [at, size - at - count]), nothing)
        x = total
    return ops.Identity(x)


def _norm(op: Operation, x: Tensor, axes: Tensor) -> Tensor | None:
    if not x.dtype.is_floating or x.shape.rank is None or axes.known.value is None:
        return None
    squares = ops.Square(Call.cast(x, computed_dtype(x.dtype)))
    return ops.Sqrt(ops.Sum(squares, axes, keep_dims=op.attrs["keep_dims"]))


def _wider_reduction(op: Operation, x: Tensor, axes: Tensor) -> Tensor | None:
    """Sums and products wrap around alike in a wider integer."""
    is_checked = x.shape.rank is not None and axes.known.value is not None
    if not is_checked or x.dtype not in (*NARROW_INTEGERS, dtypes.uint32):
        return None
    wide = dtypes.int64 if x.dtype is dtypes.uint32 else dtypes.int32
    settings = {name: op.attrs[name] for name in ("keep_dims", "output_type") if name in op.attrs}
    return getattr(ops, op.type)(Call.cast(x, wide), axes, **settings)


_BY_TYPE: dict[str, Decomposition] = {
    "LRN": _local_response,
    "AdjustContrastv2": _contrast,
    "FakeQuantWithMinMaxArgs": _fake_quantized,
    "FakeQuantWithMinMaxVars": _fake_quantized,
    "FakeQuantWithMinMaxVarsPerChannel": _fake_quantized,
    "MirrorPadGrad": _unmirrored,
    "EuclideanNorm": _norm,
    "SpaceToBatch": _square_blocks,
    "BatchToSpace": _square_blocks,
}


def decompositions(target: Target) -> Rule:
    narrow = pat.any(where=lambda x: x.dtype.is_integer and x.dtype not in dtypes.INDEX)
    reduction = pat.op(lambda traits: traits.reduction_operation, narrow, pat.any(), bind="node")

    @rule(pat.either(pat.op(_BY_TYPE, ..., bind="node"), reduction), portable=False)
    def decompose(node: Node) -> Tensor:
        op = node.op
        if lower(op, target.at(op)) or not target.fuses(_ANY_GROUP, [op]):
            raise decline("its device has a kernel for it")
        if (result := _BY_TYPE.get(op.type, _wider_reduction)(op, *op.inputs)) is None:
            raise decline("its shapes or attributes may be wrong")
        return Call.cast(result, op.outputs[0].dtype)

    return decompose
