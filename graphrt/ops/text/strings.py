"""Ops that measure, edit, join and hash strings."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.declare import ArrayModule, at_least, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, UNKNOWN, Shape
from graphrt.ir.values import Array
from graphrt.kernels.text.strings import HashBuckets, text_size
from graphrt.ops.common import (
    INDEX_TYPE,
    INDEX_TYPE_32,
    after_prefix,
    check_indices,
    count_of,
    distinct_axes,
    fully_known,
    leading_rows,
    reduced_shape,
)
from graphrt.ops.text.string_arrays import (
    EachString,
    as_bytes,
    check_text,
    elements,
    map_elements,
    map_strings,
    shown,
    vector,
)

_UNIT = one_of("BYTE", "UTF8_CHAR", default="BYTE")
_SHORT = 64  # substrings up to this long take about the memory that their objects do
_CONTINUATIONS = bytes(range(0x80, 0xC0))  # the bytes of UTF-8 that do not start a character


@op("StringLength", "input: string", "output: int32")
class StringLength(EachString):
    """The number of bytes, or of UTF-8 characters, in each string."""

    unit: str = _UNIT

    def evaluate(self, xp: ArrayModule, strings: Array) -> Array:
        if self.unit == "BYTE":
            return map_elements(len, strings, np.int32)
        return map_elements(lambda s: len(s.translate(None, _CONTINUATIONS)), strings, np.int32)


@op("StringStrip", "input: string", "output: string")
class StringStrip(EachString):
    """Each string without the ASCII white space at its ends."""

    def evaluate(self, xp: ArrayModule, strings: Array) -> Array:
        return map_strings(bytes.strip, strings)


class _ChangeCase(EachString):
    method: ClassVar[str]
    encoding: str = ""

    def shape(self, strings: Known, *settings: Known) -> Shape:
        if self.encoding not in ("", "utf-8"):
            raise InvalidArgumentError(
                f"encoding is {self.encoding!r}.", 'use "utf-8", or "" for ASCII.'
            )
        return strings.shape

    def evaluate(self, xp: ArrayModule, strings: Array) -> Array:
        if not self.encoding:
            return map_strings(getattr(bytes, self.method), strings)
        change = getattr(str, self.method)
        return map_strings(lambda s: change(s.decode(errors="replace")).encode(), strings)


@op("StringLower", "input: string", "output: string")
class StringLower(_ChangeCase):
    """Each string in lower case."""

    method = "lower"


@op("StringUpper", "input: string", "output: string")
class StringUpper(_ChangeCase):
    """Each string in upper case."""

    method = "upper"


@op("Substr", "input: string, pos: T, len: T", "output: string")
class Substr:
    """Up to `len` units of each string from `pos` on, which counts from the end if negative."""

    T: DType = one_of(dtypes.INDEX)
    unit: str = _UNIT

    def shape(self, strings: Known, starts: Known, lengths: Known) -> Shape:
        return strings.shape.broadcast(starts.shape.merge(lengths.shape, "shapes of pos and len"))

    def evaluate(self, xp: ArrayModule, strings: Array, starts: Array, lengths: Array) -> Array:
        arrays = np.broadcast_arrays(strings, starts, lengths)
        if lengths.size and not 0 <= lengths.min() <= lengths.max() <= _SHORT:
            check_text(text_size(arrays[0]))
        cut = _cut_bytes if self.unit == "BYTE" else _cut_characters
        return vector(list(map(cut, *map(elements, arrays)))).reshape(arrays[0].shape)


def _start_within(string: bytes, start: int, size: int) -> int:
    if abs(start) > size:
        raise InvalidArgumentError(
            f"pos {start} is outside {shown(string)}.", f"use a value from {-size} to {size}."
        )
    return start + size if start < 0 else start


def _cut_bytes(string: bytes, start: int, length: int) -> bytes:
    start = _start_within(string, start, len(string))
    return string[start:] if length < 0 else string[start : start + length]


def _cut_characters(string: bytes, start: int, length: int) -> bytes:
    edges = [at for at, byte in enumerate(string) if at == 0 or not 0x80 <= byte < 0xC0]
    size = len(edges)
    start = _start_within(string, start, size)
    edges.append(len(string))
    return string[edges[start] : edges[min(start + max(length, 0), size)]]


@op("StringJoin", "inputs: N * string", "output: string")
class StringJoin:
    """Joins the inputs element by element; a scalar goes with every element."""

    N: int = at_least(0)
    separator: str = ""

    def shape(self, inputs: list[Known]) -> Shape:
        shapes = [known.shape for known in inputs if known.shape.rank != 0]
        joined = UNKNOWN if shapes else SCALAR
        for shape in shapes:
            joined = joined.merge(shape, "shapes of the inputs that are not scalars")
        return joined

    def evaluate(self, xp: ArrayModule, inputs: list[Array]) -> Array:
        if not inputs:
            return np.array(b"", object)
        arrays = np.broadcast_arrays(*inputs)
        check_text(sum(map(text_size, arrays)) + len(self.separator) * self.N * arrays[0].size)
        rows = zip(*map(elements, arrays), strict=True)
        return vector(list(map(as_bytes(self.separator).join, rows))).reshape(arrays[0].shape)


@op("ReduceJoin", "inputs: string, reduction_indices: int32", "output: string")
class ReduceJoin:
    """Joins the strings along some axes, the first one listed first."""

    keep_dims: bool = False
    separator: str = ""

    def shape(self, strings: Known, axes: Known) -> Shape:
        listed = fully_known(axes.ints())
        if listed is None or strings.shape.dims is None:
            return Shape.of_rank(strings.shape.rank) if self.keep_dims else UNKNOWN
        return reduced_shape(
            strings.shape, distinct_axes(listed, len(strings.shape)), self.keep_dims
        )

    def evaluate(self, xp: ArrayModule, strings: Array, axes: Array) -> Array:
        joined = list(distinct_axes(elements(axes), strings.ndim))
        check_text(text_size(strings) + strings.size * len(self.separator))
        kept = [axis for axis in range(strings.ndim) if axis not in joined]
        sizes = [math.prod(strings.shape[axis] for axis in part) for part in (kept, joined)]
        rows = strings.transpose(kept + joined[::-1]).reshape(sizes).tolist()
        result = vector(list(map(as_bytes(self.separator).join, rows)))
        return result.reshape(
            reduced_shape(Shape(strings.shape), joined, self.keep_dims).concrete or ()
        )


@op(
    "UnsortedSegmentJoin",
    "inputs: string, segment_ids: Tindices, num_segments: Tnumsegments",
    "output: string",
)
class UnsortedSegmentJoin:
    """Joins the rows of each segment in order. Empty strings at its start get no separator."""

    separator: str = ""
    Tindices: DType = INDEX_TYPE
    Tnumsegments: DType = INDEX_TYPE_32

    def shape(self, strings: Known, ids: Known, count: Known) -> Shape:
        return (count_of(count, "num_segments"),) + after_prefix(strings.shape, ids.shape, "inputs")

    def evaluate(self, xp: ArrayModule, strings: Array, ids: Array, count: Array) -> Array:
        check_indices(xp, ids, int(count), "segment_ids")
        check_text(text_size(strings) + strings.size * len(self.separator))
        rows = leading_rows(strings, ids)
        width, separator = math.prod(rows.shape[1:]), as_bytes(self.separator)
        places = ids.reshape(-1, 1).astype(np.int64) * width + np.arange(width * bool(rows.size))
        parts: dict[int, list[bytes]] = {}
        for place, string in zip(elements(places), elements(rows), strict=False):
            if string or place in parts:
                parts.setdefault(place, []).append(string)
        joined = np.full(int(count) * width, b"", object)
        joined[list(parts)] = vector(list(map(separator.join, parts.values())))
        return joined.reshape(int(count), *rows.shape[1:])


class HashBucket(EachString):
    method: ClassVar[str]
    num_buckets: int = at_least(1)

    def secret(self) -> list[int]:
        return []

    def kernel(self) -> HashBuckets:
        return HashBuckets(self.num_buckets, self.method, *self.secret())

    def evaluate(self, xp: ArrayModule, strings: Array) -> Array:
        buckets = self.kernel().of(elements(strings))
        return np.frombuffer(buckets, np.int64).reshape(strings.shape)


@op("StringToHashBucket", "string_tensor: string", "output: int64")
class StringToHashBucket(HashBucket):
    """Each string's MurmurHash, modulo the number of buckets."""

    method = "murmur"


@op("StringToHashBucketFast", "input: string", "output: int64")
class StringToHashBucketFast(HashBucket):
    """Each string's FarmHash fingerprint, modulo the number of buckets."""

    method = "farm"


@op("StringToHashBucketStrong", "input: string", "output: int64")
class StringToHashBucketStrong(HashBucket):
    """Each string's SipHash under a secret key, modulo the number of buckets."""

    method = "sip"
    key: list[int]

    def secret(self) -> list[int]:
        if len(self.key) != 2:
            raise InvalidArgumentError(f"key has {len(self.key)} numbers.", "give two.")
        return [number % 2**64 for number in self.key]
