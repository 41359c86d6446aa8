"""Runs one node's shape rule or reference evaluation."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from graphrt import limits
from graphrt.errors import InternalError, UnimplementedError
from graphrt.ir import dtypes
from graphrt.ir.blame import INPUT_FAULTS, blame
from graphrt.ir.context import Context
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.opdef import OpDef
from graphrt.ir.shape import SCALAR, Shape

if TYPE_CHECKING:
    from graphrt.ir.protocols import Node

MOST_AXES_COMPUTED = 32  # much of NumPy stops here, though its arrays may have more
_MOST_REMEMBERED, _MOST_INPUTS_REMEMBERED = 4096, 8
_remembered: dict[Hashable, list[Known]] = {}


def apply_shape_rule(op: Node, inputs: Sequence[Known]) -> list[Known]:
    """What the rule says of each output. Raises if the inputs cannot be right."""
    key = _key_of(op, inputs)
    if (found := _remembered.get(key)) is not None:
        return found
    results: list[Known] = _apply_shape_rule(op, inputs)
    if key is not None and all(known.is_bare for known in results):
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        _remembered[key] = results
    return results


def remembered_shapes(op: Node, inputs: Sequence[Known]) -> list[Known] | None:
    """What the rule has said of a like node. A large graph has few kinds of them."""
    return _remembered.get(_key_of(op, inputs))


def _key_of(op: Node, inputs: Sequence[Known]) -> Hashable:
    """None if the rule may need more than the attributes, dtypes and shapes."""
    traits, definition = op.traits, op.definition
    is_usual = traits.elementwise or traits.is_contraction or traits.window_operation
    if definition is None or not (is_usual or traits.passes_on) or not definition.is_built_in:
        return None
    if (
        len(inputs) > _MOST_INPUTS_REMEMBERED
        or (attrs := definition.key_of(op.attr_values)) is None
    ):
        return None
    known: Known
    key: list[Hashable] = [attrs]
    has_variable = False
    for known in inputs:
        if known.is_bare:
            has_variable = True
        elif not known.dtype.is_floating or known.constant is None:
            return None
        key.append(known.dtype)
        key.append(known.shape.dims)
    return tuple(key) if has_variable else None


def _apply_shape_rule(op: Node, inputs: Sequence[Known]) -> list[Known]:
    definition = op.definition
    rule = op.declared.shape if definition else None
    if definition is None or rule is None:
        return [Known(output.dtype) for output in op.outputs]
    try:
        returned = rule(*definition.group_inputs(op.attr_values, inputs))
        if type(returned) is Shape and definition.only_output:
            return [_shaped(op.outputs[0].dtype, returned, inputs)]
        results = flatten_results(op, definition, returned)
    except INPUT_FAULTS as fault:
        raise blame(fault, op, inputs) from None
    return [
        result if isinstance(result, Known) else Known(output.dtype, _as_shape(result))
        for output, result in zip(op.outputs, results, strict=True)
    ]


def _shaped(dtype: DType, shape: Shape, inputs: Sequence[Known]) -> Known:
    """The first input's own object, if it says the same, as most in a large graph do."""
    first = inputs[0] if inputs else None
    if first is None or first.dtype is not dtype or first.shape.dims != shape.dims:
        return Known(dtype, shape)
    return first if first.is_bare else Known(dtype, shape)


def evaluate_op(op: Node, values: Sequence[Any], context: Context | None = None) -> list[Any]:
    """The value of each output, after the shape rule has accepted `values`."""
    inputs = [_describe(t.dtype, value) for t, value in zip(op.inputs, values, strict=True)]
    outputs = apply_shape_rule(op, inputs)
    try:
        for known in outputs:
            if known.dtype.kind == "?":
                raise UnimplementedError(
                    f"graphrt cannot compute tensors of {known.dtype}.", "use an ordinary dtype."
                )
        if not op.declared.takes_handles and any(known.constant is None for known in inputs):
            _refuse_handles(op, inputs)
        if (hollow := _check_sizes(op, inputs, outputs)) is not None:
            return _empty_results(op, outputs, hollow)
        results = evaluate_unchecked(op, values, context)
        for result in results:  # of some, only the evaluation tells the size
            if type(result) is np.ndarray and result.nbytes > limits.current().tensor_bytes:
                limits.check_tensor(result.shape, result.itemsize)
    except INPUT_FAULTS as fault:
        raise blame(fault, op, inputs) from None
    return results


def _refuse_handles(op: Node, inputs: list[Known]) -> None:
    """A list or a variable where any dtype may stand is no array, which the reference expects."""
    assert op.definition is not None
    for (arg, dtype), known in zip(op.definition.flat_inputs(op.attr_values), inputs, strict=True):
        if dtype.is_handle and known.constant is None and arg.type is None and not arg.is_ref:
            raise UnimplementedError(
                f"input {arg.name!r} is a {dtype}, on which this op does not work.",
                "read the tensors out of it first.",
            )


def _check_sizes(op: Node, inputs: list[Known], outputs: list[Known]) -> Known | None:
    """Refuse outputs that are too large.

    Gives a hollow input or output: one that is empty, with other axes too long to index.
    """
    for tensor, known in zip(op.outputs, outputs, strict=True):
        if (sizes := known.shape.concrete) and not tensor.is_ref:
            limits.check_tensor(sizes, known.dtype.itemsize)
            limits.check_address_space(math.prod(sizes) * known.dtype.itemsize)
    for known in (*inputs, *outputs):
        dims = known.shape.dims or ()
        if len(dims) > MOST_AXES_COMPUTED and op.inputs:
            raise UnimplementedError(
                f"a tensor has {len(dims)} axes, and ops compute on at most {MOST_AXES_COMPUTED}.",
                "merge some of the axes.",
            )
        if 0 in dims and math.prod(filter(None, dims)) * 8 > limits.current().tensor_bytes:
            return known
    return None


def _empty_results(op: Node, outputs: list[Known], hollow: Known) -> list[Any]:
    """The results that follow from the shapes alone, since the reference must not run."""
    if op.is_pure and not any(known.dtype.is_handle for known in outputs):
        if all(known.constant is not None for known in outputs):
            return [known.value for known in outputs]
        spans = (math.prod(filter(None, known.shape.dims or ())) for known in outputs)
        is_describable = max(spans, default=0) < 1 << 59  # NumPy counts these bytes too
        if is_describable and all(k.shape.size == 0 and k.shape.concrete for k in outputs):
            return [np.empty(known.shape.concrete or (), known.dtype.numpy) for known in outputs]
    raise limits.exceeded("tensor_bytes", f"the empty {hollow} has very long other axes")


def evaluate_unchecked(op: Node, values: Sequence[Any], context: Context | None) -> list[Any]:
    definition, declared = op.definition, op.declared
    assert definition is not None
    if declared.widen_half:
        values = [
            value.astype(np.float32) if tensor.dtype in dtypes.HALF else value
            for tensor, value in zip(op.inputs, values, strict=True)
        ]
    arguments = definition.group_inputs(op.attr_values, values)
    with np.errstate(all="ignore"):
        if declared.evaluate is not None:
            returned = declared.evaluate(np, *arguments)
        elif declared.execute is not None and context is not None:
            returned = declared.execute(context, *arguments)
        else:
            raise UnimplementedError("it cannot be evaluated by itself.", "run it in a Session.")
        return [
            result if t.is_ref or t.dtype.is_handle else np.asarray(result, t.dtype.numpy)
            for t, result in zip(op.outputs, flatten_results(op, definition, returned), strict=True)
        ]


def _as_shape(result: Any) -> Shape:
    return result if isinstance(result, Shape) else Shape(result)


def _describe(dtype: DType, value: Any) -> Known:
    if isinstance(value, np.ndarray):
        return Known(dtype, Shape(value.shape), value)
    return Known(dtype, SCALAR) if dtype.is_handle else Known(dtype)


def flatten_results(op: Node, definition: OpDef, returned: Any) -> list[Any]:
    """One result for each output tensor, from one for each output argument."""
    arguments = definition.outputs
    if len(arguments) == 1:
        flat = list(returned) if arguments[0].is_list else [returned]
    else:
        flat = []
        for arg, result in zip(arguments, returned or (), strict=False):
            flat.extend(result if arg.is_list else [result])
    if len(flat) != len(op.outputs):
        raise InternalError(
            f"its declaration gave {len(flat)} results for {len(op.outputs)} outputs.",
            "return one result for each declared output.",
        )
    return flat
