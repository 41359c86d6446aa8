"""The model that a command is about, with the inputs and outputs that its arguments choose."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from typing import Any, NamedTuple

from graphrt.cli.guessing import likely_inputs, likely_outputs
from graphrt.errors import FailedPreconditionError, InvalidArgumentError, NotFoundError, suggest
from graphrt.formats.locating import find_checkpoint, only_checkpoint
from graphrt.formats.models import Model, read_model
from graphrt.formats.saved_model.meta_graphs import SignatureDef, TensorInfo
from graphrt.formats.saved_model.savers import find_saver
from graphrt.fs import files
from graphrt.fs.files import Location
from graphrt.ir.graph import Graph, Operation, Tensor
from graphrt.ir.shape import Shape
from graphrt.ir.traits import TABLE
from graphrt.ir.walk import ancestors
from graphrt.runtime.saved_model import SavedModel
from graphrt.runtime.session import Session
from graphrt.runtime.signatures import has_own_value

DEFAULT_SIGNATURE = "serving_default"


class Port(NamedTuple):
    """An input or output, under the name that the user knows it by."""

    name: str
    tensor: Tensor
    shape: Shape

    @staticmethod
    def of(tensor: Tensor, name: str | None = None) -> Port:
        return Port(name or tensor.name, tensor, tensor.shape)

    @property
    def type(self) -> str:
        return f"{self.tensor.dtype}{self.shape}"


def signature_ports(infos: dict[str, TensorInfo]) -> list[Port]:
    return [
        Port(key, tensor, tensor.shape if stated.rank is None else stated)
        for key, (tensor, stated) in infos.items()
    ]


def meta_file(prefix: Location) -> Location | None:
    path = files.extended(prefix, ".meta")
    return path if files.is_file(path) else None


class Subject:
    """`outputs` and `targets`, which are nodes without a value, are what is fetched."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.model = _read(args)
        self.graph: Graph = self.model.graph
        self.signature_name = _signature_name(self.model, args.signature)
        self.signature = self.model.signatures.get(
            self.signature_name, SignatureDef({}, {}, {}, "")
        )
        self.outputs: list[Port] = []
        self.targets: list[Operation] = []
        self.cuts: list[Port] = []  # tensors that the user has made inputs
        self._initialize: bool = args.initialize
        self.are_outputs_guessed = not (args.fetch or self.signature_name)
        if args.fetch:
            self._choose_fetches(args.fetch)
        elif self.signature_name:
            self.outputs = signature_ports(self.signature.outputs)
        else:
            self.outputs = list(map(Port.of, likely_outputs(self.graph)))
        self.inputs = signature_ports(self.signature.inputs) or list(
            map(Port.of, likely_inputs(self.graph))
        )

    def _choose_fetches(self, names: list[str]) -> None:
        known = signature_ports(self.signature.outputs)
        for name in dict.fromkeys(names):
            node = self.graph.operation(name) if name in self.graph else None
            is_key = name in self.signature.outputs
            if node and node.definition and not node.outputs and not is_key:
                self.targets.append(node)
            else:
                self.outputs.append(self._find(name, known))

    def find_input(self, name: str) -> Port:
        return self._find(name, self.inputs)

    def _find(self, name: str, known: list[Port]) -> Port:
        for port in known:
            if port.name == name:
                return port
        try:
            return Port.of(self.graph.tensor(name), name)
        except NotFoundError as error:
            if error.node is None:
                hint = error.fix if str(error.fix).endswith("?") else "graph-dump lists the names."
                error.fix = suggest(name, (port.name for port in known), str(hint))
            raise

    @property
    def fetches(self) -> list[Tensor | Operation]:
        if not self.outputs and not self.targets:
            raise InvalidArgumentError("the graph has no likely output.", "name one with --fetch.")
        return [*(port.tensor for port in self.outputs), *self.targets]

    def cut_at(self, ports: list[Port]) -> None:
        self.cuts = ports
        known = {port.tensor for port in self.inputs}
        self.inputs += [port for port in ports if port.tensor not in known]

    def _declared_inputs(self) -> list[Port]:
        """Those that are inputs whatever their op: a signature may name any tensor."""
        return [*signature_ports(self.signature.inputs), *self.cuts]

    def needed_nodes(self, fed: Iterable[Tensor] = ()) -> set[Operation]:
        """The nodes of the main graph that run when the inputs, and `fed`, are given."""
        cut = {*fed, *(p.tensor for p in self._declared_inputs() if not has_own_value(p.tensor))}
        roots = [port.tensor.op for port in self.outputs if port.tensor not in cut]
        return ancestors(
            [*roots, *self.targets],
            lambda op: [t.op for t in op.inputs if t not in cut] + op.control_inputs,
        )

    def used_inputs(self, fed: Iterable[Tensor] = ()) -> list[Port]:
        """The inputs, besides those `fed`, on which the outputs depend."""
        fed = set(fed)
        needed = self.needed_nodes(fed)
        read = {t for op in needed for t in op.inputs} | {port.tensor for port in self.outputs}
        ports = {
            op.outputs[0]: Port.of(op.outputs[0]) for op in self.graph if op.traits.is_feedable
        }
        ports |= {port.tensor: port for port in self._declared_inputs()}
        return [p for t, p in ports.items() if t not in fed and (t in read or t.op in needed)]

    def missing_inputs(self, fed: Iterable[Tensor] = ()) -> list[Port]:
        """The inputs that need a value, besides those `fed`."""
        return [port for port in self.used_inputs(fed) if not has_own_value(port.tensor)]

    @property
    def has_weights(self) -> bool:
        """Whether the values of the variables are at hand."""
        if self.model.format == "compiled model":
            return True
        is_kept_apart = self.model.format != "GraphDef" or find_saver(self.graph) is not None
        return bool(self.model.checkpoint) or self._initialize or not is_kept_apart

    def open_session(self, **options: Any) -> Session:
        """A Session in which the variables and tables have their values."""
        model = self.model
        if model.format == "compiled model" or (
            model.format == "SavedModel" and not self._initialize
        ):
            return SavedModel(model, **options).session
        state = set(model.variables) & self.needed_nodes()
        if state and not self.has_weights:
            raise FailedPreconditionError(
                f"variable {min(op.name for op in state)!r} has no value, as there is no "
                f"checkpoint beside {str(model.path)!r}.",
                "give --checkpoint PREFIX, or --initialize for untrained values.",
            )
        session = SavedModel(model._replace(format="GraphDef"), **options).session
        if initializers := self._initializers():
            session.run(initializers)
        return session

    def _initializers(self) -> list[Operation]:
        """The nodes that first fill the tables, and the variables that no checkpoint does."""
        needed = self.needed_nodes()
        found: dict[Operation, Operation] = {}
        for op in self.graph:
            model = self.model
            is_filled = model.initializers if op.traits.writes == TABLE else model.checkpoint
            if op.traits.overwrites and not is_filled and op.inputs and op not in needed:
                found.setdefault(op.inputs[0].op, op)
        wanted = needed | ancestors(op for state, op in found.items() if state in needed)
        return [
            op
            for state, op in found.items()
            if state in wanted and not any(other.traits.is_feedable for other in ancestors([op]))
        ]


def _read(args: argparse.Namespace) -> Model:
    path = args.model
    if prefix := only_checkpoint(path):
        path = meta_file(prefix)
        if path is None:
            raise InvalidArgumentError(
                f"{str(prefix)!r} is a checkpoint with no .meta file, so it holds only weights.",
                f"give the graph's file, with --checkpoint {str(prefix)!r}.",
            )
    model = read_model(path, args.tags)
    if args.checkpoint:
        return model._replace(checkpoint=find_checkpoint(args.checkpoint))
    return model._replace(checkpoint=None) if args.initialize else model


def _signature_name(model: Model, wanted: str | None) -> str:
    """Empty if the model has none."""
    names = list(model.signatures)
    if wanted is None:
        return DEFAULT_SIGNATURE if DEFAULT_SIGNATURE in names else next(iter(names), "")
    if wanted not in names:
        raise NotFoundError(
            f"the model has no signature {wanted!r}; it has {files.listing(names)}.",
            suggest(wanted, names, "use one of those, or name the outputs with --fetch."),
        )
    return wanted
