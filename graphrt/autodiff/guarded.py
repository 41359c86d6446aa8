"""Gradients of which only a run can tell whether they exist.

A branch that is not taken, a loop's last iteration or an unused result gives no gradient. Zeros
cannot stand for that: the next rule may multiply them by infinity. So such a gradient goes with a
flag, and what was computed from it is masked only where it meets another gradient, or a source.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from graphrt.builder.branches import cond
from graphrt.ir import dtypes
from graphrt.ir.calls import Call, Value
from graphrt.ir.dispatch import call
from graphrt.ir.indexed_slices import IndexedSlices
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR

FLAG = Known(dtypes.bool_, SCALAR)


class Guard:
    """A bool scalar, `flag`, which holds if any of `causes` does."""

    def __init__(self, flag: Value, causes: frozenset[Value] | None = None) -> None:
        self.flag = flag
        self.causes = causes or frozenset([flag])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Guard) and self.causes == other.causes

    def __hash__(self) -> int:
        return hash(self.causes)


@dataclass(frozen=True, eq=False)
class Guarded:
    """A gradient that exists if `guard` holds. If not, `value` is anything, or zeros if masked."""

    value: Value
    guard: Guard
    is_masked: bool = False


def guard_of(grad: Value) -> Guard | None:
    return grad.guard if isinstance(grad, Guarded) else None


def flag_of(grad: Value) -> Value:
    """Whether the gradient exists: a tensor, or a bool if that is known."""
    return grad.guard.flag if isinstance(grad, Guarded) else grad is not None


def unguarded(grad: Value) -> Value:
    """The value, which means nothing where the gradient does not exist."""
    return grad.value if isinstance(grad, Guarded) else grad


def masked(grad: Value) -> Value:
    """The value, which is zeros where the gradient does not exist."""
    if not isinstance(grad, Guarded) or grad.is_masked:
        return unguarded(grad)
    value = grad.value
    if isinstance(value, IndexedSlices):
        rows = masked(Guarded(value.values, grad.guard))
        return IndexedSlices(rows, value.indices, value.dense_shape)
    return cond(grad.guard.flag, lambda: value, lambda: Call.filled_like(value, 0), "mask")


def under(guard: Guard | None, grad: Value, is_masked: bool = False) -> Value:
    """`grad`, which now exists only if `guard` holds as well."""
    if guard is None or grad is None:
        return grad
    if isinstance(grad, Guarded):
        return Guarded(grad.value, Guard(call("LogicalAnd", guard.flag, grad.guard.flag)))
    return Guarded(grad, guard, is_masked)


def any_of(guards: Iterable[Guard | None]) -> Guard | None:
    """The guard that holds if one of these does. None always holds."""
    listed = list(guards)
    given = [guard for guard in listed if guard is not None]
    if len(given) < len(listed):
        return None
    union, *others = sorted(given, key=lambda guard: -len(guard.causes))
    for other in others:
        if not other.causes <= union.causes:
            union = Guard(call("LogicalOr", union.flag, other.flag), union.causes | other.causes)
    return union


def by_guard(grads: Iterable[Value]) -> dict[Guard | None, list[int]]:
    """The positions of the gradients that are not None."""
    groups: dict[Guard | None, list[int]] = {}
    for position, grad in enumerate(grads):
        if grad is not None:
            groups.setdefault(guard_of(grad), []).append(position)
    return groups
