"""Tells the native code, which cannot import the IR, how dtypes and lists look in Python."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphrt.ir import dtypes
from graphrt.ir.lists import TensorList
from graphrt.ir.shape import as_shape


class Codec:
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
