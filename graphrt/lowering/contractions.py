"""Makes a Contract of a MatMul, a BatchMatMul or an Einsum of two tensors."""

from __future__ import annotations

from graphrt.errors import InvalidArgumentError
from graphrt.ir.nodes import Operation, Tensor
from graphrt.ir.shape import Dim
from graphrt.lowering.primitives import Contract
from graphrt.ops.linalg.einsum import ELLIPSIS, Equation, Labels, parse_equation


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
    return equation if len(equation.inputs) == 2 and _is_distinct(equation.output) else None


def matrix_labels(equation: Equation) -> tuple[Labels, Labels] | None:
    """The labels of `b` that end `a`, and those that end the output, if it has no others.

    The product is then that of the rows of `a` with one matrix.
    """
    (a, b), output = equation.inputs, equation.output
    depth = tuple(label for label in a if label in b)
    columns = tuple(label for label in output if label in b)
    if ELLIPSIS in b or not (_is_distinct(a) and _is_distinct(b) and depth and columns):
        return None
    rows = a[: -len(depth)]
    is_plain = a == rows + depth and output == rows + columns and len(b) == len(depth + columns)
    return (depth, columns) if is_plain and _is_distinct(depth + columns) else None


def columns_of(op: Operation, equation: Equation) -> Dim:
    """The length of a row of the output, as a kernel sees it. None if that is not known."""
    shape = op.outputs[0].shape
    if "equation" not in op.attrs:
        return shape[-1]
    labels = matrix_labels(equation)
    if labels is None or (len(labels[1]) > 1 and op.inputs[1].known.constant is None):
        return None
    return shape[-len(labels[1]) :].size


def _is_distinct(labels: Labels) -> bool:
    return len(set(labels)) == len(labels)
