"""The kinds of pattern, and how they match. `pat` builds them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from graphrt.ir import dtypes, registry
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.traits import Traits
from graphrt.ir.values import Array
from graphrt.records import NamedTuple

TraitTest = Callable[[type[Traits]], Any]


class OpTypes(dict[str, bool]):
    """A class of ops: `types[op.type]` tells whether it has one of `names` or passes a test.

    A type is tested once, when a node of it is first seen, so no op's module is imported for this.
    """

    def __init__(self, names: Iterable[str] = (), tests: Iterable[TraitTest] = ()) -> None:
        self.names, self.tests = frozenset(names), tuple(tests)
        super().__init__(dict.fromkeys(self.names, True))

    def __missing__(self, op_type: str) -> bool:
        if (definition := registry.declared(op_type)) is None:
            return False
        found = False
        for test in self.tests:
            found = found or bool(test(definition.traits))
        self[op_type] = found
        return found

    def __contains__(self, op_type: Any) -> bool:
        return self[op_type]

    __iter__ = None  # type: ignore[assignment]  # it would give only the types seen so far

    def __bool__(self) -> bool:
        return bool(self.names or self.tests)

    def __str__(self) -> str:
        return " or ".join(sorted(self.names)) or "suitable op"


class Node:
    """A matched node, with its attributes as fields: `matmul.transpose_a`, `matmul.op.inputs`."""

    def __init__(self, op: Operation) -> None:
        self.op = op

    def __getattr__(self, name: str) -> Any:
        return self.op.attr_values[name] if name in self.op.attr_values else getattr(self.op, name)

    def __repr__(self) -> str:
        return repr(self.op)


class Match(NamedTuple):
    """What has been matched so far: the thing behind each name, and the nodes, root first."""

    bound: Mapping[str, tuple[Pattern, Tensor]] = {}
    nodes: tuple[Operation, ...] = ()
    progress: int = 0

    def argument(self, name: str) -> Any:
        """What a rule gets for `name`; None if only another alternative binds it."""
        if name not in self.bound:
            return None
        pattern, tensor = self.bound[name]
        return pattern.argument(tensor)


# Told of each dead end: how far the match had come, and a function that words the reason.
OnMiss = Callable[[int, Callable[[], str]], None]


class Pattern:
    """Describes a tensor, and the nodes that compute it."""

    name: str | None = None

    def matches(self, tensor: Tensor, match: Match, on_miss: OnMiss) -> Iterator[Match]:
        """Each way in which `match` can be extended to `tensor`."""
        raise NotImplementedError

    def parts(self) -> Sequence[Pattern]:
        return ()

    def may_match(self, tensor: Tensor) -> bool:
        """A quick look, which binds no names. False spares the real attempt."""
        return True

    def types(self) -> OpTypes | None:
        """Those of which the tensor's node must have one; None if any will do."""
        return None

    def argument(self, tensor: Tensor) -> Any:
        return tensor

    def names(self) -> set[str]:
        return {self.name} - {None} | {name for part in self.parts() for name in part.names()}  # type: ignore[return-value]

    def _bind(self, tensor: Tensor, match: Match, on_miss: OnMiss) -> Iterator[Match]:
        bound, name = match.bound, self.name
        if name is not None and name in bound:
            earlier = bound[name][1]
            if not self._is_same(earlier, tensor):
                on_miss(
                    match.progress,
                    lambda: f"{name!r} would be both {earlier.name!r} and {tensor.name!r}",
                )
                return
        elif name is not None:
            bound = {**bound, name: (self, tensor)}
        yield Match(bound, match.nodes, match.progress + 1)

    def _is_same(self, earlier: Tensor, tensor: Tensor) -> bool:
        return earlier is tensor


class Anything(Pattern):
    def __init__(self, name: str | None, where: Callable[[Tensor], Any] | None) -> None:
        self.name, self._where = name, where

    def matches(self, tensor: Tensor, match: Match, on_miss: OnMiss) -> Iterator[Match]:
        if self._where is None or self._where(tensor):
            yield from self._bind(tensor, match, on_miss)
        else:
            on_miss(match.progress, lambda: f"{tensor.name!r} fails its where= test")

    def may_match(self, tensor: Tensor) -> bool:
        return self._where is None or bool(self._where(tensor))


class Constant(Pattern):
    def __init__(self, name: str | None, value: Any, where: Callable[[Array], Any] | None) -> None:
        self.name, self._value, self._where = name, value, where

    def matches(self, tensor: Tensor, match: Match, on_miss: OnMiss) -> Iterator[Match]:
        if tensor.known.constant is None:
            on_miss(match.progress, lambda: f"{tensor.name!r} is not a constant")
        elif self._value is not None and not holds(tensor, self._value):
            on_miss(match.progress, lambda: f"{tensor.name!r} is not exactly {self._value!r}")
        elif self._where is not None and not self._where(self.argument(tensor)):
            on_miss(match.progress, lambda: f"{tensor.name!r} fails its where= test")
        else:
            yield from self._bind(tensor, match, on_miss)

    def may_match(self, tensor: Tensor) -> bool:
        return tensor.known.constant is not None

    def argument(self, tensor: Tensor) -> Array:
        return np.asarray(tensor.known.constant)

    def _is_same(self, earlier: Tensor, tensor: Tensor) -> bool:
        return earlier is tensor or (
            earlier.shape == tensor.shape and holds(earlier, self.argument(tensor))
        )


def holds(tensor: Tensor, wanted: Any) -> bool:
    """Whether `tensor` is a constant equal to the array `wanted`, or full of that number.

    A float is first rounded to the tensor's dtype, and -0.0 is not 0.0.
    """
    if tensor.known.constant is None or tensor.dtype.is_handle:
        return False
    wanted = np.asarray(wanted, object if tensor.dtype is dtypes.string else None)
    if wanted.ndim and tensor.shape != wanted.shape:
        return False
    value = np.asarray(tensor.known.constant)
    if tensor.dtype not in dtypes.INEXACT:
        return bool((value == wanted).all())
    with np.errstate(all="ignore"):
        wanted = wanted.astype(value.dtype)
    return bool((value == wanted).all()) and all(
        (np.signbit(part(value)) == np.signbit(part(wanted))).all() for part in (np.real, np.imag)
    )


class Either(Pattern):
    def __init__(self, options: Sequence[Pattern]) -> None:
        self._options = options
        each = [types for option in options if (types := option.types()) is not None]
        names = (name for types in each for name in types.names)
        tests = (test for types in each for test in types.tests)
        self._types = OpTypes(names, tests) if len(each) == len(options) else None

    def matches(self, tensor: Tensor, match: Match, on_miss: OnMiss) -> Iterator[Match]:
        for option in self._options:
            yield from option.matches(tensor, match, on_miss)

    def parts(self) -> Sequence[Pattern]:
        return self._options

    def may_match(self, tensor: Tensor) -> bool:
        for option in self._options:  # noqa: SIM110 (a generator would double the time)
            if option.may_match(tensor):
                return True
        return False

    def types(self) -> OpTypes | None:
        return self._types


class Apply(Pattern):
    """Output 0 of a node; `pattern[n]` is its output n."""

    def __init__(
        self,
        types: OpTypes,
        inputs: Sequence[Pattern],
        has_more_inputs: bool,
        attrs: Mapping[str, Any],
        name: str | None,
        port: int = 0,
    ) -> None:
        self._types, self._inputs, self._has_more_inputs = types, inputs, has_more_inputs
        self._attrs, self.name, self._port = attrs, name, port

    def __getitem__(self, port: int) -> Apply:
        return Apply(self._types, self._inputs, self._has_more_inputs, self._attrs, self.name, port)

    __iter__ = None  # or `in` and unpacking would count ports without end

    def parts(self) -> Sequence[Pattern]:
        return self._inputs

    def may_match(self, tensor: Tensor) -> bool:
        op: Operation = tensor.op
        if not self._types[op.type] or self._mismatch(tensor):
            return False
        inputs = op.inputs
        return self._may_take(inputs) or (_commutes(op) and self._may_take(inputs[::-1]))

    def _may_take(self, tensors: list[Tensor]) -> bool:
        for position, pattern in enumerate(self._inputs):
            if not pattern.may_match(tensors[position]):
                return False
        return True

    def types(self) -> OpTypes:
        return self._types

    def argument(self, tensor: Tensor) -> Node:
        return Node(tensor.op)

    def _is_same(self, earlier: Tensor, tensor: Tensor) -> bool:
        return earlier.op is tensor.op

    def matches(self, tensor: Tensor, match: Match, on_miss: OnMiss) -> Iterator[Match]:
        op = tensor.op
        if not self._types[op.type]:
            on_miss(match.progress, lambda: f"{op.name!r} is a {op.type}, not a {self._types}")
        elif reason := self._mismatch(tensor):
            on_miss(match.progress + 1, reason)
        else:
            entered = Match(match.bound, (*match.nodes, op), match.progress)
            for bound in self._bind(tensor, entered, on_miss):
                yield from self._match_inputs(op.inputs, 0, bound, on_miss)
                if _commutes(op):
                    yield from self._match_inputs(op.inputs[::-1], 0, bound, on_miss)

    def _mismatch(self, tensor: Tensor) -> Callable[[], str] | None:
        op, count = tensor.op, len(self._inputs)
        if tensor.index != self._port:
            return lambda: f"{tensor.name!r} is not output {self._port}"
        if len(op.inputs) < count or (len(op.inputs) > count and not self._has_more_inputs):
            return lambda: f"{op.name!r} has {len(op.inputs)} inputs, not {count}"
        for name, wanted in self._attrs.items():
            actual = op.attr_values.get(name)
            if name not in op.attr_values or not _attr_fits(actual, wanted):
                return lambda: f"{op.name!r} has {name}={actual!r}"
        return None

    def _match_inputs(
        self, tensors: Sequence[Tensor], position: int, match: Match, on_miss: OnMiss
    ) -> Iterator[Match]:
        if position == len(self._inputs):
            yield match
            return
        for extended in self._inputs[position].matches(tensors[position], match, on_miss):
            yield from self._match_inputs(tensors, position + 1, extended, on_miss)


def _attr_fits(actual: Any, wanted: Any) -> bool:
    if callable(wanted):
        return bool(wanted(actual))
    if isinstance(actual, float) and isinstance(wanted, float):
        return actual == float(np.float32(wanted))
    return bool(actual == (list(wanted) if isinstance(wanted, tuple) else wanted))


def is_commutative(op: Operation) -> bool:
    """Whether the node's two inputs can change places."""
    if len(op.inputs) != 2 or op.definition is None:
        return False
    return op.definition.is_commutative or (
        op.type == "Add" and op.inputs[0].dtype is not dtypes.string
    )


def _commutes(op: Operation) -> bool:
    return is_commutative(op) and op.inputs[0] is not op.inputs[1]
