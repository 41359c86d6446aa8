"""Ops that print while a graph runs."""

from __future__ import annotations

import itertools
import sys
from typing import Any

import numpy as np

from graphrt.errors import printable
from graphrt.ir.calls import Call, Value
from graphrt.ir.context import Context
from graphrt.ir.declare import Op, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.values import Array


def summarize(values: list[Array], count: int) -> str:
    """The first `count` elements of each value (all if it is negative), safe for a terminal."""
    parts = []
    for value in values:
        items = value.reshape(-1) if isinstance(value, np.ndarray) else np.array(["?"])
        shown = items if count < 0 else items[:count]
        texts = (x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in shown)
        parts.append(f"[{printable(' '.join(texts))}{'...' * (len(shown) < len(items))}]")
    return " ".join(parts)


@op("Print", inputs="input: T, data: U", outputs="output: T", stateful=True)
class Print(Op):
    """Passes `input` on, and prints `data` to standard error."""

    debugging = "print"
    takes_handles = True
    T: DType
    U: list[DType]
    message: str = ""
    first_n: int = -1
    summarize: int = 3

    def shape(self, value: Known, data: list[Known]) -> Any:
        return value.shape

    def execute(self, context: Context, value: Any, data: list[Array]) -> Any:
        turn = next(context.resource(("print", self.node_name), itertools.count))
        if self.first_n < 0 or turn < self.first_n:
            print(printable(self.message) + summarize(data, self.summarize), file=sys.stderr)
        return value

    def gradient(self, forward: Call, grad: Value) -> Value:
        return grad, None


@op("PrintV2", inputs="input: string", stateful=True)
class PrintV2:
    """Prints a string to standard output if `output_stream` says so, and else to standard error."""

    debugging = "print"

    output_stream: str = "stderr"
    end: str = "\n"

    def shape(self, text: Known) -> None:
        text.shape.with_rank(0, "the text")

    def execute(self, context: Context, text: Array) -> None:
        lines = (text.item().decode(errors="replace") + self.end).split("\n")
        stream = sys.stdout if self.output_stream == "stdout" else sys.stderr
        stream.write("\n".join(map(printable, lines)))
