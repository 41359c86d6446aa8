"""Ops that move tensors between the tasks of a cluster."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.context import Context
from graphrt.ir.declare import Op, at_least, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.rendezvous import current, meet, needs_cluster
from graphrt.ir.shape import UNKNOWN, Shape

_NUMBERS = (dtypes.float32, dtypes.float16, dtypes.float64, dtypes.int32, dtypes.int64)
_MERGES = {"Min": np.minimum, "Max": np.maximum, "Mul": np.multiply, "Add": np.add}
_KEYS = "group_size: int32, group_key: int32, instance_key: int32"
_TOKENS = "ordering_token: Nordering_token * resource"


class _Transfer(Op):
    takes_handles = True
    tensor_name: str
    send_device: str
    send_device_incarnation: int
    recv_device: str
    client_terminated: bool = False


class _OfT(Op):
    T: DType


class _OfTensorType(Op):
    tensor_type: DType


@op("Send", inputs="tensor: T", stateful=True)
class Send(_Transfer, _OfT):
    """Sends a tensor to the Recv of the same `tensor_name`, without waiting for it."""

    def execute(self, context: Context, tensor: Any) -> None:
        meet().send(self.tensor_name, self.recv_device, tensor)


@op("Recv", outputs="tensor: tensor_type", stateful=True)
class Recv(_Transfer, _OfTensorType):
    """Waits for the tensor of the Send of the same `tensor_name`."""

    def execute(self, context: Context) -> Any:
        return meet().receive(self.tensor_name, self.send_device)


class _Collective(Op):
    """A Session on a cluster replaces all members of one instance together, and runs none."""

    is_collective = True

    def execute(self, context: Context, *_: Any) -> Any:
        raise needs_cluster()


@op("CollectiveReduceV2", f"input: T, {_KEYS}, {_TOKENS}", "data: T", stateful=True)
class CollectiveReduceV2(_Collective):
    """Gives each member of a group the elementwise reduction of all members' tensors."""

    T: DType = one_of(dtypes.bfloat16, _NUMBERS)
    merge_op: str = one_of("Min", "Max", "Mul", "Add")
    final_op: str = one_of("Id", "Div")
    communication_hint: str = "auto"
    timeout_seconds: float = 0.0
    is_stateless: bool = False
    Nordering_token: int = at_least(0, default=0)
    max_subdivs_per_device: int = -1

    def shape(self, value: Known, *_: Any) -> Shape:
        return value.shape

    def execute(self, context: Context, *inputs: Any) -> Any:
        """On a ParallelDevice, whose components are the group."""
        value, size, group_key, instance_key, _ = inputs
        if (group := current.group) is None:
            raise needs_cluster()
        if size.tolist() != group.size:
            raise InvalidArgumentError(
                f"group_size is {size}, but the device has {group.size} components.",
                "reduce over all of them.",
            )
        what = f"{self.T}{Shape(value.shape)} to {self.merge_op} {group_key}/{instance_key}"
        return group.meet(f"{what} ({self.final_op})", value, self._reduce)

    def _reduce(self, values: list[Any]) -> Any:
        total = functools.reduce(_MERGES[self.merge_op], values[1:], values[0].copy())
        if self.final_op == "Id":
            return total
        count = np.array(len(values), total.dtype)
        is_integer = total.dtype.kind == "i"  # which rounds towards zero
        return (total - np.fmod(total, count)) // count if is_integer else total / count


@op("CollectiveGatherV2", f"input: T, {_KEYS}, {_TOKENS}", "data: T", stateful=True)
class CollectiveGatherV2(_Collective):
    """Gives each member of a group all members' tensors, joined along the first axis."""

    T: DType = one_of(_NUMBERS)
    communication_hint: str = "auto"
    timeout_seconds: float = 0.0
    is_stateless: bool = False
    Nordering_token: int = at_least(0, default=0)

    def shape(self, value: Known, *_: Any) -> Shape:
        dims = value.shape.with_rank_at_least(1).dims
        return UNKNOWN if dims is None else Shape((None, *dims[1:]))


@op("CollectiveBcastSendV2", f"input: T, {_KEYS}", "data: T", stateful=True)
class CollectiveBcastSendV2(_Collective):
    """Gives its tensor to the other members of a group, and passes it on."""

    T: DType = one_of(dtypes.bool_, _NUMBERS)
    communication_hint: str = "auto"
    timeout_seconds: float = 0.0

    def shape(self, value: Known, *_: Any) -> Shape:
        return value.shape


@op("CollectiveBcastRecvV2", f"{_KEYS}, shape: Tshape", "data: T", stateful=True)
class CollectiveBcastRecvV2(_Collective):
    """The tensor that the group's CollectiveBcastSendV2 gives."""

    T: DType = one_of(dtypes.bool_, _NUMBERS)
    Tshape: DType = one_of(dtypes.INDEX, default=dtypes.int32)
    communication_hint: str = "auto"
    timeout_seconds: float = 0.0

    def shape(self, size: Known, group: Known, instance: Known, shape: Known) -> Shape:
        return shape.as_shape()
