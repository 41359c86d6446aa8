"""A model that is to be written as a SavedModel, whatever it came from."""

from __future__ import annotations

from typing import NamedTuple

from graphrt.formats.checkpoint.writer import Item
from graphrt.formats.saved_model.meta_graphs import SignatureDef
from graphrt.fs.files import Location
from graphrt.ir.graph import Graph, Operation
from graphrt.ir.traits import VARIABLE
from graphrt.ir.values import Array, LazyArray


class Stored(NamedTuple):
    """A variable or a table, which `node` makes in the main graph.

    `values` has a variable's value, or a table's keys and values; or nothing, if it is for the
    initializers to set. A checkpoint has them under `key`, unless objects are written for them.
    """

    node: Operation
    values: tuple[Array | LazyArray, ...]
    key: str
    part: str = ""  # of the tensor under that key, as a saver spells it
    name: str | None = None  # of a variable that the model lists as its own
    trainable: bool = False

    @property
    def is_variable(self) -> bool:
        return self.node.traits.creates == VARIABLE

    @property
    def can_change(self) -> bool:
        return self.is_variable or self.node.traits.is_mutable


class Contents(NamedTuple):
    """The writer edits `graph` and the lists. A node that gives an asset's path has `ASSET`."""

    graph: Graph
    signatures: dict[str, SignatureDef]
    initializers: list[Operation]
    state: list[Stored]
    files: dict[str, Location]  # to copy, by their paths in the folder, as in "assets/words.txt"
    tags: tuple[str, ...]
    foreign_ops: frozenset[str]  # those that some TensorFlow must have, since it wrote them
    wants_objects: bool = False  # as TF2 writes them
    # Of a model that is written as it was loaded: its MetaGraphDef without the graph; and what
    # its checkpoint holds besides `state`. That is all, if the graph has a saver.
    meta: bytes = b""
    items: tuple[Item, ...] = ()
