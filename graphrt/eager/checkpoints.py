"""Saves eager variables as a checkpoint in TensorFlow's format, and restores them."""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from graphrt.builder.apply import Readable
from graphrt.eager.context import context
from graphrt.eager.fastpath import thread_state
from graphrt.eager.scopes import detached
from graphrt.errors import Error, FailedPreconditionError, InvalidArgumentError
from graphrt.ir.attrs import array_key
from graphrt.ir.graph import scopes
from graphrt.ir.operators import Concrete
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.runtime.refusals import checked_timeout

if TYPE_CHECKING:
    from graphrt.fs.files import PathLike


def save_variables(prefix: PathLike, variables: Any) -> str:
    """Write `variables`, nested in dicts and lists, and return the checkpoint's prefix.

    A variable's key is its path, as in "dense/0"; in a flat list of distinct names, its name.
    """
    from graphrt.formats.checkpoint.writer import Item
    from graphrt.runtime.checkpoints import write_checkpoint

    by_key = _by_key(variables)
    with after_earlier_ops("save"):
        local = {key: state for key, v in by_key.items() if (state := _storage_of(v)) is not None}
        values = {key: np.asarray(v) for key, v in by_key.items() if key not in local}
        values |= _read_at_once(local)
    return write_checkpoint(prefix, [Item(key, values[key]) for key in by_key])


def restore_variables(prefix: PathLike, variables: Any, *, timeout: float | None = 60.0) -> None:
    """Give `variables` their values from a checkpoint: all of them or, on error, none.

    It waits up to `timeout` seconds for the calls that other threads have under way.
    """
    from graphrt.runtime.restoring import replace_state

    by_key = _by_key(variables)
    seconds = math.inf if timeout is None else checked_timeout(timeout)
    with after_earlier_ops("restore"):
        restored = _read_checkpoint(prefix, by_key)
        local = {state: value for v, value in restored if (state := _storage_of(v)) is not None}
        others = [(v, value, v.read_value()) for v, value in restored if _storage_of(v) is None]
        try:
            for variable, value, _ in others:
                variable.assign(value, read_value=False)
            replace_state(context.epoch, local, {}, seconds)
        except BaseException:
            for variable, _, before in others:
                with contextlib.suppress(Error):  # as from the device that has just failed
                    variable.assign(before, read_value=False)
            raise


@contextlib.contextmanager
def after_earlier_ops(verb: str) -> Iterator[None]:
    if scopes.graphs and scopes.graphs[-1].outermost.is_trace:
        raise FailedPreconditionError(
            f"a graphrt.function cannot {verb} variables, since its Python runs only once.",
            "do that between its calls.",
        )
    for executor in thread_state().executors:
        executor.wait()
    with detached():
        yield


def _storage_of(variable: Any) -> Any:
    """None for a variable that a device keeps."""
    handle = variable._eager_handle
    return handle.contents() if handle.payload is None else None


def _read_at_once(storages: Mapping[str, Any]) -> dict[str, Array]:
    """Between calls, so as not to get half of a training step; and between restores."""
    from graphrt.runtime.restoring import steady_state

    with steady_state(context.epoch, storages.values()), contextlib.ExitStack() as held:
        for storage in sorted(storages.values(), key=id):
            held.enter_context(storage.lock)
        return {key: storage.read() for key, storage in storages.items()}


def _read_checkpoint(prefix: PathLike, by_key: Mapping[str, Any]) -> list[tuple[Any, Array]]:
    from graphrt.formats.checkpoint.opening import keys_by_variable_name, open_checkpoint

    bundle = open_checkpoint(prefix)
    aliases = keys_by_variable_name(bundle)
    found: dict[int, tuple[str, Array]] = {}
    for key, variable in by_key.items():
        value = bundle.read(key if key in bundle else aliases.get(key, key), dtype=variable.dtype)
        if not variable.shape.is_compatible_with(value.shape):
            raise InvalidArgumentError(
                f"variable {key!r} has the shape {variable.shape}, "
                f"but the checkpoint's is {Shape(value.shape)}.",
                "use a checkpoint that was saved from this model.",
            )
        first_key, first = found.setdefault(id(variable), (key, value))
        if first is not value and array_key(first) != array_key(value):
            raise InvalidArgumentError(
                f"{first_key!r} and {key!r} are one variable, but differ in the checkpoint.",
                "give it under only one of the keys.",
            )
    return [(by_key[key], value) for key, value in found.values()]


def _by_key(variables: Any) -> dict[str, Any]:
    structure = variables if isinstance(variables, Mapping | list | tuple) else [variables]
    found = list(_paths(structure, ()))
    if not found:
        raise InvalidArgumentError("there are no variables.", "give a list or a dict of them.")
    is_flat_list = not isinstance(structure, Mapping) and all(len(p) == 1 for p, _ in found)
    by_name = {variable.name: variable for _, variable in found}
    if is_flat_list and len(by_name) == len(found):
        return by_name
    keys = ["/".join(path) for path, _ in found]
    if shared := [key for key, count in Counter(keys).items() if count > 1]:
        raise InvalidArgumentError(
            f"two variables have the key {shared[0]!r}.", "give each a key of its own."
        )
    return {key: variable for key, (_, variable) in zip(keys, found, strict=True)}


def _paths(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _paths(item, (*path, str(key)))
    elif isinstance(value, Readable) and isinstance(value, Concrete) and not value.dtype.is_handle:
        yield path, value
    else:
        raise InvalidArgumentError(
            f"{'/'.join(path)!r} is {value!r}, which is not an eager variable of plain data.",
            "put other values, such as what ops.LookupTableExportV2 gives, in variables; "
            "for a graph's variables, use Session.save.",
        )
