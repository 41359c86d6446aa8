"""Kernels for elementwise nodes, alone or fused."""

from __future__ import annotations

from collections.abc import Sequence

from graphrt.backends.cpu.native._programs import compile_program
from graphrt.backends.cpu.selection import Native, native
from graphrt.ir.nodes import Operation, Tensor
from graphrt.ir.walk import topological
from graphrt.kernels.elementwise.maps import Elementwise
from graphrt.lowering.expressions import Expression
from graphrt.lowering.formulas import COMPUTED, FORMULAS, formula_of
from graphrt.lowering.windows import MAX_RANK, Window, window_of

_FAR = 1 << 20


@native(*FORMULAS)
def _single_node(op: Operation) -> Native | None:
    if formula_of(op) is None:
        return None
    return _kernel(Expression([op], op.outputs), op.outputs, op.inputs, op.inputs)


@native("Roll")
def _roll(op: Operation) -> Native | None:
    x, y = op.inputs[0], op.outputs[0]
    if x.dtype not in COMPUTED or window_of(y, Window.whole(x)) is None:
        return None
    return _kernel(Expression([op], [y]), [y], op.inputs, op.inputs)


@native("_Fused:elementwise")
def _fused_group(op: Operation) -> Native | None:
    (body,) = op.functions
    ops = [node for node in topological(tensor.op for tensor in body.outputs) if node.inputs]
    return _kernel(Expression(ops, body.outputs), op.outputs, body.inputs, op.inputs)


def _kernel(
    expression: Expression,
    outputs: Sequence[Tensor],
    parameters: Sequence[Tensor],
    arguments: Sequence[Tensor],
) -> Native | None:
    """`parameters` are the expression's names for the node's inputs, `arguments`."""
    positions: dict[Tensor, int] = {}
    operands = []
    for source, window in expression.operands:
        if window is not None and _strays_far(window):
            return None
        if isinstance(source, Tensor):
            operands.append((positions.setdefault(source, len(positions)), window))
        elif source.ndim <= MAX_RANK:
            operands.append((source, window))  # type: ignore[arg-type]
        else:
            return None
    terms, shapes = zip(*expression.outputs, strict=True)
    static_shapes = {tensor.shape.concrete for tensor in outputs}
    are_alike = len(set(shapes)) == 1 or (len(static_shapes) == 1 and None not in static_shapes)
    programs = [compile_program(terms)]
    programs += [] if are_alike else [compile_program([term]) for term in terms]
    itemsizes = [tensor.dtype.itemsize for tensor in outputs]
    kernel = Elementwise(operands, expression.checks, shapes, itemsizes, programs)
    outer = dict(zip(parameters, arguments, strict=True))
    return Native(kernel, [outer[tensor] for tensor in positions])


def _strays_far(window: Window) -> bool:
    """Whether it reaches so far into padding that the kernel's offsets could overflow."""
    sizes = [size or 1 for size in window.source_dims]
    reaches = list(enumerate(window.origin))
    reaches += [(axis.source, axis.step * (axis.size or 1)) for axis in window.axes]
    is_far = any(at >= 0 and abs(reach) > 2 * sizes[at] + _FAR for at, reach in reaches)
    return is_far or any((axis.size or 0) >> 44 for axis in window.axes)
