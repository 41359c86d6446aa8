import re

import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.formats.graphdef.messages import TEXT
from graphrt.formats.graphdef.saving import serialize_graph
from graphrt.ir.dispatch import call

FLOAT = 'attr { key: "T" value { type: DT_FLOAT } }'


def function(name, node, result, more=""):
    return f"""function {{
        signature {{
            name: "{name}"
            input_arg {{ name: "x" type: DT_FLOAT description: "kept" }}
            output_arg {{ name: "y" type: DT_FLOAT }}
        }}
        node_def {{ name: "n" {node} }}
        ret {{ key: "y" value: "{result}" }} {more}
    }}"""


@pytest.fixture
def load_library(tmp_path):
    def load(*functions):
        (tmp_path / "g").write_text(f"library {{ {' '.join(functions)} }}")
        return rt.load_graph(tmp_path / "g")

    return load


def saved_library(graph):
    return TEXT.Graph.FromString(b"".join(serialize_graph(graph))).library


@pytest.mark.parametrize("name", ["g.pb", "g.pbtxt"])
def test_a_built_loop_runs_after_saving(tmp_path, name):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [], name="Scope/X")
        (z,) = rt.while_loop(lambda v: v < 100.0, lambda v: [v * x], [x])
    rt.save_graph(graph, tmp_path / name)
    assert rt.Session(rt.load_graph(tmp_path / name)).run(z.name, {x.name: 3.0}) == 243.0


def test_odd_arguments_and_results(tmp_path):
    with rt.Graph() as source:
        a, b = (rt.placeholder(rt.float32, name=name) for name in ("1/In", "1.in"))
        _, second = ops.Unpack(ops.Pack([a, b], name="arg_1_in"), num=2)
    with rt.Graph() as graph:
        graph.add_function(rt.GraphToFunction(source, "f", [a, b], [second, second, a]))
        results = call("f", rt.constant(1.0), rt.constant(2.0))
    signature = saved_library(graph).function[0].signature
    names = [arg.name for arg in (*signature.input_arg, *signature.output_arg)]
    assert len(set(names)) == 5
    assert all(re.fullmatch("[a-z][a-z0-9_]*", name) for name in names)
    rt.save_graph(graph, tmp_path / "g.pb")
    assert rt.Session(rt.load_graph(tmp_path / "g.pb")).run([t.name for t in results]) == [2, 2, 1]


def test_effects_become_control_outputs():
    with rt.Graph() as graph:
        total = rt.Variable(0.0)

        def body(count):
            total.assign_add(1.0, name="bump", read_value=False)
            return [count + 1]

        rt.while_loop(lambda count: count < 3, body, [0])
    (stateful,) = (f for f in saved_library(graph).function if f.signature.is_stateful)
    assert [pair.value for pair in stateful.control_ret] == ["bump"]
    assert stateful.signature.control_output == ["bump"]


def test_callees_come_first_and_recursion_loads(load_library):
    graph = load_library(
        function("outer", 'op: "inner" input: "x"', "n:y:0"),
        function("inner", f'op: "Neg" input: "x" {FLOAT}', "n:y:0"),
        function("endless", 'op: "endless" input: "x"', "n:y:0"),
    )
    assert list(graph.functions) == ["inner", "outer", "endless"]
    assert graph.functions["endless"].callees() == [graph.functions["endless"]]


def test_what_is_only_carried_is_saved_again(load_library):
    notes = """arg_attr { key: 0 value { attr { key: "_note" value { i: 4 } } } }
        resource_arg_unique_id { key: 0 value: 9 } attr { key: "_noinline" value { b: true } }"""
    generic = """function { signature {
        name: "generic" input_arg { name: "x" type_attr: "T" } attr { name: "T" type: "type" }
    } }"""
    graph = load_library(
        function("f", 'op: "Mystery" input: "x"', "n:second:1", notes),
        generic,
        'gradient { function_name: "f" gradient_func: "g" }',
    )
    library = saved_library(graph)
    saved, carried = library.function
    assert saved.ret[0].value == "n:second:1"
    assert saved.signature.input_arg[0].description == "kept"
    assert saved.arg_attr[0].value.attr[0].value.i == 4
    assert saved.resource_arg_unique_id[0].value == 9
    assert saved.attr[0].key == "_noinline"
    assert carried.signature.input_arg[0].type_attr == "T"
    assert library.gradient[0].gradient_func == "g"


@pytest.mark.parametrize("result", ["n:z:0", "n:y:1", "gone:y:0"])
def test_a_result_that_does_not_exist(load_library, result):
    with pytest.raises(errors.InvalidArgumentError, match="in function 'f'"):
        load_library(function("f", f'op: "Neg" input: "x" {FLOAT}', result))
