"""The facts about a model, as `--format json` gives them, and the summary of them.

The terminal and the page show the same sections.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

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
from graphrt.errors import Error
from graphrt.formats.checkpoint.opening import open_checkpoint
from graphrt.formats.saved_model.savers import variable_nodes
from graphrt.fs.files import Location
from graphrt.ir.dtypes import DType
from graphrt.ir.shape import Shape
from graphrt.runtime.plan.support import unsupported
from graphrt.runtime.saved_model import asset_path

Facts = dict[str, Any]

_MOST_ROWS = 40
_ALL_ROWS = "--format json lists them all"
_OP_COLUMNS = 3


class Row(NamedTuple):
    """On the page it leads to the `node` of that name, or to all nodes of type `op`."""

    cells: list[Span]
    node: str = ""
    op: str = ""


_NOTHING = Row([dim("nothing")])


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
    refusals = [planned["refusal"]] if "refusal" in planned and not lacking else []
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
        "unsupported": [*lacking, *refusals, *_missing_files(subject)],
        "unsupported_nodes": {what: [op.name for op in nodes] for what, nodes in lacking.items()},
        **{name: fact for name, fact in planned.items() if name != "refusal"},
    }


def _missing_files(subject: Subject) -> Iterator[str]:
    if subject.model.lacks_weights and not subject.has_weights:
        yield "the model lacks its weights, 'variables/variables.index'."
    for name in sorted(set(subject.model.assets.values())):
        try:
            asset_path(subject.model, name)
        except Error as error:
            yield error.cause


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


def _table(rows: list[Row]) -> list[Line]:
    return table(row.cells for row in rows)


class Section(NamedTuple):
    """The page shows every row. A terminal shows what `layout` makes of them."""

    title: str
    rows: list[Row]
    remark: str = ""
    layout: Callable[[list[Row]], list[Line]] = _table


def summary_sections(facts: Facts, are_outputs_guessed: bool = False) -> Iterator[Section]:
    yield Section("", [Row([dim(name), text]) for name, text in _headline(facts).items() if text])
    variables = [Row(_cells(entry), entry["name"]) for entry in facts["variables"]]
    if "node_count" not in facts:
        yield Section("Variables", variables)
        return
    chosen = f"of signature {facts['signature']}" if facts["signature"] else ""
    yield Section("Inputs", _port_rows(facts["inputs"]), chosen, _short_table)
    title = "Likely outputs" if are_outputs_guessed else "Outputs"
    yield Section(title, _port_rows(facts["outputs"]), layout=_short_table)
    if facts["signatures"] and not facts["transformation"]:
        yield Section("Signatures", list(_signature_rows(facts)), layout=_headed_tables)
    if variables:
        yield Section("Variables", variables, layout=_short_table)
    ops = [Row([f"{count:,}", op_type], op=op_type) for op_type, count in facts["ops"].items()]
    yield Section("Ops", ops, layout=_in_columns)
    yield Section("Unsupported", _unsupported_rows(facts) or [_NOTHING], layout=_headed_tables)
    if "numpy_nodes" in facts:
        rows = _numpy_rows(facts) or [_NOTHING]
        yield Section("In NumPy", rows, "slower, and holding the GIL", _first_of_each)


def summary_lines(facts: Facts, are_outputs_guessed: bool = False) -> Iterator[Line]:
    for title, rows, remark, layout in summary_sections(facts, are_outputs_guessed):
        yield from section(title, layout(rows), remark) if title else layout(rows)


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


def _cells(entry: Facts) -> list[Span]:
    remarks = [entry["tensor"]] if entry.get("tensor", entry["name"]) != entry["name"] else []
    if not entry.get("required", True):
        remarks.append("not needed for these outputs")
    kind = Styled(f"{entry['dtype']}{Shape(entry['shape'])}", "cyan")
    return [entry["name"], kind, dim(", ".join(remarks))]


def _port_row(entry: Facts, *before: Span) -> Row:
    return Row([*before, *_cells(entry)], entry["tensor"].rpartition(":")[0])


def _port_rows(entries: list[Facts]) -> list[Row]:
    return list(map(_port_row, entries)) or [Row([dim("none")])]


def _signature_rows(facts: Facts) -> Iterator[Row]:
    for name, signature in facts["signatures"].items():
        yield Row([name])
        yield from (_port_row(entry, dim("  in")) for entry in signature["inputs"])
        yield from (_port_row(entry, dim("  out")) for entry in signature["outputs"])


def _unsupported_rows(facts: Facts) -> list[Row]:
    found = facts["unsupported_nodes"]
    rows = [
        Row([Styled(what, "red"), f"at {first}" + f" and {len(rest):,} more" * bool(rest)], first)
        for what, (first, *rest) in found.items()
    ]
    reasons = (reason for reason in facts["unsupported"] if reason not in found)
    return rows + [Row([Styled(line, "red")]) for text in reasons for line in text.splitlines()]


def _numpy_rows(facts: Facts) -> list[Row]:
    if facts["numpy_nodes"] is None:
        return [Row([dim(f"not known: {facts['not_planned']}")])]
    return [
        Row([Styled(what, "yellow"), name], name)
        for what, names in facts["numpy_nodes"].items()
        for name in names
    ]


def _short_table(rows: list[Row]) -> list[Line]:
    return abridged(_table(rows), _MOST_ROWS, _ALL_ROWS)


def _headed_tables(rows: list[Row]) -> list[Line]:
    """A row of one cell stands by itself, and widens no column."""
    runs = groupby(rows, key=lambda row: len(row.cells) == 1)
    return [line for _, run in runs for line in _table(list(run))]


def _in_columns(rows: list[Row]) -> list[Line]:
    height = math.ceil(len(rows) / _OP_COLUMNS)
    lines = ([cell for row in rows[at::height] for cell in row.cells] for at in range(height))
    return table(lines, right=range(0, 2 * _OP_COLUMNS, 2))


def _first_of_each(rows: list[Row]) -> list[Line]:
    """A few of the rows that begin alike."""
    shown = []
    for _, run in groupby(rows, key=lambda row: row.cells[0]):
        first, *rest = run
        others = [Row(["", *row.cells[1:]]) for row in rest]
        if len(others) > 3:
            others[2:] = [Row(["", f"and {len(others) - 2:,} more"])]
        shown += [first, *others]
    return _short_table(shown)
