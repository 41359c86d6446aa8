"""Shortcuts for moving and comparing strings, which are Python objects and so need the GIL."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphrt.backends.cpu.selection import Reference
from graphrt.ir import dtypes
from graphrt.ir.nodes import Operation
from graphrt.kernels.core.base import Kernel


def with_string_shortcut(op: Operation, kernel: object, reference: Reference) -> Reference:
    """`reference`, with a faster way tried first if the node has one."""
    if (
        isinstance(kernel, Kernel)
        and op.traits.moves_data
        and not op.traits.fills_gaps  # which breaks the terms of `move_strings`
        and op.outputs
        and op.outputs[0].dtype is dtypes.string
    ):
        from graphrt.kernels.movement.objects import move_strings

        count = len(op.outputs)
        return lambda values: move_strings(kernel, values, count) or reference(values)
    if op.type == "Shape" and op.attrs["T"] is dtypes.string:
        out_type = op.outputs[0].dtype.numpy
        return lambda values: [np.array(values[0].shape, out_type)]
    if op.type in ("Equal", "NotEqual") and op.attrs["T"] is dtypes.string:
        from graphrt.kernels.movement.objects import compare_strings

        def compare(values: list[Any]) -> list[Any]:
            strings, wanted = values
            if wanted.ndim:
                return reference(values)
            return [compare_strings(strings, wanted.item(), op.type == "Equal")]

        return compare
    return reference
