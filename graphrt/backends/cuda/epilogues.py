"""An Epilogue as statements on `totals`, the pack of sums from place `i` of a dense result on."""

from __future__ import annotations

from typing import Any

from graphrt.backends.cuda.device import CupyDevice, Dims
from graphrt.backends.cuda.maps import dense
from graphrt.backends.cuda.source import lanes_for, stored_type, typedefs, widened
from graphrt.backends.interface import Buffer
from graphrt.ir.dtypes import DType
from graphrt.lowering.primitives import Epilogue

# By the Epilogue's fields, in their order: where it reads its `other`, and the new total.
_STEPS = {
    "bias": ("i % columns", "total + other"),
    "before": ("i", "total + other"),
    "low": (None, "total <= low ? low : total"),
    "high": (None, "total > high ? high : total"),
    "slopes": ("i % columns", "total < 0 ? total * other : total"),
    "activation": (None, "{}(total)"),
    "after": ("i", "total + other"),
}
_IN_PLACE = """{typedefs} constexpr int LANES = {lanes};
const index i = thread * LANES;
const auto sums = load<LANES>(out + i);
Pack<T, LANES> totals;
EACH_LANE totals[lane] = sums[lane];
"""


class EpilogueKernel:
    """`text` ends by storing the totals in `out`."""

    def __init__(self, gpu: CupyDevice, epilogue: Epilogue, dtype: DType) -> None:
        self._gpu, self._dtype = gpu, dtype.numpy
        steps: dict[str, Any] = {
            name: value
            for name, value, idle in zip(Epilogue._fields, epilogue, Epilogue(), strict=True)
            if name in _STEPS and value is not None and (idle is None or value != idle)
        }
        self.text = "".join(map(_statement, steps, steps.values())) + (
            f"Pack<{stored_type(self._dtype)}, LANES> stored;\n"
            "EACH_LANE stored[lane] = totals[lane];\nstore(out + i, stored);"
        )
        self._is_empty = not steps
        self._addends = {name: steps[name] for name in ("before", "after") if name in steps}
        vectors = {name: steps[name] for name in ("bias", "slopes") if name in steps}
        self._vectors = {name: gpu.device_constant(vector) for name, vector in vectors.items()}
        wide = widened(self._dtype).type
        self._fixed: dict[str, Any] = {
            name: wide(steps[name]) for name in ("low", "high") if name in steps
        }
        self._fixed["columns"] = max((vector.size for vector in vectors.values()), default=0)

    def arguments(self, inputs: list[Any], shape: Dims) -> dict[str, Any]:
        """Those that `text` reads, for a result of `shape`."""
        found: dict[str, Any] = {name: vector.buffer() for name, vector in self._vectors.items()}
        for name, position in self._addends.items():
            addend = inputs[position]
            whole = addend if addend.shape == shape else self._gpu.xp.broadcast_to(addend, shape)
            found[name] = dense(self._gpu, whole)
        return found | self._fixed

    def finish(self, sums: Buffer, arguments: dict[str, Any]) -> Buffer:
        """The result, from new `sums`, which it may overwrite."""
        if self._is_empty:
            return sums
        out = dense(self._gpu, sums)
        lanes = lanes_for(out.size, out.itemsize, out.size, arguments["columns"])
        body = _IN_PLACE.format(typedefs=typedefs(self._dtype), lanes=lanes) + self.text
        self._gpu.launch(body, out.size // lanes, out=out, **arguments)
        return out


def _statement(name: str, value: Any) -> str:
    place, formula = _STEPS[name]
    read = f"const auto others = load<LANES>({name} + {place});" if place else ""
    lane = "const T total = totals[lane]" + ", other = others[lane]" * bool(place)
    return f"{{ {read} EACH_LANE {{ {lane}; totals[lane] = {formula.format(value)}; }} }}\n"
