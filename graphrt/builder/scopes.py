"""`with` blocks that give new nodes a device or control inputs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from graphrt.builder.apply import Readable, find_graph
from graphrt.errors import InvalidArgumentError
from graphrt.ir.attrs import convert_attr
from graphrt.ir.graph import Operation, Tensor, scopes
from graphrt.ir.operators import Concrete, TensorOperators

T = TypeVar("T")


def device(name: str | None) -> contextlib.AbstractContextManager[None]:
    """Place the nodes made in the block on `name`, whose open parts come from outer blocks.

    None lifts outer blocks.
    """
    return _pushed(scopes.devices, convert_attr("device", "string", name or ""))


def control_dependencies(
    control_inputs: Iterable[Operation | Tensor] | None,
) -> contextlib.AbstractContextManager[None]:
    """Have the nodes made in the block wait for `control_inputs`. None lifts outer blocks."""
    if control_inputs is None:
        return _pushed(scopes.control_inputs, None)
    is_one = isinstance(control_inputs, Operation | TensorOperators)
    given: Iterable[Any] = [control_inputs] if is_one else control_inputs  # type: ignore[list-item]
    # An eager op has run already. It gives a concrete tensor, or None.
    waiting = [item for item in given if item is not None and not isinstance(item, Concrete)]
    waiting = [item.as_fetch() if isinstance(item, Readable) else item for item in waiting]
    ops = [item.op if isinstance(item, Tensor) else item for item in waiting]
    for op in ops:
        if not isinstance(op, Operation):
            raise InvalidArgumentError(f"{op!r} cannot be waited for.", "give nodes or tensors.")
    return _pushed(scopes.control_inputs, (find_graph(), ops))


@contextlib.contextmanager
def _pushed(stack: list[T], item: T) -> Iterator[None]:
    stack.append(item)
    try:
        yield
    finally:
        stack.pop()
