"""Steps outside this thread's `with` blocks for a while."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from graphrt.eager.fastpath import thread_state
from graphrt.ir.graph import scopes


@contextlib.contextmanager
def detached(*, keep_placement: bool = False) -> Iterator[None]:
    """A block with no graph or tape, and unless `keep_placement` no device or executor."""
    state = thread_state()
    stacks: list[list[Any]] = [
        state.graphs,
        state.tapes,
        scopes.control_inputs,
        scopes.variable_lists,
    ]
    if not keep_placement:
        stacks += [state.devices, state.executors]
    saved = [(stack, stack[:]) for stack in stacks if stack]
    for stack, _ in saved:
        stack.clear()
    try:
        yield
    finally:
        for stack, items in saved:
            stack[:] = items


@contextlib.contextmanager
def inside_devices(names: list[str]) -> Iterator[None]:
    """As if `graphrt.device` blocks of `names` enclosed those that are open."""
    scopes.devices[:0] = names
    try:
        yield
    finally:
        del scopes.devices[: len(names)]


def remove_from(stack: list[Any], item: Any) -> None:
    """Take out the last entry that is `item` itself."""
    del stack[max(i for i, entry in enumerate(stack) if entry is item)]
