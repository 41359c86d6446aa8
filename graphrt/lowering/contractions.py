"""MatMul, BatchMatMul and two-operand Einsum, all seen as equations."""

from __future__ import annotations

from graphrt.errors import InvalidArgumentError
from graphrt.ir.nodes import Operation
from graphrt.ir.op_types import MATMUL
from graphrt.ir.shape import Dim
from graphrt.ops.linalg.einsum import ELLIPSIS, Equation, Labels, parse_equation

CONTRACTIONS = (*MATMUL, "Einsum")


def equation_of(op: Operation) -> Equation | None:
    """None for an Einsum that is not valid, has one operand, or fills a diagonal."""
    attrs = op.attrs
    if op.type == "Einsum":
        try:
            equation = parse_equation(attrs["equation"])
        except InvalidArgumentError:
            return None
        is_product = len(equation.inputs) == len(op.inputs) == 2
        return equation if is_product and _is_distinct(equation.output) else None
    batch = "" if op.type == "MatMul" else ELLIPSIS
    a = "ki" if attrs.get("transpose_a") or attrs.get("adj_x") else "ik"
    b = "jk" if attrs.get("transpose_b") or attrs.get("adj_y") else "kj"
    is_shared = op.type != "BatchMatMul" and op.inputs[1].shape.rank == 2
    return parse_equation(f"{batch}{a},{'' if is_shared else batch}{b}->{batch}ij")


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
    if op.type != "Einsum":
        return shape[-1]
    labels = matrix_labels(equation)
    if labels is None or (len(labels[1]) > 1 and op.inputs[1].known.constant is None):
        return None
    return shape[-len(labels[1]) :].size


def _is_distinct(labels: Labels) -> bool:
    return len(set(labels)) == len(labels)
