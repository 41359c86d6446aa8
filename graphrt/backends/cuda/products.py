"""A Contract, through cuBLAS."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from graphrt.backends.cuda.device import CupyDevice, Dims
from graphrt.backends.cuda.epilogues import EpilogueKernel
from graphrt.backends.interface import Buffer
from graphrt.ir import dtypes
from graphrt.ir.equations import ELLIPSIS, Equation, Labels
from graphrt.lowering.primitives import Contract


class ContractKernel:
    def __init__(self, gpu: CupyDevice, product: Contract) -> None:
        self._gpu, self._equation = gpu, product.equation
        self._weights = None if product.weights is None else gpu.device_constant(product.weights)
        self._epilogue = EpilogueKernel(gpu, product.epilogue, product.dtype)

    def __call__(self, inputs: list[Any], shape: Dims) -> list[Buffer] | None:
        right = inputs[1] if self._weights is None else self._weights.buffer()
        sums = multiply(self._gpu, self._equation, inputs[0], right)
        if sums.size != math.prod(shape):  # what the epilogue adds is larger
            return None
        arguments = self._epilogue.arguments(inputs, shape)
        return [self._epilogue.finish(sums.reshape(shape), arguments)]


def is_matrix_product(equation: Equation) -> bool:
    """Whether it takes no diagonal, and sums no axis of one input alone."""
    (a, b), output = equation
    is_distinct = len({*a}) == len(a) and len({*b}) == len(b)
    return is_distinct and {*a} ^ {*b} <= {*output, ELLIPSIS}


def multiply(gpu: CupyDevice, equation: Equation, a: Buffer, b: Buffer) -> Buffer:
    """A new buffer."""
    (a_order, a_shape), (b_order, b_shape), dims, order = _as_matrices(equation, a.shape, b.shape)
    if (dtype := a.dtype) == dtypes.bfloat16.numpy:
        a, b = a.astype(np.float32), b.astype(np.float32)
    a, b = a.transpose(a_order).reshape(a_shape), b.transpose(b_order).reshape(b_shape)
    sums = a.dot(b) if len(a_shape) == 2 else gpu.xp.matmul(a, b)  # `dot` is called sooner
    return sums.astype(dtype, copy=False).reshape(sums.shape[:-2] + dims).transpose(order)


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
