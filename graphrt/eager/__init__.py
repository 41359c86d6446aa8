"""Eager execution: ops that run at once, executors, devices, and registered functions."""

from graphrt.eager.checkpoints import restore_variables, save_variables
from graphrt.eager.context import add_function, has_function, remove_function
from graphrt.eager.devices import Device
from graphrt.eager.execution import clear_caches
from graphrt.eager.executors import Executor
from graphrt.eager.stepwise import Op
from graphrt.eager.tensors import EagerTensor

__all__ = [
    "Device",
    "EagerTensor",
    "Executor",
    "Op",
    "add_function",
    "clear_caches",
    "has_function",
    "remove_function",
    "restore_variables",
    "save_variables",
]
