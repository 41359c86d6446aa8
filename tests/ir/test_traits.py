"""Traits are inherited, so these hold them against each op's signature."""

import numpy as np
import pytest

import graphrt as rt
from graphrt.ir import registry
from graphrt.ir.traits import ANONYMOUS_TABLE, ANYTHING, BROADCAST, CALL, TABLE, VARIABLE, Traits
from graphrt.ops.control.nested import RunsFunctions

NAMES = [name for name in vars(Traits) if not name.startswith("_")]
# Passes assume the worst of their state, as of the arrays whose handles are strings.
UNTRACKED = {"MutexV2", "MutexLock", "RefSelect", "TemporaryVariable"}
UNTRACKED |= {"Batch", "BatchFunction", "Unbatch"}  # which name a server's queue, and have none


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
            assert name in ("formula", "decompose") or isinstance(value, kinds), (definition, name)


def test_each_op_on_a_resource_says_what_it_does_to_it(definitions):
    silent = set()
    for definition in definitions:
        traits = definition.traits
        takes = any(map(names_state, definition.inputs))
        gives = any(map(names_state, definition.outputs))
        said = [kind for kind in (traits.creates, traits.reads, traits.writes) if kind]
        assert len(said) <= 1, definition
        if traits.family in UNTRACKED or definition.declaration.__module__.endswith("old_arrays"):
            continue
        assert bool(traits.creates) == (gives and not takes), definition
        assert takes or not (traits.reads or traits.writes), definition
        assert traits.writes or not traits.overwrites, definition
        assert traits.creates in (TABLE, ANONYMOUS_TABLE) or not traits.is_mutable, definition
        is_named = "shared_name" in definition.attrs and "TensorsMap" not in definition.name
        assert is_named == (traits.creates in (TABLE, VARIABLE))
        if takes and not (said or traits.passes_on or traits.dataflow or traits.is_collective):
            silent.add(definition.name)
    assert silent == {"DestroyResourceOp"}  # which takes any kind


def test_traits_name_arguments_and_ops_that_exist(definitions):
    for definition in definitions:
        traits, arguments = definition.traits, {arg.name for arg in definition.inputs}
        assert arguments >= {*traits.host_inputs, *traits.sized_by}, definition
        assert rt.op_def(traits.family).traits.family == traits.family, definition
        holds_functions = any("func" in attr.type for attr in definition.attrs.values())
        is_apart = traits.decompose or issubclass(definition.declaration, RunsFunctions)
        is_inlined = holds_functions and not is_apart and definition.name != "_Fused"
        assert bool(traits.control_flow) == is_inlined, definition


def test_a_call_by_name_is_a_call_and_an_unknown_op_promises_nothing():
    with rt.Graph() as body:
        x = rt.placeholder(rt.float32, [])
    graph = rt.Graph()
    graph.add_function(rt.Function("twin", body, [x], [x]))
    assert graph.add("twin", check=False).traits.control_flow == CALL
    assert graph.add("no_such_op", check=False).traits is Traits


def elementwise_on(definitions, dtype):
    """The elementwise ops that take only inputs of `dtype`, with their number."""
    for definition in definitions:
        attr, inputs = definition.attrs.get("T"), definition.inputs
        is_plain = all(arg.type_attr == "T" and not arg.is_list for arg in inputs)
        if definition.traits.elementwise == BROADCAST and is_plain and dtype in attr.allowed_values:
            yield getattr(rt.ops, definition.name), definition.traits, len(inputs)


def run(build):
    with rt.Graph() as graph:
        fetches = build()
    return rt.Session(graph, optimize=False).run(fetches)


@pytest.mark.parametrize("dtype", [rt.float32, rt.int32])
def test_the_algebra_that_ops_declare_holds(definitions, dtype):
    odd = [np.nan, -np.inf, -0.0, 0.5] if dtype.is_floating else [-(2**31)]
    x = np.array([*odd, 0, 1, -3, 7], dtype.numpy)

    def laws():
        for op, traits, _ in elementwise_on(definitions, dtype):
            if traits.is_involution or traits.is_idempotent:
                yield op(op(x)), rt.constant(x) if traits.is_involution else op(x)
            if traits.right_identity and (y := traits.right_identity[dtype.is_integer]) is not None:
                yield op(x, np.array(y, x.dtype)), rt.constant(x)
            if traits.opposite and dtype.is_integer:
                yield ~op(x[:, None], x), getattr(rt.ops, traits.opposite)(x[:, None], x)

    results = run(lambda: list(laws()))
    assert len(results) > 12
    for actual, expected in results:
        np.testing.assert_array_equal(actual, expected)
        assert (np.signbit(actual) == np.signbit(expected))[actual == 0].all()


def test_ops_that_say_they_cannot_fail_take_any_integers(definitions):
    x = np.array([-(2**31), -1, 0, 40], np.int32)
    results = run(
        lambda: [
            op(*[x[:, None], x][:count])
            for op, traits, count in elementwise_on(definitions, rt.int32)
            if traits.fails_on != ANYTHING and not traits.fails_on_integers
        ]
    )
    assert len(results) > 12
