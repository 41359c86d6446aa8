"""The kernel of a Contract."""

from __future__ import annotations

import math

from graphrt.backends.cpu.native._weights import prepared, spec_of
from graphrt.backends.cpu.selection import native_primitive
from graphrt.ir.equations import ELLIPSIS, Labels, matrix_labels
from graphrt.ir.values import Array
from graphrt.kernels.core.base import Kernel
from graphrt.kernels.products.gemm import Weights, pack_matrix
from graphrt.kernels.products.matmul import Contraction
from graphrt.lowering.primitives import MAX_RANK, Contract


@native_primitive(Contract)
def _contraction(product: Contract) -> Kernel | None:
    equation, broadcasts, weights = product.equation, product.broadcasts, product.weights
    ((a, b), output), spec = equation, spec_of(product)
    if max(map(len, (a, b, output))) > MAX_RANK:
        return None
    if weights is None or (labels := matrix_labels(equation)) is None:
        return Contraction(_numbered(a, b, output), spec, broadcasts)
    if weights.ndim != len(b):
        return None
    order = tuple(b.index(label) for label in labels[0] + labels[1])
    shape = [weights.shape[axis] for axis in order]
    depth, columns = math.prod(shape[: len(labels[0])]), math.prod(shape[len(labels[0]) :])

    def pack(array: Array) -> Weights:
        return pack_matrix(array.transpose(order).reshape(depth, columns))

    packed = prepared(weights, ("matrix", order, depth), pack)
    return Contraction(_numbered(a, labels[0] + labels[1], output), spec, broadcasts, packed, shape)


def _numbered(*subscripts: Labels) -> list[list[int]]:
    letters = dict.fromkeys(label for labels in subscripts for label in labels if label != ELLIPSIS)
    numbers = {ELLIPSIS: -1} | {label: number for number, label in enumerate(letters)}
    return [[numbers[label] for label in labels] for labels in subscripts]
