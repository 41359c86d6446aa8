"""What is fed to a graph and fetched from it: by name in the main graph, by node in a body."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from graphrt.ir.graph import Function, Operation, Tensor, Text


class GraphEnds:
    """A replacement takes the name of the node that it replaces, so these never change."""

    def __init__(self, fetches: Iterable[str], feeds: Iterable[str], kept: Iterable[str]) -> None:
        self.fetches, self.feeds = list(fetches), list(feeds)
        self._ports: dict[str, set[int]] = {}
        for node, port in map(split_name, [*self.fetches, *kept]):
            self._ports.setdefault(node, set()).add(port)
        self._fed = {split_name(name)[0] for name in self.feeds}
        self.preserved = frozenset({*self._ports, *self._fed})

    def __contains__(self, op: Operation) -> bool:
        return op.name in self.preserved

    def fetched_ports(self, op: Operation) -> Collection[int]:
        return self._ports.get(op.name, ())

    def is_fed(self, op: Operation) -> bool:
        return op.name in self._fed

    def keeps_name(self, op: Operation) -> bool:
        return op.name in self.preserved

    def is_control_output(self, op: Operation) -> bool:
        return False

    def move_results(self, op: Operation, outputs: Mapping[int, Tensor]) -> None:
        pass

    def move_control_output(self, op: Operation, heirs: Sequence[Operation]) -> None:
        pass


class BodyEnds:
    """Follows a function's signature through edits, at a cost that its length does not affect."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._fed = {tensor.op for tensor in function.inputs}
        function.control_outputs = list(dict.fromkeys(function.control_outputs))
        self._awaited = set(function.control_outputs)
        self._positions: dict[Operation, dict[int, list[int]]] = {}  # of results, by node and port
        for position, tensor in enumerate(function.outputs):
            self._note(tensor, position)
        self._preserved: frozenset[str] | None = None

    def __contains__(self, op: Operation) -> bool:
        return op in self._positions or op in self._fed or op in self._awaited

    @property
    def fetches(self) -> list[str]:
        function = self._function
        return [t.name for t in function.outputs] + [op.name for op in function.control_outputs]

    @property
    def feeds(self) -> list[str]:
        return [tensor.name for tensor in self._function.inputs]

    @property
    def preserved(self) -> frozenset[str]:
        if self._preserved is None:
            ops = (*self._positions, *self._fed, *self._awaited)
            self._preserved = frozenset(op.name for op in ops)
        return self._preserved

    def fetched_ports(self, op: Operation) -> Collection[int]:
        """As in the main graph, a node that is asked for counts as its first output."""
        ports = self._positions.get(op, ())
        return {0, *ports} if op in self._awaited else ports

    def is_fed(self, op: Operation) -> bool:
        return op in self._fed

    def keeps_name(self, op: Operation) -> bool:
        return self.is_fed(op)  # results need no names

    def is_control_output(self, op: Operation) -> bool:
        return op in self._awaited

    def move_results(self, op: Operation, outputs: Mapping[int, Tensor]) -> None:
        for port, positions in self._positions.pop(op, {}).items():
            for position in positions:
                self._function.outputs[position] = outputs[port]
                self._note(outputs[port], position)
        self._preserved = None

    def move_control_output(self, op: Operation, heirs: Sequence[Operation]) -> None:
        if op in self._awaited:
            listed = self._function.control_outputs
            listed.remove(op)
            self._awaited.remove(op)
            listed += [heir for heir in dict.fromkeys(heirs) if heir not in self._awaited]
            self._awaited.update(heirs)
            self._preserved = None

    def _note(self, tensor: Tensor, position: int) -> None:
        self._positions.setdefault(tensor.op, {}).setdefault(tensor.index, []).append(position)


def split_name(name: Text) -> tuple[str, int]:
    """The node and the output that a fetch or feed names; a bare node name means output 0."""
    node, colon, port = name.rpartition(":")
    return (node, int(port)) if colon and port.isdecimal() else (name.removeprefix("^"), 0)
