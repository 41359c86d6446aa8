"""The passes that a user's Python file defines."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Iterable
from importlib.machinery import SourceFileLoader
from typing import Any

from graphrt.errors import InvalidArgumentError, NotFoundError
from graphrt.optimizers.base_pass import Pass
from graphrt.optimizers.pipeline import Pipeline


def load_passes(path: str | os.PathLike[str]) -> list[Pass]:
    """Run a Python file, and give the rules and passes that it defines, in order."""
    path = os.fspath(path)
    if not os.path.isfile(path):
        raise NotFoundError(f"there is no file {path!r}.", "give the path of a Python file.")
    name = f"_graphrt_loaded_{len(sys.modules)}"
    spec = importlib.util.spec_from_loader(name, loader := SourceFileLoader(name, path))
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
        return _defined_passes(vars(module).values(), name)
    except Exception as fault:
        raise InvalidArgumentError(
            f"{path!r} failed to load: {type(fault).__name__}: {fault}",
            "run it with Python to see where.",
        ) from fault


def _defined_passes(values: Iterable[Any], module: str) -> list[Pass]:
    values = list(values)
    made = [value for value in values if isinstance(value, Pass)]
    parts = [part for step in made if isinstance(step, Pipeline) for part in step]
    taken = {base for step in (*made, *parts) for base in type(step).__mro__}
    found: list[Pass] = []
    for value in values:
        if isinstance(value, Pass):
            if isinstance(value, Pipeline) or not value._is_built_in:
                found.append(value)
        elif _is_pass_class(value) and value.__module__ == module and value not in taken:
            found.append(value())
    return list(dict.fromkeys(found))


def _is_pass_class(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, Pass) and value.run is not Pass.run
