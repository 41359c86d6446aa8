"""Normalize, as one kernel. ALONG threads share a row, and keep it in registers if it fits."""

from __future__ import annotations

import math
from typing import Any

from graphrt.backends.cuda.device import CupyDevice, Dims, Launch, Pointer
from graphrt.backends.cuda.expressions import EXPRESSIONS
from graphrt.backends.cuda.maps import ByLayout, Elements, Formulas, identity
from graphrt.backends.cuda.source import BLOCK_SIZE, power_of_two, stored_type, typedefs, widened
from graphrt.backends.interface import Buffer
from graphrt.lowering.primitives import Map, Normalize

_LARGEST_BLOCK = 1024
_MOST_KEPT_BYTES = 128  # in one thread's registers

_ROWS = """{typedefs}
constexpr int LANES = {lanes}, ALONG = {along}, KEPT = {kept};
const index row = thread / ALONG, first = thread % ALONG * LANES, stop = row < rows ? length : 0;
const auto read = [&](index at) {{
    const index i = row * length + at;
    {loads}
    Pack<T, LANES> values;
    EACH_LANE {{ {statements} values[lane] = T({value}); }}
    return values;
}};
Pack<T, LANES> kept[KEPT ? KEPT : 1];
const auto each_pack = [&](auto step) {{
    UNROLLED for (int n = 0; n < KEPT; ++n) {{
        if (first + n * ALONG * LANES < stop) step(first + n * ALONG * LANES, kept[n]);
    }}
    for (index at = first; !KEPT && at < stop; at += ALONG * LANES) step(at, kept[0] = read(at));
}};
const auto reduced = [&](T total, auto join, auto term) {{
    each_pack([&](index, Pack<T, LANES>& x) {{ EACH_LANE total = join(total, term(x[lane])); }});
    return joined<1, ALONG>(total, join);
}};
const auto sum = [&](auto term) {{ return reduced(0, [](T a, T b) {{ return a + b; }}, term); }};
if (KEPT) each_pack([&](index at, Pack<T, LANES>& x) {{ x = read(at); }});
{statistics}
each_pack([&](index at, Pack<T, LANES>& x) {{
    {vectors}
    Pack<{stored}, LANES> y;
    EACH_LANE y[lane] = {result};
    store(out + (row * length + at), y);
}});
"""
_PEAK = f"""const T peak = reduced(
    lowest, [](T a, T b) {{ return {EXPRESSIONS["max"]}; }}, [](T x) {{ return x; }});
"""
_FACTOR = """const T squares = sum([&](T x) { return (x - mean) * (x - mean); });
const T factor = 1 / sqrt(squares / T(length) + epsilon);"""
_SCALED = "(x[lane] - mean) * (T(scales[lane]) * factor) + T(offsets[lane])"
# What each works out about its row, and then of each element.
_FORMS = {
    "softmax": (
        _PEAK + "const T factor = 1 / sum([&](T& x) { return x = exp(x - peak); });",
        "(KEPT ? x[lane] : exp(x[lane] - peak)) * factor",
    ),
    "log_softmax": (
        _PEAK + "const T shift = log(sum([&](T x) { return exp(x - peak); }));",
        "x[lane] - peak - shift",
    ),
    "layer_norm": ("const T mean = sum([](T x) { return x; }) / T(length);\n" + _FACTOR, _SCALED),
    "rms_norm": ("const T mean = 0;\n" + _FACTOR, _SCALED),
}
_VECTORS = "const auto scales = load<LANES>(scale + at), offsets = load<LANES>(offset + at);"


class NormalizeKernel:
    """With a `source`, it takes that one's inputs, and normalizes its result."""

    def __init__(self, gpu: CupyDevice, rows: Normalize, source: Map | None = None) -> None:
        self._gpu, self._rows = gpu, rows
        self._formulas = Formulas(gpu, source or identity(rows.dtype))
        given = {"scale": rows.scale, "offset": rows.offset}
        self._vectors = {name: gpu.device_constant(v) for name, v in given.items() if v is not None}
        self._launches = ByLayout[tuple[Launch, Elements] | None]()

    def __call__(self, inputs: list[Any], shape: Dims) -> list[Buffer] | None:
        if (scale := self._rows.scale) is not None:
            (x, *others), inputs = inputs, inputs[:1]
            if x.shape[-scale.ndim :] != scale.shape:
                return None
            if any(other.size * scale.size != x.size for other in others):
                return None
        out = self._gpu.xp.empty(shape, self._rows.dtype.numpy)
        if 0 in shape:
            return [out]
        if (prepared := self._launches.get(self._prepare, inputs, shape)) is None:
            return None
        vectors = [vector.buffer() for vector in self._vectors.values()]
        return [out] if self._formulas.run(*prepared, inputs, out, *vectors) else None

    def _prepare(self, inputs: list[Any], shape: Dims) -> tuple[Launch, Elements] | None:
        formulas, rows, dtype = self._formulas, self._rows, self._rows.dtype.numpy
        accesses = formulas.accesses(inputs)
        if accesses is None or formulas.shape(0, accesses) != shape:
            return None
        size, length = math.prod(shape), shape[-1] if rows.scale is None else rows.scale.size
        if (elements := formulas.elements(inputs, accesses, shape, run=length)) is None:
            return None
        wide, packs = widened(dtype), length // elements.lanes
        along = min(max(power_of_two(-(-packs // 4)), power_of_two(min(packs, 32))), _LARGEST_BLOCK)
        kept = -(-packs // along)
        statistics, result = _FORMS[rows.operation]
        body = _ROWS.format(
            typedefs=typedefs(dtype),
            lanes=elements.lanes,
            along=along,
            kept=kept if kept * elements.lanes * wide.itemsize <= _MOST_KEPT_BYTES else 0,
            loads=elements.loads,
            statements=elements.statements.text,
            value=elements.statements.results[0],
            statistics=statistics,
            vectors=_VECTORS if self._vectors else "",
            stored=stored_type(dtype),
            result=result,
        )
        given = {"out": Pointer(dtype, size)}
        given |= {name: vector.buffer() for name, vector in self._vectors.items()} | elements.given
        fixed = {"rows": size // length, "length": length, **elements.fixed}
        fixed |= {"epsilon": wide.type(rows.epsilon), "lowest": wide.type(-math.inf)}
        count, block = size // length * along, max(along, BLOCK_SIZE)
        return self._gpu.prepare(body, count, given, fixed, elements.reach, block), elements
