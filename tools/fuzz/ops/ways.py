"""The ways of running a case. Each gives the results as arrays, or raises."""

from __future__ import annotations

import contextlib
import functools
import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

import graphrt as rt
from graphrt import ops
from graphrt._kernels import call_in_standard_mode
from graphrt.ir import dtypes
from graphrt.ir.evaluate import evaluate_op
from graphrt.ir.values import Array
from tools.fuzz.ops.building import Applied
from tools.fuzz.ops.cases import Case

_PATH_INPUTS = ("prefix", "checkpoint_prefixes", "destination_prefix", "filename")


class Built:
    """A case as a graph. `told` is what its inputs say: "value", "shape", "rank" or "nothing"."""

    def __init__(self, case: Case, told: str) -> None:
        self.told = told
        self.feeds: dict[rt.Tensor, Array] = {}
        with rt.Graph() as self.graph:
            self.applied = Applied(case, self._source)

    def _source(self, value: Array) -> rt.Tensor:
        if self.told == "value":
            return rt.constant(value)
        shape = {"shape": value.shape, "rank": [None] * value.ndim, "nothing": None}[self.told]
        tensor = rt.placeholder(dtypes.as_dtype(value.dtype), shape)
        self.feeds[tensor] = value
        return tensor

    @property
    def targets(self) -> list[rt.Operation]:
        return [getattr(effect, "op", effect) for effect in self.applied.effects]

    def run(self, fetches: list[rt.Tensor], optimize: bool, folders: list[str]) -> list[Array]:
        with rt.Session(self.graph, optimize, threads=1, allow_paths=folders) as session:
            values, _ = session.run([fetches, self.targets], self.feeds)
        return _as_promised(fetches, values)


def _as_promised(tensors: list[Any], values: list[Any]) -> list[Array]:
    arrays = [np.asarray(v, object if isinstance(v, bytes) else None) for v in values]
    for tensor, array in zip(tensors, arrays, strict=True):
        if array.dtype != tensor.dtype.numpy or not tensor.shape.is_compatible_with(array.shape):
            raise AssertionError(f"{tensor!r} came out as {array.dtype}{list(array.shape)}")
        if array.dtype == object and not all(isinstance(item, bytes) for item in array.ravel()):
            raise AssertionError(f"{tensor!r} holds other things than bytes: {array!r}")
    return arrays


def has_reference(case: Case) -> bool:
    declaration = case.definition.declaration
    return bool(declaration.evaluate) and not any(given.kind for given in case.inputs)


def by_reference(case: Case) -> list[Array]:
    """With subnormals flushed, as they are in a run."""
    built = Built(case, "value")
    values: dict[rt.Tensor, Any] = {}
    for node in built.graph.operations:
        given = [values[tensor] for tensor in node.inputs]
        outputs = call_in_standard_mode(True, functools.partial(evaluate_op, node), given)
        values.update(zip(node.outputs, outputs, strict=True))
    results = built.applied.results
    return _as_promised(results, [values[tensor] for tensor in results])


def in_session(case: Case, told: str, optimize: bool) -> list[Array]:
    with _with_own_files(case) as (case, folders):
        built = Built(case, told)
        return built.run(built.applied.results, optimize, folders)


def can_be_eager(case: Case) -> bool:
    """Eager ops may reach any file, and share named resources and streams with later cases."""
    definition = case.definition
    arguments = (*definition.inputs, *definition.outputs)
    may_name_files = definition.is_stateful and any(a.type is dtypes.string for a in arguments)
    runs = definition.declaration.evaluate or definition.declaration.execute
    runs = runs and not definition.traits.dataflow
    is_shared = case.attrs.get("shared_name") or case.attrs.get("use_node_name_sharing")
    is_shared = is_shared or (definition.is_stateful and "seed" in case.attrs)
    is_shared = is_shared or "TensorsMap" in definition.name
    return bool(runs) and not (may_name_files or is_shared or any(a.is_ref for a in arguments))


def eagerly(case: Case) -> list[Array]:
    results = Applied(case, rt.constant).results
    return _as_promised(results, [tensor.numpy() for tensor in results])


def differentiate(case: Case, told: str) -> list[Array]:
    """The gradient of each float input that has one, which must have that input's shape."""
    built = Built(case, told)
    ys = [tensor for tensor in built.applied.outputs if tensor.dtype in dtypes.INEXACT]
    pairs = zip(built.applied.inputs, case.inputs, strict=True)
    xs = {x: given.value.shape for x, given in pairs if x.dtype in dtypes.INEXACT}
    if not xs or not ys:
        return []
    with built.graph:
        pairs = zip(xs.values(), rt.gradients(ys, list(xs), [*map(ops.OnesLike, ys)]), strict=True)
        found = [(dims, ops.Identity(grad)) for dims, grad in pairs if grad is not None]
    values = built.run([grad for _, grad in found], False, [])
    for (dims, _), value in zip(found, values, strict=True):
        if value.shape != dims:
            raise AssertionError(f"an input of shape {dims} has a gradient of shape {value.shape}")
    return values


@contextlib.contextmanager
def _with_own_files(case: Case) -> Iterator[tuple[Case, list[str]]]:
    """The case with its paths in a new folder, the only one that its Session may touch."""
    if not any(given.arg.name in _PATH_INPUTS for given in case.inputs):
        yield case, []
        return
    with tempfile.TemporaryDirectory() as folder:
        with open(os.path.join(folder, "b"), "wb") as vocabulary:
            vocabulary.write(b"1\t2\n3\t4\n")
        with rt.Graph() as graph:
            save = ops.SaveV2(os.path.join(folder, "a"), ["a"], [""], [np.ones(4, np.float32)])
        rt.Session(graph, False, allow_paths=[folder]).run(save)
        inside = np.array(os.fsencode(folder) + b"/", object)
        inputs = [
            given._replace(value=np.asarray(inside + given.value, object))
            if given.arg.name in _PATH_INPUTS
            else given
            for given in case.inputs
        ]
        yield replace(case, inputs=inputs), [folder]
