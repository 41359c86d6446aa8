"""Where the variables and tables of loaded models came from, for whoever saves their users."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any, NamedTuple

from graphrt.ir.context import Context
from graphrt.ir.graph import Operation

if TYPE_CHECKING:
    from graphrt.formats.models import Model


class Origin(NamedTuple):
    """`node` makes the state in the graph of `model`, which has its initializers and assets."""

    model: Model
    node: Operation
    folders: Context  # may read what the model may


origins: weakref.WeakKeyDictionary[Any, Origin] = weakref.WeakKeyDictionary()
