"""Makes a program of a plan's code: asks the back ends for kernels, and binds a Session's state."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from graphrt import _kernels, deferring, forking
from graphrt._kernels import CODES, Program
from graphrt.backends.cpu.selection import (
    Reference,
    are_kernels_allowed,
    primitive_kernels,
    select_kernel,
)
from graphrt.errors import Error, InvalidArgumentError
from graphrt.ir import deadline, dtypes
from graphrt.ir.blame import name_node
from graphrt.ir.context import Context
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.values import resident
from graphrt.kernels.core.actions import Action, AsScalar, Truth
from graphrt.kernels.core.base import Kernel
from graphrt.records import NamedTuple
from graphrt.runtime.plan.code import Code, Feed, Instruction, Slot, Unread, positions_of

if TYPE_CHECKING:
    from graphrt.backends.interface import Accelerator
    from graphrt.ir.graph import Operation, Tensor
    from graphrt.ops.stateful.variables import Variable

Devices = Mapping[str, "Accelerator"]  # by name

# References run with subnormals flushed. If an older NumPy first describes a type then, it warns,
# and tells the whole process ever after that the smallest subnormal is 0.
np.finfo(np.float32)
np.finfo(np.float64)


class Node(NamedTuple):
    """What runs for one instruction. `reference` does when `kernel` is None or declines."""

    kernel: Kernel | Action | None
    reference: Reference
    inputs: Sequence[Slot]  # those that are read in a run
    outputs: Sequence[Slot]
    dtypes: Sequence[DType]
    dying: int = 0  # a bit for each input
    constant_inputs: int = 0
    borrows: bool = False  # whether `reference` keeps nothing of its inputs
    is_on_device: bool = False  # `reference` then calls a device, and is no fallback


def link(
    code: Code,
    context: Context,
    folded: dict[Variable, int],
    devices: Devices,
    threads: int,
    is_nested: bool = False,
    guard: Callable[[Reference, list[Any]], list[Any]] | None = None,
) -> Program:
    """`folded` has the version of each variable that the code holds as a constant.

    References are called through `guard`, if there is one.
    """
    linker = _Linker(code, context, folded, devices, threads, is_nested)
    kernels = _primitive_kernels(code, threads) if linker.may_be_native else {}
    nodes = [Node(None, list, (), (), ())]  # node 0 stands for none
    steps, read = [], set[Slot]()
    for position, instruction in enumerate(deadline.checking(code.instructions)):
        if (node := linker.node_for(instruction, kernels.get(position))) is not None:
            nodes.append(node)
        read.update((node or instruction).inputs)
        steps.append((*_encoded(instruction, node), len(nodes) - 1 if node else 0))
    if guard is not None:
        nodes = [Node(n.kernel, functools.partial(guard, n.reference), *n[2:]) for n in nodes]
    feeds = list(map(linker.feed, code.feeds))
    return Program(code, steps, nodes, _presets(code, read, context), feeds, threads)


def _primitive_kernels(code: Code, threads: int) -> dict[int, Kernel | None]:
    """For the host's primitives, by the positions of their instructions."""
    numbered = enumerate(code.instructions)
    found = {position: i.primitive for position, i in numbered if i.primitive and not i.device}
    return dict(zip(found, primitive_kernels(list(found.values()), threads), strict=True))


def _encoded(instruction: Instruction, node: Node | None) -> tuple[int, ...]:
    """The first fields of its `grt_step`."""
    opcode, inputs = instruction.opcode, instruction.inputs
    if node is not None and opcode not in CODES:
        if node.kernel is None:
            return CODES["Reference"], 0, 0, 0, 0
        return CODES["Action" if isinstance(node.kernel, Action) else "Kernel"], 0, 0, 0, 0
    a, b, c = (*inputs[1:], inputs[0]) if opcode.startswith("Select") else (*inputs, 0, 0, 0)[:3]
    return CODES[opcode], *(instruction.outputs or (0,)), a, b, instruction.target or c


def _presets(code: Code, read: set[Slot], context: Context) -> dict[Slot, tuple[DType, Any]]:
    """What slots hold before a run. Weights that only a kernel's packing reads are left out."""
    presets: dict[Slot, tuple[DType, Any]] = {}
    for slot, dtype in code.scalars.items():
        presets[slot] = dtype, np.zeros((), dtype.numpy)
    for slot in deadline.checking(code.constants.keys() & read):
        presets[slot] = dtypes.as_dtype(code.constants[slot].dtype), resident(code.constants[slot])
    for slot, op in code.variables.items():
        from graphrt.ops.stateful.variables import variable_of

        presets[slot] = dtypes.resource, variable_of(context, op)
    return presets


class _Linker:
    def __init__(
        self,
        code: Code,
        context: Context,
        folded: dict[Variable, int],
        devices: Devices,
        threads: int,
        is_nested: bool,
    ) -> None:
        self.code, self.context, self.folded, self.devices = code, context, folded, devices
        self.threads, self.is_nested = threads, is_nested
        self.fixed = {*code.constants, *code.variables}
        self.may_be_native = are_kernels_allowed()

    def feed(self, feed: Feed) -> _kernels.Feed:
        wanted = Known(feed.dtype, feed.shape)
        convert = functools.partial(_convert_feed, feed.name, wanted)
        if self.is_nested and feed.dtype.is_handle:
            convert = functools.partial(_as_it_is)
        elif self.devices:
            from graphrt.runtime.plan.device_linking import convert_device_feed

            place, default = map(self.devices.get, (feed.device, self.code.default_device))
            convert = functools.partial(convert_device_feed, feed.name, wanted, place, default)
        return _kernels.Feed(feed.slot, feed.dtype, feed.shape.dims, convert)

    def node_for(self, instruction: Instruction, kernel: Kernel | None) -> Node | None:
        """None for a move or a jump, which needs none. `kernel` is that of its primitive."""
        opcode, inputs, outputs, types, op, tensor, *_ = instruction
        if op is None or instruction.target is not None:
            return None
        if instruction.device or opcode in ("Copy", "Measure"):
            from graphrt.runtime.plan.device_linking import device_call

            return Node(
                None,
                *device_call(instruction, self.devices, self.context),
                outputs,
                types,
                is_on_device=True,
            )
        if opcode == "Compute" or opcode in CODES:
            return self._host_node(instruction, op, kernel)
        if opcode == "IsOutdated":
            from graphrt.kernels.stateful.storage import Outdated

            action = Outdated(self.context.epoch, self.folded)
            return Node(action, functools.partial(_is_outdated, self.folded), (), outputs, types)
        assert tensor is not None
        make_action, reference = _ACTIONS[opcode]
        return Node(
            make_action(tensor), functools.partial(reference, op, tensor), inputs, outputs, types
        )

    @forking.cached_property
    def _host(self) -> Any:
        """It imports the IR, which a stored plan may do without."""
        return deferring.load("graphrt.runtime.plan.host_linking")

    def _host_node(
        self, instruction: Instruction, op: Operation | Unread, kernel: Kernel | Action | None
    ) -> Node:
        inputs, reads = instruction.inputs, instruction.reads if kernel is not None else None
        if self.may_be_native and instruction.opcode == "Compute" and not instruction.primitive:
            node = op.outline if isinstance(op, Unread) else op
            if native := select_kernel(node, self.context):
                kernel, reads = native.kernel, positions_of(native.inputs, node)
        if isinstance(op, Unread):
            reference, is_like_kernel = _unread_reference(op, reads, self.context), True
        else:
            if op.type != "_Fused" and (functions := op.functions):
                nested = self._host.nested_program
                op.declared.programs = {f.name: nested(f, self._link_nested) for f in functions}
            reference, is_like_kernel = self._host.reference_for(op, reads, self.context)
        if reads is not None:
            inputs = tuple(inputs[position] for position in reads)
        return Node(
            kernel,
            reference,
            inputs,
            instruction.outputs,
            instruction.dtypes,
            _bits([slot in instruction.dying and inputs.count(slot) == 1 for slot in inputs[:64]]),
            _bits([slot in self.fixed for slot in inputs[:63]]),
            is_like_kernel and not any(dtype.is_handle for dtype in instruction.dtypes),
        )

    def _link_nested(self, code: Code) -> Program:
        return link(code, self.context, self.folded, {}, self.threads, is_nested=True)


def _unread_reference(op: Unread, reads: tuple[int, ...] | None, context: Context) -> Reference:
    made: list[Reference] = []

    def reference(values: list[Any]) -> list[Any]:
        if not made:
            from graphrt.runtime.plan.host_linking import reference_for

            made.append(reference_for(op.read(), reads, context)[0])
        return made[0](values)

    return reference


def _convert_feed(name: str, wanted: Known, value: Any) -> Any:
    from graphrt.runtime.feeds import convert_feed

    return convert_feed(name, wanted, value)


def _as_it_is(handle: Any) -> Any:
    return handle


def _bits(flags: list[bool]) -> int:
    return sum(flag << position for position, flag in enumerate(flags))


def _is_outdated(folded: Mapping[Variable, int], _: list[Any]) -> list[Any]:
    return [np.array(any(variable.version != old for variable, old in folded.items()))]


def _reading(tensor: Tensor) -> Action:
    from graphrt.kernels.stateful.storage import Read

    return Read(tensor.dtype.number)


def _read_ref(op: Operation, tensor: Tensor, values: list[Any]) -> list[Any]:
    try:
        return [values[0].read(tensor.dtype)]
    except Error as error:
        raise name_node(error, op.name, op.type) from None


def _truth(op: Operation, tensor: Tensor, values: list[Any]) -> list[Any]:
    from graphrt.ops.control.control_flow import is_true

    return [np.array(is_true(values[0]))]


def _refuse_non_scalar(op: Operation, tensor: Tensor, values: list[Any]) -> list[Any]:
    error = InvalidArgumentError(
        f"{tensor.name!r} must be a scalar, but has the shape {list(values[0].shape)}.",
        "reduce or reshape it to a scalar.",
    )
    raise name_node(error, op.name, op.type)


def _refuse_dead(op: Operation, tensor: Tensor, values: list[Any]) -> list[Any]:
    error = InvalidArgumentError(
        f"{tensor.name!r} has no value, because its branch was not taken.",
        "fetch the Merge of the branches.",
    )
    raise name_node(error, op.name, op.type)


# For each instruction about a tensor: how to make its action, and the reference behind that.
_ACTIONS: dict[str, tuple[Any, Any]] = {
    "ReadRef": (_reading, _read_ref),
    "Truth": (lambda _: Truth(), _truth),
    "AsScalar": (lambda _: AsScalar(), _refuse_non_scalar),
    "Fail": (lambda _: None, _refuse_dead),
}
