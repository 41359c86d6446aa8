"""Reduce and Normalize.

The data is seen as [outer, length, inner]. A pass gives each result several threads, which take
interleaved elements so that their reads coalesce; the next pass reduces what they found. So no
thread waits for another, and the order of a sum does not depend on timing.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphrt.backends.cuda.device import CupyDevice, Dims
from graphrt.backends.cuda.expressions import EXPRESSIONS
from graphrt.backends.cuda.source import typedefs, widened
from graphrt.backends.interface import Buffer
from graphrt.lowering.primitives import Normalize, Reduce

_RUN = 64  # the elements that one thread takes in a pass

_PASS = """{typedefs}
const index column = i % inner, part = i / inner % parts, row = i / inner / parts;
T total = start;
i64 found = -1;
for (index at = part; at < length; at += parts) {{
    const index offset = (row * length + at) * inner + column;
    const T value = x[offset], a = total, b = {term};
    const i64 place = {place};
    {step};
}}
{finish};
"""
# Of equal values the first wins, and NaN never does.
_FIND = """const T c = b != b ? start : b;
if (found < 0 || c {} a || (c == a && place < found)) total = c, found = place"""
# Each one's step, and its start. An infinity stands for the dtype's extreme.
_REDUCERS = {
    "sum": (f"total = T({EXPRESSIONS['add']})", 0),
    "mean": (f"total = T({EXPRESSIONS['add']})", 0),
    "prod": (f"total = T({EXPRESSIONS['mul']})", 1),
    "max": (f"total = {EXPRESSIONS['max']}", -math.inf),
    "min": (f"total = {EXPRESSIONS['min']}", math.inf),
    "argmax": (_FIND.format(">"), -math.inf),
    "argmin": (_FIND.format("<"), math.inf),
}
_ALONG_ROWS = """{typedefs}
const index row = i / length, column = i % length;
const T value = x[i];
out[i] = {formula};
"""


def reduce(gpu: CupyDevice, reduction: Reduce, inputs: list[Any], shape: Dims) -> list[Buffer]:
    x = _in_three_axes(gpu, inputs[0], inputs[1].reshape(-1).tolist())
    if x.shape[1] == 1 and reduction.operation in ("sum", "mean"):
        return [x.copy().reshape(shape)]  # adding to zero would lose the sign of -0
    return [_reduce(gpu, x, reduction.operation, reduction.result_dtype.numpy).reshape(shape)]


class NormalizeKernel:
    def __init__(self, gpu: CupyDevice, rows: Normalize) -> None:
        self._gpu, self._rows = gpu, rows
        given = {"scale": rows.scale, "offset": rows.offset}
        self._vectors = {name: gpu.device_constant(v) for name, v in given.items() if v is not None}

    def __call__(self, inputs: list[Any], shape: Dims) -> list[Buffer] | None:
        gpu, (operation, _, scale, _, epsilon), x = self._gpu, self._rows, inputs[0]
        if scale is None:
            return [softmax(gpu, x, is_log=operation == "log_softmax")]
        if x.shape[-scale.ndim :] != scale.shape or shape != x.shape:
            return None
        if any(other.size * scale.size != x.size for other in inputs[1:]):
            return None
        x, wide = _in_three_axes(gpu, x, list(range(-scale.ndim, 0))), widened(x.dtype)
        found = {"means": _reduce(gpu, x, "mean", wide)} if operation == "layer_norm" else {}
        deviation = "(value - means[row])" if found else "value"
        found["variances"] = _reduce(gpu, x, "mean", wide, f"{deviation} * {deviation}", **found)
        found |= {name: vector.buffer() for name, vector in self._vectors.items()}
        factor = "(T(scale[column]) / sqrt(variances[row] + epsilon))"
        formula = f"{deviation} * {factor} + T(offset[column])"
        return [_along_rows(gpu, x, formula, epsilon=wide.type(epsilon), **found).reshape(shape)]


def softmax(gpu: CupyDevice, logits: Buffer, *, is_log: bool = False) -> Buffer:
    x, wide = _in_three_axes(gpu, logits, [-1]), widened(logits.dtype)
    peaks, power = _reduce(gpu, x, "max", wide), "exp(value - peaks[row])"
    totals = _reduce(gpu, x, "sum", wide, power, peaks=peaks)
    formula = "value - peaks[row] - log(totals[row])" if is_log else f"{power} / totals[row]"
    return _along_rows(gpu, x, formula, peaks=peaks, totals=totals).reshape(logits.shape)


def _along_rows(gpu: CupyDevice, x: Buffer, formula: str, **arguments: Any) -> Buffer:
    out = gpu.xp.empty(x.shape, x.dtype)
    body = _ALONG_ROWS.format(typedefs=typedefs(x.dtype), formula=formula)
    gpu.launch(body, out.size, x=x, out=out, length=x.shape[1], **arguments)
    return out


def _in_three_axes(gpu: CupyDevice, x: Buffer, listed: list[int]) -> Buffer:
    """A dense array whose middle axis is made of the `listed` ones."""
    axes = sorted(axis % x.ndim for axis in listed)
    if axes and axes[-1] - axes[0] >= len(axes):
        x = x.transpose([axis for axis in range(x.ndim) if axis not in axes] + axes)
        axes = list(range(x.ndim - len(axes), x.ndim))
    first, stop = (axes[0], axes[-1] + 1) if axes else (0, 0)
    sizes = [math.prod(dims) for dims in (x.shape[:first], x.shape[first:stop], x.shape[stop:])]
    return gpu.dense(x).reshape(sizes)


def _reduce(
    gpu: CupyDevice,
    x: Buffer,
    operation: str,
    dtype: np.dtype[Any],
    term: str = "value",
    **arguments: Any,
) -> Buffer:
    """Reduces `term`, an expression in each `value`, its `row` and the `arguments`."""
    wide, (step, start) = widened(x.dtype), _REDUCERS[operation]
    arguments["start"], place, divisor = _scalar(wide, start), "at", x.shape[1]
    while True:
        outer, length, inner = x.shape
        parts = max(-(-length // _RUN), 1)
        shape, finish, is_last = (outer, parts, inner), "out[i] = total", parts == 1
        if finds := operation.startswith("arg"):
            arguments["found_at"] = gpu.xp.empty(shape, dtype if is_last else np.int64)
            finish += ", found_at[i] = found"
        elif is_last and operation == "mean":
            arguments["divisor"], finish = wide.type(divisor), f"{finish} / divisor"
        out = gpu.xp.empty(shape, dtype if is_last and not finds else wide)
        body = _PASS.format(
            typedefs=typedefs(wide), term=term, place=place, step=step, finish=finish
        )
        gpu.launch(
            body, out.size, x=x, out=out, length=length, inner=inner, parts=parts, **arguments
        )
        if is_last:
            return arguments.get("found_at", out)
        if finds:
            arguments["places"], place = arguments["found_at"], "places[offset]"
        x, term = out, "value"


def _scalar(dtype: np.dtype[Any], number: float) -> np.generic:
    if math.isinf(number) and dtype.kind == "b":
        number = number > 0
    elif math.isinf(number) and dtype.kind != "f":
        number = np.iinfo(dtype).max if number > 0 else np.iinfo(dtype).min
    return dtype.type(number)
