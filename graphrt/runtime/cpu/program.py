"""Builds the program that runs a prepared graph on the CPU."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from graphrt._kernels import Feed, Program
from graphrt.ir.context import Context
from graphrt.ir.graph import Operation, Tensor
from graphrt.runtime.cpu.code import Step
from graphrt.runtime.cpu.dataflow import write_nodes
from graphrt.runtime.cpu.functional import COMPOUND
from graphrt.runtime.cpu.writer import Writer
from graphrt.runtime.feeds import convert_feed


def build_program(
    fetches: Sequence[Tensor | Operation],
    feeds: Sequence[Tensor],
    feed_names: Sequence[str],
    context: Context,
    threads: int,
) -> Program:
    """`feeds` are placeholders of a graph whose functions are specialized."""
    writer = Writer(context, COMPOUND)
    code = writer.code
    given = {tensor: code.new_slot(tensor.known) for tensor in feeds}
    tensors = [item for item in fetches if isinstance(item, Tensor)]
    roots = [item.op if isinstance(item, Tensor) else item for item in fetches]
    results = iter(write_nodes(writer, roots, given, tensors, set(given.values())))
    fetched = [code.new_slot() if isinstance(item, Tensor) else None for item in fetches]
    for slot in filter(None, fetched):
        code.lasting_slots.add(result := next(results))
        writer.transfer(slot, result)
    code.add(Step("Stop"))
    entries = [
        Feed(given[t], t.dtype, t.shape.dims, functools.partial(convert_feed, name, t.known))
        for t, name in zip(feeds, feed_names, strict=True)
    ]
    return Program(code, entries, fetched, threads)
