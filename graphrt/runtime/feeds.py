"""Converts and checks the values that a caller feeds."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphrt.errors import Error, InvalidArgumentError
from graphrt.ir.blame import name_node
from graphrt.ir.conversion import to_array
from graphrt.ir.graph import scopes
from graphrt.ir.known import Known
from graphrt.ir.operators import Concrete, TensorOperators
from graphrt.ir.shape import Shape
from graphrt.ir.values import dense_copy

_ON_HOST = (1, 3)  # DLPack's types for plain memory, and for that which CUDA has pinned


def convert_feed(name: str, wanted: Known, value: Any) -> Any:
    """`value` as a dense, aligned array of the dtype and shape of the tensor `name`."""
    tell_tapes(name, value)
    try:
        if isinstance(value, TensorOperators) and not isinstance(value, Concrete):
            raise InvalidArgumentError(
                f"the value fed to {name!r} is the symbolic {value!r}.",
                "feed an array or a number.",
            )
        if wanted.dtype.is_handle:
            return _checked_handle(name, value)
        if _lends_host_memory(value):
            value = _borrowed(name, value)
        elif hasattr(value, "__cuda_array_interface__"):
            raise InvalidArgumentError(
                f"the value fed to {name!r} is on a GPU that this Session does not use.",
                'make the Session with device="gpu", or copy the value to the host.',
            )
        array = to_array(value, wanted.dtype, truncate=True)
        if not (array.flags.c_contiguous and array.flags.aligned):
            array = dense_copy(array)
    except Error as error:
        raise about_feed(error, name) from None
    check_fed_shape(name, wanted, array.shape)
    return array


def tell_tapes(name: str, value: Any) -> None:
    for tape in scopes.tapes:
        tape.record_exit(value, f"fed to {name!r} of a Session or a loaded signature")


def check_fed_shape(name: str, wanted: Known, shape: tuple[int, ...]) -> None:
    if wanted.shape.dims != shape and not wanted.shape.is_compatible_with(shape):
        lacks_batch = wanted.shape[1:].is_compatible_with(shape)
        error = InvalidArgumentError(
            f"{name!r} has the shape {wanted.shape}, but is fed {Shape(shape)}.",
            "add the batch axis, as in value[None]." if lacks_batch else "reshape the value.",
        )
        raise about_feed(error, name)


def about_feed(error: Error, name: str) -> Error:
    return name_node(error, name.rpartition(":")[0], "fed")


def _lends_host_memory(value: Any) -> bool:
    """Through DLPack, where NumPy would find no array or we would take it for a GPU's."""
    if hasattr(value, "__array__") and not hasattr(value, "__cuda_array_interface__"):
        return False
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _ON_HOST


def _borrowed(name: str, value: Any) -> Any:
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError) as fault:
        raise InvalidArgumentError(
            f"NumPy cannot read the value fed to {name!r}: {fault}",
            "feed graphrt.from_dlpack(value), or a NumPy array.",
        ) from None


def _checked_handle(name: str, value: Any) -> Any:
    if not type(value).__module__.startswith("graphrt."):
        raise InvalidArgumentError(
            f"{name!r} is a handle, but the value fed is a {type(value).__name__}.",
            "feed a handle that a run has returned.",
        )
    return value
