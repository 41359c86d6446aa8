"""The errors for misuse that local Sessions and those on a cluster share."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

from graphrt.errors import FailedPreconditionError, InvalidArgumentError, UnimplementedError
from graphrt.ir.nodes import Tensor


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


def wrong_feed_count(feeds: Sequence[Tensor], given: int) -> Exception:
    return InvalidArgumentError(
        f"the callable takes {len(feeds)} values, but is given {given}.",
        f"give one for each of {[tensor.name for tensor in feeds]}, in that order.",
    )


def checked_timeout(timeout: Any) -> float:
    if not isinstance(timeout, numbers.Real) or math.isnan(timeout) or timeout < 0:
        raise InvalidArgumentError(f"timeout is {timeout!r}.", "give a number of seconds, or None.")
    return float(timeout)
