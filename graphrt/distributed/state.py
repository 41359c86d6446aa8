"""Variables and tables: which of them a part uses, and the form in which they travel."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from graphrt.distributed.steps import aligned
from graphrt.ir.context import Context
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Graph, Operation
from graphrt.ir.resources import names_state
from graphrt.ir.subgraph import all_operations
from graphrt.ir.walk import ancestors
from graphrt.ops.stateful.table_storage import Table
from graphrt.ops.stateful.variables import Variable

Key = Any  # in a Context; that of a variable or table is its kind, container, name ...


class StateKeys(NamedTuple):
    used: set[Key]
    filled: set[Key]  # whose whole value is set
    needed: set[Key]  # whose earlier value matters


def is_state(op: Operation) -> bool:
    """Whether the node names a variable or a table, which lasts from run to run."""
    return "shared_name" in op.attrs and any(map(names_state, op.outputs))


def key_of(op: Operation) -> Key:
    """Of a node that `is_state`."""
    return getattr(op.declared, "key", (op.type, "", op.attrs["shared_name"] or op.name))


def names_of(keys: Collection[Key]) -> list[str]:
    return sorted(key[2] for key in keys)


def state_keys(graph: Graph) -> StateKeys:
    keys = StateKeys(set(), set(), set())
    for op in filter(is_state, all_operations(graph)):
        keys.used.add(key := key_of(op))
        uses = list(op.outputs[0].uses)
        fills = [user for user, position in uses if position == 0 and user.traits.overwrites]
        others = {user for user, _ in uses} - set(fills)
        if fills:
            keys.filled.add(key)
        if not fills or others & ancestors(fills):
            keys.needed.add(key)
    return keys


class PackedVariable(NamedTuple):
    name: str
    dtype: DType
    value: Any


class PackedTable(NamedTuple):
    kind: type[Table]
    fields: dict[str, Any]

    def unpacked(self) -> Table:
        return self.kind.from_fields(self.fields)


Packed = PackedVariable | PackedTable | None  # None for any other resource


def pack(context: Context, left_out: Collection[Key] = ()) -> dict[Key, Packed]:
    return {k: _packed(each) for k, each in context.resources.copy().items() if k not in left_out}


def _packed(resource: Any) -> Packed:
    if isinstance(resource, Variable):
        return PackedVariable(resource.name, resource.dtype, resource.value)
    if isinstance(resource, Table):
        return PackedTable(type(resource), resource.fields())
    return None


def changes_for(
    context: Context, packed: Mapping[Key, Packed]
) -> tuple[dict[Variable, Any], dict[Table, Table]]:
    """What `replace_state` needs to give `context` that state. No value changes yet."""
    values, tables = {}, {}
    for key, each in packed.items():
        if isinstance(each, PackedVariable):
            values[_variable(context, key, each)] = aligned(each.value)
        elif isinstance(each, PackedTable):
            filled = each.unpacked()
            table = context.resource(key, filled.emptied)
            table.check_dtypes(filled.key_dtype, filled.value_dtype)
            tables[table] = filled
        else:
            context.resource(key, object)
    return values, tables


def _variable(context: Context, key: Key, packed: PackedVariable) -> Variable:
    variable = context.resource(key, lambda: Variable(packed.name, packed.dtype, context))
    variable.check_dtype(packed.dtype)
    return variable
