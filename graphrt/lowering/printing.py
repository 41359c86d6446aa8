"""A primitive as lines of text, which are equal for equal primitives but for constants' values."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from graphrt.ir.scalars import Term
from graphrt.ir.values import LazyArray
from graphrt.ir.walk import dependency_order
from graphrt.lowering.primitives import Chain, Contract, Map, Primitive, Reduce, Resample, View


def lines_of(primitive: Primitive) -> list[str]:
    if isinstance(primitive, Map):
        return ["Map", *(f"  {line}" for line in _statements(primitive))]
    if isinstance(primitive, Reduce) and primitive.source:
        head = _text(primitive._replace(source=None))
        return [head, *(f"  {line}" for line in _statements(primitive.source))]
    if isinstance(primitive, Resample):
        stages = (("before", primitive.before), ("after", primitive.after))
        lines = [_text(primitive._replace(view=None, before=None, after=None))]
        lines += [f"  read input0[{_ranges(primitive.view)}]"] if primitive.view else []
        return lines + [f"  {name}: {line}" for name, m in stages if m for line in _statements(m)]
    if isinstance(primitive, Chain):
        return ["Chain", *(f"  {_text(stage)}" for stage in primitive.stages)]
    if isinstance(primitive, Contract):
        (a, b), result = primitive.equation
        left, right, out = ("".join(map(str, labels)) for labels in (a, b, result))
        return [_text(primitive._replace(equation=f"{left},{right}->{out}"))]  # type: ignore[arg-type]
    return [_text(primitive)]


def _text(value: Any) -> str:
    """Fields that have their defaults are left out."""
    if isinstance(value, np.ndarray | LazyArray):
        return f"{value.dtype}{list(value.shape)}"
    if not isinstance(value, tuple):
        return str(value)
    if not hasattr(value, "_fields"):
        return f"({', '.join(map(_text, value))})"
    defaults = {name: _text(default) for name, default in value._field_defaults.items()}  # type: ignore[attr-defined]
    fields = zip(value._fields, map(_text, value), strict=True)
    shown = (f"{name}={text}" for name, text in fields if text != defaults.get(name))
    return f"{type(value).__name__}({', '.join(shown)})"


def _statements(group: Map) -> Iterator[str]:
    names: dict[Term, str] = {}
    count = 0
    for term in dependency_order(group.results, lambda term: term.args):
        if term.name == "constant":
            names[term] = str(term.payload)
        elif term.name == "operand":
            source, _, view = group.operands[term.payload]
            name = f"input{source}" if isinstance(source, int) else _text(source)
            names[term] = name if view is None else f"{name}[{_ranges(view)}]"
        else:
            names[term], count = f"t{count}", count + 1
            arguments = ", ".join(names[arg] for arg in term.args)
            yield f"{names[term]}: {term.dtype} = {term.name}({arguments})"
    yield f"return {', '.join(names[term] for term in group.results)}"


def _ranges(view: View) -> str:
    """As slices of the source's axes, which reach past its ends where it is padded or rolled."""
    ranges = [str(start) for start in view.origin]
    for source, size, step, *_ in view.axes:
        if source >= 0:
            start = view.origin[source]
            stop = "" if size is None else start + size * step
            ranges[source] = f"{start or ''}:{stop}" + f":{step}" * (step != 1)
    return ", ".join(ranges)
