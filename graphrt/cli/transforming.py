"""Cuts, freezes and optimizes the subject's graph, as the arguments of `graph-dump` ask."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, NamedTuple

import graphrt
from graphrt.cli.feeding import Feeds, by_tensor
from graphrt.cli.subject import Port, Subject
from graphrt.cli.terminal import counted, note
from graphrt.errors import Error
from graphrt.formats.savers import variable_nodes
from graphrt.ir.graph import Graph
from graphrt.ir.subgraph import extract

if TYPE_CHECKING:
    from graphrt.cli.history import Stage
    from graphrt.optimizers import Pipeline, Report


class Result(NamedTuple):
    """`stages` are kept only for a diff or a page."""

    graph: Graph
    inputs: list[Port]
    outputs: list[Port]
    report: Report | None = None
    stages: list[Stage] = []


def chosen_pipeline(args: argparse.Namespace) -> Pipeline:
    """The passes named, or else those loaded and then the default ones."""
    from graphrt.optimizers import Pipeline, default_pipeline, find_pass, load_passes

    loaded = []
    for path in args.load:
        loaded += (found := load_passes(path))
        if not found:
            note(f"{path!r} defines no rule or pass.")
    passes = [*loaded, *default_pipeline()] if args.passes is None else []
    for name in args.passes or ():
        passes += default_pipeline() if name == "default" else [find_pass(name, loaded)]
    return Pipeline(passes).without(*args.without)


def transform(
    subject: Subject, given: Feeds, pipeline: Pipeline | None, args: argparse.Namespace
) -> Result:
    if not (pipeline is not None or args.freeze or args.fetch or args.signature or subject.cuts):
        return Result(subject.graph, subject.inputs, subject.outputs)
    inputs = subject.used_inputs()
    graph = _with_weights(subject, inputs, args) if pipeline is not None or args.freeze else None
    if pipeline is None:
        graph = graph or extract(subject.graph, subject.fetches, [p.tensor for p in inputs]).graph
        return Result(graph, _ports_in(graph, inputs), _ports_in(graph, subject.outputs))

    from graphrt.cli.history import History
    from graphrt.optimizers import Report

    report = History() if args.diff or args.format == "html" else Report()
    values = {tensor.name: value for tensor, value in by_tensor(given).items()}
    graph = graphrt.optimize(
        graph or subject.graph,
        [fetch.name for fetch in subject.fetches],
        [port.tensor.name for port in inputs],
        pipeline,
        observers=[report],
        limit=args.limit,
        **({"verify": values or True} if args.verify else {}),
    )
    stages = report.stages if isinstance(report, History) else []
    return Result(
        graph, _ports_in(graph, inputs), _ports_in(graph, subject.outputs), report, stages
    )


def _with_weights(subject: Subject, inputs: list[Port], args: argparse.Namespace) -> Graph | None:
    """The frozen graph, if it is asked for or if the optimizer would otherwise lack the weights."""
    is_restored = bool(subject.model.checkpoint or subject.model.initializers)
    if not args.freeze and not is_restored:
        return None
    try:
        session = subject.open_session()
        return graphrt.freeze(session, subject.fetches, [port.tensor for port in inputs])
    except Error as error:
        if args.freeze or args.format in ("pb", "pbtxt"):
            raise
        note(f"the variables stay variables: {error.cause}")
        return None


def _ports_in(graph: Graph, ports: list[Port]) -> list[Port]:
    """`ports` as they are in a graph made from theirs, which may know more of their shapes."""
    found = []
    for port in ports:
        if port.tensor.op.name in graph:
            tensor = graph.tensor(port.tensor.name)
            is_compatible = port.shape.is_compatible_with(tensor.shape)
            shape = port.shape.merge(tensor.shape) if is_compatible else tensor.shape
            found.append(Port(port.name, tensor, shape))
    return found


def warn_of_lost_weights(graph: Graph) -> None:
    if variables := variable_nodes(graph):
        note(
            f"a GraphDef does not hold the values of its {counted(len(variables), 'variable')}; "
            "--freeze makes them constants."
        )
