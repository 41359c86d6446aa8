"""A plan as plain data: what the writer gives, and all that linking needs besides a Session.

It holds no kernel, device or state. Its nodes and tensors are those of the plan's own graph.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array, LazyArray
from graphrt.lowering.primitives import Primitive
from graphrt.records import NamedTuple

if TYPE_CHECKING:
    from graphrt.ir.graph import Operation, Tensor

Slot = int  # 0 stands for none
HOST = ""  # as a device's name

# The field of a slot in which a scalar of each dtype lies; see kernels/core/steps.h.
SCALAR_FIELDS = {
    dtypes.float32: "f32",
    dtypes.float64: "f64",
    dtypes.int32: "i32",
    dtypes.int64: "i64",
    dtypes.bool_: "b",
}


class Unread(NamedTuple):
    """In place of a pure node of a stored plan, which is read only if its step declines."""

    read: Callable[[], Operation]
    outline: Any = None  # what its kernel is chosen by, if it is no primitive
    is_pure: bool = True


class Instruction(NamedTuple):
    """One step. `opcode` is a move, jump or scalar operation of kernels/core/steps.h, or else:

    Compute     the outputs of `op`, on `device`, from a slot for each of its inputs
    Measure     those of an `op` that reads only shapes, wherever its inputs lie
    Copy        `tensor`, from the device `source` to `device`
    ReadRef     the value of the TF1 variable `tensor`
    AsScalar    `tensor`, which must turn out to be a scalar, into a scalar's slot
    Truth       whether a condition of any dtype and shape holds
    IsOutdated  whether a variable that the plan holds as a constant has changed
    Fail        raises, since `tensor` is needed and its branch was not taken
    """

    opcode: str
    inputs: tuple[Slot, ...] = ()
    outputs: tuple[Slot, ...] = ()
    dtypes: tuple[DType, ...] = ()  # of the outputs
    op: Operation | None = None  # the node that errors name
    tensor: Tensor | None = None
    primitive: Primitive | None = None  # what a Compute is to its device's kernels
    reads: tuple[int, ...] = ()  # where that one's inputs are in `inputs`; it holds the others
    dying: tuple[Slot, ...] = ()  # the inputs that it may take over
    device: str = HOST
    source: str = HOST
    target: int | None = None  # the instruction that it may jump to


class Feed(NamedTuple):
    name: str
    slot: Slot
    dtype: DType
    shape: Shape
    device: str  # a value that lies there already stays there


class Code(NamedTuple):
    instructions: list[Instruction]
    slot_count: int
    scalars: dict[Slot, DType]  # the slots that hold one scalar in place, for good
    constants: dict[Slot, Array | LazyArray]  # linking loads only those that are read in a run
    variables: dict[Slot, Operation]  # handles, by the node that has the variable's key
    lasting: set[Slot]  # whose values outlive the run
    feeds: list[Feed]
    fetches: list[Slot | None]  # None for a node
    default_device: str  # whose arrays may be fed too
    fallbacks: dict[str, str]  # the type of each node that is meant for a device, but is not there


def positions_of(tensors: Sequence[Tensor], op: Operation) -> tuple[int, ...]:
    """Among the node's inputs."""
    if tensors == op.inputs:
        return tuple(range(len(tensors)))
    positions = {tensor: position for position, tensor in enumerate(op.inputs)}
    return tuple(positions[tensor] for tensor in tensors)
