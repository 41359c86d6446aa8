"""Checks a pass from a test."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from graphrt.errors import InternalError
from graphrt.ir.graph import Graph
from graphrt.optimizers.base_pass import Pass
from graphrt.optimizers.driver import Named, optimize
from graphrt.optimizers.pipeline import Pipeline
from graphrt.optimizers.report import Report

if TYPE_CHECKING:
    from graphrt.optimizers.verifying.verifier import Inputs


def check_pass(
    step: Pass | str,
    graph: Graph,
    fetches: Named | Iterable[Named],
    feeds: Named | Iterable[Named] | None = None,
    *,
    inputs: Inputs = (),
    fires: bool = True,
) -> Graph:
    """Assert that `step` changes `graph` and keeps its answers, and return the new graph.

    `inputs` are tried beside the generated ones. `fires=False` asserts that nothing changes.
    """
    from graphrt.optimizers.verifying.verifier import Verifier

    __tracebackhide__ = True  # pytest then shows the caller's line
    pipeline, report, verifier = Pipeline([step]), Report(), Verifier(inputs)
    try:
        result = optimize(graph, fetches, feeds, pipeline, observers=[report, verifier])
    except InternalError as error:
        raise AssertionError(error.message) from error
    name = pipeline.passes[0].name
    rewrites = sum(record.rewrites for record in report.passes.values())
    if fires and not rewrites:
        misses = [f"  rule {rule!r}: {why}" for rule, why in report.misses.items()]
        raise AssertionError("\n".join([f"{name!r} never fired.", *misses]))
    if rewrites and not fires:
        raise AssertionError(f"{name!r} was to leave the graph alone, but changed it.\n{report}")
    if verifier.obstacle:
        raise AssertionError(verifier.obstacle.replace("verify=", "inputs="))
    return result
