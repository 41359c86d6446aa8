"""Takes an extreme before a costly increasing function, which is then applied far less often."""

from __future__ import annotations

from graphrt import ops
from graphrt.ir.graph import Tensor
from graphrt.ir.values import Array
from graphrt.optimizers import pat
from graphrt.optimizers.patterns import Node
from graphrt.optimizers.rules import decline, rule

_INCREASING = pat.op(lambda op: op.is_increasing, pat.any("x"), bind="function")


@rule(
    pat.op(
        lambda op: op.reduction_operation in ("max", "min"),
        _INCREASING,
        pat.const("axes"),
        bind="extreme",
    )
)
def extreme_first(extreme: Node, function: Node, x: Tensor, axes: Array) -> Tensor:
    """As in a detector's best class score. It stays within the function's error bound."""
    dims, listed = x.shape.dims, axes.ravel().tolist()
    if dims is None or not all(-len(dims) <= axis < len(dims) and dims[axis] for axis in listed):
        raise decline("the extreme may be of nothing")
    reduced = getattr(ops, extreme.type)(x, extreme.inputs[1], keep_dims=extreme.keep_dims)
    return getattr(ops, function.type)(reduced)  # type: ignore[no-any-return]
