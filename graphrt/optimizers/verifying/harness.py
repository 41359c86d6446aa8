"""Makes a snapshot give the same results for the same inputs, whatever state it keeps."""

from __future__ import annotations

import zlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from graphrt.errors import Error
from graphrt.ir import dtypes
from graphrt.ir.declare import ArrayModule, Op, op
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Graph, Operation, Tensor
from graphrt.ir.known import Known
from graphrt.ir.runners import Evaluator, Runner
from graphrt.ir.shape import UNKNOWN, Shape
from graphrt.ir.subgraph import copy_graph
from graphrt.ir.traits import TABLE, VARIABLE
from graphrt.ir.values import Array
from graphrt.optimizers.ends import split_name
from graphrt.optimizers.verifying.changes import accumulates
from graphrt.optimizers.verifying.comparing import TOLERANCE
from graphrt.optimizers.verifying.snapshots import Place, Snapshot, places

Results = dict[str, Array]


@op("_Shake", inputs="x: T", outputs="y: T")
class Shake(Op):
    """Moves each element by up to half the tolerance. A negated `seed` moves it the other way.

    With `keeps_order`, ties stay ties, so that dropping an op that makes them is never excused.
    """

    T: DType
    seed: int
    keeps_order: bool

    def shape(self, x: Known) -> Shape:
        return x.shape

    def evaluate(self, xp: ArrayModule, x: Array) -> Array:
        rng = np.random.default_rng([abs(self.seed), zlib.crc32(self.node_name.encode())])
        if self.keeps_order:
            phases = 20 * np.log(np.abs(x).astype(np.float64)) + rng.uniform(0, 2 * np.pi)
            steps = np.nan_to_num(np.sin(phases))
        else:
            steps = rng.uniform(-1, 1, x.shape)
        return x * (1 + np.sign(self.seed) * TOLERANCE[self.T] / 2 * steps)


def variables_of(snapshot: Snapshot) -> dict[str, Operation]:
    """One node that declares each variable, by the variable's name."""
    nodes = (node for node in snapshot.nodes.values() if node.traits.creates == VARIABLE)
    return {n.attrs["shared_name"] or n.name: n for n in nodes if not n.attrs["dtype"].is_handle}


def random_places(snapshot: Snapshot) -> frozenset[Place]:
    return frozenset(place for place, node in snapshot.nodes.items() if _is_random(node))


class Harness:
    """Runs a snapshot with its variables as further inputs and results.

    Random nodes in `told_apart` get a seed of their own. The others, which a pass has moved, share
    one. `shaken` nodes are given rounding errors, drawn from `seed`.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        evaluator: Evaluator,
        variables: Mapping[str, Operation],
        told_apart: Collection[Place] = (),
        shaken: Sequence[Place] = (),
        seed: int = 0,
    ) -> None:
        self.graph = graph = copy_graph(snapshot.graph)
        self._evaluator = evaluator
        self._runner: Runner | None = None
        nodes = dict(places(graph))
        for place in shaken:
            _shake(nodes[place], seed)
        for number, (place, node) in enumerate(nodes.items()):
            if _is_random(node):
                _seed(node, place, number, is_told_apart=place in told_apart)
        self.keeps_state = any(_is_random(n) or n.traits.creates == TABLE for n in nodes.values())
        self._fetches = {name: _as_fetch(graph, name) for name in snapshot.fetches}
        for name, fetch in self._fetches.items():
            if isinstance(fetch, Tensor):
                self._fetches[name] = _after_shaking(fetch)
        self._variables = {name: _expose(graph, name, node) for name, node in variables.items()}

    def run(
        self, inputs: Mapping[str, Any], timeout: float | None, also: Sequence[str] = ()
    ) -> Results | Error:
        """The fetches, the tensors named in `also` and the variables afterwards; or the error."""
        fetches = self._fetches | {name: self.graph.tensor(name) for name in also}
        feeds = {
            name: value
            for name, value in inputs.items()
            if name not in self._variables and split_name(name)[0] in self.graph
        }
        starts = {start: inputs[name] for name, (start, _, _) in self._variables.items()}
        reads = {name: read for name, (_, _, read) in self._variables.items()}
        try:
            if self._runner is None or self.keeps_state:
                self._runner = self._evaluator(self.graph)
            if starts:
                self._runner.run([write for _, write, _ in self._variables.values()], starts, None)
            values = self._runner.run(fetches, feeds, timeout)
            values |= self._runner.run(reads, {}, None) if reads else {}
        except Error as error:
            return error
        return {
            name: np.asarray(values[name], object if isinstance(values[name], bytes) else None)
            for name, fetch in (fetches | reads).items()
            if isinstance(fetch, Tensor) and not fetch.dtype.is_handle
        }


def _as_fetch(graph: Graph, name: str) -> Tensor | Operation:
    node_name, port = split_name(name)
    node = graph.operation(node_name)
    return node.output(port) if node.outputs else node


def _is_random(node: Operation) -> bool:
    return "seed2" in node.attrs and node.has_effects


def _seed(node: Operation, place: Place, number: int, *, is_told_apart: bool) -> None:
    if not (node.attrs["seed"] or node.attrs["seed2"]):
        node.set_attr("seed", 1 + is_told_apart * zlib.crc32(repr(place).encode()))
    if place[0]:  # nodes of one name and seed would share a stream, until they are inlined
        node.graph.rename(node, node.graph.unique_name(f"{node.name}/stream_{number}"))


def _expose(graph: Graph, name: str, node: Operation) -> tuple[Tensor, Operation, Tensor]:
    """A placeholder, a node that assigns it to the variable, and a read of the variable."""
    dtype, shared_name = node.attrs["dtype"], node.attrs["shared_name"] or node.name
    attrs = {**node.attrs, "shared_name": shared_name, "shape": UNKNOWN}
    (handle,) = graph.add(node.type, (), attrs).outputs
    start = graph.add_placeholder(Known(dtype), f"{name}/start")
    if handle.is_ref:
        write = graph.add("Assign", [handle, start], {"T": dtype, "validate_shape": False})
        return start, write, handle
    write = graph.add("AssignVariableOp", [handle, start], {"dtype": dtype})
    return start, write, graph.add("ReadVariableOp", [handle], {"dtype": dtype}).outputs[0]


def _shake(node: Operation, seed: int) -> None:
    """Terms that cancel make the error of a sum larger than its result tells, so shake them too."""
    graph = node.graph

    def shaken(tensor: Tensor, *, keeps_order: bool) -> Tensor:
        attrs = {"T": tensor.dtype, "seed": seed, "keeps_order": keeps_order}
        return graph.add("_Shake", [tensor], attrs).outputs[0]

    for position, tensor in enumerate(node.inputs if accumulates(node) else ()):
        if tensor.dtype in dtypes.INEXACT:
            node.set_input(position, shaken(tensor, keeps_order=False))
    result = node.outputs[0]
    result.replace_uses(moved := shaken(result, keeps_order=True))
    for function in graph.functions.values():
        if function.graph is graph:
            function.outputs = [moved if t is result else t for t in function.outputs]
            function.changed()


def _after_shaking(tensor: Tensor) -> Tensor:
    users = tensor.consumers()
    return users[0].outputs[0] if [user.type for user in users] == ["_Shake"] else tensor
