"""Imports the module that declares an op type."""

from __future__ import annotations

import functools
import importlib
from pathlib import Path

from graphrt.ops.index import MODULES


def load(op_type: str | None) -> None:
    holders = (module for module, listed in MODULES.items() if op_type and op_type in listed)
    if module := next((each for each in holders if op_type in MODULES[each].split()), None):
        importlib.import_module(f"graphrt.ops.{module}")
    elif op_type is None or "A" <= op_type.removeprefix("_")[:1] <= "Z":  # newer than the index?
        _load_all()


@functools.cache
def _load_all() -> None:
    for file in sorted(Path(__file__).parent.glob("*/[!_]*.py")):
        importlib.import_module(f"graphrt.ops.{file.parent.name}.{file.stem}")
