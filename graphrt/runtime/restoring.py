"""Reads or changes many variables and tables at once, between the runs that use them."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from graphrt.errors import DeadlineExceededError
from graphrt.ir.context import Context
from graphrt.kernels.core.epochs import Epoch, Use
from graphrt.ops.stateful.table_storage import Table
from graphrt.ops.stateful.variables import Variable

PATIENCE_SECONDS = 60.0
_FIRST_PAUSE_SECONDS = 0.02
_SECONDS_A_SAVE_WAITS = 2.0  # a run may hold a whole training loop, which must not prevent saving
_POLL_SECONDS = 0.0002


@contextlib.contextmanager
def steady_state(epoch: Epoch, resources: Iterable[Any] = ()) -> Iterator[None]:
    """A block that sees no restore, and no half of a training step unless that takes long."""
    with contextlib.ExitStack() as held:
        for each in _epochs(epoch, resources):
            held.enter_context(each)
            held.enter_context(each.pause(Use.WRITES))
            _ends(functools.partial(getattr, each, "writing"), _SECONDS_A_SAVE_WAITS)
        yield


def _epochs(epoch: Epoch, resources: Iterable[Any]) -> list[Epoch]:
    """Of all who share the variables among `resources`, in the order in which they are paused."""
    shared = [v for v in list(resources) if isinstance(v, Variable)]
    return sorted({epoch, *(e for v in shared for e in (v.epoch, v.other_epoch) if e)}, key=id)


def copy_of_state(context: Context) -> Context:
    """Its variables and tables at one moment. What never changes is shared."""
    copy = Context()
    with steady_state(context.epoch, context.resources.values()):
        for key, resource in list(context.resources.items()):
            if isinstance(resource, Variable):
                variable = copy.resources[key] = Variable(resource.name, resource.dtype, copy)
                variable.assign(resource.value)
            elif isinstance(resource, Table):
                table = copy.resources[key] = resource.emptied()
                if resource.is_mutable:
                    table.fill(*resource.export())
                else:
                    table.take_entries(resource)
    return copy


def replace_state(
    epoch: Epoch,
    values: Mapping[Variable, Any],
    tables: Mapping[Table, Table],
    timeout: float = PATIENCE_SECONDS,
) -> None:
    """Give the variables their `values`, and each table the entries of its partner in `tables`."""
    with contextlib.ExitStack() as held:
        for each in _epochs(epoch, values):
            held.enter_context(between_runs(each, timeout))
        for variable in sorted(values, key=id):  # so that a fork waits for all
            held.enter_context(variable.lock)
        try:
            _replace(values, tables)
        except BaseException:  # Ctrl-C is not to leave half
            _replace(values, tables)
            raise


def _replace(values: Mapping[Variable, Any], tables: Mapping[Table, Table]) -> None:
    for variable, value in values.items():
        variable.assign(value)
    for table, filled in tables.items():
        table.take_entries(filled)


@contextlib.contextmanager
def between_runs(epoch: Epoch, timeout: float) -> Iterator[None]:
    """New runs are held back while those under way end.

    They are let through between tries, since one under way may be waiting for one of them.
    """
    end, pause = time.monotonic() + timeout, _FIRST_PAUSE_SECONDS
    while True:
        with epoch.pause(Use.READS):
            if _ends(lambda: epoch.running, min(pause, end - time.monotonic())):
                try:
                    yield
                finally:
                    epoch.restores += 1
                return
        if time.monotonic() >= end:
            raise DeadlineExceededError(
                f"nothing was restored, because a run that uses the state did not end in "
                f"{timeout:g} s.",
                "let that run end first, or give a longer timeout.",
            )
        _ends(lambda: epoch.running, min(pause, end - time.monotonic()))
        pause *= 2


def _ends(count: Callable[[], int], seconds: float) -> bool:
    """Whether this count of runs falls to zero in time."""
    end = time.monotonic() + seconds
    while count() > 0 and time.monotonic() < end:
        time.sleep(_POLL_SECONDS)
    return count() <= 0
