"""Turns the equation of an Einsum round for its gradients."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from graphrt import ops
from graphrt.ir.calls import Call, Value
from graphrt.ir.equations import ELLIPSIS, Equation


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
