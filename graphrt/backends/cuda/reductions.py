"""Reduce, which computes its source as it goes.

The elements are seen as [outer, length, inner]. Each result has ALONG threads of a block, which
take interleaved elements and then join their totals. ACROSS neighbouring results lie between those,
so that reads coalesce. Where that makes too few threads, a result is cut into parts, which a second
pass reduces. So the order of a sum does not depend on timing.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from graphrt.backends.cuda.device import CupyDevice, Dims, Launch, Pointer
from graphrt.backends.cuda.expressions import EXPRESSIONS
from graphrt.backends.cuda.maps import ByLayout, Elements, Formulas, identity
from graphrt.backends.cuda.source import BLOCK_SIZE, power_of_two, typedefs, widened
from graphrt.backends.interface import Buffer
from graphrt.ir.scalars import computed_dtype
from graphrt.lowering.primitives import Reduce

_THREADS_WANTED = 1 << 18
# The steps that one thread takes: before a result is cut, and then at least and at most.
_MOST_UNCUT, _FEWEST_STEPS, _MOST_STEPS = 64, 16, 512

_PASS = """{typedefs}
constexpr int LANES = {lanes}, ACROSS = {across}, ALONG = {along};
typedef {state} State;
const auto join = [](State a, State b) -> State {{ return {join}; }};
const index member = threadIdx.x / ACROSS % ALONG;
const index slot = thread / (ACROSS * ALONG) * ACROSS + index(threadIdx.x % ACROSS);
const index part = slot / results, result = slot % results, stop = part < parts ? length : 0;
const index first = result / inner * length * inner + result % inner;
State total = {start};
_Pragma("unroll {unrolled}")
for (index at = (part * ALONG + member) * LANES; at < stop; at += parts * ALONG * LANES) {{
    const index i = first + at * inner;
    {loads}
    EACH_LANE {{
        {statements}
        const T value = T({value});
        total = join(total, {term});
    }}
}}
total = joined<ACROSS, ALONG>(total, join);
if (member == 0 && part < parts) {finish};
"""
# Of equal values the first wins, and NaN never does.
_FIND = "b.value {} a.value || (b.value == a.value && b.place < a.place) ? b : a"
# How each joins two totals, and its start. An infinity stands for the dtype's extreme.
_REDUCERS = {
    "sum": (EXPRESSIONS["add"], 0),
    "mean": (EXPRESSIONS["add"], 0),
    "prod": (EXPRESSIONS["mul"], 1),
    "max": (EXPRESSIONS["max"], -math.inf),
    "min": (EXPRESSIONS["min"], math.inf),
    "argmax": (_FIND.format(">"), -math.inf),
    "argmin": (_FIND.format("<"), math.inf),
}


class _Pass(NamedTuple):
    elements: Elements
    launch: Launch
    shape: Dims  # [parts, results]
    dtypes: list[np.dtype[Any]]  # of what it writes


class ReduceKernel:
    def __init__(self, gpu: CupyDevice, reduction: Reduce) -> None:
        self._gpu, self._reduction = gpu, reduction
        self._source = Formulas(gpu, reduction.source or identity(reduction.dtype))
        self._totals = Formulas(gpu, identity(computed_dtype(reduction.dtype)))
        self._passes = ByLayout[tuple[_Pass, int] | None]()

    def __call__(self, inputs: list[Any], shape: Dims) -> list[Buffer] | None:
        position, empty = self._reduction.axes_input, self._gpu.xp.empty
        if 0 in shape:
            return [empty(shape, self._reduction.result_dtype.numpy)]
        inputs, axes = inputs[:position], tuple(inputs[position].reshape(-1).tolist())
        formulas, whole, places = self._source, None, list[Buffer]()
        while prepared := self._passes.get(self._prepare, inputs, axes, whole):
            (elements, launch, (parts, results), dtypes), whole = prepared
            made = [empty(shape if parts == 1 else (parts, results), dtype) for dtype in dtypes]
            if not formulas.run(launch, elements, inputs, *made, *places):
                break
            if parts == 1:
                return made
            formulas, inputs, axes, places = self._totals, made[:1], (0,), made[1:]
        return None

    def _prepare(
        self, inputs: list[Any], axes: Dims, whole: int | None
    ) -> tuple[_Pass, int] | None:
        """And the length that is reduced in all, which is `whole` after the first pass."""
        formulas = self._source if whole is None else self._totals
        accesses = formulas.accesses(inputs)
        if accesses is None or (shape := formulas.shape(0, accesses)) is None:
            return None
        reduced = sorted({axis % len(shape) for axis in axes if shape})
        last = max((axis for axis in reduced if shape[axis] != 1), default=len(shape))
        kept = [axis for axis in range(len(shape)) if axis not in reduced]
        groups = [a for a in kept if a < last], reduced, [a for a in kept if a > last]
        outer, length, inner = (math.prod(shape[axis] for axis in group) for group in groups)
        order, run = [axis for group in groups for axis in group], length if inner == 1 else 1
        if (elements := formulas.elements(inputs, accesses, shape, (0,), order, run)) is None:
            return None
        return self._pass(elements, outer * inner, length, inner, whole), whole or length

    def _pass(
        self, elements: Elements, results: int, length: int, inner: int, whole: int | None
    ) -> _Pass:
        operation, wide = self._reduction.operation, widened(self._reduction.dtype.numpy)
        across, along, parts = _shares(results, length // elements.lanes, inner)
        (join, start), finds = _REDUCERS[operation], operation.startswith("arg")
        is_copy = length == 1 and operation in ("sum", "mean")  # 0 would take the sign of -0
        fixed: dict[str, Any] = {
            "results": results,
            "length": length,
            "inner": inner,
            "parts": parts,
        }
        fixed |= elements.fixed | {"start": _scalar(wide, -0.0 if is_copy else start)}
        outs, finish = {"out": wide}, "out[slot] = total"
        if parts == 1:
            outs["out"], finish = self._reduction.result_dtype.numpy, finish + ".place" * finds
            if operation == "mean":
                fixed["divisor"], finish = wide.type(whole or length), f"{finish} / divisor"
        elif finds:
            outs["out_places"] = np.dtype(np.int64)
            finish += ".value, out_places[slot] = total.place"
        given = {name: Pointer(dtype, parts * results) for name, dtype in outs.items()}
        place = "at + lane"
        if finds and whole is not None:
            given["places"], place = Pointer(np.dtype(np.int64), 0), "places[i + lane]"
        body = _PASS.format(
            typedefs=typedefs(wide),
            lanes=elements.lanes,
            across=across,
            along=along,
            state="Found<T>" if finds else "T",
            join=join,
            start="{start, i64(~0ull >> 1)}" if finds else "start",
            unrolled=4 if elements.statements.text.count("\n") < 16 else 1,
            loads=elements.loads,
            statements=elements.statements.text,
            value=elements.statements.results[0],
            term=f"State{{value != value ? start : value, {place}}}" if finds else "value",
            finish=finish,
        )
        count = -(-parts * results // across) * across * along
        given |= elements.given
        launch = self._gpu.prepare(body, count, given, fixed, elements.reach, BLOCK_SIZE)
        return _Pass(elements, launch, (parts, results), list(outs.values()))


def _shares(results: int, steps: int, inner: int) -> tuple[int, int, int]:
    """ACROSS, ALONG, and the parts that each result is cut into."""
    across = 1 if inner == 1 else min(power_of_two(results), 32)
    along = min(power_of_two(steps // 4), BLOCK_SIZE // across)
    if (each := steps // along) <= _MOST_UNCUT:
        return across, along, 1
    wanted = max(_THREADS_WANTED // (results * along), each // _MOST_STEPS, 1)
    return across, along, min(wanted, each // _FEWEST_STEPS)


def _scalar(dtype: np.dtype[Any], number: float) -> np.generic:
    if math.isinf(number) and dtype.kind == "b":
        number = number > 0
    elif math.isinf(number) and dtype.kind != "f":
        number = np.iinfo(dtype).max if number > 0 else np.iinfo(dtype).min
    return dtype.type(number)
