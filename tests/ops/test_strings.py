"""String ops. The expected values are TensorFlow's."""

import numpy as np
import pytest

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from tests import support
from tests.ops.direct import evaluate

NGRAMS = {"separator": "|", "left_pad": "L", "right_pad": "R", "preserve_short_sequences": False}


def values(op_type, *inputs, **attrs):
    results = [result.tolist() for result in evaluate(op_type, *inputs, **attrs)]
    return results if len(results) > 1 else results[0]


@pytest.mark.parametrize(
    ("op_type", "attrs", "buckets"),
    [
        (
            "StringToHashBucket",
            {},
            [29283899, 390166953, 342362843, 549868653, 591632321, 817190612, 624391444, 998144042],
        ),
        (
            "StringToHashBucketFast",
            {},
            [34397263, 26466970, 260184225, 502750420, 995979081, 807367243, 205373374, 297148851],
        ),
        (
            "StringToHashBucketStrong",
            {"key": [1, -2]},
            [
                171341606,
                202536975,
                528569037,
                734380371,
                162018087,
                432920263,
                378889689,
                263079619,
            ],
        ),
    ],
)
def test_hashes_of_every_range_of_lengths(op_type, attrs, buckets):
    strings = [bytes(range(length)) for length in (0, 3, 7, 16, 32, 64, 65, 200)]
    assert values(op_type, strings, num_buckets=10**9, **attrs) == buckets


@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs", "expected"),
    [
        ("StringLength", [["é\0", ""]], {}, [3, 0]),
        ("StringLength", [["é\0", ""]], {"unit": "UTF8_CHAR"}, [2, 0]),
        ("StringStrip", [" \ta\0\n"], {}, b"a\0"),
        ("StringLower", ["AÉ"], {}, "aÉ".encode()),
        ("StringUpper", ["aß"], {"encoding": "utf-8"}, b"ASS"),
        ("Substr", ["abc", [3, -3, 1], [1, 1, -1]], {}, [b"", b"a", b"bc"]),
        ("Substr", ["aé世", -2, 5], {"unit": "UTF8_CHAR"}, "é世".encode()),
        ("StringJoin", [(["a", "b"], "c")], {"separator": "-"}, [b"a-c", b"b-c"]),
        ("ReduceJoin", [[["a", "b"], ["c", "d"]], [0, 1]], {}, b"acbd"),
        ("ReduceJoin", [[["a", "b"], ["c", "d"]], -1], {"keep_dims": True}, [[b"ab"], [b"cd"]]),
        ("EncodeBase64", [[b"\xfb\xff", b"a"]], {}, [b"-_8", b"YQ"]),
        ("DecodeBase64", [["-_8", "YQ==", ""]], {}, [b"\xfb\xff", b"a", b""]),
        ("DecodeRaw", [[b"\1\0\0\2"]], {"out_type": dtypes.int16}, [[1, 512]]),
        ("DecodeRaw", [b"\1\0"], {"out_type": dtypes.int16, "little_endian": False}, [256]),
        (
            "AsString",
            [[1.5, -np.inf]],
            {"width": 5, "fill": "0", "precision": 1},
            [b"001.5", b" -inf"],
        ),
        ("AsString", [123456789.0], {"shortest": True}, b"1.23457e+08"),
        ("AsString", [np.uint8(200)], {"fill": "+"}, b"200"),
        ("AsString", [np.complex64(1 + 2.5j)], {"shortest": True}, b"(1,2.5)"),
        ("AsString", [True], {"width": 6}, b"true"),
        ("StringToNumber", [[" 1e3", "0x1A", "-Infinity"]], {}, [1000, 26, -np.inf]),
        ("StringToNumber", [["010", "+3\n"]], {"out_type": dtypes.int32}, [10, 3]),
        ("RegexFullMatch", [["ab", "ab\n", "abc"], "a.$"], {}, [True, False, False]),
    ],
)
def test_values(op_type, inputs, attrs, expected):
    assert values(op_type, *inputs, **attrs) == expected


@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs"),
    [
        ("Substr", ["abc", 4, 1], {}),
        ("Substr", ["é", -2, 1], {"unit": "UTF8_CHAR"}),
        ("StringJoin", [(["a"], ["b", "c"])], {}),
        ("ReduceJoin", [["a"], [0, -1]], {}),
        ("StringLower", ["a"], {"encoding": "latin1"}),
        ("StringToHashBucketStrong", ["a"], {"num_buckets": 2, "key": [1]}),
        *[("DecodeBase64", [text], {}) for text in ("Y", "YQ=", "+/+/", "====")],
        ("DecodeRaw", [["ab", "abcd"]], {"out_type": dtypes.int16}),
        ("AsString", [1], {"precision": 2}),
        ("AsString", [1], {"fill": "%"}),
        *[("StringToNumber", [text], {}) for text in ("", "1_0", "1f")],
        ("StringToNumber", ["2147483648"], {"out_type": dtypes.int32}),
        ("StringToNumber", ["-0"], {"out_type": dtypes.uint32}),
        ("UnicodeDecode", [b"\xff"], {"input_encoding": "UTF-8", "errors": "strict"}),
        ("UnicodeDecode", ["a"], {"input_encoding": "zlib"}),
        ("StringNGrams", [["a"], [0, 2]], {**NGRAMS, "ngram_widths": [1], "pad_width": 0}),
        *[("RegexFullMatch", ["a", bad], {}) for bad in ("(?=a)", r"(a)\1", "a++", "(", "[a")],
        ("RegexReplace", ["a", "a", r"\x"], {}),
    ],
)
def test_bad_input_is_refused(op_type, inputs, attrs):
    with pytest.raises(InvalidArgumentError):
        evaluate(op_type, *inputs, **attrs)


@pytest.mark.parametrize(
    ("op_type", "separator", "attrs", "rows"),
    [
        ("StringSplit", "", {}, [[], [b",", b"a", b" "]]),
        ("StringSplit", ", ", {}, [[], [b"a"]]),
        ("StringSplit", ", ", {"skip_empty": False}, [[], [b"", b"a", b""]]),
        ("StringSplitV2", ",", {}, [[b""], [b"", b"a "]]),
        ("StringSplitV2", "", {}, [[], [b",a"]]),
        ("StringSplitV2", "", {"maxsplit": 1}, [[], [b",a", b""]]),
        ("StringSplitV2", "", {"maxsplit": 0}, [[b""], [b",a "]]),
    ],
)
def test_splitting(op_type, separator, attrs, rows):
    indices = [[row, column] for row in range(2) for column in range(len(rows[row]))]
    expected = [indices, rows[0] + rows[1], [2, len(rows[1])]]
    assert values(op_type, ["", ",a "], separator, **attrs) == expected


@pytest.mark.parametrize(
    ("widths", "pad_width", "preserves", "grams", "splits"),
    [
        ([2, 1], 0, False, b"a|b a b c", [0, 0, 3, 4]),
        ([2], -1, False, b"L|R L|a a|b b|R L|c c|R", [0, 1, 4, 6]),
        ([5], 1, True, b"L|a|b|R L|c|R", [0, 0, 1, 2]),
    ],
)
def test_ngrams(widths, pad_width, preserves, grams, splits):
    attrs = {**NGRAMS, "ngram_widths": widths, "pad_width": pad_width}
    attrs["preserve_short_sequences"] = preserves
    assert values("StringNGrams", ["a", "b", "c"], [0, 0, 2, 3], **attrs) == [grams.split(), splits]


def test_unicode_decode():
    def decode(**attrs):
        return values(
            "UnicodeDecode", [b"\xe2\x82x", b"\1\xc3\xa9"], input_encoding="UTF-8", **attrs
        )

    assert decode() == [[0, 2, 4], [0xFFFD, 120, 1, 233]]
    assert decode(errors="ignore", replace_control_characters=True) == [[0, 1, 2], [120, 233]]
    assert values("UnicodeDecode", b"\0a", input_encoding="UTF-16") == [[0, 1], [97]]


@pytest.mark.parametrize(
    ("text", "pattern", "rewrite", "expected"),
    [
        ("baac", "a*", "-", "-b-c-"),
        ("é€", "", "-", "-é-€-"),
        ("ba", "|a", "_", "_b_a_"),
        ("a\n", "$", "!", "a\n!"),
        ("a\nb", "(?m)^", ">", ">a\n>b"),
        ("ba", "(a)|b", r"[\1\\]", r"[\][a\]"),
        ("a", "a", r"\2", "a"),
        ("é1\v", r"[\w\s]", "_", "é_\v"),
        ("aé1", r"\pL", "_", "__1"),
        ("aÉAÉ", "a(?i)é", "_", "_AÉ"),
        ("a!", "[[:^alpha:]]", "_", "a_"),
        ("aa", "(?U)a+", "_", "__"),
        ("a.b{,2}", r"\Q.\Eb{,2}", "_", "a_"),
        ("\udcffb", "[^a]|.", "_", "\udcff_"),
    ],
)
def test_replacement_follows_re2(text, pattern, rewrite, expected):
    result = values("StaticRegexReplace", text, pattern=pattern, rewrite=rewrite)
    assert result == expected.encode(errors="surrogateescape")


def test_replacing_only_the_first_match():
    assert values("RegexReplace", "aa", "a", "b", replace_global=False) == b"ba"


def test_scripts_are_classes():
    assert values("StaticRegexFullMatch", ["a", "λ"], pattern=r"\p{Greek}") == [False, True]


def test_nested_repetition_does_not_backtrack():
    assert values("RegexFullMatch", "a" * 200, "(a+)+b") is False


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (np.float32([1.5, 1 / 3]), b"[1.5 0.333333343]"),
        (np.float64(1 / 3), b"0.33333333333333331"),
        ([True, False], b"[1 0]"),
        ([b'a"\n\x01'], rb'["a\"\n\001"]'),
        (np.arange(49).reshape(7, 7), b"[[0 ... 6]\n ...\n [42 ... 48]]"),
        (np.arange(4).reshape(2, 2, 1), b"[[[0]\n  [1]]\n\n [[2]\n  [3]]]"),
    ],
)
def test_formatting(value, text):
    assert values("StringFormat", [value], template="<%s>", summarize=1) == b"<%s>" % text
    with pytest.raises(InvalidArgumentError, match="2 placeholders"):
        evaluate("StringFormat", [value], template="%s%s")


def test_encoding_code_points():
    def encoded(encoding="UTF-8", **attrs):
        return values(
            "UnicodeEncode", [233, 0xD800, -1, 0], [0, 2, 4], output_encoding=encoding, **attrs
        )

    assert encoded(replacement_char=63) == ["é?".encode(), b"?\0"]
    assert encoded("UTF-16-BE", errors="ignore") == [b"\0\xe9", b"\0\0"]
    with pytest.raises(InvalidArgumentError, match="55296"):
        encoded(errors="strict")


@pytest.mark.parametrize("width", [1, 2, 3])
def test_ngrams_that_recur_or_nearly_do(width):
    words = [b"", b"\0", b"\0\0", b"a", b"ab", b"\xff", b"abcdefg", b"abcdefgh"]
    tokens = [words[i] for i in np.random.default_rng(0).integers(0, len(words), 3000)]
    attrs = {**NGRAMS, "separator": "-", "ngram_widths": [width], "pad_width": 0}
    grams, _ = values("StringNGrams", np.array(tokens, object), [0, len(tokens)], **attrs)
    assert grams == [b"-".join(tokens[i : i + width]) for i in range(len(tokens) - width + 1)]


@pytest.mark.parametrize(
    ("text", "bits"),
    [
        (b"1.000000059604644775390625", 0x3F800000),  # halfway: to the even one
        (b"1.00000005960464477539062500000001", 0x3F800001),
        (b"-1.00000017881393432617187499999999", 0xBF800001),
        (b"0x1.0000010000000000001p0", 0x3F800001),
        (b"-0x10.00002fffffffffffffP-4", 0xBF800001),
        (b"7.038531e-26", 0x15AE43FD),
        (b"0x1.000003", 0x3F800002),
        (b"3.4028235677973366e38", 0x7F7FFFFF),
        (b"7.006492321624085354618647916449580656402e-46", 1),
    ],
)
def test_text_rounds_once_to_float32(text, bits):
    assert evaluate("StringToNumber", text)[0].view(np.uint32) == bits
    assert support.run(ops.StringToNumber, np.array([text], object))[0].view(np.uint32) == bits
