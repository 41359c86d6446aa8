"""Fuzzes native kernels, alone and fused: each gives the reference's answer, or both refuse.

A case is drawn valid, so that it reaches its kernel, and then perhaps spoiled. It runs several
times in one Session, on feeds whose shapes and values change, so that kernels are bound again.
"""

import math

import numpy as np

import graphrt as rt
from graphrt.errors import Error, ResourceExhaustedError
from graphrt.ir.dtypes import as_dtype
from graphrt.optimizers import Pipeline
from tools.fuzz.kernels import (
    arithmetic,
    features,
    linalg,
    movement,
    products,
    ragged,
    resampling,
    sampling,
    segments,
    signals,
    sorting,
    state,
    statistics,
    text,
)
from tools.fuzz.kernels.draws import chance, pick
from tools.fuzz.kernels.nodes import Case, Node
from tools.fuzz.kernels.spoiling import spoil, spoiled_values
from tools.fuzz.kernels.ways import ByReference, Eagerly, InSession

_TENSOR_BYTES = 1 << 23
_TOLD = ["shape", "shape", "batch", "channels", "rank", "nothing"]
_ONLY_LOWERING = Pipeline([])
_TAME = 1e4  # past it, as with NaN and infinities, the order of operations decides a sum
_NARROW_TOLERANCE = 1e-3  # with less, a case's sums are not compared in float16 or bfloat16


def _single_node(draw):
    def drawn(rng):
        op_type, inputs, attrs = draw(rng)
        is_summed = op_type.startswith("AvgPool")
        return Case(Node(op_type, *inputs, **attrs), tolerance=1e-5 * is_summed)

    return drawn


# Consecutive seeds go through these in turn.
DRAWS = [
    *map(_single_node, movement.CASES.values()),
    *arithmetic.DRAWS,
    *products.DRAWS,
    *linalg.DRAWS,
    *statistics.DRAWS,
    *signals.DRAWS,
    *resampling.DRAWS,
    *sampling.DRAWS,
    *state.DRAWS,
    *text.DRAWS,
    *features.DRAWS,
    *ragged.DRAWS,
    *sorting.DRAWS,
    *segments.DRAWS,
]


def run_case(seed: int, served: set[object] | None = None) -> None:
    """`served` gains the kernels that ran natively and gave the right answer."""
    rng = np.random.default_rng(seed)
    case = DRAWS[seed % len(DRAWS)](rng)
    for _ in range(pick(rng, 0, 0, 1, 1, 2)):
        spoil(rng, case)
    way, description = _draw_way(rng, case)
    earlier = rt.limits.configure(tensor_bytes=_TENSOR_BYTES)
    try:
        _compare_runs(rng, case, way, served)
    except Exception as finding:
        finding.add_note(f"{case}\nway: {description}")
        raise
    finally:
        rt.limits.configure(tensor_bytes=earlier.tensor_bytes)


def _draw_way(rng, case):
    is_graph_only = case.is_stateful or any(node.op is arithmetic.merged for node in case.nodes)
    if not is_graph_only and chance(rng, 0.1):
        return Eagerly(case), "eager"
    usual, constant_share = pick(rng, *_TOLD), pick(rng, 0, 0, 0.3)
    told = {}
    for leaf in case.leaves:
        is_setting = leaf.value.dtype.kind == "i" and leaf.value.size <= 16
        told[leaf] = "value" if chance(rng, constant_share * (1 + 2 * is_setting)) else usual
        if leaf.told and chance(rng, 0.9):
            told[leaf] = leaf.told
    optimizes = chance(rng, 0.8 if len(case.nodes) > 1 else 0.4)
    options = {"optimize": optimizes and pick(rng, True, _ONLY_LOWERING)}
    options["threads"] = pick(rng, 1, 2, 3)
    options["computed"] = [at for at in range(len(told)) if chance(rng, 0.15)]
    options["is_unaligned"] = chance(rng, 0.3)
    return InSession(case, told, **options), f"{list(told.values())} {options}"


def _compare_runs(rng, case, way, served):
    reference, own = ByReference(case), {leaf: leaf.value for leaf in case.leaves}
    expected = reference.run(own)
    is_answered = _compare(case, way, own, way.run(own), expected)
    if is_answered and served is not None and isinstance(way, InSession):
        served |= way.served(own)
        if case.is_stateful:  # which has now run more often than its reference
            return
    # After a refusal, which effects have happened is left open.
    if not (way.is_built and way.fed) or (case.is_stateful and not is_answered):
        return
    for _ in range(3):
        values = own | spoiled_values(rng, {leaf: own[leaf] for leaf in way.fed})
        if way.accepts(values):
            try:
                is_answered = _compare(case, way, values, way.run(values), reference.run(values))
            except Exception as finding:
                finding.add_note(_changes(case, values))
                raise
            if case.is_stateful and not (is_answered and _is_tame(case, values)):
                return
    _compare(case, way, own, way.run(own), reference.run(own) if case.is_stateful else expected)


def _changes(case, values):
    changed = [
        f"x{at} = {type(leaf)(values[leaf])!r}"
        for at, leaf in enumerate(case.leaves)
        if values[leaf] is not leaf.value
    ]
    return f"in a later run, with {', '.join(changed)}"


def _is_tame(case, values):
    attrs = [x for node in case.nodes for x in node.attrs.values() if isinstance(x, float)]
    floats = [*attrs, *(x for x in values.values() if _is_float(x))]
    if case.tolerance < _NARROW_TOLERANCE and any(np.asarray(x).itemsize <= 2 for x in floats):
        return False
    return all((np.abs(x) <= _TAME).all() for x in floats)


def _is_float(array):
    return as_dtype(array.dtype).kind in "fc"


def _is_fair_refusal(way, actual, expected):
    if any(isinstance(outcome, ResourceExhaustedError) for outcome in (actual, expected)):
        return True  # the two need different intermediates
    if not isinstance(actual, Error):
        return way.may_drop_nodes  # and their errors with them
    if isinstance(expected, Error) or any(map(_is_hollow, expected)):
        return True
    # As in TensorFlow, a shape rule may refuse ahead of time what an empty input would excuse.
    return not any(result.size for result in expected)


def _is_hollow(result):
    """Such a result comes from the shape rule alone, without the reference's own checks."""
    return result.size == 0 and math.prod(filter(None, result.shape)) * 8 > _TENSOR_BYTES


def _compare(case, way, values, actual, expected):
    """Whether both answered. Raises if they disagree."""
    if isinstance(actual, Error) or isinstance(expected, Error):
        if not _is_fair_refusal(way, actual, expected):
            raise AssertionError(f"it gave {actual!r:.400}, and the reference {expected!r:.400}")
        return False
    for got, wanted in zip(actual, expected, strict=True):
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            raise AssertionError(f"{got.dtype}{got.shape} is not {wanted.dtype}{wanted.shape}")
        if not got.size:
            continue
        if not case.tolerance or not _is_float(wanted):
            np.testing.assert_array_equal(got, wanted)
        elif _is_tame(case, values):
            tolerance = max(case.tolerance, case.float32_tolerance * (got.dtype == np.float32))
            wide = np.complex128 if got.dtype.kind == "c" else np.float64
            got, wanted = got.astype(wide), wanted.astype(wide)
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
            np.testing.assert_allclose(got, wanted, tolerance, tolerance * scale)
    return True
