"""Checks all that kernels take on trust of a primitive, for one that comes from a file.

What is not known here is refused: other primitives, and fields that are not at their defaults.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from graphrt.ir import dtypes, scalars, traits
from graphrt.ir.dtypes import FLOAT, INDEX, DType
from graphrt.ir.nodes import Tensor
from graphrt.ir.scalars import Term, computed_dtype
from graphrt.ir.values import LazyArray
from graphrt.ir.walk import dependency_order
from graphrt.lowering import primitives
from graphrt.lowering.primitives import (
    MAX_RANK,
    Attention,
    Chain,
    Check,
    Contract,
    Epilogue,
    Map,
    Normalize,
    Primitive,
    Reduce,
    View,
    Window,
)

Tensors = Sequence[Tensor]
_MOST_SIZE = 1 << 31
_MOST_INPUTS = 63  # that a kernel can mark by a bit each


def is_sound(primitive: Primitive, inputs: Tensors, outputs: Tensors) -> bool:
    """Whether a kernel can take it, if the shapes that are known of these tensors hold."""
    try:
        _require(all(t.dtype.itemsize and not t.is_ref for t in (*inputs, *outputs)))
        _require(isinstance(primitive, Map) or len(outputs) == 1)
        _CHECKS[type(primitive)](primitive, inputs, outputs)
    except (LookupError, TypeError, ValueError, AttributeError):
        return False
    return True


def _require(*conditions: object) -> None:
    if not all(conditions):
        raise ValueError


def _only(record: Any, names: str) -> None:
    for name in _other_fields(record._fields, names):
        value, default = getattr(record, name), record._field_defaults[name]
        _require(type(value) is type(default) and value == default)


@functools.cache
def _other_fields(fields: tuple[str, ...], names: str) -> set[str]:
    return set(fields).difference(names.split())


def _within(numbers: Iterable[Any], start: int, stop: int) -> bool:
    return all(type(number) is int and start <= number < stop for number in numbers)


def _are_distinct(items: Sequence[Any]) -> bool:
    return len(set(items)) == len(items)


def _dtype_at(inputs: Tensors, position: Any) -> DType:
    _require(_within([position], 0, len(inputs)))
    return inputs[position].dtype


def _dtype_of(constant: Any) -> DType:
    _require(isinstance(constant, np.ndarray | np.generic | LazyArray))
    return dtypes.as_dtype(constant.dtype)


def _check_map(group: Map, inputs: Tensors, outputs: Tensors) -> None:
    _check_formulas(group, inputs, [tensor.dtype for tensor in outputs])


def _check_formulas(group: Map, inputs: Tensors, results: list[DType]) -> None:
    _only(group, "operands results shapes checks has_one_shape held computed")
    _require(type(group) is Map, results, [term.dtype for term in group.results] == results)
    for operand in group.operands:
        _only(operand, "source dtype view")
        source, dtype, view = operand.source, operand.dtype, operand.view
        is_constant = isinstance(source, np.ndarray)
        _require(dtype is (_dtype_of(source) if is_constant else _dtype_at(inputs, source)))
        if view is not None:
            _check_view(view, dtype)
    reads: dict[Term, frozenset[int]] = {}
    leaves = []
    for term in dependency_order(group.results, lambda term: term.args):
        _check_term(term)
        reads[term] = frozenset().union(*(reads[arg] for arg in term.args))
        if term.name == "operand":
            _require(_within([term.payload], 0, len(group.operands)))
            _require(term.dtype is group.operands[term.payload].dtype)
            reads[term] = frozenset([term.payload])
            leaves.append(term.payload)
    _require(_are_distinct(leaves))
    for term, shape in zip(group.results, group.shapes, strict=True):
        _require(reads[term] <= shape, _within(shape, 0, len(group.operands)))
    for check in group.checks:
        _check_rule(check, len(group.operands))


def _check_term(term: Term) -> None:
    name, dtype, types = term.name, term.dtype, [arg.dtype for arg in term.args]
    _require(dtype.kind in scalars.OPERATIONS, dtype.itemsize)
    if name in ("operand", "constant"):
        _require(not types, name == "operand" or _dtype_of(term.payload) is dtype)
        _require(name == "operand" or isinstance(term.payload, np.generic))
    elif name == f"to_{dtype.name}":
        (source,) = types
        is_narrow = any(computed_dtype(end) is not end for end in (source, dtype))
        _require(not is_narrow or dtypes.float32 in (source, dtype), source is not dtype)
    else:
        if name == "select":
            _require(len(types) == 3, types.pop(0) is dtypes.bool_)
        (common,) = set(types)
        _require(len(types) <= 2, name in scalars.OPERATIONS[common.kind])
        _require(computed_dtype(common) is common)
        _require(dtype is (dtypes.bool_ if name in scalars.COMPARISONS else common))


def _check_rule(check: Check, operands: int) -> None:
    _only(check, "rule shape other axis ranks")
    least, most = check.ranks
    _require(_within([*check.shape, *check.other], 0, operands))
    _require(_within([least, most], 1, MAX_RANK + 1), _within([check.axis], -least, least))
    _require(check.rule in (traits.SAME, traits.BOUNDS) or len(check.shape) == 1)


def _check_view(view: View, dtype: DType) -> None:
    """Each element that is not padding must lie in the source."""
    _only(view, "source_dims origin axes fill")
    dims, origin = view.source_dims, view.origin
    _require(len(dims) == len(origin) <= MAX_RANK, len(view.axes) <= MAX_RANK)
    _require(_within([size for size in dims if size is not None], 1, _MOST_SIZE))
    _require(_within(origin, -_MOST_SIZE, _MOST_SIZE))
    _require(view.fill is None or (type(view.fill) is bytes and len(view.fill) == dtype.itemsize))
    _require(dtype.itemsize <= 8, dtype is not dtypes.bool_ or view.fill in (None, b"\0", b"\1"))
    unread = set(range(len(dims)))
    for axis in view.axes:
        _only(axis, "source size step low high")
        source, size, step, low = axis.source, axis.size, axis.step, axis.low
        high: Any = axis.high
        _require(_within([source], -1, len(dims)), _within([step], -_MOST_SIZE, _MOST_SIZE))
        if source >= 0:
            unread.remove(source)
        if size is None:
            _require(source >= 0, (dims[source], origin[source]) == (None, 0))
            _require((step, low, high) == (1, 0, None))
            continue
        _require(_within([size, low, high], 0, _MOST_SIZE), low < high <= size)
        _require(view.fill is not None or high - low == size)
        if source >= 0:
            ends = [origin[source] + position * step for position in (low, high - 1)]
            _require(step, _within(ends, 0, dims[source] or 0))
    for source in unread:
        _require(_within([origin[source]], 0, dims[source] or 0))


def _check_reduce(reduction: Reduce, inputs: Tensors, outputs: Tensors) -> None:
    _only(reduction, "operation dtype axes_dtype result_dtype keeps_dims source axes_input")
    operation, dtype, result = reduction.operation, reduction.dtype, outputs[0].dtype
    if reduction.source is None:
        _require(inputs[0].dtype is dtype)
    else:
        _check_formulas(reduction.source, inputs, [dtype])
    axes = _dtype_at(inputs, reduction.axes_input)
    _require(axes is reduction.axes_dtype, axes in INDEX, result is reduction.result_dtype)
    _require(dtype is not dtypes.bool_ or operation in ("max", "min"))
    if operation in ("argmax", "argmin"):
        _require(result in INDEX)
    else:
        _require(operation in ("sum", "mean", "prod", "max", "min"), result is dtype)


def _check_normalize(rows: Normalize, inputs: Tensors, outputs: Tensors) -> None:
    _only(rows, "operation dtype scale offset epsilon")
    _require(inputs[0].dtype is outputs[0].dtype is rows.dtype)
    scale, offset = rows.scale, rows.offset
    if scale is None or offset is None:
        _require(rows.operation in ("softmax", "log_softmax"))
    else:
        _require(_dtype_of(scale) in FLOAT, _dtype_of(offset) in FLOAT)
        _require(scale.shape == offset.shape, 1 <= scale.ndim <= MAX_RANK)


def _check_epilogue(product: Contract | Window, inputs: Tensors) -> None:
    steps = product.epilogue
    _only(steps, "bias before low high slopes activation after sizes squeezed")
    if not product.dtype.is_floating:
        _only(steps, "")
    added = [position for position in (steps.before, steps.after) if position is not None]
    read = added if steps.sizes is None else [*added, steps.sizes]
    first = 2 if product.weights is None else 1
    _require(type(steps) is Epilogue, _within(read, first, _MOST_INPUTS), _are_distinct(read))
    _require(all(inputs[position].dtype is product.dtype for position in added))
    _require(steps.sizes is None or inputs[steps.sizes].dtype in INDEX)
    _require(_within(steps.squeezed, 0, MAX_RANK), steps.slopes is None or not steps.activation)
    for values in (steps.bias, steps.slopes):
        _require(values is None or (_dtype_of(values) in FLOAT and values.size))


def _operand_dtypes(product: Contract | Window, inputs: Tensors) -> tuple[DType, DType]:
    weights = product.weights
    return inputs[0].dtype, inputs[1].dtype if weights is None else _dtype_of(weights)


def _check_contract(product: Contract, inputs: Tensors, outputs: Tensors) -> None:
    from graphrt.ir.equations import ELLIPSIS, matrix_labels

    _only(product, "equation dtype broadcasts weights epilogue operand_dtypes")
    (a, b), output = product.equation
    for labels in (a, b, output):
        _require(type(labels) is tuple, labels.count(ELLIPSIS) <= 1)
        _require(all(type(label) is str for label in labels))
    _require(_are_distinct(output), set(output) <= {*a, *b, ELLIPSIS})
    _require(product.weights is None or matrix_labels(product.equation))
    _require(outputs[0].dtype is product.dtype)
    _require(_operand_dtypes(product, inputs) == (product.operand_dtypes or (product.dtype,) * 2))
    _check_epilogue(product, inputs)


def _check_axes(window: Window) -> None:
    _only(window, "operation dtype axes channels_first shapes result weights epilogue")
    _require(type(window) is Window, len(window.axes) in (2, 3), window.channels_first is False)
    for axis in window.axes:
        _only(axis, "size stride dilation explicit")
        _require(_within([axis.stride, axis.dilation], 1, _MOST_SIZE))
        if axis.explicit is not None:
            _require(type(axis.explicit) is tuple, len(axis.explicit) == 2)
            _require(_within(axis.explicit, 0, _MOST_SIZE))


def _check_window(window: Window, inputs: Tensors, outputs: Tensors) -> None:
    _check_axes(window)
    _require(inputs[0].dtype is outputs[0].dtype is window.dtype)
    if window.operation in ("max", "average"):
        _only(window, "operation dtype axes channels_first shapes result")
        may_pad = window.operation == "max" and len(window.axes) == 2
        for axis in window.axes:
            _require(_within([axis.size], 1, _MOST_SIZE), axis.dilation == 1)
            _require(_within(axis.explicit or (), 0, axis.size if may_pad else 1))  # type: ignore[arg-type]
        return
    _require(window.operation in ("convolution", "depthwise"))
    _require(window.operation == "convolution" or len(window.axes) == 2)
    _require(_operand_dtypes(window, inputs)[1] is window.dtype)
    # The kernel is chosen by these, so they may say less than is known, but no more.
    filter_dims = inputs[1].shape.dims if window.weights is None else window.weights.shape
    for shape, dims in zip(window.shapes, (inputs[0].shape.dims, filter_dims), strict=True):
        pairs = () if shape.dims is None else zip(shape.dims, dims, strict=True)  # type: ignore[arg-type]
        _require(all(said in (None, size) for said, size in pairs))
    _check_epilogue(window, inputs)


def _check_chain(chain: Chain, inputs: Tensors, outputs: Tensors) -> None:
    _only(chain, "dtype stages")
    stages = chain.stages
    at = [stage.operation for stage in stages].index("depthwise")
    _require(at <= 1, len(stages) - at <= 2, len(stages) > 1)
    _require(inputs[0].dtype is outputs[0].dtype is chain.dtype)
    channels = None
    for position, stage in enumerate(stages):
        _check_axes(stage)
        _require(stage.dtype is _dtype_of(stage.weights) is chain.dtype, len(stage.axes) == 2)
        *taps, depth, filters = shape = stage.weights.shape  # type: ignore[union-attr]
        _require(len(taps) == 2, all(shape), channels in (None, depth))
        _require(filters == 1 if position == at else stage.operation == "convolution")
        channels = depth if position == at else filters
        if position != at and taps == [1, 1]:
            _require(all(axis.stride == axis.dilation == 1 for axis in stage.axes))
            _require(not any(any(axis.explicit or ()) for axis in stage.axes))
        elif position != at:
            _require(position == 0, taps == [3, 3], depth <= primitives.MOST_THIN_CHANNELS)
        _check_epilogue(stage, inputs)
        if position < len(stages) - 1:
            _only(stage.epilogue, "bias low high slopes activation")
        for values in (stage.epilogue.bias, stage.epilogue.slopes):
            _require(values is None or values.size == channels)


def _check_attention(block: Attention, inputs: Tensors, outputs: Tensors) -> None:
    from graphrt.lowering.primitives import BATCH, DEPTH, KEY, QUERY, WIDTH

    _only(block, "dtype queries keys values result scale steps repeats zeroed_fill")
    _require(all(t.dtype is block.dtype for t in (*inputs[:2], inputs[2], *outputs)))
    masked = [step for step in block.steps if step.mask is not None]
    for roles in (block.queries, block.keys, block.values, block.result, *(s.mask for s in masked)):
        _require(type(roles) is tuple, len(roles) <= MAX_RANK, _are_distinct(roles))  # type: ignore[arg-type]
        _require(_within(roles, 0, BATCH + MAX_RANK))  # type: ignore[arg-type]
    heads = {role for role in block.queries if role >= BATCH}
    _require(set(block.queries) - heads == {QUERY, DEPTH}, block.queries[-1] == DEPTH)
    _require(set(block.result) == heads | {QUERY, WIDTH}, block.result[-1] == WIDTH)
    _require(set(block.keys) - heads == {KEY, DEPTH}, set(block.values) - heads == {KEY, WIDTH})
    _require(len(block.steps) <= primitives.MOST_SCORE_STEPS)
    for step in block.steps:
        _only(step, "operation dtype value mask")
        _require(step.dtype in (block.dtype, computed_dtype(block.dtype)))
        _require(step.mask is not None or step.operation in ("add", "subtract", "multiply"))
    for position, step in enumerate(masked, 3):
        is_choice, roles = step.operation in ("keep", "drop"), step.mask or ()
        _require(inputs[position].dtype is (dtypes.bool_ if is_choice else step.dtype))
        _require(set(roles) <= heads | {QUERY, KEY}, roles[-1:] in ((), (KEY,)))
    if block.repeats is not None:
        role, count = block.repeats
        _require(role in heads, role in block.keys, role in block.values)
        _require(_within([role, count], 1, 1 << 16))
    _require(block.zeroed_fill is None or block.steps[-1].operation in ("keep", "drop"))


_CHECKS: dict[type, Callable[[Any, Tensors, Tensors], None]] = {
    Map: _check_map,
    Reduce: _check_reduce,
    Normalize: _check_normalize,
    Contract: _check_contract,
    Window: _check_window,
    Chain: _check_chain,
    Attention: _check_attention,
}
