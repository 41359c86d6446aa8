"""A plan's instructions and slots, as they are written."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from graphrt._kernels import CODES
from graphrt.backends.cpu.selection import Reference
from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.nodes import Tensor
from graphrt.ir.values import Array, LazyArray, resident
from graphrt.kernels.core.actions import Action
from graphrt.kernels.core.base import Kernel

Slot = int

# The field of a slot in which a scalar of each dtype lies; see kernels/core/steps.h.
SCALAR_FIELDS = {
    dtypes.float32: "f32",
    dtypes.float64: "f64",
    dtypes.int32: "i32",
    dtypes.int64: "i64",
    dtypes.bool_: "b",
}
CODE_NAMES = list(CODES)


def is_scalar(known: Known) -> bool:
    return known.shape.dims == () and known.dtype in SCALAR_FIELDS


class Step:
    """One instruction. `nodes` names the user's nodes behind it."""

    __slots__ = ("a", "b", "c", "code", "label", "node", "nodes", "out")

    def __init__(self, code: str, out: Slot = 0, a: Slot = 0, b: Slot = 0, c: int = 0) -> None:
        self.code, self.out, self.a, self.b, self.c = CODES[code], out, a, b, c
        self.node = 0
        self.label = code
        self.nodes: tuple[str, ...] = ()

    @property
    def kind(self) -> str:
        """ "native", "reference", "scalar" or "control"; with devices, also "device" or "copy"."""
        if self.code in (CODES["Kernel"], CODES["Action"]):
            return "native"
        if self.code == CODES["Reference"]:
            return "reference"
        return "control" if self.code <= CODES["JumpUnless"] else "scalar"

    @property
    def target(self) -> int | None:
        """The step that this one may jump to."""
        return self.c if CODE_NAMES[self.code].startswith(("Jump", "Unless")) else None

    def __repr__(self) -> str:
        return f"<{self.kind} {self.label} {list(self.nodes)}>"


class Node(NamedTuple):
    """What a step needs beyond its fields. `reference` runs when `kernel` is None or declines."""

    kernel: Kernel | Action | None
    reference: Reference
    inputs: Sequence[Slot]
    outputs: Sequence[Slot]
    dtypes: Sequence[DType]
    dying: int = 0  # a bit for each input
    constant_inputs: int = 0


class Label:
    """A place in the code, which may be jumped to before it is known."""

    def __init__(self) -> None:
        self.position: int | None = None
        self.jumps: list[Step] = []


class Code:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.nodes: list[Node] = [Node(None, list, (), (), ())]  # node 0 stands for none
        self.slot_count = 1  # and so does slot 0
        self.preset_slots: dict[Slot, tuple[int, Any]] = {}
        self.lasting_slots: set[Slot] = set()  # whose values outlive the run
        self.scalar_slots: dict[Slot, DType] = {}
        self.constant_slots: set[Slot] = set()
        self.device_nodes: set[int] = set()  # whose `reference` calls a device, and is no fallback
        self.borrowing_nodes: set[int] = set()  # whose `reference` keeps nothing of its inputs
        self._constants: dict[int, tuple[Slot, Array | LazyArray]] = {}
        self._last_label = 0

    def new_slot(self, known: Known | None = None) -> Slot:
        slot = self.slot_count
        self.slot_count += 1
        if known is not None and is_scalar(known):
            self.scalar_slots[slot] = known.dtype
            self.preset_slots[slot] = (known.dtype.number, np.zeros((), known.dtype.numpy))
        return slot

    def constant(self, value: Array | LazyArray) -> Slot:
        if id(value) not in self._constants:
            known = Known.of(value)
            slot = self.new_slot(known)
            self.preset_slots[slot] = (known.dtype.number, resident(value))
            self.constant_slots.add(slot)
            self._constants[id(value)] = (slot, value)
        return self._constants[id(value)][0]

    def handle(self, resource: object) -> Slot:
        """A slot that always holds `resource`."""
        slot = self.new_slot()
        self.preset_slots[slot] = (dtypes.resource.number, resource)
        self.constant_slots.add(slot)
        return slot

    def slot_or_constant(self, slot: Slot | None, tensor: Tensor) -> Slot:
        """A constant gets a slot only when it is read, so weights that a kernel packed never do."""
        if slot is not None:
            return slot
        assert tensor.known.constant is not None
        return self.constant(tensor.known.constant)

    def add(self, step: Step, node: Node | None = None) -> Step:
        if node is not None:
            step.node = len(self.nodes)
            self.nodes.append(node)
        self.steps.append(step)
        return step

    def last_step(self) -> Step | None:
        """The step that always runs just before the next one to be added."""
        return self.steps[-1] if len(self.steps) > self._last_label else None

    def place(self, label: Label) -> None:
        label.position = self._last_label = len(self.steps)
        for step in label.jumps:
            step.c = label.position

    def jump(self, label: Label, code: str = "Jump", a: Slot = 0, b: Slot = 0) -> Step:
        label.jumps.append(self.add(Step(code, 0, a, b, label.position or 0)))
        return label.jumps[-1]

    def copy(self, target: Slot, source: Slot, *, take: bool = False) -> None:
        """Give `target` the value of `source`, which with `take` is left empty."""
        if target == source:
            return
        if target in self.scalar_slots:
            self.add(Step(f"Copy_{SCALAR_FIELDS[self.scalar_slots[target]]}", target, source))
        else:
            self.add(Step("Move" if take else "Share", target, source))

    def release(self, slot: Slot) -> None:
        if slot not in self.scalar_slots and slot not in self.constant_slots:
            self.add(Step("Release", a=slot))

    def freed_since(self, position: int) -> list[Slot]:
        """The slots that the steps from `position` on release or move from."""
        frees = (CODES["Release"], CODES["Move"])
        return list(dict.fromkeys(step.a for step in self.steps[position:] if step.code in frees))
