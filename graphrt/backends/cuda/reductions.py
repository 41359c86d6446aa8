"""Reductions and softmax.

The data is seen as [outer, length, inner]. A pass gives each result several threads, which take
interleaved elements so that their reads coalesce; the next pass reduces what they found. So no
thread waits for another, and the order of a sum does not depend on timing.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from graphrt.backends.cuda.device import CupyDevice
from graphrt.backends.cuda.source import computed_type, wrapping_type
from graphrt.backends.interface import Buffer, DeviceKernel, Shapes
from graphrt.ir.nodes import Operation

_RUN = 64  # the elements that one thread takes in a pass

_REDUCE = """
typedef {computed} T; typedef {wrapping} U;
const index column = i % inner, part = i / inner % parts, row = i / inner / parts;
T total = start;
for (index at = part; at < length; at += parts) {{
    const T a = total, b = {term};
    total = T({combine});
}}
out[i] = {finish};
"""
_ELEMENT = "x[(row * length + at) * inner + column]"

# Of equal values the first wins, and NaN never does. `places` come from an earlier pass.
_FIND = """
typedef {computed} T;
const index column = i % inner, part = i / inner % parts, row = i / inner / parts;
T best = start;
i64 found = -1;
for (index at = part; at < length; at += parts) {{
    const index offset = (row * length + at) * inner + column;
    const T value = x[offset];
    const T b = value != value ? T(start) : value;
    const i64 place = {place};
    if (found < 0 || b {better} best || (b == best && place < found)) best = b, found = place;
}}
out[i] = best;
out_places[i] = found;
"""
_SOFTMAX = """
typedef {computed} T;
const T shifted = T(x[i]) - T(peaks[i / length]), total = totals[i / length];
out[i] = {formula};
"""


class _Reducer(NamedTuple):
    combine: str
    start: float  # an infinity stands for the dtype's extreme


_SUM = _Reducer("U(a) + U(b)", 0)
_REDUCERS = {
    "Sum": _SUM,
    "Mean": _SUM,
    "Prod": _Reducer("U(a) * U(b)", 1),
    "Max": _Reducer("larger(a, b)", -math.inf),
    "Min": _Reducer("smaller(a, b)", math.inf),
    "All": _Reducer("a && b", 1),
    "Any": _Reducer("a || b", 0),
}
_SOFTMAXES = {"Softmax": "exp(shifted) / total", "LogSoftmax": "shifted - log(total)"}


def kernel_for(gpu: CupyDevice, op: Operation) -> DeviceKernel | None:
    if op.type in _SOFTMAXES:
        return DeviceKernel(functools.partial(_softmax, gpu, _SOFTMAXES[op.type]))
    if op.type in ("ArgMax", "ArgMin"):
        return DeviceKernel(functools.partial(_position, gpu, op), host_inputs={1})
    if op.type in _REDUCERS and (op.type != "Mean" or op.outputs[0].dtype.is_floating):
        return DeviceKernel(functools.partial(_reduction, gpu, op), host_inputs={1})
    return None


def _reduction(gpu: CupyDevice, op: Operation, inputs: list[Any], shapes: Shapes) -> list[Buffer]:
    x, axes = inputs
    shape = shapes[op.outputs[0]]
    x = _in_three_axes(gpu, x, axes.reshape(-1).tolist())
    if x.shape[1] == 1:
        return [x.copy().reshape(shape)]  # adding to zero would lose the sign of -0
    return [_reduce(gpu, x, _REDUCERS[op.type], x.dtype, is_mean=op.type == "Mean").reshape(shape)]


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
    reducer: _Reducer,
    dtype: np.dtype[Any],
    *,
    is_mean: bool = False,
    peaks: Buffer | None = None,
) -> Buffer:
    """With `peaks`, what is reduced is exp(x - the row's peak)."""
    wide = _widened(x.dtype)
    extras: dict[str, Any] = {"divisor": wide.type(x.shape[1])} if is_mean else {}
    term = _ELEMENT
    if peaks is not None:
        extras["peaks"], term = peaks, f"exp(T({_ELEMENT}) - peaks[row])"
    while True:
        outer, length, inner = x.shape
        parts = max(-(-length // _RUN), 1)
        out = gpu.xp.empty((outer, parts, inner), dtype if parts == 1 else wide)
        body = _REDUCE.format(
            computed=computed_type(wide),
            wrapping=wrapping_type(wide),
            term=term,
            combine=reducer.combine,
            finish="total / divisor" if is_mean and parts == 1 else "total",
        )
        sizes = {"length": length, "inner": inner, "parts": parts}
        gpu.launch(
            body, out.size, x=x, out=out, start=_scalar(wide, reducer.start), **sizes, **extras
        )
        if parts == 1:
            return out
        x, term = out, _ELEMENT


def _position(gpu: CupyDevice, op: Operation, inputs: list[Any], shapes: Shapes) -> list[Buffer]:
    x = _in_three_axes(gpu, inputs[0], [inputs[1].item()])
    wide, is_max = _widened(x.dtype), op.type == "ArgMax"
    arguments: dict[str, Any] = {"start": _scalar(wide, -math.inf if is_max else math.inf)}
    while True:
        outer, length, inner = x.shape
        parts = -(-length // _RUN)
        out = gpu.xp.empty((outer, parts, inner), wide)
        places = gpu.xp.empty(out.shape, op.outputs[0].dtype.numpy if parts == 1 else np.int64)
        body = _FIND.format(
            computed=computed_type(wide),
            place="places[offset]" if "places" in arguments else "at",
            better=">" if is_max else "<",
        )
        arguments |= {"length": length, "inner": inner, "parts": parts}
        gpu.launch(body, out.size, x=x, out=out, out_places=places, **arguments)
        if parts == 1:
            return [places.reshape(shapes[op.outputs[0]])]
        x, arguments["places"] = out, places


def _softmax(gpu: CupyDevice, formula: str, inputs: list[Any], shapes: Shapes) -> list[Buffer]:
    x = _in_three_axes(gpu, inputs[0], [-1])
    wide = _widened(x.dtype)
    peaks = _reduce(gpu, x, _REDUCERS["Max"], wide)
    totals = _reduce(gpu, x, _SUM, wide, peaks=peaks)
    out = gpu.xp.empty(inputs[0].shape, x.dtype)
    body = _SOFTMAX.format(computed=computed_type(wide), formula=formula)
    gpu.launch(body, out.size, x=x, peaks=peaks, totals=totals, out=out, length=x.shape[1])
    return [out]


def _widened(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.float32) if dtype == np.float16 else dtype


def _scalar(dtype: np.dtype[Any], number: float) -> np.generic:
    if math.isinf(number) and dtype.kind == "b":
        number = number > 0
    elif math.isinf(number) and dtype.kind != "f":
        number = np.iinfo(dtype).max if number > 0 else np.iinfo(dtype).min
    return dtype.type(number)
