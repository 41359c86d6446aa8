"""Imports the module that declares an op type."""

from __future__ import annotations

import functools
import importlib
import os
import re

from graphrt.ops._index import FAMILIES

_FAMILY_OF = {op_type: family for family, listed in FAMILIES.items() for op_type in listed.split()}


def load(op_type: str | None) -> None:
    if op_type in _FAMILY_OF:
        importlib.import_module(f"graphrt.ops.{_FAMILY_OF[op_type]}")
    elif op_type is None or re.match("_?[A-Z]", op_type):  # it may be newer than the index
        _load_all()


@functools.cache
def _load_all() -> None:
    for file in sorted(os.listdir(os.path.dirname(__file__))):
        if file.endswith(".py") and not file.startswith("_"):
            importlib.import_module(f"graphrt.ops.{file.removesuffix('.py')}")
