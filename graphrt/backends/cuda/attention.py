"""Attention as two products, and a softmax that scales and masks the scores as it reads them."""

from __future__ import annotations

from typing import Any

from graphrt.backends.cuda.device import CupyDevice, Dims
from graphrt.backends.cuda.maps import map_over
from graphrt.backends.cuda.normalization import NormalizeKernel
from graphrt.backends.cuda.products import multiply
from graphrt.backends.interface import Buffer
from graphrt.ir.equations import Equation
from graphrt.ir.scalars import Term, cast, computed_dtype, constant
from graphrt.lowering.primitives import BATCH, KEY, QUERY, Attention, Normalize


def is_plain(block: Attention) -> bool:
    """Whether each head has its own keys and values, and at most one mask is added."""
    steps = [(step.operation, step.dtype, step.mask is not None) for step in block.steps]
    is_shared = block.repeats or not len(block.queries) == len(block.keys) == len(block.values)
    return not is_shared and steps in ([], [("add", block.dtype, True)])


class AttentionKernel:
    """It reads through the transposes around it."""

    def __init__(self, gpu: CupyDevice, block: Attention) -> None:
        self._gpu, dtype, wide = gpu, block.dtype, computed_dtype(block.dtype)
        scores = (*range(BATCH, BATCH + len(block.queries) - 2), QUERY, KEY)
        self._scoring = Equation((block.queries, block.keys), scores)
        self._mixing = Equation((scores, block.values), block.result)

        def adjusted(score: Term, *mask: Term) -> list[Term]:
            score = cast(score, wide).apply("mul", constant(block.scale, wide))
            return [cast(score.apply("add", cast(mask[0], wide)) if mask else score, dtype)]

        source = map_over([dtype] * (1 + len(block.steps)), adjusted)
        self._softmax = NormalizeKernel(gpu, Normalize("softmax", dtype), source)

    def __call__(self, inputs: list[Any], shape: Dims) -> list[Buffer] | None:
        scores = multiply(self._gpu, self._scoring, *inputs[:2])
        if (weights := self._softmax([scores, *inputs[3:]], scores.shape)) is None:
            return None
        return [multiply(self._gpu, self._mixing, weights[0], inputs[2]).reshape(shape)]
