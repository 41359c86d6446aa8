"""Sets up the kernel of a MatMul, BatchMatMul or Einsum."""

from __future__ import annotations

import math

from graphrt.backends.cpu.native._weights import prepared
from graphrt.ir.values import Array
from graphrt.kernels.core.base import Kernel
from graphrt.kernels.products.epilogues import EpilogueSpec
from graphrt.kernels.products.gemm import Weights, pack_weights
from graphrt.kernels.products.matmul import Contraction
from graphrt.lowering.contractions import equation_of, matrix_labels
from graphrt.lowering.epilogues import Epilogue
from graphrt.lowering.windows import MAX_RANK
from graphrt.ops.linalg.einsum import ELLIPSIS, Labels


def contraction_kernel(epilogue: Epilogue, spec: EpilogueSpec) -> Kernel | None:
    op, weights = epilogue.product, epilogue.weights()
    equation = equation_of(op)
    assert equation is not None
    (a, b), output = equation.inputs, equation.output
    if max(map(len, (a, b, output))) > MAX_RANK:
        return None
    broadcasts = op.type != "BatchMatMul"
    if weights is None or (labels := matrix_labels(equation)) is None:
        return Contraction(_numbered(a, b, output), spec, broadcasts)
    if weights.shape.rank != len(b):
        return None
    order = tuple(b.index(label) for label in labels[0] + labels[1])
    shape = [weights.shape[axis] or 0 for axis in order]
    depth, columns = math.prod(shape[: len(labels[0])]), math.prod(shape[len(labels[0]) :])

    def pack(array: Array) -> Weights:
        return pack_weights(array.transpose(order).reshape(1, depth, columns), depth)

    packed = prepared(weights, ("matrix", order, depth), pack)
    return Contraction(_numbered(a, labels[0] + labels[1], output), spec, broadcasts, packed, shape)


def _numbered(*subscripts: Labels) -> list[list[int]]:
    letters = dict.fromkeys(label for labels in subscripts for label in labels if label != ELLIPSIS)
    numbers = {ELLIPSIS: -1} | {label: number for number, label in enumerate(letters)}
    return [[numbers[label] for label in labels] for labels in subscripts]
