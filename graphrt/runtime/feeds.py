"""Converts and checks the values that a caller feeds."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphrt.errors import Error, InvalidArgumentError
from graphrt.ir.blame import name_node
from graphrt.ir.known import Known
from graphrt.ir.operators import Concrete, TensorOperators
from graphrt.ir.shape import Shape
from graphrt.ir.values import to_array


def convert_feed(name: str, wanted: Known, value: Any) -> Any:
    """`value` as a dense, aligned array of the dtype and shape of the tensor `name`."""
    try:
        if isinstance(value, TensorOperators) and not isinstance(value, Concrete):
            raise InvalidArgumentError(
                f"the value fed to {name!r} is the symbolic {value!r}.",
                "feed an array or a number.",
            )
        if wanted.dtype.is_handle:
            return _checked_handle(name, value)
        array = to_array(value, wanted.dtype, truncate=True)
        if not wanted.shape.is_compatible_with(array.shape):
            lacks_batch = wanted.shape[1:].is_compatible_with(array.shape)
            raise InvalidArgumentError(
                f"{name!r} has the shape {wanted.shape}, but is fed {Shape(array.shape)}.",
                "add the batch axis, as in value[None]." if lacks_batch else "reshape the value.",
            )
    except Error as error:
        raise name_node(error, name.rpartition(":")[0], "fed") from None
    return array if array.flags.c_contiguous and array.flags.aligned else np.array(array, order="C")


def _checked_handle(name: str, value: Any) -> Any:
    if not type(value).__module__.startswith("graphrt."):
        raise InvalidArgumentError(
            f"{name!r} is a handle, but the value fed is a {type(value).__name__}.",
            "feed a handle that a run has returned.",
        )
    return value
