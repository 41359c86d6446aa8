"""Reads and updates the variables that lie on a GPU.

An update makes new buffers while it holds its variables' locks. So a read is a snapshot, and
concurrent updates lose nothing, as on the host.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from graphrt.backends.cuda.device import CupyDevice
from graphrt.backends.cuda.maps import MapKernel, copied, map_over
from graphrt.backends.interface import Buffer, DeviceKernel, Shapes, download, upload
from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType
from graphrt.ir.formulas import RECORDING, NoFormula, Scalar
from graphrt.ir.graph import Operation
from graphrt.ir.scalars import Term, cast, computed_dtype
from graphrt.ir.traits import VARIABLE
from graphrt.ops.stateful.variables import Variable, as_variable

_ACCUMULATIONS = {"AssignAdd": "add", "AssignSub": "sub"}


class _Mirror(NamedTuple):
    """A variable's value. Work on `stream` makes it, and only work on that stream may use it."""

    gpu: CupyDevice
    buffer: Buffer
    stream: Any  # None for that which each thread has under one name, and the work has then ended

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.buffer.shape)

    def on_host(self) -> Any:
        self.wait()
        return download(self.gpu, self.buffer)

    def wait(self) -> None:
        if self.stream is not None:
            self.gpu.in_use(self.stream.synchronize)


def _mirror(gpu: CupyDevice, buffer: Buffer) -> _Mirror:
    if (stream := gpu.shared_stream()) is None:
        gpu.xp.cuda.get_current_stream().synchronize()
    return _Mirror(gpu, buffer, stream)


def _buffer_of(gpu: CupyDevice, variable: Variable, dtype: DType) -> Buffer:
    """The variable must be locked."""
    mirror: Any = variable.mirror
    if mirror is None or mirror.gpu is not gpu:
        buffer = upload(gpu, variable.read(dtype))
    else:
        variable.check_dtype(dtype)
        if mirror.stream is not None and mirror.stream is gpu.shared_stream():
            return mirror.buffer
        mirror.wait()
        buffer = copied(gpu, mirror.buffer)  # CuPy hands freed memory back to its own stream
        gpu.xp.cuda.get_current_stream().synchronize()
    variable.add_mirror(_mirror(gpu, buffer))
    return buffer


def kernel_for(gpu: CupyDevice, op: Operation) -> DeviceKernel | None:
    traits = op.traits
    if traits.family == "ReadVariableOp" or (traits.family == "Identity" and op.inputs[0].is_ref):
        return DeviceKernel(
            functools.partial(_read, gpu, op.outputs[0].dtype), {0}, only_moves=True
        )
    if traits.writes != VARIABLE or not gpu.holds(dtype := op.inputs[-1].dtype):
        return None
    if traits.family == "Assign":
        is_computed = op.inputs[1].known.constant is None
        return DeviceKernel(functools.partial(_assign, gpu, op), {0}, {1}) if is_computed else None
    count = getattr(op.declared, "variable_count", 1)
    try:
        group = map_over([dtype] * len(op.inputs), functools.partial(_stepped, op))
    except (NoFormula, AttributeError):  # the rule needs more of NumPy than a formula has
        return None
    numbers = {i for i, tensor in enumerate(op.inputs) if i >= count and tensor.shape.rank == 0}
    return DeviceKernel(_Update(gpu, op, MapKernel(gpu, group), count), range(count), numbers)


def _stepped(op: Operation, *inputs: Term) -> Sequence[Term]:
    """The variables' new values, from the old ones and the other inputs."""
    dtype, declared = inputs[0].dtype, op.declared
    if name := _ACCUMULATIONS.get(op.traits.family):
        total, part = (cast(term, computed_dtype(dtype)) for term in inputs)
        return [cast(total.apply(name, part), dtype)]
    is_dense = "indices" not in getattr(declared, "argument_names", ["indices"])
    if not is_dense or dtype not in (dtypes.float32, dtypes.float64):
        raise NoFormula
    return [value.term for value in declared.step(RECORDING, *map(Scalar, inputs))]  # type: ignore[attr-defined]


def _read(gpu: CupyDevice, dtype: DType, inputs: list[Any], _: Shapes) -> list[Buffer]:
    with (variable := as_variable(inputs[0])).lock:
        return [_buffer_of(gpu, variable, dtype)]


def _assign(gpu: CupyDevice, op: Operation, inputs: list[Any], _: Shapes) -> list[Any] | None:
    variable, value = as_variable(inputs[0]), inputs[1]
    if isinstance(value, np.ndarray) or variable.dtype is not op.inputs[1].dtype:
        return None
    mirror = _mirror(gpu, copied(gpu, value))  # it may be a feed, or a result too
    with variable.lock:
        if op.attrs["validate_shape"] and variable.shape not in (None, value.shape):
            return None
        variable.assign_mirror(mirror)
    return inputs[: len(op.outputs)]


class _Update:
    def __init__(self, gpu: CupyDevice, op: Operation, step: MapKernel, count: int) -> None:
        self._gpu, self._step, self._count = gpu, step, count
        self._dtype, self._gives_ref = op.inputs[-1].dtype, bool(op.outputs)
        names = getattr(op.declared, "argument_names", ["delta"])
        self._are_whole = [True] * count + [name in ("grad", "delta") for name in names]

    def __call__(self, inputs: list[Any], _: Shapes) -> list[Any] | None:
        gpu, variables = self._gpu, list(map(as_variable, inputs[: self._count]))
        with contextlib.ExitStack() as held:
            for variable in sorted(variables, key=id):
                held.enter_context(variable.lock)
            values = [_buffer_of(gpu, variable, self._dtype) for variable in variables]
            values += inputs[self._count :]
            shapes = [values[0].shape if is_whole else () for is_whole in self._are_whole]
            if [value.shape for value in values] != shapes or not (made := self._step(values)):
                return None
            for variable, buffer in zip(variables, made, strict=True):
                variable.assign_mirror(_mirror(gpu, buffer))
        return inputs[: self._gives_ref]
