"""Does with a damaged model what a user would."""

from __future__ import annotations

import contextlib
import io
import math
import os
import random
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import graphrt as rt
from graphrt import errors
from graphrt.cli import dump, run
from graphrt.formats.graphdef.saving import serialize_graph
from graphrt.formats.models import Model, read_model
from graphrt.formats.saved_model.savers import find_saver
from graphrt.ir.subgraph import called_functions
from graphrt.ir.walk import ancestors

_TIMEOUT = 0.05  # seconds
_MOST_FED_ELEMENTS = 1 << 16
_FILE_WRITERS = ("SaveV2", "MergeV2Checkpoints")


@contextlib.contextmanager
def may_refuse() -> Iterator[None]:
    try:
        yield
    except errors.InternalError:
        raise
    except errors.Error as error:
        str(error).encode("utf-8", "backslashreplace")


@may_refuse()
def run_command(name: str, *arguments: object) -> None:
    command(name, *arguments)


def command(name: str, *arguments: object) -> None:
    """Run graph-dump or graph-run here, with what it would report raised instead."""
    output = io.TextIOWrapper(io.BytesIO(), "utf-8", "backslashreplace")
    with (
        mock.patch.dict(os.environ, GRAPHRT_TRACEBACK="1"),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(output),
    ):
        {"dump": dump, "run": run}[name].main(list(map(str, arguments)))


def use_model(path: Path, scratch: Path, rng: random.Random) -> None:
    with may_refuse():
        model = read_model(path)
        with may_refuse():
            _check_saving(model.graph, scratch / rng.choice(("a.pb",) * 9 + ("a.pbtxt",)))
        kind = rng.random()
        if kind < 0.25:
            form = rng.choice(("summary", "text", "json", "dot", "html"))
            run_command("dump", path, "--format", form, *["--optimize"] * (kind < 0.05))
        elif _writes_no_files(_start_up_nodes(model)):
            if kind < 0.35 and _writes_no_files(model.graph.operations):
                run_command("run", path, "--random", "--timeout", _TIMEOUT)
            else:
                _use_graph(model, scratch, rng)


def _check_saving(graph: rt.Graph, path: Path) -> None:
    """What was read and saved must be read again, as the same graph."""
    rt.save_graph(graph, path)
    try:
        again = rt.load_graph(path) if graph.node_count else graph
    except errors.Error as error:
        raise AssertionError("a saved graph was refused") from error
    assert _outline(again) == _outline(graph)
    b"".join(serialize_graph(again))


def _outline(graph: rt.Graph) -> list[Any]:
    return [
        (op.name, op.type, [t.name for t in op.inputs], [c.name for c in op.control_inputs])
        for op in graph
    ]


def _start_up_nodes(model: Model) -> list[rt.Operation]:
    saver = find_saver(model.graph)
    return [*model.initializers, *map(model.graph.operation, saver.restore if saver else ())]


def _writes_no_files(roots: Iterable[rt.Operation]) -> bool:
    nodes = list(ancestors(roots))
    nodes += [op for function in called_functions(nodes) for op in function.graph]
    return not any(op.type in _FILE_WRITERS for op in nodes)


def _use_graph(model: Model, scratch: Path, rng: random.Random) -> None:
    optimize = rng.random() < 0.7
    if model.format == "SavedModel":
        loaded = rt.load_saved_model(model.path, optimize=optimize, threads=1)
        session = loaded.session
        ends = [t for signature in loaded.signatures.values() for t in signature.outputs.values()]
    else:
        session = rt.Session(model.graph, optimize=optimize, threads=1)
        ends = [t for op in model.graph for t in op.outputs[:1] if not t.uses]
        if model.checkpoint:
            session.restore(str(model.checkpoint))
    fetches = rng.sample(ends, min(len(ends), 2))
    if not (fetches and _writes_no_files(tensor.op for tensor in fetches)):
        return
    needed = ancestors(tensor.op for tensor in fetches)
    inputs = [op.outputs[0] for op in session.graph if op.type == "Placeholder" and op in needed]
    with may_refuse():
        session.run(fetches, {tensor: _ones(tensor) for tensor in inputs}, timeout=_TIMEOUT)
    kind = rng.random()
    if kind < 0.15:
        _check_saving(rt.optimize(session.graph, fetches), scratch / "optimized.pb")
    elif kind < 0.3:
        _check_saving(rt.freeze(session, fetches), scratch / "frozen.pb")
    elif kind < 0.5:
        rt.gradients(fetches[0], inputs)


def _ones(tensor: rt.Tensor) -> Any:
    dims = [2 if size is None else size for size in tensor.shape.dims or ()]
    if len(dims) > 32 or math.prod(filter(None, dims)) > _MOST_FED_ELEMENTS:
        dims = []
    return (
        np.ones(dims, tensor.dtype.numpy) if tensor.dtype.itemsize else np.full(dims, b"1", object)
    )
