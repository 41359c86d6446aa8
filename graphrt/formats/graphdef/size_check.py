"""Counts what a file would become, so that one past the limits is refused before it is built."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from graphrt import limits
from graphrt.errors import Error, ResourceExhaustedError
from graphrt.formats.graphdef import nodes
from graphrt.formats.graphdef.attributes import AttrDecoder
from graphrt.formats.graphdef.functions import is_generic
from graphrt.formats.protobuf import scanning
from graphrt.formats.protobuf.schema import MOST_NESTED_MESSAGES, Message, nested_too_deeply
from graphrt.ir import registry
from graphrt.ir.opdef import OpDef

_ROUTES_TO_NODES = ((1,), (2, 1, 3))  # node; library, function, node_def
_ROUTE_TO_FUNCTIONS = (2, 1)


def check_text(text: bytes) -> None:
    """Look at any model in text form, as UTF-8, before it is parsed."""
    depth, count = scanning.measure_text(text)
    if depth > limits.current().nesting:
        raise limits.exceeded("nesting", f"its braces are nested {depth:,} deep")
    if depth > MOST_NESTED_MESSAGES:
        raise nested_too_deeply()
    if count > limits.current().nodes:
        raise _too_many(count)


def check_serialized(data: bytes) -> None:
    """Look at a GraphDef before it is parsed."""
    most = limits.current().nodes
    routes = (*_ROUTES_TO_NODES, _ROUTE_TO_FUNCTIONS)
    if any(scanning.count_messages(data, route, most) > most for route in routes):
        raise _too_many(most + 1)


def check_parsed(graph: Message, decoder: AttrDecoder) -> None:
    """Count a node once for each output, since a few bytes can declare a million of those."""
    functions = graph.library.function
    signatures = [f.signature for f in functions if not is_generic(f.signature)]
    size_check = _SizeCheck({s.name: len(s.output_arg) for s in signatures}, decoder)
    total = size_check.count(graph.node, in_function=False)
    for function in functions:
        total += len(function.signature.input_arg)
        total += size_check.count(function.node_def, in_function=True)
    if total > limits.current().nodes:
        raise _too_many(total, ", counting each once for each output")
    if total > (most := limits.planning().added_nodes):
        bodies = (graph.node, *(function.node_def for function in functions))
        written = sum(1 + len(node.input) for body in bodies for node in body)
        if total > 2 * written + most:
            raise limits.exceeded("added_nodes", f"its nodes declare {total:,} outputs")


def _too_many(count: int, how: str = "") -> ResourceExhaustedError:
    return limits.exceeded("nodes", f"it has {count:,} nodes or more{how}")


class _SizeCheck:
    def __init__(self, function_results: dict[str, int], decoder: AttrDecoder) -> None:
        self._function_results = function_results
        self._decoder = decoder
        self._plain: dict[str, int] = {}  # the count for each op type that always has the same

    def count(self, body: Sequence[Message], *, in_function: bool) -> int:
        total, plain = 0, self._plain
        lists: dict[str, int] = {}  # by node; a function's nodes can read all of one at once
        unknown: dict[str, int] = {}  # by node; each has as many outputs as are read
        for node in body:
            op_type = node.op
            if op_type in plain:
                total += plain[op_type]
            elif (definition := registry.find(op_type)) is None:
                if op_type in self._function_results:
                    total += plain.setdefault(op_type, self._function_results[op_type] or 1)
                else:
                    total, unknown[node.name] = total + 1, 0
            elif any(arg.is_list for arg in definition.outputs):
                lists[node.name] = self._outputs(node, definition)
                total += lists[node.name] or 1
            else:
                total += plain.setdefault(op_type, len(definition.outputs) or 1)
        if not (lists if in_function else unknown):
            return total
        for text in (text for node in body for text in node.input):
            name, _, output = text.partition(":") if in_function else text.rpartition(":")
            if in_function and ":" not in output:
                total += lists.get(name, 0)
            elif not in_function and name in unknown:
                unknown[name] = max(unknown[name], nodes.output_index(output) or 0)
        return total + sum(unknown.values())

    def _outputs(self, node: Message, definition: OpDef) -> int:
        with contextlib.suppress(Error):  # the reader will say what is wrong, and where
            attrs = self._decoder.decode(node.attr[:])
            definition.complete_attrs(attrs)
            return sum(arg.length(attrs) for arg in definition.outputs)
        return 1
