"""Ops that split strings into tokens, and join neighbouring tokens into n-grams."""

from __future__ import annotations

import functools
import itertools

import numpy as np

from graphrt import limits
from graphrt.errors import InvalidArgumentError
from graphrt.ir.declare import ArrayModule, at_least, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.kernels.text.strings import text_size
from graphrt.ops.common import INDEX_TYPE_64
from graphrt.ops.text.string_arrays import as_bytes, check_text, row_splits, sparse_layout, vector

_SPARSE = "indices: int64, values: string, shape: int64"
_Sparse = tuple[Array, Array, Array]


def _sparse(rows: list[list[bytes]]) -> _Sparse:
    indices, shape = sparse_layout([len(row) for row in rows])
    return indices, vector(list(itertools.chain.from_iterable(rows))), shape


@functools.cache
def _single_bytes() -> Array:
    return vector([bytes([byte]) for byte in range(256)])


class _Split:
    def shape(self, strings: Known, separator: Known) -> tuple[Shape, Shape, Shape]:
        strings.shape.with_rank(1)
        separator.shape.with_rank(0, "the separator")
        return Shape([None, 2]), Shape([None]), Shape([2])


@op("StringSplit", "input: string, delimiter: string", _SPARSE)
class StringSplit(_Split):
    """Splits at each of the delimiter's bytes, or into bytes if it has none. A sparse matrix."""

    skip_empty: bool = True

    def evaluate(self, xp: ArrayModule, strings: Array, delimiter: Array) -> _Sparse:
        check_text(text_size(strings))
        texts, marks = strings.tolist(), delimiter.item()
        if not marks:
            indices, shape = sparse_layout([len(text) for text in texts])
            return indices, _single_bytes().take(np.frombuffer(b"".join(texts), np.uint8)), shape
        to_first = bytes.maketrans(marks, marks[:1] * len(marks))
        rows: list[list[bytes]]
        rows = [text.translate(to_first).split(marks[:1]) if text else [] for text in texts]
        return _sparse([list(filter(None, row)) for row in rows] if self.skip_empty else rows)


@op("StringSplitV2", "input: string, sep: string", _SPARSE)
class StringSplitV2(_Split):
    """Splits at the separator, or at runs of white space if it is empty. A sparse matrix."""

    maxsplit: int = -1

    def evaluate(self, xp: ArrayModule, strings: Array, separator: Array) -> _Sparse:
        check_text(text_size(strings))
        return _sparse([self._split(text, separator.item()) for text in strings.tolist()])

    def _split(self, text: bytes, separator: bytes) -> list[bytes]:
        if self.maxsplit == 0:
            return [text]
        tokens = text.split(separator or None, self.maxsplit)
        # Unlike Python, TensorFlow gives what is left after the last split even if it is nothing.
        return [*tokens, b""] if not separator and len(tokens) == self.maxsplit else tokens


@op("StringNGrams", "data: string, data_splits: Tsplits", "ngrams: string, ngrams_splits: Tsplits")
class StringNGrams:
    """For each row of a ragged list of tokens, its n-grams of each width in turn."""

    separator: str
    ngram_widths: list[int] = at_least(0)
    left_pad: str
    right_pad: str
    pad_width: int
    preserve_short_sequences: bool
    Tsplits: DType = INDEX_TYPE_64

    def shape(self, tokens: Known, splits: Known) -> tuple[Shape, Shape]:
        if min(self.ngram_widths, default=1) < 1:
            raise InvalidArgumentError(f"ngram_widths is {self.ngram_widths}.", "use 1 or more.")
        tokens.shape.with_rank(1, "data")
        return Shape([None]), splits.shape.with_rank(1, "data_splits")

    def evaluate(self, xp: ArrayModule, tokens: Array, splits: Array) -> tuple[Array, Array]:
        edges = splits.tolist()
        if edges and (edges[0] != 0 or edges[-1] != len(tokens) or edges != sorted(edges)):
            raise InvalidArgumentError(
                "data_splits does not cut data into rows.", f"make it rise from 0 to {len(tokens)}."
            )
        if not len(tokens) or not edges:
            return vector([]), np.zeros_like(splits)
        self._check_size(tokens, len(edges) - 1)
        rows = [self._ngrams(tokens[a:b].tolist()) for a, b in itertools.pairwise(edges)]
        return vector(list(itertools.chain.from_iterable(rows))), row_splits(map(len, rows))

    def padding(self, width: int) -> int:
        return width - 1 if self.pad_width < 0 else min(self.pad_width, width - 1)

    def _check_size(self, tokens: Array, rows: int) -> None:
        """By upper bounds: a token is in at most `width` n-grams, and no row is longer than all."""
        text, filler = text_size(tokens), max(len(self.left_pad), len(self.right_pad))
        count = size = 0
        for width in self.ngram_widths:
            padding = self.padding(width)
            if len(tokens) + 2 * padding >= width:
                grams = len(tokens) + rows * padding
                count += grams
                size += min(width, grams) * text + grams * width * len(self.separator)
                size += rows * padding * (padding + 1) * filler
            else:
                count += 2 * padding
        if self.preserve_short_sequences:
            padding = max(self.pad_width, 0)
            count += 2 * padding
            size += 2 * rows * padding * (filler + len(self.separator))
        limits.check_tensor([count], 8)
        check_text(size)

    def _ngrams(self, tokens: list[bytes]) -> list[bytes]:
        join, grams = as_bytes(self.separator).join, []
        for width in self.ngram_widths:
            padded = self._padded(tokens, self.padding(width))
            grams += [join(padded[at : at + width]) for at in range(len(padded) - width + 1)]
        if grams or not tokens or not self.preserve_short_sequences:
            return grams
        if self.pad_width < 0:
            raise InvalidArgumentError(
                "a negative pad_width follows the n-grams' width, but there is none.",
                "give ngram_widths, or a pad_width of 0 or more.",
            )
        return [join(self._padded(tokens, self.pad_width))]

    def _padded(self, tokens: list[bytes], count: int) -> list[bytes]:
        return [as_bytes(self.left_pad)] * count + tokens + [as_bytes(self.right_pad)] * count
