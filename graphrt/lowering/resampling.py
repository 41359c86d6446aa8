"""Makes a Resample of a node, and of the casts, views, arithmetic and transposes around it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrt.ir import dtypes, traits
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.scalars import Term, cast, computed_dtype, constant
from graphrt.ir.values import Array, resident
from graphrt.lowering.formulas import formula_of, record
from graphrt.lowering.primitives import Map, Operand, Resample, View
from graphrt.lowering.target import Target
from graphrt.lowering.views import view_of, viewed, whole
from graphrt.optimizers.anchors import is_movable
from graphrt.optimizers.item import Item

_MOST_NODES = 32  # on either side
_MOST_CHANNELS = 1024  # of a constant
_FEW_CHANNELS = 4  # which can be written as planes

# The axes of a result, by their places in a batch of images.
_Layout = tuple[int, ...]
_PIXELS, _PLANES = (0, 1, 2, 3), (0, 3, 1, 2)


def resample_of(op: Operation) -> tuple[Resample, list[Tensor]] | None:
    operation, attrs = str(op.traits.resampling), op.attrs
    declared: Any = op.declared
    corners, centers = (attrs.get(name, False) for name in ("align_corners", "half_pixel_centers"))
    result = op.outputs[0].dtype
    is_served = operation != "gradient" or computed_dtype(result) is dtypes.float32
    if not (is_served and declared.interpolation) or (corners and centers):
        return None
    settings = (
        corners,
        centers,
        attrs.get("antialias", False),
        attrs.get("extrapolation_value", 0.0),
    )
    resample = Resample(operation, declared.interpolation, op.inputs[0].dtype, *settings)
    if operation == "gradient" and result is not dtypes.float32:
        sums, shape = Term("operand", dtypes.float32, payload=0), frozenset([0])
        held, operands = frozenset([sums.dtype, result]), (Operand(0, sums.dtype),)
        after = Map(operands, (cast(sums, result),), (shape,), (), True, held, frozenset())
        resample = resample._replace(after=after)
    return resample, op.inputs


class Surroundings:
    """The nodes that can join `op`: a chain that leads to it, and one that leads on from it."""

    def __init__(self, item: Item, op: Operation, target: Target) -> None:
        self._item, self._op, self._target = item, op, target
        self._channels = op.outputs[0].shape[3]
        self._layout: _Layout = _PIXELS
        self._before: list[Operation] = []
        self._after: list[Operation] = []
        self.source, self.result = op.inputs[0], op.outputs[0]
        self._walk_back()
        self._walk_on()

    @property
    def ops(self) -> list[Operation]:
        return [*self._before, self._op, *self._after]

    def primitive(self, plain: Resample) -> Resample:
        return plain._replace(
            dtype=self.source.dtype,
            view=self._view(self._before, self.source),
            before=_map_of(self._before, self.source),
            after=_map_of(self._after, self._op.outputs[0]),
            channels_first=self._layout[-1] != 3,
            drops_batch=len(self._layout) == 3,
        )

    def _only_user(self, tensor: Tensor) -> Operation | None:
        users = {user for user, _ in tensor.uses}
        if len(users) != 1 or self._item.is_used_outside(tensor.op, users):
            return None
        (user,) = users
        is_free = user.device == tensor.op.device and all(map(_is_free, (tensor.op, user)))
        return user if is_free else None

    def _walk_back(self) -> None:
        """A crop takes only views and casts, since its boxes may read a pixel many times."""
        chain: list[Operation] = []
        tensor = self.source
        while len(chain) < _MOST_NODES and self._only_user(tensor):
            op = tensor.op
            source = viewed(op) if op.traits.view_operation else _varying_input(op)
            if source is None or not (
                op.traits.view_operation or self._is_pointwise(op, source, -1)
            ):
                break
            formula = formula_of(op)
            if self._op.traits.resampling == "crop" and formula and formula.computed:
                break
            chain.insert(0, op)
            if not self._can_read(chain, source):
                break
            tensor = source
            # Floats that a Map is about to store might as well be finished there.
            if source.dtype.itemsize < 4 or formula_of(source.op) is None:
                self._before, self.source = list(chain), source

    def _can_read(self, chain: Sequence[Operation], source: Tensor) -> bool:
        if not any(op.traits.view_operation for op in chain):
            return True
        if (view := self._view(chain, source)) is None:
            return False
        last, channels = len(view.source_dims) - 1, view.axes[3]
        keeps_channels = channels[:3] == (last, view.source_dims[last], 1)
        is_uniform = all(c.size == 1 for op in chain if formula_of(op) for c in _constants(op))
        return keeps_channels or is_uniform

    def _view(self, chain: Sequence[Operation], source: Tensor) -> View | None:
        """None if there is none, or if it has padding."""
        views = [op for op in chain if op.traits.view_operation]
        view = whole(source) if views else None
        for op in views:
            view = view_of(op.outputs[0], view)
            if view is None or view.fill is not None or view.wraps:
                return None
        return view if view and len(view.axes) == 4 else None

    def _walk_on(self) -> None:
        while len(self._after) < _MOST_NODES and (op := self._only_user(self.result)):
            layout = self._layout_after(op)
            if layout is None or (layout[-1] != 3 and (self._channels or 99) > _FEW_CHANNELS):
                return
            self._after.append(op)
            self._layout, self.result = layout, op.outputs[0]

    def _layout_after(self, op: Operation) -> _Layout | None:
        layout, dims = self._layout, self.result.shape.dims
        if _varying_input(op) is not self.result or dims is None:
            return None
        if op.traits.view_operation == "reshape":
            new = op.outputs[0].shape.concrete
            if len(layout) == 4:
                return layout[1:] if new and dims == (1, *new) else None
            return (0, *layout) if new == (1, *dims) else None
        if op.type == "Transpose":
            perm = _constants(op)[0].tolist()
            if op.inputs[1].shape.rank != 1 or sorted(perm) != list(range(len(layout))):
                return None
            turned = tuple(layout[axis] for axis in perm)
            return turned if turned in (_PIXELS, _PLANES, _PIXELS[1:], _PLANES[1:]) else None
        return (
            layout if self._is_pointwise(op, self.result, layout.index(3) - len(layout)) else None
        )

    def _is_pointwise(self, op: Operation, x: Tensor, axis: int) -> bool:
        """Whether it has a formula in `x`, numbers, and vectors along the channels' `axis`."""
        formula, rule, rank = formula_of(op), op.traits.elementwise, x.shape.rank or 0
        if not (formula and self._target.maps(formula.held, formula.computed)):
            return False
        if any(dtype.is_complex for dtype in formula.held):
            return False
        channels = x.shape[axis] if rank >= -axis else None
        shapes = [value.shape for value in _constants(op)]
        if rule == traits.CHANNELS:
            is_last = axis == op.declared.axis == -1 and x is op.inputs[0]  # type: ignore[attr-defined]
            if not (is_last and rank > 1 and shapes == [(channels,)]):
                return False
        elif rule != traits.BROADCAST:
            return not shapes or (rule == traits.BOUNDS and x is op.inputs[0] and not any(shapes))
        vector = (channels, *(1,) * (-axis - 1)) if (channels or 0) <= _MOST_CHANNELS else None
        return all(
            len(dims) <= rank
            and (set(dims) <= {1} or (dims[axis:] == vector and set(dims[:axis]) <= {1}))
            for dims in shapes
        )


def _is_free(op: Operation) -> bool:
    return len(op.outputs) == 1 and op.is_pure and is_movable(op) and not op.control_outputs


def _varying_input(op: Operation) -> Tensor | None:
    """If all its other inputs are constants."""
    varying = {tensor for tensor in op.inputs if tensor.known.constant is None}
    return varying.pop() if len(varying) == 1 else None


def _constants(op: Operation) -> list[Array]:
    values = (tensor.known.constant for tensor in op.inputs)
    return [resident(value) for value in values if value is not None]


def _map_of(chain: Sequence[Operation], source: Tensor) -> Map | None:
    """Of the nodes in `chain` that have formulas."""
    operands, term = [Operand(0, source.dtype)], Term("operand", source.dtype, payload=0)
    formulas = {op: formula for op in chain if (formula := formula_of(op))}

    def leaf(tensor: Tensor) -> Term:
        value = resident(tensor.known.constant)  # type: ignore[arg-type]
        if value.size == 1:
            return constant(value, tensor.dtype)
        operands.append(Operand(np.ravel(value), tensor.dtype))
        return Term("operand", tensor.dtype, payload=len(operands) - 1)

    for op in formulas:
        inputs = (term if t.known.constant is None else leaf(t) for t in op.inputs)
        term = cast(
            record(op, [cast(x, computed_dtype(x.dtype)) for x in inputs]), op.outputs[0].dtype
        )
    if not formulas:
        return None
    held = frozenset().union(*(formula.held for formula in formulas.values()))
    computed = frozenset().union(*(formula.computed for formula in formulas.values()))
    shape = frozenset(range(len(operands)))
    return Map(tuple(operands), (term,), (shape,), (), True, held, computed)
