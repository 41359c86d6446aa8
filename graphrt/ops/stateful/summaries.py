"""Ops that write TensorBoard's Summary messages."""

from __future__ import annotations

import functools
import sys
from typing import Any

import numpy as np

from graphrt.errors import DataLossError, InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.declare import ArrayModule, at_least, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, Shape
from graphrt.ir.values import Array
from graphrt.ops.text.string_arrays import elements, shown


def _summary_class() -> Any:
    from graphrt.formats.protobuf.records import RECORDS

    return RECORDS.Summary


def _serialized(summary: Any) -> Array:
    return np.array(summary.SerializeToString(), object)


def _tag(tag: bytes) -> str:
    try:
        return tag.decode()
    except UnicodeDecodeError:
        raise InvalidArgumentError(f"the tag {shown(tag)} is not UTF-8.", "rename it.") from None


@op("ScalarSummary", "tags: string, values: T", "summary: string")
class ScalarSummary:
    """A Summary with one number for each tag."""

    T: DType = one_of(dtypes.REAL)

    def shape(self, tags: Known, values: Known) -> Shape:
        tags.shape.merge(values.shape, "shapes of tags and values")
        return SCALAR

    def evaluate(self, xp: ArrayModule, tags: Array, values: Array) -> Array:
        summary = _summary_class()()
        for tag, value in zip(elements(tags), elements(values.astype(np.float32)), strict=True):
            summary.value.add(tag=_tag(tag), simple_value=value)
        return _serialized(summary)


@functools.cache
def _bucket_limits() -> Array:
    """From 1e-12 to 1e20 in steps of a tenth, on both sides of 0."""
    positive = [1e-12]
    while positive[-1] * 1.1 < 1e20:
        positive.append(positive[-1] * 1.1)
    positive.append(sys.float_info.max)
    return np.array([*(-limit for limit in reversed(positive)), 0, *positive])


@op("HistogramSummary", "tag: string, values: T", "summary: string")
class HistogramSummary:
    """A Summary with a histogram of the values, which must be finite."""

    T: DType = one_of(dtypes.REAL, default=dtypes.float32)

    def shape(self, tag: Known, values: Known) -> Shape:
        tag.shape.with_rank(0, "the tag")
        return SCALAR

    def evaluate(self, xp: ArrayModule, tag: Array, values: Array) -> Array:
        values, limits = values.astype(np.float64).ravel(), _bucket_limits()
        if not np.isfinite(values).all():
            raise InvalidArgumentError(
                f"the values for {shown(tag.item())} hold NaN or infinity.",
                "find the op that makes them, for example with CheckNumerics.",
            )
        counts = np.bincount(limits[:-1].searchsorted(values, "right"), minlength=len(limits))
        is_kept = (counts > 0) | np.append(counts[1:] > 0, True)  # empty neighbours become one
        summary = _summary_class()()
        histogram = summary.value.add(tag=_tag(tag.item())).histo
        histogram.min = values[values.argmin()] if len(values) else limits[-1]
        histogram.max = values[values.argmax()] if len(values) else limits[0]
        histogram.num = len(values)
        histogram.sum, histogram.sum_squares = _sum_in_order(values), _sum_in_order(values * values)
        histogram.bucket_limit.extend(limits[is_kept].tolist())
        histogram.bucket.extend(counts[is_kept].tolist())
        return _serialized(summary)


def _sum_in_order(values: Array) -> float:
    """Rounds as TensorFlow does, so that the bytes are the same."""
    return float(np.append(0.0, values).cumsum()[-1])


@op("MergeSummary", "inputs: N * string", "summary: string")
class MergeSummary:
    """One Summary with the values of all the given ones, whose tags must differ."""

    N: int = at_least(1)

    def shape(self, inputs: list[Known]) -> Shape:
        return SCALAR

    def evaluate(self, xp: ArrayModule, inputs: list[Array]) -> Array:
        from graphrt.formats.protobuf.schema import parse

        merged = _summary_class()()
        for string in (string for array in inputs for string in elements(array)):
            try:
                merged.value.extend(parse(_summary_class(), string).value)
            except DataLossError:
                raise InvalidArgumentError(
                    f"{shown(string)} is not a Summary.", "pass the outputs of summary ops."
                ) from None
        seen = set()
        for tag in filter(None, (value.tag for value in merged.value)):
            if tag in seen:
                raise InvalidArgumentError(f"the tag {tag!r} comes twice.", "rename one.")
            seen.add(tag)
        return _serialized(merged)
