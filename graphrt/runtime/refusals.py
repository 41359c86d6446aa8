"""The errors for misuse that local Sessions and those on a cluster share."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

from graphrt.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    UnimplementedError,
)
from graphrt.ir.blame import name_node
from graphrt.ir.graph import Operation, Tensor


class _NotPicklableError(UnimplementedError, TypeError):
    """Both what graphrt and what pickle would raise."""


def not_picklable() -> Exception:
    return _NotPicklableError(
        "a Session cannot be pickled or copied, and nor can a model or a callable that uses one.",
        "pickle its graph, or the model's path, and make a Session where it is needed; "
        "graphrt.freeze or Session.save carries the variables.",
    )


def closed_session() -> Exception:
    return FailedPreconditionError("the Session is closed.", "make a new one.")


def check_not_removed(items: Sequence[Tensor | Operation]) -> None:
    for op in (item.op if isinstance(item, Tensor) else item for item in items):
        if op not in op.graph:
            error = FailedPreconditionError(
                "it is fetched or fed, but has been removed from the graph.",
                "make the callable again, with the nodes that the graph has now.",
            )
            raise name_node(error, op.name, op.type)


def wrong_feed_count(feeds: Sequence[Tensor], given: int) -> Exception:
    return InvalidArgumentError(
        f"the callable takes {len(feeds)} values, but is given {given}.",
        f"give one for each of {[tensor.name for tensor in feeds]}, in that order.",
    )


def checked_timeout(timeout: Any) -> float:
    if not isinstance(timeout, numbers.Real) or math.isnan(timeout) or timeout < 0:
        raise InvalidArgumentError(f"timeout is {timeout!r}.", "give a number of seconds, or None.")
    return float(timeout)
