"""Lines of comma-separated values, as in RFC 4180."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator

import numpy as np

from graphrt._kernels import call_in_standard_mode
from graphrt.errors import InvalidArgumentError
from graphrt.ir import deadline, dtypes
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.kernels.text.strings import text_size
from graphrt.ops.text.string_arrays import (
    as_bytes,
    check_text,
    elements,
    parse_number,
    shown,
    vector,
)


@op("DecodeCSV", "records: string, record_defaults: OUT_TYPE", "output: OUT_TYPE")
class DecodeCSV:
    """A tensor for each column of the lines. A column whose default is empty is required."""

    OUT_TYPE: list[DType] = one_of(
        dtypes.float32, dtypes.float64, dtypes.INDEX, dtypes.string
    )._replace(minimum=1)
    field_delim: str = ","
    use_quote_delim: bool = True
    na_value: str = ""
    select_cols: list[int] = []

    def shape(self, records: Known, defaults: list[Known]) -> list[Shape]:
        if len(as_bytes(self.field_delim)) != 1:
            raise InvalidArgumentError(f"field_delim is {self.field_delim!r}.", "give one byte.")
        chosen = self.select_cols
        if chosen and (
            len(chosen) != len(defaults) or chosen != sorted({*chosen}) or chosen[0] < 0
        ):
            raise InvalidArgumentError(
                f"select_cols is {chosen}.", "give rising numbers from 0, one for each default."
            )
        for default in defaults:
            if (default.shape.with_rank_at_most(1, "a default").size or 0) > 1:
                raise InvalidArgumentError(f"a default has the shape {default.shape}.", "give one.")
        return [records.shape] * len(defaults)

    def evaluate(self, xp: ArrayModule, records: Array, defaults: list[Array]) -> list[Array]:
        check_text(text_size(records))
        rows = [self._chosen(line) for line in deadline.checking(elements(records))]

        def read(number: int) -> Array:
            return self._column(rows, number, defaults[number]).reshape(records.shape)

        # TensorFlow keeps subnormals.
        return [call_in_standard_mode(False, read, number) for number in range(len(defaults))]

    @functools.cached_property
    def _field(self) -> re.Pattern[bytes]:
        delimiter = re.escape(as_bytes(self.field_delim))
        quoted = rb'"([^"]*(?:""[^"]*)*)"' if self.use_quote_delim else rb"(?!)()"
        plain = rb"([^\r\n%b%b]*)" % (delimiter, b'"' * self.use_quote_delim)
        return re.compile(rb"(?:%b|%b)(%b|\Z)" % (quoted, plain, delimiter))

    def _fields(self, line: bytes) -> Iterator[bytes]:
        at = 0
        while at < len(line):
            if line[at] in b"\r\n":
                at += 1
                continue
            if (found := self._field.match(line, at)) is None:
                raise InvalidArgumentError(
                    f"the field at byte {at} of {shown(line)} has a stray quote or line break.",
                    "put the whole field in quotes, and double those inside it.",
                )
            yield found[2] if found[1] is None else found[1].replace(b'""', b'"')
            at = found.end()
        if line.endswith(as_bytes(self.field_delim)):
            yield b""

    def _chosen(self, line: bytes) -> list[bytes]:
        if self.select_cols:  # what follows the last of them is not read
            first = dict(zip(range(self.select_cols[-1] + 1), self._fields(line), strict=False))
            fields = [first[number] for number in self.select_cols if number in first]
        else:
            fields = list(self._fields(line))
        if len(fields) != len(self.OUT_TYPE):
            raise InvalidArgumentError(
                f"{shown(line)} has {len(fields)} of the {len(self.OUT_TYPE)} fields.",
                "give one default for each column.",
            )
        return fields

    def _column(self, rows: list[list[bytes]], number: int, default: Array) -> Array:
        dtype, absent = self.OUT_TYPE[number], (b"", as_bytes(self.na_value))

        def value(index: int, field: bytes) -> object:
            if field not in absent:
                return field if dtype is dtypes.string else parse_number(field, dtype)
            if not default.size:
                raise InvalidArgumentError(
                    f"record {index} lacks the required field {number}.",
                    "fill it in, or give it a default.",
                )
            return default.item()

        with np.errstate(all="ignore"):
            return vector([value(i, row[number]) for i, row in enumerate(rows)], dtype.numpy)
