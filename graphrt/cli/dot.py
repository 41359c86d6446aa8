"""A graph in Graphviz's DOT language, with a cluster for each function."""

from __future__ import annotations

from collections.abc import Iterator

from graphrt.cli.snapshots import MAIN, Body, Node, Snapshot
from graphrt.errors import printable

_LONGEST_LABEL_LINE = 200
_FILLS = {"Const": "#f1f3f5", "Placeholder": "#d3f9d8"}
_ORDINARY, _UNKNOWN = "#e7f5ff", "#ffc9c9"

Ids = dict[tuple[str, str], str]


def dot_lines(snapshot: Snapshot) -> Iterator[str]:
    """Nodes are numbered, so that the model's own text appears only inside quoted labels."""
    places = ((name, node) for name, body in snapshot.items() for node in body.nodes)
    ids = {place: f"n{number}" for number, place in enumerate(places)}
    clusters = {name: f"cluster_{number}" for number, name in enumerate(snapshot)}
    yield "digraph model {"
    yield "  compound=true;"
    yield '  node [shape=box, style="rounded,filled", fontname=Helvetica, fontsize=10];'
    yield from (f"  {line}" for line in _statements(MAIN, snapshot[MAIN], ids))
    for name, body in snapshot.items():
        if name != MAIN:
            yield f"  subgraph {clusters[name]} {{"
            yield f"    label={_label(name)};"
            yield from (f"    {line}" for line in _statements(name, body, ids))
            yield "  }"
        for node in body.nodes.values():
            for callee in node.calls:
                for first in list(snapshot[callee].nodes)[:1]:
                    ends = f"{ids[name, node.name]} -> {ids[callee, first]}"
                    yield f"  {ends} [style=dotted, lhead={clusters[callee]}];"
    yield "}"


def _statements(name: str, body: Body, ids: Ids) -> Iterator[str]:
    for node in body.nodes.values():
        label = _label(node.name, node.op, *node.types[:1])
        yield f'{ids[name, node.name]} [label={label}, fillcolor="{_fill(node)}"];'
    for node in body.nodes.values():
        target = ids[name, node.name]
        for source, index in node.inputs:
            yield f"{ids[name, source]} -> {target}{f' [taillabel={index}]' if index else ''};"
        for source in node.controls:
            yield f"{ids[name, source]} -> {target} [style=dashed];"


def _fill(node: Node) -> str:
    return _FILLS.get(node.op, _ORDINARY) if node.is_known else _UNKNOWN


def _label(*lines: str) -> str:
    """Graphviz gives a meaning to backslashes and to HTML entities, even between quotes."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    escaped = (printable(line)[:_LONGEST_LABEL_LINE].translate(escapes) for line in lines)
    return '"' + "\\n".join(escaped) + '"'
