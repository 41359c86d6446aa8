"""Finds what a product or convolution can take in of the nodes that follow it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphrt.ir import traits
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.scalars import Term
from graphrt.lowering.activations import match_activation
from graphrt.lowering.contractions import columns_of
from graphrt.lowering.formulas import arithmetic_of, operation_of
from graphrt.lowering.primitives import MAX_RANK, Contract, Epilogue, Window
from graphrt.lowering.slopes import IsExposed, find_slopes, per_column
from graphrt.optimizers.passes.facts import is_modest_bias
from graphrt.records import NamedTuple


class _Clamped(NamedTuple):
    low: float
    high: float


class WithEpilogue:
    """A product, with those of the nodes after it that are steps of an `Epilogue`."""

    def __init__(
        self, op: Operation, alone: Contract | Window, inputs: list[Tensor], is_exposed: IsExposed
    ) -> None:
        self.product, self.nodes, self.result = op, [op], op.outputs[0]
        self.inputs = list(inputs)
        self.reshape: Operation | None = None
        self._steps = Epilogue()
        self._is_exposed = is_exposed
        is_contract = isinstance(alone, Contract)
        self._columns = columns_of(op, alone.equation) if is_contract else self.result.shape[-1]  # type: ignore[union-attr]
        self._follow()
        self.primitive = alone._replace(epilogue=self._steps)

    def _follow(self) -> None:
        while (op := self.next_node()) and (self._add_bias(op) or self._add_reshape(op)):
            self._take(op)
        self._take_residual("before")
        while (op := self.next_node()) and self._add_clamp(op):
            self._take(op)
        self._take_activation()
        self._take_residual("after")
        if self.nodes[-1] is self.reshape:  # by itself it is free, and others may want it
            self.nodes.pop()
            self.reshape, self.result = None, self.nodes[-1].outputs[0]
        elif self.reshape and self.reshape.type == "Reshape":
            self._set(sizes=self._add_input(self.reshape.inputs[1]))
        elif self.reshape:
            rank = len(self.reshape.inputs[0].shape)
            self._set(squeezed=tuple(axis % rank for axis in self.reshape.attrs["squeeze_dims"]))

    def _set(self, **steps: Any) -> None:
        self._steps = self._steps._replace(**steps)

    def _add_input(self, tensor: Tensor) -> int:
        self.inputs.append(tensor)
        return len(self.inputs) - 1

    def next_node(self) -> Operation | None:
        """The one node that reads the result so far."""
        if len(self.result.uses) != 1:
            return None
        (op,) = self.result.consumers()
        is_free = op.device == self.product.device and not self._is_exposed(self.result.op, [op])
        return op if is_free else None

    def _take(self, *nodes: Operation) -> None:
        self.nodes += nodes
        self.result = nodes[-1].outputs[0]

    def _take_activation(self) -> None:
        x, is_exposed = self.result, self._is_exposed
        if self._columns and (found := find_slopes(x, self._columns, is_exposed)):
            self._set(slopes=found[1])
            self._take(*found[0])
        elif activation := match_activation(x):
            inner = [op for op in activation.ops if op is not activation.output.op]
            if not any(is_exposed(op, activation.ops) for op in (x.op, *inner)):
                self._set(activation=activation.name)
                self._take(*inner, activation.output.op)
        elif (op := self.next_node()) and (name := operation_of(op)) in ("sigmoid", "tanh"):
            self._set(activation=name)
            self._take(op)

    def _other(self, op: Operation) -> Tensor:
        return op.inputs[op.inputs[0] is self.result]

    def _add_bias(self, op: Operation) -> bool:
        if not _is_sum(op):
            return False
        if op.traits.elementwise == traits.CHANNELS:
            bias_shape, last = op.inputs[1].shape.dims, self.result.shape.dims
            fits = last is not None and len(last) >= 2 and bias_shape == last[-1:]
            if not fits or op.declared.axis != -1:  # type: ignore[attr-defined]
                return False
        elif op.traits.elementwise != traits.BROADCAST:
            return False
        bias = per_column(self._other(op), self.result, self._columns)
        if bias is None or not self._columns or self._steps.bias is not None:
            return False
        if not is_modest_bias(bias):  # a kernel's sums start from it, and round at every step
            return False
        self._set(bias=bias if bias.size == self._columns else bias.repeat(self._columns))
        return True

    def _add_reshape(self, op: Operation) -> bool:
        if op.type not in ("Reshape", "Squeeze") or self.reshape:
            return False
        ranks = self.result.shape.rank, op.outputs[0].shape.rank
        if any(rank is None or rank > MAX_RANK for rank in ranks):
            return False
        if op.type == "Squeeze":
            axes, rank = op.attrs["squeeze_dims"], len(self.result.shape)
            if not axes or not all(-rank <= axis < rank for axis in axes):
                return False
        self.reshape = op
        return True

    def _take_residual(self, step: str) -> None:
        """Take in a sum with a tensor that is likely to have the result's shape."""
        op, shape = self.next_node(), self.result.shape
        if op is None or not _is_sum(op) or op.traits.elementwise == traits.CHANNELS:
            return
        if shape and self._other(op).shape == shape and None not in shape.as_list()[-1:]:
            self._set(**{step: self._add_input(self._other(op))})
            self._take(op)

    def _add_clamp(self, op: Operation) -> bool:
        formula = arithmetic_of(op)
        if formula is None or not formula.operations <= _CLAMPS:
            return False
        operands: list[Any] = []
        for tensor in op.inputs:
            if tensor is self.result:
                operands.append(_Clamped(self._steps.low, self._steps.high))
                continue
            bound = per_column(tensor, self.result, None)
            is_scalar = op.traits.elementwise == traits.BROADCAST or tensor.shape.rank == 0
            if bound is None or np.isnan(bound).any() or not is_scalar:
                return False
            operands.append(float(bound.item()))
        if not isinstance(found := formula.interpret(operands, _clamp), _Clamped):
            return False
        self._set(low=found.low, high=found.high)
        return True


_CLAMPS = frozenset({"relu", "relu6", "max", "min", "at_least", "at_most"})


def _clamp(term: Term, *operands: _Clamped | float) -> _Clamped | float | None:
    if term.name == "constant":
        return None if np.isnan(term.payload) else float(term.payload)
    is_symmetric = term.name in ("max", "min")
    x, *bound = operands[::-1] if is_symmetric and isinstance(operands[0], float) else operands
    match term.name, *bound:
        case ("relu",):
            low, high = 0.0, math.inf
        case ("relu6",):
            low, high = 0.0, 6.0
        case "max" | "at_least", float(low):
            high = math.inf
        case "min" | "at_most", float(high):
            low = -math.inf
        case _:
            return None
    return _Clamped(*(min(max(end, low), high) for end in x)) if isinstance(x, _Clamped) else None


def _is_sum(op: Operation) -> bool:
    formula = arithmetic_of(op) if len(op.inputs) == 2 else None
    return formula is not None and formula.operations == {"add"} and len(formula.terms) == 3
