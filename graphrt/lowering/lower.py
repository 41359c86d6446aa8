"""The primitive of one node: that which a fused node was given, or that which its traits tell."""

from __future__ import annotations

from graphrt.ir.graph import Operation, Tensor
from graphrt.lowering.primitives import Normalize, Primitive, Reduce
from graphrt.lowering.target import Target
from graphrt.records import NamedTuple

PRIMITIVE = "_primitive"  # the attribute of a fused node


class Lowered(NamedTuple):
    """`inputs` are the primitive's, in its order. The node's others are constants."""

    primitive: Primitive
    inputs: list[Tensor]


def lower(op: Operation, target: Target) -> Lowered | None:
    """None if the node is no primitive that `target` takes."""
    if op.type == "_Fused" and PRIMITIVE not in op.attrs:  # which lowering did not make
        return None
    found = (op.attrs[PRIMITIVE], op.inputs) if op.type == "_Fused" else _single(op, target)
    return Lowered(*found) if found and target.takes(found[0]) else None


def reduce_of(op: Operation) -> Reduce:
    x, axes, result = (tensor.dtype for tensor in (*op.inputs, *op.outputs))
    operation = str(op.traits.reduction_operation)
    return Reduce(operation, x, axes, result, op.attrs.get("keep_dims", False))


def _single(op: Operation, target: Target) -> tuple[Primitive, list[Tensor]] | None:
    traits = op.traits
    if traits.formula is not None:
        from graphrt.lowering.formulas import formula_of
        from graphrt.lowering.maps import map_of

        formula = formula_of(op)
        is_taken = formula and target.maps(formula.held, formula.computed) and op.is_pure
        return map_of([op], op.outputs) if is_taken else None
    if traits.view_operation == "roll":  # back ends copy the other views by kernels of their own
        from graphrt.lowering.maps import map_of
        from graphrt.lowering.views import view_of, whole

        is_taken = target.maps([op.inputs[0].dtype], ())
        is_view = is_taken and view_of(op.outputs[0], whole(op.inputs[0]))
        return map_of([op], op.outputs) if is_view else None
    if traits.is_contraction:
        from graphrt.lowering.contractions import contract_of

        return contract_of(op)
    if traits.window_operation:
        from graphrt.lowering.windows import window_of

        return window_of(op)
    if traits.reduction_operation:
        return reduce_of(op), op.inputs
    if traits.fourier_transform:
        from graphrt.lowering.fourier import fourier_of

        return fourier_of(op)
    if traits.resampling:
        from graphrt.lowering.resampling import resample_of

        return resample_of(op)
    if traits.segment_operation:
        from graphrt.lowering.segments import segments_of

        return segments_of(op)
    if traits.normalization:
        return Normalize(traits.normalization, op.inputs[0].dtype), op.inputs
    return None
