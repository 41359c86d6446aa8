import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.formats.saved_model.meta_graphs import name_anonymous_tables

STRING_TO_INT = {"key_dtype": rt.string, "value_dtype": rt.int64}
MISSING = np.int64(-1)


@pytest.fixture
def session():
    with rt.Graph() as graph:
        yield rt.Session(graph)


@pytest.mark.parametrize("version", ["", "V2"])
def test_a_table_is_filled_once_before_use(session, version):
    def op(name, *inputs, **attrs):
        return getattr(ops, name + version)(*inputs, **attrs)

    table = op("HashTable", **STRING_TO_INT)
    found = op("LookupTableFind", table, [[b"b\0", b"b"]], MISSING)
    with pytest.raises(errors.FailedPreconditionError, match="initializer"):
        session.run(found)
    with pytest.raises(errors.FailedPreconditionError, match="two values"):
        session.run(op("InitializeTable", table, ["a", "a"], np.int64([1, 2])))
    for _ in range(2):
        session.run(op("InitializeTable", table, [b"a", b"b\0"], np.int64([1, 2])))
    assert session.run(found).tolist() == [[2, -1]]
    assert session.run(op("LookupTableSize", table)) == 2
    with pytest.raises(errors.FailedPreconditionError, match="already"):
        session.run(op("LookupTableImport", table, ["c"], np.int64([3])))
    with pytest.raises(errors.UnimplementedError):
        session.run(op("LookupTableInsert", table, ["c"], np.int64([3])))
    with pytest.raises(errors.InvalidArgumentError, match="int32"):
        session.run(op("LookupTableFind", table, [1], MISSING))


def test_a_mutable_table_of_vectors(session):
    table = ops.MutableHashTableOfTensorsV2(**STRING_TO_INT, value_shape=[2])
    session.run(ops.LookupTableImportV2(table, ["a", "b"], np.int64([[1, 2], [3, 4]])))
    session.run(ops.LookupTableInsertV2(table, ["b"], np.int64([[5, 6]])))
    session.run(ops.LookupTableRemoveV2(table, ["a", "z"]))
    for default in ([8, 9], [[8, 9], [0, 0]]):
        found = ops.LookupTableFindV2(table, ["a", "b"], np.int64(default))
        assert session.run(found).tolist() == [[8, 9], [5, 6]]
    keys, values = session.run(ops.LookupTableExportV2(table, Tkeys=rt.string, Tvalues=rt.int64))
    assert (keys.tolist(), values.tolist()) == ([b"b"], [[5, 6]])
    with pytest.raises(errors.InvalidArgumentError, match="shape"):
        session.run(ops.LookupTableInsertV2(table, ["b"], np.int64([5])))


def test_tables_are_shared_by_name_within_a_session(session):
    tables = [ops.MutableHashTableV2(**STRING_TO_INT, shared_name=name) for name in ("t", "t", "")]
    sizes = [ops.LookupTableSizeV2(table) for table in tables]
    session.run(ops.LookupTableInsertV2(tables[0], "a", np.int64(1)))
    assert session.run(sizes) == [1, 1, 0]
    assert rt.Session(session.graph).run(sizes) == [0, 0, 0]


def look_up_in_file(path, allowed, **attrs):
    with rt.Graph() as graph:
        table = ops.HashTableV2(**STRING_TO_INT)
        fill = ops.InitializeTableFromTextFileV2(table, str(path), **attrs)
        found = ops.LookupTableFindV2(table, ["b", "a\t5"], MISSING)
    session = rt.Session(graph, allow_paths=allowed)
    session.run(fill)
    return session.run(found).tolist()


def test_filling_from_a_file(tmp_path):
    path = tmp_path / "words.txt"
    path.write_bytes(b"a\t5\r\nb\t6\n")
    assert look_up_in_file(path, [tmp_path], key_index=0, value_index=1) == [6, -1]
    assert look_up_in_file(path, [tmp_path], key_index=-2, value_index=-1, offset=3) == [-1, 3]
    assert look_up_in_file(path, [tmp_path], key_index=0, value_index=1, vocab_size=1) == [-1, -1]
    with pytest.raises(errors.PermissionDeniedError):
        look_up_in_file(path, [], key_index=0, value_index=1)
    with pytest.raises(errors.NotFoundError, match="other"):
        look_up_in_file(tmp_path / "other", [tmp_path], key_index=0, value_index=1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a\t1\n", "vocab_size"),
        (b"a\t1\n\n", "empty"),
        (b"a\nb", "column"),
        (b"a\tx\nb\t1", "'x'"),
    ],
)
def test_bad_files(tmp_path, content, cause):
    (tmp_path / "words.txt").write_bytes(content)
    with pytest.raises(errors.InvalidArgumentError, match=cause):
        look_up_in_file(
            tmp_path / "words.txt", [tmp_path], key_index=0, value_index=1, vocab_size=2
        )


def test_a_dense_table_is_exported_as_buckets(session):
    def dense():
        return ops.MutableDenseHashTableV2(MISSING, np.int64(-2), rt.int64, initial_num_buckets=4)

    table, copy = dense(), dense()
    session.run(ops.LookupTableInsertV2(table, np.int64([1, 9, 17, 6]), np.int64([1, 2, 3, 4])))
    keys, values = session.run(ops.LookupTableExportV2(table, rt.int64, rt.int64))
    assert keys.T.tolist() == [[-1, 1, 9, -1, 17, -1, 6, -1]]
    session.run(ops.LookupTableImportV2(copy, np.where(keys == 9, -2, keys), values))
    found = ops.LookupTableFindV2(copy, np.int64([17, 9, 1]), MISSING)
    assert session.run(found).tolist() == [3, -1, 1]
    assert session.run(ops.LookupTableSizeV2(copy)) == 3
    assert rt.Session(rt.freeze(session, [found])).run(found.name).tolist() == [3, -1, 1]
    with pytest.raises(errors.InvalidArgumentError, match="reserved"):
        session.run(ops.LookupTableFindV2(table, np.int64([-2]), MISSING))


def test_destroying_an_eager_table_frees_its_name():
    def destroy(table):
        ops.DestroyResourceOp(table, ignore_lookup_error=False)

    destroy(ops.MutableHashTableV2(**STRING_TO_INT))
    for way in (destroy, rt.function(destroy)):
        table = ops.MutableHashTableV2(shared_name="destroyed", **STRING_TO_INT)
        assert ops.LookupTableSizeV2(table).numpy() == 0
        ops.LookupTableInsertV2(table, [b"a"], np.int64([1]))
        way(table)
    table = ops.MutableHashTableV2(shared_name="destroyed", **STRING_TO_INT)
    assert ops.LookupTableSizeV2(table).numpy() == 0


def test_a_session_destroys_a_table_once(session):
    table = ops.MutableHashTableV2(**STRING_TO_INT)
    first = ops.DestroyResourceOp(table, ignore_lookup_error=False)
    with rt.control_dependencies([first]):
        second = ops.DestroyResourceOp(table, ignore_lookup_error=False)
    session.run(first)
    with pytest.raises(errors.NotFoundError, match="does not exist"):
        session.run(second)


@pytest.mark.parametrize(
    ("keys", "places"),
    [
        (np.int64([[0, 0], [-1, -1], [1, 2], [3, 4]]), [3, 7]),
        (np.array([[b"", b""], [b"$", b"$"], [b"a", b"b"], [b"b", b"a"]], object), [5, 2]),
    ],
)
def test_vector_keys_lie_in_the_buckets_that_tensorflow_searches(session, tmp_path, keys, places):
    table = ops.MutableDenseHashTableV2(*keys[:2], value_dtype=rt.int64, initial_num_buckets=8)
    session.run(ops.LookupTableInsertV2(table, keys[2:], np.int64([7, 8])))
    buckets, _ = session.run(list(ops.LookupTableExportV2(table, keys.dtype, rt.int64)))
    assert buckets[places].tolist() == keys[2:].tolist()
    session.save(tmp_path / "tables")
    found = ops.LookupTableFindV2(table, keys[2:], MISSING)
    session.run(ops.LookupTableRemoveV2(table, keys[2:3]))
    assert session.run(ops.Shape(found)).tolist() == [2]
    assert session.run(found).tolist() == [-1, 8]
    session.restore(tmp_path / "tables")
    assert session.run(found).tolist() == [7, 8]
    for bad, cause in (keys[:1], "reserved"), (keys[2:, :1], "2 parts"):
        with pytest.raises(errors.InvalidArgumentError, match=cause):
            session.run(ops.LookupTableFindV2(table, bad, MISSING))


def test_an_anonymous_table_is_new_on_each_run_unless_a_loader_names_it(session):
    table, key = ops.AnonymousMutableHashTable(**STRING_TO_INT), rt.placeholder(rt.string)
    with rt.control_dependencies([ops.LookupTableInsertV2(table, key, MISSING)]):
        size = ops.LookupTableSizeV2(table)
    assert [session.run(size, {key: word}) for word in "ab"] == [1, 1]
    name_anonymous_tables(session.graph)
    assert [session.run(size, {key: word}) for word in "ab"] == [1, 2]
