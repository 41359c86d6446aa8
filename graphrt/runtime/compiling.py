"""Writes a model, with its state and its plans, as one file."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, BinaryIO

from graphrt import limits
from graphrt.errors import Error, UnimplementedError
from graphrt.formats.compiled.container import Writer
from graphrt.formats.compiled.portable import write_portable
from graphrt.formats.saved_model.meta_graphs import SignatureDef
from graphrt.ir.blame import name_node
from graphrt.ir.context import Context
from graphrt.ir.copying import copy_ops
from graphrt.ir.graph import Graph
from graphrt.ir.nodes import Operation
from graphrt.ir.resources import ANONYMOUS
from graphrt.ir.specialize import specialize_functions
from graphrt.ir.subgraph import all_operations, extract
from graphrt.ir.traits import TABLE, TENSOR_ARRAY, VARIABLE
from graphrt.ir.walk import topological
from graphrt.ops.stateful.tables import HashTable, InitializeTableFromTextFile
from graphrt.runtime.plan.stored import Lowered, build_identity
from graphrt.runtime.plan.storing import write_lowered
from graphrt.runtime.session import Session
from graphrt.runtime.signature_graphs import Signatures, cut_out, optimized
from graphrt.runtime.signatures import has_own_value


@limits.reporting_exhaustion()
def write_compiled(
    file: BinaryIO, session: Session, signatures: Signatures, **options: Any
) -> list[str]:
    """Gives the signatures whose plans are stored too. `options` are those of `optimize`."""
    graph, signatures = optimized(cut_out(session.graph, signatures), session.context, options)
    initializer = _add_initializer(graph, session.context)
    writer = Writer(file)
    index = write_portable(writer, graph, signatures, initializer)
    plans, failures, start = {}, [], None
    with Session(graph, device="cpu") as planning:
        if initializer is not None:
            planning.run(initializer)
            start = write_lowered(writer, Lowered(extract(graph, [initializer]).graph, {}, {}))
        for name, signature in signatures.items():
            try:
                number = _write_plan(writer, planning, signature)
            except Error as error:  # as in a SavedModel, the others still serve
                failures.append(error)
                continue
            if number is not None and (initializer is None or start is not None):
                plans[name] = number
    if failures and len(failures) == len(signatures):
        raise failures[0]
    cache = {"build": build_identity(), "initializer": start, "signatures": plans}
    writer.finish({**index, "plans": cache})
    return list(plans)


def _add_initializer(graph: Graph, context: Context) -> Operation | None:
    """A node that gives the graph's variables and tables what they hold in `context`."""
    specialize_functions(graph)
    ops = all_operations(graph)
    for op in ops:
        if op.definition and isinstance(op.declared, InitializeTableFromTextFile):
            _read_asset(op, context)
    fills: dict[Hashable, Operation | None] = {}
    for op in ops:
        if op.traits.creates in (VARIABLE, TABLE):
            key = op.declared.key  # type: ignore[attr-defined]
            if op.attrs["shared_name"] in ("", ANONYMOUS):  # so that a copy names the same
                is_private = op.traits.creates == TABLE and not op.attrs["use_node_name_sharing"]
                op.set_attr("shared_name", f"{op.name}/private" if is_private else op.name)
            if key not in fills and key in context.resources:
                fills[key] = _add_fill(graph, op, context.resources[key])
    if not (steps := [fill for fill in fills.values() if fill is not None]):
        return None
    return graph.add("NoOp", name=graph.unique_name("initializer"), control_inputs=steps)


def _read_asset(op: Operation, context: Context) -> None:
    """Fill the table now, after which the node no longer needs its file."""
    maker, path = op.inputs[0].op, op.inputs[1].known.value
    reader, table = op.declared, maker.declared
    assert isinstance(reader, InitializeTableFromTextFile)
    if isinstance(table, HashTable) and not table.is_mutable and path is not None:
        reader.execute(context, table.execute(context), path)


def _add_fill(graph: Graph, maker: Operation, state: Any) -> Operation | None:
    is_ref = maker.outputs[0].is_ref
    if maker.traits.creates == TABLE:
        if not state.is_ready:
            return None
        values = state.export()
        op_type = "LookupTableImport" if is_ref else "LookupTableImportV2"
        attrs = {"Tin": state.key_dtype, "Tout": state.value_dtype}
    elif state.value is None:
        return None
    elif state.dtype.is_handle:
        error = UnimplementedError(
            f"a compiled model cannot hold a variable of {state.dtype}.",
            "serve the model with load_saved_model.",
        )
        raise name_node(error, maker.name, maker.type)
    else:
        values, op_type = [state.value], "Assign" if is_ref else "AssignVariableOp"
        attrs = {"T" if is_ref else "dtype": state.dtype, "validate_shape": False}
    sources = topological(tensor.op for tensor in maker.inputs)
    handle = copy_ops([*sources, maker], graph, prefix="initializer/")[maker]
    contents = [graph.add_constant(value, f"{handle.name}/contents") for value in values]
    name = graph.unique_name(f"{handle.name}/fill")
    return graph.add(op_type, [handle.outputs[0], *contents], attrs, name=name, check=False)


def _write_plan(writer: Writer, session: Session, signature: SignatureDef) -> int | None:
    """That for the inputs which must be given, or which have a default in the signature."""
    inputs = {
        key: tensor
        for key, (tensor, _) in signature.inputs.items()
        if key in signature.defaults or not has_own_value(tensor)
    }
    outputs = {key: tensor for key, (tensor, _) in signature.outputs.items()}
    plan = session.plan(list(outputs.values()), list(inputs.values()))
    needed = extract(session.graph, list(outputs.values()), list(inputs.values())).graph
    if not all(map(_may_be_stored, all_operations(needed))):
        return None
    fed, fetched = (
        {key: plan.graph.tensor(tensor.name) for key, tensor in ports.items()}
        for ports in (inputs, outputs)
    )
    return write_lowered(writer, Lowered(plan.graph, fed, fetched), plan.code)


def _may_be_stored(op: Operation) -> bool:
    """A stored plan is for the host, folds no variable, and may be given up in mid-run."""
    traits = op.traits
    if op.device and "CPU" not in op.device.upper().rpartition("/")[2]:
        return False
    if not op.has_effects or op.functions or traits.debugging == "check":
        return True
    kinds = traits.creates, traits.reads
    return TABLE in kinds or TENSOR_ARRAY in (*kinds, traits.writes)
