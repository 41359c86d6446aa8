"""How an op type is declared: a class with its attributes, shape rule, reference and gradient."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeVar

from graphrt.errors import InvalidArgumentError
from graphrt.ir import registry
from graphrt.ir.attrs import convert_attr
from graphrt.ir.dtypes import as_dtype
from graphrt.ir.formulas import EVALUATING
from graphrt.ir.known import Known
from graphrt.ir.opdef import ArgDef, AttrDef, Op, OpDef
from graphrt.ir.shape import SCALAR, Shape
from graphrt.ir.traits import Traits
from graphrt.records import NamedTuple

ArrayModule = Any  # NumPy, or a module like it
OpClass = TypeVar("OpClass", bound=type)


class _FromFormula(Op):
    widen_half: ClassVar[bool] = True

    def shape(self, *inputs: Known | list[Known]) -> Shape:
        flat = (known for each in inputs for known in (each if isinstance(each, list) else [each]))
        return functools.reduce(Shape.broadcast, (known.shape for known in flat), SCALAR)

    def evaluate(self, xp: ArrayModule, *inputs: Any) -> Any:
        flat = (array for each in inputs for array in (each if isinstance(each, list) else [each]))
        result = self.formula(EVALUATING, *inputs)  # type: ignore[misc]
        return xp.broadcast_arrays(result, *flat)[0]


class _Constraint(NamedTuple):
    default: Any = None
    allowed: tuple[Any, ...] = ()
    minimum: int | None = None
    name: str | None = None


def one_of(*choices: Any, default: Any = None) -> Any:
    """An attribute limited to `choices`: values, or groups such as `dtypes.FLOAT`."""
    flat = [c for choice in choices for c in (choice if isinstance(choice, tuple) else [choice])]
    return _Constraint(default, tuple(dict.fromkeys(flat)))


def at_least(minimum: int, *, default: Any = None) -> Any:
    """An int attribute with a least value, or a list with a least length."""
    return _Constraint(default, minimum=minimum)


def named(name: str, *, default: Any = None) -> Any:
    """An attribute whose real name, such as "shape", cannot be that of its field."""
    return _Constraint(default, name=name)


_KIND_OF_ANNOTATION = {
    "int": "int",
    "float": "float",
    "bool": "bool",
    "str": "string",
    "DType": "type",
    "Shape": "shape",
    "Array": "tensor",
    "ndarray": "tensor",
    "FuncRef": "func",
    "Function": "func",
}
_FIELDS = "_attr_fields"


def op(
    name: str,
    inputs: str = "",
    outputs: str = "",
    *,
    stateful: bool = False,
    commutative: bool = False,
) -> Callable[[OpClass], OpClass]:
    """Declare the op type `name`. The class's annotated fields, bases' first, are its attributes.

    Arguments read "x: T, axis: int32, values: N * T, ref: Ref(T)". One whose type is an
    attribute of type `list[DType]` is a list.
    """

    def declare(cls: OpClass) -> OpClass:
        flags = {"stateful": stateful, "commutative": commutative}
        op_on_demand(name, inputs, outputs, lambda: cls, cls.__module__, **flags)
        return cls

    return declare


def op_on_demand(
    name: str,
    inputs: str,
    outputs: str,
    make_class: Callable[[], type],
    module: str,
    *,
    stateful: bool = False,
    commutative: bool = False,
) -> None:
    """`op`, for a class of `module` that is made only if the op is used."""

    def define() -> OpDef:
        fields = _attribute_fields(cls := make_class())
        attrs = {attr.name: attr for attr in fields.values()}
        is_formula = callable(getattr(cls, "formula", None)) and not hasattr(cls, "evaluate")
        bases = (cls,) if issubclass(cls, Op) else (cls, _FromFormula if is_formula else Op)
        members = {"__doc__": cls.__doc__, "__module__": cls.__module__}
        renamed = {field: attr.name for field, attr in fields.items() if field != attr.name}
        return OpDef(
            name,
            _parse_arguments(name, inputs, attrs),
            _parse_arguments(name, outputs, attrs),
            list(attrs.values()),
            type(name, bases, {**members, _FIELDS: renamed}),
            is_stateful=stateful,
            is_commutative=commutative,
        )

    registry.register(name, define, is_built_in=module.startswith("graphrt."))


def instantiate(
    definition: OpDef, attrs: Mapping[str, Any], node_name: str, library: Mapping[str, object]
) -> Op:
    declaration = definition.declaration
    instance = declaration.__new__(declaration)
    fields = instance.__dict__
    for name in definition.attrs:
        fields[name] = attrs[name]
    for field, name in getattr(declaration, _FIELDS, {}).items():
        fields[field] = fields.pop(name)
    instance.node_name = node_name
    instance.library = library
    return instance


def _attribute_fields(cls: type) -> dict[str, AttrDef]:
    annotations: dict[str, Any] = {}
    for base in reversed(cls.__mro__[:-1]):
        if base not in (Op, Traits):
            annotations.update(base.__annotations__)
    fields = {}
    for field, annotation in annotations.items():
        text = annotation.__name__ if type(annotation) is type else str(annotation)
        text = re.sub(r"\w+\.", "", text) if "." in text else text
        if "ClassVar" in text:
            continue
        is_list = text.startswith("list[")
        kind = _KIND_OF_ANNOTATION.get(text[5:-1] if is_list else text)
        if kind is None:
            raise InvalidArgumentError(
                f"attribute {field!r} of {cls.__name__} has the type {text}.",
                f"use one of {', '.join(_KIND_OF_ANNOTATION)}, or a list of one.",
            )
        kind = f"list({kind})" if is_list else kind
        given = getattr(cls, field, None)
        rule = given if isinstance(given, _Constraint) else _Constraint(given)
        default = None if rule.default is None else convert_attr(field, kind, rule.default)
        fields[field] = AttrDef(rule.name or field, kind, default, rule.allowed, rule.minimum)
    return fields


def _parse_arguments(op_type: str, text: str, attrs: Mapping[str, AttrDef]) -> list[ArgDef]:
    arguments = []
    for part in text.split(",") if text else ():
        name, _, kind = (piece.strip() for piece in part.partition(":"))
        is_ref = kind.startswith("Ref(")
        kind = kind.removeprefix("Ref(").removesuffix(")")
        number, times, dtype = (piece.strip() for piece in kind.rpartition("*"))
        if not (name.isidentifier() and dtype.isidentifier()) or (times and number not in attrs):
            raise InvalidArgumentError(
                f"the argument {part.strip()!r} of {op_type} cannot be read.",
                'write it as "x: T" or "values: N * T", with N and T among the attributes.',
            )
        if dtype not in attrs:
            arguments.append(ArgDef(name, as_dtype(dtype), number_attr=number, is_ref=is_ref))
        elif attrs[dtype].type == "type":
            arguments.append(ArgDef(name, type_attr=dtype, number_attr=number, is_ref=is_ref))
        else:
            arguments.append(ArgDef(name, type_list_attr=dtype, is_ref=is_ref))
    return arguments
