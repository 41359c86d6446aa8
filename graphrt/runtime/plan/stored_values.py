"""Reads the arrays, attributes and primitives of a stored plan. Call it in a `decoding` block."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from graphrt.formats.compiled import arrays
from graphrt.formats.compiled.container import CompiledFile, decoding
from graphrt.ir import dtypes
from graphrt.ir.scalars import Term
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array, LazyArray, resident
from graphrt.lowering import primitives


def record_type(name: str) -> Any:
    if name == "Axis":
        from graphrt.ir.window_axes import Axis

        return Axis
    if name == "Equation":
        from graphrt.ir.equations import Equation

        return Equation
    found = getattr(primitives, name)
    if not issubclass(found, tuple):
        raise KeyError(name)
    return found


class Values:
    """Those of one section, which lists its arrays and terms, and names them by their numbers."""

    def __init__(self, file: CompiledFile, data: Mapping[str, Any]) -> None:
        self.arrays = [_array(file, entry) for entry in data["arrays"]]
        self._terms: list[Term] = []
        for name, dtype, args, payload in data["terms"]:
            value = self.part(payload)
            self._terms.append(
                Term(
                    name,
                    dtypes.from_number(dtype),
                    *(self._terms[arg] for arg in args),
                    payload=value[()] if name == "constant" else value,
                )
            )

    def attr(self, value: Any) -> Any:
        """One of those of ir/attrs.py, but for a function's name."""
        match value:
            case ["list", *items] if not any(type(i) is list and i[0] == "list" for i in items):
                return list(map(self.attr, items))
            case ["dtype", int(number)]:
                return dtypes.from_number(number)
            case ["shape", dims]:
                return read_shape(dims)
            case ["array", number]:
                return self.arrays[number]
            case bool() | int() | float() | str() if _fit_in_int64([value]):
                return value
        raise ValueError(value)

    def part(self, value: Any, field: str = "") -> Any:
        """Of a primitive."""
        if type(value) is not list:
            return value
        tag, *items = value
        match tag:
            case "tuple":
                return tuple(map(self.part, items))
            case "set":
                return frozenset(map(self.part, items))
            case "term":
                return self._terms[items[0]]
            case "bytes":
                return bytes.fromhex(items[0])
            case "array":
                array = self.arrays[items[0]]
                return array if field == "weights" else resident(array)
            case "dtype" | "shape":
                return self.attr(value)
        kind = record_type(tag)
        if len(items) != len(kind._fields):
            raise ValueError(tag)
        return tuple.__new__(kind, map(self.part, items, kind._fields))


def read_shape(dims: Any) -> Shape:
    if not _fit_in_int64(dims or ()):
        raise ValueError(dims)
    return Shape(dims)


def _fit_in_int64(values: Iterable[Any]) -> bool:
    return all(-(2**63) <= value < 2**63 for value in values if type(value) is int)


def _array(file: CompiledFile, entry: dict[str, Any]) -> Array | LazyArray:
    if "section" in entry:
        return arrays.read_array(file, entry)
    dtype, shape = arrays.type_of(entry)
    if "bytes" not in entry:
        return LazyArray(dtype.numpy, shape, functools.partial(_derived, file, entry))
    data = np.frombuffer(bytes.fromhex(entry["bytes"]), np.uint8)
    if entry["repeats"]:
        return np.broadcast_to(arrays.from_content(data, dtype, ()), shape)
    array = arrays.from_content(data, dtype, shape)
    array.flags.writeable = False
    return array


def _derived(file: CompiledFile, entry: dict[str, Any]) -> Array:
    """Scaled or dequantized weights, which the file holds only as they were before that."""
    with decoding("a plan"), np.errstate(all="ignore"):
        dtype, shape = arrays.type_of(entry)
        if "scaled" in entry:
            weights, factors = (_array(file, entry[key]) for key in ("scaled", "by"))
            found = np.multiply(weights, factors, out=np.empty(shape, dtype.numpy))
        else:
            from graphrt.runtime.plan.stored_nodes import computed, read_body

            found = computed(*read_body(Values(file, entry), *entry["body"]).outputs)
        if (dtypes.as_dtype(found.dtype), found.shape) != (dtype, shape) or not dtype.itemsize:
            raise ValueError(shape)
        return found
