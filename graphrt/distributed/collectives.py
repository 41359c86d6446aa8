"""Collectives over one tensor for each member, symbolic or eager.

They are ordinary ops on the members' tasks, so transfers, deadlines, faults and gradients need
nothing of their own. Each sum is taken in the members' order, so all get the same bits.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from graphrt import ops
from graphrt.builder.apply import Readable
from graphrt.builder.scopes import device
from graphrt.eager.tensors import EagerTensor
from graphrt.errors import InvalidArgumentError
from graphrt.ir.graph import Tensor
from graphrt.ir.indexed_slices import IndexedSlices

_COMBINERS = {"sum": "AddN", "mean": "AddN", "prod": "Prod", "min": "Min", "max": "Max"}
# Below this, the latency of a second round costs more than it saves in bytes.
_LEAST_BYTES_TO_SPLIT = 1 << 18


def all_reduce(tensors: Sequence[Any], reduction: str = "sum") -> list[Any]:
    """The elementwise "sum", "mean", "prod", "min" or "max" of `tensors`, on the task of each."""
    if reduction not in _COMBINERS:
        raise InvalidArgumentError(f"reduction is {reduction!r}.", f"use one of {[*_COMBINERS]}.")
    members = _members(tensors)
    first = members[0]
    if not all(tensor.shape.is_compatible_with(first.shape) for tensor in members):
        shapes = ", ".join(str(tensor.shape) for tensor in members)
        raise InvalidArgumentError(f"the members' shapes are {shapes}.", "make them the same.")
    sizes = {tensor.shape.size for tensor in members}
    nbytes = (first.shape.size or 0) * first.dtype.itemsize
    if len(members) > 2 and len(sizes) == 1 and nbytes >= _LEAST_BYTES_TO_SPLIT:
        return _reduce_in_shares(members, reduction)
    return [_reduce_beside(member, members, reduction) for member in members]


def all_gather(tensors: Sequence[Any], axis: int = 0) -> list[Any]:
    """`tensors` joined along `axis`, on the task of each."""
    members = _members(tensors)
    return [_join_beside(member, members, axis) for member in members]


def broadcast(tensor: Any, devices: Sequence[str]) -> list[Any]:
    """A copy of `tensor` on each of `devices`."""
    if not isinstance(devices, list | tuple):
        raise InvalidArgumentError(f"devices is {devices!r}.", "give a list of device names.")
    value = _as_tensor(tensor)
    copies = []
    for name in devices:
        with device(None), device(name):
            copies.append(ops.Identity(value))
    return copies


def _reduce_in_shares(members: list[Any], reduction: str) -> list[Any]:
    """Each member reduces one share and hands it round, so it sends under twice its tensor."""
    shape, count = members[0].shape, len(members)
    sizes = np.diff(np.arange(count + 1) * shape.size // count)
    pieces = []
    for member in members:
        with _beside(member, [member]) as (own,):
            pieces.append(ops.SplitV(ops.Reshape(own, [-1]), sizes, 0, num_split=count))
    shares = [
        _reduce_beside(pieces[rank][rank], [piece[rank] for piece in pieces], reduction)
        for rank in range(count)
    ]
    results = []
    for share in shares:
        with _beside(share, shares) as local:
            results.append(ops.Reshape(ops.ConcatV2(local, 0), shape.dims))
    return results


def _reduce_beside(member: Any, tensors: list[Any], reduction: str) -> Any:
    with _beside(member, tensors) as local:
        if (combiner := _COMBINERS[reduction]) != "AddN":
            return getattr(ops, combiner)(ops.Pack(local), 0)
        total = ops.AddN(local)
        count = np.array(len(tensors), total.dtype.numpy)
        return ops.Div(total, count) if reduction == "mean" else total


def _join_beside(member: Any, tensors: list[Any], axis: int) -> Any:
    with _beside(member, tensors) as local:
        return ops.ConcatV2(local, axis) if len(local) > 1 else ops.Identity(local[0])


@contextlib.contextmanager
def _beside(member: Any, tensors: list[Any]) -> Iterator[list[Any]]:
    """A block whose ops on the tensors that it gives run on the task of `member`."""
    is_symbolic = isinstance(member, Tensor)
    with device(None), device(member.op.device if is_symbolic else member.device):
        if is_symbolic and not member.op.device:  # a node without a task follows its latest input
            tensors = ops.IdentityN([*tensors, ops.Identity(member)])[:-1]
        yield tensors


def _members(tensors: Sequence[Any]) -> list[Any]:
    if not isinstance(tensors, list | tuple) or not tensors:
        raise InvalidArgumentError(
            f"the members are {tensors!r}.", "give a list with one tensor for each task."
        )
    return [_as_tensor(tensor) for tensor in tensors]


def _as_tensor(value: Any) -> Any:
    with device(None):
        if isinstance(value, IndexedSlices):
            return value.to_dense()
        if isinstance(value, Readable):
            return value.read_value()
    if not isinstance(value, Tensor | EagerTensor):
        raise InvalidArgumentError(
            f"a {type(value).__name__} is on no task.",
            "make it a tensor in a graphrt.device block.",
        )
    return value
