"""Ops that turn strings into numbers, code points or other strings, and back."""

from __future__ import annotations

import binascii
import codecs
import contextlib
import itertools
import re
import sys
from typing import Any

import numpy as np

from graphrt._kernels import call_in_standard_mode
from graphrt.errors import InvalidArgumentError, UnimplementedError
from graphrt.ir import dtypes
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.kernels.text.strings import text_size
from graphrt.ops.common import INDEX_TYPE_64, count_of, divide_evenly
from graphrt.ops.sparse.components import row_lengths
from graphrt.ops.text.string_arrays import (
    EachString,
    check_text,
    elements,
    map_elements,
    map_strings,
    parse_number,
    row_splits,
    shown,
    vector,
)


@op("AsString", "input: T", "output: string")
class AsString:
    """Each element as text, in the manner of C's printf; `fill` is one of its flags."""

    T: DType = one_of(dtypes.NUMERIC, dtypes.bool_, dtypes.variant, dtypes.string)
    precision: int = -1
    scientific: bool = False
    shortest: bool = False
    width: int = -1
    fill: str = ""

    widen_half = True

    def shape(self, value: Known) -> Shape:
        if self.fill not in ("", " ", "+", "-", "0", "#"):
            raise InvalidArgumentError(f"fill is {self.fill!r}.", "use a space, +, -, 0 or #.")
        if self.scientific and self.shortest:
            raise InvalidArgumentError("scientific and shortest are both set.", "choose one.")
        if self.T.kind in "iub" and (self.scientific or self.shortest or self.precision >= 0):
            raise InvalidArgumentError(
                f"precision, scientific and shortest do not apply to {self.T}.", "leave them unset."
            )
        return value.shape

    def evaluate(self, xp: ArrayModule, value: Array) -> Array:
        if self.T.is_handle:
            raise UnimplementedError("a variant has no text.", "convert its elements instead.")
        if max(self.width, self.precision) >= 2**31:
            raise InvalidArgumentError("width or precision is past an int32.", "make it smaller.")
        check_text(value.size * max(self.width, self.precision))
        return map_elements(self._format, value)

    def _format(self, item: Any) -> bytes:
        if isinstance(item, bool):
            return b"true" if item else b"false"
        if isinstance(item, complex):
            return b"(%s,%s)" % (self._format(item.real), self._format(item.imag))
        flag, kind = self.fill, "s"
        if isinstance(item, int):
            flag, kind = "" if self.T.kind == "u" and flag in " +" else flag, "d"
        elif isinstance(item, float):
            flag = "" if flag == "0" and item - item != 0 else flag  # no zeros before nan or inf
            kind = "g" if self.shortest else "e" if self.scientific else "f"
            kind = f".{self.precision}{kind}" if self.precision >= 0 else kind
        return f"%{flag}{self.width if self.width > 0 else ''}{kind}".encode() % item


@op("StringToNumber", "string_tensor: string", "output: out_type")
class StringToNumber(EachString):
    """The number that each string spells."""

    out_type: DType = one_of(
        (dtypes.float32, dtypes.float64, *dtypes.INDEX, dtypes.uint32, dtypes.uint64),
        default=dtypes.float32,
    )

    def evaluate(self, xp: ArrayModule, strings: Array) -> Array:
        return call_in_standard_mode(False, self._parse, strings)  # TensorFlow keeps subnormals

    def _parse(self, strings: Array) -> Array:
        return map_elements(lambda s: parse_number(s, self.out_type), strings, self.out_type.numpy)


@op("EncodeBase64", "input: string", "output: string")
class EncodeBase64(EachString):
    """Each string in web-safe base64, which has - and _ for + and /."""

    pad: bool = False

    def evaluate(self, xp: ArrayModule, strings: Array) -> Array:
        table, dropped = bytes.maketrans(b"+/", b"-_"), b"\n" if self.pad else b"\n="
        return map_strings(lambda s: binascii.b2a_base64(s).translate(table, dropped), strings)


@op("DecodeBase64", "input: string", "output: string")
class DecodeBase64(EachString):
    """The bytes that each string of web-safe base64, padded or not, stands for."""

    def evaluate(self, xp: ArrayModule, strings: Array) -> Array:
        return map_strings(_decode_base64, strings)


def _decode_base64(string: bytes) -> bytes:
    found = re.fullmatch(rb"[-\w]*(={0,2})", string)
    if found is None or len(string) % 4 == 1 or (found[1] and len(string) % 4):
        raise InvalidArgumentError(
            f"{shown(string)} is not web-safe base64.", "use letters, digits, - and _."
        )
    return binascii.a2b_base64(string.translate(bytes.maketrans(b"-_", b"+/")) + b"==")


@op("DecodeRaw", "bytes: string", "output: out_type")
class DecodeRaw:
    """The bytes of equally long strings, read as a last axis of numbers."""

    out_type: DType = one_of(
        dtypes.INEXACT, dtypes.SIGNED, dtypes.uint8, dtypes.uint16, dtypes.bool_
    )
    little_endian: bool = True

    def shape(self, strings: Known) -> Shape:
        return strings.shape + (None,)

    def evaluate(self, xp: ArrayModule, strings: Array) -> Array:
        flat, itemsize = elements(strings), self.out_type.itemsize
        lengths = sorted(set(map(len, flat))) or [0]
        if len(lengths) > 1 or lengths[0] % itemsize:
            raise InvalidArgumentError(
                f"the strings have {' or '.join(map(str, lengths[:3]))} bytes.",
                f"give them all one length, a multiple of {itemsize}.",
            )
        check_text(len(flat) * lengths[0])
        raw = np.frombuffer(b"".join(flat), np.uint8)
        if self.little_endian != (sys.byteorder == "little"):
            raw = raw.reshape(-1, itemsize // (2 if self.out_type.is_complex else 1))[:, ::-1]
        numbers = raw != 0 if self.out_type is dtypes.bool_ else raw.flatten()
        return numbers.view(self.out_type.numpy).reshape(*strings.shape, lengths[0] // itemsize)


@op("DecodePaddedRaw", "input_bytes: string, fixed_length: int32", "output: out_type")
class DecodePaddedRaw(DecodeRaw):
    """DecodeRaw of each string, cut or padded with zeros to `fixed_length` bytes."""

    out_type: DType = one_of(dtypes.FLOAT, dtypes.SIGNED, dtypes.uint8, dtypes.uint16)

    def shape(self, strings: Known, length: Known) -> Shape:  # type: ignore[override]
        size = count_of(length, "fixed_length", 1)
        return strings.shape + (divide_evenly(size, self.out_type.itemsize, "fixed_length"),)

    def evaluate(self, xp: ArrayModule, strings: Array, length: Array) -> Array:  # type: ignore[override]
        size = length.item()
        padded = map_elements(lambda string: string[:size].ljust(size, b"\0"), strings)
        return super().evaluate(xp, padded).reshape(*strings.shape, size // self.out_type.itemsize)


# Valid text holds no surrogate, so this one plus n stands for n bytes that cannot be decoded.
_INVALID = 0xD800
_LAST_CONTROL = 0x1F
_MARK_INVALID = "graphrt.mark_invalid"
_NOT_CHARACTER_SETS = ("idna", "punycode", "raw-unicode-escape", "unicode-escape")
_MARKED = ("utf-16", "utf-32")
_BYTE_ORDER_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


def _check_replacement(code: int) -> None:
    if not 0 <= code <= sys.maxunicode:
        raise InvalidArgumentError(f"replacement_char is {code}.", "give a Unicode code point.")


@op("UnicodeDecode", "input: string", "row_splits: Tsplits, char_values: int32")
class UnicodeDecode:
    """The code points of all strings, and where each string's start."""

    input_encoding: str
    errors: str = one_of("strict", "replace", "ignore", default="replace")
    replacement_char: int = 0xFFFD
    replace_control_characters: bool = False
    Tsplits: DType = INDEX_TYPE_64

    def shape(self, strings: Known) -> tuple[Shape, ...]:
        _check_replacement(self.replacement_char)
        count = strings.shape.size
        return Shape([None if count is None else count + 1]), Shape([None])

    def evaluate(self, xp: ArrayModule, strings: Array) -> tuple[Array, ...]:
        check_text(text_size(strings))
        encoding = _codec_name(self.input_encoding)
        texts = [_decode(string, encoding, self.errors) for string in elements(strings)]
        codes = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<i4")
        splits, is_bad = row_splits(map(len, texts)), ~_is_character(codes)
        more = self.more_columns(elements(strings), texts, encoding)
        if self.replace_control_characters:
            is_bad |= codes <= _LAST_CONTROL
        if self.errors == "ignore":
            return splits - row_splits(is_bad)[splits], *(x[~is_bad] for x in (codes, *more))
        return splits, np.where(is_bad, self.replacement_char, codes), *more

    def more_columns(self, strings: list[bytes], texts: list[str], encoding: str) -> list[Array]:
        return []


def _decode(string: bytes, encoding: str, errors: str) -> str:
    if encoding in _MARKED and not string.startswith(_BYTE_ORDER_MARKS):
        encoding += "-be"
    try:
        return string.decode(encoding, "strict" if errors == "strict" else _MARK_INVALID)
    except UnicodeDecodeError as error:
        raise InvalidArgumentError(
            f"byte {error.start} of {shown(string)} is not valid {encoding.upper()}.",
            'fix the text, or set errors="replace".',
        ) from None


@op(
    "UnicodeDecodeWithOffsets",
    "input: string",
    "row_splits: Tsplits, char_values: int32, char_to_byte_starts: int64",
)
class UnicodeDecodeWithOffsets(UnicodeDecode):
    """UnicodeDecode, with the byte of its string at which each character starts."""

    def shape(self, strings: Known) -> tuple[Shape, ...]:
        return *super().shape(strings), Shape([None])

    def more_columns(self, strings: list[bytes], texts: list[str], encoding: str) -> list[Array]:
        starts: list[int] = []
        bare = encoding + "-be" * (encoding in _MARKED)
        for string, text in zip(strings, texts, strict=True):
            sizes = [
                len(c.encode(bare, "replace")) if _is_character(ord(c)) else ord(c) - _INVALID
                for c in text
            ]
            mark = len(string) - sum(sizes)  # which belongs to the first character
            if mark and encoding not in _MARKED:
                raise UnimplementedError(
                    f"in {self.input_encoding}, a character's bytes depend on those before it.",
                    "convert the text to UTF-8 first.",
                )
            starts += [0, *(mark + end for end in itertools.accumulate(sizes))][:-1]
        return [np.array(starts, np.int64)]


def _mark_invalid(error: Any) -> tuple[str, int]:
    return chr(_INVALID + min(error.end - error.start, 0x7FF)), error.end


codecs.register_error(_MARK_INVALID, _mark_invalid)


def _codec_name(encoding: str) -> str:
    """Python's name for a character encoding."""
    with contextlib.suppress(LookupError, ValueError):
        "".encode(encoding)  # which refuses the codecs that are not for text
        if (name := codecs.lookup(encoding).name) not in _NOT_CHARACTER_SETS:
            return name
    raise InvalidArgumentError(
        f"input_encoding is {encoding!r}.", 'name an encoding such as "UTF-8".'
    )


def _is_character(codes: Any) -> Any:
    return (codes >= 0) & (codes <= sys.maxunicode) & ((codes < 0xD800) | (codes > 0xDFFF))


@op("UnicodeEncode", "input_values: int32, input_splits: Tsplits", "output: string")
class UnicodeEncode:
    """A string for each row of code points."""

    errors: str = one_of("strict", "replace", "ignore", default="replace")
    output_encoding: str = one_of("UTF-8", "UTF-16-BE", "UTF-32-BE")
    replacement_char: int = 0xFFFD
    Tsplits: DType = INDEX_TYPE_64

    def shape(self, codes: Known, splits: Known) -> Shape:
        _check_replacement(self.replacement_char)
        codes.shape.with_rank(1, "input_values")
        (ends,) = splits.shape.with_rank(1, "input_splits")
        return Shape([ends - 1 if ends else None])

    def evaluate(self, xp: ArrayModule, codes: Array, splits: Array) -> Array:
        row_lengths(np, splits, len(codes))
        is_good = _is_character(codes)
        if self.errors == "strict" and not is_good.all():
            raise InvalidArgumentError(
                f"{codes[is_good.argmin()]} is not the code of a character.",
                'fix it, or set errors="replace".',
            )
        if self.errors == "ignore":
            codes, splits = codes[is_good], row_splits(is_good)[splits]
        else:
            codes = np.where(is_good, codes, self.replacement_char)
        text = codes.astype("<i4").tobytes().decode("utf-32-le", "replace")
        rows = itertools.pairwise(splits.tolist())
        return vector([text[start:end].encode(self.output_encoding) for start, end in rows])


@op("UnicodeTranscode", "input: string", "output: string")
class UnicodeTranscode(EachString):
    """Each string in another encoding."""

    input_encoding: str
    output_encoding: str = one_of("UTF-8", "UTF-16-BE", "UTF-32-BE")
    errors: str = one_of("strict", "replace", "ignore", default="replace")
    replacement_char: int = 0xFFFD
    replace_control_characters: bool = False

    def evaluate(self, xp: ArrayModule, strings: Array) -> Array:
        _check_replacement(self.replacement_char)
        encoding = _codec_name(self.input_encoding)
        bad = re.compile("[\ud800-\udfff" + "\0-\x1f" * self.replace_control_characters + "]")
        code = self.replacement_char if _is_character(self.replacement_char) else 0xFFFD
        replacement = "" if self.errors == "ignore" else chr(code)

        def convert(string: bytes) -> bytes:
            text = _decode(string, encoding, self.errors)
            if self.errors == "strict" and bad.search(text):
                raise InvalidArgumentError(
                    f"{shown(string)} has a control character.", 'set errors="replace".'
                )
            return bad.sub(lambda _: replacement, text).encode(self.output_encoding)

        return map_strings(convert, strings)
