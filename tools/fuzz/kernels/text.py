"""Cases for the kernels on strings, for parsing, and for tables."""

import numpy as np

import graphrt as rt
from graphrt.formats.protobuf.records import RECORDS
from graphrt.ir.dtypes import as_dtype
from tools.fuzz.kernels import movement
from tools.fuzz.kernels.draws import chance, data, ints, number, pick, shape
from tools.fuzz.kernels.nodes import Case, Leaf, Node, fixed

_MOVERS = ["reshape", "tile", "transpose", "reverse", "pack", "unpack", "slice_"]
_MOVERS += ["strided_slice", "gather", "gather_nd", "broadcast_to", "expand_dims"]
_PIECES = [*"aab  ,--_Z09\t\n\0éЖ語😀", "<br />", "a long word of many bytes" * 3]
_BROKEN = [b"\xff", b"\x80", b"\xe8\xaa", b"\xed\xa0\x80", b"\xc0\xaf", b"\xf4\x90\x80\x80"]
_ATOMS = [*"aab ,-.éZ^$", r"\d", r"\s", r"\W", r"\b", r"\B", r"\x61", r"\n", r"\-", "[^a]", "[]a-]"]
_ATOMS += ["[[:punct:]]", r"[^\w ]", "[ж-яЖ😀]", r"[\d-z]", r"\x{8a9e}", "<br />"]
_REPEATS = [*[""] * 8, "*", "+", "?", "*?", "+?", "??", "{2}", "{1,3}", "{2,}"]
_NUMERALS = ["nan", "-Inf", "+infinity", "16777217", "1e-45", "4.9e-324", "1e400", "-0", ".5", "5."]
KINDS = {"float32": "float_list", "int64": "int64_list", "O": "bytes_list"}


def strings(rng, dims, *, is_utf8=False):
    """A few distinct strings, repeated."""
    pieces = [piece.encode() for piece in _PIECES] + _BROKEN * (not is_utf8)
    lengths = rng.choice([0, 1, 1, 2, 3, 5, 8, 30], 12)
    words = [b"".join(pieces[i] for i in rng.integers(len(pieces), size=n)) for n in lengths]
    return np.array(np.array(words, object)[rng.integers(12, size=dims)], object)


def _dims(rng, least_rank=0, most_rank=3):
    """Mostly small, and sometimes enough for threads."""
    dims = [pick(rng, 0, 1, 2, 3, 3, 4, 5, 7) for _ in range(number(rng, least_rank, most_rank))]
    return [dims[0] * 150] if len(dims) == 1 and chance(rng, 0.3) else dims


def _broadcast_from(rng, dims):
    return [pick(rng, 1, size, size) for size in dims[number(rng, 0, len(dims)) :]]


def splits(rng, count, rows=None):
    rows = number(rng, 1, 6) if rows is None else rows
    return np.sort([0, count, *rng.integers(0, count + 1, rows - 1)])


def moved_strings(rng):
    op_type, (first, *rest), attrs = movement.CASES[pick(rng, *_MOVERS)](rng)
    if type(first) is tuple:
        return Case(Node(op_type, tuple(strings(rng, x.shape) for x in first), *rest, **attrs))
    return Case(Node(op_type, strings(rng, first.shape), *rest, **attrs))


def each_string(rng):
    x, buckets = strings(rng, _dims(rng)), number(rng, 1, 999)
    return Case(
        Node("StringLength", x, unit=pick(rng, "BYTE", "UTF8_CHAR")),
        Node(pick(rng, "StringLower", "StringUpper"), x, encoding=pick(rng, "", "utf-8")),
        Node("StringStrip", x),
        Node("ZerosLike", x),
        Node(pick(rng, "StringToHashBucket", "StringToHashBucketFast"), x, num_buckets=buckets),
        Node("StringToHashBucketStrong", x, num_buckets=buckets, key=[3, 4]),
    )


def several_strings(rng):
    dims = _dims(rng)
    x, y = (Leaf(strings(rng, _broadcast_from(rng, dims))) for _ in "xy")
    whole, separator = Leaf(strings(rng, dims)), pick(rng, "", " ", "--")
    axes = np.int32(rng.permutation(len(dims))[: number(rng, 0, len(dims))]) - pick(
        rng, 0, len(dims)
    )
    rows = dims[: pick(rng, 0, 1, len(dims))]
    return Case(
        Node(pick(rng, "Equal", "NotEqual"), x, y, incompatible_shape_error=chance(rng)),
        Node("Add", x, y),
        Node("SelectV2", data(rng, _broadcast_from(rng, dims), "bool"), x, y),
        Node("Select", data(rng, rows, "bool"), whole, Node("StringStrip", whole)),
        Node(
            "UnsortedSegmentJoin",
            whole,
            ints(rng, rng.integers(4, size=rows)),
            np.int32(4),
            separator=separator,
        ),
        Node("StringJoin", (whole, strings(rng, []), whole), separator=separator),
        Node("ReduceJoin", whole, axes, keep_dims=chance(rng), separator=separator),
    )


def substrings(rng):
    dims = _dims(rng)
    x, cuts = Node("Add", strings(rng, dims), np.array(b"abc", object)), _broadcast_from(rng, dims)
    starts, lengths = ints(rng, [rng.integers(-3, 4, cuts), rng.integers(-1, 9, cuts)])
    return Case(Node("Substr", x, starts, lengths, unit=pick(rng, "BYTE", "UTF8_CHAR")))


def tokens(rng):
    x = Leaf(strings(rng, _dims(rng, 1, 1)))
    marks = np.array(pick(rng, b"", b"", b" ", b"a", b"--", b" ,a", b"aab"), object)
    grams = {"ngram_widths": rng.integers(1, 5, number(rng, 1, 3)).tolist(), "left_pad": "<<"}
    grams |= {"right_pad": pick(rng, "", ">"), "separator": pick(rng, "", " ", "--")}
    grams |= {"pad_width": number(rng, -1, 2), "preserve_short_sequences": chance(rng)}
    return Case(
        Node("StringSplit", x, marks, skip_empty=chance(rng)),
        Node(pick(rng, "Unique", "UniqueWithCounts"), x, out_idx=pick(rng, rt.int32, rt.int64)),
        Node("StringSplitV2", x, marks, maxsplit=pick(rng, -1, -1, 0, 1, 3)),
        Node("StringNGrams", x, ints(rng, splits(rng, x.value.size)), **grams),
    )


def numeral(rng, dtype):
    if dtype.is_integer:
        bounds = np.iinfo(dtype.numpy)
        return pick(rng, str(bounds.min), str(bounds.max), f"+0{number(rng, 0, 999)}", " 7\n")
    x = rng.normal() * 10.0 ** number(rng, *pick(rng, (-3, 9), (-50, 50)))
    return pick(rng, repr(x), f"{x:.4f}", f" {x:.7E}", f"{x:.30e}", pick(rng, *_NUMERALS))


def numerals(rng):
    dtype = pick(rng, rt.float32, rt.float32, rt.float64, rt.int32, rt.int64, rt.uint32, rt.uint64)
    text = np.array([numeral(rng, dtype).encode() for _ in range(pick(rng, 0, 1, 200))], object)
    written = pick(rng, "bool", "int8", "uint16", "int32", "int64", "uint64", "float32", "float64")
    dims, attrs = (
        _dims(rng),
        pick(rng, {}, {"width": number(rng, -1, 9), "fill": pick(rng, *" +-0")}),
    )
    x = np.asarray(rng.integers(-(2**63), 2**63, dims) >> rng.integers(0, 64, dims)).astype(written)
    if "float" in written:
        x = np.asarray(x / 1e9, written)
        attrs |= {"precision": number(rng, -1, 9), pick(rng, "scientific", "shortest"): chance(rng)}
    raw = np.array([rng.bytes(16) for _ in range(number(rng, 0, 3))], object)
    return Case(
        Node("StringToNumber", text, out_type=dtype),
        Node("AsString", x, **attrs),
        Node("DecodeRaw", raw, out_type=pick(rng, rt.uint8, rt.int16, rt.int64)),
    )


def code_points(rng):
    errors = pick(rng, "strict", "replace", "ignore")
    attrs = {"errors": errors, "replacement_char": pick(rng, 63, 0xFFFD)}
    codes = [0, 65, 0x7F, 0x80, 0x7FF, 0x800, 0xFFFF, 0x10000, 0x10FFFF]
    codes = rng.choice(np.int32(codes + [-1, 0xD800, 0x110000] * (errors != "strict")), 40)
    decoded = Node(
        pick(rng, "UnicodeDecode", "UnicodeDecodeWithOffsets"),
        strings(rng, _dims(rng), is_utf8=errors == "strict"),
        input_encoding="UTF-8",
        replace_control_characters=chance(rng),
        Tsplits=pick(rng, rt.int32, rt.int64),
        **attrs,
    )
    rows = ints(rng, splits(rng, len(codes)))
    return Case(decoded, Node("UnicodeEncode", codes, rows, output_encoding="UTF-8", **attrs))


def _pattern(rng, depth=0):
    """It matches no empty string, and repeats nothing that does."""
    parts = []
    for _ in range(number(rng, 0, 2)):
        atom = pick(rng, *_ATOMS)
        if depth < 2 and chance(rng, 0.25):
            atom = f"({pick(rng, '', '?:')}{_pattern(rng, depth + 1)}){pick(rng, '', '?', '{1,2}')}"
        elif atom not in ("^", "$", r"\b", r"\B"):
            atom += pick(rng, *_REPEATS)
        parts.append(atom)
    parts.insert(number(rng, 0, len(parts)), pick(rng, "a", ".", r"\w+", "[^a]", "(?:a|-+)+", " "))
    return "".join(parts) + (f"|{_pattern(rng, depth + 1)}" if chance(rng, 0.25) else "")


def regexes(rng):
    x, pattern = Leaf(strings(rng, _dims(rng, 0, 2), is_utf8=True)), f"({_pattern(rng)})"
    rewrite = pick(rng, "", " ", "é", r" \0 ", r"\1\\\1")
    as_inputs = fixed(pattern.encode(), object), fixed(rewrite.encode(), object)
    return Case(
        Node("StaticRegexReplace", x, pattern=pattern, rewrite=rewrite, replace_global=chance(rng)),
        Node("RegexReplace", x, *as_inputs),
        Node("StaticRegexFullMatch", x, pattern=pattern + pick(rng, "", ".*")),
    )


def values_of(rng, dims, dtype):
    if dtype == "O":
        return strings(rng, dims)
    return np.asarray(rng.integers(-(2**63), 2**63, dims) >> rng.integers(0, 64, dims)).astype(
        dtype
    )


def example(rng, features):
    """`features` has for each key its dtype, and the numbers of values that it may have."""
    parts = []
    for key, (dtype, counts) in features.items():
        message, count = RECORDS.Example(), pick(rng, *counts)
        if count is not None:
            values = getattr(message.features.feature[key], KINDS[dtype])
            values.SetInParent()
            values.value.extend(values_of(rng, [count], dtype).tolist())
        parts.append(message.SerializeToString())
    joined = b"".join(parts[i] for i in rng.permutation(len(parts)))
    return joined if chance(rng) else RECORDS.Example.FromString(joined).SerializeToString()


def examples(rng):
    keys = ["", "sparse", "a dense feature", "padded", "ragged", "é", "unwanted"]
    dtypes = {key: pick(rng, *KINDS) for key in keys}
    counts = dict.fromkeys(keys, (None, 0, 1, 3, 40)) | {"padded": (None, 0, 2, 6)}
    counts |= {"": (1,), "a dense feature": (None, 6)}
    features = {key: (dtypes[key], counts[key]) for key in keys}
    op_type = pick(rng, "ParseExample", "ParseExampleV2", "ParseExampleV2", "ParseSingleExample")
    is_single = op_type == "ParseSingleExample" or (op_type != "ParseExample" and chance(rng, 0.2))
    few = np.array([example(rng, features) for _ in range(3)], object)
    batch = np.array(few[rng.integers(3, size=[] if is_single else _dims(rng, 1, 1))], object)

    sparse, dense, ragged = ["sparse", "é"], ["", "a dense feature", "padded"], ["ragged", "é"]
    sizes = [0], [2, 3], []
    defaults = tuple(values_of(rng, n, dtypes[key]) for key, n in zip(dense, sizes, strict=True))
    types = {key: as_dtype(np.dtype(dtype)) for key, dtype in dtypes.items()}
    attrs = {"sparse_types": tuple(types[key] for key in sparse)}
    attrs["dense_shapes"] = ([], [2, 3], [-1, 2])
    if op_type == "ParseSingleExample":
        attrs |= {"num_sparse": 2, "sparse_keys": tuple(sparse), "dense_keys": tuple(dense)}
        return Case(Node(op_type, batch, defaults, **attrs))
    names = [[key.encode() for key in group] for group in (sparse, dense, ragged)]
    if op_type == "ParseExample":
        named = (tuple(fixed(key, object) for key in group) for group in names[:2])
    else:
        named = (fixed(group, object) for group in names)
        attrs |= {"num_sparse": 2, "ragged_split_types": (rt.int32, rt.int64)}
        attrs["ragged_value_types"] = tuple(types[key] for key in ragged)
    return Case(Node(op_type, batch, fixed([], object), *named, defaults, **attrs))


def tables(rng):
    key_type, value_type = (
        pick(rng, "O", "int32", "int64"),
        pick(rng, "O", "int64", "float32", "bool"),
    )
    item = pick(rng, [], [], [3], [0])
    types = {
        "key_dtype": as_dtype(np.dtype(key_type)),
        "value_dtype": as_dtype(np.dtype(value_type)),
    }
    table = Node("MutableHashTableOfTensorsV2", value_shape=tuple(item), **types)
    known, results, effects = values_of(rng, [20], key_type), [], []
    for _ in range(2):
        keys, asked = (np.array(known[rng.integers(20, size=_dims(rng))], key_type) for _ in "ab")
        values = values_of(rng, [*keys.shape, *item], value_type)
        effects.append(Node("LookupTableInsertV2", table, keys, values))
        default = values_of(rng, pick(rng, item, [*asked.shape, *item]), value_type)
        results += [Node("LookupTableFindV2", table, asked, default)]
    return Case(*results, Node("LookupTableSizeV2", table), effects=effects)


def assertion(rng):
    check = Node(
        "Assert", np.ones(pick(rng, [], [1]), bool), (strings(rng, []), data(rng, shape(rng)))
    )
    return Case(Node("Neg", np.float32(1)), effects=[check])


DRAWS = [moved_strings, each_string, several_strings, substrings, tokens, numerals, code_points]
DRAWS += [regexes, examples, tables, assertion]
