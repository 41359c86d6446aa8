"""An Epilogue as statements on `total`, the sum at place `i` of a dense result."""

from __future__ import annotations

from typing import Any

from graphrt.backends.cuda.device import CupyDevice, Dims
from graphrt.backends.cuda.source import typedefs, widened
from graphrt.backends.interface import Buffer
from graphrt.ir.dtypes import DType
from graphrt.lowering.primitives import Epilogue

# By the Epilogue's fields, in their order.
_STEPS = {
    "bias": "total + T(bias[i % columns])",
    "before": "total + T(before[i])",
    "low": "total <= low ? low : total",
    "high": "total > high ? high : total",
    "slopes": "total < 0 ? total * T(slopes[i % columns]) : total",
    "activation": "{}(total)",
    "after": "total + T(after[i])",
}


class EpilogueKernel:
    def __init__(self, gpu: CupyDevice, epilogue: Epilogue, dtype: DType) -> None:
        self._gpu, self._dtype = gpu, dtype.numpy
        steps: dict[str, Any] = {
            name: value
            for name, value, idle in zip(Epilogue._fields, epilogue, Epilogue(), strict=True)
            if name in _STEPS and value is not None and (idle is None or value != idle)
        }
        self.text = "".join(f"total = {_STEPS[name].format(steps[name])};\n" for name in steps)
        self._body = f"{typedefs(self._dtype)} T total = sums[i];\n{self.text}out[i] = total;"
        self._addends = {name: steps[name] for name in ("before", "after") if name in steps}
        vectors = {name: steps[name] for name in ("bias", "slopes") if name in steps}
        self._vectors = {name: gpu.device_constant(vector) for name, vector in vectors.items()}
        wide = widened(self._dtype).type
        self._fixed: dict[str, Any] = {
            name: wide(steps[name]) for name in ("low", "high") if name in steps
        }
        self._fixed["columns"] = max((vector.size for vector in vectors.values()), default=1)

    def arguments(self, inputs: list[Any], shape: Dims) -> dict[str, Any]:
        """Those that `text` reads, for a result of `shape`."""
        found: dict[str, Any] = {name: vector.buffer() for name, vector in self._vectors.items()}
        for name, position in self._addends.items():
            addend = inputs[position]
            whole = addend if addend.shape == shape else self._gpu.xp.broadcast_to(addend, shape)
            found[name] = self._gpu.dense(whole)
        return found | self._fixed

    def finish(self, sums: Buffer, inputs: list[Any], shape: Dims) -> Buffer:
        """The result, from new `sums` with as many elements, which it may overwrite."""
        sums, is_stored = sums.reshape(shape), sums.dtype == self._dtype
        if is_stored and not self.text:
            return sums
        sums = self._gpu.dense(sums)
        out = sums if is_stored else self._gpu.xp.empty(shape, self._dtype)
        self._gpu.launch(self._body, out.size, sums=sums, out=out, **self.arguments(inputs, shape))
        return out
