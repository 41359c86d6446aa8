"""Native kernels for the ops on strings. Each module is imported only for a node that needs it."""

from __future__ import annotations

import re
from array import array

from graphrt.backends.cpu.selection import Native, native
from graphrt.ir import dtypes
from graphrt.ir.graph import Operation
from graphrt.kernels.core.base import Kernel

_WIDEST = 256  # n-gram, numeral or padding; past it only the reference's limits are safe


def _bytes_of(op: Operation, attr: str) -> bytes:
    return op.attrs[attr].encode("utf-8", "surrogateescape")


@native("Equal", "NotEqual", "Select", "SelectV2", "Add", "ZerosLike")
def _any_dtype(op: Operation) -> Kernel | None:
    if op.attrs["T"] is not dtypes.string:
        return None
    from graphrt.kernels.text import strings

    if op.type == "ZerosLike":
        return strings.Blank()
    if op.type == "Add":
        return strings.Join(b"", True)
    if op.traits.family == "Select":
        return strings.Select(op.type == "SelectV2")
    return strings.Equal(op.type == "Equal")


@native("StringLength", "Substr")
def _in_units(op: Operation) -> Kernel:
    from graphrt.kernels.text import strings

    kernel = strings.Substr if op.type == "Substr" else strings.Length
    return kernel(op.attrs["unit"] == "UTF8_CHAR")


@native("StringStrip")
def _strip(op: Operation) -> Kernel:
    from graphrt.kernels.text import strings

    return strings.Strip()


@native("StringLower", "StringUpper")
def _change_case(op: Operation) -> Kernel | None:
    from graphrt.kernels.text import strings

    if op.attrs["encoding"] not in ("", "utf-8"):
        return None
    return strings.ChangeCase(op.type == "StringUpper", bool(op.attrs["encoding"]))


@native("StringJoin", "ReduceJoin", "UnsortedSegmentJoin")
def _join(op: Operation) -> Kernel | None:
    from graphrt.kernels.text import strings

    if op.type == "UnsortedSegmentJoin":
        return strings.SegmentJoin(_bytes_of(op, "separator"), False)
    if op.type == "ReduceJoin":
        return strings.ReduceJoin(_bytes_of(op, "separator"), op.attrs["keep_dims"])
    return strings.Join(_bytes_of(op, "separator"), False) if op.inputs else None


@native("StringToHashBucket", "StringToHashBucketFast", "StringToHashBucketStrong")
def _hash_buckets(op: Operation) -> Kernel | None:
    is_valid = len(op.attrs.get("key", (0, 0))) == 2
    return op.declared.kernel() if is_valid else None  # type: ignore[attr-defined]


@native("StringSplit", "StringSplitV2")
def _split(op: Operation) -> Kernel:
    from graphrt.kernels.text import tokens

    if op.type == "StringSplit":
        return tokens.SplitAtMarks(op.attrs["skip_empty"])
    return tokens.SplitAtSeparator(op.attrs["maxsplit"])


@native("Unique", "UniqueWithCounts")
def _distinct(op: Operation) -> Kernel | None:
    if op.attrs["T"] is not dtypes.string:
        return None
    from graphrt.kernels.text import tokens

    return tokens.Distinct()


@native("StringNGrams")
def _ngrams(op: Operation) -> Kernel | None:
    from graphrt.kernels.text import tokens

    widths, padding = op.attrs["ngram_widths"], op.attrs["pad_width"]
    if not 0 < len(widths) <= _WIDEST or min(widths) < 1 or max(*widths, padding) > _WIDEST:
        return None
    sizes = [size for width in widths for size in (width, op.declared.padding(width))]  # type: ignore[attr-defined]
    # With full padding no row is too short, so a negative one can stand for "none".
    short_padding = padding if op.attrs["preserve_short_sequences"] else -1
    texts = (_bytes_of(op, attr) for attr in ("separator", "left_pad", "right_pad"))
    return tokens.NGrams(bytes(array("q", sizes)), short_padding, *texts)


@native("AsString")
def _as_string(op: Operation) -> Kernel | None:
    from graphrt.kernels.text import encodings

    dtype, flag, width, precision = (op.attrs[x] for x in ("T", "fill", "width", "precision"))
    styles = "e" * op.attrs["scientific"] + "g" * op.attrs["shortest"]
    if flag not in ("", " ", "+", "-", "0") or max(width, precision) > _WIDEST:
        return None
    form = f"%{flag}{width if width > 0 else ''}"
    if dtype in (dtypes.float32, dtypes.float64) and len(styles) < 2:
        precision = precision if precision >= 0 else 6
        places = precision if form == "%" and not styles else -1
        return encodings.AsString(f"{form}.{precision}{styles or 'f'}".encode(), places, True)
    if dtype.kind not in "iub" or styles or precision >= 0:
        return None
    letter, places = "d" if dtype.kind == "i" else "u", 0 if form == "%" else -1
    return encodings.AsString(f"{form}ll{letter}".encode(), places, dtype.kind == "i")


@native("StringToNumber")
def _to_number(op: Operation) -> Kernel:
    from graphrt.kernels.text import encodings

    return encodings.ToNumber(op.attrs["out_type"].kind == "i")


@native("DecodeRaw")
def _decode_raw(op: Operation) -> Kernel | None:
    from graphrt.kernels.text import encodings

    dtype = op.attrs["out_type"]
    is_copy = dtype is not dtypes.bool_ and (op.attrs["little_endian"] or dtype.itemsize == 1)
    return encodings.DecodeRaw(dtype.itemsize) if is_copy else None


@native("UnicodeDecode", "UnicodeDecodeWithOffsets", "UnicodeEncode")
def _utf8(op: Operation) -> Kernel | None:
    from graphrt.kernels.text import encodings

    errors, code = op.attrs["errors"], op.attrs["replacement_char"]
    encoding = op.attrs.get("input_encoding") or op.attrs.get("output_encoding", "")
    if encoding.lower() not in ("utf-8", "utf8"):
        return None
    if not (0 <= code < 0xD800 or 0xE000 <= code <= 0x10FFFF):
        return None
    if op.type == "UnicodeEncode":
        return encodings.EncodeUtf8(errors, code)
    return encodings.DecodeUtf8(errors, code, op.attrs["replace_control_characters"])


def _regex_settings(op: Operation) -> list[bytes] | None:
    """The pattern, and the rewrite if it has one."""
    if "pattern" in op.attrs:
        return [_bytes_of(op, attr) for attr in ("pattern", "rewrite") if attr in op.attrs]
    if any(x.known.constant is None or x.shape.rank for x in op.inputs[1:]):
        return None
    return [x.known.value.item() for x in op.inputs[1:]]  # type: ignore[union-attr]


@native("RegexFullMatch", "StaticRegexFullMatch", "RegexReplace", "StaticRegexReplace")
def _regex(op: Operation) -> Native | None:
    from graphrt.backends.cpu.native._patterns import compile_pattern
    from graphrt.kernels.text import regexes

    if (settings := _regex_settings(op)) is None:
        return None
    pattern, *rewrite = settings
    escapes = set(re.findall(rb"\\(.?)", b"".join(rewrite), re.DOTALL)) - {b"\\"}
    if not all(map(bytes.isdigit, escapes)):
        return None
    groups = set(map(int, escapes))
    if (program := compile_pattern(pattern, groups)) is None:
        return None
    if not rewrite:
        return Native(regexes.FullMatch(*program.parts), op.inputs[:1])
    if program.may_be_empty or max(groups, default=0) > program.groups:
        return None
    kernel = regexes.Replace(*program.parts, rewrite[0], op.attrs["replace_global"])
    return Native(kernel, op.inputs[:1])


@native("DecodeCSV")
def _decode_csv(op: Operation) -> Kernel | None:
    from graphrt.kernels.text import encodings

    delimiter, absent = _bytes_of(op, "field_delim"), _bytes_of(op, "na_value")
    chosen = op.attrs["select_cols"]
    if len(delimiter) != 1 or delimiter in b'"\r\n' or b'"' in absent:
        return None
    if chosen and len(chosen) != len(op.outputs):  # any other fault in them fails every line
        return None
    has_quotes = op.attrs["use_quote_delim"]
    return encodings.DecodeCsv(delimiter[0], has_quotes, absent, bytes(array("q", chosen)))
