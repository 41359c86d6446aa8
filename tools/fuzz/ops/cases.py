"""Draws one node that its shape rule accepts, an input at a time, from the op's signature."""

from __future__ import annotations

import random
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from graphrt.errors import Error
from graphrt.ir import dtypes
from graphrt.ir.declare import instantiate
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.opdef import ArgDef, OpDef
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from tools.fuzz.ops.themes import Theme

_ATTEMPTS = 12
# By a word in an op's name, what its handles stand for. All others are variables or lists.
_HANDLE_KINDS = {
    "Table": "table",
    "TensorList": "list",
    "TensorArray": "array",
    "Stack": "stack",
    "Optional": "optional",
    "Dataset": "dataset",
    "Ragged": "ragged",
}
_ELEMENT_ATTRS = ("element_dtype", "elem_type", "dtype", "T", "Tvalues", "Tout", "Tval")
_KEY_ATTRS = ("Tin", "Tkey", "Tkeys")


class Input(NamedTuple):
    """A tensor; or with a `kind`, a handle to a variable, list, table ... that holds `value`."""

    arg: ArgDef
    value: Array
    kind: str = ""


@dataclass
class Case:
    definition: OpDef
    attrs: dict[str, Any]
    inputs: list[Input]
    spoilt: list[str] = field(default_factory=list)  # the kinds of harm that were done to it

    @property
    def key_dtype(self) -> DType:
        """That of a table's keys."""
        return _first_dtype(self.attrs, _KEY_ATTRS, dtypes.int64)

    def __str__(self) -> str:
        inputs = (
            f"{arg.name}={kind} {value.dtype}{list(value.shape)} {value.ravel()[:12].tolist()}"
            for arg, value, kind in self.inputs
        )
        return f"{self.definition.name} {self.attrs}\n  " + "\n  ".join(inputs)


def draw_case(definition: OpDef, rng: random.Random) -> Case:
    """The first attempt that is accepted, or else the last one."""
    for _ in range(2 if definition.traits.decompose else _ATTEMPTS):  # each builds many bodies
        theme = Theme(
            rng, rng.choice([0, 1, 1, 2, 2, 2, 3, 4, 4, 5] + [5] * 9 * ("3D" in definition.name))
        )
        case, is_accepted = _attempt(definition, theme)
        if is_accepted:
            break
    return case


def _attempt(definition: OpDef, theme: Theme) -> tuple[Case, bool]:
    for _ in range(_ATTEMPTS):
        attrs = _draw_attrs(definition, theme)
        flat = definition.flat_inputs(attrs)
        knowns = [Known(dtype) for _, dtype in flat]
        if is_accepted := _accepts(definition, attrs, knowns):
            break
    case = Case(definition, attrs, [])
    for position, (arg, dtype) in enumerate(flat):
        kind = _kind(definition, arg, dtype)
        if kind and (dtype.is_handle or kind == "table"):
            dtype = _first_dtype(attrs, _ELEMENT_ATTRS, dtypes.int64)
        for dims in theme.shapes(arg.name, [given.value.shape for given in case.inputs]):
            value = theme.array(
                arg.name, dtype, theme.dims if kind and theme.rng.random() < 0.8 else dims
            )
            knowns[position] = _known(value, flat[position][1], kind)
            if not is_accepted or _accepts(definition, attrs, knowns):
                break
        else:
            is_accepted = False
        case.inputs.append(Input(arg, value, kind))
    return case, is_accepted


def _draw_attrs(definition: OpDef, theme: Theme) -> dict[str, Any]:
    attrs = {name: theme.attr(attr) for name, attr in definition.attrs.items()}
    for arg in (*definition.inputs, *definition.outputs):
        if arg.number_attr and (attrs[arg.number_attr] < 0 or theme.rng.random() < 0.7):
            attrs[arg.number_attr] = max(
                theme.count, definition.attrs[arg.number_attr].minimum or 0
            )
    if "value" in attrs and theme.rng.random() < 0.9:
        attrs["dtype"] = dtypes.as_dtype(attrs["value"].dtype)
    if isinstance(attrs.get("Tout"), list):
        attrs["Tout"] = attrs["Tin"]  # the functions give their arguments back
    return attrs


def _kind(definition: OpDef, arg: ArgDef, dtype: DType) -> str:
    if not (arg.is_ref or dtype.is_handle):
        return ""
    named = (kind for word, kind in _HANDLE_KINDS.items() if word in definition.name)
    return next(named, "list" if dtype is dtypes.variant else "variable")


def _first_dtype(attrs: dict[str, Any], names: tuple[str, ...], otherwise: DType) -> DType:
    found = (attrs.get(name) for name in names)
    return next((d for d in found if isinstance(d, DType) and not d.is_handle), otherwise)


def _known(value: Array, dtype: DType, kind: str) -> Known:
    if not kind:
        return Known.of(value)
    held = Known(dtypes.as_dtype(value.dtype), Shape(value.shape))
    if kind != "variable":
        return Known(dtype)
    return Known(dtype, Shape(()), item=held) if dtype.is_handle else held


def _accepts(definition: OpDef, attrs: dict[str, Any], knowns: list[Known]) -> bool:
    """Any other exception is a finding: rules must bear with inputs that are partly unknown."""
    rule = instantiate(definition, attrs, "probe", {}).shape
    try:
        if rule and not any("func" in attr.type for attr in definition.attrs.values()):
            rule(*definition.group_inputs(attrs, knowns))
    except Error:
        return False
    return True
