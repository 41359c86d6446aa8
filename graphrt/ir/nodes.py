"""A graph's nodes, and the tensors between them.

The lists and dicts here are for reading. Edit through the methods, which keep the use lists true.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NoReturn

from graphrt import limits
from graphrt.errors import Error, InvalidArgumentError, NotFoundError, suggest
from graphrt.ir import dtypes, registry
from graphrt.ir.attrs import function_refs
from graphrt.ir.blame import blame, name_node
from graphrt.ir.declare import Op, instantiate
from graphrt.ir.dtypes import DType
from graphrt.ir.inference import infer_upstream
from graphrt.ir.known import Known
from graphrt.ir.opdef import OpDef
from graphrt.ir.operators import TensorOperators
from graphrt.ir.shape import Shape
from graphrt.ir.traits import Traits
from graphrt.ir.values import Array

if TYPE_CHECKING:
    from graphrt.ir.function import Function
    from graphrt.ir.graph import Graph

_MOST_SHIFTED = 64  # control inputs, when one before them goes; past that the last takes its place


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
        self.inputs: list[Tensor] = []
        self.outputs: list[Tensor] = []
        self.control_inputs: list[Operation] = []
        self.control_outputs: dict[Operation, int] = {}  # with this node's place among theirs
        self.inferred: list[Known] | None = None
        self.assumed: list[Known] | None = None  # stands in for the shape rule, and is kept
        self.instance: Op | None = None
        self.is_checked = False
        function = graph.functions.get(op_type)
        self.definition: OpDef | None = function.definition if function else registry.find(op_type)
        self.traits = self.definition.traits if self.definition else Traits
        if self.definition is not None:
            self.definition.complete_attrs(attrs)
            for arg in self.definition.outputs:
                for dtype in arg.dtypes(attrs):
                    position = len(self.outputs)
                    self.outputs.append(graph.tensor_type(self, position, dtype, arg.is_ref))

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
        if self.instance is None:
            definition = self.definition or registry.op_def(self.type)
            self.instance = instantiate(definition, self.attrs, self.name, self.graph.functions)
        return self.instance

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
        self.instance = self.inferred = None
        self.is_checked = False
        self._edited()

    def call_instead(self, function: Function) -> None:
        """Make a call by name go to `function`, which has the same signature."""
        self.type, self.definition = function.name, function.definition
        self.traits = self.definition.traits
        self.instance = self.inferred = None
        self._edited()

    def add_input(self, tensor: Tensor) -> None:
        tensor.uses[self, len(self.inputs)] = None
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
        self.inputs, self.control_inputs = [], []
        self.is_checked = False

    def __repr__(self) -> str:
        return f"<Operation {self.name!r} ({self.type})>"
