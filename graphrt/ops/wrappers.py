"""Makes the Python function for an op type, with a signature that `help` and editors can show."""

from __future__ import annotations

import keyword
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from graphrt.errors import InvalidArgumentError, suggest
from graphrt.ir import dispatch, registry
from graphrt.ir.opdef import AttrDef, OpDef

if TYPE_CHECKING:
    import inspect


# Where tf.raw_ops calls a parameter otherwise than the op's signature does.
_SPELT_AXIS = ("reduction_indices", "split_dim", "squeeze_dims")
_RENAMED = {
    ("ExpandDims", "dim"): "axis",
    ("Select", "t"): "x",
    ("Select", "e"): "y",
    ("Where", "input"): "condition",
}
_NO_ATTRS: dict[str, Any] = {}
# Where among a call's arguments its inputs, its attributes and the node's name are.
_Positions = tuple[list[int], list[tuple[str, int]], int]


def no_such_op(op_type: str) -> str:
    hint = suggest(op_type, registry.op_types(), "")
    return f"graphrt.ops has no op {op_type!r}{'; ' if hint else ''}{hint}"


def parameter_name(definition: OpDef, name: str) -> str:
    if keyword.iskeyword(name) or name == "name":
        return f"{name}_"
    if name in _SPELT_AXIS and definition.name != "ReduceJoin":
        return "axis"
    return _RENAMED.get((definition.name, name), name)


def settable_attrs(definition: OpDef) -> list[AttrDef]:
    """The attributes that are parameters of the op's function, required ones first."""
    inferred = definition.inferred_attrs()
    attrs = [attr for attr in definition.attrs.values() if attr.name not in inferred]
    return sorted(attrs, key=lambda attr: attr.default is not None)


def _signature(definition: OpDef) -> inspect.Signature:
    from inspect import Parameter, Signature

    defaults = {arg.name: Parameter.empty for arg in definition.inputs}
    for attr in settable_attrs(definition):
        defaults[attr.name] = Parameter.empty if attr.default is None else attr.default
    kind = Parameter.POSITIONAL_OR_KEYWORD
    parameters = [
        Parameter(parameter_name(definition, n), kind, default=d) for n, d in defaults.items()
    ]
    return Signature([*parameters, Parameter("name", kind, default=None)])


def op_function(definition: OpDef) -> Callable[..., Any]:
    signature = _signature(definition)
    input_names = [parameter_name(definition, arg.name) for arg in definition.inputs]
    attr_names = {parameter_name(definition, name): name for name in definition.attrs}
    own_names = (*(arg.name for arg in definition.inputs), *definition.attrs)
    spellings = {name: parameter_name(definition, name) for name in own_names if name != "name"}
    forms: dict[tuple[Any, ...], _Positions] = {}

    def function(*args: Any, **kwargs: Any) -> Any:
        if len(args) == len(input_names) and not kwargs:
            return dispatch.target(definition.name, args, _NO_ATTRS, None)
        # Binding is slow, so it is done once for each way of calling, on the arguments' positions.
        form: tuple[Any, ...] = (len(args), *kwargs)
        inputs_at, attrs_at, name_at = forms.get(form) or forms.setdefault(form, bind(*form))
        given = (*args, *kwargs.values(), None)
        inputs, attrs = [given[i] for i in inputs_at], {name: given[i] for name, i in attrs_at}
        return dispatch.target(definition.name, inputs, attrs, given[name_at])

    def bind(count: int, *keywords: str) -> _Positions:
        kwargs = {spellings.get(name, name): i for i, name in enumerate(keywords, count)}
        try:
            given = signature.bind(*range(count), **kwargs).arguments
        except TypeError as error:
            usage = f"call it as ops.{definition.name}{signature}."
            unknown = [name for name in kwargs if name not in signature.parameters]
            fix = suggest(unknown[0], signature.parameters, usage) if unknown else usage
            raise InvalidArgumentError(f"ops.{definition.name}: {error}.", fix) from None
        inputs = [given.pop(name) for name in input_names]
        name = given.pop("name", -1)
        return inputs, [(attr_names[parameter], i) for parameter, i in given.items()], name

    function.__name__ = function.__qualname__ = definition.name
    function.__module__ = "graphrt.ops"
    function.__doc__ = definition.declaration.__doc__
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function
