"""Brings functions from one library into another, where their names may be taken."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from graphrt.ir.attrs import FuncRef
from graphrt.ir.function import Function, unique_function_name
from graphrt.ir.walk import dependency_order


def import_function(library: dict[str, Function], function: Function) -> str:
    """Add copies of `function` and its callees, unless they are there. Gives its name there."""
    present = {found.origin: name for name, found in library.items()}
    names: dict[str, str] = {}
    for original in dependency_order([function], Function.callees):
        if original.origin in present:
            names[original.name] = present[original.origin]
            continue
        name = names[original.name] = unique_function_name(library, original.name)
        # Calls by name are resolved as the body is copied, so it starts in its own library.
        copy = library[name] = original.copy(original.graph.functions, name)
        callers = [op for op in copy.graph if op.functions]
        called_by_name = [op for op in callers if op.type in copy.graph.functions]
        copy.graph.functions = library
        for op in called_by_name:
            op.call_instead(library[names[op.type]])
        for op in callers:
            for attr, value in with_names(op.attrs, names).items():
                op.set_attr(attr, value)
    return names[function.name]


def with_names(attrs: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    """`attrs`, with the functions that they name renamed."""

    def renamed(value: Any) -> Any:
        if type(value) is list:
            return [renamed(item) for item in value]
        return value._replace(name=names[value.name]) if type(value) is FuncRef else value

    return {attr: renamed(value) for attr, value in attrs.items()}
