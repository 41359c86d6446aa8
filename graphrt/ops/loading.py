"""Imports the module that declares an op type."""

from __future__ import annotations

import functools
import importlib
from pathlib import Path

from graphrt.ops.index import MODULES

_MODULE_OF = {op_type: module for module, listed in MODULES.items() for op_type in listed.split()}


def load(op_type: str | None) -> None:
    if op_type in _MODULE_OF:
        importlib.import_module(f"graphrt.ops.{_MODULE_OF[op_type]}")
    elif op_type is None or "A" <= op_type.removeprefix("_")[:1] <= "Z":  # newer than the index?
        _load_all()


@functools.cache
def _load_all() -> None:
    for file in sorted(Path(__file__).parent.glob("*/[!_]*.py")):
        importlib.import_module(f"graphrt.ops.{file.parent.name}.{file.stem}")
