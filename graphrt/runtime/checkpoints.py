"""Saves and restores a Session's state, under the keys that TensorFlow would use.

State that the graph's saver covers goes through its nodes. All other state goes by name.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Hashable, Mapping
from typing import Any

from graphrt import limits
from graphrt.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    UnimplementedError,
    suggest,
)
from graphrt.formats.checkpoint.latest import mark_as_latest
from graphrt.formats.checkpoint.layout import decode_key
from graphrt.formats.checkpoint.opening import Reader, keys_by_variable_name, open_checkpoint
from graphrt.formats.checkpoint.reader import starting_over
from graphrt.formats.checkpoint.slices import Part
from graphrt.formats.checkpoint.writer import Item, write_bundle
from graphrt.formats.graphdef.shared_names import FIRST_NAME
from graphrt.formats.protobuf.tensors import has_arrays
from graphrt.formats.saved_model.savers import Saver
from graphrt.fs import files
from graphrt.ir.context import Context
from graphrt.ir.graph import Graph
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.ops.common import held
from graphrt.ops.stateful.table_storage import Table
from graphrt.ops.stateful.variables import Variable
from graphrt.runtime.restoring import PATIENCE_SECONDS, replace_state, steady_state
from graphrt.runtime.saver_ops import MISSING, SaverRun, usable_saver, usable_savers
from graphrt.runtime.state import State, state_of

# Of the keys in a Context. A checkpoint holds no random stream, as in TensorFlow.
_KNOWN_KINDS = ("variable", "table", "random", "print", "mutex")
_Read = tuple[dict[Hashable, Any], set[str]]


@limits.reporting_exhaustion()
def save(graph: Graph, context: Context, prefix: files.PathLike) -> str:
    """Write a checkpoint and return its prefix. Until it is whole, an earlier one there stays."""
    _refuse_unknown_state(context)
    saver = usable_saver(graph)
    pieces = state_of(graph, saver)
    items: list[Item] = []

    def collect(declared: Any, *inputs: Any) -> list[Array]:
        items.extend(declared.items(*inputs))
        return []

    run = SaverRun(context, {"SaveV2": collect, "MergeV2Checkpoints": lambda *_: []})
    with steady_state(context.epoch, context.resources.values()):
        if saver:
            run.run(graph, saver, saver.save)
        taken = {item.key for item in items}
        for key, state in pieces.items():
            if (resource := _resource(context, key, state)) not in run.used:
                items += _items_by_name(_beside_saver(state, taken), resource)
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


def _refuse_unknown_state(context: Context) -> None:
    for key in list(context.resources):
        if not (isinstance(key, tuple) and key and key[0] in _KNOWN_KINDS):
            raise UnimplementedError(
                f"an op keeps state under {key!r}, which a checkpoint cannot hold.",
                "have that op keep it in a variable or a table.",
            )


def _beside_saver(state: State, taken: Container[str]) -> State:
    """A saver may store one variable under another's name, as for a moving average."""
    key = state.name if state.is_variable else _table_keys(state)[0]
    return state._replace(name=f"{state.name}/.OWN_VALUE") if key in taken else state


def _items_by_name(state: State, resource: Variable | Table) -> list[Item]:
    if isinstance(resource, Table):
        return list(map(Item, _table_keys(state), resource.export())) if resource.is_ready else []
    if state.is_optional and resource.value is None:
        return []
    return [Item(state.name, resource.read(), state.part)]


@limits.reporting_exhaustion()
@starting_over
def restore(
    graph: Graph,
    context: Context,
    prefix: files.PathLike,
    allow_partial: bool = False,
    timeout: float = PATIENCE_SECONDS,
) -> list[State]:
    """Set all of the state from a checkpoint or, on error, none. Gives the pieces that it lacks.

    Everything is read and checked aside, before anything is changed.
    """
    bundle, savers = open_checkpoint(prefix), list(usable_savers(graph))
    pieces = state_of(graph, next(iter(savers), None))
    if len(savers) > 1:
        savers.sort(key=lambda saver: _misfit(graph, saver, bundle))
    read, used_keys = (
        _read_with_saver(graph, savers[0], bundle, allow_partial) if savers else ({}, set())
    )
    others = {
        key: _beside_saver(state, used_keys) for key, state in pieces.items() if key not in read
    }
    keys = _keys_of_variables(bundle, [s for s in others.values() if s.is_variable], used_keys)
    # In the order of the file, which is all that a compressed archive reads quickly.
    for key, state in sorted(others.items(), key=lambda item: item[1].name):
        resource = _resource(context, key, state)
        if isinstance(resource, Table):
            found: Any = _read_table(bundle, state, resource)
        elif state in keys and not (allow_partial and _is_unreadable(bundle, keys[state])):
            found = bundle.read(keys[state], state.part, resource.dtype)
        else:
            found = None
        if found is not None:
            read[key] = found
    lacking = [state for key, state in pieces.items() if key not in read]
    if not allow_partial:
        missed = sorted(key for key in used_keys if key not in bundle)
        if needed := missed or [state.name for state in lacking if not state.is_optional]:
            raise _lacks(bundle, needed)
    replace_state(context.epoch, *_checked_changes(graph, context, pieces, read), timeout)
    return lacking


def _is_unreadable(bundle: Reader, key: str) -> bool:
    return not has_arrays(bundle.describe(key)[0])


def _misfit(graph: Graph, saver: Saver, bundle: Reader) -> int:
    """0 if the checkpoint has just the saver's keys, 1 if it has others too, 2 if it lacks any."""
    keys: set[str] = set()

    def note(declared: Any, names: Array, specs: Array) -> list[Any]:
        keys.update(map(decode_key, names))
        return [MISSING] * len(names)

    SaverRun(Context(), {"RestoreV2": note}, skips_unknown=True).run(graph, saver, saver.restore)
    return 0 if keys == (stored := set(bundle)) else 1 if keys < stored else 2


def _read_with_saver(graph: Graph, saver: Saver, bundle: Reader, allow_partial: bool) -> _Read:
    """The value or the filled table for each key that the saver covers; and the keys it reads."""
    aside, used_keys = Context(), set()

    def read(declared: Any, names: Array, specs: Array) -> list[Any]:
        keys = [decode_key(name) for name in names]
        used_keys.update(keys)
        return [
            bundle.read(key, Part.parse(spec), dtype)
            if key in bundle and not (allow_partial and _is_unreadable(bundle, key))
            else MISSING
            for key, spec, dtype in zip(keys, specs, declared.dtypes, strict=True)
        ]

    run = SaverRun(aside, {"RestoreV2": read}, skips_unknown=allow_partial)
    run.run(graph, saver, saver.restore)
    found = {
        key: resource.value if isinstance(resource, Variable) else resource
        for key, resource in aside.resources.items()
        if resource in run.used
    }
    return {key: value for key, value in found.items() if value is not None}, used_keys


def _keys_of_variables(bundle: Reader, variables: list[State], taken: set[str]) -> dict[State, str]:
    """A variable's own name, or else another of its names that no other variable could mean."""
    keys = {s: s.name for s in variables if s.name in bundle}
    rest = [state for state in variables if state not in keys]
    aliases = keys_by_variable_name(bundle) if rest else {}
    taken = {*taken, *keys.values()}
    guesses = {}
    for state in rest:
        attrs = state.node.attrs
        names = [state.name, attrs["shared_name"], attrs.get(FIRST_NAME, "")]
        choices = (*names, *(aliases.get(name, "") for name in names))
        if key := next((k for k in choices if k and k in bundle and k not in taken), None):
            guesses[state] = key
    counts = Counter(guesses.values())
    return keys | {state: key for state, key in guesses.items() if counts[key] == 1}


def _read_table(bundle: Reader, state: State, table: Table) -> Table | None:
    keys, values = _table_keys(state)
    if keys not in bundle:
        return None
    filled = table.emptied()
    filled.fill(
        bundle.read(keys, None, table.key_dtype), bundle.read(values, None, table.value_dtype)
    )
    return filled


def _checked_changes(
    graph: Graph, context: Context, pieces: Mapping[Hashable, State], read: Mapping[Hashable, Any]
) -> tuple[dict[Variable, Any], dict[Table, Table]]:
    values, tables = {}, {}
    for key, state in pieces.items():
        if key in read and state.is_variable:
            _check_shape(graph, key, state, read[key])
            variable = _resource(context, key, state)
            variable.check_dtype(state.node.attrs["dtype"])
            values[variable] = read[key]
    for key, filled in read.items():
        if isinstance(filled, Table):
            tables[context.resource(key, filled.emptied)] = filled
    return values, tables


def _check_shape(graph: Graph, key: Hashable, state: State, value: Any) -> None:
    """Another shape than the declared one means another model, unless the graph assigns one."""
    output = state.node.outputs[0]
    declared = output.shape if output.is_ref else held(output.known)
    is_other = hasattr(value, "shape") and not declared.is_compatible_with(value.shape)
    if is_other and not _is_reshaped(graph, key, declared):
        raise InvalidArgumentError(
            f"variable {state.name!r} has the shape {declared}, "
            f"but the checkpoint's is {Shape(value.shape)}.",
            "use a checkpoint that was saved from this model.",
        )


def _is_reshaped(graph: Graph, key: Hashable, declared: Shape) -> bool:
    """A resource's assignments are unchecked by default, so only a known shape tells there."""
    return any(
        op.traits.family == "Assign"
        and not op.attrs["validate_shape"]
        and op.inputs[0].known.resource == key
        and not (
            declared.is_compatible_with(shape := op.inputs[1].shape)
            and (op.type != "Assign" or shape.concrete is not None)
        )
        for op in graph
    )


def _lacks(bundle: Reader, names: list[str]) -> NotFoundError:
    advice = suggest(names[0], bundle, f"it holds {files.listing(list(bundle))}.")
    return NotFoundError(
        f"checkpoint {str(bundle.prefix)!r} has no value for {files.listing(names)}, "
        "so nothing was restored.",
        f"{advice} To restore only what it has, pass allow_partial=True.",
    )


def _resource(context: Context, key: Hashable, state: State) -> Any:
    """The variable or table, which is made now if no run has made it yet."""
    if (existing := context.resources.get(key)) is not None:
        return existing
    return SaverRun(context, {}).evaluate([state.node], {})[state.node][0]


def _table_keys(state: State) -> tuple[str, str]:
    return f"{state.name}-keys", f"{state.name}-values"
