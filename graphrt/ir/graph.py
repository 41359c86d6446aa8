"""Tensors, nodes, graphs and functions. They are one structure, in which each leads to the others.

The lists and dicts here are for reading. Edit through the methods, which keep the use lists true.
"""

from __future__ import annotations

import contextlib
import re
import threading
import weakref
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Protocol

from graphrt import limits
from graphrt.errors import AlreadyExistsError, Error, InvalidArgumentError, NotFoundError, suggest
from graphrt.ir import deadline, dtypes, registry
from graphrt.ir.attrs import FuncRef, function_refs
from graphrt.ir.blame import blame, name_node
from graphrt.ir.declare import Op, instantiate
from graphrt.ir.dtypes import DType
from graphrt.ir.expansion import Extent, check_limits, extent_of
from graphrt.ir.inference import infer_body, infer_op, infer_upstream
from graphrt.ir.known import Known
from graphrt.ir.opdef import ArgDef, OpDef
from graphrt.ir.operators import TensorOperators
from graphrt.ir.shape import Shape
from graphrt.ir.slots import pickled
from graphrt.ir.traits import CALL, Traits
from graphrt.ir.values import Array, LazyArray
from graphrt.ir.walk import ancestors, dependency_order

if TYPE_CHECKING:
    import networkx

    from graphrt.fs.files import Location

VALID_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\-/>]*")
_MOST_SHIFTED = 64  # control inputs, when one before them goes; past that the last takes its place
_MOST_INFERENCES_KEPT = 16


class _NoNodes(list[Any]):
    """An empty list that stays so."""

    append = extend = insert = __setitem__ = None  # type: ignore[assignment]
    __iadd__ = list.__add__  # type: ignore[assignment]


# Most nodes have no control edges, and half no inputs. They share these.
_NO_INPUTS: list[Any] = _NoNodes()
_NO_CONTROL_OUTPUTS: Any = MappingProxyType({})


@pickled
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


@pickled
class Operation:
    """A node. `definition` is None if its type is unknown; it can then be saved but not run."""

    __slots__ = (
        "_callees",
        "_device",
        "assumed",
        "attrs",
        "control_inputs",
        "control_outputs",
        "definition",
        "extra",
        "graph",
        "inferred",
        "inputs",
        "instance",
        "is_checked",
        "name",
        "outputs",
        "traits",
        "type",
    )  # fmt: skip

    def __init__(self, graph: Graph, name: str, op_type: str, attrs: dict[str, Any]) -> None:
        self.graph = graph
        self.name = name
        self.type = op_type
        self.attrs = attrs
        self._device = ""
        self.extra = b""  # NodeDef fields that we only carry, serialized
        self.inputs: list[Tensor] = _NO_INPUTS
        self.control_inputs: list[Operation] = _NO_INPUTS
        # With this node's place among theirs.
        self.control_outputs: dict[Operation, int] = _NO_CONTROL_OUTPUTS
        self._callees: tuple[str, ...] | None = None  # the names in its attributes
        self.inferred: list[Known] | None = None
        self.assumed: list[Known] | None = None  # stands in for the shape rule, and is kept
        self.instance: Op | None = None
        self.is_checked = False
        function = graph.functions.get(op_type)
        definition = function.definition if function else registry.find(op_type)
        self.definition: OpDef | None = definition
        self.traits = definition.traits if definition else Traits
        self.outputs: list[Tensor] = []
        if definition is None:
            return
        definition.complete_attrs(attrs)
        if (arg := definition.only_output) is not None:
            self.outputs = [
                graph.tensor_type(self, 0, arg.type or attrs[arg.type_attr], arg.is_ref)
            ]
            return
        for arg in definition.outputs:
            for dtype in arg.dtypes(attrs):
                self.outputs.append(graph.tensor_type(self, len(self.outputs), dtype, arg.is_ref))

    @property
    def device(self) -> str:
        return self._device

    @device.setter
    def device(self, name: str) -> None:
        self._device = name
        self._edited()

    @property
    def declared(self) -> Op:
        """The op's declaration, holding this node's attributes."""
        if (instance := self.instance) is None:
            definition = self.definition or registry.op_def(self.type)
            instance = instantiate(definition, self.attrs, self.name, self.graph.functions)
            self.instance = instance
        return instance

    @property
    def functions(self) -> list[Function]:
        """The functions of the library that this node calls."""
        library = self.graph.functions
        if not library:
            return []
        if self._callees is None:
            refs = function_refs(self.attrs)
            self._callees = tuple([ref.name for ref in refs]) if refs else ()
        if not self._callees and self.type not in library:
            return []
        return [library[name] for name in (self.type, *self._callees) if name in library]

    @property
    def has_effects(self) -> bool:
        """Whether it matters when and how often the node runs. True if its type is unknown."""
        if self.definition is None:
            return True
        for tensor in self.inputs:
            if tensor.is_ref:
                return True
        if self.graph.functions and self.type != "_Fused" and (functions := self.functions):
            has_its_own = self.definition.is_stateful and not self.traits.control_flow
            return has_its_own or any(function.has_effects for function in functions)
        return self.definition.is_stateful

    @property
    def is_pure(self) -> bool:
        """Whether the reference evaluation gives the outputs from the inputs alone."""
        definition = self.definition
        return bool(definition and definition.declaration.evaluate and not self.has_effects)

    def output(self, index: int) -> Tensor:
        """Output `index`. A node of unknown type has as many as are asked for."""
        if self.definition is None and len(self.outputs) <= index < limits.current().nodes:
            new = range(len(self.outputs), index + 1)
            self.outputs.extend(Tensor(self, position, dtypes.unknown) for position in new)
            self.inferred = None
        if not 0 <= index < len(self.outputs):
            count = len(self.outputs)
            fix = f"use an index below {count}." if count else "name the node without an index."
            raise name_node(NotFoundError(f"it has no output {index}.", fix), self.name, self.type)
        return self.outputs[index]

    def inputs_named(self, names: Collection[str]) -> list[Tensor]:
        """The inputs that belong to these arguments of the op."""
        arguments = self.definition.flat_inputs(self.attrs) if names and self.definition else ()
        return [t for (arg, _), t in zip(arguments, self.inputs, strict=False) if arg.name in names]

    def get_attr(self, name: str) -> Any:
        if name not in self.attrs:
            fix = suggest(name, self.attrs, "see op.attrs.")
            raise name_node(
                NotFoundError(f"it has no attribute {name!r}.", fix), self.name, self.type
            )
        return self.attrs[name]

    def check_signature(self) -> None:
        """Check the attributes, and the number and dtypes of the inputs."""
        if self.is_checked or self.definition is None:
            return
        try:
            self.definition._check(self.attrs, [tensor.dtype for tensor in self.inputs])
            self._check_references(self.definition)
        except Error as error:
            described = [
                t.op.inferred[t.index] if t.op.inferred else Known(t.dtype) for t in self.inputs
            ]
            raise blame(error, self, described) from None
        self.is_checked = True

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
        self.instance = self.inferred = self._callees = None
        self.is_checked = False
        self._edited()

    def call_instead(self, function: Function) -> None:
        """Make a call by name go to `function`, which has the same signature."""
        self.retype(function.name, function.definition)

    def retype(self, op_type: str, definition: OpDef) -> None:
        """Make it a node of another op, which has the same inputs and outputs."""
        self.type, self.definition = op_type, definition
        self.traits = self.definition.traits
        self.instance = self.inferred = None
        self._edited()

    def add_input(self, tensor: Tensor) -> None:
        tensor.uses[self, len(self.inputs)] = None
        if self.inputs is _NO_INPUTS:
            self.inputs = [tensor]
        else:
            self.inputs.append(tensor)
        self.inferred = None
        self.is_checked = False
        if self.graph._watches:  # spares loading and copying a call for each edge
            self._edited()

    def set_input(self, position: int, tensor: Tensor) -> None:
        old = self.inputs[position]
        del old.uses[self, position]
        tensor.uses[self, position] = None
        self.inputs[position] = tensor
        self.inferred = None
        self.is_checked &= tensor.dtype is old.dtype
        self._edited()

    def add_control_input(self, op: Operation) -> None:
        if self not in op.control_outputs:
            if op.control_outputs is _NO_CONTROL_OUTPUTS:
                op.control_outputs = {}
            if self.control_inputs is _NO_INPUTS:
                self.control_inputs = []
            op.control_outputs[self] = len(self.control_inputs)
            self.control_inputs.append(op)
            self._edited()

    def remove_control_input(self, op: Operation) -> None:
        waits, place = self.control_inputs, op.control_outputs.pop(self)
        if len(waits) - place > _MOST_SHIFTED:
            waits[place] = waits.pop()
            waits[place].control_outputs[self] = place
        else:
            del waits[place]
            for later in waits[place:]:
                later.control_outputs[self] -= 1
        self._edited()

    def _edited(self) -> None:
        if self.graph._watches:
            self.graph._report_edit(self)

    def disconnect(self) -> None:
        """Drop every input and control input."""
        for position, tensor in enumerate(self.inputs):
            del tensor.uses[self, position]
        for op in self.control_inputs:
            del op.control_outputs[self]
        self.inputs = self.control_inputs = _NO_INPUTS
        self.is_checked = False

    def __repr__(self) -> str:
        return f"<Operation {self.name!r} ({self.type})>"


@pickled
class Graph:
    """Nodes by name, and a library of functions. In a `with` block, new ops join this graph."""

    is_trace = False  # of a `graphrt.function`, whose variables are eager ones
    tensor_type: type[Tensor] = Tensor
    _watches: Mapping[int, weakref.ref[_Watcher]] = {}  # a graph gets its own from its first Watch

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
        scopes.graphs.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        scopes.graphs.pop()

    def __iter__(self) -> Iterator[Operation]:
        """The nodes in the order they were added. The graph may be edited meanwhile."""
        for op in list(self._ops.values()):
            if self._ops.get(op.name) is op:
                yield op

    def __contains__(self, item: str | Operation) -> bool:
        if type(item) is Operation or not isinstance(item, str):
            return self._ops.get(item.name) is item
        return item in self._ops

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
            elif inputs or control_inputs:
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
            users = list(op.control_outputs) if op.control_outputs else []
            for tensor in op.outputs:
                if tensor.uses:
                    users += [user for user, _ in tensor.uses]
            for user in users:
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

    def adopt(self, op: Operation, inputs: Iterable[Tensor]) -> None:
        """Take in a node that another graph has removed. What is known of it must still hold."""
        inferred, op.graph, op.name = op.inferred, self, self.unique_name(op.name)
        self._ops[op.name] = op
        _connect(op, inputs, ())
        op.inferred, op.instance = inferred, None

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


@pickled
class Function:
    """A body `graph` whose `inputs` are Placeholders, named as the arguments are.

    A call computes `outputs`, and runs `control_outputs` and every other node with effects.
    After editing a body, call `changed()`.
    """

    def __init__(
        self,
        name: str,
        graph: Graph,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        *,
        output_names: Sequence[str] | None = None,
        control_outputs: Iterable[Operation] = (),
    ) -> None:
        self.name = name
        self.graph = graph
        self.inputs = list(inputs)
        self.outputs = list(outputs)
        self.output_names = list(output_names or (f"output_{i}" for i in range(len(outputs))))
        self.control_outputs = list(control_outputs)
        self.attrs: dict[str, Any] = {}
        self.extra: dict[str, Any] = {}  # what a file held that we only carry
        # As in the loops and branches that TensorFlow lowers, effects that nothing waits for do not
        # run. A copy leaves them out, so passes never meet such a function.
        self.drops_loose_effects = False
        self._origin: object = object()  # shared by copies, so that adding one twice is harmless
        self.changed()

    def changed(self) -> None:
        """Drop what was worked out from the body."""
        self._definition: OpDef | None = None
        self._has_effects: bool | None = None
        self._inferences: dict[Hashable, tuple[Sequence[Known], list[Known]]] = {}
        self._extent: Extent | None = None
        self.graph._report_edit(self.graph)

    @property
    def definition(self) -> OpDef:
        """The signature of a node that calls this function by name."""
        if self._definition is None:
            outputs = zip(self.output_names, self.outputs, strict=True)
            self._definition = OpDef(
                self.name,
                [ArgDef(tensor.op.name, tensor.dtype) for tensor in self.inputs],
                [ArgDef(name, tensor.dtype) for name, tensor in outputs],
                (),
                type(self.name.replace("\0", ""), (_CallByName,), {"function": self}),
            )
        return self._definition

    @property
    def has_effects(self) -> bool:
        if self._has_effects is None:
            recurses = extent_of(self).recursing is not None
            self._has_effects = recurses or any(op.has_effects for op in self.graph)
        return self._has_effects

    def roots(self) -> list[Operation]:
        """The nodes that a call runs for their own sake, in the body's order."""
        wanted = {*(tensor.op for tensor in self.outputs), *self.control_outputs}
        keeps = not self.drops_loose_effects
        return [op for op in self.graph if op in wanted or (op.has_effects and keeps)]

    def passed_through(self) -> list[int]:
        """The positions at which the result is the argument itself: a loop's invariants."""
        positions = []
        for position, (argument, result) in enumerate(zip(self.inputs, self.outputs, strict=False)):
            while result.op.type == "Identity" and result.op.inputs:
                result = result.op.inputs[0]
            if result is argument:
                positions.append(position)
        return positions

    def callees(self) -> list[Function]:
        return list(dict.fromkeys(function for op in self.graph for function in op.functions))

    def check_arguments(self, arguments: Sequence[Known]) -> None:
        wanted, given = [t.dtype for t in self.inputs], [known.dtype for known in arguments]
        if wanted != given:
            raise InvalidArgumentError(
                f"function {self.name!r} takes {wanted}, but is given {given}.",
                "pass one value of the right dtype for each of its inputs.",
            )

    def infer(self, arguments: Sequence[Known]) -> list[Known]:
        """What is known of the outputs of a call with `arguments`. The body is left as it is."""
        self.check_arguments(arguments)
        key = tuple(known.key() for known in arguments)
        if key in self._inferences:
            return self._inferences[key][1]
        check_limits(self)
        results = infer_body(self, arguments)
        if results is None:
            return [Known(tensor.dtype) for tensor in self.outputs]
        if len(self._inferences) >= _MOST_INFERENCES_KEPT:
            self._inferences.clear()
        self._inferences[key] = (arguments, results)  # the arguments keep the key's ids alive
        return results

    def copy(self, library: dict[str, Function], name: str | None = None) -> Function:
        """A copy whose body looks up its callees in `library`. It is not added there.

        Without a new `name` it stands for this function, and so has the same variables and tables.
        """
        body = Graph()
        body.functions = library
        live = (
            ancestors([*self.roots(), *(t.op for t in self.inputs)])
            if self.drops_loose_effects
            else self.graph
        )
        copies = copy_ops((op for op in self.graph if op in live), body)
        for op, copy in copies.items() if name is None else ():
            if op.attrs.get("shared_name") == "" and op.definition is not None:
                copy.set_attr("shared_name", self.shared_name_of(op))
        twin = Function(
            name or self.name,
            body,
            [copies[tensor.op].outputs[0] for tensor in self.inputs],
            [copies[tensor.op].output(tensor.index) for tensor in self.outputs],
            output_names=self.output_names,
            control_outputs=[copies[op] for op in self.control_outputs],
        )
        twin.attrs, twin.extra, twin._origin = dict(self.attrs), dict(self.extra), self._origin
        return twin

    def shared_name_of(self, op: Operation) -> str:
        """For a variable or table of the body: a name that holds when it is inlined or renamed."""
        is_private = op.attrs.get("use_node_name_sharing") is False
        return op.attrs["shared_name"] or (f"{self.name}/{op.name}" if is_private else op.name)

    def copy_into(self, library: dict[str, Function]) -> None:
        """Add copies of this function and of all that it calls, or of none on error.

        The bodies of its loops and branches, which the user did not name, take free names.
        """
        needed = dependency_order([self], Function.callees)
        types = {op.type for function in needed for op in function.graph}
        for function in (f for f in needed if f is self or f.name in types):
            present = library.get(function.name)
            if registry.find(function.name) or (
                present and present._origin is not function._origin
            ):
                raise AlreadyExistsError(
                    f"{function.name!r} already names an op type or another function.",
                    "give the function another name.",
                )
        names: dict[str, str] = {}
        for function in needed if self.name not in library else ():
            name, present = function.name, library.get(function.name)
            if present is None or present._origin is not function._origin:
                name = (
                    unique_function_name(library | {f.name: f for f in needed}, name)
                    if present
                    else name
                )
                library[name] = function.copy(library, name)
                rename_callees(library[name].graph, names)
            names[function.name] = name

    def __repr__(self) -> str:
        inputs, outputs = ([t.dtype for t in tensors] for tensors in (self.inputs, self.outputs))
        return f"<Function {self.name!r} {inputs} -> {outputs}>"


class _CallByName(Op):
    control_flow = CALL
    function: ClassVar[Function]

    def shape(self, *arguments: Known) -> Any:
        results = self.function.infer(arguments)
        return results[0] if len(results) == 1 else tuple(results)


def rename_callees(body: Graph, names: dict[str, str]) -> None:
    def renamed(ref: FuncRef) -> FuncRef:
        return ref._replace(name=names.get(ref.name, ref.name))

    for op in body:
        for key, value in op.attrs.items():
            if refs := [renamed(ref) for ref in function_refs({key: value})]:
                op.set_attr(key, refs if isinstance(value, list) else refs[0])


def unique_function_name(library: dict[str, Function], base: str) -> str:
    name, count = base, len(library)
    while name in library or registry.find(name):
        name, count = f"{base}_{count}", count + 1
    return name


def copy_ops(
    ops: Iterable[Operation],
    target: Graph,
    replacements: Mapping[Tensor, Tensor] | None = None,
    prefix: str = "",
) -> dict[Operation, Operation]:
    """Copy `ops` in order, under their own names where those are free. Constants are shared.

    An input is the target's tensor in `replacements`, or else the copy of its source. A control
    edge from a node that is not copied is dropped.
    """
    replacements = replacements or {}
    copies: dict[Operation, Operation] = {}
    for op in deadline.checking(ops):
        name = prefix + op.name
        if name in target._ops:
            name = target.unique_name(name)
        try:
            copy = Operation(target, name, op.type, op.attrs.copy())
        except Error as error:
            raise name_node(error, name, op.type) from None
        copies[op] = target._ops[name] = copy
        copy._device, copy.extra, copy.assumed = op._device, op.extra, op.assumed
        if op.definition is None and op.outputs:
            copy.output(len(op.outputs) - 1)
            for mine, theirs in zip(copy.outputs, op.outputs, strict=False):
                mine.dtype = theirs.dtype
    for op, copy in deadline.checking(copies.items()):
        copy.is_checked, copy.inputs = op.is_checked, op.inputs.copy() or _NO_INPUTS
        for position, old in enumerate(op.inputs):
            new = replacements[old] if old in replacements else copies[old.op].output(old.index)
            copy.inputs[position] = new
            new.uses[copy, position] = None
            if new.dtype is not old.dtype or new.is_ref != old.is_ref:
                copy.is_checked = False
        for earlier in op.control_inputs:
            if earlier in copies:
                copy.add_control_input(copies[earlier])
    return copies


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


class _Watcher(Protocol):
    def notice(self, edited: Operation | Graph) -> None: ...


class Tape(Protocol):
    def record_exit(self, value: Any, where: str) -> None:
        """Note that the eager tensors in `value` go where no gradient comes back from."""

    def ignoring_exits(self) -> contextlib.AbstractContextManager[None]:
        """A block that brings a gradient of its own."""


class _Scopes(threading.local):
    """This thread's open `with` blocks, innermost last."""

    def __init__(self) -> None:
        self.graphs: list[Graph] = []
        self.devices: list[str] = []
        # Each with the graph that was open at its start. None hides those before it.
        self.control_inputs: list[tuple[Graph | None, list[Operation]] | None] = []
        self.variable_lists: list[dict[int, Any]] = []  # each collects the variables used, by id
        self.tapes: list[Tape] = []  # those that record eager ops


scopes = _Scopes()


def note_variable(variable: Any) -> None:
    """Say that an op is about to use `variable`."""
    for used in scopes.variable_lists:
        used[id(variable)] = variable
