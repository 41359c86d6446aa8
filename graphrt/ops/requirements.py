"""Checks for a `decompose`: made at once if enough is known, and else when the body runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir.graph import Tensor
from graphrt.ir.shape import Shape
from graphrt.ops.xla._shapes import Size, is_int, sizes_of


def require(test: Callable[..., Any], *tensors: Tensor, cause: str, fix: str) -> None:
    """`test` takes tensors or arrays, and must hold for every element."""
    values = [tensor.known.value for tensor in tensors]
    if any(value is None for value in values):
        holds = test(*tensors)
        holds = holds if holds.shape.rank == 0 else ops.All(ops.Reshape(holds, [-1]), 0)
        ops.Assert(holds, [f"{cause} To fix: {fix}"])
    elif not test(*values).all():
        raise InvalidArgumentError(cause, fix)


def shaped(x: Tensor, what: str, *sizes: Size) -> Tensor:
    """`x`, which must have these sizes. None stands for any."""
    wanted = Shape([size if is_int(size) else None for size in sizes])
    shape = x.shape.merge(wanted, f"shape of {what} and the one that it needs")
    x = x if shape == x.shape else ops.EnsureShape(x, shape=shape)
    for axis, size in enumerate(sizes):
        if isinstance(size, Tensor):
            cause = f"axis {axis} of {what} does not fit the other inputs."
            own = sizes_of(x)[axis]
            ops.Assert(ops.Equal(size, own), [cause])
    return x
