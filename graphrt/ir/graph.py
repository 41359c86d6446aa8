"""Graphs: nodes by name, and a library of functions."""

from __future__ import annotations

import contextlib
import re
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from graphrt.errors import Error, InvalidArgumentError, NotFoundError, suggest
from graphrt.ir import dispatch, dtypes, registry
from graphrt.ir.attrs import function_refs
from graphrt.ir.blame import name_node
from graphrt.ir.inference import infer_op
from graphrt.ir.known import Known
from graphrt.ir.nodes import Operation, Tensor
from graphrt.ir.values import Array, LazyArray

if TYPE_CHECKING:
    import networkx

    from graphrt.fs.files import Location
    from graphrt.ir.function import Function
    from graphrt.ir.watching import Watch

VALID_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\-/>]*")


class Graph:
    """Nodes by name, and a library of functions. In a `with` block, new ops join this graph."""

    is_trace = False  # of a `graphrt.function`, whose variables are eager ones
    tensor_type: type[Tensor] = Tensor
    _watches: Mapping[int, weakref.ref[Watch]] = {}  # a graph gets its own from its first Watch

    def __init__(self) -> None:
        self._ops: dict[str, Operation] = {}
        self._name_counts: dict[str, int] = {}
        self.functions: dict[str, Function] = {}  # shared with the graphs of their bodies
        self.extra: dict[str, Any] = {}  # what a file held that we only carry, by its reader's key
        self.folder: Location | None = None  # of the model that the graph was read from
        self.outer: Graph | None = None  # while this is a body that may use outer tensors
        self.captures: dict[Tensor, Tensor] = {}  # each such tensor, and the placeholder for it
        self.awaited: dict[Operation, None] = {}  # outer nodes that its nodes are to wait for
        self.inner_functions: list[str] = []  # made for the loops and branches inside that body

    def __enter__(self) -> Graph:
        dispatch.scopes.graphs.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        dispatch.scopes.graphs.pop()

    def __iter__(self) -> Iterator[Operation]:
        """The nodes in the order they were added. The graph may be edited meanwhile."""
        for op in list(self._ops.values()):
            if self._ops.get(op.name) is op:
                yield op

    def __contains__(self, item: str | Operation) -> bool:
        return item in self._ops if isinstance(item, str) else self._ops.get(item.name) is item

    @property
    def operations(self) -> list[Operation]:
        return list(self._ops.values())

    @property
    def node_count(self) -> int:
        return len(self._ops)

    @property
    def outermost(self) -> Graph:
        return self if self.outer is None else self.outer.outermost

    def lies_in(self, graph: Graph) -> bool:
        """Whether this is `graph`, or a body that is being built inside it."""
        return self is graph or (self.outer is not None and self.outer.lies_in(graph))

    def operation(self, name: str) -> Operation:
        if name not in self._ops:
            fix = suggest(str(name), self._ops, "graph.operations lists the nodes.")
            raise NotFoundError(f"the graph has no node {name!r}.", fix)
        return self._ops[name]

    def tensor(self, name: str) -> Tensor:
        """The tensor "node:index"; a bare node name means its first output."""
        node, colon, index = str(name).rpartition(":")
        if not (colon and index.isdecimal() and len(index) < 10):
            node, index = str(name), "0"
        if node not in self._ops:
            names = (f"{op.name}:{index if int(index) < len(op.outputs) else 0}" for op in self)
            fix = suggest(f"{node}:{index}", names, "graph.operations lists the nodes.")
            raise NotFoundError(f"the graph has no tensor {name!r}.", fix)
        return self._ops[node].output(int(index))

    def unique_name(self, base: str) -> str:
        name = base
        while name in self._ops:
            self._name_counts[base] = count = self._name_counts.get(base, 0) + 1
            name = f"{base}_{count}"
        return name

    def add(
        self,
        op_type: str,
        inputs: Sequence[Tensor] = (),
        attrs: Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
        control_inputs: Iterable[Operation] = (),
        device: str = "",
        check: bool = True,
    ) -> Operation:
        """Add a node from flat inputs and attributes in their stored form.

        `check=False` is for readers and copiers: the type may be unknown, inputs may come later,
        and nothing is inferred until asked for.
        """
        name = self.unique_name(op_type.lstrip("_")) if name is None else name
        try:
            if name in self._ops:
                raise InvalidArgumentError(
                    f"the graph already has a node of that name (a {self._ops[name].type!r}).",
                    f"use another name, such as {self.unique_name(name)!r}.",
                )
            op = Operation(self, name, op_type, dict(attrs or {}))
            op._device = device
            if check:
                self._connect_checked(op, inputs, list(control_inputs))
            else:
                _connect(op, inputs, control_inputs)
        except Error as error:
            raise name_node(error, name, op_type) from None
        self._ops[name] = op
        return op

    def _connect_checked(
        self, op: Operation, inputs: Sequence[Tensor], control_inputs: list[Operation]
    ) -> None:
        if not isinstance(op.name, str) or not VALID_NAME.fullmatch(op.name):
            raise InvalidArgumentError(
                "that is not a valid node name.",
                "start with a letter or digit, and go on with those or _ . - /",
            )
        if op.definition is None:
            registry.op_def(op.type)
        for ref in function_refs(op.attrs):
            if ref.name not in self.functions:
                fix = suggest(ref.name, self.functions, "add it with graph.add_function first.")
                raise NotFoundError(f"the graph has no function {ref.name!r}.", fix)
        for earlier in control_inputs:
            if earlier not in earlier.graph or not self.lies_in(earlier.graph):
                raise _foreign(f"control input {earlier.name!r}")
        with self.all_or_nothing():
            own = [earlier for earlier in control_inputs if earlier.graph is self]
            _connect(op, self._captured_inputs(op, inputs), own)
            if op.name in self._ops:  # just taken by the stand-in for an outer tensor
                self.rename(self._ops[op.name], self.unique_name(op.name))
            try:
                known = [tensor.known for tensor in op.inputs]
                op.check_signature()
                op.inferred = infer_op(op, known, strict=True)
            except BaseException:
                op.disconnect()
                raise
        self.awaited.update((e, None) for e in control_inputs if e.graph is not self)

    def add_constant(self, value: Array | LazyArray, name: str = "Const") -> Tensor:
        """Add a Const, under `name` if that is free. `value` must never change."""
        attrs = {"value": value, "dtype": dtypes.as_dtype(value.dtype)}
        return self.add("Const", (), attrs, name=self.unique_name(name), check=False).outputs[0]

    def add_placeholder(self, known: Known, name: str) -> Tensor:
        """Add a Placeholder of which `known` is assumed, under `name` if that is free."""
        attrs = {"dtype": known.dtype, "shape": known.shape}
        op = self.add("Placeholder", (), attrs, name=self.unique_name(name), check=False)
        op.assumed = [known]
        return op.outputs[0]

    def capture(self, tensor: Tensor) -> Tensor:
        """`tensor` itself if it is of this graph, or a stand-in if it is of an enclosing one."""
        if tensor.op in self:
            return tensor
        if self.outer is None:
            raise _foreign(f"input {tensor.name!r}")
        tensor = self.outer.capture(tensor)
        if tensor not in self.captures:
            self.captures[tensor] = self.add_placeholder(tensor.known, tensor.op.name)
        return self.captures[tensor]

    def _captured_inputs(self, op: Operation, inputs: Sequence[Tensor]) -> list[Tensor]:
        definition = op.definition
        if self.outer is None or definition is None or not definition.takes_references:
            return [self.capture(tensor) for tensor in inputs]
        written = {i for i, (arg, _) in enumerate(definition.flat_inputs(op.attrs)) if arg.is_ref}
        return [
            self.declare_again(tensor)
            if i in written and tensor.variable_key and self.outer.lies_in(tensor.graph)
            else self.capture(tensor)
            for i, tensor in enumerate(inputs)
        ]

    def declare_again(self, ref: Tensor) -> Tensor:
        """An outer TF1 variable as a node of this body, since a function takes no references."""
        self.awaited[ref.op] = None
        _, container, name = ref.variable_key
        attrs = {
            "dtype": ref.dtype,
            "shape": ref.shape,
            "container": container,
            "shared_name": name,
        }
        return self.add("VariableV2", (), attrs, name=self.unique_name(ref.op.name)).outputs[0]

    @contextlib.contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Take back the nodes and functions added in the block if it raises."""
        count, function_count = len(self._ops), len(self.functions)
        try:
            yield
        except BaseException:
            while len(self._ops) > count:
                self._ops.popitem()[1].disconnect()
            while len(self.functions) > function_count:
                self.functions.popitem()
            self.inner_functions = [name for name in self.inner_functions if name in self.functions]
            self.captures = {t: inner for t, inner in self.captures.items() if inner.op in self}
            raise

    def remove(self, *ops: Operation) -> None:
        """Remove nodes that no other node reads or waits for."""
        going = set(ops)
        for op in ops:
            for user in (*(u for t in op.outputs for u, _ in t.uses), *op.control_outputs):
                if user not in going:
                    error = InvalidArgumentError(
                        f"it cannot be removed, because {user.name!r} uses it.",
                        "replace its uses first.",
                    )
                    raise name_node(error, op.name, op.type)
        for op in going:
            op.disconnect()
            op._edited()
            del self._ops[op.name]

    def rename(self, op: Operation, name: str) -> None:
        if self._ops.get(name, op) is not op:
            raise InvalidArgumentError(
                f"{op.name!r} cannot be renamed {name!r}, which is taken.", "use another name."
            )
        self._ops[name] = self._ops.pop(op.name)
        op.name = name
        op._edited()

    def _report_edit(self, edited: Operation | Graph) -> None:
        for reference in list(self._watches.values()):
            if (watch := reference()) is not None:
                watch.notice(edited)

    def forget_shapes(self) -> None:
        """Have shapes inferred anew, after edits that may tell more about them."""
        for op in self._ops.values():
            op.inferred = None

    def add_function(self, function: Function) -> None:
        """Add `function`, and those it calls, to the library. Its name is then an op type here."""
        if not hasattr(function, "copy_into"):
            raise InvalidArgumentError(
                f"{function!r} is not a function.", "make one with graphrt.GraphToFunction."
            )
        function.copy_into(self.functions)

    def to_networkx(self) -> networkx.MultiDiGraph[str]:
        """A node for each op, by name, and an edge for each input and control input."""
        import networkx

        view: networkx.MultiDiGraph[str] = networkx.MultiDiGraph()
        for op in self:
            view.add_node(op.name, op=op, type=op.type, device=op.device)
        for op in self:
            for position, tensor in enumerate(op.inputs):
                ends = {"output": tensor.index, "input": position, "tensor": tensor}
                view.add_edge(tensor.op.name, op.name, control=False, **ends)
            for earlier in op.control_inputs:
                view.add_edge(earlier.name, op.name, control=True)
        return view

    def __repr__(self) -> str:
        return f"<Graph of {len(self._ops)} nodes and {len(self.functions)} functions>"


def _connect(op: Operation, inputs: Iterable[Tensor], control_inputs: Iterable[Operation]) -> None:
    for tensor in inputs:
        op.add_input(tensor)
    for earlier in control_inputs:
        op.add_control_input(earlier)


def _foreign(what: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"{what} belongs to another graph.",
        "build both nodes in one graph; a value leaves a loop or branch only as its result.",
    )
