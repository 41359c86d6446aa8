"""Native kernels for the ops that sort, or find elements by value."""

from __future__ import annotations

from typing import TYPE_CHECKING

from graphrt.backends.cpu.selection import native, native_primitive
from graphrt.ir import dtypes
from graphrt.kernels.core.base import Kernel
from graphrt.lowering.primitives import Sort

if TYPE_CHECKING:
    from graphrt.ir.graph import Operation

_NUMBERS = (dtypes.float32, dtypes.float64, *dtypes.INDEX)


@native_primitive(Sort)
def _sort(sort: Sort) -> Kernel:
    from graphrt.kernels.sorting.sorts import TopK

    return TopK(sort.dtype, sort.is_rising)


@native("TopKV2")
def _top_k(op: Operation) -> Kernel | None:
    is_served = op.inputs[1].dtype in dtypes.INDEX and op.outputs[1].dtype in dtypes.INDEX
    return _sort(Sort(op.inputs[0].dtype)) if is_served else None


@native("NthElement")
def _nth_element(op: Operation) -> Kernel:
    from graphrt.kernels.sorting.sorts import NthElement

    return NthElement(op.inputs[0].dtype, op.attrs["reverse"])


@native("Where")
def _where(op: Operation) -> Kernel | None:
    from graphrt.kernels.sorting.searching import Where

    is_served = op.inputs[0].dtype in (dtypes.bool_, dtypes.int8, dtypes.uint8, *_NUMBERS)
    return Where() if is_served else None


@native("Unique", "UniqueV2", "UniqueWithCounts", "UniqueWithCountsV2")
def _unique(op: Operation) -> Kernel | None:
    from graphrt.kernels.sorting.searching import Unique

    dtype, rank = op.inputs[0].dtype, op.inputs[0].shape.rank
    return Unique(dtype) if dtype in (*dtypes.REAL, dtypes.bool_) and rank in (1, None) else None


@native("LowerBound", "UpperBound")
def _bound(op: Operation) -> Kernel | None:
    from graphrt.kernels.sorting.searching import Bound

    return Bound(op.type == "UpperBound") if op.inputs[0].dtype in _NUMBERS else None


@native("InTopK", "InTopKV2")
def _in_top_k(op: Operation) -> Kernel:
    from graphrt.kernels.sorting.searching import InTopK

    return InTopK(op.attrs.get("k", 0))


@native(*(f"NonMaxSuppression{version}" for version in ("", "V2", "V3", "V4", "V5")))
def _non_max_suppression(op: Operation) -> Kernel | None:
    from graphrt.kernels.sorting.suppression import NonMaxSuppression

    if any(tensor.dtype is dtypes.float16 for tensor in op.inputs):
        return None
    overlap, pads = op.attrs.get("iou_threshold", 0), op.attrs.get("pad_to_max_output_size", False)
    return NonMaxSuppression(overlap, pads)


@native("CombinedNonMaxSuppression")
def _combined_suppression(op: Operation) -> Kernel:
    from graphrt.kernels.sorting.suppression import CombinedSuppression

    return CombinedSuppression(op.attrs["pad_per_class"], op.attrs["clip_boxes"])


@native("CTCBeamSearchDecoder")
def _beam_search(op: Operation) -> Kernel:
    from graphrt.kernels.sorting.beams import BeamSearch

    return BeamSearch(op.attrs["beam_width"], op.attrs["top_paths"], op.attrs["merge_repeated"])
