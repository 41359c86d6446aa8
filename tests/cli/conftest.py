import io
import json
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.cli import dump as dump_command
from graphrt.cli import run as run_command

HOSTILE_NAMES = [
    "\x1b[2J\x1b]0;title\x07\x9b31m",
    "</script><script>document.title='hacked'</script><!--",
    "<img src=x onerror=document.title='hacked'>/inner",
    '"]; evil -> x [URL="y\\',
    "line\nbreak\u202e&lt;{{script}}[bold]",
    "__proto__",
    "constructor/",
]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def fails_with(self, *words):
        return self.status == 1 and not self.out and all(word in self.err for word in words)


def _caller(main, monkeypatch):
    def call(*arguments):
        out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", out)
            patch.setattr(sys, "stderr", err)
            status = main(list(map(str, arguments)))
        return Outcome(status, out.buffer.getvalue().decode(), err.getvalue())

    return call


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def dump(monkeypatch):
    return _caller(dump_command.main, monkeypatch)


@pytest.fixture
def run(monkeypatch):
    return _caller(run_command.main, monkeypatch)


@pytest.fixture
def saved():
    """Writes a graph, and gives the file's name."""

    def save(graph):
        rt.save_graph(graph, "model.pb")
        return "model.pb"

    return save


@pytest.fixture
def tensorflow_files():
    return Path(__file__).parents[1] / "data" / "tensorflow"


@pytest.fixture
def dense(saved):
    """y = relu(x @ ones + 1), with two negations that cancel."""
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None, 3], name="x")
        weights = rt.constant(np.ones((3, 2), np.float32), name="layer/weights")
        product = ops.MatMul(x, weights, name="layer/product")
        biased = ops.BiasAdd(product, np.ones(2, np.float32), name="layer/biased")
        ops.Relu(ops.Neg(ops.Neg(biased, name="down"), name="up"), name="y")
    return saved(graph)


@pytest.fixture
def loop(saved):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [], name="x")
        (z,) = rt.while_loop(lambda v: v < 100.0, lambda v: [ops.Square(v, name="squared")], [x])
        ops.Identity(z, name="z")
    return saved(graph)


@pytest.fixture
def hostile_names():
    return HOSTILE_NAMES


@pytest.fixture
def hostile(saved):
    """A chain of nodes with those names, then an unknown op with one as its type and attribute."""
    graph = rt.Graph()
    with graph:
        tensor = rt.placeholder(rt.float32, [2], name="x")
    for name in HOSTILE_NAMES:
        tensor = graph.add("Sin", [tensor], {"T": rt.float32}, name=name, check=False).outputs[0]
    odd = HOSTILE_NAMES[0] + HOSTILE_NAMES[1]
    graph.add(odd, [tensor], {odd: odd}, name="last", device=odd, check=False)
    return saved(graph)
