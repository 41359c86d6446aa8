"""Fuzzes every declared op: one node, drawn from its signature, and run in several ways.

A finding is an exception that is not a proper error, a message of NumPy's in place of a cause and a
fix, a warning, a result that belies the shape rule, a disagreement between two ways, or the use of
far more memory than the limit on one tensor.
"""

from __future__ import annotations

import contextlib
import functools
import io
import random
import tracemalloc
import warnings
from collections.abc import Callable, Iterator

import numpy as np

import graphrt as rt
from graphrt.errors import Error, InternalError, InvalidArgumentError, ResourceExhaustedError
from graphrt.ir import dtypes, registry
from graphrt.ir.values import Array
from tools.fuzz.ops import ways
from tools.fuzz.ops.cases import Case, draw_case
from tools.fuzz.ops.spoiling import spoil

Outcome = list[Array] | Error

_TENSOR_BYTES = 1 << 18  # low, so that a size is either refused or quickly served
_MOST_BYTES = 64 * _TENSOR_BYTES
_MAY_CHANGE_NOTHING = ("BroadcastTo", "Reshape")
_TOLD = ["value", "shape", "rank", "nothing"]
_TOLERANCES = {2: 5e-2, 4: 1e-3, 8: 1e-3, 16: 1e-6}  # by item size; 8 is complex64's too


@functools.cache
def op_types() -> list[str]:
    """The built-in ops that a graph may hold. Consecutive seeds go through them in turn."""
    definitions = map(rt.op_def, registry.op_types())
    return [d.name for d in definitions if d.declaration.__module__.startswith("graphrt.ops.")]


def case_of(seed: int) -> tuple[Case, random.Random]:
    rng = random.Random(seed)
    case = draw_case(rt.op_def(op_types()[seed % len(op_types())]), rng)
    for _ in range(rng.choice([0, 1, 1, 1, 2])):
        spoil(case, rng)
    return case, rng


def run_case(seed: int) -> None:
    outcome_of(seed)


def outcome_of(seed: int) -> Outcome:
    """What the ways of running this seed's case agree on."""
    with _watched():
        case, rng = case_of(seed)
        try:
            return _run_all_ways(case, rng)
        except Exception as finding:
            finding.add_note(str(case))
            raise


def _run_all_ways(case: Case, rng: random.Random) -> Outcome:
    chosen: list[Callable[[], list[Array]]] = [
        functools.partial(ways.by_reference, case)
        if ways.has_reference(case)
        else functools.partial(ways.in_session, case, "value", False),
        functools.partial(ways.eagerly, case)
        if ways.can_be_eager(case) and rng.random() < 0.3
        else functools.partial(ways.in_session, case, rng.choice(_TOLD), rng.random() < 0.5),
    ]
    with _measured() if "huge" in case.spoilt else contextlib.nullcontext():
        first = attempt(chosen[0])
    second = attempt(chosen[1])
    if (difference := disagreement(case, first, second)) is not None:
        raise AssertionError(f"{difference}, the second time by {chosen[1].args[1:] or 'eager'}")
    if case.definition.declaration.gradient and isinstance(first, list) and rng.random() < 0.3:
        gradient = attempt(functools.partial(ways.differentiate, case, rng.choice(_TOLD)))
        if isinstance(gradient, InvalidArgumentError) and _must_differentiate(
            case, first, gradient
        ):
            raise AssertionError(f"it runs, but its gradient does not: {gradient}")
    return first


def _must_differentiate(case: Case, results: list[Array], error: Error) -> bool:
    """Ops check little of empty tensors, and TensorFlow too has no gradient in the other cases."""
    arrays = [*results, *(given.value for given in case.inputs)]
    excuses = ("does not take", "not invertible", "not in increasing order", "which is outside")
    is_excused = any(words in error.cause for words in excuses)
    return not (case.spoilt or is_excused) and all(array.size for array in arrays)


def attempt(way: Callable[[], list[Array]]) -> Outcome:
    try:
        return way()
    except Error as error:
        inner = error.__context__
        is_foreign = inner is not None and not isinstance(inner, Error)
        is_passed_on = is_foreign and error.cause.rstrip(".") == str(inner).rstrip(".")
        if is_passed_on or isinstance(inner, MemoryError) or isinstance(error, InternalError):
            raise
        return error


def disagreement(case: Case, first: Outcome, second: Outcome) -> str | None:
    if isinstance(first, Error) or isinstance(second, Error):
        if isinstance(first, Error) == isinstance(second, Error):
            return None
        if [] in (first, second) and not case.definition.is_stateful:
            return None  # nothing was asked for, so the node need not run
        error = first if isinstance(first, Error) else second
        if isinstance(error, ResourceExhaustedError) or "compute on at most" in str(error):
            return None  # the ways need different intermediates
        if isinstance(second, list) and _may_be_dropped(case, second, error):
            return None
        return f"it gave {first!r} and then {second!r}"
    is_random = case.attrs.get("seed") == case.attrs.get("seed2") == 0
    # Which of NaN, an infinity or a rounding error comes out depends on the order of operations.
    is_wild = "float" in case.spoilt or "huge" in case.spoilt
    is_undefined = case.definition.name == "Cast" and case.attrs["SrcT"] in dtypes.INEXACT
    for a, b in zip(first, second, strict=True):
        is_inexact = dtypes.as_dtype(a.dtype) in dtypes.INEXACT
        is_free = is_random or (is_wild if is_inexact else is_undefined)
        if a.shape != b.shape or not (is_free or _is_close(a, b, is_inexact)):
            return f"it gave {a!r} and then {b!r}"
    return None


def _may_be_dropped(case: Case, results: list[Array], error: Error) -> bool:
    """The optimizer removes a node that, if it is valid at all, can only give its input back."""
    if case.definition.name not in _MAY_CHANGE_NOTHING:
        return "does not work" in error.cause
    return bool(case.inputs[0].kind) or results[0].shape == case.inputs[0].value.shape


def _is_close(a: Array, b: Array, is_inexact: bool) -> bool:
    if not is_inexact:
        return np.array_equal(a, b)
    tolerance = _TOLERANCES[a.itemsize]
    with np.errstate(all="ignore"):
        return np.allclose(*(x.astype(complex) for x in (a, b)), tolerance, tolerance, True)


@contextlib.contextmanager
def _watched() -> Iterator[None]:
    """A low limit, warnings as errors, and nothing printed."""
    earlier, sink = rt.limits.configure(tensor_bytes=_TENSOR_BYTES), io.StringIO()
    try:
        with (
            warnings.catch_warnings(action="error"),
            contextlib.redirect_stdout(sink),
            contextlib.redirect_stderr(sink),
        ):
            yield
    finally:
        rt.limits.configure(tensor_bytes=earlier.tensor_bytes)


@contextlib.contextmanager
def _measured() -> Iterator[None]:
    tracemalloc.start()
    try:
        yield
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    if peak > _MOST_BYTES:
        raise AssertionError(f"it took {peak:,} bytes, under a limit of {_TENSOR_BYTES:,} a tensor")
