import json
import os
import resource
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, limits, ops
from graphrt.formats.graphdef import size_check
from graphrt.formats.protobuf import scanning
from graphrt.ir.attrs import FuncRef
from graphrt.ir.dispatch import call
from graphrt.optimizers import Pass
from tests.limits import hostile
from tests.limits.hostile import F32, const, function, graph, node

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def restored_limits():
    before, frames = limits.current(), sys.getrecursionlimit()
    planning = limits.planning()
    yield
    limits.configure_planning(**planning._asdict())
    limits.configure(**before._asdict())
    sys.setrecursionlimit(frames)


def past(name):
    return pytest.raises(errors.ResourceExhaustedError, match=f"past the {name} limit")


def run(loaded, **options):
    return rt.Session(loaded, **options).run("y:0", {"x:0": [1.0]}).tolist()


def python(*arguments, **settings):
    environment = os.environ | settings | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "2"}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_every_way_in_refuses_every_hostile_file_under_a_memory_cap(tmp_path):
    done = python("-m", "tests.limits.hostile", tmp_path)
    assert done.returncode == 0, done.stderr
    outcomes = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(outcomes) > 200
    if [*map(int, metadata.version("protobuf").split(".")[:2])] < [7, 35]:  # it gives no reason
        for outcome in outcomes:
            if outcome["name"].startswith("deep attribute"):
                outcome["due"] = "DataLossError"
    assert [outcome for outcome in outcomes if outcome["raised"] != outcome["due"]] == []


def test_configure_changes_only_what_is_given():
    before = limits.current()
    assert limits.configure(nodes=np.int64(7)) == before
    assert limits.current() == before._replace(nodes=7)


@pytest.mark.parametrize("value", [0, -1, 1.5, True, "9", 1001])
def test_a_bad_limit_changes_nothing(value):
    before = limits.current()
    with pytest.raises(errors.InvalidArgumentError, match="nesting is"):
        limits.configure(nodes=7, nesting=value)
    assert limits.current() == before


def test_the_environment_sets_the_limits():
    code = "import graphrt; print(*graphrt.limits.current(), *graphrt.limits.planning())"
    settings = {"TENSOR_BYTES": "1000", "NODES": "20", "NESTING": "300"}
    settings |= {"GROWTH": "4", "ADDED_NODES": "5", "FOLDED_BYTES": "6"}
    done = python("-c", code, **{f"GRAPHRT_MAX_{key}": text for key, text in settings.items()})
    assert done.stdout.split() == list(settings.values())
    assert "GRAPHRT_MAX_NODES is 'many'" in python("-c", code, GRAPHRT_MAX_NODES="many").stderr


@pytest.mark.parametrize("dtype", [rt.float32, rt.complex64, rt.string])
def test_a_planned_run_follows_the_tensor_limit_to_the_byte(dtype):
    value = np.full((), b"a" if dtype is rt.string else 1, dtype.numpy)
    with rt.Graph() as built:
        size = rt.placeholder(rt.int32, [1])
        last = ops.Fill(size, value)[-1]
    fill = rt.Session(built, optimize=False).make_callable(last, [size])
    assert fill([5000]) == value
    limits.configure(tensor_bytes=1000 * value.itemsize)
    assert fill([1000]) == value
    with past("tensor_bytes"):
        fill([1001])
    with past("tensor_bytes"):
        ops.Fill([1001], value).numpy()


def test_a_checkpoint_lists_a_tensor_that_it_will_not_read(tmp_path):
    with rt.Graph() as built:
        variable = rt.Variable(np.ones(100, np.float32), name="v")
    session = rt.Session(built)
    session.run(variable.initializer)
    reader = rt.CheckpointReader(session.save(tmp_path / "model"))
    limits.configure(tensor_bytes=399)
    assert reader.get_variable_to_shape_map() == {"v": [100]}
    with past("tensor_bytes"):
        reader.get_tensor("v")


def test_shapes_that_no_array_can_have():
    with pytest.raises(errors.UnimplementedError, match="70 axes"):
        ops.Fill([1] * 70, 1j)
    with past("tensor_bytes"):
        ops.Fill(np.array([0, 2**40, 2**40]), 1j)


def test_an_empty_tensor_with_long_axes_is_never_looped_over():
    hollow = ops.Fill(np.array([0, 2**40]), 1j)
    assert ops.Cumsum(hollow, 1).shape == (0, 2**40)
    assert ops.Size(hollow).numpy() == 0
    with past("tensor_bytes"):
        ops.Where(hollow).numpy()


@pytest.mark.parametrize("form", [bytes, hostile.as_text])
def test_a_node_counts_once_for_each_output(load, form):
    data = form(graph(node("y", "Unpack", "x", T=F32, num=20)))
    limits.configure(nodes=21)
    assert len(load(data).operation("y").outputs) == 20
    limits.configure(nodes=20)
    with past("nodes"):
        load(data)


def test_reading_a_whole_list_counts_each_of_its_tensors(load):
    readers = [node(f"n{i}", "NoOp", "parts:output") for i in range(10)]
    body = function("f", "a", node("parts", "Unpack", "a", T=F32, num=100), *readers)
    limits.configure(nodes=1000)
    with past("nodes"):
        load(graph(functions=[body]))


def test_text_is_measured_without_its_strings_and_comments():
    text = b"""node { a: "node { \\" {" b: '{' } # node {{{
        node: < c { d {} } > anode {} node: [{ e: [1] }, {}] f { node_def {} }"""
    assert scanning.measure_text(text) == (3, 5)
    limits.configure(nesting=2)
    with past("nesting"):
        size_check.check_text(text)


@pytest.mark.parametrize("holder", [hostile.call, hostile.branch, hostile.loop])
def test_functions_nest_exactly_as_deep_as_the_limit(load, holder):
    assert run(load(hostile.nested(holder, 100))) == [2]
    deep = hostile.nested(holder, 250)
    limits.configure(nesting=249)
    with past("nesting"):
        load(deep)
    limits.configure(nesting=250)
    assert run(load(deep), optimize=False) == [2]


def test_frames_and_attributes_nest_exactly_as_deep_as_the_limit(load):
    limits.configure(nesting=5)
    assert run(load(hostile.frames(5))) == [1]
    assert "_f" in load(hostile.nested_attribute(5)).operation("y").attrs
    for data in (hostile.frames(6), hostile.nested_attribute(6)):
        with past("nesting"):
            run(load(data))


def test_a_built_graph_is_held_to_the_limits_too():
    def wrapped(inner):
        with rt.Graph() as built:
            built.add_function(inner)
            x = rt.placeholder(rt.float32, name="x")
            return rt.GraphToFunction(built, f"{inner.name}f", [x], [call(inner.name, x)])

    with rt.Graph() as built:
        x = rt.placeholder(rt.float32, name="x")
        y = ops.Neg(x, name="y")
    limits.configure(nesting=2)
    third = wrapped(wrapped(rt.GraphToFunction(built, "f", [x], [y])))
    with past("nesting"):
        wrapped(third)
    limits.configure(nodes=1)
    with past("nodes"):
        run(built)


def test_a_repeated_string_counts_at_its_full_length(load):
    data = graph(const("y", b"a" * 1000, rt.string, [1000]))
    assert len(data) < 2000
    limits.configure(tensor_bytes=1_000_000)
    assert rt.Session(load(data)).run("y:0").tolist() == [b"a" * 1000] * 1000
    limits.configure(tensor_bytes=900_000)
    with past("tensor_bytes"):
        load(data)


@pytest.mark.parametrize("callees", ["f", "gf"])
def test_recursion_by_name_is_not_taken_for_an_unknown_op(load, callees):
    functions = [
        function(name, "n:r:0", node("n", callee, "a"))
        for name, callee in zip("fg", callees, strict=False)
    ]
    with past("nesting"):
        run(load(graph(node("y", "f", "x"), functions=functions)))


@pytest.mark.parametrize(
    "make",
    [
        lambda: ops.Pow(np.full([2**13, 1], 1j), np.full(2**12, 1j)),
        lambda: ops.AsString(np.zeros(2**14, np.int32), width=2**15),
    ],
)
def test_a_result_larger_than_the_address_space_is_not_begun(monkeypatch, make):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (2**28, 2**28))
    with pytest.raises(errors.ResourceExhaustedError, match="RLIMIT_AS is 268,435,456"):
        make()


def test_a_short_stack_is_reported(load):
    loaded = load(hostile.nested(hostile.call, 100))
    run(load(hostile.nested(hostile.call, 2)), optimize=False)
    sys.setrecursionlimit(200)
    with pytest.raises(errors.ResourceExhaustedError, match="setrecursionlimit"):
        run(loaded, optimize=False)


def test_memory_that_runs_out_in_a_pass_is_no_fault_of_the_pass(load):
    class Hungry(Pass):
        def run(self, item):
            raise MemoryError

    with pytest.raises(errors.ResourceExhaustedError, match="not enough memory"):
        rt.optimize(load(graph()), "x", passes=[Hungry()])


def test_nested_loops_do_not_double_the_inference_at_each_level(load):
    def paired(name, results, *nodes, dtype=F32):
        made = function(name, results[0], *nodes, dtype=dtype)
        made.signature.input_arg.add(name="k", type=F32.number)
        for result in results[1:]:
            made.signature.output_arg.add(name="s", type=F32.number)
            made.ret.add(key="s", value=result)
        return made

    def loop(name, *inputs, body):
        attrs = {"T": [F32, F32], "cond": FuncRef("never"), "body": FuncRef(body)}
        return node(name, "StatelessWhile", *inputs, **attrs)

    # Each loop changes a shape, and is handed a new argument on each visit.
    levels = [
        paired(
            f"f{level}",
            ["n:output:0", "k"],
            const("v", [1, 2]),
            const("axis", 0, rt.int32),
            node("wide", "ExpandDims", "k", "axis:output:0", T=F32),
            node("more", "AddV2", "wide:output:0", "a", T=F32),
            loop("n", "v:output:0", "more:z:0", body=f"f{level + 1}"),
        )
        for level in range(40)
    ]
    levels.append(paired("f40", ["v:output:0", "k"], const("v", [1, 2, 3])))
    levels.append(paired("never", ["no:output:0"], const("no", False, rt.bool), dtype=rt.bool))
    loaded = load(graph(loop("y", "x", "x", body="f0"), functions=levels))
    assert loaded.tensor("y:1").shape == (1,)


def test_an_empty_intermediate_with_overflowing_sizes_is_refused():
    with pytest.raises(rt.errors.ResourceExhaustedError, match=r"SpaceToDepth.*63 bits"):
        rt.ops.SpaceToDepth(np.zeros((0, 0, 0, 0), np.float32), 1 << 40)
