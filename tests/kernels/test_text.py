"""Kernels on strings, tables, and sparse and ragged tensors."""

import gc
import sys
import threading

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from tests.support import assert_native, assert_same, check_kernel, reference, run
from tools.fuzz.kernels import features, ragged, text
from tools.fuzz.kernels.ways import ByReference, InSession

TRIALS = 16


def vector(*strings):
    return np.array([s.encode() if isinstance(s, str) else s for s in strings], object)


@pytest.mark.parametrize("draw", text.DRAWS + features.DRAWS + ragged.DRAWS)
def test_valid_nodes_run_natively(draw):
    for seed in range(TRIALS):
        case = draw(np.random.default_rng(seed))
        values = {leaf: leaf.value for leaf in case.leaves}
        told = {leaf: leaf.told or "nothing" for leaf in case.leaves}
        way = InSession(case, told, optimize=False, threads=1 + seed % 3)
        assert_same(way.run(values), ByReference(case).run(values))
        assert_native(way._session, way._fetches, way._feeds(values))


def agrees_or_both_refuse(session, outputs, feeds):
    try:
        expected = reference(outputs, feeds)
    except rt.errors.InvalidArgumentError:
        with pytest.raises(rt.errors.InvalidArgumentError):
            session.run(outputs, feeds)
    else:
        assert_same(session.run(outputs, feeds), expected)


def test_damaged_examples_are_read_as_protobuf_reads_them():
    rng = np.random.default_rng(0)
    with rt.Graph() as graph:
        x, types = rt.placeholder(rt.string), [rt.float32, rt.int64, rt.string]
        outputs = ops.ParseSingleExample(x, [], 3, ["f", "i", "s"], [], types, [])
    session = rt.Session(graph)
    features = {"f": ("float32", [2]), "i": ("int64", [3]), "s": ("O", [2]), "x": ("int64", [1])}
    for _ in range(300):
        data = bytearray(text.example(rng, features))
        at = rng.integers(len(data))
        data[at : at + rng.choice([0, 1, 1, 1, 99])] = [rng.choice([0, 1, 8, 10, 13, 18, 26, 128])]
        agrees_or_both_refuse(session, outputs, {x: np.array(bytes(data), object)})


def test_lists_of_numbers_need_not_be_packed():
    def field(tag, content):
        return bytes([tag, len(content)]) + content

    def entry(key, kind, values):
        return field(10, field(18, field(kind, values)) + field(10, key))

    floats = b"\x0d" + np.float32(1.5).tobytes() + field(10, np.float32([2, 3]).tobytes())
    data = field(10, entry(b"f", 18, floats) + entry(b"i", 26, b"\x08\x81\x01\x08\x05"))
    check_kernel(
        lambda x: ops.ParseSingleExample(x, [], 2, ["f", "i"], [], [rt.float32, rt.int64], []),
        np.array(data + field(18, b""), object),
    )


@pytest.mark.parametrize("dtype", [rt.float32, rt.int32, rt.uint64])
def test_what_is_hardly_a_numeral(dtype):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.string)
        number = ops.StringToNumber(x, dtype)
    session = rt.Session(graph)
    odd = [
        "",
        "-",
        ".",
        "e5",
        "1e",
        "1e+",
        "1.2.3",
        "--1",
        "1 2",
        "0x1p3",
        "1_0",
        "-0",
        "1\0",
        "in",
    ]
    for numeral in [*odd, "2147483648", "-2147483649", str(2**64), "9" * 2000, "1e99999999999"]:
        agrees_or_both_refuse(session, number, {x: vector(numeral)})


@pytest.mark.parametrize("precision", [-1, 0, 1, 12, 13])
def test_floats_are_spelled_with_ties_to_even(precision):
    x = np.random.default_rng(0).normal(size=500) * np.logspace(-14, 20, 500)
    x = np.float32([*x, 0.5, 1.5, -2.5, 0.25, 0.75, -0.0, -1e-9, 9.99999, 3e38])
    check_kernel(lambda x: ops.AsString(x, precision), x)


@pytest.mark.parametrize("op", [ops.StringLower, ops.StringUpper])
def test_every_character_changes_case_as_in_the_reference(op):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.string)
        changed = op(x, encoding="utf-8")
    session = rt.Session(graph)
    cased = [c for c in map(chr, range(0x1F000)) if c.lower() != c.upper()]
    simple = [c for c in cased if len(c.lower() + c.upper()) == 2 and c != "Σ"]
    simple = [c for c in simple if not "\u1f50" <= c <= "\u1ffc"]
    for strings in [simple, *([f"a{c}"] for c in sorted(set(cased) - set(simple)))]:
        agrees_or_both_refuse(session, changed, {x: vector(*strings)})
    assert_native(session, changed, {x: vector(*simple)})


@pytest.mark.parametrize(
    ("pattern", "string"),
    [
        *(
            (p, "ab{2}é\n]")
            for p in ["a*", "(?i)A", r"\pL", "b{", "(a*)*b", "a**", "[b-a]", "(", ")"]
        ),
        *((p, "ab\\Q1") for p in [r"\Q1", r"\1", "[a", "a{2,1}", "[[:x:]]", "(a)|(b)", "\\"]),
        *((p, b"a\xffb\xed\xa0\x80\xe8") for p in [".", "[^a]+", "b", "é|b"]),
        ("(?:a|aa)+b", "a" * 200),  # which takes a backtracking matcher for ever
        ("(?:ab)+", "ab" * 9000),
    ],
    ids=lambda value: repr(value[:12]),
)
def test_regexes_that_are_left_to_re2(pattern, string):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.string)
        outputs = [ops.StaticRegexReplace(x, pattern, rewrite) for rewrite in ("-", r"\2<\1>")]
        outputs.append(ops.StaticRegexFullMatch(x, pattern))
    agrees_or_both_refuse(rt.Session(graph), outputs, {x: vector(string)})


def test_offsets_of_characters():
    def starts(string, encoding):
        decode = ops.UnicodeDecodeWithOffsets
        return run(lambda x: decode(x, encoding), vector(string, b""))[2].tolist()

    assert starts("aé".encode() + b"\xe8\xaa" + "😀b".encode(), "UTF-8") == [0, 1, 3, 5, 9]
    assert starts("a😀b".encode("utf-16"), "UTF-16") == [0, 4, 8]
    assert starts("a語b".encode("shift_jis"), "Shift-JIS") == [0, 1, 3]


def test_strings_outlast_the_feed_and_the_run_that_made_them():
    word = b"one two " * 10
    with rt.Graph() as graph:
        x, kept = rt.placeholder(rt.string), ops.VarHandleOp(rt.string, [None])
        store = ops.AssignVariableOp(kept, ops.StringSplitV2(x, " ")[1][:2])
        read = ops.ReadVariableOp(kept, rt.string)
    session, before = rt.Session(graph), sys.getrefcount(word)
    session.run(store, {x: vector(word)})
    assert sys.getrefcount(word) == before + 1
    session.run(store, {x: vector("three four " * 10)})
    gc.collect()
    assert sys.getrefcount(word) == before
    assert session.run(read).tolist() == [b"three", b"four"]


def test_a_repeated_string_is_fetched_once():
    tiled = run(lambda x: ops.Tile(ops.StringUpper(x), [1 << 16]), vector("a" * (1 << 20)))
    assert len(set(map(id, tiled))) == 1


@pytest.mark.parametrize("key_dtype", [rt.string, rt.int64])
def test_a_table_is_a_dict(key_dtype):
    rng = np.random.default_rng(0)
    words = vector(*(b"%d" % n * (n % 9) for n in range(400)))
    known = words if key_dtype is rt.string else np.arange(400) << 33
    with rt.Graph() as graph:
        table = ops.MutableHashTableV2(key_dtype, rt.string)
        keys, values = rt.placeholder(key_dtype), rt.placeholder(rt.string)
        insert, remove = (
            ops.LookupTableInsertV2(table, keys, values),
            ops.LookupTableRemoveV2(table, keys),
        )
        found = ops.LookupTableFindV2(table, keys, "?")
        exported = ops.LookupTableExportV2(table, key_dtype, rt.string)
    session, model = rt.Session(graph), {}
    for _ in range(60):
        new, gone, given = rng.choice(known, 50), rng.choice(known, 70), rng.choice(words, 50)
        session.run(insert, {keys: new, values: given})
        session.run(remove, {keys: gone})
        model |= zip(new.tolist(), given, strict=True)
        model = {key: value for key, value in model.items() if key not in gone.tolist()}
        assert session.run(found, {keys: known}).tolist() == [model.get(k, b"?") for k in known]
    assert dict(zip(*session.run(exported), strict=True)) == model


def test_a_lookup_sees_all_of_an_insertion_or_an_import():
    keys = np.arange(3000)
    with rt.Graph() as graph:
        table, value = ops.MutableHashTableV2(rt.int64, rt.int64), rt.placeholder(rt.int64, [])
        values = ops.Fill([len(keys)], value)
        changes = [
            op(table, keys, values) for op in (ops.LookupTableInsertV2, ops.LookupTableImportV2)
        ]
        found = ops.LookupTableFindV2(table, keys, np.int64(-1))
    session = rt.Session(graph, threads=2)
    writer = threading.Thread(
        target=lambda: [session.run(changes[turn % 2], {value: turn}) for turn in range(200)]
    )
    writer.start()
    while writer.is_alive():
        assert len(set(session.run(found).tolist())) == 1
    assert set(session.run(found).tolist()) == {199}


def test_segments_are_joined_with_no_separator_before_their_first_bytes():
    def join(x, ids):
        return ops.UnsortedSegmentJoin(x, ids, 3, separator="-")

    joined = run(join, vector("", "a", "b", "", "c"), np.int32([2, 2, 0, 2, 2]))
    assert joined.tolist() == [b"b", b"", b"a--c"]


def test_damaged_sequence_examples_are_read_as_protobuf_reads_them():
    rng = np.random.default_rng(0)
    with rt.Graph() as graph:
        x, none = rt.placeholder(rt.string), vector()
        keys = none, none, none, vector("s"), vector("f"), none
        outputs = ops.ParseSequenceExampleV2(
            *(x, none, *keys, [True], []),
            Nfeature_list_sparse=1,
            Nfeature_list_dense=1,
            feature_list_sparse_types=[rt.string],
            feature_list_dense_types=[rt.float32],
            feature_list_dense_shapes=[[2]],
        )
    session, outputs = rt.Session(graph), [y for group in outputs for y in group]
    lists = {"f": ("float32", [2]), "s": ("O", [1, 2]), "x": ("int64", [1])}
    for _ in range(200):
        data = bytearray(features.sequence_example(rng, {}, lists))
        at = rng.integers(len(data))
        data[at : at + rng.choice([0, 1, 1, 1, 99])] = [rng.choice([0, 1, 8, 10, 13, 18, 26, 128])]
        agrees_or_both_refuse(session, outputs, {x: vector(bytes(data))})


@pytest.mark.parametrize("chosen", [[], [0, 2]])
def test_damaged_csv_is_read_as_the_reference_reads_it(chosen):
    rng = np.random.default_rng(0)
    with rt.Graph() as graph:
        x = rt.placeholder(rt.string)
        outputs = ops.DecodeCSV(x, [vector("x"), vector("y")], select_cols=chosen)
    session = rt.Session(graph)
    for _ in range(300):
        line = "".join(rng.choice([*'a,,""\n'], rng.integers(7)))
        agrees_or_both_refuse(session, outputs, {x: vector(line)})
