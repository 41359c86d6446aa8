"""The sound models and checkpoints that are damaged."""

from __future__ import annotations

import functools
import os
import random
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import graphrt as rt
from graphrt import ops
from graphrt.formats.graphdef.saving import serialize_graph
from graphrt.ir.dispatch import call
from tools.fuzz import ROOT

_DATA = [ROOT / "tests" / "data" / name for name in ("tensorflow", "objects")]
_LARGEST = 100_000  # bytes


class Original(NamedTuple):
    kind: str  # "Graph", "MetaGraph" or "SavedModel"
    name: str  # of its file
    data: bytes
    folder: Path | None = None  # of the files that go with it


def choose_model(rng: random.Random) -> Original:
    if (given := _models_in(os.environ.get("GRAPHRT_FUZZ_MODELS"))) and rng.random() < 0.8:
        return _read(rng.choice(given))
    if rng.random() < 0.2:
        return _read(rng.choice(_models_in(str(rng.choice(_DATA)))))
    return rng.choice(_built())


def choose_checkpoint(rng: random.Random) -> Path:
    return rng.choice(sorted(rng.choice(_DATA).rglob("*.index")))


@functools.cache
def _models_in(folder: str | None) -> list[Path]:
    paths = sorted(Path(folder).rglob("*")) if folder else []
    return [p for p in paths if p.suffix in (".pb", ".meta") and p.stat().st_size < _LARGEST]


def _read(path: Path) -> Original:
    if path.suffix == ".meta":
        return Original("MetaGraph", path.name, path.read_bytes(), path.parent)
    if path.name == "saved_model.pb":
        return Original("SavedModel", path.name, path.read_bytes(), path.parent)
    return Original("Graph", path.name, path.read_bytes())


@functools.cache
def _built() -> list[Original]:
    originals = []
    for build in (_network, _shapes, _loops, _calls, _wired, _state, _lists, _strings):
        with rt.Graph() as graph:
            build(graph, rt.placeholder(rt.float32, [2, 4], name="x"))
        originals.append(Original("Graph", "graph.pb", b"".join(serialize_graph(graph))))
    return originals


def _weights(*shape: int) -> Any:
    return np.linspace(-1, 1, np.prod(shape), dtype=np.float32).reshape(shape)


def _network(graph: rt.Graph, x: Any) -> None:
    image = ops.Conv2D(ops.Reshape(x, [1, 2, 4, 1]), _weights(2, 2, 1, 3), [1, 1, 1, 1], "SAME")
    image = ops.Relu(ops.BiasAdd(image * _weights(3), _weights(3)))
    pooled = ops.MaxPool(image, [1, 2, 2, 1], [1, 2, 2, 1], "VALID")
    ops.Softmax(ops.MatMul(ops.Reshape(pooled, [-1, 6]), _weights(6, 3)))


def _shapes(graph: rt.Graph, x: Any) -> None:
    first, second = ops.Split(1, ops.Tile(x, [2, 1]), 2)
    joined = ops.ConcatV2([ops.Transpose(first + second, [1, 0]), ops.Fill([1, 4], 2.0)], 0)
    rows = ops.GatherV2(ops.Pad(joined, [[1, 0], [0, 1]]), ops.Range(0, ops.Shape(x)[0], 1), 0)
    ops.Sum(ops.Cast(rows[:, ::-1], DstT=rt.float16), [0])


def _loops(graph: rt.Graph, x: Any) -> None:
    def body(count: Any, value: Any) -> list[Any]:
        return [count + 1, rt.cond(count > 1, lambda: value * x, lambda: ops.Tanh(value))]

    rt.while_loop(lambda count, _: count < 3, body, [0, x])


def _calls(graph: rt.Graph, x: Any) -> None:
    @rt.custom_gradient
    def doubled(value: Any) -> Any:
        return value * 2.0, lambda grad: grad * value

    with rt.Graph() as inner:
        a = rt.placeholder(rt.float32, name="a")
        square = rt.GraphToFunction(inner, "square", [a], [a * a])
    with rt.Graph() as outer:
        outer.add_function(square)
        a = rt.placeholder(rt.float32, name="a")
        halves = ops.Unpack(call("square", a), num=2)
        graph.add_function(rt.GraphToFunction(outer, "halves", [a], halves))
    ops.AddN(ops.PartitionedCall([doubled(x)], Tout=[rt.float32] * 2, f="halves"))


def _wired(graph: rt.Graph, x: Any) -> None:
    """A loop and a branch as TensorFlow 1 wrote them."""
    entered, bound = ops.Enter(x, "loop"), ops.Enter(100.0, "loop", is_constant=True)
    merge = ops.Merge([entered, entered]).output
    done, going = ops.Switch(merge, ops.LoopCond(ops.Sum(merge, [0, 1]) < bound))
    merge.op.set_input(1, ops.NextIteration(ops.Abs(going) + bound))
    graph.forget_shapes()
    low, high = ops.Switch(ops.Exit(done), ops.Max(x, [0, 1]) > 0.0)
    ops.Identity(ops.Merge([-low, high * high]).output)


def _state(graph: rt.Graph, x: Any) -> None:
    total = rt.Variable(_weights(2, 4))
    with rt.control_dependencies([total.assign(x)]):
        ops.Identity(total + ops.RandomUniform([2, 4], rt.float32, seed=1))


def _lists(graph: rt.Graph, x: Any) -> None:
    items = ops.TensorListSetItem(ops.TensorListReserve([2, 4], 3, rt.float32), 1, x)
    ops.TensorListStack(ops.TensorListPushBack(items, x), [2, 4], rt.float32)


def _strings(graph: rt.Graph, x: Any) -> None:
    words = ops.StringJoin([ops.AsString(x), rt.constant([[b"a"] * 4, [b"\xff"] * 4])], " ")
    ops.StringToHashBucketFast(words, 7)
