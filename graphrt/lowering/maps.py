"""Makes a Map of elementwise nodes and views, with the checks that their shapes need."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from graphrt.ir import deadline, traits
from graphrt.ir.dtypes import DType
from graphrt.ir.float_mode import flushing_subnormals
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.scalars import Term, by_parts, cast, computed_dtype, constant
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array, resident
from graphrt.ir.walk import dependency_order
from graphrt.lowering.formulas import applied, formula_of
from graphrt.lowering.primitives import MAX_RANK, Broadcast, Check, Map, Operand, View
from graphrt.lowering.views import element_of, view_of, viewed, whole
from graphrt.records import NamedTuple

MOST_NODES = 128  # so that a group's temporaries and constants stay in the first-level cache


class _Value(NamedTuple):
    term: Term  # of the stored dtype
    shape: Broadcast


def turned_inputs(op: Operation) -> range:
    """The positions of the inputs that may be turned along an axis, and so must be operands."""
    rule = op.traits.elementwise
    if rule == traits.CONDITION:
        is_plain = op.inputs[0].shape.rank not in (None, 1) or op.inputs[1].shape.rank == 1
        return range(0 if is_plain else 1)
    return range(1, len(op.inputs)) if rule == traits.CHANNELS else range(0)


def can_join(producer: Operation, user: Operation, position: int) -> bool:
    if producer.device != user.device or position in turned_inputs(user):
        return False
    return not is_broadcast(producer.outputs[0].shape, user.outputs[0].shape)


def is_broadcast(shape: Shape, result: Shape) -> bool:
    """Whether a group would be likely to compute each element of `shape` many times."""
    if shape is result:
        return False
    if shape.dims is None or result.dims is None:
        return shape.dims is not None
    dims = (1,) * (len(result) - len(shape)) + shape.dims
    return any(size == 1 != other for size, other in zip(dims, result.dims, strict=False))


def reduced_axis(reduction: Operation) -> int | None:
    """Counted from the end, if it is known that there is just one."""
    axes, rank = reduction.inputs[1].known.value, reduction.inputs[0].shape.rank
    if axes is None or axes.size != 1 or axes.ndim > 1 or not rank or rank > MAX_RANK:
        return None
    return axes.item() % rank - rank if -rank <= axes.item() < rank else None


def map_of(ops: Iterable[Operation], outputs: Sequence[Tensor]) -> tuple[Map, list[Tensor]]:
    """And its inputs. Each of `ops` follows those that it reads.

    It has a formula or a view, or is a reduction to unroll, which alone uses those before it.
    """
    builder, group = _Builder(), dict.fromkeys(ops)

    def sources(op: Operation) -> list[Operation]:
        return [tensor.op for tensor in op.inputs if tensor.op in group]

    reductions = (op for op in group if op.traits.reduction_operation)
    unrolled = {op: list(dependency_order(sources(op), sources)) for op in reductions}
    repeated = {op for inner in unrolled.values() for op in inner}
    for op in group:
        if op in unrolled:
            builder.add_unrolled(op, unrolled[op])
        elif op.traits.view_operation:
            builder.add_view(op)
        elif op not in repeated:
            builder.add_formula(op, outputs)
    results, shapes = zip(*map(builder.read, outputs), strict=True)
    static = {tensor.shape.concrete for tensor in outputs}
    has_one_shape = len(set(shapes)) == 1 or (len(static) == 1 and None not in static)
    operands, checks = tuple(builder.operands), tuple(builder.checks)
    held = frozenset(builder.held.union(operand.dtype for operand in operands))
    made = Map(operands, results, shapes, checks, has_one_shape, held, frozenset(builder.computed))
    return made, list(builder.inputs)


class _Builder:
    def __init__(self) -> None:
        self.inputs: dict[Tensor, int] = {}
        self.operands: list[Operand] = []
        self.checks: list[Check] = []
        self.held: set[DType] = set()
        self.computed: set[DType] = set()
        self._values: dict[Tensor, _Value] = {}
        self._views: dict[Tensor, Operand] = {}
        self._widened: dict[Term, Term] = {}
        self._parts: dict[tuple[Tensor, View], _Value] = {}

    def add_view(self, op: Operation) -> None:
        source, dtype, inner = self._operand_of(viewed(op))
        for tensor in op.outputs:
            view = view_of(tensor, inner or whole(viewed(op)))
            assert view is not None
            self._views[tensor] = Operand(source, dtype, view)

    def add_formula(self, op: Operation, outputs: Sequence[Tensor]) -> None:
        formula = formula_of(op)
        assert formula is not None
        self.held |= formula.held
        self.computed |= formula.computed
        turned = {position: self._operand_of(op.inputs[position]) for position in turned_inputs(op)}
        factor = _batch_norm_factor(op) if op.traits.normalization else None
        if factor is not None:
            turned[1] = turned[1]._replace(source=factor, view=None)
        inputs = [
            self._add_operand(turned[position], is_turned=True)
            if position in turned
            else self.read(tensor)
            for position, tensor in enumerate(deadline.checking(op.inputs))
        ]
        terms, shapes = [self._widen(term) for term, _ in inputs], [shape for _, shape in inputs]
        self._add_checks(op, shapes)
        if factor is None:
            term = applied(op, formula, terms)
        else:
            term = terms[0].apply("sub", terms[3]).apply("mul", terms[1]).apply("add", terms[2])
        result = op.outputs[0]
        self._values[result] = _Value(cast(term, result.dtype), frozenset().union(*shapes))
        for tensor in op.outputs[1:]:
            if tensor in outputs:
                self._values[tensor] = self._batch_norm_statistic(tensor)

    def add_unrolled(self, reduction: Operation, inner: Sequence[Operation]) -> None:
        """`inner` are the nodes that give what is reduced; each is added once for each term."""
        x, axis, keeps = reduction.inputs[0], reduced_axis(reduction), reduction.attrs["keep_dims"]
        assert axis is not None
        leaves = dict.fromkeys(t for op in inner for t in op.inputs if t.op not in inner)
        outer, terms = self._values, []
        for index in range(x.shape[axis] or 0):
            values = {leaf: self._part_of(leaf, axis, index, keeps) for leaf in leaves}
            self._values = {leaf: part for leaf, part in values.items() if part}
            for op in inner:
                self.add_formula(op, ())
            terms.append(self._values[x])
        self._values = outer
        operation = str(reduction.traits.reduction_operation)
        name = "add" if operation in ("sum", "mean") else operation
        total, *others = (self._widen(term) for term, _ in terms)
        for term in others:
            total = total.apply(name, term)
        if operation == "mean":
            total = total.apply("div", constant(len(terms), total.dtype))
        self.computed.add(total.dtype)
        shape = frozenset().union(*(shape for _, shape in terms))
        self._values[reduction.outputs[0]] = _Value(cast(total, x.dtype), shape)

    def _part_of(self, tensor: Tensor, axis: int, index: int, keeps_axis: bool) -> _Value | None:
        view = whole(tensor)
        assert view is not None
        if not view.axes:
            return None
        view = element_of(view, axis, index, keeps_axis) if len(view.axes) >= -axis else view
        if (tensor, view) not in self._parts:
            operand = self._operand_of(tensor)._replace(view=view)
            self._parts[tensor, view] = self._add_operand(operand)
        return self._parts[tensor, view]

    def read(self, tensor: Tensor) -> _Value:
        if tensor not in self._values:
            self._values[tensor] = self._add_operand(self._operand_of(tensor))
        return self._values[tensor]

    def _widen(self, term: Term) -> Term:
        if term not in self._widened:
            self._widened[term] = by_parts(cast(term, computed_dtype(term.dtype)))
        return self._widened[term]

    def _operand_of(self, tensor: Tensor) -> Operand:
        if tensor in self._views:
            return self._views[tensor]
        if (value := tensor.known.constant) is not None:
            return Operand(resident(value), tensor.dtype)
        return Operand(self.inputs.setdefault(tensor, len(self.inputs)), tensor.dtype)

    def _add_operand(self, operand: Operand, *, is_turned: bool = False) -> _Value:
        source, dtype, view = operand
        term = Term("operand", dtype, payload=len(self.operands))
        if isinstance(source, np.ndarray) and source.size == 1 and view is None:
            term = constant(source, dtype)
            if source.ndim == 0 and not is_turned:
                return _Value(term, frozenset())
        self.operands.append(operand)
        return _Value(term, frozenset([len(self.operands) - 1]))

    def _batch_norm_statistic(self, tensor: Tensor) -> _Value:
        """In inference the later outputs are the mean, the variance, both again, and a zero."""
        if tensor.index == 5:
            return _Value(constant(0, tensor.dtype), frozenset())
        return self.read(tensor.op.inputs[4 - tensor.index % 2])

    def _add_checks(self, op: Operation, shapes: Sequence[Broadcast]) -> None:
        rule, (first, *others) = str(op.traits.elementwise), shapes
        if rule == traits.CHANNELS:
            ranks = (4, 5) if op.traits.normalization else (2, MAX_RANK)
            axis = op.declared.axis  # type: ignore[attr-defined]
            self.checks += [Check(rule, shape, first, axis, ranks) for shape in others]
        elif rule == traits.CONDITION:
            self.checks.append(Check(traits.SAME, *others))  # type: ignore[arg-type]
            rule = rule if turned_inputs(op) else traits.BOUNDS
            self.checks.append(Check(rule, first, others[0]))
        elif rule != traits.BROADCAST:
            self.checks += [Check(rule, shape, first) for shape in others if shape != first]


@flushing_subnormals
def _batch_norm_factor(op: Operation) -> Array | None:
    """What scales each channel, if that can be worked out once and for all."""
    scale, variance = op.inputs[1].known.value, op.inputs[4].known.value
    if scale is None or variance is None or scale.shape != variance.shape or scale.ndim != 1:
        return None
    declared: Any = op.declared
    with np.errstate(all="ignore"):
        return declared.factor(np, scale, variance) if scale.dtype == np.float32 else None
