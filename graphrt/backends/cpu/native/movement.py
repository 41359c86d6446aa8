"""Native kernels for the ops that move data without computing on it, in any dtype."""

from __future__ import annotations

from typing import TYPE_CHECKING

from graphrt.backends.cpu.selection import Native, native
from graphrt.ir import dtypes
from graphrt.kernels.core.base import Kernel
from graphrt.kernels.movement import gathering, layouts, padding, ranges, shapes, slicing
from graphrt.lowering.primitives import MAX_RANK

if TYPE_CHECKING:
    from graphrt.ir.graph import Operation

_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")

# Kernels that need no attributes, with the inputs that they read as int32 or int64.
_PLAIN: dict[str, tuple[type[Kernel], tuple[int, ...]]] = {
    "Reshape": (shapes.Reshape, (1,)),
    "ExpandDims": (shapes.ExpandDims, (1,)),
    "Shape": (shapes.Shape, ()),
    "ShapeN": (shapes.Shape, ()),
    "Size": (shapes.Size, ()),
    "Rank": (shapes.Rank, ()),
    "Slice": (slicing.Slice, (1, 2)),
    "Concat": (slicing.Concat, (0,)),
    "Transpose": (layouts.Transpose, (1,)),
    "ReverseV2": (layouts.Reverse, (1,)),
    "Tile": (layouts.Tile, (1,)),
    "BroadcastTo": (layouts.BroadcastTo, (1,)),
    "Pad": (padding.Pad, (1,)),
    "PadV2": (padding.Pad, (1,)),
}
_STRIDED: dict[str, type[slicing.StridedSlice]] = {
    "StridedSlice": slicing.StridedSlice,
    "StridedSliceGrad": slicing.StridedSliceGrad,
    "TensorStridedSliceUpdate": slicing.StridedSliceUpdate,
}


def _are_indices(op: Operation, *positions: int) -> bool:
    return all(op.inputs[position].dtype in dtypes.INDEX for position in positions)


@native(*_PLAIN)
def _plain(op: Operation) -> Kernel | None:
    kernel, indices = _PLAIN[op.type]
    return kernel() if _are_indices(op, *indices) else None


@native("Squeeze")
def _squeeze(op: Operation) -> Kernel | None:
    axes = op.attrs["squeeze_dims"]
    return shapes.Squeeze(axes) if len(axes) <= MAX_RANK else None


@native("EnsureShape", "LoopCond", "PlaceholderWithDefault")
def _ensure_shape(op: Operation) -> Kernel | None:
    dims = () if op.type == "LoopCond" else op.attrs["shape"].dims
    if dims is None:
        return shapes.EnsureShape(None)
    sizes = [-1 if dim is None else dim for dim in dims]
    return shapes.EnsureShape(sizes) if len(sizes) <= MAX_RANK else None


@native("Bitcast")
def _bitcast(op: Operation) -> Kernel:
    return shapes.Bitcast(op.outputs[0].dtype.itemsize)


@native("Fill")
def _fill(op: Operation) -> Native:
    return Native(layouts.Fill(), op.inputs[::-1])


@native("Range")
def _range(op: Operation) -> Kernel | None:
    is_served = op.outputs[0].dtype in (dtypes.float32, dtypes.float64, *dtypes.INDEX)
    return ranges.Range() if is_served else None


@native(*_STRIDED)
def _strided_slice(op: Operation) -> Kernel | None:
    if not _are_indices(op, 1) or op.attrs["ellipsis_mask"].bit_count() > 1:
        return None
    masks = [op.attrs[name] for name in _MASKS]
    return _STRIDED[op.type](*masks) if min(masks) >= 0 else None


@native("Split")
def _split(op: Operation) -> Native:
    return Native(slicing.Split(), op.inputs[::-1])


@native("SplitV")
def _split_by_sizes(op: Operation) -> Native | None:
    value, sizes, axis = op.inputs
    return Native(slicing.Split(), [value, axis, sizes]) if _are_indices(op, 1) else None


@native("ConcatV2")
def _concat(op: Operation) -> Native:
    return Native(slicing.Concat(), [op.inputs[-1], *op.inputs[:-1]])


@native("Pack")
def _pack(op: Operation) -> Kernel:
    return slicing.Pack(op.attrs["axis"])


@native("Unpack")
def _unpack(op: Operation) -> Kernel:
    return slicing.Unpack(op.attrs["axis"])


@native("MirrorPad")
def _mirror_pad(op: Operation) -> Kernel:
    return padding.MirrorPad(repeats_edge=op.attrs["mode"] == "SYMMETRIC")


@native("SpaceToBatchND", "BatchToSpaceND")
def _batch_blocks(op: Operation) -> Kernel:
    return padding.BatchBlocks(to_batch=op.type == "SpaceToBatchND")


@native("SpaceToDepth", "DepthToSpace")
def _depth_blocks(op: Operation) -> Kernel | None:
    if op.attrs["data_format"] != "NHWC":
        return None
    return layouts.BlockShuffle(op.attrs["block_size"], to_depth=op.type == "SpaceToDepth")


@native("Gather", "GatherV2")
def _gather(op: Operation) -> Kernel | None:
    return gathering.Gather(op.attrs.get("batch_dims", 0)) if _are_indices(op, 1) else None


@native("GatherNd")
def _gather_nd(op: Operation) -> Kernel | None:
    is_known_policy = op.attrs["bad_indices_policy"] in ("", "DEFAULT", "ERROR", "IGNORE")
    return gathering.GatherNd() if is_known_policy and _are_indices(op, 1) else None


@native("OneHot")
def _one_hot(op: Operation) -> Kernel | None:
    return gathering.OneHot(op.attrs["axis"]) if _are_indices(op, 0) else None
