"""The built-in portable passes, one to a module."""

from __future__ import annotations

from graphrt.optimizers.passes.prune import Prune
from graphrt.optimizers.pipeline import Pass


def default_passes() -> list[Pass]:
    return [Prune()]


def optional_passes() -> list[Pass]:
    return []
