"""Writing tensors into a template, as `tf.strings.format` and `tf.print` do."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir.declare import ArrayModule, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, Shape
from graphrt.ir.values import Array
from graphrt.kernels.text.strings import text_size
from graphrt.ops.text.string_arrays import as_bytes, check_text

_ESCAPES = dict(zip(b"\n\r\t\"'\\", b"nrt\"'\\", strict=True))


def _escape(found: re.Match[bytes]) -> bytes:
    (byte,) = found[0]
    return b"\\%c" % _ESCAPES[byte] if byte in _ESCAPES else b"\\%03o" % byte


def _element(item: Any) -> bytes:
    if isinstance(item, bytes):
        return b'"%s"' % re.sub(rb"""[\0-\x1f\x7f"'\\]""", _escape, item)
    if isinstance(item, np.floating):
        few, enough = (6, 9) if item.itemsize == 4 else (15, 17)
        short = b"%.*g" % (few, float(item))
        return short if type(item)(float(short)) == item else b"%.*g" % (enough, float(item))
    return b"%d" % int(item) if isinstance(item, np.integer | np.bool_) else b"?"


def _nested(value: Any, edge: int, depth: int = 0) -> bytes:
    """In brackets, with only `edge` items from each end of each axis."""
    if not isinstance(value, np.ndarray):
        return _element(value)
    if value.ndim == 0:
        return _element(value[()]) if edge else b"..."
    gap = b" " if value.ndim == 1 else b"\n" * (value.ndim - 1) + b" " * (depth + 1)
    head = gap.join(_nested(item, edge, depth + 1) for item in value[:edge])
    tail = [_nested(item, edge, depth + 1) for item in value[max(edge, len(value) - edge) :]]
    return b"[%s]" % gap.join([head, *[b"..."] * (len(value) > 2 * edge), *tail])


@op("StringFormat", "inputs: T", "output: string")
class StringFormat:
    """The template with a summary of an input for each placeholder; -1 summarizes nothing away."""

    takes_handles = True
    T: list[DType]
    template: str = "%s"
    placeholder: str = "%s"
    summarize: int = 3

    widen_half = True

    def pieces(self) -> list[str]:
        return (
            self.template.split(self.placeholder) if self.placeholder else [*self.template] or [""]
        )

    def shape(self, values: list[Known]) -> Shape:
        if (count := len(self.pieces()) - 1) != len(values):
            raise InvalidArgumentError(
                f"the template has {count} placeholders for {len(values)} inputs.",
                f"write {self.placeholder!r} once for each input.",
            )
        return SCALAR

    def evaluate(self, xp: ArrayModule, values: list[Array]) -> bytes:
        if self.summarize < 0:
            check_text(
                sum(text_size(v) for v, t in zip(values, self.T, strict=True) if t.kind == "S")
            )
        text, *rest = map(as_bytes, self.pieces())
        for value, piece in zip(values, rest, strict=True):
            size = value.size if isinstance(value, np.ndarray) else 1
            text += (
                _nested(value, size if self.summarize < 0 else min(size, self.summarize)) + piece
            )
        return text
