"""A graph as text, a node to a line, with each function's body under its first caller."""

from __future__ import annotations

from collections.abc import Iterator

from graphrt.cli.snapshots import MAIN, Body, Node, Snapshot, reference
from graphrt.cli.terminal import Line, Styled, dim

_DEEPEST_INDENT = 40


def listing_lines(snapshot: Snapshot) -> Iterator[Line]:
    shown: set[str] = set()
    called = {name for body in snapshot.values() for n in body.nodes.values() for name in n.calls}
    for root in sorted(snapshot, key=lambda name: (name != MAIN, name in called)):
        if root in shown:
            continue
        shown.add(root)
        stack = [_body_items(root, snapshot[root])]
        while stack:
            item = next(stack[-1], None)
            indent = "    " * min(len(stack) - 1, _DEEPEST_INDENT)
            if item is None:
                stack.pop()
            elif not isinstance(item, str):
                yield [indent, *item]
            elif item in shown:
                yield [indent, dim(f"    function {item} is shown above")]
            else:
                shown.add(item)
                stack.append(_body_items(item, snapshot[item]))


def _body_items(name: str, body: Body) -> Iterator[Line | str]:
    """The lines of one body, and after each call the names of its functions."""
    if name == MAIN:
        yield [Styled("graph", "bold magenta"), " {"]
    else:
        arguments = ", ".join(f"{each}: {body.nodes[each].types[0]}" for each in body.inputs)
        yield [Styled("function ", "bold magenta"), Styled(name, "bold"), f"({arguments}) {{"]
    is_argument = set(body.inputs).__contains__
    for node in body.nodes.values():
        if not is_argument(node.name):
            yield ["  ", *node_line(node)]
            yield from node.calls
    if body.outputs:
        yield ["  ", Styled("return ", "bold magenta"), ", ".join(map(reference, body.outputs))]
    yield ["}"]


def node_line(node: Node) -> Line:
    """`name = Op(inputs, ^controls, attribute=value) -> types`."""
    operands = [*map(reference, node.inputs), *(f"^{name}" for name in node.controls)]
    attrs = ", ".join(f"{name}={text}" for name, text in node.attrs)
    return [
        f"{node.name} = ",
        Styled(node.op, "bold blue" if node.is_known else "bold red"),
        f"({', '.join(operands)}{', ' if operands and attrs else ''}",
        dim(attrs),
        ")",
        Styled(f" -> {', '.join(node.types)}" if node.types else "", "cyan"),
        dim(f" on {node.device}" if node.device else ""),
    ]
