"""Small files that ask for too much. Run as a module, it tries every way in under a memory cap."""

import contextlib
import itertools
import json
import resource
import shutil
import sys
import time
from pathlib import Path

import numpy as np

import graphrt as rt
from graphrt import ops
from graphrt.formats.checkpoint import table
from graphrt.formats.checkpoint.layout import BUNDLE
from graphrt.formats.graphdef.attributes import encode_attrs
from graphrt.formats.graphdef.messages import BINARY, TEXT
from graphrt.formats.protobuf.wire import delimited
from graphrt.fs.files import OpenFile
from graphrt.ir.attrs import FuncRef
from tools.fuzz.readers.uses import command

F32, I32, I64 = rt.float32, rt.int32, rt.int64
TERA = [2**19, 2**19]  # of float32
MODULE = Path(__file__).parents[1] / "data" / "tensorflow" / "module"


def node(name, op, *inputs, **attrs):
    return BINARY.Node(name=name, op=op, input=inputs, attr=encode_attrs(attrs))


def const(name, value, dtype=F32, shape=None):
    value = np.array(value, dtype.numpy)
    value = value if shape is None else np.broadcast_to(value, shape)
    return node(name, "Const", dtype=dtype, value=value)


def function(name, result, *nodes, dtype=F32):
    signature = BINARY.Op(name=name)
    signature.input_arg.add(name="a", type=F32.number)
    signature.output_arg.add(name="r", type=dtype.number)
    return BINARY.Function(signature=signature, node_def=nodes, ret=[{"key": "r", "value": result}])


def graph(*nodes, functions=()):
    """It has an input "x", and `nodes` give an output "y"."""
    x = node("x", "Placeholder", dtype=F32, shape=rt.Shape([1]))
    return BINARY.Graph(node=[x, *nodes], library={"function": functions}).SerializeToString()


def call(name, source, callee):
    return node(name, "PartitionedCall", source, Tin=[F32], Tout=[F32], f=FuncRef(callee))


def loop(name, source, body):
    return node(name, "StatelessWhile", source, T=[F32], cond=FuncRef("small"), body=FuncRef(body))


def branch(name, source, callee):
    arms = {"then_branch": FuncRef(callee), "else_branch": FuncRef("leaf")}
    return node(name, "StatelessIf", source, source, Tcond=F32, Tin=[F32], Tout=[F32], **arms)


HELPERS = [
    function("leaf", "n:z:0", node("n", "AddV2", "a", "a", T=F32)),
    function(
        "small",
        "all:output:0",
        const("two", 2),
        const("axis", 0, I32),
        node("less", "Less", "a", "two:output:0", T=F32),
        node("all", "All", "less:z:0", "axis:output:0"),
        dtype=rt.bool,
    ),
]


def nested(holder, depth, last="leaf"):
    """Functions that each hold the next. With "leaf" last they are `depth` deep, and double x."""
    names = [*(f"f{level}" for level in range(depth - 1)), last]
    chain = [
        function(name, "n:output:0", holder("n", "a", inner))
        for name, inner in itertools.pairwise(names)
    ]
    return graph(holder("y", "x", names[0]), functions=chain + HELPERS)


def frames(depth):
    """TF1 loop frames, one inside another, that pass x through."""
    nodes, last = [], "x"
    for kind in ("Enter", "Exit"):
        for level in range(depth):
            attrs = {"frame_name": f"f{level}"} if kind == "Enter" else {}
            nodes.append(node(f"{kind}{level}", kind, last, T=F32, **attrs))
            last = nodes[-1].name
    return graph(*nodes, node("y", "Identity", last, T=F32))


def doubling(depth):
    """Each function calls the next twice, with shapes that no earlier call had."""
    names = [*(f"f{level}" for level in range(depth)), "leaf"]
    chain = [
        function(
            name,
            "second:output:0",
            const("axis", 0, I32),
            call("first", "a", inner),
            node("more", "ConcatV2", "first:output:0", "a", "axis:output:0", N=2, T=F32),
            call("second", "more:output:0", inner),
        )
        for name, inner in itertools.pairwise(names)
    ]
    return graph(call("y", "x", "f0"), functions=chain + HELPERS)


def nested_attribute(depth):
    (entry,) = encode_attrs({"_f": 1})
    for _ in range(depth - 1):
        entry = delimited(1, b"_f") + delimited(2, delimited(10, delimited(2, entry)))
    return graph(BINARY.Node(name="y", op="NoOp", attr=[entry]))


def plus_x(*nodes):
    """The last of `nodes` is named "big"."""
    return graph(*nodes, node("y", "AddV2", "big", "x", T=F32))


def as_text(data):
    return str(TEXT.Graph.FromString(data)).encode()


def as_saved_model(data):
    meta = BINARY.MetaGraph(graph_def=data)
    signature = meta.signature_def["serving_default"]
    for info, name in (signature.inputs["x"], "x:0"), (signature.outputs["y"], "y:0"):
        info.name, info.dtype = name, F32.number
    return BINARY.SavedModel(saved_model_schema_version=1, meta_graphs=[meta]).SerializeToString()


def graphs():
    """By name: the error that each must give, and the file."""
    too_much, dims, one = "ResourceExhaustedError", const("dims", TERA, I32), const("one", 1)
    padded = BINARY.Attr(key="value")
    padded.value.tensor.MergeFrom(
        BINARY.Attr.FromString(const("", 1, F32, TERA).attr[1]).value.tensor
    )
    padded.value.tensor.float_val.append(2)
    two_values = node("big", "Const", dtype=F32)
    two_values.attr.append(padded.SerializeToString())
    split = [node(f"s{i}", "Split", "axis", "x", T=F32, num_split=2**20) for i in range(100)]
    unknown = [node(f"u{i}", "Unheard") for i in range(100)]
    far_reader = node("y", "AddN", *(f"u{i}:1000000" for i in range(100)), N=100, T=F32)
    hook = {"_gradient_function": FuncRef("again"), "_result_count": 1}
    again = function("again", "n:output:0", node("n", "IdentityN", "a", T=[F32], **hook))
    list_types = {"element_dtype": F32, "shape_type": I32}
    sizes = {
        "constant": plus_x(const("big", 1, F32, TERA)),
        "constant of two values": plus_x(two_values),
        "constant as text": as_text(plus_x(const("big", 1, F32, TERA))),
        "constant past the memory cap": plus_x(const("big", 1, F32, [2**31])),
        "Fill": plus_x(dims, one, node("big", "Fill", "dims", "one", T=F32)),
        "Fill past the memory cap": plus_x(
            const("dims", [2**15, 2**16], I32), one, node("big", "Fill", "dims", "one", T=F32)
        ),
        "Tile": plus_x(dims, const("one", [[1]]), node("big", "Tile", "one", "dims", T=F32)),
        "BroadcastTo": plus_x(dims, node("big", "BroadcastTo", "x", "dims", T=F32)),
        "Range": plus_x(
            one, const("end", 2**38), node("big", "Range", "one", "end", "one", Tidx=F32)
        ),
        "RandomUniform": plus_x(dims, node("big", "RandomUniform", "dims", T=I32, dtype=F32)),
        "list": plus_x(
            const("shape", [1], I32),
            const("count", 2**31 - 1, I32),
            node("list", "TensorListReserve", "shape", "count", **list_types),
            node("big", "TensorListStack", "list", "shape", element_dtype=F32),
        ),
        "many outputs": graph(const("axis", 0, I32), *split, node("y", "Neg", "s0", T=F32)),
        "many outputs of unknown ops": graph(*unknown, far_reader),
        "many nodes": graph() + delimited(1, node("y", "NoOp").SerializeToString()) * 5_000_001,
        "many nodes as text": b"node{}" * 5_000_001,
        "doubling calls": doubling(40),
        "deep calls": nested(call, 101),
        "deep loops": nested(loop, 101),
        "deep frames": frames(101),
        "deep braces": b"node { " + b"attr { value { func { " * 100_000,
        "deep attribute": nested_attribute(1000),
    }
    endless = {
        "recursion": nested(call, 2, "f0"),
        "mutual recursion": nested(call, 150, "f0"),
        "recursion through loops": nested(loop, 3, "f0"),
        "recursion through branches": nested(branch, 3, "f0"),
        "recursion through a gradient": graph(
            node("y", "IdentityN", "x", "x", T=[F32, F32], **hook), functions=[again]
        ),
    }
    circle = [node("y", "AddV2", "x", "z", T=F32), node("z", "Neg", "y", T=F32)]
    inner_circle = function("f", "n:y:0", node("n", "Neg", "a", "^n", T=F32))
    cycles = {
        "cycle": graph(*circle),
        "cycle in a function": graph(call("y", "x", "f"), functions=[inner_circle]),
    }
    kinds = {too_much: sizes | endless, "InvalidArgumentError": cycles}
    return {name: (error, data) for error, files in kinds.items() for name, data in files.items()}


def write_terabyte_checkpoint(folder, *, sliced):
    """A copy of a SavedModel in which each float variable claims to hold a terabyte."""
    shutil.copytree(MODULE, folder)
    index = folder / "variables" / "variables.index"
    entries = table.read_table(OpenFile(index))
    for key, serialized in entries.items():
        if key and (entry := BUNDLE.Entry.FromString(serialized)).dtype == F32.number:
            shape = {"dim": [{"size": size} for size in TERA]}
            slices = [{"extent": [{}, {}]}] * sliced
            entry = BUNDLE.Entry(dtype=F32.number, shape=shape, size=2**40, slices=slices)
            entries[key] = entry.SerializeToString()
    index.write_bytes(table.encode_table(entries))


def _run(graph, **options):
    rt.Session(graph, **options).run("y:0", {"x:0": [1.0]})


def _differentiate(path):
    graph = rt.load_graph(path)
    # Hand-wired frames have no gradient, and the sizes of the others' seeds do not fit in an int32.
    none = rt.errors.NotFoundError, rt.errors.UnimplementedError
    with contextlib.suppress(*none, rt.errors.InvalidArgumentError):
        rt.gradients(graph.tensor("y:0"), graph.tensor("x:0"))
    _run(graph)


def _save_again(path):
    rt.save_graph(rt.load_graph(path), path.with_name("again.pb"))
    _run(rt.load_graph(path.with_name("again.pb")))


def _dump_and_run(path):
    command("dump", path, "--format", "json")
    command("run", path, "--random", "--fetch", "y")


def _read_all(path):
    reader = rt.CheckpointReader(path)
    return [reader.get_tensor(key) for key in reader.get_variable_to_shape_map()]


# Each ends in a run, since a step before that may have no need to refuse.
WAYS_IN = {
    "run": lambda path: _run(rt.load_graph(path)),
    "run as written": lambda path: _run(rt.load_graph(path), optimize=False),
    "optimize": lambda path: _run(rt.optimize(rt.load_graph(path), "y:0", "x:0")),
    "freeze": lambda path: _run(rt.freeze(rt.Session(rt.load_graph(path)), "y:0", ["x:0"])),
    "gradients": _differentiate,
    "save": _save_again,
    "commands": _dump_and_run,
}


def _trials(folder):
    """A name, the error that is due, and what to call."""
    path, model = folder / "graph.pb", folder / "saved_model.pb"
    for name, (error, data) in graphs().items():
        path.write_bytes(data)
        can_fail_to_run = name != "recursion through a gradient"  # which no run calls
        for way, attempt in WAYS_IN.items() if len(data) < 2**20 else [("load", rt.load_graph)]:
            is_expanded = "recursion" in name and way in ("optimize", "freeze")
            due = "UnimplementedError" if is_expanded else error
            if is_expanded or can_fail_to_run:
                yield f"{name}: {way}", due, attempt, path
        if can_fail_to_run and not data.startswith(b"node"):
            model.write_bytes(as_saved_model(data))
            yield f"{name}: SavedModel", error, _serve, folder
    for sliced, error in enumerate(("DataLossError", "ResourceExhaustedError")):
        write_terabyte_checkpoint(path := folder / f"checkpoint{sliced}", sliced=sliced)
        for attempt in (_read_all, rt.load_saved_model, _dump_and_run_model):
            yield f"{path.name}: {attempt.__name__}", error, attempt, path
    for dims in (TERA, [2**15, 2**16]):
        for attempt in (_fill, _make_constant):
            yield f"eager {dims}: {attempt.__name__}", "ResourceExhaustedError", attempt, dims


def _fill(dims):
    ops.Fill(dims, 1.0)


def _make_constant(dims):
    rt.constant(1.0, shape=dims)


def _serve(folder):
    rt.load_saved_model(folder).signatures["serving_default"](x=[1.0])


def _dump_and_run_model(path):
    command("dump", path)
    command("run", path, "--random")


def main(folder):
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    for name, due, attempt, argument in _trials(Path(folder)):
        start, raised = time.perf_counter(), None
        try:
            attempt(argument)
        except Exception as fault:
            raised = fault
        outcome = {"name": name, "due": due, "raised": type(raised).__name__}
        outcome |= {"message": str(raised)[:200], "seconds": time.perf_counter() - start}
        print(json.dumps(outcome), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
