"""Damages a compiled model, or edits it and puts its checksums right, and calls it."""

from __future__ import annotations

import contextlib
import copy
import functools
import io
import json
import random
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import graphrt as rt
from graphrt import _kernels, ops
from graphrt.formats.compiled import container
from graphrt.formats.compiled.container import CompiledFile, Writer, to_json
from graphrt.formats.graphdef.messages import TEXT
from graphrt.formats.saved_model.meta_graphs import SignatureDef, TensorInfo
from graphrt.runtime.compiling import write_compiled
from tools.fuzz.readers import uses
from tools.fuzz.readers.damage import EDGES, damage_bytes
from tools.fuzz.readers.messages import damage_message

_TIMEOUT = 0.2  # seconds
_ODD_VALUES = (None, True, False, 0.5, float("nan"), "", [], {}, ["tuple"], ["set"], ["shape", []])


def try_damaged(folder: Path, rng: random.Random) -> None:
    path, (data, shape) = folder / "model.grt", _compiled(rng.choice(list(MODELS)))
    way = rng.random()
    path.write_bytes(damage_bytes(data, rng) if way < 0.1 else data)
    if way >= 0.1:
        rewrite(path, lambda index, sections: _edit(index, sections, rng))
    as_large = mock.patch.object(container, "_MOST_HELD_BYTES", rng.choice((0, 1 << 20)))
    with uses.may_refuse(), as_large, mock.patch.object(_kernels, "Callable", _with_timeout):
        if rng.random() < 0.05:
            uses.command("dump", path)
        model = rt.load_compiled(path, threads=rng.choice((1, 2)), timeout=_TIMEOUT)
        for signature in model.signatures.values():
            for rows in (shape[0], 1):
                signature(x=_weights(rows, *shape[1:]))


def _with_timeout(*arguments: Any, make: Any = _kernels.Callable) -> Callable[..., Any]:
    """An edit may make a loop endless."""
    return functools.partial(make(*arguments), timeout=_TIMEOUT)


def rewrite(path: Path, edit: Callable[[dict[str, Any], list[bytes]], None]) -> None:
    """Have `edit` change the index and the sections, and write them with new checksums."""
    file = CompiledFile(path)
    sections = [file.section(number).tobytes() for number in range(len(file.index["sections"]))]
    edit(file.index, sections)
    writer = Writer(written := io.BytesIO())
    for section in sections:
        writer.add(section)
    writer.finish(file.index)
    path.write_bytes(written.getvalue())


def _edit(index: dict[str, Any], sections: list[bytes], rng: random.Random) -> None:
    way, plans = rng.random(), index["plans"]
    if way < 0.1:
        del index["sections"]
        _damage_json(index, rng)
    elif way < 0.2:
        message = TEXT.Graph.FromString(sections[index["graph"]])
        damage_message(message, rng)
        sections[index["graph"]], plans["build"] = message.SerializeToString(), ""
    else:
        pair = rng.choice([*plans["signatures"].values()] * 4 + [plans["initializer"] or [0, 0]])
        number = pair[rng.random() < 0.1]
        if sections[number].startswith(b'{"'):
            plan = json.loads(sections[number])
            for _ in range(rng.choice((1, 1, 1, 2, 3))):
                is_whole = "instructions" not in plan or rng.random() < 0.6
                (_damage_json if is_whole else _damage_instructions)(plan, rng)
            sections[number] = to_json(plan)


def _damage_instructions(plan: Any, rng: random.Random) -> None:
    """In ways that keep the dtypes, so that only the flow of values is wrong."""
    with contextlib.suppress(LookupError, TypeError, ValueError):  # after other damage
        steps, types, way = plan["instructions"], plan["types"], rng.random()
        step = rng.choice(steps)
        if way < 0.2:
            steps.remove(step)
        elif way < 0.4:
            steps.insert(rng.randrange(len(steps)), copy.deepcopy(step))
        elif way < 0.5:
            jump = ["Jump", [], [], rng.randrange(len(steps)), None, None, []]
            steps.insert(rng.randrange(len(steps)), jump)
        else:
            slots = step[rng.choice((1, 1, 2))]
            wanted = types[slots[at := rng.randrange(len(slots))]]
            slots[at] = rng.choice([slot for slot, dtype in enumerate(types) if dtype == wanted])


def _places(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, list | dict):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


def _damage_json(data: Any, rng: random.Random) -> None:
    """Mostly in ways that keep its form, so as to get past the first checks."""
    places = list(_places(data))
    numbers = [place for place in places if type(place[0][place[1]]) in (int, bool, type(None))]
    owner, key = rng.choice(numbers if numbers and rng.random() < 0.6 else places)
    old, way = owner[key], rng.random()
    alike = [o[k] for o, k in places if type(o[k]) is type(old) and _tag(o[k]) == _tag(old)]
    if way < 0.05:
        del owner[key]
    elif way < 0.1:
        owner[key] = copy.deepcopy(rng.choice(_ODD_VALUES))
    elif way < 0.15 and isinstance(owner, list):
        owner.insert(key, copy.deepcopy(old))
    elif type(old) is bool:
        owner[key] = not old
    elif old is None or (type(old) is int and way < 0.8):
        owner[key] = rng.choice(EDGES) if way < 0.35 else (old or 0) + rng.choice((-2, -1, 1, 2))
    else:
        owner[key] = copy.deepcopy(rng.choice(alike))


def _tag(value: Any) -> Any:
    return value[0] if isinstance(value, list) and value and isinstance(value[0], str) else None


@functools.cache
def _compiled(name: str) -> tuple[bytes, tuple[int, ...]]:
    with tempfile.TemporaryFile() as file:
        write_compiled(file, *build(name))
        file.seek(0)
        return file.read(), MODELS[name][1]


def build(name: str) -> tuple[rt.Session, dict[str, SignatureDef]]:
    """A model from "x", of any batch, to "y"."""
    function, shape = MODELS[name]
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None, *shape[1:]], name="x")
        y = ops.Identity(function(x), name="y")
    session = rt.Session(graph, threads=1)
    if "fill" in graph:
        session.run("fill")
    ports = ({key: TensorInfo(t, t.shape)} for key, t in (("x", x), ("y", y)))
    return session, {"serving_default": SignatureDef(*ports, {}, "")}


def _weights(*shape: int) -> Any:
    return np.sin(np.arange(np.prod(shape), dtype=np.float32)).reshape(shape)


def _dense(x: Any) -> Any:
    hidden = ops.Tanh(ops.BiasAdd(ops.MatMul(x, _weights(24, 24)), _weights(24))) + x
    return ops.Softmax(ops.MatMul(hidden, hidden, transpose_b=True))


def _formulas(x: Any) -> Any:
    shifted = ops.Pad(x, [[0, 0], [1, 1], [0, 0]])[:, 2:] - x[:, ::-1] * _weights(6)
    chosen = ops.SelectV2(shifted > 0.5, ops.Exp(shifted), ops.BiasAdd(x, _weights(6)))
    narrow = ops.Cast(ops.Cast(chosen, DstT=rt.float16), DstT=rt.float32)
    best = ops.Cast(ops.ArgMax(x, 1) % 3, DstT=rt.float32)
    return ops.Sum(narrow * narrow, [1]) + best + ops.Max(x, [0, 1, 2])


def _images(x: Any) -> Any:
    once = [1, 1, 1, 1]
    wide = ops.Relu6(ops.Conv2D(x, _weights(3, 3, 3, 64), once, "SAME") + _weights(64))
    wide = ops.Relu(ops.DepthwiseConv2dNative(wide, _weights(3, 3, 64, 1), [1, 2, 2, 1], "SAME"))
    thin = ops.Conv2D(wide, _weights(1, 1, 64, 8), once, "VALID") + _weights(8)
    thin = ops.MaxPool(thin, [1, 3, 3, 1], [1, 2, 2, 1], "SAME")
    thin = ops.Conv2D(thin, _weights(3, 3, 8, 8), once, "SAME") + thin
    return ops.AvgPool(thin, [1, 2, 2, 1], once, "VALID")


def _attention(x: Any) -> Any:
    centered = x - ops.Mean(x, [-1], keep_dims=True)
    variance = ops.Mean(ops.Square(centered), [-1], keep_dims=True)
    x = centered * ops.Rsqrt(variance + 1e-3) * _weights(16) + _weights(16)
    scores = ops.BatchMatMulV2(x, ops.Tanh(x), adj_y=True) * 0.25 + _weights(40, 40)
    return ops.BatchMatMulV2(ops.Softmax(scores), ops.Sigmoid(x))


def _branches(x: Any) -> Any:
    total = ops.Sum(x * x, [0, 1])
    return rt.cond(total > 3.0, lambda: ops.Tanh(x) * total, lambda: ops.Transpose(x, [1, 0]))


def _table(x: Any) -> Any:
    table = ops.HashTableV2(key_dtype=rt.string, value_dtype=rt.float32)
    keys = np.array([str(number).encode() for number in range(-100, 100)], object)
    ops.LookupTableImportV2(table, keys, _weights(200), name="fill")
    words = ops.AsString(ops.Cast(x * 150.0, DstT=rt.int32))
    return ops.LookupTableFindV2(table, words, -2.0)


def _loop(x: Any) -> Any:
    def step(i: Any, rows: Any, total: Any) -> list[Any]:
        row = ops.Tanh(x[:, i] + ops.Cast(i // 2, DstT=rt.float32))
        return [i + 1, ops.TensorListPushBack(rows, row), total * 0.5 + row]

    empty = ops.EmptyTensorList(-1, -1, element_dtype=rt.float32)
    _, rows, total = rt.while_loop(lambda i, *_: i < 3, step, [0, empty, x[:, 0]])
    return ops.TensorListStack(rows, -1, element_dtype=rt.float32) + total


def _movement(x: Any) -> Any:
    first, second = ops.Split(1, ops.Transpose(ops.Tile(x, [1, 2, 1]), [0, 2, 1]), 2)
    joined = ops.ConcatV2([ops.Pad(first, [[0, 0], [0, 1], [0, 0]]), second[:, ::-1]], 1)
    rows = ops.Unpack(ops.GatherV2(ops.Slice(joined, [0, 1, 0], [-1, 3, -1]), [2, 0], 1), 2, 1)
    packed = ops.Pack([*rows, ops.Fill(ops.Shape(rows[0]), 1.0)], axis=1)
    return ops.Reshape(ops.Squeeze(ops.ExpandDims(packed, 3)[:, 1:], [3]), [-1, 4])


def _switches(x: Any) -> Any:
    otherwise, then = ops.Switch(x, ops.Sum(x, [0, 1]) > 0.0)
    return ops.Merge([ops.Exp(otherwise) * otherwise, ops.Transpose(then, [0, 1]) + 1.0])[0]


def _state(x: Any) -> Any:
    total = rt.Variable(_weights(16), name="total")
    with rt.control_dependencies([total.initializer]):
        ops.NoOp(name="fill")
    noise = ops.RandomUniform([16], dtype=rt.float32, seed=1, seed2=2)
    with rt.control_dependencies([total.assign_add(ops.Sum(x, [0]) + noise)]):
        return x * ops.Identity(total)


def _signals(x: Any) -> Any:
    rows = ops.GatherV2(ops.Reshape(x, [-1, 16, 4]), np.arange(12)[:, None] + np.arange(4), 1)
    frames = ops.Reshape(rows, [-1, 12, 16]) * _weights(16)
    bands = ops.BatchMatMulV2(ops.ComplexAbs(ops.RFFT(frames, [16])), np.eye(9, 5, dtype="f"))
    spectrum = ops.FFT(ops.Cast(ops.Pad(x, [[0, 0], [0, 16]]), DstT=rt.complex64))
    back = ops.IRFFT(ops.Exp(spectrum * spectrum * 0.001), [60])
    return ops.Reshape(bands, [-1, 60]) + back + ops.Roll(_weights(3, 60) * x[0, 0], 7, 1)[0]


def _segments(x: Any) -> Any:
    picks, ids, table = np.array([5, 0, 2, 2]), np.array([0, 0, 1, 2]), ops.Reshape(x, [-1, 4])
    picked = ops.GatherV2(table, picks, 0) * _weights(4, 1)
    sums = ops.UnsortedSegmentSum(picked, ids, 3) + ops.SparseSegmentMean(table, picks, ids)
    bags = ops.Sum(ops.GatherV2(ops.Tanh(table), picks.reshape(1, 4), 0), [1])
    updated = ops.TensorScatterAdd(sums, np.array([[1]]), bags)
    return -ops.TopKV2(-updated, 4)[0]


def _resized(x: Any) -> Any:
    pixels = ops.Cast(ops.Cast(x * 99.0 + 100.0, DstT=rt.uint8), DstT=rt.float32) / 255.0
    large = ops.ResizeBilinear(pixels[:, 1:, ::-1], [8, 8]) * _weights(3) + _weights(3)
    boxes = ops.CropAndResize(x, np.array([[0, 0, 1, 0.5]], "f"), [0], [8, 8])
    sizes = ops.Shape(large)
    spread = ops.Conv2DBackpropInput(
        sizes, _weights(3, 3, 3, 3), x[:, :4, :4], [1, 2, 2, 1], "SAME"
    )
    return ops.Conv2D(large + boxes + ops.Relu(spread), x[0, :3, :3, :, None], [1] * 4, "SAME")


def _quantized(x: Any) -> Any:
    stored = rt.constant((_weights(300, 300) * 100).astype(np.int8))
    return ops.MatMul(x, ops.Cast(stored, DstT=rt.float32) * _weights(300)) * _weights(300)


MODELS: dict[str, tuple[Callable[[Any], Any], tuple[int, ...]]] = {
    "dense": (_dense, (5, 24)),
    "formulas": (_formulas, (3, 40, 6)),
    "images": (_images, (2, 56, 56, 3)),
    "attention": (_attention, (2, 2, 40, 16)),
    "branches": (_branches, (4, 4)),
    "table": (_table, (3, 4)),
    "loop": (_loop, (2, 3, 20)),
    "movement": (_movement, (2, 5, 4)),
    "switches": (_switches, (4, 20)),
    "state": (_state, (2, 16)),
    "signals": (_signals, (2, 64)),
    "segments": (_segments, (2, 24)),
    "resized": (_resized, (2, 6, 5, 3)),
    "quantized": (_quantized, (2, 300)),
}
