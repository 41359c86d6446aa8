"""The equations that spell products, as in an Einsum."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from graphrt.errors import InvalidArgumentError
from graphrt.ir.shape import Dim, Shape, merge_dims
from graphrt.records import NamedTuple

ELLIPSIS = "..."

# A letter, or for an axis that an ellipsis stands for, its place from that group's end: -1, -2 ...
Label = str | int
Labels = tuple[Label, ...]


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
    found = [subscript.partition(ELLIPSIS) for subscript in (*left.split(","), right)]
    letters = "".join(before + after for before, _, after in found) or "a"
    if not (arrow and len(found) <= 3 and letters.isascii() and letters.isalpha()):
        raise InvalidArgumentError(
            f"the equation {text!r} cannot be read.",
            "write one or two inputs and an output, as in 'ij,jk->ik': letters and at most one "
            "'...' each, without spaces.",
        )
    *inputs, output = [(*before, *dots.split(), *after) for before, dots, after in found]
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


@functools.lru_cache(256)
def matrix_labels(equation: Equation) -> tuple[Labels, Labels] | None:
    """The labels of `b` that end `a`, and those that end the output, if it has no others.

    The product is then that of the rows of `a` with one matrix.
    """
    (a, b), output = equation.inputs, equation.output
    depth = tuple(label for label in a if label in b)
    columns = tuple(label for label in output if label in b)
    if ELLIPSIS in b or not (are_distinct(a) and are_distinct(b) and depth and columns):
        return None
    rows = a[: -len(depth)]
    is_plain = a == rows + depth and output == rows + columns and len(b) == len(depth + columns)
    return (depth, columns) if is_plain and are_distinct(depth + columns) else None


def are_distinct(labels: Labels) -> bool:
    return len(set(labels)) == len(labels)
