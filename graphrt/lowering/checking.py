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
    Fourier,
    Map,
    Normalize,
    Primitive,
    Reduce,
    Resample,
    Segments,
    Sort,
    View,
    Window,
)

DTypes = Sequence[DType]
_MOST_SIZE = 1 << 31
_MOST_INPUTS = 63  # that a kernel can mark by a bit each


def is_sound(primitive: Primitive, inputs: DTypes, outputs: DTypes) -> bool:
    """Whether a kernel can take it, with tensors of these dtypes and of any shapes."""
    try:
        _require(all(dtype.itemsize for dtype in (*inputs, *outputs)))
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


def _dtype_at(inputs: DTypes, position: Any) -> DType:
    _require(_within([position], 0, len(inputs)))
    return inputs[position]


def _dtype_of(constant: Any) -> DType:
    _require(isinstance(constant, np.ndarray | np.generic | LazyArray))
    return dtypes.as_dtype(constant.dtype)


def _check_map(group: Map, inputs: DTypes, outputs: DTypes) -> None:
    _check_formulas(group, inputs, list(outputs))


def _check_formulas(group: Map, inputs: DTypes, results: list[DType]) -> None:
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
    _require(dtype.kind in scalars.KINDS, dtype.itemsize)
    if name in ("operand", "constant"):
        _require(not types, name == "operand" or _dtype_of(term.payload) is dtype)
        _require(name == "operand" or isinstance(term.payload, np.generic))
    elif name == "complex":
        _require(types == [dtypes.PART_OF[dtype]] * 2)
    elif name in ("real", "imag"):
        _require([dtypes.PART_OF[source] for source in types] == [dtype])
    elif name == f"to_{dtype.name}":
        (source,) = types
        _require(not source.is_complex, not dtype.is_complex)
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
    _only(view, "source_dims origin axes fill wraps")
    dims, origin = view.source_dims, view.origin
    _require(len(dims) == len(origin) <= MAX_RANK, len(view.axes) <= MAX_RANK)
    _require(_within([size for size in dims if size is not None], 1, _MOST_SIZE))
    _require(_within(origin, -_MOST_SIZE, _MOST_SIZE))
    _require(view.fill is None or (type(view.fill) is bytes and len(view.fill) == dtype.itemsize))
    _require(not view.wraps or _is_roll(view), view.fill is None or dtype.itemsize <= 8)
    _require(dtype is not dtypes.bool_ or view.fill in (None, b"\0", b"\1"))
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
        _require(view.fill is not None or view.wraps or high - low == size)
        if source >= 0:
            ends = [origin[source] + position * step for position in (low, high - 1)]
            _require(step, _within(ends, 0, dims[source] or 0))
    for source in unread:
        _require(_within([origin[source]], 0, dims[source] or 0))


def _is_roll(view: View) -> bool:
    """Whether it shifts one axis of the whole source round."""
    wholes = [
        (source, size, 1, max(-start, 0), min(size - start, size))  # type: ignore[operator, type-var]
        for source, (size, start) in enumerate(zip(view.source_dims, view.origin, strict=True))
    ]
    return list(view.axes) == wholes and sum(map(bool, view.origin)) == 1 and view.fill is None


def _check_reduce(reduction: Reduce, inputs: DTypes, outputs: DTypes) -> None:
    _only(reduction, "operation dtype axes_dtype result_dtype keeps_dims source axes_input")
    operation, dtype, result = reduction.operation, reduction.dtype, outputs[0]
    if reduction.source is None:
        _require(inputs[0] is dtype)
    else:
        _check_formulas(reduction.source, inputs, [dtype])
    axes = _dtype_at(inputs, reduction.axes_input)
    _require(axes is reduction.axes_dtype, axes in INDEX, result is reduction.result_dtype)
    _require(dtype is not dtypes.bool_ or operation in ("max", "min"))
    if operation in ("argmax", "argmin"):
        _require(result in INDEX)
    else:
        _require(operation in ("sum", "mean", "prod", "max", "min"), result is dtype)


def _check_normalize(rows: Normalize, inputs: DTypes, outputs: DTypes) -> None:
    _only(rows, "operation dtype scale offset epsilon")
    _require(inputs[0] is outputs[0] is rows.dtype)
    scale, offset = rows.scale, rows.offset
    if scale is None or offset is None:
        _require(rows.operation in ("softmax", "log_softmax"))
    else:
        _require(_dtype_of(scale) in FLOAT, _dtype_of(offset) in FLOAT)
        _require(scale.shape == offset.shape, 1 <= scale.ndim <= MAX_RANK)


def _check_epilogue(product: Contract | Window, inputs: DTypes) -> None:
    steps = product.epilogue
    _only(steps, "bias before low high slopes activation after sizes squeezed")
    if not product.dtype.is_floating:
        _only(steps, "")
    added = [position for position in (steps.before, steps.after) if position is not None]
    read = added if steps.sizes is None else [*added, steps.sizes]
    is_transposed = isinstance(product, Window) and product.operation == "transposed"
    first = 1 + (product.weights is None) + is_transposed
    _require(not is_transposed or inputs[first - 1] in INDEX)
    _require(type(steps) is Epilogue, _within(read, first, _MOST_INPUTS), _are_distinct(read))
    _require(all(inputs[position] is product.dtype for position in added))
    _require(steps.sizes is None or inputs[steps.sizes] in INDEX)
    _require(_within(steps.squeezed, 0, MAX_RANK), steps.slopes is None or not steps.activation)
    for values in (steps.bias, steps.slopes):
        _require(values is None or (_dtype_of(values) in FLOAT and values.size))


def _operand_dtypes(product: Contract | Window, inputs: DTypes) -> tuple[DType, DType]:
    weights = product.weights
    return inputs[0], inputs[1] if weights is None else _dtype_of(weights)


def _check_contract(product: Contract, inputs: DTypes, outputs: DTypes) -> None:
    from graphrt.ir.equations import ELLIPSIS, matrix_labels

    _only(product, "equation dtype broadcasts weights epilogue operand_dtypes")
    (a, b), output = product.equation
    for labels in (a, b, output):
        _require(type(labels) is tuple, labels.count(ELLIPSIS) <= 1)
        _require(all(type(label) is str for label in labels))
    _require(_are_distinct(output), set(output) <= {*a, *b, ELLIPSIS})
    _require(product.weights is None or matrix_labels(product.equation))
    _require(outputs[0] is product.dtype)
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


def _check_window(window: Window, inputs: DTypes, outputs: DTypes) -> None:
    _check_axes(window)
    _require(inputs[0] is outputs[0] is window.dtype)
    if window.operation in ("max", "average"):
        _only(window, "operation dtype axes channels_first shapes result")
        may_pad = window.operation == "max" and len(window.axes) == 2
        for axis in window.axes:
            _require(_within([axis.size], 1, _MOST_SIZE), axis.dilation == 1)
            _require(_within(axis.explicit or (), 0, axis.size if may_pad else 1))  # type: ignore[arg-type]
        return
    _require(window.operation in ("convolution", "depthwise", "transposed"))
    _require(window.operation != "depthwise" or len(window.axes) == 2)
    _require(_operand_dtypes(window, inputs)[1] is window.dtype)
    _require(window.weights is None or window.shapes[1].dims == window.weights.shape)
    _check_epilogue(window, inputs)


def _check_chain(chain: Chain, inputs: DTypes, outputs: DTypes) -> None:
    _only(chain, "dtype stages")
    stages = chain.stages
    at = [stage.operation for stage in stages].index("depthwise")
    _require(at <= 1, len(stages) - at <= 2, len(stages) > 1)
    _require(inputs[0] is outputs[0] is chain.dtype)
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


def _check_attention(block: Attention, inputs: DTypes, outputs: DTypes) -> None:
    from graphrt.lowering.primitives import BATCH, DEPTH, KEY, QUERY, WIDTH

    _only(block, "dtype queries keys values result scale steps repeats zeroed_fill")
    _require(all(dtype is block.dtype for dtype in (*inputs[:2], inputs[2], *outputs)))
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
        _require(inputs[position] is (dtypes.bool_ if is_choice else step.dtype))
        _require(set(roles) <= heads | {QUERY, KEY}, roles[-1:] in ((), (KEY,)))
    if block.repeats is not None:
        role, count = block.repeats
        _require(role in heads, role in block.keys, role in block.values)
        _require(_within([role, count], 1, 1 << 16))
    _require(block.zeroed_fill is None or block.steps[-1].operation in ("keep", "drop"))


def _check_sort(sort: Sort, inputs: DTypes, outputs: DTypes) -> None:
    _only(sort, "dtype is_rising")
    _require(inputs[0] is outputs[0] is sort.dtype, inputs[1] in INDEX)


def _check_fourier(fourier: Fourier, inputs: DTypes, outputs: DTypes) -> None:
    _only(fourier, "dtype rank is_inverse lengths source frames window padding result sizes bank")
    dtype, rank, source, result = fourier.dtype, fourier.rank, fourier.source, fourier.result
    for form, held in ((source, inputs[0]), (result, outputs[0])):
        _require((dtypes.PART_OF[held] if form == "complex" else held) is dtype)
    _require(source in ("complex", "real"), _within([rank], 1, 4), type(fourier.is_inverse) is bool)
    if fourier.lengths is not None:
        _require(
            (source, result) == ("complex", "real") if fourier.is_inverse else source == "real"
        )
    _require(len(fourier.padding) in (0, rank), _within(fourier.padding, 0, _MOST_SIZE))
    indices = [position for position in (fourier.lengths, fourier.sizes) if position is not None]
    if fourier.frames is not None:
        starts, parts, sizes = fourier.frames
        _require(rank == 1, _within([parts], 1, _MOST_SIZE))
        indices += [starts, sizes]
    _require(_within(indices, 1, _MOST_INPUTS), all(inputs[i] in INDEX for i in indices))
    if (window := fourier.window) is not None:
        _require(_dtype_of(window) is dtype, window.ndim == rank == 1, source == "real")
    if (bank := fourier.bank) is not None:
        _require(_dtype_of(bank) is dtype, bank.ndim == 2, bank.size, rank == 1)
        _require(len(bank) <= primitives.MOST_BINS, result in ("magnitude", "power"))


def _check_segments(segments: Segments, inputs: DTypes, outputs: DTypes) -> None:
    flags = "skips_outside keeps_dims is_transposed"
    _only(segments, f"operation dtype grouping extent picks weights bag_axes {flags}")
    operation, dtype, grouping, *places = segments[:6]
    extent, picks, weights = places
    _require(inputs[0] is outputs[0] is dtype, inputs[1] in INDEX)
    _require(operation in _SEGMENT_OPERATIONS[grouping].split())
    _require(all(type(getattr(segments, flag)) is bool for flag in flags.split()))
    if grouping == primitives.BAGS:
        _require(places in ([None, 1, None], [None, 1, 2]), dtype in FLOAT)
        _require(_within([segments.bag_axes], 1, MAX_RANK))
    elif grouping == traits.MATRIX:
        _require(places == [2, 1, 3])
    else:
        given = [place for place in places if place is not None]
        _require(_within(given, 2, _MOST_INPUTS), _are_distinct(given))
        _require(grouping == traits.SORTED or (extent and (picks is None or dtype in FLOAT)))
    is_update = grouping == traits.UPDATE
    _require(extent is None or inputs[extent] in ((dtype,) if is_update else INDEX))
    _require(picks is None or inputs[picks] in INDEX)
    _require(not segments.skips_outside or is_update or grouping == traits.SCATTER)
    _require(operation != "sqrtn" or dtype in FLOAT)
    if weights is not None:
        _require(inputs[weights] is dtype, operation not in ("assign", "subtract"))
        _require(not is_update or dtype not in dtypes.HALF)


def _check_resample(resample: Resample, inputs: DTypes, outputs: DTypes) -> None:
    flags = "aligns_corners is_centered antialias channels_first drops_batch"
    _only(resample, f"operation method dtype outside_value view before after {flags}")
    _require(all(type(getattr(resample, flag)) is bool for flag in flags.split()))
    operation, method, dtype = resample[:3]
    methods, wanted = _RESAMPLINGS[operation]
    _require(method in methods.split(), inputs[0] is dtype, len(inputs) == 1 + len(wanted))
    if operation != "gradient" or method == "nearest":  # the others read only a shape
        _require(all(given in allowed for given, allowed in zip(inputs[1:], wanted, strict=True)))
    _require(not (resample.aligns_corners and resample.is_centered))
    if (view := resample.view) is not None:
        _check_view(view, dtype)
        _require(len(view.axes) == 4, view.fill is None, not view.wraps)
    for group, pixels in ((resample.before, dtype), (resample.after, dtypes.float32)):
        if group is not None:
            (result,), (first, *others) = group.results, group.operands
            _check_formulas(group, [pixels], [result.dtype])
            _require(first == (0, pixels, None), result.name != "operand" or result.payload == 0)
            _require(all(x.ndim == 1 and x.size and not view for x, _, view in others))  # type: ignore[union-attr]
    extras = resample.view, resample.before, resample.channels_first, resample.drops_batch
    stored = dtype if (operation, method) == ("resize", "nearest") and not any(extras) else None
    after = resample.after
    _require(outputs[0] is (after.results[0].dtype if after else stored or dtypes.float32))


_SEGMENT_OPERATIONS = {
    traits.SORTED: "sum mean sqrtn prod max min",
    traits.UNSORTED: "sum prod max min",
    traits.SCATTER: "sum",
    traits.UPDATE: "sum subtract max min assign",
    traits.MATRIX: "sum",
    primitives.BAGS: "sum mean prod max min",
}
# The methods of each operation, and the dtypes of its inputs after the images.
_REALS = (dtypes.float32,)
_RESAMPLINGS: dict[str, tuple[str, list[tuple[DType, ...]]]] = {
    "resize": ("nearest bilinear bicubic area", [INDEX]),
    "gradient": ("nearest bilinear bicubic", [INDEX]),
    "scale": (
        "lanczos1 lanczos3 lanczos5 gaussian box triangle keyscubic mitchellcubic",
        [INDEX, _REALS, _REALS],
    ),
    "crop": ("nearest bilinear", [_REALS, INDEX, INDEX]),
}
_CHECKS: dict[type, Callable[[Any, DTypes, DTypes], None]] = {
    Map: _check_map,
    Reduce: _check_reduce,
    Normalize: _check_normalize,
    Contract: _check_contract,
    Window: _check_window,
    Chain: _check_chain,
    Attention: _check_attention,
    Sort: _check_sort,
    Fourier: _check_fourier,
    Segments: _check_segments,
    Resample: _check_resample,
}
