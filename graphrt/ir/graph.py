"""Tensors, nodes, graphs and functions. They are one structure, in which each leads to the others.

The lists and dicts here are for reading. Edit through the methods, which keep the use lists true.
"""

from __future__ import annotations

import contextlib
import re
import threading
import weakref
from collections.abc import Collection, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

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

VALID_NAME = r"[A-Za-z0-9.][A-Za-z0-9_.\-/>]*"
_MOST_SHIFTED = 64  # control inputs, when one before them goes; past that the last takes its place
_MOST_INFERENCES_KEPT = 16
# Cython takes these for any object, or for what graph.pxd says. Its `str` refuses subclasses.
Text = str
Index = int


class _NoNodes(list[Any]):
    """An empty list that stays so."""

    append = extend = insert = __setitem__ = None  # type: ignore[assignment]
    __iadd__ = list.__add__  # type: ignore[assignment]


# Most nodes have no control edges. They share these.
_NO_CONTROL_INPUTS: Any = _NoNodes()
_NO_CONTROL_OUTPUTS: Any = MappingProxyType({})


class TensorBase:
    """The compiled part of a `Tensor`."""

    def __init__(self, op: Operation, index: int, dtype: DType, is_ref: bool = False) -> None:
        self.op = op
        self.index = index
        self.dtype = dtype
        self.is_ref = is_ref  # a TF1 variable: each consumer reads it at the moment it runs
        # Most tensors have one use, for which a dict would be their largest part.
        self._user: Operation | None = None
        self._position = 0
        self._uses: dict[tuple[Operation, int], None] | None = None

    def _add_use(self, op: Operation, position: Index) -> None:
        if self._uses is not None:
            self._uses[op, position] = None
        elif self._user is None:
            self._user, self._position = op, position
        else:
            self._uses, self._user = (
                {(self._user, self._position): None, (op, position): None},
                None,
            )

    def _remove_use(self, op: Operation, position: Index) -> None:
        if self._uses is None:
            self._user = None
            return
        del self._uses[op, position]
        if not self._uses:
            self._uses = None

    @property
    def uses(self) -> dict[tuple[Operation, int], None]:
        """Each consumer with the input's position, in order."""
        if self._uses is not None:
            return self._uses
        return {} if self._user is None else {(self._user, self._position): None}

    def users(self) -> list[Operation]:
        """The consumer of each use."""
        if self._uses is not None:
            return [use[0] for use in self._uses]
        return [] if self._user is None else [self._user]

    def is_read_outside(self, group: Container[Operation]) -> bool:
        if self._uses is None:
            return self._user is not None and self._user not in group
        for use in self._uses:  # noqa: SIM110 (a generator would double the time)
            if use[0] not in group:
                return True
        return False

    @property
    def known(self) -> Known:
        if self.op.inferred is None:
            infer_upstream(self.op)
        return self.op.inferred[self.index]  # type: ignore[index]

    @property
    def shape(self) -> Shape:
        known: Known = self.known
        return known.shape


class Tensor(TensorBase, TensorOperators):
    """One output of a node. `==` compares identity; `ops.Equal` compares elements."""

    __slots__ = ()
    __array_ufunc__ = None  # NumPy's functions cannot compute on it

    @property
    def name(self) -> str:
        return f"{self.op.name}:{self.index}"

    @property
    def graph(self) -> Graph:
        return self.op.graph

    @property
    def variable_key(self) -> tuple[str, ...]:
        """For a reference to a TF1 variable, the key of its state in a Session. Else empty."""
        key = self.known.resource if self.is_ref else None
        return key if isinstance(key, tuple) and key[0] == "variable" else ()

    def static_value(self) -> Array | None:
        return self.known.value

    def consumers(self) -> list[Operation]:
        return list(dict.fromkeys(self.users()))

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
    """A node. `definition` is None if its type is unknown; it can then be saved but not run.

    Planning a large graph mostly waits for memory, and the collector visits every list and dict.
    So a usual node has none: its first tensors are fields, and like nodes share their attributes.
    """

    def __init__(
        self,
        graph: Graph,
        name: Text,
        op_type: Text,
        attrs: dict[str, Any],
        definition: OpDef | None,
    ) -> None:
        self.graph = graph
        self.name = name
        self.type = op_type
        self.definition = definition
        self.traits = Traits if definition is None else definition.traits
        self._attrs, self._shares_attrs = attrs, False
        self._device = ""
        self.extra = b""  # NodeDef fields that we only carry, serialized
        self._first: Tensor | None = None
        self._second: Tensor | None = None
        self._inputs: list[Tensor] | None = None  # in place of those, if there are more
        self._output: Tensor | None = None
        self._outputs: list[Tensor] | None = None  # likewise
        self.control_inputs: list[Operation] = _NO_CONTROL_INPUTS
        # With this node's place among theirs.
        self.control_outputs: dict[Operation, int] = _NO_CONTROL_OUTPUTS
        self._callees: tuple[str, ...] | None = None  # the names in its attributes
        self.inferred: list[Known] | None = None
        self.assumed: list[Known] | None = None  # stands in for the shape rule, and is kept
        self.instance: Op | None = None
        self.is_checked = self._is_in_graph = False

    def _make_outputs(self, definition: OpDef) -> None:
        attrs, make = self._attrs, self.graph.tensor_type
        definition.complete_attrs(attrs)
        if definition.only_output is not None:
            _, dtype, attr, _, _, is_ref = definition.only_output
            self._output = make(self, 0, dtype or attrs[attr], is_ref)
            return
        kinds = [(dtype, arg.is_ref) for arg in definition.outputs for dtype in arg.dtypes(attrs)]
        self.outputs = [make(self, index, *kind) for index, kind in enumerate(kinds)]

    def _twin(self, graph: Graph, name: Text) -> Operation:
        """A node of `graph` with the same attributes, and no edges yet."""
        function: Function | None = graph.functions.get(self.type)
        definition = self.definition if function is None else function.definition
        if function is None and (definition is None or definition.declaration is _CallByName):
            definition = registry.find(self.type)
        attrs = self._attrs if self._shares_attrs else self._attrs.copy()  # someone may hold it
        twin = Operation(graph, name, self.type, attrs, definition)
        twin._shares_attrs = True
        if definition is None:
            twin.outputs = [
                Tensor(twin, tensor.index, tensor.dtype) for tensor in self._list_outputs()
            ]
        elif definition is self.definition and self._output is not None:
            twin._output = graph.tensor_type(twin, 0, self._output.dtype, self._output.is_ref)
        else:
            twin._attrs = twin._attrs.copy()
            twin._make_outputs(definition)
        return twin

    @property
    def attrs(self) -> dict[str, Any]:
        if self._shares_attrs:
            self._attrs, self._shares_attrs = self._attrs.copy(), False
        return self._attrs

    @property
    def attr_values(self) -> Mapping[str, Any]:
        """`attrs`, without making a dict for this node alone. It must not be written."""
        return self._attrs

    @property
    def inputs(self) -> list[Tensor]:
        return self._list_inputs()

    @property
    def outputs(self) -> list[Tensor]:
        return self._list_outputs()

    @outputs.setter
    def outputs(self, tensors: list[Tensor]) -> None:
        self._output = tensors[0] if len(tensors) == 1 else None
        self._outputs = tensors if len(tensors) > 1 else None

    def _list_inputs(self) -> list[Tensor]:
        if self._inputs is not None:
            return self._inputs
        if self._first is None:
            return []
        return [self._first] if self._second is None else [self._first, self._second]

    def _list_outputs(self) -> list[Tensor]:
        if self._outputs is not None:
            return self._outputs
        return [] if self._output is None else [self._output]

    def _append_input(self, tensor: Tensor) -> None:
        if self._inputs is not None:
            tensor._add_use(self, len(self._inputs))
            self._inputs.append(tensor)
        elif self._first is None:
            tensor._add_use(self, 0)
            self._first = tensor
        elif self._second is None:
            tensor._add_use(self, 1)
            self._second = tensor
        else:
            tensor._add_use(self, 2)
            self._inputs, self._first, self._second = (
                [self._first, self._second, tensor],
                None,
                None,
            )

    @property
    def device(self) -> Text:
        return self._device

    @device.setter
    def device(self, name: Text) -> None:
        self._device = name
        self._edited()

    @property
    def declared(self) -> Op:
        """The op's declaration, holding this node's attributes."""
        if (instance := self.instance) is None:
            definition = self.definition or registry.op_def(self.type)
            instance = instantiate(definition, self._attrs, self.name, self.graph.functions)
            if type(instance) is _CallByName:
                instance.function = self.graph.functions[self.type]
            self.instance = instance
        return instance

    @property
    def functions(self) -> list[Function]:
        """The functions of the library that this node calls."""
        library = self.graph.functions
        if not library:
            return []
        if self._callees is None:
            may_call = self.definition is None or self.definition.may_call(self._attrs)
            refs = function_refs(self._attrs) if may_call else ()
            self._callees = tuple([ref.name for ref in refs]) if refs else ()
        if not self._callees and self.type not in library:
            return []
        return [library[name] for name in (self.type, *self._callees) if name in library]

    @property
    def has_effects(self) -> bool:
        """Whether it matters when and how often the node runs. True if its type is unknown."""
        if self.definition is None:
            return True
        for tensor in self._list_inputs():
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
        if definition is None or definition.declaration.evaluate is None:
            return False
        return not self.has_effects

    def sources(self) -> list[Operation]:
        """The nodes that it reads or waits for."""
        found = [tensor.op for tensor in self._list_inputs()]
        return found + self.control_inputs if self.control_inputs else found

    def output(self, index: Index) -> Tensor:
        """Output `index`. A node of unknown type has as many as are asked for."""
        if self._output is not None and index == 0:
            return self._output
        outputs = self._list_outputs()
        if self.definition is None and len(outputs) <= index < limits.current().nodes:
            new = range(len(outputs), index + 1)
            outputs += [Tensor(self, position, dtypes.unknown) for position in new]
            self.outputs, self.inferred = outputs, None
        if not 0 <= index < len(outputs):
            count = len(outputs)
            fix = f"use an index below {count}." if count else "name the node without an index."
            raise name_node(NotFoundError(f"it has no output {index}.", fix), self.name, self.type)
        return outputs[index]

    def inputs_named(self, names: Collection[str]) -> list[Tensor]:
        """The inputs that belong to these arguments of the op."""
        arguments = self.definition.flat_inputs(self._attrs) if names and self.definition else ()
        return [
            t
            for (arg, _), t in zip(arguments, self._list_inputs(), strict=False)
            if arg.name in names
        ]

    def get_attr(self, name: Text) -> Any:
        if name not in self._attrs:
            fix = suggest(name, self._attrs, "see op.attrs.")
            raise name_node(
                NotFoundError(f"it has no attribute {name!r}.", fix), self.name, self.type
            )
        return self._attrs[name]

    def check_signature(self) -> None:
        """Check the attributes, and the number and dtypes of the inputs."""
        if self.is_checked or self.definition is None:
            return
        try:
            self.definition._check(self._attrs, [tensor.dtype for tensor in self._list_inputs()])
            if self.definition.takes_references:
                self._check_references(self.definition)
        except Error as error:
            described = [
                t.op.inferred[t.index] if t.op.inferred else Known(t.dtype)
                for t in self._list_inputs()
            ]
            raise blame(error, self, described) from None
        self.is_checked = True

    def _check_references(self, definition: OpDef) -> None:
        for (arg, _), tensor in zip(
            definition.flat_inputs(self._attrs), self._list_inputs(), strict=True
        ):
            if arg.is_ref and not tensor.is_ref and tensor.op.definition is not None:
                raise InvalidArgumentError(
                    f"input {arg.name!r} must be a reference, but {tensor.name!r} is a value.",
                    "give it the VariableV2 itself, in a loop or branch too, and do not feed that.",
                )

    def set_attr(self, name: Text, value: Any) -> None:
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
        self._append_input(tensor)
        self.inferred = None
        self.is_checked = False
        self._edited()

    def remove_last_input(self) -> None:
        inputs = self._list_inputs()
        inputs[-1]._remove_use(self, len(inputs) - 1)
        self._inputs, self._first, self._second = inputs[:-1], None, None
        self.inferred = None
        self.is_checked = False
        self._edited()

    def set_input(self, position: Index, tensor: Tensor) -> None:
        inputs = self._list_inputs()
        old, dtype = inputs[position], tensor.dtype
        position %= len(inputs)
        old._remove_use(self, position)
        tensor._add_use(self, position)
        if self._inputs is not None:
            self._inputs[position] = tensor
        elif position == 0:
            self._first = tensor
        else:
            self._second = tensor
        self.inferred = None
        self.is_checked &= dtype is old.dtype
        self._edited()

    def add_control_input(self, op: Operation) -> None:
        if self not in op.control_outputs:
            if op.control_outputs is _NO_CONTROL_OUTPUTS:
                op.control_outputs = {}
            if self.control_inputs is _NO_CONTROL_INPUTS:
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
        inputs = self._list_inputs()
        for position in range(len(inputs)):
            inputs[position]._remove_use(self, position)
        self._inputs = self._first = self._second = None
        if self.control_inputs:
            for op in self.control_inputs:
                del op.control_outputs[self]
            self.control_inputs = _NO_CONTROL_INPUTS
        self.is_checked = False

    def __repr__(self) -> str:
        return f"<Operation {self.name!r} ({self.type})>"


class Graph:
    """Nodes by name, and a library of functions. In a `with` block, new ops join this graph."""

    is_trace = False  # of a `graphrt.function`, whose variables are eager ones
    tensor_type = Tensor

    def __init__(self) -> None:
        self._ops: dict[str, Operation] = {}
        self._name_counts: dict[str, int] = {}
        self._watches: dict[int, weakref.ref[_Watcher]] = {}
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
        ops: list[Operation] = list(self._ops.values())
        for op in ops:
            if op._is_in_graph and op.graph is self:
                yield op

    def __contains__(self, item: Text | Operation) -> bool:
        if isinstance(item, Operation):
            op: Operation = item
            return op._is_in_graph and op.graph is self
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

    def operation(self, name: Text) -> Operation:
        if name not in self._ops:
            fix = suggest(str(name), self._ops, "graph.operations lists the nodes.")
            raise NotFoundError(f"the graph has no node {name!r}.", fix)
        return self._ops[name]

    def tensor(self, name: Text) -> Tensor:
        """The tensor "node:index"; a bare node name means its first output."""
        node, colon, index = str(name).rpartition(":")
        if not (colon and index.isdecimal() and len(index) < 10):
            node, index = str(name), "0"
        if node not in self._ops:
            names = (f"{op.name}:{index if int(index) < len(op.outputs) else 0}" for op in self)
            fix = suggest(f"{node}:{index}", names, "graph.operations lists the nodes.")
            raise NotFoundError(f"the graph has no tensor {name!r}.", fix)
        return self._ops[node].output(int(index))

    def unique_name(self, base: Text) -> str:
        name = _plain(base)
        while name in self._ops:
            self._name_counts[base] = count = self._name_counts.get(base, 0) + 1
            name = f"{base}_{count}"
        return name

    def add(
        self,
        op_type: Text,
        inputs: Sequence[Tensor] = (),
        attrs: Mapping[str, Any] | None = None,
        *,
        name: Text | None = None,
        control_inputs: Iterable[Operation] = (),
        device: Text = "",
        check: bool = True,
    ) -> Operation:
        """Add a node from flat inputs and attributes in their stored form.

        `check=False` is for readers and copiers: the type may be unknown, inputs may come later,
        and nothing is inferred until asked for.
        """
        name = self.unique_name(op_type.lstrip("_")) if name is None else _plain(name)
        try:
            if name in self._ops:
                raise InvalidArgumentError(
                    f"the graph already has a node of that name (a {self._ops[name].type!r}).",
                    f"use another name, such as {self.unique_name(name)!r}.",
                )
            function: Function | None = self.functions.get(op_type)
            definition = registry.find(op_type) if function is None else function.definition
            op_type = _plain(op_type) if definition is None else definition.name
            op = Operation(self, name, op_type, dict(attrs or {}), definition)
            op._device, op._shares_attrs = _plain(device), True
            if definition is not None:
                op._make_outputs(definition)
            if check:
                self._connect_checked(op, inputs, list(control_inputs))
            elif inputs or control_inputs:
                _connect(op, inputs, control_inputs)
        except Error as error:
            raise name_node(error, name, op_type) from None
        self._enter(op)
        return op

    def _enter(self, op: Operation) -> None:
        self._ops[op.name], op.graph, op._is_in_graph = op, self, True

    def add_like(self, other: Operation, name: str, device: str) -> Operation:
        """`add` without checks or edges, for the type and attributes of `other`."""
        if name in self._ops:
            return self.add(other.type, name=name)  # which refuses it
        op = other._twin(self, name)
        op._device = device
        self._enter(op)
        return op

    def _connect_checked(
        self, op: Operation, inputs: Sequence[Tensor], control_inputs: list[Operation]
    ) -> None:
        if not isinstance(op.name, str) or not re.fullmatch(VALID_NAME, op.name):
            raise InvalidArgumentError(
                "that is not a valid node name.",
                "start with a letter or digit, and go on with those or _ . - /",
            )
        if op.definition is None:
            registry.op_def(op.type)
        for ref in function_refs(op._attrs):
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
                known = [tensor.known for tensor in op._list_inputs()]
                op.check_signature()
                op.inferred = infer_op(op, known, strict=True)
            except BaseException:
                op.disconnect()
                raise
        self.awaited.update((e, None) for e in control_inputs if e.graph is not self)

    def add_constant(self, value: Array | LazyArray, name: Text = "Const") -> Tensor:
        """Add a Const, under `name` if that is free. `value` must never change."""
        attrs = {"value": value, "dtype": dtypes.as_dtype(value.dtype)}
        return self.add("Const", (), attrs, name=self.unique_name(name), check=False).outputs[0]

    def add_placeholder(self, known: Known, name: Text) -> Tensor:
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
                op: Operation = self._ops.popitem()[1]
                op.disconnect()
                op._is_in_graph = False
            while len(self.functions) > function_count:
                self.functions.popitem()
            self.inner_functions = [name for name in self.inner_functions if name in self.functions]
            self.captures = {t: inner for t, inner in self.captures.items() if inner.op in self}
            raise

    def remove(self, *ops: Operation) -> None:
        """Remove nodes that no other node reads or waits for."""
        op: Operation
        going = set(ops)
        for op in ops:
            users: list[Operation] = list(op.control_outputs) if op.control_outputs else []
            for tensor in op._list_outputs():
                users += tensor.users()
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
            op._is_in_graph = False

    def adopt(self, op: Operation, inputs: Iterable[Tensor]) -> None:
        """Take in a node that another graph has removed. What is known of it must still hold."""
        inferred, op.name = op.inferred, self.unique_name(op.name)
        self._enter(op)
        _connect(op, inputs, ())
        op.inferred, op.instance = inferred, None

    def take(
        self, ops: list[Operation], replacements: Mapping[Tensor, Tensor], prefix: str
    ) -> None:
        """As `copy_ops`, but move the nodes out of their graph, which is then of no more use."""
        moved = set(ops)
        op: Operation
        for op in ops[0].graph.operations if ops else ():
            if op not in moved:
                op.disconnect()
                for waiter in list(op.control_outputs):
                    waiter.remove_control_input(op)
        for op in deadline.checking(ops):
            del op.graph._ops[op.name]
            op.name = self.unique_name(prefix + op.name)
            op.inferred = op.instance = None
            self._enter(op)
            for position, tensor in enumerate(op._list_inputs()):
                if tensor in replacements:
                    op.set_input(position, replacements[tensor])

    def rename(self, op: Operation, name: Text) -> None:
        name = _plain(name)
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
        op: Operation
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


class Function:
    """A body `graph` whose `inputs` are Placeholders, named as the arguments are.

    A call computes `outputs`, and runs `control_outputs` and every other node with effects.
    After editing a body, call `changed()`.
    """

    def __init__(
        self,
        name: Text,
        graph: Graph,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        *,
        output_names: Sequence[str] | None = None,
        control_outputs: Iterable[Operation] = (),
    ) -> None:
        self.name = _plain(name)
        self.graph = graph
        self.inputs = list(inputs)
        self.outputs = list(outputs)
        self.output_names = list(output_names or [f"output_{i}" for i in range(len(outputs))])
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
        if self.graph._watches:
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
                _CallByName,
            )
        return self._definition

    @property
    def has_effects(self) -> bool:
        if self._has_effects is None:
            recurses = extent_of(self).recursing is not None
            self._has_effects = recurses or any(op.has_effects for op in self.graph.operations)
        return self._has_effects

    def roots(self) -> list[Operation]:
        """The nodes that a call runs for their own sake, in the body's order."""
        wanted = {*[tensor.op for tensor in self.outputs], *self.control_outputs}
        keeps = not self.drops_loose_effects
        return [op for op in self.graph.operations if op in wanted or (op.has_effects and keeps)]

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
        ops = self.graph.operations
        return list(dict.fromkeys([function for op in ops for function in op.functions]))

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
        key = tuple([known.key() for known in arguments])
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

    def copy(self, library: dict[str, Function], name: Text | None = None) -> Function:
        """A copy whose body looks up its callees in `library`. It is not added there.

        Without a new `name` it stands for this function, and so has the same variables and tables.
        """
        body = Graph()
        body.functions = library
        ops = self.graph.operations
        if self.drops_loose_effects:
            live = ancestors([*self.roots(), *[tensor.op for tensor in self.inputs]])
            ops = [op for op in ops if op in live]
        copies: dict[Operation, Operation] = copy_ops(ops, body)
        if name is None:
            for op, copy in copies.items():
                if op._attrs.get("shared_name") == "" and op.definition is not None:
                    copy.set_attr("shared_name", self.shared_name_of(op))
        twin: Function = Function(
            name or self.name,
            body,
            [copies[tensor.op].outputs[0] for tensor in self.inputs],
            [copies[tensor.op].output(tensor.index) for tensor in self.outputs],
            output_names=self.output_names,
            control_outputs=[copies[op] for op in self.control_outputs],
        )
        twin.attrs, twin.extra, twin._origin = dict(self.attrs), dict(self.extra), self._origin
        twin._definition = self._definition if name is None else None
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


pickled(Tensor, Operation, Graph, Function)


class _CallByName(Op):
    control_flow = CALL
    family = "Call"
    function: Function

    def shape(self, *arguments: Known) -> Any:
        results = self.function.infer(arguments)
        return results[0] if len(results) == 1 else tuple(results)


def rename_callees(body: Graph, names: dict[str, str]) -> None:
    def renamed(ref: FuncRef) -> FuncRef:
        return ref._replace(name=names.get(ref.name, ref.name))

    for op in body:
        for key, value in op.attr_values.items():
            if refs := [renamed(ref) for ref in function_refs({key: value})]:
                op.set_attr(key, refs if isinstance(value, list) else refs[0])


def unique_function_name(library: dict[str, Function], base: Text) -> str:
    name, count = _plain(base), len(library)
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
    op: Operation
    copy: Operation
    copies: dict[Operation, Operation] = {}
    for op in deadline.checking(ops):
        name = prefix + op.name
        if name in target._ops:
            name = target.unique_name(name)
        try:
            copy = op._twin(target, name)
        except Error as error:
            raise name_node(error, name, op.type) from None
        copies[op] = copy
        target._enter(copy)
        copy._device, copy.extra, copy.assumed = op._device, op.extra, op.assumed
    for op, copy in deadline.checking(copies.items()):
        _connect_copy(op, copy, copies, replacements or {})
    return copies


def _connect_copy(
    op: Operation,
    copy: Operation,
    copies: dict[Operation, Operation],
    replacements: Mapping[Tensor, Tensor],
) -> None:
    copy.is_checked = op.is_checked
    for old in op._list_inputs():
        new = replacements[old] if old in replacements else copies[old.op].output(old.index)
        copy._append_input(new)
        if new.dtype is not old.dtype or new.is_ref != old.is_ref:
            copy.is_checked = False
    for earlier in op.control_inputs or ():
        if earlier in copies:
            copy.add_control_input(copies[earlier])


def _connect(op: Operation, inputs: Iterable[Tensor], control_inputs: Iterable[Operation]) -> None:
    for tensor in inputs:
        op.add_input(tensor)
    for earlier in control_inputs:
        op.add_control_input(earlier)


def _plain(text: Text) -> Text:
    return text if type(text) is str or not isinstance(text, str) else str.__str__(text)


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
