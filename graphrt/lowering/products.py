"""Fuses products and convolutions with their epilogues, and depthwise ones with neighbours."""

from __future__ import annotations

from collections.abc import Callable

from graphrt.ir import deadline
from graphrt.ir.graph import Operation
from graphrt.ir.walk import topological
from graphrt.lowering.epilogues import WithEpilogue
from graphrt.lowering.fuse import fuse
from graphrt.lowering.lower import lower
from graphrt.lowering.primitives import MOST_THIN_CHANNELS, Chain, Contract, Primitive, Window
from graphrt.lowering.target import Target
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

    def __init__(self, target: Target) -> None:
        self._target = target

    def run(self, item: Item) -> bool:
        changed = False
        for op in deadline.checking(topological(item.graph.operations)):
            if op in item.graph and (first := self._match(item, op)):
                stages = self._separable_stages(item, first)
                is_chained = len(stages) > 1 and self._fuse(item, stages)
                changed |= is_chained or (len(first.nodes) > 1 and self._fuse(item, [first]))
        return changed

    def _match(self, item: Item, op: Operation) -> WithEpilogue | None:
        traits = op.traits
        if not (traits.is_contraction or traits.window_operation not in (None, "max", "average")):
            return None
        if op.outputs[0].dtype.is_integer:  # an epilogue computes in floats
            return None
        match lower(op, self._target.at(op)):
            case (Contract() | Window(channels_first=False)) as alone, inputs:
                return WithEpilogue(op, alone, inputs, item.is_used_outside)
        return None

    def _fuse(self, item: Item, stages: list[WithEpilogue]) -> bool:
        first, last = stages[0], stages[-1]
        primitive: Primitive = first.primitive
        if len(stages) > 1:
            windows = (stage.primitive for stage in stages if isinstance(stage.primitive, Window))
            primitive = Chain(last.result.dtype, tuple(windows))
        nodes = [node for stage in stages for node in stage.nodes]
        inputs = first.inputs[:1] + last.inputs[1:]
        return fuse(item, nodes, primitive, self._target, inputs, [last.result]) is not None

    def _separable_stages(self, item: Item, first: WithEpilogue) -> list[WithEpilogue]:
        """From `first` on: perhaps a cheap convolution, a depthwise one, and perhaps a 1x1."""
        stages = [first]

        def extend(is_wanted: Callable[[Contract | Window], bool]) -> None:
            last = stages[-1]
            op = last.next_node() if len(last.inputs) == 1 and not last.reshape else None
            following = self._match(item, op) if op and op.traits.window_operation else None
            if following and is_wanted(following.primitive):
                stages.append(following)

        if _is_pointwise(first.primitive) or _is_stem(first.primitive):
            extend(_is_large_depthwise)
        if not _is_large_depthwise(stages[-1].primitive):
            return []
        extend(_is_pointwise)
        return stages


def _reads_all_channels(window: Window) -> bool:
    """With a constant filter, over two axes."""
    image, shape = window.shapes[0], () if window.weights is None else window.weights.shape
    return image.rank == len(shape) == 4 and image[3] == shape[2] and all(shape)


def _is_pointwise(product: Contract | Window) -> bool:
    if not isinstance(product, Window) or product.operation != "convolution":
        return False
    is_dense = all(a.stride == a.dilation == 1 and not any(a.explicit or ()) for a in product.axes)
    return is_dense and _reads_all_channels(product) and product.shapes[1][:2] == (1, 1)


def _is_stem(product: Contract | Window) -> bool:
    if not isinstance(product, Window) or product.operation != "convolution":
        return False
    if not _reads_all_channels(product) or product.shapes[1][:2] != (3, 3):
        return False
    return (product.shapes[0][3] or 0) <= MOST_THIN_CHANNELS


def _is_large_depthwise(product: Contract | Window) -> bool:
    if not isinstance(product, Window) or product.operation != "depthwise":
        return False
    if not _reads_all_channels(product) or product.shapes[1][3] != 1:
        return False
    images, height, width, channels = product.shapes[0]
    rows = (images or 1) * (height or _USUAL_SIDE)  # threads share these
    return rows >= 16 and rows * (width or _USUAL_SIDE) * (channels or 0) >= _LEAST_SPILLED_FLOATS
