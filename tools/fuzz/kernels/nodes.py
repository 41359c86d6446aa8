"""A case as plain data, which can be spoiled, printed, and made into graphs or eager calls."""

import contextlib
import itertools

import numpy as np

import graphrt as rt
from graphrt import ops

_serial_numbers = itertools.count()


class Leaf:
    """An input. `told` is what a graph should say of it for the intended kernel to be chosen."""

    def __init__(self, value, told=None):
        self.value, self.told = np.asarray(value), told

    def __repr__(self):
        shown = self.value.tolist() if 0 < self.value.size <= 16 else "..."
        return f"{self.value.dtype}{list(self.value.shape)} {shown}"


def fixed(value, dtype=None):
    return Leaf(np.asarray(value, dtype), "value")


class Node:
    """`op` is an op type, or a function that builds. A tuple among the inputs is a list of them."""

    def __init__(self, op, *inputs, **attrs):
        self.op, self.attrs = op, attrs
        self.inputs = [_wrapped(given) for given in inputs]
        self.serial_number = next(_serial_numbers)

    def output(self, index):
        return Node(_pick_output, self, index=index)

    def sources(self):
        return [x for given in self.inputs for x in (given if type(given) is tuple else [given])]


def _pick_output(outputs, index):
    return outputs[index % len(outputs)]  # a spoiled count may leave fewer


def _wrapped(given):
    if type(given) is tuple:
        return tuple(map(_wrapped, given))
    return given if isinstance(given, Node | Leaf) else Leaf(given)


class Case:
    """`results` are fetched, and `effects` only run. Stateful nodes run in the order of making.

    Floats must agree within `tolerance`, which is 0 where kernels round as the references do.
    """

    def __init__(self, *results, effects=(), tolerance=0.0):
        self.results, self.tolerance = results, tolerance
        self.float32_tolerance = 0.0  # of a case in another dtype, which spoiling may turn back
        found, waiting = {}, [*results, *effects]
        while waiting:
            if (item := waiting.pop()) not in found:
                found[item] = None
                waiting += item.sources() if isinstance(item, Node) else []
        self.leaves = [item for item in found if isinstance(item, Leaf)]
        nodes = [item for item in found if isinstance(item, Node)]
        self.nodes = sorted(nodes, key=lambda node: node.serial_number)

    @property
    def is_stateful(self):
        return any(map(_is_stateful, self.nodes))

    def apply(self, tensors):
        """The results' tensors, and the last stateful op, given a tensor for each leaf."""
        made, effects = dict(tensors), []
        for node in self.nodes:
            inputs = [[made[x] for x in i] if type(i) is tuple else made[i] for i in node.inputs]
            function = getattr(ops, node.op) if isinstance(node.op, str) else node.op
            with rt.control_dependencies(effects) if effects else contextlib.nullcontext():
                made[node] = function(*inputs, **node.attrs)
            if _is_stateful(node):
                first = _flat(made[node])[0]
                effects = [first if isinstance(first, rt.Operation) else first.op]
        results = [item for result in self.results for item in _flat(made[result])]
        return [x for x in results if not isinstance(x, rt.Operation | None)], effects

    def __str__(self):
        names = {leaf: f"x{at}" for at, leaf in enumerate(self.leaves)}
        names |= {node: f"n{at}" for at, node in enumerate(self.nodes)}
        lines = [f"{names[leaf]} = {leaf!r}" for leaf in self.leaves]
        for node in self.nodes:
            inputs = ", ".join(names[source] for source in node.sources())
            op = getattr(node.op, "__name__", node.op)
            lines.append(f"{names[node]} = {op}({inputs}) {node.attrs or ''}")
        return "\n".join([*lines, f"results: {[names[result] for result in self.results]}"])


def _flat(made):
    return [x for part in made for x in _flat(part)] if isinstance(made, list | tuple) else [made]


def _is_stateful(node):
    if not isinstance(node.op, str):
        return False
    definition = rt.op_def(node.op)
    return definition.is_stateful or any(argument.is_ref for argument in definition.inputs)
