"""Builds the program that runs a prepared graph on the CPU."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from graphrt._kernels import Feed, Program
from graphrt.backends.cpu.selection import select_in_parallel
from graphrt.ir.context import Context
from graphrt.ir.nodes import Operation, Tensor
from graphrt.ops.stateful.variables import Variable
from graphrt.runtime.feeds import convert_feed
from graphrt.runtime.plan.code import Step
from graphrt.runtime.plan.dataflow import write_nodes
from graphrt.runtime.plan.functional import COMPOUND
from graphrt.runtime.plan.writer import Writer

if TYPE_CHECKING:
    from graphrt.runtime.placement.steps import DeviceSteps


def build_program(
    fetches: Sequence[Tensor | Operation],
    feeds: Sequence[Tensor],
    feed_names: Sequence[str],
    context: Context,
    threads: int,
    folded: dict[Variable, int],
    devices: DeviceSteps | None = None,
) -> Program:
    """`feeds` are placeholders of a graph whose functions are specialized.

    `folded` has the version of each variable that the graph holds as a constant.
    """
    writer = Writer(context, COMPOUND, folded, devices)
    code = writer.code
    given = {tensor: code.new_slot(tensor.known) for tensor in feeds}
    tensors = [item for item in fetches if isinstance(item, Tensor)]
    roots = [item.op if isinstance(item, Tensor) else item for item in fetches]
    on_host = roots[0].graph.operations if roots and devices is None else []
    packed = select_in_parallel(on_host, context, threads)
    results = iter(write_nodes(writer, roots, given, tensors, set(given.values())))
    del packed
    fetched = [code.new_slot() if isinstance(item, Tensor) else None for item in fetches]
    for slot in filter(None, fetched):
        code.lasting_slots.add(result := next(results))
        writer.transfer(slot, result)
    code.add(Step("Stop"))
    entries = []
    for tensor, name in zip(feeds, feed_names, strict=True):
        convert = functools.partial(convert_feed, name, tensor.known)
        if devices is not None:
            convert = functools.partial(devices.convert_feed, tensor, name)
        entries.append(Feed(given[tensor], tensor.dtype, tensor.shape.dims, convert))
    return Program(code, entries, fetched, threads)
