"""The one place where lower packages are given what they need of higher ones."""

from __future__ import annotations

from typing import Any

from graphrt import deferring
from graphrt.ir import dispatch, registry, runners, slots
from graphrt.ir.codec import Codec
from graphrt.kernels.core import convert


def connect() -> None:
    """`import graphrt` calls it, once. Each hook imports its module when it is first called."""
    session = deferring.call("graphrt.runtime.session", "Session")
    convert.set_codec(Codec())
    registry.set_loader(deferring.call("graphrt.ops.loading", "load"))
    dispatch.set_target(_apply_op)
    dispatch.load_eager = lambda: deferring.load("graphrt.eager.entry")
    runners.default_evaluator = lambda graph: session(graph, optimize=False)
    runners.gradients = deferring.call("graphrt.autodiff.graphs", "gradients")
    slots.reducer = deferring.call("graphrt.formats.pickling", "reduce")


def _apply_op(*arguments: Any) -> Any:
    from graphrt.builder.apply import apply_op

    if dispatch.target is _apply_op:  # eager execution may have taken its place
        dispatch.set_target(apply_op)
    return apply_op(*arguments)
