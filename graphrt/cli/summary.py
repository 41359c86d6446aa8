"""The facts about a model, as `--format json` gives them, and the summary that shows them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from graphrt.cli.snapshots import MAIN, Body, Snapshot, reference
from graphrt.cli.subject import Port, Subject, meta_file, signature_ports
from graphrt.cli.terminal import (
    Line,
    Span,
    Styled,
    abridged,
    byte_size,
    counted,
    dim,
    section,
    table,
)
from graphrt.cli.transforming import Result
from graphrt.formats.checkpoint.opening import open_checkpoint
from graphrt.formats.saved_model.savers import variable_nodes
from graphrt.fs.files import Location
from graphrt.ir.dtypes import DType
from graphrt.ir.shape import Shape
from graphrt.runtime.plan.support import unsupported

Facts = dict[str, Any]

_MOST_ROWS = 40
_ALL_ROWS = "--format json lists them all"
_OP_COLUMNS = 3


def model_facts(subject: Subject, result: Result, planned: Facts) -> Facts:
    """`planned` is what planning it has shown, if that was tried."""
    model, graph, inputs, outputs = subject.model, result.graph, result.inputs, result.outputs
    optimized = "frozen and optimized" if result.is_frozen else "optimized"
    ops = [op for each in (graph, *(f.graph for f in graph.functions.values())) for op in each]
    required = {port.tensor.name for port in subject.missing_inputs()}
    variables = [(op.name, op.attrs["dtype"], op.attrs["shape"]) for op in variable_nodes(graph)]
    weights = [(op.attrs["dtype"], op.attrs["value"].size) for op in ops if op.type == "Const"]
    weights = [(dtype, size) for dtype, size in weights if _is_weight_type(dtype)]
    weights += [(dtype, shape.size or 0) for _, dtype, shape in variables]
    lacking = unsupported(ops)
    refusal = None if lacking else planned.get("refusal") or _lack_of_weights(subject)
    return {
        "format": model.format,
        "path": str(model.path),
        "is_text": model.is_text,
        "tensorflow_version": model.tensorflow_version,
        "tags": list(model.tags),
        "tag_sets": [list(tags) for tags in model.tag_sets],
        "checkpoint": model.checkpoint and str(model.checkpoint),
        "assets": sorted(set(model.assets.values())),
        "transformation": optimized if result.report else "",
        "inputs": [_port(p) | {"required": p.tensor.name in required} for p in inputs],
        "outputs": list(map(_port, outputs)),
        "signature": subject.signature_name or None,
        "signatures": {
            name: {
                "inputs": list(map(_port, signature_ports(definition.inputs))),
                "outputs": list(map(_port, signature_ports(definition.outputs))),
            }
            for name, definition in model.signatures.items()
        },
        "variables": [_entry(*variable) for variable in variables],
        **_parameters(weights),
        "node_count": len(ops),
        "function_count": len(graph.functions),
        "ops": dict(sorted(Counter(op.type for op in ops).items(), key=lambda x: (-x[1], x[0]))),
        "unsupported": [refusal] if refusal else list(lacking),
        "unsupported_nodes": {what: [op.name for op in nodes] for what, nodes in lacking.items()},
        **{name: fact for name, fact in planned.items() if name != "refusal"},
    }


def _lack_of_weights(subject: Subject) -> str | None:
    if subject.model.lacks_weights and not subject.has_weights:
        return "the model lacks its weights, 'variables/variables.index'."
    return None


def checkpoint_facts(prefix: Location) -> Facts:
    bundle = open_checkpoint(prefix)
    tensors = {key: bundle.describe(key) for key in bundle}
    meta = meta_file(prefix)
    return {
        "format": "Checkpoint",
        "path": str(prefix),
        "meta_file": meta and str(meta),
        "inputs": [],
        "outputs": [],
        "variables": [_entry(key, dtype, Shape(dims)) for key, (dtype, dims) in tensors.items()],
        **_parameters([(dtype, math.prod(dims)) for dtype, dims in tensors.values()]),
        "ops": {},
        "unsupported": [],
    }


def node_facts(snapshot: Snapshot) -> Facts:
    functions = {
        name: {
            "inputs": body.inputs,
            "outputs": list(map(reference, body.outputs)),
            "nodes": _nodes(body),
        }
        for name, body in snapshot.items()
        if name != MAIN
    }
    return {"nodes": _nodes(snapshot[MAIN]), "functions": functions}


def _nodes(body: Body) -> list[Facts]:
    return [
        {
            "name": node.name,
            "op": node.op,
            "inputs": [*map(reference, node.inputs), *(f"^{name}" for name in node.controls)],
            "attrs": dict(node.attrs),
            "device": node.device,
            "types": node.types,
        }
        for node in body.nodes.values()
    ]


def _is_weight_type(dtype: DType) -> bool:
    """Wider integers are shapes, axes and indexes."""
    return dtype.is_floating or dtype.is_complex or (dtype.is_integer and dtype.itemsize == 1)


def _parameters(weights: list[tuple[DType, int]]) -> Facts:
    return {
        "parameters": sum(size for dtype, size in weights if dtype.itemsize),
        "parameter_bytes": sum(size * dtype.itemsize for dtype, size in weights),
    }


def _entry(name: str, dtype: DType, shape: Shape) -> Facts:
    return {"name": name, "dtype": dtype.name, "shape": None if shape.dims is None else [*shape]}


def _port(port: Port) -> Facts:
    return _entry(port.name, port.tensor.dtype, port.shape) | {"tensor": port.tensor.name}


def summary_lines(facts: Facts, are_outputs_guessed: bool = False) -> Iterator[Line]:
    yield from table([dim(name), text] for name, text in _headline(facts).items() if text)
    if "node_count" not in facts:
        yield from section("Variables", table(map(_row, facts["variables"])))
        return
    chosen = f"of signature {facts['signature']}" if facts["signature"] else ""
    yield from section("Inputs", _rows(facts["inputs"]), chosen)
    yield from section(
        "Likely outputs" if are_outputs_guessed else "Outputs", _rows(facts["outputs"])
    )
    if facts["signatures"] and not facts["transformation"]:
        yield from section("Signatures", _signature_lines(facts["signatures"]))
    if facts["variables"]:
        yield from section("Variables", _rows(facts["variables"]))
    yield from section("Ops", _op_lines(facts["ops"]))
    yield from section("Unsupported", _unsupported_lines(facts))
    if "numpy_nodes" in facts:
        yield from section("In NumPy", _numpy_lines(facts), "slower, and holding the GIL")


def _headline(facts: Facts) -> dict[str, str]:
    version, functions = facts.get("tensorflow_version"), facts.get("function_count")
    others = [",".join(tags) for tags in facts.get("tag_sets", ()) if tags != facts["tags"]]
    nodes = f"{facts['node_count']:,}" if "node_count" in facts else ""
    return {
        "Model": facts["path"],
        "Format": facts["format"]
        + (" (text)" if facts.get("is_text") else "")
        + (f", from TensorFlow {version}" if version else ""),
        "Tags": ",".join(facts.get("tags", ())) + (f" (also {' '.join(others)})" if others else ""),
        "Shown": facts.get("transformation", ""),
        "Graph": facts.get("meta_file") or "",
        "Checkpoint": facts.get("checkpoint") or "",
        "Assets": ", ".join(facts.get("assets", ())),
        "Nodes": nodes + (f", with those of {counted(functions, 'function')}" if functions else ""),
        "Parameters": f"{facts['parameters']:,} ({byte_size(facts['parameter_bytes'])})",
    }


def _row(entry: Facts) -> list[Span]:
    remarks = [entry["tensor"]] if entry.get("tensor", entry["name"]) != entry["name"] else []
    if not entry.get("required", True):
        remarks.append("not needed for these outputs")
    kind = Styled(f"{entry['dtype']}{Shape(entry['shape'])}", "cyan")
    return [entry["name"], kind, dim(", ".join(remarks))]


def _rows(entries: Iterable[Facts]) -> list[Line]:
    return abridged(table(map(_row, entries)), _MOST_ROWS, _ALL_ROWS) or [[dim("none")]]


def _signature_lines(signatures: dict[str, Facts]) -> Iterator[Line]:
    for name, signature in signatures.items():
        yield [name]
        sides = (("  in", signature["inputs"]), ("  out", signature["outputs"]))
        yield from table([dim(side), *_row(entry)] for side, entries in sides for entry in entries)


def _op_lines(counts: dict[str, int]) -> list[Line]:
    cells = [[f"{count:,}", op_type] for op_type, count in counts.items()]
    height = math.ceil(len(cells) / _OP_COLUMNS)
    rows = ([text for cell in cells[row::height] for text in cell] for row in range(height))
    return table(rows, right=range(0, 2 * _OP_COLUMNS, 2))


def _numpy_lines(facts: Facts) -> list[Line]:
    if facts["numpy_nodes"] is None:
        return [[dim(f"not known: {facts['not_planned']}")]]
    rows: list[list[Span]] = [
        ["" if position else Styled(what, "yellow"), name]
        for what, names in facts["numpy_nodes"].items()
        for position, name in enumerate(_first_few(names))
    ]
    return abridged(table(rows), _MOST_ROWS, _ALL_ROWS) or [[dim("nothing")]]


def _first_few(names: list[str]) -> list[str]:
    return names if len(names) <= 4 else [*names[:3], f"and {len(names) - 3:,} more"]


def _unsupported_lines(facts: Facts) -> list[Line]:
    if not (found := facts["unsupported_nodes"]):
        lines = "".join(facts["unsupported"]).splitlines()
        return [[Styled(line, "red")] for line in lines] or [[dim("nothing")]]
    rows: list[list[Span]] = [
        [Styled(what, "red"), f"at {first}" + (f" and {len(rest):,} more" if rest else "")]
        for what, (first, *rest) in found.items()
    ]
    return table(rows)
