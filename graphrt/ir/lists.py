"""The values of variant tensors."""

from __future__ import annotations

from typing import Any

from graphrt.ir.dtypes import DType
from graphrt.ir.shape import Shape
from graphrt.records import NamedTuple


class TensorList(NamedTuple):
    """An immutable list of values, with None where nothing has been written."""

    dtype: DType
    element_shape: Shape
    items: tuple[Any, ...]
    max_length: int = -1


class Optional(NamedTuple):
    """Some values and their dtypes, or none."""

    dtypes: tuple[DType, ...]
    items: tuple[Any, ...]
