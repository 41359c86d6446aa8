"""Patterns for `@rule`, written like the code that builds the graph.

`pat.MatMul(a, b, transpose_a=False, bind="matmul")` exists for every op type; see `op`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

from graphrt.errors import InvalidArgumentError, suggest
from graphrt.ir import registry
from graphrt.ir.graph import Tensor
from graphrt.ir.values import Array
from graphrt.optimizers.patterns import (
    Anything,
    Apply,
    Constant,
    Either,
    OpTypes,
    Pattern,
    TraitTest,
)

__all__ = ["any", "const", "either", "op"]


def any(name: str | None = None, *, where: Callable[[Tensor], Any] | None = None) -> Pattern:
    """Any tensor that passes `where`. A name that is used twice means the same tensor."""
    return Anything(name, where)


def const(
    name: str | None = None, *, value: Any = None, where: Callable[[Array], Any] | None = None
) -> Pattern:
    """A tensor of known value, which the rule gets as an array.

    `value` is an array that it equals, or a number that it is full of, whatever its shape.
    """
    if not isinstance(name, str | None):
        raise InvalidArgumentError(
            f"pat.const takes a name, but got {name!r}.", f"write pat.const(value={name!r})."
        )
    return Constant(name, value, where)


def either(*options: Pattern) -> Pattern:
    """The first of `options` that works. Names that it does not bind are None."""
    return Either([_as_pattern(option) for option in options])


def op(
    types: str | Iterable[str] | TraitTest, /, *inputs: Any, bind: str | None = None, **attrs: Any
) -> Apply:
    """A node of one of `types`, which the rule gets under the name `bind`.

    In place of types, a test of an op's traits stands for all that pass it.
    An input is a pattern, or a number for a scalar constant; a last `...` allows more inputs.
    Those of a commutative op match in either order. An attribute is a value or a test.
    """
    has_more = bool(inputs) and inputs[-1] is ...
    patterns = [_as_pattern(given) for given in (inputs[:-1] if has_more else inputs)]
    if callable(types):
        types = OpTypes(tests=[types])
    elif not isinstance(types, OpTypes):
        types = OpTypes([types] if isinstance(types, str) else types)
    return Apply(types, patterns, has_more, attrs, bind)


def _as_pattern(given: Any) -> Pattern:
    if isinstance(given, Pattern):
        return given
    if isinstance(given, int | float):
        return Constant(None, given, lambda value: value.ndim == 0)
    raise InvalidArgumentError(
        f"{given!r} is not a pattern.", "use pat.any(name), pat.const(name) or pat.<OpType>(...)."
    )


def _checked_op(op_type: str, /, *inputs: Any, bind: str | None = None, **attrs: Any) -> Apply:
    definition = registry.op_def(op_type)
    for name in definition.unknown_attrs(attrs):
        raise definition.no_such_attr(name)
    is_fixed = all(not arg.is_list for arg in definition.inputs) and ... not in inputs
    if is_fixed and len(inputs) != len(definition.inputs):
        error = definition.wrong_input_count(len(definition.inputs), len(inputs))
        raise InvalidArgumentError(f"pat.{op_type}: {error.cause}", error.fix)
    return op(op_type, *inputs, bind=bind, **attrs)


def __getattr__(op_type: str) -> Callable[..., Apply]:
    if op_type[:1].isupper() and registry.find(op_type):
        return functools.partial(_checked_op, op_type)
    hint = suggest(op_type, registry.op_types(), "") if op_type[:1].isupper() else ""
    raise AttributeError(f"pat has no op type {op_type!r}{'; ' if hint else ''}{hint}")
