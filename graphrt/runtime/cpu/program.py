"""Builds the program that runs a prepared graph on the CPU."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrt._kernels import Feed, Program
from graphrt.ir import dtypes
from graphrt.ir.context import Context
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.lists import TensorList
from graphrt.ir.shape import as_shape
from graphrt.kernels import convert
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
        code.fetched_slots.add(result := next(results))
        writer.transfer(slot, result)
    code.add(Step("Stop"))
    entries = [
        Feed(given[t], t.dtype, t.shape.dims, functools.partial(convert_feed, name, t.known))
        for t, name in zip(feeds, feed_names, strict=True)
    ]
    return Program(code, entries, fetched, threads)


class _Codec:
    """How the interpreter's dtypes and lists look in Python."""

    def numpy_dtype(self, dtype: int) -> np.dtype[Any]:
        return dtypes.from_number(dtype).numpy

    def pack_list(
        self, dtype: int, dims: list[int] | None, items: list[Any], max_length: int
    ) -> Any:
        return TensorList(dtypes.from_number(dtype), as_shape(dims), tuple(items), max_length)

    def unpack_list(
        self, value: Any
    ) -> tuple[int, int, list[int] | None, tuple[Any, ...], int] | None:
        if not isinstance(value, TensorList):
            return None
        shape = value.element_shape
        dims = None if shape.dims is None else [-1 if dim is None else dim for dim in shape.dims]
        return value.dtype.number, value.dtype.itemsize, dims, value.items, value.max_length


convert.set_codec(_Codec())
