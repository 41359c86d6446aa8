"""Imported graphs share only the state that was named for sharing."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.formats.graphdef.messages import TEXT
from graphrt.formats.graphdef.shared_names import FIRST_NAME

KEY = np.int64([7])
GENERATED = [
    "",
    "state",  # the node's own
    "Variable",
    "Variable_12",
    "1743",
    "table_4",
    "table_43_load_472",
    "22_load_472_675",
    "hash_table_8c83bdab-23a9-4186-859f-7f5005bf7abf",
    "hash_table_/data/vocab.txt_2_-2_-1_string_int64",
    "hash_table_vocab.txt_-2_-1",
]


def count_in_variable(name="state", **attrs):
    handle = ops.VarHandleOp(dtype=rt.int64, shape=[1], name=name, **attrs)
    return rt.cond(
        ops.VarIsInitializedOp(handle),
        lambda: after(ops.AssignAddVariableOp(handle, np.int64([1])), handle),
        lambda: after(ops.AssignVariableOp(handle, np.int64([1])), handle),
    )


def after(update, handle):
    with rt.control_dependencies([update]):
        return ops.ReadVariableOp(handle, rt.int64)


def count_in_table(name="state", form="V2", **attrs):
    make, find, insert = (
        getattr(ops, base + form)
        for base in ("MutableHashTable", "LookupTableFind", "LookupTableInsert")
    )
    table = make(key_dtype=rt.int64, value_dtype=rt.int64, name=name, **attrs)
    count = find(table, KEY, np.int64(0)) + 1
    with rt.control_dependencies([insert(table, KEY, count)]):
        return ops.Identity(count)


COUNTERS = {
    "variable": count_in_variable,
    "table": count_in_table,
    "V1 table": lambda **attrs: count_in_table(form="", use_node_name_sharing=True, **attrs),
}


def counter(count, in_function=False, output="y", **attrs):
    """A graph whose output tells how often its state has been used."""
    with rt.Graph() as graph:
        ops.Identity(y := count(**attrs), name=output)
    if in_function:
        function = rt.GraphToFunction(graph, "count", [], [y])
        (graph := rt.Graph()).add_function(function)
        graph.add("count", name=output)
    return graph


def imported(model, *prefixes):
    graph = rt.Graph()
    for prefix in prefixes:
        rt.GraphImportGraphDef(graph, model, prefix=prefix)
    return graph


def counts(graph, *names):
    session = rt.Session(imported(rt.GraphToGraphDef(graph), ""))
    return [session.run(f"{name}:0")[0] for name in names]


@pytest.mark.parametrize("in_function", [False, True])
@pytest.mark.parametrize("kind", COUNTERS)
def test_default_names_follow_every_prefix(kind, in_function):
    for shared_name in GENERATED:
        pair = imported(counter(COUNTERS[kind], in_function, shared_name=shared_name), "a", "b")
        found = counts(imported(pair, "p", "q"), "p/a/y", "p/b/y", "q/a/y", "p/a/y")
        assert found == [1, 1, 1, 2], shared_name


@pytest.mark.parametrize("in_function", [False, True])
@pytest.mark.parametrize("kind", COUNTERS)
@pytest.mark.parametrize("shared_name", ["visits", "hash_table_of_words", "table", "stat"])
def test_a_chosen_name_is_shared(kind, in_function, shared_name):
    pair = imported(counter(COUNTERS[kind], in_function, shared_name=shared_name), "a", "b")
    assert counts(pair, "a/y", "b/y") == [1, 2]


def test_a_variable_that_tensorflow_has_imported():
    model = counter(count_in_variable, name="import/w", shared_name="w", debug_name="w/")
    assert counts(imported(imported(model, "a"), "p", "q"), "p/a/y", "q/a/y") == [1, 1]


def test_variables_without_a_shared_name_are_saved_with_one():
    saved = imported(imported(counter(count_in_variable), "a", "b"), "")
    names = [op.attrs["shared_name"] for op in saved if op.type == "VarHandleOp"]
    assert names == ["a/state", "b/state"]


def test_a_moved_variable_remembers_its_first_name():
    graph = imported(imported(counter(count_in_variable, shared_name="state"), "a"), "p")
    assert graph.operation("p/a/state").attrs[FIRST_NAME] == "state"


def test_ref_variables_follow_the_prefix():
    with rt.Graph() as model:
        ref = ops.VariableV2(dtype=rt.int32, shape=[], shared_name="v", name="v")
        ops.Assign(ref, rt.placeholder(rt.int32, [], name="x"), name="set")
    session = rt.Session(imported(model, "a", "b"))
    session.run(["a/set", "b/set"], {"a/x:0": 1, "b/x:0": 2})
    assert session.run(["a/v:0", "b/v:0"]) == [1, 2]


@pytest.mark.parametrize("shared_name", ["", "state"])
def test_nodes_that_shared_go_on_sharing(shared_name):
    with counter(count_in_variable, True, name="inner", shared_name="state") as model:
        ops.Identity(count_in_variable(shared_name=shared_name), name="z")
    assert counts(imported(model, "a", "b"), "a/y", "a/z", "b/z", "b/y") == [1, 2, 1, 2]


@pytest.mark.parametrize("shared_name", ["", "table_4"])
def test_names_that_meet_without_a_prefix_are_kept_apart(shared_name):
    graph = rt.Graph()
    for output in "xyz":
        model = counter(count_in_table, True, output, shared_name=shared_name)
        rt.GraphImportGraphDef(graph, model)
    assert counts(graph, "x", "y", "z", "x") == [1, 1, 1, 2]


def with_library(**library):
    message = TEXT.Graph.FromString(rt.GraphToGraphDef(counter(count_in_table, True)))
    message.library.MergeFrom(TEXT.Library(**library))
    return message.SerializeToString()


def test_a_carried_gradient_follows_its_function():
    model = with_library(gradient=[{"function_name": "count", "gradient_func": "count"}])
    graph = imported(model, "a", "b")
    saved = TEXT.Graph.FromString(rt.GraphToGraphDef(graph)).library.gradient
    expected = [(graph.operation(name).type,) * 2 for name in ("a/y", "b/y")]
    assert [(entry.function_name, entry.gradient_func) for entry in saved] == expected


def test_two_generic_functions_of_one_name_are_refused():
    first, second = (
        with_library(function=[{"signature": {"name": "g", "input_arg": [{"type_attr": name}]}}])
        for name in "TU"
    )
    graph = imported(first, "a", "b")
    before = rt.GraphToGraphDef(graph)
    with pytest.raises(errors.InvalidArgumentError, match="two functions are named 'g'"):
        rt.GraphImportGraphDef(graph, second, prefix="c")
    assert rt.GraphToGraphDef(graph) == before
