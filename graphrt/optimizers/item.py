"""One graph as a pass sees it, with edits that keep fetched names, control edges and devices."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from graphrt.errors import InvalidArgumentError
from graphrt.ir import deadline, dtypes
from graphrt.ir.blame import name_node
from graphrt.ir.graph import Function, Graph, Operation, Tensor
from graphrt.ir.known import Known
from graphrt.ir.values import Array, LazyArray
from graphrt.optimizers.anchors import Anchors, gather, is_movable
from graphrt.optimizers.budget import Budget
from graphrt.optimizers.ends import BodyEnds, GraphEnds
from graphrt.optimizers.run_state import RunState

_NEW = "/new_"
_MOST_WAITED_FOR = 8


class Item:
    """The main graph, or the body of `function` with its outputs as fetches and inputs as feeds.

    Each function in the library is called by one node, so a pass may edit it for that node.
    `preserved` has the names of the nodes that must stay: those fetched, fed or asked for.
    Shapes are inferred on demand: see `tensor.shape` and `tensor.known`.
    """

    def __init__(
        self,
        graph: Graph,
        fetches: Iterable[str] = (),
        feeds: Iterable[str] = (),
        preserved: Iterable[str] = (),
    ) -> None:
        self.function: Function | None = None
        self._root = self  # the item of the main graph
        self._run = RunState()
        self._stand_ins: dict[str, str] = {}  # for each feed, the user's name of the tensor fed
        self._graph = graph
        self._scales: dict[int, tuple[Array | LazyArray, Array]] = {}  # see passes/fold_scales.py
        self._bodies: dict[Function, Item] = {}
        self._ends: GraphEnds | BodyEnds = GraphEnds(fetches, feeds, preserved)
        self._forget()

    @property
    def fetches(self) -> list[str]:
        return self._ends.fetches

    @property
    def feeds(self) -> list[str]:
        return self._ends.feeds

    @property
    def preserved(self) -> frozenset[str]:
        return self._ends.preserved

    @property
    def graph(self) -> Graph:
        return self._graph

    @graph.setter
    def graph(self, graph: Graph) -> None:
        if function := self.function:
            function.inputs = [graph.tensor(tensor.name) for tensor in function.inputs]
            function.outputs = [graph.tensor(tensor.name) for tensor in function.outputs]
            function.control_outputs = [graph.operation(op.name) for op in function.control_outputs]
            function.graph = graph
            library = self._root.graph.functions
            for added in list(graph.functions.values()):
                if added.name not in library:
                    added.copy_into(library)
            graph.functions = library
        self._graph = graph
        self._forget()

    def _forget(self) -> None:
        """Drop what was worked out from the graph, after edits that were made around this item."""
        self.anchors = Anchors(self._graph)
        self.analyses: dict[type, Any] = {}  # kept until the pass ends or replaces a node
        self._last_read: dict[Operation, int] = {}
        if self.function:
            self._graph, self._ends = self.function.graph, BodyEnds(self.function)

    def body(self, function: Function) -> Item:
        """The item of a function in the library."""
        bodies = self._root._bodies
        if function not in bodies:
            item: Item = Item(function.graph)
            bodies[function] = item
            item.function, item._root = function, self._root
        bodies[function]._run = self._run
        bodies[function]._forget()
        return bodies[function]

    @functools.cached_property
    def budget(self) -> Budget:
        return Budget(self.graph) if self._root is self else self._root.budget

    def _constants_only_for(self, op: Operation) -> list[Array | LazyArray]:
        """The values that would go if `op` did."""
        sources = {tensor.op for tensor in op.inputs if tensor.op.type == "Const"}
        return [
            node.attr_values["value"] for node in sources if not self.is_used_outside(node, [op])
        ]

    def _count_nodes(self) -> int:
        """Those of the graph and of every function in its library."""
        bodies = (function.graph for function in self.graph.functions.values())
        return sum(graph.node_count for graph in (self.graph, *bodies))

    def is_fetched(self, tensor: Tensor) -> bool:
        return tensor.index in self._ends.fetched_ports(tensor.op)

    def is_used(self, tensor: Tensor) -> bool:
        return tensor.is_read_outside(()) or self.is_fetched(tensor)

    def is_used_outside(self, op: Operation, group: Collection[Operation]) -> bool:
        """Whether `op` is preserved, or read or awaited by a node that is not in `group`."""
        if op in self._ends or self._is_read_outside(op, group):
            return True
        return any(user not in group for user in op.control_outputs or ())

    def replace(
        self,
        op: Operation,
        replacement: Tensor | Sequence[Tensor | None] | Operation,
        absorbed: Iterable[Operation] = (),
    ) -> list[Operation]:
        """Put `replacement` in place of the outputs of `op`, and remove what is then unused.

        Outputs that nothing uses may be None or left off the end. `absorbed` are the nodes between
        `op` and those that the replacement reads. Nodes that were just built for the replacement
        take the name, device and control edges of `op`, and are returned.
        """
        self.analyses.clear()
        if isinstance(replacement, Operation):
            if not op.outputs:
                return self._replace_action(op, replacement)
            replacement = replacement.outputs
        outputs = self._checked_replacement(op, replacement)
        new = self._unused_cone(outputs.values())
        heads = dict.fromkeys([tensor.op for tensor in outputs.values()])
        reads = [*outputs.values(), *[tensor for node in new for tensor in node.inputs]]
        kept = [tensor for tensor in reads if tensor.op not in new] if len(heads) == 1 else []
        going = dict.fromkeys([op, *absorbed])
        waits = self.anchors.lost(going, kept)
        self._keep_in_frame(op, [node for node in new if node not in heads])
        for index, tensor in outputs.items() if waits else ():
            if tensor.op not in new:
                outputs[index] = tensor = self._pass_on([tensor], op.name).outputs[0]
                new[tensor.op] = None
            for earlier in waits:
                tensor.op.add_control_input(earlier)
        for node in deadline.checking(new):
            node.device = node.device or op.device
            self._graph.rename(node, self._graph.unique_name(_derived_name(node, list(going))))
        self.hand_over(op, outputs, new)
        return list(new)

    def redirect(self, tensor: Tensor, replacement: Tensor) -> None:
        """Make the nodes that read `tensor` read `replacement`. The node of `tensor` stays."""
        self.analyses.clear()
        implied = self.anchors.implied_by([replacement])
        waits = self.anchors.as_nodes(a for a in self.anchors.of_tensor(tensor) if a not in implied)
        if waits and self.is_used_outside(replacement.op, ()):
            replacement = self._pass_on([replacement], tensor.op.name).outputs[0]
        for earlier in waits:
            replacement.op.add_control_input(earlier)
        self.anchors.release(replacement.op)
        tensor.replace_uses(replacement)

    def hand_over(
        self, op: Operation, outputs: Mapping[int, Tensor], new: Collection[Operation] = ()
    ) -> None:
        """Move the users and the name of `op` to `outputs`, which wait for all that it did.

        Nodes in `new` are left reading `op`, and one of them may be given its name.
        """
        for index, tensor in deadline.checking(outputs.items()):
            _move_uses(op.outputs[index], tensor, new)
        name, graph = op.name, self._graph
        if op.control_outputs or self._ends.is_control_output(op):
            heirs = dict.fromkeys([self.anchors.stand_in(t, [op]) for t in outputs.values()])
            self.move_waiters(op, self._as_few(list(heirs), op), new)
        heir = next(iter(outputs.values())).op
        if heir not in new or any(t.op is not heir or t.index != i for i, t in outputs.items()):
            heir = self._name_holder(op, outputs) if self.keeps_name(op) else op
        sources = op.sources()
        if not self._has_users(op):
            graph.remove(op)
        elif heir is not op:
            graph.rename(op, graph.unique_name(name))
        if heir is not op:
            graph.rename(heir, name)
        self._ends.move_results(op, outputs)
        self.discard(*sources)

    def repeat(self, op: Operation) -> Operation:
        """A second node like `op`, for some of its users to read instead."""
        name = self._graph.unique_name(_derived_name(op, [op]))
        copy = self._graph.add(
            op.type, op.inputs, op.attrs, name=name, device=op.device, check=False
        )
        copy.inferred = op.inferred
        return copy

    def bypass(self, op: Operation) -> None:
        """Remove a node whose outputs are unused. Those that waited for it wait for its sources."""
        self.analyses.clear()
        sources = op.sources()
        self.move_waiters(op, self.anchors.lost([op], ()))
        self._graph.remove(op)
        self.discard(*sources)

    def discard(self, *ops: Operation) -> None:
        """Remove those of `ops` that are unused and have no effects, and then their sources."""
        stack: list[Operation] = list(ops)
        while stack:
            op = stack.pop()
            is_idle = not self._has_users(op) and op in self._graph and op not in self._ends
            if is_idle and is_movable(op):
                stack.extend(op.sources())
                self._graph.remove(op)
                self.anchors.release(op)

    def _replace_action(self, op: Operation, heir: Operation) -> list[Operation]:
        """`replace`, for a node without outputs."""
        for earlier in self.anchors.lost([op], heir.inputs):
            heir.add_control_input(earlier)
        heir.device = heir.device or op.device
        sources = op.sources()
        self.move_waiters(op, [heir], [heir])
        self._graph.remove(op)
        self._graph.rename(heir, op.name)
        self.discard(*sources)
        return [heir]

    def _has_users(self, op: Operation) -> bool:
        return bool(op.control_outputs) or self._is_read_outside(op, ())

    def _is_read_outside(self, op: Operation, group: Collection[Operation]) -> bool:
        """Among many outputs, the search resumes where it last ended, as users go one by one."""
        outputs = op.outputs
        if len(outputs) == 1:
            return outputs[0].is_read_outside(group)
        start = self._last_read.get(op, 0)
        for index in range(start - len(outputs), start):
            if outputs[index].is_read_outside(group):
                self._last_read[op] = index % len(outputs)
                return True
        return False

    def keeps_name(self, op: Operation) -> bool:
        """Whether replacing `op` must leave a node of its name. A function's results need none."""
        return self._ends.keeps_name(op)

    def move_waiters(
        self, op: Operation, heirs: Sequence[Operation], skip: Collection[Operation] = ()
    ) -> None:
        """Make the nodes that wait for `op`, other than `skip`, wait for `heirs` instead."""
        for waiter in [waiter for waiter in op.control_outputs if waiter not in skip]:
            waiter.remove_control_input(op)
            for heir in heirs:
                waiter.add_control_input(heir)
        self._ends.move_control_output(op, heirs)

    def _as_few(self, heirs: list[Operation], op: Operation) -> list[Operation]:
        """What the nodes that wait for `op` may wait for, without an edge for each pair."""
        if min(len(heirs), len(op.control_outputs)) <= _MOST_WAITED_FOR:
            return heirs
        return gather(self._graph, heirs, f"{op.name}/done")

    def _checked_replacement(
        self, op: Operation, replacement: Tensor | Sequence[Tensor | None]
    ) -> dict[int, Tensor]:
        given = [replacement] if isinstance(replacement, Tensor) else list(replacement)
        outputs = {index: tensor for index, tensor in enumerate(given) if tensor is not None}
        if problem := self._why_not_replace(op, outputs):
            fix = "give one tensor of this graph, of the same dtype, for each output in use."
            raise name_node(InvalidArgumentError(problem, fix), op.name, op.type)
        return outputs

    def _why_not_replace(self, op: Operation, outputs: dict[int, Tensor]) -> str | None:
        if self._ends.is_fed(op):
            return "it is fed, so it cannot be replaced."
        if not outputs or (op.definition and max(outputs) >= len(op.outputs)):
            return f"it has {len(op.outputs)} outputs, but {len(outputs)} replacements are given."
        for old in op.outputs:
            new = outputs.get(old.index)
            if new is None:
                if self.is_used(old):
                    return f"its output {old.index} is used, but has no replacement."
            elif not isinstance(new, Tensor) or new.op not in self._graph:
                return f"its replacement {new!r} is not a tensor of this graph."
            elif old.dtype not in (new.dtype, dtypes.unknown):
                return f"its output {old.index} is {old.dtype}, but the replacement is {new.dtype}."
        return None

    def _unused_cone(self, tensors: Iterable[Tensor]) -> dict[Operation, Any]:
        """The nodes that serve nothing but `tensors`, which nothing reads yet."""
        cone: dict[Operation, Any] = {}
        stack: list[Operation] = [tensor.op for tensor in tensors]
        while stack:
            op = stack.pop()
            if op not in cone and not self.is_used_outside(op, cone):
                cone[op] = None
                stack.extend(op.sources())
        return cone

    def _keep_in_frame(self, op: Operation, new: list[Operation]) -> None:
        """A node without inputs would run outside the TF1 loop that `op` is in."""
        sources = [node for node in new if not node.inputs and not node.control_inputs]
        if sources and self.anchors.is_in_loop(op):
            frame = self.anchors.of_tensor(op.inputs[0]) if op.inputs else op.control_inputs
            for earlier in self.anchors.as_nodes(frame, [op]):
                for node in sources:
                    node.add_control_input(earlier)

    def _name_holder(self, op: Operation, outputs: Mapping[int, Tensor]) -> Operation:
        filler = next(iter(outputs.values()))
        ports = range(max(self._ends.fetched_ports(op)) + 1)
        holder = self._pass_on([outputs.get(port, filler) for port in ports], op.name)
        holder.device = op.device
        return holder

    def _pass_on(self, tensors: list[Tensor], name: str) -> Operation:
        name, types = self._graph.unique_name(name), [tensor.dtype for tensor in tensors]
        if len(tensors) == 1:
            return self._graph.add("Identity", tensors, {"T": types[0]}, name=name, check=False)
        return self._graph.add("IdentityN", tensors, {"T": types}, name=name, check=False)


def _derived_name(new: Operation, going: list[Operation]) -> str:
    """A name that points errors and profiles to the user's node: one of the same type, if any."""
    source = ([op for op in going if op.type == new.type] or going)[0]
    return f"{source.name.partition(_NEW)[0]}{_NEW}{new.type.lstrip('_')}"


def _move_uses(old: Tensor, new: Tensor, skip: Collection[Operation]) -> None:
    """Shapes downstream are inferred again only if more is known of `new`."""
    is_alike = old.op.inferred is not None and not says_more(new.known, old.known)
    user: Operation
    for user, position in list(old.uses):
        if user not in skip:
            inferred = user.inferred
            user.set_input(position, new)
            user.inferred = inferred if is_alike else None


def says_more(new: Known, old: Known) -> bool:
    """Whether `new` adds a value, a rank or a size to what `old` tells of the same tensor."""
    if old.constant is not None or new is old:
        return False
    is_narrower = new.shape != old.shape and new.shape.relax(old.shape) == old.shape
    return new.constant is not None or is_narrower
