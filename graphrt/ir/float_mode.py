"""The floating-point modes of planning, so that a plan does not depend on its caller's."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import numpy as np

from graphrt._kernels import call_in_standard_mode

if TYPE_CHECKING:
    from graphrt.ir.protocols import N, Node

P = ParamSpec("P")
T = TypeVar("T")

# If an older NumPy first describes a type while subnormals are flushed, it warns, and tells the
# whole process ever after that the smallest subnormal is 0.
np.finfo(np.float32)
np.finfo(np.float64)


def _in_mode(flushes: bool, function: Callable[P, T]) -> Callable[P, T]:
    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        result: T = call_in_standard_mode(flushes, lambda _: function(*args, **kwargs), None)
        return result

    return call


def keeping_subnormals(function: Callable[P, T]) -> Callable[P, T]:
    """`function`, rounding to nearest: for code that compares constants and moves them about."""
    return _in_mode(False, function)


def flushing_subnormals(function: Callable[P, T]) -> Callable[P, T]:
    """`function`, in the mode of a run: for arithmetic that is done in a run's place."""
    return _in_mode(True, function)


def compute_for(op: N, compute: Callable[[N], T]) -> T:
    """`compute(op)`, with subnormals treated as a run of `op` treats them.

    It flushes them for built-in ops only.
    """
    definition = op.definition
    flushes = definition is not None and definition.is_built_in
    result: T = call_in_standard_mode(flushes, compute, op)
    return result


@keeping_subnormals
def are_normal(values: Any, dtype: Any) -> bool:
    """Whether each is zero, or a number that `dtype` holds with all its digits."""
    sizes, info = np.abs(values), np.finfo(dtype)
    return bool(((sizes == 0) | ((sizes >= info.tiny) & (sizes <= info.max))).all())


def only_a_run_can_tell(op: Node, values: Iterable[Any]) -> bool:
    """Whether a subnormal input or result may make the kernel and the reference disagree."""
    return op.traits.may_keep_subnormals and any(map(_has_subnormals, values))


@keeping_subnormals
def _has_subnormals(value: Any) -> bool:
    if value.dtype not in (np.float32, np.float64):
        return False
    is_small = np.abs(value) < np.finfo(value.dtype).tiny
    return bool(is_small.any() and value[is_small].any())
