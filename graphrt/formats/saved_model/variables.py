"""A model's variables as TensorFlow's loader lists them: their names, order and trainability."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from graphrt.formats.protobuf.schema import parse
from graphrt.formats.saved_model.messages import OBJECTS
from graphrt.formats.saved_model.objects import Objects
from graphrt.formats.saved_model.savers import variable_nodes
from graphrt.ir.graph import Graph, Operation
from graphrt.ir.traits import VARIABLE


class SavedVariable(NamedTuple):
    node: Operation
    name: str
    trainable: bool


class Listing(NamedTuple):
    """Keras lists a model's own variables, and leaves out those of its optimizer, say."""

    described: list[SavedVariable]
    variables: list[SavedVariable]
    trainable_variables: list[SavedVariable]


def list_variables(
    graph: Graph, objects: Objects | None, collections: Mapping[str, Sequence[bytes]]
) -> Listing:
    """It may add nodes, for variables that no function reads."""
    if objects is None:
        found = _of_collections(graph, collections)
        return Listing(found, found, [variable for variable in found if variable.trainable])
    by_number = {
        number: SavedVariable(node, message.name or "Variable", message.trainable)
        for number, message in objects.variables().items()
        if (node := objects.tensor(number).op).traits.creates == VARIABLE
    }

    def listed(attribute: str, otherwise: list[SavedVariable]) -> list[SavedVariable]:
        numbers = objects.items_of(attribute)
        return otherwise if numbers is None else [by_number[n] for n in numbers if n in by_number]

    found = list(by_number.values())
    variables = listed("variables", found)
    trainable = listed("trainable_variables", [v for v in variables if v.trainable])
    return Listing(found, variables, trainable)


def _of_collections(
    graph: Graph, collections: Mapping[str, Sequence[bytes]]
) -> list[SavedVariable]:
    def flags(collection: str) -> dict[str, bool]:
        messages = (parse(OBJECTS.VariableDef, data) for data in collections.get(collection, ()))
        return {message.variable_name.partition(":")[0]: message.trainable for message in messages}

    listed, trained = flags("variables") | flags("local_variables"), flags("trainable_variables")
    nodes = [graph.operation(name) for name in listed if name in graph]
    if not listed:  # a file that TensorFlow's Python did not write
        nodes = variable_nodes(graph)
        listed = {op.name: op.attrs["dtype"].is_floating for op in nodes}
    return [
        SavedVariable(op, op.name, op.name in trained if trained else listed[op.name])
        for op in nodes
        if op.traits.creates == VARIABLE
    ]
