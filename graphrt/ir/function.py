"""Functions: named graphs with inputs and outputs, used by loops, branches and calls."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, ClassVar

from graphrt.errors import AlreadyExistsError, InvalidArgumentError
from graphrt.ir import registry
from graphrt.ir.attrs import FuncRef, function_refs
from graphrt.ir.copying import copy_ops
from graphrt.ir.declare import Op
from graphrt.ir.expansion import Extent, check_limits, extent_of
from graphrt.ir.graph import Graph
from graphrt.ir.inference import infer_body
from graphrt.ir.known import Known
from graphrt.ir.nodes import Operation, Tensor
from graphrt.ir.opdef import ArgDef, OpDef
from graphrt.ir.traits import CALL
from graphrt.ir.walk import ancestors, dependency_order

_MOST_INFERENCES_KEPT = 16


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
