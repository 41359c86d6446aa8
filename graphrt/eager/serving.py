"""A trace as a signature of a SavedModel, with the keys that TensorFlow would give it."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from graphrt.eager.origins import origins
from graphrt.eager.specs import TensorSpec
from graphrt.eager.tensors import EagerTensor
from graphrt.eager.traces import Trace
from graphrt.errors import InvalidArgumentError, UnimplementedError
from graphrt.formats.saved_model.editing import turn_into
from graphrt.formats.saved_model.meta_graphs import SignatureDef, TensorInfo
from graphrt.ir import dtypes
from graphrt.ir.context import Context
from graphrt.ir.conversion import to_array
from graphrt.ir.graph import Operation
from graphrt.ir.shape import Shape
from graphrt.ir.subgraph import extract
from graphrt.ops.stateful.table_storage import DenseTable, Table, VectorKeyTable
from graphrt.runtime.assets import Home
from graphrt.runtime.merging import Label, Source
from graphrt.runtime.signature_graphs import SignatureGraph


def source_of(trace: Trace, name: str, parameters: inspect.Signature) -> Source:
    called = trace.signature
    graph, outputs, inputs = extract(called.session.graph, called.outputs, called.inputs)
    own = len(trace.specs)
    for placeholder, captured in zip(inputs[own:], called.fed, strict=True):
        _make_table(graph.tensor(placeholder).op, captured, trace.state)
    keys: list[str] = []
    given = {p.name: p.default for p in parameters.parameters.values() if p.default is not p.empty}
    defaults, counts = dict[str, Any](), Counter(parameter for parameter, _ in trace.keys)
    for (parameter, key), spec in zip(trace.keys, trace.specs, strict=True):
        choices = (f"{key}_{count}" if count else key for count in range(own + 1))
        keys.append(next(choice for choice in choices if choice not in keys))
        default = given.get(parameter)
        if counts[parameter] == 1 and default is not None:
            defaults[keys[-1]] = to_array(default, spec.dtype)
    ports = []
    for names, tensors, shapes in (
        (keys, inputs, called.inputs),
        (_output_keys(trace.results), outputs, called.outputs),
    ):
        listed = zip(names, map(graph.tensor, tensors), shapes, strict=False)
        ports.append({key: TensorInfo(tensor, original.shape) for key, tensor, original in listed})
    homes = {
        storage: (Home(origin.model, origin.folders), origin.node)
        for storage, origin in list(origins.items())
    }
    cut = SignatureGraph(graph, {name: SignatureDef(ports[0], ports[1], defaults, "")})
    return Source(cut, trace.state, _labels(trace), origins=homes)


def _labels(trace: Trace) -> dict[Any, Label]:
    """Those of loaded models come first, in those models' order."""
    variables = (v for reference in trace._variables if (v := reference()) is not None)
    labels = {v._eager_handle.contents(): Label(v.name, v.trainable) for v in variables}
    return {storage: labels[storage] for storage in (*origins, *labels) if storage in labels}


def _output_keys(results: Any) -> list[str]:
    """In the order of the trace's outputs."""
    if isinstance(results, Mapping):
        named = dict(sorted(results.items(), key=lambda item: repr(item[0])))
    elif hasattr(results, "_asdict"):
        named = results._asdict()
    else:
        listed = results if isinstance(results, list | tuple) else [results]
        named = {f"output_{position}": result for position, result in enumerate(listed)}
    if not named or not all(
        isinstance(k, str) and isinstance(v, TensorSpec) for k, v in named.items()
    ):
        raise InvalidArgumentError(
            f"the function returns {results!r:.200}, which a signature cannot.",
            "return a tensor, a list of tensors, or a dict of them by name.",
        )
    return list(named)


def _make_table(op: Operation, captured: Any, state: Context) -> None:
    """Turn the placeholder for a table that eager code has made into a node that makes it."""
    is_plain = isinstance(captured, EagerTensor) and captured.payload is None
    table = captured.contents() if is_plain and captured.dtype is dtypes.resource else None
    if not isinstance(table, Table) or isinstance(table, VectorKeyTable):
        raise UnimplementedError(
            f"the function uses {captured!r}, which a SavedModel cannot hold.",
            "use only tensors, variables and tables with scalar keys, on this machine's devices.",
        )
    attrs: dict[str, Any] = {"key_dtype": table.key_dtype, "value_dtype": table.value_dtype}
    op_type, settings = "MutableHashTableV2" if table.is_mutable else "HashTableV2", []
    if table.value_shape or isinstance(table, DenseTable):
        op_type, attrs["value_shape"] = "MutableHashTableOfTensorsV2", Shape(table.value_shape)
    if isinstance(table, DenseTable):
        op_type = "MutableDenseHashTableV2"
        attrs |= {"initial_num_buckets": table.bucket_count, "max_load_factor": table.max_load}
        settings = [
            op.graph.add_constant(np.array(key, table.key_dtype.numpy)) for key in table.reserved
        ]
    turn_into(op, op_type, settings, shared_name=f"captured_{id(table)}", **attrs)
    state.resources[op.declared.key] = table  # type: ignore[attr-defined]
