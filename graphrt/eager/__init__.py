"""Eager execution: ops that run at once, executors, devices, and registered functions."""

import typing as _typing

from graphrt.eager import execution, fastpath, handles
from graphrt.eager.checkpoints import restore_variables, save_variables
from graphrt.eager.context import add_function, has_function, remove_function
from graphrt.eager.custom import execute_on, register_custom_device
from graphrt.eager.devices import Device
from graphrt.eager.execution import clear_caches
from graphrt.eager.executors import Executor
from graphrt.eager.stepwise import Op
from graphrt.eager.tensors import EagerTensor
from graphrt.ir import dispatch as _dispatch

if _typing.TYPE_CHECKING:
    from graphrt.eager.parallel import ParallelDevice

# This package's part of `graphrt.wiring`, which waits until eager execution is first used.
handles.set_tensor_type(EagerTensor)
fastpath.set_slow_path(execution)
_dispatch.set_target(fastpath.apply)

__all__ = [
    "Device",
    "EagerTensor",
    "Executor",
    "Op",
    "ParallelDevice",
    "add_function",
    "clear_caches",
    "execute_on",
    "has_function",
    "register_custom_device",
    "remove_function",
    "restore_variables",
    "save_variables",
]


def __getattr__(name: str) -> _typing.Any:
    if name != "ParallelDevice":
        raise AttributeError(f"module 'graphrt.eager' has no attribute {name!r}")
    from graphrt.eager.parallel import ParallelDevice  # not before, to keep the first op quick

    return ParallelDevice
