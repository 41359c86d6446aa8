"""Cuts, freezes and optimizes the subject's graph, as the arguments of `graph-dump` ask."""

from __future__ import annotations

import argparse
import contextlib
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from graphrt.cli.feeding import Feeds, by_tensor
from graphrt.cli.subject import Port, Subject
from graphrt.cli.terminal import counted, note
from graphrt.errors import FailedPreconditionError, NotFoundError, UnimplementedError
from graphrt.formats.saved_model.savers import variable_nodes
from graphrt.ir.graph import Graph, Tensor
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
    is_frozen: bool = False
    is_verified: bool = False


def chosen_pipeline(args: argparse.Namespace) -> Pipeline:
    """The passes named, or else those loaded and then the default ones."""
    from graphrt.optimizers import Pipeline, default_pipeline
    from graphrt.optimizers.catalog import find_pass
    from graphrt.optimizers.pass_files import load_passes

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
    if pipeline is None and not (args.fetch or args.signature or subject.cuts):
        return Result(subject.graph, subject.inputs, subject.outputs)
    if pipeline is None:
        part = extract(subject.graph, subject.fetches, _feeds(subject) or ())
        return _result(subject, part.graph)
    # The weights take part in the passes, as they do when the model runs.
    if args.freeze or subject.model.checkpoint or subject.model.initializers:
        try:
            return _optimized(subject, given, pipeline, args, freeze=True)
        except (FailedPreconditionError, NotFoundError, UnimplementedError) as error:
            if args.freeze or args.format in ("pb", "pbtxt"):
                raise
            note(f"the variables stay variables: {error.message.splitlines()[0]}")
    return _optimized(subject, given, pipeline, args, freeze=False)


def _optimized(
    subject: Subject, given: Feeds, pipeline: Pipeline, args: argparse.Namespace, *, freeze: bool
) -> Result:
    from graphrt.cli.history import History
    from graphrt.optimizers import Report, optimize
    from graphrt.runtime.freezing import freeze as freeze_session

    report = History() if args.diff or args.format == "html" else Report()
    feeds, verify = _feeds(subject), args.verify and values_to_verify(subject, given)
    options = {"passes": pipeline, "observers": [report], "limit": args.limit, "verify": verify}
    with noting_doubts() as doubts:
        if freeze:
            graph = freeze_session(subject.open_session(), subject.fetches, feeds, **options)
        else:
            graph = optimize(subject.graph, subject.fetches, feeds, **options)
    return _result(subject, graph)._replace(
        report=report,
        stages=report.stages if isinstance(report, History) else [],
        is_frozen=freeze,
        is_verified=args.verify and not doubts,
    )


def values_to_verify(subject: Subject, given: Feeds) -> dict[str, Any] | bool:
    """What `optimize` takes as `verify`."""
    used = {port.tensor for port in subject.used_inputs()}
    return {t.name: value for t, value in by_tensor(given).items() if t in used} or True


@contextlib.contextmanager
def noting_doubts() -> Iterator[list[warnings.WarningMessage]]:
    with warnings.catch_warnings(record=True) as doubts:
        warnings.simplefilter("always", RuntimeWarning)
        yield doubts
    for doubt in dict.fromkeys(str(warning.message) for warning in doubts):
        cause, _, fix = doubt.partition("\n")
        note(f"{cause} Give inputs with --feed." if "verify=" in fix else doubt)


def _feeds(subject: Subject) -> list[Tensor] | None:
    """A feed loses its default. None keeps every default, and keeps it open to feeding."""
    cuts = {port.tensor for port in subject.cuts}
    used = [port.tensor for port in subject.used_inputs()]
    feeds = [t for t in used if t in cuts or t.op.type != "PlaceholderWithDefault"]
    is_optional = set(used).difference(feeds).__contains__
    offers_default = any(is_optional(port.tensor) for port in subject.inputs)
    return None if offers_default and all(t.op.traits.is_placeholder for t in feeds) else feeds


def _result(subject: Subject, graph: Graph) -> Result:
    return Result(graph, _ports_in(graph, subject.used_inputs()), _ports_in(graph, subject.outputs))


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


def warn_of_lost_weights(result: Result) -> None:
    if not result.is_frozen and (variables := variable_nodes(result.graph)):
        note(
            f"a GraphDef does not hold the values of its {counted(len(variables), 'variable')}; "
            "--freeze makes them constants."
        )
