"""The reference of a node that runs on the host."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from graphrt._kernels import Program, call_in_standard_mode
from graphrt.backends.cpu.selection import Reference
from graphrt.ir.context import Context
from graphrt.ir.evaluate import evaluate_op
from graphrt.ir.graph import Function, Operation
from graphrt.runtime.plan.code import Code

Reads = tuple[int, ...] | None  # the positions of the inputs that a kernel reads, if there is one


def reference_for(op: Operation, reads: Reads, context: Context) -> tuple[Reference, bool]:
    """And whether it is like a kernel: pure, and run in a kernel's floating-point mode."""
    is_all = reads is None or reads == tuple(range(len(op.inputs)))
    reference = functools.partial(
        _evaluate, op, None if is_all else reads, context.for_node(op.attr_values)
    )
    if op.is_pure and op.definition is not None and op.definition.is_built_in:
        return functools.partial(call_in_standard_mode, True, reference), True
    return reference, False


def _evaluate(op: Operation, reads: Reads, context: Context, values: list[Any]) -> list[Any]:
    """With `reads`, `values` are the inputs at those positions, and the others are constants."""
    if reads is not None:
        given = {op.inputs[position]: value for position, value in zip(reads, values, strict=True)}
        given |= {tensor: tensor.known.value for tensor in op.inputs if tensor not in given}
        values = [given[tensor] for tensor in op.inputs]
    return evaluate_op(op, values, context)


def nested_program(
    function: Function, link: Callable[[Code], Program]
) -> Callable[[tuple[Any, ...]], list[Any]]:
    from graphrt.runtime.plan.instructions import Places
    from graphrt.runtime.plan.program import write_code

    feeds, types = {t.name: t for t in function.inputs}, [t.dtype for t in function.outputs]
    program = link(write_code([*function.outputs, *function.roots()], feeds, Places()))
    return lambda arguments: [
        value if dtype.is_handle else np.asarray(value, dtype.numpy)
        for dtype, value in zip(types, program.run_nested(arguments), strict=False)
    ]
