"""The native kernel for feature crosses."""

from __future__ import annotations

from array import array
from typing import Any

from graphrt.backends.cpu.selection import Native, native
from graphrt.errors import Error
from graphrt.ir.evaluate import apply_shape_rule
from graphrt.ir.graph import Operation

_LAYOUTS = "DSR"


@native("SparseCross", "SparseCrossV2", "SparseCrossHashed", "RaggedCross")
def _cross(op: Operation) -> Native | None:
    from graphrt.kernels.text import strings

    assert op.definition is not None
    try:
        apply_shape_rule(op, [tensor.known for tensor in op.inputs])
    except Error:
        return None
    declared: Any = op.declared
    places = op.definition.group_inputs(op.attrs, list(range(len(op.inputs))))
    settings = [op.inputs[place].known.value for place in places if isinstance(place, int)]
    if not (columns := declared.columns(*places)) or any(value is None for value in settings):
        return None
    how, fields = declared.crossing(*settings), array("q")
    for layout, *inputs in columns:
        fields.append(_LAYOUTS.index(layout))
        fields.extend([*(place or 0 for place in inputs), layout in how.hashed_layouts])
    kernel = strings.Cross(bytes(fields), how.separator, how.hasher, how.modulus, how.seed)
    return Native(kernel, op.inputs[: len(op.inputs) - len(settings)])
