"""Fuses products and convolutions with their epilogues, and depthwise ones with neighbours."""

from __future__ import annotations

from collections.abc import Callable

from graphrt.ir import deadline
from graphrt.ir.nodes import Operation
from graphrt.ir.walk import topological
from graphrt.lowering.epilogues import Epilogue, is_product
from graphrt.lowering.fuse import fuse
from graphrt.optimizers.item import Item
from graphrt.optimizers.pipeline import Pass

# A smaller tensor stays in the cache anyway, between one kernel and the next.
_LEAST_SPILLED_FLOATS = 192 * 1024
_USUAL_SIDE = 40  # of an image of unknown size


class FuseProducts(Pass):
    """Makes one kernel of a product or convolution and its bias, residual and activation.

    A depthwise convolution of a large image also takes in the 1x1 convolutions around it.
    """

    name = "fuse_products"
    portable = False

    def run(self, item: Item) -> bool:
        changed = False
        for op in deadline.checking(topological(item.graph)):
            if op in item.graph and is_product(op):
                first = Epilogue(op, item.is_used_outside)
                stages = _separable_stages(first, item)
                changed |= (len(stages) > 1 and _fuse(item, stages)) or _fuse(item, [first])
        return changed


def _fuse(item: Item, stages: list[Epilogue]) -> bool:
    nodes = [node for stage in stages for node in stage.nodes]
    if len(nodes) == 1:
        return False
    kind = "product" if len(stages) == 1 else "separable"
    inputs = stages[0].inputs()[:1] + stages[-1].inputs()[1:]
    return fuse(item, nodes, kind, inputs=inputs, outputs=[stages[-1].result]) is not None


def _separable_stages(first: Epilogue, item: Item) -> list[Epilogue]:
    """From `first` on: perhaps a 1x1 convolution, a depthwise one, and perhaps another 1x1."""
    stages = [first]

    def extend(is_wanted: Callable[[Operation], bool]) -> None:
        last = stages[-1]
        op = last.next_node() if len(last.inputs()) == 1 and not last.reshape else None
        if op and is_product(op) and is_wanted(op):
            stages.append(Epilogue(op, item.is_used_outside))

    if _is_pointwise(first.product):
        extend(_is_large_depthwise)
    if not _is_large_depthwise(stages[-1].product):
        return []
    extend(_is_pointwise)
    return stages


def _filter_shape(op: Operation, op_type: str) -> tuple[int, ...] | None:
    """That of a constant filter which reads all the channels of an image."""
    if op.type != op_type or op.inputs[1].known.constant is None:
        return None
    image, shape = op.inputs[0].shape, op.inputs[1].known.constant.shape
    return shape if image.rank == len(shape) == 4 and image[3] == shape[2] and all(shape) else None


def _is_pointwise(op: Operation) -> bool:
    shape = _filter_shape(op, "Conv2D")
    return (
        shape is not None
        and shape[:2] == (1, 1)
        and op.attrs["strides"] == op.attrs["dilations"] == [1, 1, 1, 1]
        and op.attrs["padding"] != "EXPLICIT"
        and not op.attrs["explicit_paddings"]
    )


def _is_large_depthwise(op: Operation) -> bool:
    shape = _filter_shape(op, "DepthwiseConv2dNative")
    if shape is None or shape[3] != 1:
        return False
    images, height, width, _ = op.inputs[0].shape
    rows = (images or 1) * (height or _USUAL_SIDE)  # threads share these
    return rows >= 16 and rows * (width or _USUAL_SIDE) * shape[2] >= _LEAST_SPILLED_FLOATS
