"""A `tf.function` that was saved with a model, called as it was in Python."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from graphrt import forking
from graphrt.errors import Error, InvalidArgumentError
from graphrt.formats.saved_model import objects
from graphrt.formats.saved_model.structures import PLAIN, RAGGED, Spec
from graphrt.formats.saved_model.traces import Trace, traces_of
from graphrt.ir import nest
from graphrt.ir.conversion import to_array
from graphrt.ir.operators import TensorOperators
from graphrt.runtime.composites import RaggedValue, SparseValue, split
from graphrt.runtime.signatures import Signature

_adding = forking.lock()  # of nodes, to a model's graph


class SavedFunction:
    """Runs the trace that fits its arguments. Results are a signature's, nested as they were."""

    def __init__(
        self, name: str, saved: objects.SavedFunction, open_trace: Callable[[str, Trace], Any]
    ) -> None:
        """`open_trace` gives the signature that runs one, for a function of that name."""
        self.name, self._saved, self._open = name, saved, open_trace
        self._signatures: dict[Trace, Signature] = {}

    @functools.cached_property
    def _traced(self) -> tuple[inspect.Signature, list[Trace]]:
        return traces_of(self._saved)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        parameters, traces = self._traced
        try:
            given = parameters.bind(*args, **kwargs)
        except TypeError as fault:
            raise self._misfit(str(fault)) from None
        given.apply_defaults()
        # A trace made for this very Python value goes before one that takes it as a tensor.
        for trace in sorted(traces, key=lambda trace: len(trace.specs)):
            found: dict[int, Any] = {}
            if all(_fits(v, given.arguments.get(k), found) for k, v in trace.arguments.items()):
                return self._run(trace, [found[id(spec)] for spec in trace.specs])
        raise self._misfit("none of its traces takes these arguments")

    def _run(self, trace: Trace, values: list[Any]) -> Any:
        with _adding:
            if trace not in self._signatures:
                self._signatures[trace] = self._open(self.name, trace)
        signature = self._signatures[trace]
        feeds: dict[str, Any] = {}
        keys = iter(signature.inputs)
        for spec, value in zip(trace.specs, values, strict=True):
            own = [next(keys) for _ in spec.parts]
            tensors = [signature.inputs[key] for key in own]
            parts = [value] if spec.kind == PLAIN else split(own[0], value, tensors)
            feeds |= zip(own, parts, strict=True)
        arrays = iter(signature(**feeds).values())
        leaves = [_joined(leaf, arrays) for leaf in nest.flatten(trace.results)]
        return nest.pack(trace.results, leaves)

    def _misfit(self, cause: str) -> InvalidArgumentError:
        forms = [
            f"{self.name}({', '.join(f'{k}={v!r}' for k, v in trace.arguments.items())})"
            for trace in self._traced[1]
        ]
        return InvalidArgumentError(
            f"function {self.name!r} cannot be called so: {cause}.",
            "call it in one of those ways, or trace it for yours before saving.",
            [repr(form)[1:-1] for form in forms],
        )

    def __repr__(self) -> str:
        return f"<SavedFunction {self.name!r}>"


def _fits(wanted: Any, value: Any, found: dict[int, Any]) -> bool:
    """Notes in `found` the value for each spec."""
    if isinstance(wanted, Spec):
        found[id(wanted)] = value
        return value is not None and (wanted.kind != PLAIN or _is_like(wanted, value))
    if isinstance(wanted, dict):
        is_alike = isinstance(value, Mapping) and value.keys() == wanted.keys()
        return is_alike and all(_fits(item, value[key], found) for key, item in wanted.items())
    if isinstance(wanted, list | tuple):
        is_alike = isinstance(value, list | tuple) and len(value) == len(wanted)
        return is_alike and all(_fits(*pair, found) for pair in zip(wanted, value, strict=True))
    return type(value) is type(wanted) and np.array_equal(value, wanted)


def _is_like(spec: Spec, value: Any) -> bool:
    """Floats of any width will do for floats, and integers for those and for integers."""
    if isinstance(value, TensorOperators) and value.dtype is spec.dtype:
        return spec.shape.is_compatible_with(value.shape)
    try:
        array = to_array(value, spec.dtype)
    except Error:
        return False
    return spec.shape.is_compatible_with(array.shape)


def _joined(leaf: Any, arrays: Iterator[Any]) -> Any:
    if not isinstance(leaf, Spec):
        return leaf
    first, *others = (next(arrays) for _ in leaf.parts)
    if leaf.kind == PLAIN:
        return first
    return RaggedValue(first, tuple(others)) if leaf.kind == RAGGED else SparseValue(first, *others)
