"""The kernel of a Map."""

from __future__ import annotations

from typing import TYPE_CHECKING

from graphrt.backends.cpu.native._programs import compile_program
from graphrt.backends.cpu.selection import native, native_primitive
from graphrt.backends.cpu.target import CPU
from graphrt.kernels.core.base import Kernel
from graphrt.kernels.elementwise.maps import Elementwise
from graphrt.lowering.primitives import MAX_RANK, Map, View

if TYPE_CHECKING:
    from graphrt.ir.graph import Operation

_FAR = 1 << 20


@native_primitive(Map)
def map_kernel(group: Map) -> Kernel | None:
    operands = [(source, view) for source, _, view in group.operands]
    for source, view in operands:
        if (view and _strays_far(view)) or (not isinstance(source, int) and source.ndim > MAX_RANK):
            return None
    programs = [compile_program(group.results)]
    programs += [] if group.has_one_shape else [compile_program([term]) for term in group.results]
    itemsizes = [term.dtype.itemsize for term in group.results]
    return Elementwise(operands, group.checks, group.shapes, itemsizes, programs)


@native("Equal", "NotEqual")
def _comparing_shapes_too(op: Operation) -> Kernel | None:
    """The plain comparison's kernel declines the shapes that do not broadcast."""
    from graphrt.ir.graph import Graph
    from graphrt.lowering.lower import lower

    graph, dtype = Graph(), op.attrs["T"]
    inputs = [graph.add("Placeholder", (), {"dtype": dtype}).outputs[0] for _ in op.inputs]
    plain = lower(graph.add(op.type, inputs, {"T": dtype}), CPU)
    if plain is None or not isinstance(plain.primitive, Map) or plain.inputs != inputs:
        return None
    return map_kernel(plain.primitive)


def _strays_far(view: View) -> bool:
    """Whether it reaches so far into padding that the kernel's offsets could overflow."""
    sizes = [size or 1 for size in view.source_dims]
    reaches = list(enumerate(view.origin))
    reaches += [(axis.source, axis.step * (axis.size or 1)) for axis in view.axes]
    is_far = any(at >= 0 and abs(reach) > 2 * sizes[at] + _FAR for at, reach in reaches)
    return is_far or any((axis.size or 0) >> 44 for axis in view.axes)
