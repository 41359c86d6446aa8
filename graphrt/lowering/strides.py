"""Spares the pixels that a strided 1x1 convolution skips, by moving its strides to nodes before."""

from __future__ import annotations

from typing import Any

from graphrt import ops
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.traits import BROADCAST, CHANNELS
from graphrt.optimizers import pat
from graphrt.optimizers.item import Item
from graphrt.optimizers.passes.facts import ints, like
from graphrt.optimizers.patterns import Node
from graphrt.optimizers.pipeline import Pass
from graphrt.optimizers.rules import decline, rule

_UNIT = [1, 1, 1, 1]
_WHOLE: dict[str, Any] = {"begin_mask": 15, "end_mask": 15, "ellipsis_mask": 0}
_WHOLE |= {"new_axis_mask": 0, "shrink_axis_mask": 0}
_MOST_STEPS_SEARCHED = 8


def _is_convolution(op: Operation) -> bool:
    """Of an image and a filter whose sides are known."""
    if op.type != "Conv2D" or op.attrs["data_format"] != "NHWC":
        return False
    shapes = [tensor.shape for tensor in (*op.inputs, *op.outputs)]
    return all(shape.rank == 4 and all(shape[1:]) for shape in shapes) and bool(shapes[1][0])


def _steps_of(op: Operation) -> list[int] | None:
    """The steps by which it takes pixels of its first input, if it reads no others."""
    if op.type == "StridedSlice" and _WHOLE.items() <= op.attrs.items():
        steps = ints(op.inputs[3]) or []
        is_image = op.inputs[0].shape.rank == op.outputs[0].shape.rank == len(steps) == 4
        return steps if is_image and steps[0] == steps[3] == 1 == min(steps) < max(steps) else None
    if not _is_convolution(op) or op.inputs[1].shape[:2] != (1, 1):
        return None
    return None if any(op.attrs["explicit_paddings"]) else list(op.attrs["strides"])


def _thinned(x: Tensor, steps: list[int]) -> Tensor:
    return ops.StridedSlice(x, [0] * 4, [0] * 4, steps, **_WHOLE)


def _images_of(op: Operation) -> list[Tensor] | None:
    """The inputs of an elementwise node that have its pixels, if the others have none."""
    is_bias = op.traits.elementwise == CHANNELS and op.attrs.get("data_format") == "NHWC"
    if not (is_bias or op.traits.elementwise == BROADCAST) or op.traits.formula is None:
        return None
    shape = op.outputs[0].shape
    if op.traits.fails_on_integers or len(op.outputs) > 1 or shape.rank != 4 or not all(shape[1:]):
        return None
    images = [tensor for tensor in op.inputs if tensor.shape.rank not in (0, 1)]
    return images if all(x.shape.rank == 4 and x.shape[1:] == shape[1:] for x in images) else None


def _comes_from_convolution(item: Item, x: Tensor, steps: int = _MOST_STEPS_SEARCHED) -> bool:
    """Through elementwise nodes, and with no other readers on the way."""
    if _is_convolution(x.op):
        return bool(x.op.attrs["strides"] == _UNIT)
    images = (_images_of(x.op) or ()) if steps else ()
    return any(
        not item.is_used_outside(image.op, [x.op])
        and _comes_from_convolution(item, image, steps - 1)
        for image in images
    )


@rule(pat.op("Conv2D", pat.any("x"), pat.any("weights"), bind="conv"), portable=False)
def slice_for_strides(x: Tensor, weights: Tensor, conv: Node, item: Item) -> Tensor:
    """All the readers of an image take the same pixels, so one slice can serve them."""
    if conv.strides == _UNIT or (steps := _steps_of(conv.op)) is None:
        raise decline("it reads every pixel")
    readers = x.consumers()
    if any(position or _steps_of(reader) != steps for reader, position in x.uses):
        raise decline("other pixels are read too")
    if item.is_used_outside(x.op, readers) or not _comes_from_convolution(item, x):
        raise decline("no convolution would be spared")
    slices = [reader.outputs[0] for reader in readers if reader.type == "StridedSlice"]
    result: Tensor = like(
        conv.op, slices[0] if slices else _thinned(x, steps), weights, strides=_UNIT
    )
    return result


@rule(
    pat.op("StridedSlice", pat.op(lambda _: True, ..., bind="source"), ..., bind="node"),
    portable=False,
)
def thin_earlier(source: Node, node: Node, item: Item) -> Tensor:
    """A convolution takes the slice's steps as strides; an elementwise node passes them on."""
    op, steps = source.op, _steps_of(node.op)
    if steps is None or not _comes_from_convolution(item, op.outputs[0]):
        raise decline("no convolution would be spared")
    if not item.keeps_name(node.op):  # the replacement inherits this name, which profiles show
        item.graph.rename(node.op, item.graph.unique_name(f"{op.name}/strided"))
    if images := _images_of(op):
        inputs = [_thinned(x, steps) if any(x is y for y in images) else x for x in op.inputs]
        moved: Tensor = like(op, *inputs)
        return moved
    declared: Any = op.declared
    before_and_after = declared.window(op.inputs[1].shape).paddings(op.inputs[0].shape[1:3])
    amounts = [0, 0, *before_and_after[0], *before_and_after[1], 0, 0]
    result: Tensor = like(
        op, *op.inputs, strides=steps, padding="EXPLICIT", explicit_paddings=amounts
    )
    return result


class MoveStrides(Pass):
    """The rules take turns, since a slice can move only once all the readers share it."""

    name = "move_strides"
    portable = False
    counts_own_rewrites = True

    def run(self, item: Item) -> bool:
        changed = False
        while slice_for_strides.run(item):
            changed = True
            thin_earlier.run(item)
        return changed
