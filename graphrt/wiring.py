"""The one place where lower packages are given what they need of higher ones."""

from __future__ import annotations

import importlib
from typing import Any

from graphrt.builder.apply import apply_op
from graphrt.formats import pickling
from graphrt.ir import dispatch, registry, runners
from graphrt.ir.codec import Codec
from graphrt.kernels.core import convert
from graphrt.ops import loading
from graphrt.runtime.session import Session


def connect() -> None:
    """`import graphrt` calls it, once."""
    convert.set_codec(Codec())
    registry.set_loader(loading.load)
    dispatch.set_target(apply_op)
    dispatch.load_eager = lambda: load("graphrt.eager.entry")
    runners.default_evaluator = lambda graph: Session(graph, optimize=False)
    runners.gradients = lambda *given: load("graphrt.autodiff.graphs").gradients(*given)
    pickling.register()


def load(module: str) -> Any:
    """Its package first. Python would lock the module and then the package, whose own imports lock
    them the other way round, so that two threads could each get half a module."""
    importlib.import_module(module.rpartition(".")[0])
    return importlib.import_module(module)
