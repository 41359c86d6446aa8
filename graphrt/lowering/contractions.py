"""Makes a Contract of a MatMul, a BatchMatMul or an Einsum of two tensors."""

from __future__ import annotations

from graphrt.errors import InvalidArgumentError
from graphrt.ir.equations import Equation, are_distinct, matrix_labels, parse_equation
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.shape import Dim
from graphrt.lowering.primitives import Contract


def contract_of(op: Operation) -> tuple[Contract, list[Tensor]] | None:
    """And its inputs. A constant on the right is taken in, if it is one matrix for all rows."""
    if (equation := _equation(op)) is None:
        return None
    weights = op.inputs[1].known.constant if matrix_labels(equation) else None
    contract = Contract(equation, op.outputs[0].dtype, op.traits.broadcasts_batch, weights)
    if not _has_one_dtype(op):
        contract = contract._replace(operand_dtypes=tuple(tensor.dtype for tensor in op.inputs))
    return contract, op.inputs[: 2 if weights is None else 1]


def equation_of(op: Operation) -> Equation | None:
    """None unless it is a valid product of two tensors in one dtype, which fills no diagonal."""
    return _equation(op) if op.traits.is_contraction and _has_one_dtype(op) else None


def _has_one_dtype(op: Operation) -> bool:
    return all(tensor.dtype is op.outputs[0].dtype for tensor in op.inputs)


def _equation(op: Operation) -> Equation | None:
    if len(op.inputs) != 2:
        return None
    try:
        equation = parse_equation(op.declared.subscripts(op.inputs[1].shape.rank))  # type: ignore[attr-defined]
    except InvalidArgumentError:
        return None
    return equation if len(equation.inputs) == 2 and are_distinct(equation.output) else None


def columns_of(op: Operation, equation: Equation) -> Dim:
    """The length of a row of the output, as a kernel sees it. None if that is not known."""
    shape = op.outputs[0].shape
    if "equation" not in op.attrs:
        return shape[-1]
    labels = matrix_labels(equation)
    if labels is None or (len(labels[1]) > 1 and op.inputs[1].known.constant is None):
        return None
    return shape[-len(labels[1]) :].size
