"""An op type: the base of its class, its signature, and the checks of a node against that."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

from graphrt import limits
from graphrt.errors import InvalidArgumentError, suggest
from graphrt.ir import dtypes
from graphrt.ir.attrs import has_kind, stored_type, wrong_kind
from graphrt.ir.dtypes import DType
from graphrt.ir.shape import Shape
from graphrt.ir.traits import Traits, traits_of
from graphrt.records import NamedTuple

T = TypeVar("T")
_PLAIN = frozenset({DType, bool, int, str, Shape})


class Op(Traits):
    """The base of declarations. An instance has one node's attributes as its own.

    Methods get one argument for each declared input (a list where it is one), and return one
    result for each declared output: alone if there is one, else in a tuple. All are optional.

    `shape(*known)`  Shapes, or Knowns to say more. It also runs before each evaluation, with
        everything known, so it is the place for checks of shapes and small values.
    `evaluate(xp, *arrays)`  The result of a pure op. It may be a view, and is cast to the
        declared dtype. Inputs are never written.
    `formula(xp, *elements)`  One element of an elementwise op's result, which back ends compile.
        Without an `evaluate`, it is that too, and shapes broadcast.
    `execute(context, *values)`  In place of `evaluate`, for an op that needs the Session's state.
        It may keep its inputs, and never writes them or what it has returned.
    `gradient(forward, *grads)`  From a `Call` and each output's gradient, each input's gradient or
        None. Write it with `ops.X(...)` and operators, so that it serves graphs and tapes alike.

    Strings are object arrays of bytes. Handles and `Ref` arguments are plain Python objects.
    """

    widen_half: ClassVar[bool] = False  # evaluate float16 and bfloat16 inputs as float32
    takes_handles: ClassVar[bool] = False  # an input of open dtype may be a list, variable ...
    differentiable: ClassVar[bool] = True  # False: to gradients, the outputs are constants
    optional_gradients: ClassVar[bool] = False  # an unused output's gradient is None, not zeros
    passes_gradients: ClassVar[bool] = False  # the same, and IndexedSlices are not made dense

    shape: ClassVar[Callable[..., Any] | None] = None
    evaluate: ClassVar[Callable[..., Any] | None] = None
    execute: ClassVar[Callable[..., Any] | None] = None
    gradient: ClassVar[Callable[..., Any] | None] = None

    node_name: str
    library: Mapping[str, object]  # the functions of its graph
    # In a plan, for an op that runs its functions itself: see ops/control/nested.py.
    programs: Mapping[str, Callable[[tuple[Any, ...]], list[Any]]] = {}


class ArgDef(NamedTuple):
    """An input or output. As in TensorFlow, the fields that do not apply are empty."""

    name: str
    type: DType | None = None
    type_attr: str = ""
    number_attr: str = ""
    type_list_attr: str = ""
    is_ref: bool = False

    @property
    def is_list(self) -> bool:
        return bool(self.number_attr or self.type_list_attr)

    def length(self, attrs: Mapping[str, Any]) -> int:
        """The number of tensors in this argument."""
        if not self.number_attr:
            return len(attrs[self.type_list_attr]) if self.type_list_attr else 1
        count: int = attrs[self.number_attr]
        if count < 0:
            raise InvalidArgumentError(
                f"attribute {self.number_attr!r} is {count}, which is no length of {self.name!r}.",
                "make it 0 or more.",
            )
        if count > limits.current().nodes:
            raise limits.exceeded("nodes", f"attribute {self.number_attr!r} is {count:,}")
        return count

    def dtypes(self, attrs: Mapping[str, Any]) -> list[DType]:
        """The dtype of each tensor of this argument."""
        if self.type_list_attr:
            return list(attrs[self.type_list_attr])
        dtype = self.type or attrs[self.type_attr]
        return [dtype] * self.length(attrs) if self.number_attr else [dtype]


class AttrDef(NamedTuple):
    """An attribute. `default` is None where it is required; `minimum` bounds a list's length."""

    name: str
    type: str
    default: Any = None
    allowed_values: tuple[Any, ...] = ()
    minimum: int | None = None

    def _check(self, value: Any) -> None:
        items = value if isinstance(value, list) else [value]
        for item in items if self.allowed_values else ():
            if item not in self.allowed_values:
                allowed = ", ".join(map(repr, self.allowed_values))
                raise InvalidArgumentError(
                    f"attribute {self.name!r} is {item!r}, which this op does not take.",
                    f"{'cast to' if isinstance(item, DType) else 'use'} one of {allowed}.",
                )
        if self.minimum is not None:
            amount, what = (len(value), "has length") if items is value else (value, "is")
            if amount < self.minimum:
                raise InvalidArgumentError(
                    f"attribute {self.name!r} {what} {amount}.", f"make it {self.minimum} or more."
                )


class OpDef:
    """What `graphrt.op_def` returns: an op type's inputs, outputs and attributes."""

    def __init__(
        self,
        name: str,
        inputs: Sequence[ArgDef],
        outputs: Sequence[ArgDef],
        attrs: Sequence[AttrDef],
        declaration: type[Op],
        *,
        is_stateful: bool = False,
        is_commutative: bool = False,
    ) -> None:
        self.name = name
        self.inputs = tuple(inputs)
        self.outputs = tuple(outputs)
        self.attrs = {attr.name: attr for attr in attrs}
        self.declaration = declaration
        self.is_built_in = declaration.__module__.startswith("graphrt.")
        self.traits = traits_of(name, declaration, self.is_built_in)
        self.is_stateful = is_stateful
        self.is_commutative = is_commutative
        is_single = len(self.outputs) == 1 and not self.outputs[0].is_list
        self.only_output = self.outputs[0] if is_single else None
        self.takes_references = any(arg.is_ref for arg in self.inputs)
        self._constrained_attrs = [
            (a, frozenset(a.allowed_values if a.type == "type" else ()))
            for a in attrs
            if a.allowed_values or a.minimum is not None
        ]
        self._stored_types = [(a.name, stored_type(a.type), a) for a in attrs]
        self._has_list_inputs = any(arg.is_list for arg in self.inputs)
        self._input_types = [(arg.type, arg.type_attr) for arg in self.inputs]
        self._has_function_attrs = any("func" in attr.type for attr in attrs)

    @property
    def summary(self) -> str:
        return (self.declaration.__doc__ or "").strip().partition("\n")[0]

    def inferred_attrs(self) -> set[str]:
        """The attributes that follow from the inputs."""
        names = {n for a in self.inputs for n in (a.type_attr, a.number_attr, a.type_list_attr)}
        return names - {""}

    def group_inputs(self, attrs: Mapping[str, Any], flat: Sequence[T]) -> Sequence[Any]:
        """One entry for each input argument: an item of `flat`, or a list of them."""
        if not self._has_list_inputs:
            return flat
        grouped: list[T | list[T]] = []
        start = 0
        for arg in self.inputs:
            stop = start + arg.length(attrs)
            grouped.append(list(flat[start:stop]) if arg.is_list else flat[start])
            start = stop
        return grouped

    def flat_inputs(self, attrs: Mapping[str, Any]) -> list[tuple[ArgDef, DType]]:
        """The argument and the dtype of each input tensor."""
        if not self._has_list_inputs:
            return [(arg, arg.type or attrs[arg.type_attr]) for arg in self.inputs]
        return [(arg, dtype) for arg in self.inputs for dtype in arg.dtypes(attrs)]

    def complete_attrs(self, attrs: dict[str, Any]) -> None:
        """Add the defaults to `attrs`, and check that each attribute is there and of its kind."""
        for name, usual, attr in self._stored_types:
            if name in attrs:
                if type(attrs[name]) is not usual and not has_kind(attr.type, attrs[name]):
                    raise wrong_kind(name, attr.type, attrs[name])
            elif attr.default is None:
                raise InvalidArgumentError(
                    f"attribute {name!r} is not set.", f"set it to a value of type {attr.type}."
                )
            else:
                attrs[name] = list(attr.default) if type(attr.default) is list else attr.default

    def may_call(self, attrs: dict[str, Any]) -> bool:
        """False if it is sure that the complete `attrs` name no function."""
        return self._has_function_attrs or len(attrs) > len(self.attrs)

    def key_of(self, attrs: Mapping[str, Any]) -> tuple[Any, ...] | None:
        """Equal for nodes whose attributes are. None if one is an array or a function."""
        key: list[Any] = [self]
        for name in self.attrs:
            value = attrs[name]
            if type(value) is list:
                value = tuple(value)
                if value and type(value[0]) not in _PLAIN:
                    return None
            elif type(value) is float:
                value = value.hex()  # which tells -0.0 from 0.0
            elif type(value) not in _PLAIN:
                return None
            key.append(value)
        return tuple(key)

    def unknown_attrs(self, attrs: Mapping[str, Any]) -> list[str]:
        """Those that are neither declared nor, by a leading underscore, mere annotations."""
        return [name for name in attrs if name not in self.attrs and not name.startswith("_")]

    def _check(self, attrs: Mapping[str, Any], input_dtypes: list[DType]) -> None:
        """Check the values of complete `attrs`, and the number and dtypes of the inputs."""
        for name in self.unknown_attrs(attrs):
            raise self.no_such_attr(name)
        for attr, allowed_dtypes in self._constrained_attrs:
            value = attrs[attr.name]
            if type(value) is not DType or value not in allowed_dtypes:
                attr._check(value)
        count = len(self.inputs)
        if self._has_list_inputs:
            count = sum([arg.length(attrs) for arg in self.inputs])
        if count != len(input_dtypes):
            raise self.wrong_input_count(count, len(input_dtypes))
        if self._has_list_inputs:
            wanted = [dtype for _, dtype in self.flat_inputs(attrs)]
        else:
            wanted = [dtype or attrs[name] for dtype, name in self._input_types]
        for position in range(count):
            given = input_dtypes[position]
            if given is not wanted[position] and given is not dtypes.unknown:
                arg, dtype = self.flat_inputs(attrs)[position]
                raise InvalidArgumentError(
                    f"input {arg.name!r} is {given}, but must be {dtype}.",
                    _fix_for_dtype(given, dtype),
                )

    def no_such_attr(self, name: Any) -> InvalidArgumentError:
        listed = f"its attributes are: {', '.join(self.attrs) or 'none'}."
        return InvalidArgumentError(
            f"this op has no attribute {name!r}.", suggest(name, self.attrs, listed)
        )

    def wrong_input_count(self, expected: int, given: int) -> InvalidArgumentError:
        names = ", ".join(arg.name + " (a list)" * arg.is_list for arg in self.inputs)
        return InvalidArgumentError(
            f"it takes {expected} input{'s' * (expected != 1)}, but has {given}.",
            f"give it these, in order: {names}." if names else "give it no inputs.",
        )

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(a.name for a in args) for args in (self.inputs, self.outputs))
        return f"<OpDef {self.name}({inputs}) -> ({outputs})>"


def _fix_for_dtype(given: DType, wanted: DType) -> str:
    if wanted is dtypes.resource:
        return "give it the variable or table itself, in a loop or branch too."
    if given is dtypes.resource:
        return "read the variable first, with ops.ReadVariableOp."
    if not (given.itemsize and wanted.itemsize):
        return f"give it a {wanted} tensor."
    return f"convert it with ops.Cast(..., DstT=graphrt.{wanted})."
