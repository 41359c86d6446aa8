"""A save holds every piece of state, and a restore sets all of it at once or none."""

import contextlib
import pkgutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.formats.checkpoint.writer import Item, write_bundle
from graphrt.formats.saved_model.savers import Saver
from graphrt.runtime.restoring import steady_state
from tests.embedding.helpers import eventually

MODULE = Path(__file__).parents[1] / "data" / "tensorflow" / "module"
KEY = np.int64([7])
TYPES = {"key_dtype": rt.int64, "value_dtype": rt.int64}
both_ways = pytest.mark.parametrize("optimize", [True, False])


def add_saver(*variables, scope="save"):
    """The nodes that a TF1 saver has for these variables."""
    names, whole = [v.name for v in variables], [""] * len(variables)
    prefix = ops.PlaceholderWithDefault(rt.constant("model"), [], name=f"{scope}/Const")
    ops.SaveV2(prefix, names, whole, [v.read_value() for v in variables], name=f"{scope}/SaveV2")
    values = ops.RestoreV2(prefix, names, whole, [v.dtype for v in variables])
    with rt.control_dependencies(list(map(ops.AssignVariableOp, variables, values))):
        ops.NoOp(name=f"{scope}/restore_all")


def counted(table=None):
    """How often this has run, by the table's count."""
    table = ops.MutableHashTableV2(**TYPES) if table is None else table
    find, insert = ops.LookupTableFindV2, ops.LookupTableInsertV2
    if table.is_ref:
        find, insert = ops.LookupTableFind, ops.LookupTableInsert
    count = find(table, KEY, np.int64(0)) + 1
    with rt.control_dependencies([insert(table, KEY, count)]):
        return ops.Identity(count)


def counted_in_call(graph):
    with rt.Graph() as body:
        result = counted()
    function = rt.GraphToFunction(body, "count", inputs=[], outputs=[result])
    return ops.StatefulPartitionedCall([], [rt.int64], function)[0]


COUNTERS = {
    "V2": lambda _: counted(),
    "V1": lambda _: counted(ops.MutableHashTable(**TYPES)),
    "dense": lambda _: counted(ops.MutableDenseHashTableV2(np.int64(0), np.int64(-1), rt.int64)),
    "branch": lambda _: rt.cond(ops.Identity(True), counted, counted),
    "loop": lambda _: rt.while_loop(lambda n: n[0] < 1, lambda _: [counted()], [np.int64([0])])[0],
    "call": counted_in_call,
}


@both_ways
@pytest.mark.parametrize("has_saver", [True, False])
@pytest.mark.parametrize("kind", COUNTERS)
def test_every_table_is_saved(tmp_path, kind, has_saver, optimize):
    with rt.Graph() as graph:
        v = rt.Variable(1.0)
        if has_saver:
            add_saver(v)
        count = COUNTERS[kind](graph)
    session = rt.Session(graph, optimize)
    session.run([v.initializer, count])
    assert session.run(count) == 2
    rt.save_graph(graph, tmp_path / "graph.pb")
    fresh = rt.Session(rt.load_graph(tmp_path / "graph.pb"), not optimize)
    fresh.restore(session.save(tmp_path / "model"))
    assert fresh.run(count.name) == 3


@both_ways
def test_tables_of_different_functions_are_apart(optimize):
    with rt.Graph() as graph:
        which = rt.placeholder(rt.bool, [])
        count = rt.cond(which, counted, counted)
    session = rt.Session(graph, optimize)
    assert [session.run(count, {which: w})[0] for w in (True, True, False)] == [1, 2, 1]


def test_a_table_that_was_filled_from_a_feed_is_saved(tmp_path):
    with rt.Graph() as graph:
        fed, fixed = (ops.HashTableV2(**TYPES, name=name) for name in ("fed", "fixed"))
        values = rt.placeholder(rt.int64, [1])
        fills = [ops.InitializeTableV2(fed, KEY, values), ops.InitializeTableV2(fixed, KEY, KEY)]
        found = ops.LookupTableFindV2(fed, KEY, np.int64(0))
    session, fresh = rt.Session(graph), rt.Session(graph)
    session.run(fills, {values: [5]})
    fresh.restore(session.save(tmp_path / "model"))
    assert fresh.run(found) == 5
    assert set(rt.CheckpointReader(tmp_path).get_variable_to_shape_map()) == {
        "fed-keys",
        "fed-values",
    }


def test_variables_beside_a_saver_are_saved(tmp_path):
    with rt.Graph() as graph:
        covered, added = rt.Variable(1.0, name="covered"), rt.Variable(2.0, name="added")
        add_saver(covered)
    session, fresh = rt.Session(graph), rt.Session(graph)
    session.run(covered.initializer)
    with pytest.raises(errors.FailedPreconditionError, match="'added' has no value"):
        session.save(tmp_path / "model")
    session.run(added.initializer)
    fresh.restore(session.save(tmp_path / "model"))
    assert fresh.run([covered, added]) == [1, 2]


def test_what_a_files_own_saver_leaves_out_is_saved_but_not_required(tmp_path):
    with rt.Graph() as graph:
        covered, local = rt.Variable(1.0, name="covered"), rt.Variable(2.0, name="local")
        add_saver(covered)
    names = frozenset({"covered", "local"})
    graph.extra["saver"] = Saver("save/Const", ("save/SaveV2",), ("save/restore_all",), names)
    session, fresh = rt.Session(graph), rt.Session(graph)
    session.run(covered.initializer)
    assert fresh.restore(session.save(tmp_path / "without")) == ["local"]
    session.run(local.initializer)
    assert fresh.restore(session.save(tmp_path / "with")) == []
    assert fresh.run(local) == 2


def test_a_saved_model_saves_no_path_of_an_asset(tmp_path):
    session = rt.load_saved_model(MODULE).session
    assert session.restore(MODULE) == []
    ours, theirs = map(rt.CheckpointReader, (session.save(tmp_path / "model"), MODULE))
    assert ours.get_variable_to_shape_map() == theirs.get_variable_to_shape_map()


def test_state_that_a_checkpoint_cannot_hold_stops_a_save(tmp_path):
    with rt.Graph() as graph:
        v = rt.Variable(1.0)
    session = rt.Session(graph)
    session.run(v.initializer)
    session.context.resource("tally", list)
    with pytest.raises(errors.UnimplementedError, match="'tally'"):
        session.save(tmp_path / "model")


def pair_and_table(has_saver, on=contextlib.nullcontext, **options):
    """A Session with three pieces of state, each made `on` its number, and what fetches them."""
    with rt.Graph() as graph:
        pair = []
        for number, name in enumerate("ab"):
            with on(number):
                pair.append(rt.Variable(0.0, name=name))
        with on(2):
            table = ops.MutableHashTableV2(**TYPES, name="table")
            found = ops.LookupTableFindV2(table, KEY, np.int64(0))[0]
        if has_saver:
            add_saver(*pair)
    session = rt.Session(graph, **options)
    session.run([v.initializer for v in pair])
    return session, [*pair, found]


def checkpoint_of(prefix, number, **changes):
    values = {"a": np.float32(number), "b": np.float32(number)}
    values |= {"table-keys": KEY, "table-values": np.int64([number]), **changes}
    write_bundle(prefix, [Item(k, np.asarray(v)) for k, v in values.items() if v is not None])
    return prefix


@pytest.mark.parametrize("has_saver", [True, False])
@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"b": None}, errors.NotFoundError),
        ({"b": np.ones(2, np.float32)}, errors.InvalidArgumentError),
        ({"table-keys": None}, errors.NotFoundError),
        ({"table-values": np.int64([1, 2])}, errors.InvalidArgumentError),
    ],
)
def test_a_failed_restore_leaves_variables_and_tables(tmp_path, has_saver, changes, error):
    session, state = pair_and_table(has_saver)
    with pytest.raises(error):
        session.restore(checkpoint_of(tmp_path / "model", 5, **changes))
    assert session.run(state) == [0, 0, 0]


@pytest.mark.parametrize("has_saver", [True, False])
def test_a_partial_restore_sets_what_there_is(tmp_path, has_saver):
    session, state = pair_and_table(has_saver)
    prefix = checkpoint_of(tmp_path / "model", 5, a=None)
    assert session.restore(prefix, allow_partial=True) == ["a"]
    assert session.run(state) == [0, 5, 5]


@both_ways
def test_runs_and_saves_see_a_restore_whole(tmp_path, optimize):
    session, state = pair_and_table(has_saver=False)
    session = rt.Session(session.graph, optimize)
    prefixes = [checkpoint_of(tmp_path / f"model-{number}", number) for number in (1, 2)]
    session.restore(prefixes[0])
    is_over = threading.Event()

    def saved():
        reader = rt.CheckpointReader(session.save(tmp_path / "copy"))
        return [reader.get_tensor(key).item() for key in ("a", "b", "table-values")]

    def seen_by(look):
        seen = {tuple(look())}
        while not is_over.is_set():
            seen.add(tuple(look()))
        return seen

    with ThreadPoolExecutor(3) as pool:
        looks = [pool.submit(seen_by, f) for f in (saved, *[lambda: session.run(state)] * 2)]
        try:
            for turn in range(60):
                session.restore(prefixes[turn % 2])
        finally:
            is_over.set()
    assert set().union(*(look.result() for look in looks)) <= {(1, 1, 1), (2, 2, 2)}


def test_a_save_holds_no_half_of_a_step(tmp_path):
    with rt.Graph() as graph:
        pair = [rt.Variable(np.zeros(20_000, np.int32), name=name) for name in "ab"]
        step = [v.assign_add(np.ones(20_000, np.int32), read_value=False) for v in pair]
    session, is_over = rt.Session(graph), threading.Event()
    session.run([v.initializer for v in pair])

    def train():
        while not is_over.is_set():
            session.run(step)

    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(train)
        try:
            for _ in range(40):
                reader = rt.CheckpointReader(session.save(tmp_path / "model"))
                assert reader.get_tensor("a")[0] == reader.get_tensor("b")[0]
        finally:
            is_over.set()
        training.result()


def test_a_save_holds_back_only_the_runs_that_write():
    with rt.Graph() as graph:
        v = rt.Variable(1.0)
        step = v.assign_add(1.0)
    session = rt.Session(graph)
    session.run(v.initializer)
    read, write = session.make_callable(v), session.make_callable(step)
    with ThreadPoolExecutor(1) as pool, steady_state(session.context.epoch):
        assert pool.submit(read, timeout=60).result() == 1
        with pytest.raises(errors.DeadlineExceededError, match="waited for a save"):
            pool.submit(write, timeout=0.01).result()
    assert write() == 2


def test_an_imported_model_restores_its_own_checkpoint(tmp_path):
    with rt.Graph() as model:
        v = rt.Variable(4.0, name="weight")
        ops.Identity(v, name="y")
    session, graph = rt.Session(model), rt.Graph()
    session.run(v.initializer)
    rt.GraphImportGraphDef(graph, model, prefix="part")
    fresh = rt.Session(graph)
    fresh.restore(session.save(tmp_path / "model"))
    assert fresh.run("part/y:0") == 4
    rt.GraphImportGraphDef(graph, model, prefix="twin")
    with pytest.raises(errors.NotFoundError, match="'part/weight', 'twin/weight'"):
        fresh.restore(tmp_path / "model")


def test_a_restore_waits_for_a_run_and_lets_others_through(tmp_path):
    with rt.Graph() as graph:
        iterations, stop = rt.Variable(0, name="iterations"), rt.Variable(False, name="stop")
        (end,) = rt.while_loop(lambda _: ~stop, lambda _: [iterations.assign_add(1)], [0])
        halt = stop.assign(True)
    session = rt.Session(graph)
    session.run([iterations.initializer, stop.initializer])
    prefix = session.save(tmp_path / "model")
    with ThreadPoolExecutor(2) as pool:
        loop = pool.submit(session.run, end, timeout=60)
        assert eventually(lambda: session.run(iterations) > 0)
        with pytest.raises(errors.DeadlineExceededError, match="nothing was restored"):
            session.restore(prefix, timeout=0.05)
        restore = pool.submit(session.restore, prefix)
        session.run(halt)
        assert loop.result() > 0
        assert restore.result() == []
    assert session.run([iterations, stop]) == [0, False]


def test_a_frozen_graph_counts_on_from_an_empty_table():
    with rt.Graph() as graph:
        count = counted()
    frozen = rt.Session(rt.freeze(rt.Session(graph), count))
    assert [frozen.run(count.name)[0] for _ in range(3)] == [1, 2, 3]


@pytest.mark.parametrize("kind", COUNTERS)
def test_a_graph_that_changes_a_filled_table_is_not_frozen(kind):
    with rt.Graph() as graph:
        count = COUNTERS[kind](graph)
    session = rt.Session(graph)
    session.run(count)
    with pytest.raises(errors.FailedPreconditionError, match="changes this table"):
        rt.freeze(session, count)


def test_a_frozen_graph_can_be_frozen_again():
    session, (*_, found) = pair_and_table(has_saver=False)
    with session.graph:
        session.run(ops.LookupTableInsertV2(session.graph.tensor("table"), KEY, KEY))
    for _ in range(2):
        session = rt.Session(rt.freeze(session, found.name))
        assert session.run(found.name) == 7


def test_a_frozen_graph_holds_the_state_of_one_moment():
    with rt.Graph() as graph:
        count, table = rt.Variable(np.int64(0), name="count"), ops.MutableHashTableV2(**TYPES)
        step = [count.assign_add(np.int64(1)), counted(table)]
        both = ops.Pack([count, ops.LookupTableFindV2(table, KEY, np.int64(0))[0]])
    session = rt.Session(graph)
    session.run(count.initializer)
    session.run(step)

    def then_a_step(*arguments, **options):
        session.run(step)
        return rt.optimize(*arguments, **options)

    with mock.patch("graphrt.runtime.freezing.optimize", then_a_step):
        frozen = rt.freeze(session, both)
    assert rt.Session(frozen).run(both.name).tolist() == [1, 1]
    assert session.run(both).tolist() == [2, 2]


def test_state_whose_key_the_saver_gives_to_another_is_saved(tmp_path):
    with rt.Graph() as graph:
        weight, average = rt.Variable(1.0, name="weight"), rt.Variable(2.0, name="average")
        count, keys = counted(ops.MutableHashTableV2(**TYPES, name="table")), rt.Variable(3.0)
        average.name, keys.name = "weight", "table-keys"
        add_saver(average, keys)
    session, other = rt.Session(graph), rt.Session(graph)
    session.run([weight.initializer, average.initializer, keys.initializer, count])
    prefix = session.save(tmp_path / "model")
    assert rt.CheckpointReader(prefix).get_tensor("weight") == 2
    assert other.restore(prefix) == []
    assert other.run([weight, average, keys, count]) == [1, 2, 3, 2]


@pytest.mark.parametrize("is_ref", [True, False])
def test_a_variable_that_the_graph_has_grown_is_restored(tmp_path, is_ref):
    with rt.Graph() as graph:
        if is_ref:
            value, fed = ops.VariableV2(rt.float32, [1]), rt.placeholder(rt.float32, [None])
            grow, feeds = ops.Assign(value, fed, validate_shape=False), {fed: [1, 2]}
        else:
            value = rt.Variable([1.0])
            grow, feeds = ops.AssignVariableOp(value.handle, [1.0, 2.0]), {}
        doubled = value * 2.0
    session, other = rt.Session(graph), rt.Session(graph)
    session.run(grow, feeds)
    other.restore(session.save(tmp_path / "model"))
    assert other.run(doubled).tolist() == [2, 4]


@pytest.mark.parametrize(
    "step", ["runtime.checkpoints._items_by_name", "formats.checkpoint.writer._publish"]
)
def test_a_signals_handler_may_run_and_save_within_a_save(tmp_path, monkeypatch, step):
    session, state = pair_and_table(has_saver=False)
    real, seen = pkgutil.resolve_name(f"graphrt.{step}"), []

    def interrupted(*arguments):
        monkeypatch.setattr(f"graphrt.{step}", real)
        seen.append(session.run(state, timeout=10))
        session.save(tmp_path / "last")
        if step.endswith("_publish"):
            with pytest.raises(errors.FailedPreconditionError, match="interrupted another"):
                session.save(tmp_path / "model")
        return real(*arguments)

    monkeypatch.setattr(f"graphrt.{step}", interrupted)
    monkeypatch.setattr("graphrt.runtime.restoring._SECONDS_A_SAVE_WAITS", 0.0)
    saving = threading.Thread(target=session.save, args=[tmp_path / "model"], daemon=True)
    saving.start()
    saving.join(60)
    assert seen == [[0, 0, 0]]
    assert [session.restore(tmp_path / name) for name in ("model", "last")] == [[], []]


def test_each_imported_model_restores_through_its_own_saver(tmp_path):
    graph, prefixes = rt.Graph(), []
    for number, own in enumerate("ab"):
        with rt.Graph() as model:
            variables = [rt.Variable(number + 1.0, name=name) for name in "wxy"[: number + 2]]
            add_saver(*variables)
            ops.AddN(variables, name="sum")
        session = rt.Session(model)
        session.run([v.initializer for v in variables])
        prefixes.append(session.save(tmp_path / own))
        rt.GraphImportGraphDef(graph, model, prefix=own)
    session, other = rt.Session(graph), rt.Session(graph)
    assert session.restore(prefixes[0], allow_partial=True) == ["b/w", "b/x", "b/y"]
    assert session.restore(prefixes[1], allow_partial=True) == ["a/w", "a/x"]
    other.restore(session.save(tmp_path / "both"))
    assert other.run(["a/sum:0", "b/sum:0"]) == [2, 6]


def test_an_imported_ref_variable_is_restored_by_its_first_name(tmp_path):
    with rt.Graph() as model:
        ops.VariableV2(rt.float32, [], name="a")
    rt.GraphImportGraphDef(graph := rt.Graph(), model, prefix="part")
    session = rt.Session(graph)
    session.restore(checkpoint_of(tmp_path / "model", 5))
    assert session.run("part/a:0") == 5
