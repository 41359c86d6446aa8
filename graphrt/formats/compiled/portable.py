"""The part of a compiled model that every later release reads: its graph and its signatures."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphrt.formats.compiled import arrays
from graphrt.formats.compiled.container import CompiledFile, Writer, decoding
from graphrt.formats.graphdef.attributes import CarriedTensor
from graphrt.formats.graphdef.graphs import decode_graph
from graphrt.formats.graphdef.messages import BINARY
from graphrt.formats.graphdef.saving import serialize_graph
from graphrt.formats.protobuf import tensors
from graphrt.formats.protobuf.schema import parse
from graphrt.formats.saved_model.messages import OBJECTS
from graphrt.formats.saved_model.meta_graphs import SignatureDef, TensorInfo
from graphrt.formats.saved_model.objects import SavedFunction
from graphrt.ir import dtypes
from graphrt.ir.graph import Graph, Operation
from graphrt.ir.shape import Shape
from graphrt.ir.subgraph import all_operations, copy_graph
from graphrt.ir.values import Array, LazyArray


def write_portable(
    writer: Writer,
    graph: Graph,
    signatures: Mapping[str, SignatureDef],
    initializer: Operation | None,
    functions: Mapping[str, SavedFunction],
) -> dict[str, Any]:
    """Write the sections, and give what the index says of them."""
    copy = copy_graph(graph)
    copy.extra = graph.extra
    for op in all_operations(copy):
        for name, value in op.attrs.items():
            if _is_large(value):
                op.attrs[name] = _left_out(writer, value)
    return {
        "graph": writer.add(b"".join(serialize_graph(copy))),
        "initializer": None if initializer is None else initializer.name,
        "signatures": {
            name: {
                "inputs": _encode_ports(signature.inputs),
                "outputs": _encode_ports(signature.outputs),
                "defaults": {
                    key: arrays.write_array(writer, value)
                    for key, value in signature.defaults.items()
                },
            }
            for name, signature in signatures.items()
        },
        "functions": {
            name: {
                "spec": writer.add(spec.SerializeToString()),
                "traces": {key: writer.add(x.SerializeToString()) for key, x in traces.items()},
            }
            for name, (spec, traces) in functions.items()
        },
    }


def _is_large(value: Any) -> bool:
    if not isinstance(value, np.ndarray | LazyArray) or isinstance(value, CarriedTensor):
        return False
    return value.nbytes >= arrays.FEWEST_SECTION_BYTES and not tensors.is_one_value(value)


def _left_out(writer: Writer, value: Array | LazyArray) -> CarriedTensor:
    place = writer.ranges[writer.add(arrays.content_of(value))]
    message = BINARY.Tensor(dtype=dtypes.as_dtype(value.dtype).number, file_range=place)
    tensors.encode_shape(Shape(value.shape), message.tensor_shape)
    return CarriedTensor(message.SerializeToString())


def _encode_ports(ports: Mapping[str, TensorInfo]) -> dict[str, Any]:
    return {key: {"tensor": t.name, "shape": shape.dims} for key, (t, shape) in ports.items()}


def read_portable(
    file: CompiledFile,
) -> tuple[Graph, dict[str, SignatureDef], tuple[Operation, ...]]:
    """The graph, its signatures, and the nodes that give its variables and tables their values."""
    with decoding("its index"):
        data = file.section(file.index["graph"]).tobytes()
    graph = decode_graph(data, file)

    def ports(entries: dict[str, Any]) -> dict[str, TensorInfo]:
        return {
            key: TensorInfo(graph.tensor(entry["tensor"]), Shape(entry["shape"]))
            for key, entry in entries.items()
        }

    with decoding("its index"):
        signatures = {
            name: SignatureDef(
                ports(entry["inputs"]),
                ports(entry["outputs"]),
                {key: arrays.read_array(file, value) for key, value in entry["defaults"].items()},
                "",
            )
            for name, entry in file.index["signatures"].items()
        }
        first = file.index["initializer"]
        return graph, signatures, () if first is None else (graph.operation(first),)


def read_functions(file: CompiledFile) -> dict[str, SavedFunction]:
    """Each trace goes by the name of the signature that runs it."""

    def message(kind: Any, number: int) -> Any:
        return parse(kind, file.section(number).tobytes())

    with decoding("its index"):
        return {
            name: SavedFunction(
                message(OBJECTS.FunctionSpec, entry["spec"]),
                {key: message(OBJECTS.Trace, number) for key, number in entry["traces"].items()},
            )
            for name, entry in file.index.get("functions", {}).items()
        }
