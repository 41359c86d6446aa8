"""Traits are inherited, so these hold them against each op's signature."""

import pytest

import graphrt as rt
from graphrt.ir import registry
from graphrt.ir.traits import CALL, TABLE, VARIABLE, Traits

NAMES = [name for name in vars(Traits) if not name.startswith("_")]


@pytest.fixture(scope="module")
def definitions():
    return [d for d in map(rt.op_def, registry.op_types()) if d.is_built_in]


def names_state(arg):
    return arg.is_ref or arg.type is rt.resource


def test_no_attribute_or_method_has_a_traits_name(definitions):
    for definition in definitions:
        fields = {*definition.attrs, *definition.declaration._attr_fields}
        assert fields.isdisjoint(NAMES), definition
        for name in NAMES:
            value, default = getattr(definition.traits, name), getattr(Traits, name)
            kinds = str | tuple | None if default is None else type(default)
            assert name == "formula" or isinstance(value, kinds), (definition, name)


def test_each_op_on_a_resource_says_what_it_does_to_it(definitions):
    silent = set()
    for definition in definitions:
        traits = definition.traits
        takes = any(map(names_state, definition.inputs))
        gives = any(map(names_state, definition.outputs))
        said = [kind for kind in (traits.creates, traits.reads, traits.writes) if kind]
        assert len(said) <= 1, definition
        assert bool(traits.creates) == (gives and not takes), definition
        assert takes or not (traits.reads or traits.writes), definition
        assert traits.writes or not traits.overwrites, definition
        assert traits.creates == TABLE or not traits.is_mutable, definition
        assert ("shared_name" in definition.attrs) == (traits.creates in (TABLE, VARIABLE))
        if takes and not (said or traits.passes_on or traits.dataflow or traits.is_collective):
            silent.add(definition.name)
    assert silent == {"DestroyResourceOp"}  # which takes any kind


def test_traits_name_arguments_and_ops_that_exist(definitions):
    for definition in definitions:
        traits, arguments = definition.traits, {arg.name for arg in definition.inputs}
        assert arguments >= {*traits.host_inputs, *traits.sized_by}, definition
        assert rt.op_def(traits.family).traits.family == traits.family, definition
        holds_functions = any("func" in attr.type for attr in definition.attrs.values())
        assert bool(traits.control_flow) == (holds_functions and definition.name != "_Fused")


def test_a_call_by_name_is_a_call_and_an_unknown_op_promises_nothing():
    with rt.Graph() as body:
        x = rt.placeholder(rt.float32, [])
    graph = rt.Graph()
    graph.add_function(rt.Function("twin", body, [x], [x]))
    assert graph.add("twin", check=False).traits.control_flow == CALL
    assert graph.add("no_such_op", check=False).traits is Traits
