"""Questions about tensors and nodes that several passes ask."""

from __future__ import annotations

from typing import Any

from graphrt.errors import Error
from graphrt.ir import dispatch
from graphrt.ir.evaluate import apply_shape_rule
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.traits import ANYTHING, BROADCAST, NOTHING, SHAPES
from graphrt.ir.values import Array

_LARGEST_MOVED_BIAS = 2.0**12
_UNLIKELY_SIZE = 1_000_003


def ints(tensor: Tensor) -> list[int] | None:
    """The flattened elements of a constant integer tensor."""
    value = tensor.known.value
    return None if value is None else value.reshape(-1).tolist()


def is_constant(tensor: Tensor) -> bool:
    return tensor.known.constant is not None


def is_modest_bias(bias: Array) -> bool:
    """A larger one may be there for the digits that it rounds away, or to cancel a product."""
    return bool(abs(bias).max(initial=0) <= _LARGEST_MOVED_BIAS)


def is_permutation(value: Array) -> bool:
    return value.ndim == 1 and sorted(value.tolist()) == list(range(value.size))


def permutation_of(op: Operation) -> list[int] | None:
    """The order of axes that `op` gives, if it is a Transpose by a valid constant."""
    perm = op.inputs[1].known.value if op.type == "Transpose" and len(op.inputs) == 2 else None
    return perm.tolist() if perm is not None and is_permutation(perm) else None


def like(op: Operation, *inputs: Any, **changes: Any) -> Any:
    """Build a node of the type and attributes of `op`, apart from `changes`, on other inputs."""
    return dispatch.call(op.type, *inputs, **_own_attrs(op, **changes))


def _own_attrs(op: Operation, **changes: Any) -> dict[str, Any]:
    """The attributes for building a node like `op` with `ops.<Type>`."""
    assert op.definition is not None
    inferred = op.definition.inferred_attrs()
    return {name: op.attrs[name] for name in op.definition.attrs if name not in inferred} | changes


def fits_within(small: Shape, large: Shape) -> bool:
    """Whether broadcasting with `small` is sure to work and to leave `large` as it is."""
    if small.dims == ():
        return True
    if small.dims is None or large.dims is None or len(small) > len(large):
        return False
    pairs = zip(small.dims[::-1], large.dims[::-1], strict=False)
    return all(mine == 1 or (mine is not None and mine == theirs) for mine, theirs in pairs)


def cannot_fail(op: Operation) -> bool:
    """Whether `op` works on any inputs of the shapes that are known of them."""
    traits = op.traits
    if traits.fails_on == ANYTHING or (traits.fails_on_integers and op.inputs[0].dtype.is_integer):
        return False
    if traits.fails_on == NOTHING or (traits.elementwise == BROADCAST and len(op.inputs) == 1):
        return True
    if traits.fails_on == SHAPES:
        is_shaped = op.inputs[0].shape.is_fully_defined()
    else:
        is_shaped = all(tensor.shape for tensor in op.inputs)
    is_known = is_shaped and all(map(is_constant, op.inputs_named(traits.host_inputs)))
    return is_known and _accepts_unequal_sizes(op)


def _accepts_unequal_sizes(op: Operation) -> bool:
    """Ask the shape rule, with a different size for each unknown dimension of each input."""
    sizes = iter(range(_UNLIKELY_SIZE, 2 * _UNLIKELY_SIZE))
    probes = {
        tensor: tensor.known
        if tensor.shape.is_fully_defined()
        else Known(tensor.dtype, Shape(next(sizes) if dim is None else dim for dim in tensor.shape))
        for tensor in op.inputs
    }
    try:
        apply_shape_rule(op, [probes[tensor] for tensor in op.inputs])
    except Error:
        return False
    return True
