"""Saves and restores a Session's state, under the keys that TensorFlow would use.

State that the graph's saver knows goes through its nodes. All other state goes by name.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from graphrt import files, limits
from graphrt.bundles.reader import BundleReader
from graphrt.bundles.writer import Item, write_bundle
from graphrt.errors import FailedPreconditionError, InvalidArgumentError
from graphrt.formats.checkpoint_list import mark_as_latest
from graphrt.formats.checkpoints import keys_by_variable_name, open_checkpoint
from graphrt.formats.savers import Saver, find_saver, variable_nodes
from graphrt.ir import dtypes
from graphrt.ir.context import Context
from graphrt.ir.evaluate import evaluate_op
from graphrt.ir.graph import Graph
from graphrt.ir.known import Known
from graphrt.ir.nodes import Operation
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.ops._arrays import held
from graphrt.ops.variables import variable_of
from graphrt.runtime.saver_ops import SaverRun, uses_bundles

_MUTABLE_TABLES = ("MutableHashTableV2", "MutableHashTableOfTensorsV2", "MutableDenseHashTableV2")


@limits.reporting_exhaustion()
def save(graph: Graph, context: Context, prefix: files.PathLike) -> str:
    """Write a checkpoint and return its prefix. Until it is whole, an earlier one there stays."""
    saver = _usable_saver(graph)
    items = _items_of_saver(graph, context, saver) if saver else []
    for node in _variables_without_saver(graph, saver):
        items.append(Item(_key(graph, context, node), variable_of(context, node).read()))
    for node in [] if saver else mutable_tables(graph):
        contents = _apply_to_table("LookupTableExportV2", node, context)
        items += map(Item, _table_keys(node), contents)
    if not items:
        raise FailedPreconditionError(
            "the graph has no variables to save.", "write the graph itself with save_graph."
        )
    return write_checkpoint(prefix, items)


def write_checkpoint(prefix: files.PathLike, items: list[Item]) -> str:
    target = files.expanded(prefix)
    if files.as_text(prefix).endswith("/") or target.name in ("", ".."):
        raise InvalidArgumentError(
            f"{files.as_text(prefix)!r} is a folder, but a checkpoint needs a prefix.",
            f"add a name, as in {str(target / 'model')!r}.",
        )
    write_bundle(target, items)
    mark_as_latest(target)
    return files.as_text(prefix)


@limits.reporting_exhaustion()
def restore(graph: Graph, context: Context, prefix: files.PathLike) -> None:
    """Give the variables their values from a checkpoint: all of them or, on error, none."""
    bundle = open_checkpoint(prefix)
    saver = _usable_saver(graph)
    with _checked_or_undone(graph, context):
        if saver:
            stand_ins = {"RestoreV2": lambda declared, *names: declared.read(bundle, *names)}
            SaverRun(context, stand_ins).run(graph, saver, saver.restore)
        nodes = _variables_without_saver(graph, saver)
        aliases = keys_by_variable_name(bundle) if nodes else {}
        for node in nodes:
            variable, key = variable_of(context, node), _key(graph, context, node)
            choices = (key, variable.name, aliases.get(key, key))
            found = next(filter(bundle.__contains__, choices), None)
            if found or not saver:  # one added since the model was saved need not be there
                variable.assign(bundle.read(found or key, dtype=variable.dtype))
        if not saver:
            _restore_tables(graph, context, bundle)


def _usable_saver(graph: Graph) -> Saver | None:
    saver = find_saver(graph)
    return saver if saver and uses_bundles(graph, saver) else None


def _items_of_saver(graph: Graph, context: Context, saver: Saver) -> list[Item]:
    items: list[Item] = []

    def collect(declared: Any, *inputs: Any) -> list[Array]:
        items.extend(declared.items(*inputs))
        return []

    stand_ins = {"SaveV2": collect, "MergeV2Checkpoints": lambda *_: []}
    SaverRun(context, stand_ins).run(graph, saver, saver.save)
    return items


def _variables_without_saver(graph: Graph, saver: Saver | None) -> list[Operation]:
    return [op for op in variable_nodes(graph) if not saver or op.name not in saver.variables]


def _key(graph: Graph, context: Context, node: Operation) -> str:
    """The node's name, unless it lies in a function, where names are not unique."""
    return node.name if node.graph is graph else variable_of(context, node).name


@contextlib.contextmanager
def _checked_or_undone(graph: Graph, context: Context) -> Iterator[None]:
    """After the block, check the new values' shapes, which plans rely on. Undo it on error."""
    variables = {node: variable_of(context, node) for node in variable_nodes(graph)}
    before = {variable: variable.value for variable in variables.values()}
    try:
        yield
        for node, variable in variables.items():
            if variable.value is not before[variable] and hasattr(variable.value, "shape"):
                _check_shape(node, Shape(variable.value.shape))
    except BaseException:
        for variable, value in before.items():
            if variable.value is not value:
                variable.assign(value)
        raise


def _check_shape(node: Operation, restored: Shape) -> None:
    known = node.outputs[0].known
    declared = known.shape if node.outputs[0].is_ref else held(known)
    if not declared.is_compatible_with(restored):
        raise InvalidArgumentError(
            f"variable {node.name!r} has the shape {declared}, but the checkpoint's is {restored}.",
            "use a checkpoint that was saved from this model.",
        )


def mutable_tables(graph: Graph) -> list[Operation]:
    return [op for op in graph if op.type in _MUTABLE_TABLES]


def _table_keys(node: Operation) -> tuple[str, str]:
    return f"{node.name}-keys", f"{node.name}-values"


def _restore_tables(graph: Graph, context: Context, bundle: BundleReader) -> None:
    for node in mutable_tables(graph):
        keys, values = _table_keys(node)
        contents = (
            bundle.read(keys, dtype=node.attrs["key_dtype"]),
            bundle.read(values, dtype=node.attrs["value_dtype"]),
        )
        _apply_to_table("LookupTableImportV2", node, context, *contents)


def _apply_to_table(op_type: str, node: Operation, context: Context, *inputs: Array) -> list[Array]:
    """Evaluate the export or import op on the table that `node` makes."""
    values = [*SaverRun(context, {}).evaluate([node], {})[node], *inputs]
    scratch = Graph()
    described = [Known(dtypes.resource), *map(Known.of, inputs)]
    sources = [scratch.add_placeholder(known, node.name) for known in described]
    type_attrs = ("Tin", "Tout") if inputs else ("Tkeys", "Tvalues")
    attrs = dict(zip(type_attrs, map(node.attrs.get, ("key_dtype", "value_dtype")), strict=True))
    return evaluate_op(scratch.add(op_type, sources, attrs), values, context)
