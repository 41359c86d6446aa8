"""Graphs, their nodes, and the tensors between them.

The lists and dicts here are for reading. Edit through the methods, which keep the use lists true.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from graphrt.errors import Error, InvalidArgumentError, NotFoundError, suggest
from graphrt.ir import dispatch, dtypes, registry
from graphrt.ir.attrs import function_refs
from graphrt.ir.blame import blame, name_node
from graphrt.ir.declare import Op, instantiate
from graphrt.ir.dtypes import DType
from graphrt.ir.inference import infer_op, infer_upstream
from graphrt.ir.known import Known
from graphrt.ir.opdef import MAX_LIST_LENGTH, OpDef
from graphrt.ir.operators import TensorOperators
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array, LazyArray

if TYPE_CHECKING:
    import networkx

    from graphrt.files import Location
    from graphrt.ir.function import Function

_VALID_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\-/>]*")


class Tensor(TensorOperators):
    """One output of a node. `==` compares identity; `ops.Equal` compares elements."""

    __slots__ = ("dtype", "index", "is_ref", "op", "uses")
    __array_ufunc__ = None  # NumPy's functions cannot compute on it

    def __init__(self, op: Operation, index: int, dtype: DType, is_ref: bool = False) -> None:
        self.op = op
        self.index = index
        self.dtype = dtype
        self.is_ref = is_ref  # a TF1 variable: each consumer reads it at the moment it runs
        self.uses: dict[tuple[Operation, int], None] = {}  # (consumer, input position), in order

    @property
    def name(self) -> str:
        return f"{self.op.name}:{self.index}"

    @property
    def graph(self) -> Graph:
        return self.op.graph

    @property
    def known(self) -> Known:
        if self.op.inferred is None:
            infer_upstream(self.op)
        return self.op.inferred[self.index]  # type: ignore[index]

    @property
    def shape(self) -> Shape:
        return self.known.shape

    @property
    def variable_key(self) -> tuple[str, ...]:
        """For a reference to a TF1 variable, the key of its state in a Session. Else empty."""
        key = self.known.resource if self.is_ref else None
        return key if isinstance(key, tuple) and key[0] == "variable" else ()

    def static_value(self) -> Array | None:
        return self.known.value

    def consumers(self) -> list[Operation]:
        return list(dict.fromkeys(op for op, _ in self.uses))

    def replace_uses(self, replacement: Tensor) -> None:
        """Make every consumer, other than the replacement's own node, read `replacement`."""
        for op, position in list(self.uses):
            if op is not replacement.op:
                op.set_input(position, replacement)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise InvalidArgumentError(
            f"{self!r} has no value until the graph runs, so it cannot be an array.",
            "compute on it with graphrt.ops, or fetch it with a Session.",
        )

    def __repr__(self) -> str:
        return f"<Tensor {self.name!r} {self.dtype}{self.shape}>"


class Operation:
    """A node. `definition` is None if its type is unknown; it can then be saved but not run."""

    __slots__ = (
        "_declared", "_is_checked", "assumed", "attrs", "control_inputs", "control_outputs",
        "definition", "device", "extra", "graph", "inferred", "inputs", "name", "outputs", "type",
    )  # fmt: skip

    def __init__(self, graph: Graph, name: str, op_type: str, attrs: dict[str, Any]) -> None:
        self.graph = graph
        self.name = name
        self.type = op_type
        self.attrs = attrs
        self.device = ""
        self.extra = b""  # NodeDef fields that we only carry, serialized
        self.inputs: list[Tensor] = []
        self.outputs: list[Tensor] = []
        self.control_inputs: list[Operation] = []
        self.control_outputs: dict[Operation, None] = {}
        self.inferred: list[Known] | None = None
        self.assumed: list[Known] | None = None  # stands in for the shape rule, and is kept
        self._declared: Op | None = None
        self._is_checked = False
        function = graph.functions.get(op_type)
        self.definition: OpDef | None = function.definition if function else registry.find(op_type)
        if self.definition is not None:
            self.definition.complete_attrs(attrs)
            for arg in self.definition.outputs:
                for dtype in arg.dtypes(attrs):
                    position = len(self.outputs)
                    self.outputs.append(graph.tensor_type(self, position, dtype, arg.is_ref))

    @property
    def declared(self) -> Op:
        """The op's declaration, holding this node's attributes."""
        if self._declared is None:
            definition = self.definition or registry.op_def(self.type)
            self._declared = instantiate(definition, self.attrs, self.name, self.graph.functions)
        return self._declared

    @property
    def functions(self) -> list[Function]:
        """The functions of the library that this node calls."""
        library = self.graph.functions
        if not library:
            return []
        names = [self.type, *(ref.name for ref in function_refs(self.attrs))]
        return [library[name] for name in names if name in library]

    @property
    def has_effects(self) -> bool:
        """Whether it matters when and how often the node runs. True if its type is unknown."""
        if self.definition is None or any(tensor.is_ref for tensor in self.inputs):
            return True
        if functions := self.functions:
            return any(function.has_effects for function in functions)
        return self.definition.is_stateful

    @property
    def is_pure(self) -> bool:
        """Whether the reference evaluation gives the outputs from the inputs alone."""
        definition = self.definition
        return bool(definition and definition.declaration.evaluate and not self.has_effects)

    def output(self, index: int) -> Tensor:
        """Output `index`. A node of unknown type has as many as are asked for."""
        if self.definition is None and len(self.outputs) <= index < MAX_LIST_LENGTH:
            new = range(len(self.outputs), index + 1)
            self.outputs.extend(Tensor(self, position, dtypes.unknown) for position in new)
            self.inferred = None
        if not 0 <= index < len(self.outputs):
            count = len(self.outputs)
            fix = f"use an index below {count}." if count else "name the node without an index."
            raise name_node(NotFoundError(f"it has no output {index}.", fix), self.name, self.type)
        return self.outputs[index]

    def get_attr(self, name: str) -> Any:
        if name not in self.attrs:
            fix = suggest(name, self.attrs, "see op.attrs.")
            raise name_node(
                NotFoundError(f"it has no attribute {name!r}.", fix), self.name, self.type
            )
        return self.attrs[name]

    def check_signature(self) -> None:
        """Check the attributes, and the number and dtypes of the inputs."""
        if self._is_checked or self.definition is None:
            return
        try:
            self.definition.check(self.attrs, [tensor.dtype for tensor in self.inputs])
            self._check_references(self.definition)
        except Error as error:
            described = [
                t.op.inferred[t.index] if t.op.inferred else Known(t.dtype) for t in self.inputs
            ]
            raise blame(error, self, described) from None
        self._is_checked = True

    def _check_references(self, definition: OpDef) -> None:
        if not definition.takes_references:
            return
        for (arg, _), tensor in zip(definition.flat_inputs(self.attrs), self.inputs, strict=True):
            if arg.is_ref and not tensor.is_ref and tensor.op.definition is not None:
                raise InvalidArgumentError(
                    f"input {arg.name!r} must be a reference, but {tensor.name!r} is a value.",
                    "give it the VariableV2 itself, in a loop or branch too, and do not feed that.",
                )

    def set_attr(self, name: str, value: Any) -> None:
        """Set an attribute, in its stored form, that does not decide the outputs' dtypes."""
        self.attrs[name] = value
        self._declared = self.inferred = None
        self._is_checked = False

    def call_instead(self, function: Function) -> None:
        """Make a call by name go to `function`, which has the same signature."""
        self.type, self.definition = function.name, function.definition
        self._declared = self.inferred = None

    def add_input(self, tensor: Tensor) -> None:
        tensor.uses[self, len(self.inputs)] = None
        self.inputs.append(tensor)
        self.inferred = None
        self._is_checked = False

    def set_input(self, position: int, tensor: Tensor) -> None:
        old = self.inputs[position]
        del old.uses[self, position]
        tensor.uses[self, position] = None
        self.inputs[position] = tensor
        self.inferred = None
        self._is_checked &= tensor.dtype is old.dtype

    def add_control_input(self, op: Operation) -> None:
        if self not in op.control_outputs:
            op.control_outputs[self] = None
            self.control_inputs.append(op)

    def remove_control_input(self, op: Operation) -> None:
        del op.control_outputs[self]
        self.control_inputs.remove(op)

    def disconnect(self) -> None:
        """Drop every input and control input."""
        for position, tensor in enumerate(self.inputs):
            del tensor.uses[self, position]
        for op in self.control_inputs:
            del op.control_outputs[self]
        self.inputs, self.control_inputs = [], []
        self._is_checked = False

    def __repr__(self) -> str:
        return f"<Operation {self.name!r} ({self.type})>"


class Graph:
    """Nodes by name, and a library of functions. In a `with` block, new ops join this graph."""

    is_trace = False  # of a `graphrt.function`, whose variables are eager ones
    tensor_type: type[Tensor] = Tensor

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
            op.device = device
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
        if not isinstance(op.name, str) or not _VALID_NAME.fullmatch(op.name):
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
            del self._ops[op.name]

    def rename(self, op: Operation, name: str) -> None:
        if self._ops.get(name, op) is not op:
            raise InvalidArgumentError(
                f"{op.name!r} cannot be renamed {name!r}, which is taken.", "use another name."
            )
        self._ops[name] = self._ops.pop(op.name)
        op.name = name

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
