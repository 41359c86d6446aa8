"""A Contract, and Attention as two of them, through cuBLAS."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from graphrt.backends.cuda.device import CupyDevice, Dims
from graphrt.backends.cuda.epilogues import EpilogueKernel
from graphrt.backends.cuda.maps import MapKernel
from graphrt.backends.cuda.reductions import softmax
from graphrt.backends.interface import Buffer
from graphrt.ir import dtypes
from graphrt.ir.scalars import Term, cast, computed_dtype, constant
from graphrt.lowering.primitives import BATCH, KEY, QUERY, Attention, Contract, Map, Operand
from graphrt.ops.linalg.einsum import ELLIPSIS, Equation, Labels


class ContractKernel:
    def __init__(self, gpu: CupyDevice, product: Contract) -> None:
        self._gpu, self._equation = gpu, product.equation
        self._weights = None if product.weights is None else gpu.device_constant(product.weights)
        self._epilogue = EpilogueKernel(gpu, product.epilogue, product.dtype)

    def __call__(self, inputs: list[Any], shape: Dims) -> list[Buffer] | None:
        right = inputs[1] if self._weights is None else self._weights.buffer()
        sums = multiply(self._gpu, self._equation, inputs[0], right)
        is_stretched = sums.size != math.prod(shape)  # by what the epilogue adds
        return None if is_stretched else [self._epilogue.finish(sums, inputs, shape)]


class AttentionKernel:
    """It stores the scores, and reads through the transposes around it."""

    def __init__(self, gpu: CupyDevice, block: Attention) -> None:
        self._gpu, self._dtype = gpu, block.dtype.numpy
        scores = (*range(BATCH, BATCH + len(block.queries) - 2), QUERY, KEY)
        self._scoring = Equation((block.queries, block.keys), scores)
        self._mixing = Equation((scores, block.values), block.result)
        self._adjust = (
            MapKernel(gpu, _adjustment(block)) if block.steps or block.scale != 1 else None
        )

    def __call__(self, inputs: list[Any], shape: Dims) -> list[Buffer] | None:
        gpu, dtype = self._gpu, self._dtype
        scores = [multiply(gpu, self._scoring, *inputs[:2]).astype(dtype, copy=False)]
        adjusted = self._adjust(scores + inputs[3:]) if self._adjust else scores
        if adjusted is None:
            return None
        mixed = multiply(gpu, self._mixing, softmax(gpu, adjusted[0]), inputs[2])
        return [mixed.astype(dtype, copy=False).reshape(shape)]


def is_plain_attention(block: Attention) -> bool:
    """Whether each head has its own keys and values, and at most one mask is added."""
    steps = [(step.operation, step.dtype, step.mask is not None) for step in block.steps]
    is_shared = block.repeats or not len(block.queries) == len(block.keys) == len(block.values)
    return not is_shared and steps in ([], [("add", block.dtype, True)])


def _adjustment(block: Attention) -> Map:
    """scores * scale + mask."""
    dtype, wide, numbers = block.dtype, computed_dtype(block.dtype), range(1 + len(block.steps))
    scores, *mask = (cast(Term("operand", dtype, payload=number), wide) for number in numbers)
    scores = scores.apply("mul", constant(block.scale, wide))
    result = cast(scores.apply("add", *mask) if mask else scores, dtype)
    operands, used = tuple(Operand(number, dtype) for number in numbers), frozenset([dtype, wide])
    return Map(operands, (result,), (frozenset(numbers),), (), True, used, frozenset([wide]))


def is_matrix_product(equation: Equation) -> bool:
    """Whether it takes no diagonal, and sums no axis of one input alone."""
    (a, b), output = equation
    is_distinct = len({*a}) == len(a) and len({*b}) == len(b)
    return is_distinct and {*a} ^ {*b} <= {*output, ELLIPSIS}


def multiply(gpu: CupyDevice, equation: Equation, a: Buffer, b: Buffer) -> Buffer:
    """A new buffer. That of bfloat16 inputs is float32."""
    (a_order, a_shape), (b_order, b_shape), dims, order = _as_matrices(equation, a.shape, b.shape)
    if a.dtype == dtypes.bfloat16.numpy:
        a, b = a.astype(np.float32), b.astype(np.float32)
    a, b = a.transpose(a_order).reshape(a_shape), b.transpose(b_order).reshape(b_shape)
    sums = a.dot(b) if len(a_shape) == 2 else gpu.xp.matmul(a, b)  # `dot` is called sooner
    return sums.reshape(sums.shape[:-2] + dims).transpose(order)


@functools.lru_cache(maxsize=1024)
def _as_matrices(equation: Equation, a_shape: Dims, b_shape: Dims) -> tuple[Any, Any, Dims, Dims]:
    """How to transpose and reshape each input; then the product's last two axes, and its order."""
    expanded = equation.expand([len(a_shape), len(b_shape)])
    assert expanded is not None
    (a, b), output = expanded
    batch = tuple(label for label in output if label in a and label in b)
    rows, columns = (tuple(label for label in output if label not in other) for other in (b, a))
    depth = tuple(label for label in a if label not in output)
    a_sizes, b_sizes = dict(zip(a, a_shape, strict=True)), dict(zip(b, b_shape, strict=True))

    def matrices(sizes: dict[Any, int], down: Labels, across: Labels) -> tuple[Dims, Dims]:
        groups = [*zip(batch), down, across]
        order = tuple([*sizes].index(label) for label in batch + down + across)
        return order, tuple(math.prod(sizes[label] for label in group) for group in groups)

    dims = (*(a_sizes[label] for label in rows), *(b_sizes[label] for label in columns))
    order = tuple(map((batch + rows + columns).index, output))
    return matrices(a_sizes, rows, depth), matrices(b_sizes, depth, columns), dims, order
