"""Rules: a pattern and a function that builds the replacement. The engine does the rest."""

from __future__ import annotations

import reprlib
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from graphrt.errors import Error, InvalidArgumentError
from graphrt.ir import deadline, registry
from graphrt.ir.conversion import to_array
from graphrt.ir.evaluate import apply_shape_rule
from graphrt.ir.graph import Operation, Tensor, Text
from graphrt.ir.values import LazyArray, frozen
from graphrt.optimizers.anchors import is_movable
from graphrt.optimizers.base_pass import Pass
from graphrt.optimizers.item import Item
from graphrt.optimizers.patterns import Match, Node, OpTypes, Pattern
from graphrt.optimizers.run_state import ObserverStop
from graphrt.records import NamedTuple

_REWRITES_ALLOWED = 1000
_REWRITES_ALLOWED_PER_NODE = 20
_WHOLE_PATTERN = 1 << 20  # the progress of a miss in which all of the pattern matched


class Miss(NamedTuple):
    """Why a rule left a node alone. Of two misses, the one with more `progress` was nearer."""

    node: str
    reason: str
    progress: int


class Declined(Exception):
    """A rule's refusal. Raising it takes back the nodes that the rule has built."""


def decline(reason: Text) -> Declined:
    """What a rule returns to leave a match alone. The report shows `reason`."""
    return Declined(reason)


class _RulesByType(dict[str, list["Rule"]]):
    """The rules that may match at a node of each type, found when the first such node is seen."""

    def __init__(self, rules: list[Rule]) -> None:
        self._rules = rules

    def __missing__(self, op_type: str) -> list[Rule]:
        found = [
            rule
            for rule in self._rules
            if op_type in (types := rule._root_types).names or (types.tests and types[op_type])
        ]
        if registry.declared(op_type):  # there is no end to the names of functions
            self[op_type] = found
        return found


class _Worklist:
    """Nodes that have rules and are yet to be looked at, each listed once."""

    def __init__(self, by_type: _RulesByType) -> None:
        self._by_type = by_type
        self._ops: OrderedDict[Operation, None] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._ops)

    def add(self, ops: Iterable[Operation], *, first: bool = False) -> None:
        op: Operation
        for op in ops:
            if self._by_type[op.type]:
                self._ops[op] = None
                if first:
                    self._ops.move_to_end(op, last=False)

    def pop(self) -> Operation:
        return self._ops.popitem(last=False)[0]


class Rules(Pass):
    """Applies `rules` in one walk, until none matches. At each node they are tried in order."""

    counts_own_rewrites = True

    def __init__(self, name: str, rules: Iterable[Rule]) -> None:
        self.name = name
        self.rules = list(rules)
        self.portable = all(rule.portable for rule in self.rules)
        self.exact = all(rule.exact for rule in self.rules)
        self._by_type = _RulesByType(self.rules)

    @property
    def _is_built_in(self) -> bool:
        return all(str(rule.function.__module__).startswith("graphrt.") for rule in self.rules)

    def names(self) -> list[str]:
        return [self.name, *(rule.name for rule in self.rules)]

    def without(self, *names: str) -> Pass:
        return Rules(self.name, [r for r in self.rules if r.name not in names]) if names else self

    def run(self, item: Item) -> bool:
        graph, by_type, state = item.graph, self._by_type, item._run
        queue = _Worklist(by_type)
        queue.add(graph.operations)
        before = state.rewrites
        allowed = before + _REWRITES_ALLOWED + _REWRITES_ALLOWED_PER_NODE * graph.node_count
        recent: deque[str] = deque(maxlen=16)
        while queue and not state.is_stopped:
            deadline.check()
            op: Operation = queue.pop()
            rules = by_type[op.type] if op.outputs and op in graph else ()
            for rule in rules:
                if not (state.wants_misses or rule._may_apply(op)):
                    continue
                users = [user for tensor in op.outputs for user in tensor.users()]
                if (new := rule._apply(item, op)) is not None:
                    queue.add(new, first=True)
                    queue.add(users)
                    recent.append(rule.name)
                    break
            if state.rewrites > allowed:
                raise InvalidArgumentError(
                    f"it never settles: {', '.join(map(repr, sorted(set(recent))))} still fired "
                    f"after {state.rewrites - before} rewrites.",
                    "make the rule decline what it, or another rule, has just built.",
                )
        return state.rewrites > before


class Rule(Rules):
    """One rule, which `@rule` makes. It can stand wherever a pass can."""

    def __init__(
        self,
        pattern: Pattern,
        function: Callable[..., Any],
        *,
        name: str,
        shared: bool,
        exact: bool,
        portable: bool,
    ) -> None:
        self.pattern, self.function, self._shared = pattern, function, shared
        self.exact, self.portable, self.__doc__ = exact, portable, function.__doc__
        self._parameters = _parameters(function, pattern)
        self._root_types = pattern.types() or OpTypes()
        super().__init__(name, [self])

    @property
    def _source(self) -> str:
        code = self.function.__code__
        return f"{code.co_filename}:{code.co_firstlineno}"

    def _may_apply(self, op: Operation) -> bool:
        try:
            for tensor in op.outputs:
                if self.pattern.may_match(tensor):
                    return True
        except Exception:
            return True  # the real attempt will say where
        return False

    def _apply(self, item: Item, op: Operation) -> list[Operation] | None:
        """Rewrite the first match at `op` that works. Returns the new nodes; None if none does."""

        def on_miss(progress: int, reason: Callable[[], str]) -> None:
            if item._run.wants_misses:
                item._run.tell("missed", self, Miss(op.name, reason(), progress))

        name = op.name
        try:
            for tensor in op.outputs:
                for match in self.pattern.matches(tensor, Match(), on_miss):
                    try:
                        return self._rewrite(item, tensor, match)
                    except Declined as refusal:
                        on_miss(_WHOLE_PATTERN, refusal.__str__)
        except Exception as fault:
            fault.add_note(f"in rule {self.name!r} ({self._source}), at node {name!r} ({op.type})")
            raise
        return None

    def _rewrite(self, item: Item, root: Tensor, match: Match) -> list[Operation]:
        op, name, nodes = root.op, root.op.name, list(dict.fromkeys(match.nodes))
        _check_movable(nodes)
        with item.graph as graph, graph.all_or_nothing():
            count = graph.node_count
            result = self._call(item, match, nodes)
            _check_runnable(nodes)
            result = _replacement(item, root, result)
            if graph.node_count > count and not self._shared:
                _check_unshared(item, nodes, result)
        _tell(item, "before_rewrite", self, item, op)
        new = item.replace(op, result, nodes[1:])
        self._count(item)
        _tell(item, "after_rewrite", self, item, name)
        return new

    def _count(self, item: Item) -> None:
        item._run.rewrites += 1

    def _call(self, item: Item, match: Match, nodes: list[Operation]) -> Any:
        arguments = {name: match.argument(name) for name in self._parameters}
        if "item" in arguments and "item" not in match.bound:
            arguments["item"] = item
        try:
            result = self.function(**arguments)
        except Declined:
            raise
        except Exception:
            _check_runnable(nodes)  # a rule need not cope with nodes that cannot run
            raise
        if result is None or isinstance(result, Declined):
            raise result or Declined("the rule returned None")
        return result


def rule(
    pattern: Pattern,
    *,
    name: str | None = None,
    shared: bool = False,
    exact: bool = True,
    portable: bool = True,
) -> Callable[[Callable[..., Any]], Rule]:
    """Make a rule of a function whose parameters are names in `pattern`, or `item`.

    It returns the replacement (a tensor, an array, or a list with one for each output), or
    `decline(reason)`. A rule that builds nodes waits until nothing else uses the matched ones,
    since their work would be done twice, unless `shared` allows that.
    """
    if not isinstance(pattern, Pattern) or not pattern.types():
        raise InvalidArgumentError(
            "@rule needs a pattern that starts with an op.",
            "write it as @rule(pat.Neg(pat.any('x'))).",
        )

    def make(function: Callable[..., Any]) -> Rule:
        title = name or function.__name__
        return Rule(pattern, function, name=title, shared=shared, exact=exact, portable=portable)

    return make


def _parameters(function: Callable[..., Any], pattern: Pattern) -> list[str]:
    code, offered = function.__code__, pattern.names()
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    optional = len(function.__defaults__ or ())
    for name in names[: code.co_argcount - optional]:
        if name not in offered and name != "item":
            raise InvalidArgumentError(
                f"rule {function.__name__!r} takes {name!r}, which its pattern does not name.",
                f"the pattern names: {', '.join(sorted(offered)) or 'nothing'}.",
            )
    takes_all = code.co_flags & 0x08  # **kwargs
    wanted = [name for name in names if name in offered or name == "item"]
    return sorted({*wanted, *offered}) if takes_all else wanted


def _check_movable(nodes: list[Operation]) -> None:
    root = nodes[0]
    for node in nodes:
        if not is_movable(node):
            raise Declined(f"{node.name!r} is stateful, fed, malformed or part of TF1 control flow")
        if node.device != root.device:
            raise Declined(f"{node.name!r} and {root.name!r} are on different devices")


def _check_runnable(nodes: list[Operation]) -> None:
    """A node that is sure to fail stays, so that it does."""
    for node in nodes:
        try:
            apply_shape_rule(node, [tensor.known for tensor in node.inputs])
        except Error:
            raise Declined(f"{node.name!r} will fail when it runs") from None


def _check_unshared(item: Item, nodes: list[Operation], result: list[Tensor | None]) -> None:
    needed: set[Operation] = set()
    stack = [tensor.op for tensor in result if tensor is not None]
    while stack:  # through the new nodes, to the matched ones that they read
        op = stack.pop()
        if op not in needed and (op in nodes or not item.is_used_outside(op, needed)):
            needed.add(op)
            stack.extend(tensor.op for tensor in op.inputs)
    for node in nodes[1:]:
        if node not in needed and node.type != "Const" and item.is_used_outside(node, nodes):
            raise Declined(f"{node.name!r} is fetched or used elsewhere; shared=True allows that")


def _replacement(item: Item, root: Tensor, result: Any) -> list[Tensor | None]:
    """One entry for each output of the root's node."""
    olds = root.op.outputs
    is_list = isinstance(result, list | tuple)
    given = list(result) if is_list else [None] * root.index + [result]
    if len(given) > len(olds):
        raise InvalidArgumentError(f"it returned {len(given)} values for {len(olds)} outputs.")
    given += [None] * (len(olds) - len(given))
    news = [_as_tensor(old, value) for old, value in zip(olds, given, strict=True)]
    for old, new in zip(olds, news, strict=True):
        if new is None:
            if item.is_used(old):
                raise Declined(f"{old.name!r} is used too, and has no replacement")
        elif new is old:
            raise Declined("the rule returned the matched tensor itself")
        elif new.dtype is not old.dtype or not new.shape.is_compatible_with(old.shape):
            raise InvalidArgumentError(
                f"it replaces {old.name!r}, which is {old.known}, with {new.known}.",
                "keep the dtype and the shape, or decline.",
            )
    return news


def _as_tensor(old: Tensor, value: Any) -> Tensor | None:
    if value is None or isinstance(value, Tensor):
        return value
    if isinstance(value, Node):
        return value.op.outputs[0]
    if isinstance(value, LazyArray):
        return old.graph.add_constant(value)
    if isinstance(value, np.ndarray | np.generic | int | float):
        return old.graph.add_constant(frozen(to_array(value, old.dtype)))
    raise InvalidArgumentError(
        f"it returned {reprlib.repr(value)}.", "return a tensor, an array or decline(reason)."
    )


def _tell(item: Item, event: str, *arguments: Any) -> None:
    try:
        item._run.tell(event, *arguments)
    except Error as error:
        raise ObserverStop(error) from None
