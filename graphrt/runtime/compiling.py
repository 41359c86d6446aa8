"""Writes a model, with its state and its plans, as one file."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Mapping
from typing import Any, BinaryIO

from graphrt import limits
from graphrt.errors import Error, NotFoundError, PermissionDeniedError, UnimplementedError
from graphrt.formats.compiled.container import Writer
from graphrt.formats.compiled.portable import write_portable
from graphrt.formats.saved_model.meta_graphs import SignatureDef
from graphrt.formats.saved_model.objects import SavedFunction
from graphrt.ir import registry
from graphrt.ir.blame import name_node
from graphrt.ir.context import Context
from graphrt.ir.graph import Graph, Operation, Tensor, copy_ops
from graphrt.ir.resources import ANONYMOUS
from graphrt.ir.specialize import specialize_functions
from graphrt.ir.subgraph import all_operations, extract
from graphrt.ir.traits import TABLE, VARIABLE
from graphrt.ir.walk import ancestors, topological
from graphrt.ops.stateful.file_io import ReadFile
from graphrt.ops.stateful.tables import HashTable, InitializeTableFromTextFile
from graphrt.optimizers.base_pass import Pass
from graphrt.optimizers.derived import LARGE_BYTES
from graphrt.optimizers.passes.fold_constants import FoldConstants
from graphrt.optimizers.pipeline import default_pipeline
from graphrt.runtime.plan.stored import build_identity
from graphrt.runtime.plan.storing import UnstorableError, write_plan
from graphrt.runtime.session import Session
from graphrt.runtime.signature_graphs import Signatures, cut_out, optimized
from graphrt.runtime.signatures import has_own_value


@limits.reporting_exhaustion()
def write_compiled(
    file: BinaryIO,
    session: Session,
    signatures: Signatures,
    functions: Mapping[str, SavedFunction] = {},
    **options: Any,
) -> dict[str, str]:
    """Gives why it has no plan, for each signature that has none.

    The traces of `functions` go by the names of signatures. `options` are those of `optimize`.
    """
    if options.get("passes") is None:
        options["passes"] = list(map(_without_growth, default_pipeline()))
    graph, signatures = optimized(cut_out(session.graph, signatures), session.context, options)
    initializer = _add_initializer(graph, session.context)
    writer = Writer(file)
    index = write_portable(writer, graph, signatures, initializer, functions)
    plans, reasons, failures, start = {}, {}, [], None
    with Session(graph, device="cpu") as planning:
        if initializer is not None:
            planning.run(initializer)
            with contextlib.suppress(UnstorableError):
                start = _write_plan(writer, planning, {}, {"": initializer})
        for name, signature in signatures.items():
            try:
                plans[name] = _write_plan(writer, planning, *_ends_of(signature))
            except UnstorableError as reason:
                reasons[name] = str(reason)
            except Error as error:  # as in a SavedModel, the others still serve
                failures.append(error)
                reasons[name] = "planning it fails"
    if failures and len(failures) == len(signatures):
        raise failures[0]
    cache = {"build": build_identity(), "initializer": start, "signatures": plans}
    writer.finish({**index, "plans": cache})
    return reasons


def _without_growth(step: Pass) -> Pass:
    """Quantized weights stay as small as they are."""
    return FoldConstants(LARGE_BYTES) if isinstance(step, FoldConstants) else step


def _add_initializer(graph: Graph, context: Context) -> Operation | None:
    """A node that gives the graph's variables and tables what they hold in `context`."""
    specialize_functions(graph)
    ops = all_operations(graph)
    for op in ops:
        if op.definition and isinstance(op.declared, InitializeTableFromTextFile):
            _read_asset(op, context)
        elif op.definition and isinstance(op.declared, ReadFile):
            _hold_file(op, context)
    for function in graph.functions.values():
        function.changed()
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


def _hold_file(op: Operation, context: Context) -> None:
    """Have the node give what its asset holds now."""
    (source,), reader = op.inputs, op.declared
    assert isinstance(reader, ReadFile)
    if (path := source.known.value) is None or path.shape:
        return
    with contextlib.suppress(PermissionDeniedError, NotFoundError):  # it is no asset
        contents = op.graph.add_constant(reader.execute(context, path), f"{op.name}/contents")
        if not source.op.traits.is_placeholder:
            contents.op.add_control_input(source.op)
        op.set_input(0, contents)
        op.retype("Identity", registry.op_def("Identity"))
        op.set_attr("T", contents.dtype)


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


def _ends_of(signature: SignatureDef) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The inputs that must be given, or have a default in the signature; and the outputs."""
    inputs = {
        key: tensor
        for key, (tensor, _) in signature.inputs.items()
        if key in signature.defaults or not _has_fixed_default(tensor)
    }
    return inputs, {key: tensor for key, (tensor, _) in signature.outputs.items()}


def _has_fixed_default(tensor: Tensor) -> bool:
    """One in the middle of a graph has a value of its own, but only if other inputs are given."""
    sources = ancestors([tensor.op])
    return has_own_value(tensor) and not any(op.traits.is_placeholder for op in sources)


def _write_plan(
    writer: Writer,
    session: Session,
    inputs: Mapping[str, Tensor],
    outputs: Mapping[str, Tensor | Operation],
) -> list[int]:
    ends = list(outputs.values()), list(inputs.values())
    plan = session.plan(*ends)
    for op in all_operations(extract(session.graph, *ends).graph):
        if op.device and "CPU" not in op.device.upper().rpartition("/")[2]:
            raise UnstorableError(f"{op.name!r} names a device")
    return write_plan(writer, plan, (list(inputs), list(outputs)), session.graph, session.context)
