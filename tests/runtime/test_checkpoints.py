import shutil
from pathlib import Path

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.formats.checkpoint.reader import BundleReader
from graphrt.formats.checkpoint.writer import Item, write_bundle

FILES = Path(__file__).parents[1] / "data" / "tensorflow"
PARTITIONED = FILES / "partitioned"


def two_variables():
    with rt.Graph() as graph:
        variables = [rt.Variable(0, name="calls"), rt.Variable([0.0, 0.0], name="weight")]
    session = rt.Session(graph)
    session.run([variable.initializer for variable in variables])
    return session, variables


@pytest.mark.parametrize("as_graph_def", [False, True])
def test_the_graphs_saver_gives_keys_and_slices(tmp_path, as_graph_def):
    graph = rt.load_graph(PARTITIONED / "model.meta")
    if as_graph_def:
        rt.save_graph(graph, tmp_path / "graph.pb")
        graph = rt.load_graph(tmp_path / "graph.pb")
    session = rt.Session(graph)
    session.restore(PARTITIONED / "model")
    assert session.run("y:0", {"row:0": 70}).tolist() == [420, 423]
    session.save(tmp_path / "new" / "model")
    ours, theirs = BundleReader(tmp_path / "new" / "model"), BundleReader(PARTITIONED / "model")
    assert ours.entries == theirs.entries


def test_a_variable_added_after_loading_is_saved_too(tmp_path):
    with rt.load_graph(PARTITIONED / "model.meta") as graph:
        added = rt.Variable(5, name="added")
    session = rt.Session(graph)
    with pytest.raises(errors.NotFoundError, match=r"no value for 'added'[^$]*allow_partial"):
        session.restore(PARTITIONED)
    assert session.restore(PARTITIONED, allow_partial=True) == ["added"]
    session.run(added.initializer)
    fresh = rt.Session(graph)
    fresh.restore(session.save(tmp_path / "model"))
    assert fresh.run(added) == 5


def test_without_a_saver_variables_go_by_name(tmp_path):
    session, (calls, weight) = two_variables()
    with session.graph:
        update = weight.assign([1.0, 2.0])
    session.save(tmp_path / "zero")
    session.run(update)
    assert rt.CheckpointReader(tmp_path).get_variable_to_shape_map() == {"calls": [], "weight": [2]}
    session.restore(tmp_path / "zero")
    assert session.run(weight).tolist() == [0, 0]
    assert session.run(calls) == 0


def test_names_are_found_in_a_checkpoint_of_objects():
    session, (_, weight) = two_variables()
    session.restore(FILES / "module")
    assert session.run(weight).tolist() == [1, 2]


def test_without_a_saver_mutable_tables_are_kept(tmp_path):
    with rt.Graph() as graph:
        table = ops.MutableHashTableV2(key_dtype=rt.string, value_dtype=rt.int32, name="table")
        insert = ops.LookupTableInsertV2(table, ["a"], [4])
        found = ops.LookupTableFindV2(table, ["a", "b"], -1)
    first, second = rt.Session(graph), rt.Session(graph)
    first.run(insert)
    second.restore(first.save(tmp_path / "model"))
    assert second.run(found).tolist() == [4, -1]


@pytest.mark.parametrize(
    ("key", "value", "error", "message"),
    [
        ("weights", np.ones(2, np.float32), errors.NotFoundError, "did you mean 'weights'"),
        ("weight", np.ones(3, np.float32), errors.InvalidArgumentError, r"'weight'.*\[2\].*\[3\]"),
        ("weight", np.ones(2, np.int32), errors.InvalidArgumentError, "'weight'.*int32.*float32"),
    ],
)
def test_a_failed_restore_changes_nothing(tmp_path, key, value, error, message):
    write_bundle(tmp_path / "m", [Item("calls", np.array(9, np.int32)), Item(key, value)])
    session, (calls, _) = two_variables()
    with pytest.raises(error, match=message):
        session.restore(tmp_path / "m")
    assert session.run(calls) == 0


def test_an_uninitialized_variable_is_not_saved(tmp_path):
    session, _ = two_variables()
    with pytest.raises(errors.FailedPreconditionError, match="'calls'"):
        rt.Session(session.graph).save(tmp_path / "m")
    assert list(tmp_path.iterdir()) == []


def test_saving_updates_a_folders_list_of_checkpoints(tmp_path):
    folder = shutil.copytree(PARTITIONED, tmp_path / "run")
    session, _ = two_variables()
    session.save(folder / "later")
    assert rt.CheckpointReader(folder).has_tensor("calls")
