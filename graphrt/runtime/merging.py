"""Puts signatures from any graphs into one, in which they share the state that they shared."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from graphrt.errors import Error, UnimplementedError
from graphrt.formats.graphdef import versions
from graphrt.formats.graphdef.functions import generic_functions
from graphrt.formats.models import Model
from graphrt.formats.saved_model.contents import Contents, Stored
from graphrt.formats.saved_model.editing import every_node
from graphrt.formats.saved_model.meta_graphs import SignatureDef
from graphrt.formats.saved_model.portability import valid_name
from graphrt.formats.saved_model.savers import ASSET, find_saver
from graphrt.ir.blame import name_node
from graphrt.ir.context import Context
from graphrt.ir.graph import (
    Graph,
    Operation,
    Tensor,
    copy_ops,
    rename_callees,
    unique_function_name,
)
from graphrt.ir.resources import makes_state
from graphrt.ir.shape import UNKNOWN
from graphrt.ir.subgraph import extract
from graphrt.ir.traits import TABLE
from graphrt.ir.walk import ancestors
from graphrt.ops.stateful.tables import HashTable
from graphrt.ops.stateful.variables import Variable
from graphrt.runtime.assets import Assets, Home, mark_vocabulary
from graphrt.runtime.initializers import repeatable_steps, steps_for
from graphrt.runtime.restoring import steady_state
from graphrt.runtime.signature_graphs import SignatureGraph, moved


class Label(NamedTuple):
    name: str
    trainable: bool


class Source(NamedTuple):
    """Signatures, in a private graph, whose state lies in `context`.

    The dicts go by that state. `labels` has the variables that are to be listed, in order; and
    `origins` the nodes that make a loaded model's, where the graph is not from `home` itself.
    """

    cut: SignatureGraph
    context: Context
    labels: Mapping[Any, Label]
    home: Home | None = None
    origins: Mapping[Any, tuple[Home, Operation]] = {}


def storage_of(op: Operation, context: Context) -> Any:
    """The variable or the table that the node makes."""
    return op.declared.execute(context, *(tensor.known.value for tensor in op.inputs))  # type: ignore[misc]


def values_of(storage: Any) -> tuple[Any, ...]:
    if isinstance(storage, Variable):
        return (storage.read(),)
    return storage.export() if storage.is_ready else ()


def merge(sources: Sequence[Source]) -> Contents:
    merger, signatures = _Merger(), dict[str, SignatureDef]()
    for source in sources:
        signatures |= merger.add_signatures(source)
    initializers = [
        op for home in list(merger.homes.values()) for op in merger.add_initializers(home)
    ]
    models = [home.model for home in merger.homes.values()]
    return Contents(
        merger.graph,
        signatures,
        initializers,
        merger.read_state(sources),
        merger.assets.files,
        tags=(),
        foreign_ops=frozenset().union(*(m.carried.op_types for m in models if m.carried)),
        wants_objects=all(s.home is None or s.home.model.objects is not None for s in sources),
    )


class _Merger:
    """A piece of state goes by its model's graph and its key there; or else by itself."""

    def __init__(self) -> None:
        self.graph = Graph()
        self.assets = Assets()
        self.homes: dict[Graph, Home] = {}
        self._makers: dict[Hashable, Operation] = {}
        self._storages: dict[Hashable, Any] = {}  # of what no initializer sets
        self._converted: set[Hashable] = set()  # TF1's references, which traces take as resources
        self._constants: dict[int, Tensor] = {}  # by the id of the value

    def add_signatures(self, source: Source) -> dict[str, SignatureDef]:
        graph, pieces = source.cut.graph, {}
        if source.home is not None:
            self.homes.setdefault(source.home.model.graph, source.home)
            _refuse_unknown_state(graph, source.home.model)
        for op in every_node(graph):
            mark_vocabulary(op, source.context)
        for op in filter(makes_state, every_node(graph)):
            piece = storage = storage_of(op, source.context)
            home, node = source.origins.get(storage, (source.home, op))
            if home is not None:
                self.homes.setdefault(home.model.graph, home)
                piece = home.model.graph, node.declared.key  # type: ignore[attr-defined]
                if node.outputs[0].is_ref != op.outputs[0].is_ref:
                    self._converted.add(piece)
            pieces[op] = piece
            label = source.labels.get(storage)
            self._add_maker(op, piece, label.name if label else op.name)
            if not _fills_itself(op, storage):
                self._storages[piece] = storage
        tensors, _ = self._copy(graph, pieces, source.home)
        return moved(source.cut.signatures, tensors.__getitem__)

    def add_initializers(self, home: Home) -> list[Operation]:
        """Those for the model's state that is in use here. That is then not stored."""
        own = home.model.graph

        def keys_among(pieces: Any) -> set[Hashable]:
            return {piece[1] for piece in pieces if isinstance(piece, tuple) and piece[0] is own}

        steps = repeatable_steps(home.model, keys_among(self._converted))
        if not (steps := steps_for(steps, keys_among(self._makers))):
            return []
        graph, names, _ = extract(own, list(steps))
        pieces = {op: (own, op.declared.key) for op in filter(makes_state, every_node(graph))}  # type: ignore[attr-defined]
        for op, piece in pieces.items():
            self._add_maker(op, piece, op.name)
            self._storages.pop(piece, None)
        _, copies = self._copy(graph, pieces, home)
        return [copies[op] for op in map(graph.operation, names) if op in copies]

    def read_state(self, sources: Sequence[Source]) -> list[Stored]:
        """All at one moment. The listed variables come first."""
        labels = {storage: label for s in sources for storage, label in s.labels.items()}
        with steady_state(sources[0].context.epoch, self._storages.values()):
            values = {piece: values_of(storage) for piece, storage in self._storages.items()}
        state = {}
        for piece, node in self._makers.items():
            storage, held = self._storages.get(piece, piece), values.get(piece, ())
            state[storage] = Stored(node, held, node.name)
            if storage in labels:
                state[storage] = state[storage]._replace(**labels[storage]._asdict())
            if len(held) == 1 and not node.attrs["shape"].is_compatible_with(
                getattr(held[0], "shape", None)
            ):
                node.set_attr("shape", UNKNOWN)
        return [state[storage] for storage in {**labels, **state} if storage in state]

    def _add_maker(self, op: Operation, piece: Hashable, name: str) -> None:
        if op.traits.creates == TABLE and not isinstance(op.declared, HashTable):
            raise _needs_whole_model(op)
        if (maker := self._makers.get(piece)) is None:
            graph = self.graph
            name = graph.unique_name(valid_name(name))
            settings = [graph.add_constant(t.known.constant, f"{name}/key") for t in op.inputs]  # type: ignore[arg-type]
            attrs = {key: op.attrs[key] for key in op.definition.attrs}  # type: ignore[union-attr]
            maker = graph.add(op.type, settings, attrs, name=name, device=op.device, check=False)
            _name_state(maker, name)
            self._makers[piece] = maker
        elif maker.outputs[0].is_ref != op.outputs[0].is_ref:
            error = UnimplementedError(
                "one signature takes this TF1 state as a reference, and another as a resource.",
                "call each of the model's signatures from a graphrt.function, and save those.",
            )
            raise name_node(error, op.name, op.type)

    def _copy(
        self, graph: Graph, pieces: Mapping[Operation, Hashable], home: Home | None
    ) -> tuple[dict[Tensor, Tensor], dict[Operation, Operation]]:
        """Take in a private graph. Gives what each of its tensors and other nodes has become."""
        if "versions" in graph.extra:
            versions.take_over(self.graph, graph)
        self.graph.extra["library"] = self.graph.extra.get("library", b"") + generic_functions(
            graph
        )
        tensors = {}
        for op in every_node(graph):
            if ASSET in op.attrs:
                self.assets.add(op, home, self.homes.values())
            if op in pieces and op.graph is graph:
                tensors[op.outputs[0]] = self._makers[pieces[op]].outputs[0]
            elif op in pieces:
                _name_state(op, self._makers[pieces[op]].name)
            elif (
                op.graph is graph
                and _is_plain_constant(op)
                and id(op.attrs["value"]) in self._constants
            ):
                tensors[op.outputs[0]] = self._constants[id(op.attrs["value"])]
        self._add_functions(graph)
        copies = copy_ops(
            [op for op in graph if tensors.keys().isdisjoint(op.outputs)], self.graph, tensors
        )
        for op, copy in copies.items():
            copy.attrs.pop("_class", None)  # whose names may now be those of others
            tensors |= zip(op.outputs, copy.outputs, strict=True)
            if _is_plain_constant(copy):
                self._constants[id(copy.attrs["value"])] = copy.outputs[0]
        return tensors, copies

    def _add_functions(self, graph: Graph) -> None:
        library, own = self.graph.functions, graph.functions
        names = {name: unique_function_name(library | own, name) for name in own if name in library}
        for name, function in list(own.items()):
            function.name = names.get(name, name)
            function.changed()
        for body in (graph, *(function.graph for function in own.values())):
            rename_callees(body, names)
            for op in (op for op in body if op.type in names):
                op.call_instead(own[op.type])
        for function in own.values():
            library[function.name], function.graph.functions = function, library


def _name_state(op: Operation, name: str) -> None:
    given = {"container": "", "shared_name": name, "use_node_name_sharing": True, "debug_name": ""}
    for key in given.keys() & op.attrs.keys():
        op.set_attr(key, given[key])


def _is_plain_constant(op: Operation) -> bool:
    return op.type == "Const" and not op.control_inputs and ASSET not in op.attrs


def _fills_itself(maker: Operation, storage: Any) -> bool:
    """Whether there is nothing to store but what the graph itself will write."""
    is_blank = not (storage.has_value if isinstance(storage, Variable) else storage.is_mutable)
    return is_blank and any(user.traits.overwrites for user in maker.outputs[0].consumers())


def _refuse_unknown_state(graph: Graph, model: Model) -> None:
    """Such as another library's tokenizer, which the model's initializers or saver set up."""
    saver = find_saver(model.graph)
    restores = map(model.graph.operation, saver.restore if saver else ())
    starting = {op.name for op in ancestors([*model.initializers, *restores])}
    for op in graph:
        is_foreign = op.definition is None or not op.definition.is_built_in
        if is_foreign and not op.inputs and op.name in starting:
            raise _needs_whole_model(op)


def _needs_whole_model(op: Operation) -> Error:
    error = UnimplementedError(
        "its state can be saved only with the whole model that it was loaded with.",
        "save that model itself, without optimizing it.",
    )
    return name_node(error, op.name, op.type)
