"""General products and convolutions, Fourier transforms and triangular solves."""

from __future__ import annotations

import string
from collections.abc import Sequence
from typing import Any, NamedTuple

from graphrt import ops
from graphrt.errors import UnimplementedError
from graphrt.ir import dtypes
from graphrt.ir.decomposing import rank_of
from graphrt.ir.dispatch import call
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Tensor
from graphrt.ops.xla import _indexing as indexing
from graphrt.ops.xla._scalars import ELEMENTWISE, real
from graphrt.ops.xla._shapes import (
    Size,
    arranged,
    cast,
    constant,
    is_int,
    reshaped,
    sizes_of,
    transposed,
    vector,
)

Pairs = Sequence[tuple[int, int]]


def dot(a: Tensor, b: Tensor, batch: Pairs, contracted: Pairs, dtype: DType) -> Tensor:
    """Each pair has an axis of `a` and one of `b`."""
    is_direct = dtype in (*dtypes.INEXACT, *dtypes.INDEX)
    computed = dtype if is_direct else dtypes.int64 if dtype.is_integer else dtypes.float32
    if dtype.is_floating and max(a.dtype.itemsize, b.dtype.itemsize) > computed.itemsize:
        computed = max(a.dtype, b.dtype, key=lambda operand: operand.itemsize)
    left = string.ascii_letters[: rank_of(a)]
    right = list(string.ascii_letters[len(left) : len(left) + rank_of(b)])
    for own, other in (*batch, *contracted):
        right[other] = left[own]
    result = [left[own] for own, _ in batch]
    result += [label for label in (*left, *right) if (label in left) != (label in right)]
    if len(left) == len(right) == 2 and len(contracted) == 1 and not batch:
        ((own, other),) = contracted
        a, b = cast(a, computed), cast(b, computed)
        return cast(ops.MatMul(a, b, transpose_a=own == 0, transpose_b=other == 1), dtype)
    equation = f"{left},{''.join(right)}->{''.join(result)}"
    return cast(ops.Einsum([cast(a, computed), cast(b, computed)], equation=equation), dtype)


class Convolution(NamedTuple):
    """The axes are batch, spatial ones, features; for the filter spatial ones, inputs, outputs."""

    input_axes: Sequence[int]
    filter_axes: Sequence[int]
    output_axes: Sequence[int]
    strides: Sequence[int]
    padding: Sequence[Sequence[Size]]
    input_dilation: Sequence[int]
    filter_dilation: Sequence[int]
    feature_groups: int = 1
    batch_groups: int = 1
    reversal: Sequence[bool] = ()


def convolve(x: Tensor, weights: Tensor, how: Convolution, dtype: DType) -> Tensor:
    if dtype.is_complex:
        parts = [(real(t), ELEMENTWISE["imag"](t)) for t in (x, weights)]
        (a, b), (c, d) = (
            [convolve(p, q, how, dtypes.PART_OF[dtype]) for q in parts[1]] for p in parts[0]
        )
        return ELEMENTWISE["complex"](a - d, b + c)
    computed = dtype if dtype in dtypes.FLOAT else dtypes.float64
    x = cast(transposed(x, how.input_axes), computed)
    weights = cast(transposed(weights, how.filter_axes), computed)
    if reversed_axes := [axis for axis, is_reversed in enumerate(how.reversal) if is_reversed]:
        weights = ops.ReverseV2(weights, reversed_axes)
    if (groups := how.batch_groups) > 1:  # which are groups of features, once they lie there
        x = ops.ConcatV2(ops.Split(0, x, num_split=groups), -1)
        how = how._replace(feature_groups=groups)
    found = _channels_last(x, weights, how)
    found = cast(cast(found, dtypes.int64), dtype) if dtype.is_integer else cast(found, dtype)
    return arranged(found, how.output_axes, range(len(how.output_axes)))


def _channels_last(x: Tensor, weights: Tensor, how: Convolution) -> Tensor:
    count = len(how.strides)
    if count > 3:
        raise UnimplementedError(f"convolutions over {count} axes")
    if count < 2:
        wider = how._replace(
            strides=[1, *how.strides],
            padding=[(0, 0), *how.padding],
            input_dilation=[1, *how.input_dilation],
            filter_dilation=[1, *how.filter_dilation],
        )
        found = _channels_last(ops.ExpandDims(x, 1), ops.ExpandDims(weights, 0), wider)
        return ops.Squeeze(found, axis=[1])
    taps, amounts = sizes_of(weights), [n for pair in how.padding for n in pair]
    if (backprop := _as_transposed(x, weights, how)) is not None:
        return backprop
    is_direct = count == 2 and all(is_int(n) and n >= 0 for n in amounts)
    options: dict[str, Any] = {"padding": "VALID"}
    if is_direct and set(how.input_dilation) == {1}:
        if any(amounts):
            options = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, *amounts, 0, 0]}
    else:
        gaps = [0, *(step - 1 for step in how.input_dilation), 0]
        x = indexing.pad(
            x, constant(0, x.dtype), [0, *amounts[::2], 0], [0, *amounts[1::2], 0], gaps
        )
    options |= {"strides": [1, *how.strides, 1], "dilations": [1, *how.filter_dilation, 1]}
    groups = how.feature_groups
    if count == 2 and groups > 1 and is_int(taps[2], 1) and len(set(how.strides)) == 1:
        each = reshaped(weights, [*taps[:2], groups, taps[3] // groups])
        return ops.DepthwiseConv2dNative(x, each, **options)
    return call(f"Conv{count}D", x, weights, **options)


def _as_transposed(x: Tensor, weights: Tensor, how: Convolution) -> Tensor | None:
    """One of a dilated input, as the gradient of a strided one, which multiplies no zeros."""
    taps, sizes = sizes_of(weights), sizes_of(x)
    is_plain = {*how.strides, *how.filter_dilation, how.feature_groups} == {1}
    if not is_plain or set(how.input_dilation) == {1} or len(taps) != 4:
        return None
    cuts = [tap - 1 - n for tap, pair in zip(taps, how.padding, strict=False) for n in pair]
    spare = [step - 1 for step in how.input_dilation]
    if (
        not all(map(is_int, cuts))
        or min(cuts[::2]) < 0
        or any(c < -s for c, s in zip(cuts[1::2], spare, strict=True))
    ):
        return None
    lengths = [
        (sizes[1 + i] - 1) * how.input_dilation[i] + taps[i] - cuts[2 * i] - cuts[2 * i + 1]
        for i in range(2)
    ]
    return ops.Conv2DBackpropInput(
        vector([sizes[0], *lengths, taps[3]]),
        ops.Transpose(ops.ReverseV2(weights, [0, 1]), [0, 1, 3, 2]),
        x,
        strides=[1, *how.input_dilation, 1],
        padding="EXPLICIT",
        explicit_paddings=[0, 0, *(max(cut, 0) for cut in cuts), 0, 0],
    )


def fourier(x: Tensor, kind: str, lengths: Sequence[Size], dtype: DType) -> Tensor:
    op_type = kind + ("" if len(lengths) == 1 else f"{len(lengths)}D")
    if "R" not in kind:
        return call(op_type, x)
    attrs: dict[str, Any] = {"Tcomplex" if kind == "RFFT" else "Treal": dtype}
    return call(op_type, x, vector(lengths), **attrs)


def swapped(x: Tensor, conjugates: bool = False) -> Tensor:
    """Each matrix transposed."""
    rank = rank_of(x)
    x = transposed(x, [*range(rank - 2), rank - 1, rank - 2])
    return ops.Conj(x) if conjugates and x.dtype.is_complex else x


def cholesky(a: Tensor, is_lower: bool) -> Tensor:
    return ops.Cholesky(a) if is_lower else swapped(ops.Cholesky(swapped(a, True)), True)


def triangular_solve(
    a: Tensor, b: Tensor, is_left: bool, is_lower: bool, is_unit: bool, transpose: str
) -> Tensor:
    if is_unit:
        a = ops.MatrixSetDiag(a, ops.OnesLike(ops.MatrixDiagPart(a)))
    if transpose == "ADJOINT" and a.dtype.is_complex:
        a = ops.Conj(a)
    if (transpose != "NO_TRANSPOSE") == is_left:
        a, is_lower = swapped(a), not is_lower
    found = ops.MatrixTriangularSolve(a, b if is_left else swapped(b), lower=is_lower)
    return found if is_left else swapped(found)
