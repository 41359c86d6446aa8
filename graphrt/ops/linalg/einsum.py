"""Reads the equation of an Einsum, and turns it round for the gradients."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

import numpy as np

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir.calls import Call, Value
from graphrt.ir.shape import Dim, Shape, merge_dims
from graphrt.records import NamedTuple

ELLIPSIS = "..."

# A letter, or for an axis that an ellipsis stands for, its place from that group's end: -1, -2 ...
Label = str | int
Labels = tuple[Label, ...]

_SUBSCRIPT = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


class Equation(NamedTuple):
    """The labels of each input and of the output. ELLIPSIS is among them until `expand`."""

    inputs: tuple[Labels, ...]
    output: Labels

    def expand(self, ranks: Sequence[int | None]) -> Equation | None:
        """This equation with one label for each axis; None if that depends on an unknown rank."""
        if len(ranks) != len(self.inputs):
            raise InvalidArgumentError(
                f"the equation has {len(self.inputs)} inputs, but the node has {len(ranks)}.",
                "write one subscript for each input.",
            )
        counts = [_ellipsis_rank(*pair) for pair in zip(self.inputs, ranks, strict=True)]
        known = [count for count in counts if count is not None]
        if any(known) and ELLIPSIS not in self.output:
            raise InvalidArgumentError(
                "the inputs have axes under '...', but the output has no '...'.",
                "add it to the output, or give those axes letters.",
            )
        if ELLIPSIS in self.output and None in counts:
            return None
        inputs = (_spell(labels, n or 0) for labels, n in zip(self.inputs, counts, strict=True))
        return Equation(tuple(inputs), _spell(self.output, max(known, default=0)))

    def sizes(self, shapes: Sequence[Shape]) -> dict[Label, Dim]:
        """The size of each label of an expanded equation. Only ellipsis axes broadcast."""
        sizes: dict[Label, Dim] = {}
        for labels, shape in zip(self.inputs, shapes, strict=True):
            for label, dim in zip(labels, shape.with_rank(len(labels)), strict=True):
                if isinstance(label, int):
                    sizes[label] = Shape([sizes.get(label, 1)]).broadcast(Shape([dim]))[0]
                else:
                    sizes[label] = merge_dims(sizes.get(label), dim, f"sizes labelled {label!r}")
        return sizes


@functools.lru_cache(maxsize=256)
def parse_equation(text: str) -> Equation:
    """The Equation that a text such as "...ij,...jk->...ik" spells."""
    left, arrow, right = text.partition("->")
    found = [_SUBSCRIPT.fullmatch(subscript) for subscript in (*left.split(","), right)]
    if not arrow or len(found) > 3 or not all(found):
        raise InvalidArgumentError(
            f"the equation {text!r} cannot be read.",
            "write one or two inputs and an output, as in 'ij,jk->ik': letters and at most one "
            "'...' each, without spaces.",
        )
    *inputs, output = [(*m[1], *([ELLIPSIS] if m[2] else []), *m[3]) for m in found if m]
    for label in output:
        if label != ELLIPSIS and not any(label in labels for labels in inputs):
            raise InvalidArgumentError(
                f"the output of {text!r} has the label {label!r}, which no input has.",
                "remove it, or add it to an input.",
            )
    return Equation(tuple(inputs), output)


def _ellipsis_rank(labels: Labels, rank: int | None) -> int | None:
    what = f"the input labelled {''.join(map(str, labels))!r}"
    if ELLIPSIS not in labels:
        Shape.of_rank(rank).with_rank(len(labels), what)
        return 0
    Shape.of_rank(rank).with_rank_at_least(len(labels) - 1, what)
    return None if rank is None else rank - len(labels) + 1


def _spell(labels: Labels, ellipsis_rank: int) -> Labels:
    if ELLIPSIS not in labels:
        return labels
    at = labels.index(ELLIPSIS)
    return (*labels[:at], *range(-ellipsis_rank, 0), *labels[at + 1 :])


def input_gradient(
    forward: Call, equation: Equation, inputs: Sequence[Value], position: int, grad: Value
) -> Value:
    """The gradient of one input of an Einsum."""
    subscripts = ["".join(map(str, labels)) for labels in (*equation.inputs, equation.output)]
    if ELLIPSIS not in equation.output:  # then it stands for no axes
        subscripts = [subscript.replace(ELLIPSIS, "") for subscript in subscripts]
    x, mine = inputs[position], subscripts.pop(position)
    operands = [*(forward.conj(y) for i, y in enumerate(inputs) if i != position), grad]
    given = ",".join(subscripts)
    letters = list(dict.fromkeys(mine.replace(ELLIPSIS, "")))
    summed = [letter for letter in letters if letter not in given]
    may_broadcast = len(inputs) == 2 and ELLIPSIS in subscripts[0]
    if not summed and not may_broadcast and (ELLIPSIS in mine) == (ELLIPSIS in given):
        return ops.Einsum(operands, f"{given}->{mine}")

    kept = "".join(letter for letter in letters if letter in given)
    result = ops.Einsum(operands, f"{given}->{ELLIPSIS * (ELLIPSIS in given)}{kept}")
    kept = ELLIPSIS * (ELLIPSIS in mine) + kept
    if may_broadcast:
        like = x if kept == mine else ops.Einsum([x], f"{mine}->{kept}")
        result = forward.unbroadcast(result, like, [result.shape])
    for letter in summed:
        head, _, tail = mine.partition(ELLIPSIS)
        axis = head.index(letter) if letter in head else tail.index(letter) - len(tail)
        ones = ops.Fill([forward.size_along(x, axis)], np.ones((), x.dtype.numpy))
        result, kept = ops.Einsum([result, ones], f"{kept},{letter}->{kept}{letter}"), kept + letter
    return result if kept == mine else ops.Einsum([result], f"{kept}->{mine}")
