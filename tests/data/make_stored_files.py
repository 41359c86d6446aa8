"""Writes one of everything that graphrt stores into a new folder; see README.md."""

import sys
from pathlib import Path

import numpy as np

import graphrt as rt
from graphrt import ops
from graphrt.ir import dtypes


def tensors():
    values = {}
    for dtype in dtypes.INTEGER:
        room = np.iinfo(dtype.numpy)
        values[dtype.name] = np.array([room.min, 1, room.max], dtype.numpy)
    for dtype in dtypes.FLOAT:
        values[dtype.name] = np.array([-0.0, 1.5, -np.inf, np.nan], dtype.numpy)
    for dtype in dtypes.COMPLEX:
        values[dtype.name] = np.array([1 + 2j, -0.5], dtype.numpy)
    values["bool"] = np.array([True, False, True])
    values["string"] = np.array([b"", "é\n".encode(), b"\xff\0" * 100], object)
    scalars = {f"{name}_scalar": value[1:2].reshape(()) for name, value in values.items()}
    return values | scalars | {"empty": np.zeros((0, 3), np.float32)}


def build():
    with rt.Graph() as inner:
        v = rt.placeholder(rt.float32, [2], name="v")
        cube = rt.GraphToFunction(inner, "cube", [v], [v * v * v])
    with rt.Graph() as graph:
        graph.add_function(cube)
        for name, value in tensors().items():
            rt.constant(value, name=f"constants/{name}")
        rt.constant((np.arange(17_000) % 26 + 97).astype(np.uint8).reshape(170, 100), name="large")
        graph.add_constant(np.broadcast_to(np.float32(2.5), (300, 400)), "one_value")

        variables = {
            name: rt.Variable(np.full_like(value, b"" if value.dtype == object else 0), name=name)
            for name, value in tensors().items()
            if name in ("int64_scalar", "bfloat16", "string", "empty")
        }
        weight = variables["weight"] = rt.Variable([0.0, 0.0], name="weight")
        for name, variable in variables.items():
            ops.Identity(variable.read_value(), name=f"read/{name}")
        table = ops.MutableHashTableV2(key_dtype=rt.string, value_dtype=rt.int32, name="table")
        ops.LookupTableFindV2(table, ["ant", "bee"], -1, name="found")

        x = rt.placeholder(rt.float32, [2], name="x")
        trips = rt.placeholder(rt.int32, [], name="trips")
        _, grown = rt.while_loop(lambda i, _: i < trips, lambda i, v: [i + 1, v * weight], [0, x])
        chosen = rt.cond(trips > 2, lambda: grown + 1.0, lambda: -grown)
        call = rt.NewOperation(graph, "cube", "call")
        rt.AddInput(call, chosen)
        y = ops.Identity(rt.FinishOperation(call).outputs[0], name="y")
        ops.Identity(rt.gradients([y], [x])[0], name="dy_dx")
    return graph, variables, table


def write(folder):
    folder.mkdir(parents=True)  # an existing one is never written again
    graph, variables, table = build()
    rt.save_graph(graph, folder / "graph.pb")
    rt.save_graph(graph, folder / "graph.pbtxt")

    session, values = rt.Session(graph), tensors() | {"weight": [2.0, -1.0]}
    with graph:
        session.run([variable.assign(values[name]) for name, variable in variables.items()])
        session.run(ops.LookupTableInsertV2(table, ["bee"], [7]))
    session.save(folder / "session")
    rt.save_graph(rt.freeze(session, ["y:0"]), folder / "frozen.pb")

    nested = {name: rt.Variable(value) for name, value in tensors().items()}
    nested["layers"] = [{"bias": rt.Variable([0.25])}]
    rt.eager.save_variables(folder / "eager", nested)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
