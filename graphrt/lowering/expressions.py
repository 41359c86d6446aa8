"""Turns elementwise nodes into terms over operands, with the checks that their shapes need."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from graphrt.ir import deadline
from graphrt.ir.float_mode import flushing_subnormals
from graphrt.ir.nodes import Operation, Tensor
from graphrt.ir.op_types import BATCH_NORM
from graphrt.ir.values import Array, resident
from graphrt.lowering import formulas
from graphrt.lowering.formulas import FORMULAS
from graphrt.lowering.terms import Term, constant
from graphrt.lowering.windows import MAX_RANK, VIEWS, Window, viewed, window_of

Broadcast = frozenset[int]  # the shape that the operands of these numbers broadcast to


class Operand(NamedTuple):
    """An input tensor or a constant array, seen through `window` if there is one."""

    source: Tensor | Array
    window: Window | None = None


class Check(NamedTuple):
    """`shape` must relate to `other` by `rule`, which is named as in `formulas`.

    Under CHANNELS and CONDITION, `shape` is a single operand. If that is a vector it is then
    turned to lie along `axis` of `other`, whose rank must be in `ranks`.
    """

    rule: str
    shape: Broadcast
    other: Broadcast
    axis: int = 0
    ranks: tuple[int, int] = (1, MAX_RANK)


class Spelled(NamedTuple):
    term: Term
    shape: Broadcast


def turned_inputs(op: Operation) -> range:
    """The positions of the inputs that may be turned along an axis, and so must be operands."""
    rule = FORMULAS[op.type].shapes
    if rule == formulas.CONDITION:
        is_plain = op.inputs[0].shape.rank not in (None, 1) or op.inputs[1].shape.rank == 1
        return range(0 if is_plain else 1)
    return range(1, len(op.inputs)) if rule == formulas.CHANNELS else range(0)


class Expression:
    """What `ops` compute. Each has a formula or a window, and comes after those that it reads."""

    def __init__(self, ops: Iterable[Operation], outputs: Sequence[Tensor]) -> None:
        self.operands: list[Operand] = []
        self.checks: list[Check] = []
        self._spelled: dict[Tensor, Spelled] = {}
        self._views: dict[Tensor, Operand] = {}
        for op in ops:
            if op.type in VIEWS:
                self._add_view(op)
            else:
                self._add_formula(op, outputs)
        self.outputs = [self._read(tensor) for tensor in outputs]

    def _operand_of(self, tensor: Tensor) -> Operand:
        if tensor in self._views:
            return self._views[tensor]
        value = tensor.known.constant
        return Operand(tensor if value is None else resident(value))

    def _add_view(self, op: Operation) -> None:
        source, inner = self._operand_of(viewed(op))
        for tensor in op.outputs:
            window = window_of(tensor, inner or Window.whole(viewed(op)))
            assert window is not None
            self._views[tensor] = Operand(source, window)

    def _read(self, tensor: Tensor) -> Spelled:
        if tensor not in self._spelled:
            self._spelled[tensor] = self._add_operand(self._operand_of(tensor), tensor)
        return self._spelled[tensor]

    def _add_operand(self, operand: Operand, like: Tensor, *, is_turned: bool = False) -> Spelled:
        term, source = Term("operand", like.dtype, payload=len(self.operands)), operand.source
        if isinstance(source, np.ndarray) and source.size == 1 and operand.window is None:
            term = constant(source, like.dtype)
            if source.ndim == 0 and not is_turned:
                return Spelled(term, frozenset())
        self.operands.append(operand)
        return Spelled(term, frozenset([len(self.operands) - 1]))

    def _add_formula(self, op: Operation, outputs: Sequence[Tensor]) -> None:
        formula, turned = FORMULAS[op.type], turned_inputs(op)
        operands = {position: self._operand_of(op.inputs[position]) for position in turned}
        factor = _batch_norm_factor(op) if op.type in BATCH_NORM else None
        if factor is not None:
            operands[1] = Operand(factor)
        inputs = [
            self._add_operand(operands[position], tensor, is_turned=True)
            if position in turned
            else self._read(tensor)
            for position, tensor in enumerate(deadline.checking(op.inputs))
        ]
        terms, shapes = zip(*inputs, strict=True)
        self._add_checks(op, formula.shapes, shapes)
        if factor is None:
            term = formula.build(*terms, **{name: op.attrs[name] for name in formula.attrs})
        else:
            term = (terms[0] - terms[3]) * terms[1] + terms[2]
        self._spelled[op.outputs[0]] = Spelled(term, frozenset().union(*shapes))
        for tensor in op.outputs[1:]:
            if tensor in outputs:
                self._spelled[tensor] = self._batch_norm_statistic(tensor)

    def _batch_norm_statistic(self, tensor: Tensor) -> Spelled:
        """In inference the later outputs are the mean, the variance, both again, and a zero."""
        if tensor.index == 5:
            return Spelled(constant(0, tensor.dtype), frozenset())
        return self._read(tensor.op.inputs[4 - tensor.index % 2])

    def _add_checks(self, op: Operation, rule: str, shapes: Sequence[Broadcast]) -> None:
        first, *others = shapes
        if rule == formulas.CHANNELS:
            ranks = (4, 5) if op.type in BATCH_NORM else (2, MAX_RANK)
            axis = op.declared.axis  # type: ignore[attr-defined]
            self.checks += [Check(rule, shape, first, axis, ranks) for shape in others]
        elif rule == formulas.CONDITION:
            self.checks.append(Check(formulas.SAME, *others))  # type: ignore[arg-type]
            rule = rule if turned_inputs(op) else formulas.BOUNDS
            self.checks.append(Check(rule, first, others[0]))
        elif rule != formulas.BROADCAST:
            self.checks += [Check(rule, shape, first) for shape in others if shape != first]


@flushing_subnormals
def _batch_norm_factor(op: Operation) -> Array | None:
    """scale / sqrt(variance + epsilon), if it can be worked out once and for all."""
    scale, variance = op.inputs[1].known.value, op.inputs[4].known.value
    if scale is None or variance is None or scale.shape != variance.shape or scale.ndim != 1:
        return None
    with np.errstate(all="ignore"):
        return scale / np.sqrt(variance + np.float32(op.attrs["epsilon"]))
