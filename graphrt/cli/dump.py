"""`graph-dump`: shows a model, and what the optimizer and the planner make of it."""

from __future__ import annotations

import argparse
import io
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from graphrt.cli import command, plans, summary
from graphrt.cli.dot import dot_lines
from graphrt.cli.feeding import Feeds, by_tensor, read_feeds, read_shapes
from graphrt.cli.listing import listing_lines
from graphrt.cli.random_inputs import run_on_random_inputs
from graphrt.cli.slow_nodes import numpy_facts
from graphrt.cli.snapshots import Snapshot, take_snapshot
from graphrt.cli.subject import Subject
from graphrt.cli.terminal import Line, note, section, write_lines
from graphrt.cli.transforming import Result, chosen_pipeline, transform, warn_of_lost_weights
from graphrt.errors import Error, InvalidArgumentError
from graphrt.formats.graphdef.saving import serialize_graph
from graphrt.formats.locating import only_checkpoint
from graphrt.fs import files
from graphrt.fs.files import Location

if TYPE_CHECKING:
    from graphrt.optimizers import Pipeline

_FORMATS = ("summary", "text", "json", "dot", "html", "pbtxt", "pb", "grt", "saved_model")
_FORMAT_OF_SUFFIX = {"txt": "text", "gv": "dot", "htm": "html", **{f: f for f in _FORMATS}}
_READABLE = ("summary", "text", "json")  # the formats that have room for a diff and a plan
_MOST_TRIAL_SECONDS = 20.0


def main(argv: Sequence[str] | None = None) -> int:
    return command.execute(_parser(), _dump, argv)


def _parser() -> argparse.ArgumentParser:
    parser = command.new_parser("graph-dump", "Show, optimize, convert or compile a model.")
    add = parser.add_argument_group("output").add_argument
    add("--format", choices=_FORMATS, help="(default: by the suffix of -o, or summary)")
    add("-o", "--output", metavar="FILE", help="or folder (default: standard output)")
    add("--diff", action="store_true", help="show what each pass changes")
    add("--plan", action="store_true", help="show the instructions and the arena's size")
    add("--device", metavar="D", help="plan for this device, such as gpu; implies --plan")
    add("--function", action="append", default=[], metavar="F", help="compile this saved one too")
    add = parser.add_argument_group("transforming").add_argument
    add("--optimize", action="store_true", help="run the passes; the options below imply it")
    add("--freeze", action="store_true", help="make the variables constants")
    add("--passes", type=_names, metavar="A,B", help="only these; 'default' names the usual ones")
    add("--without", type=_names, default=[], metavar="A,B", help="not these passes or rules")
    add("--load", action="append", default=[], metavar="FILE.py", help="add a file's passes")
    add("--verify", action="store_true", help="check that each pass keeps the answer")
    add("--limit", type=command.at_least(0), metavar="N", help="stop after N rewrites")
    return parser


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _dump(args: argparse.Namespace) -> None:
    _settle_arguments(args)
    needs_graph = args.optimize or args.plan or args.fetch or args.feed
    prefix = only_checkpoint(args.model)
    if prefix and not needs_graph and args.format in ("summary", "json"):
        facts = summary.checkpoint_facts(prefix)
        if args.format == "json":
            _write_bytes(_json(facts), args.output, prefix)
        else:
            _write_text(summary.summary_lines(facts), args.output, prefix)
        return
    pipeline = chosen_pipeline(args) if args.optimize else None  # it may declare ops
    subject = Subject(args)
    given = _read_inputs(subject, args.feed)
    if args.format == "grt":
        from graphrt.cli.compiling import compile_subject

        compile_subject(subject, pipeline, args)
        return
    if args.format == "saved_model":
        from graphrt.cli.exporting import export_subject

        export_subject(subject, given, pipeline, args)
        return
    result = transform(subject, given, pipeline, args)
    planned = {"plan": _plan(subject, given, pipeline, args)} if args.plan else {}
    if args.format in ("summary", "json", "html"):
        planned |= numpy_facts(subject, pipeline)
    if args.format in ("summary", "text"):
        _write_text(
            _readable_lines(subject, result, planned, args), args.output, subject.model.path
        )
    else:
        _write_bytes(_encoded(subject, result, planned, args), args.output, subject.model.path)
    if args.format in ("pb", "pbtxt"):
        warn_of_lost_weights(result)
    _tell_the_rest(subject, result, args)


def _settle_arguments(args: argparse.Namespace) -> None:
    if args.output in ("-", "/dev/stdout"):
        args.output = None
    if args.format is None:
        suffix = files.as_path(args.output or ".").suffix.lower().removeprefix(".")
        args.format = _FORMAT_OF_SUFFIX.get(
            suffix, "pb" if args.freeze and args.output else "summary"
        )
    args.plan = args.plan or args.device is not None
    chooses_passes = args.passes is not None or args.without or args.load or args.limit is not None
    args.optimize = bool(args.optimize or args.freeze or chooses_passes or args.verify or args.diff)
    if args.format == "pb" and not args.output and sys.stdout.isatty():
        raise InvalidArgumentError("a binary GraphDef is not for a terminal.", "add -o FILE.pb.")
    if args.format == "grt" and not args.output and sys.stdout.isatty():
        raise InvalidArgumentError("a compiled model is not for a terminal.", "add -o FILE.grt.")
    if args.function and args.format != "grt":
        raise InvalidArgumentError("--function is for a compiled model.", "add -o FILE.grt.")
    if args.format == "saved_model" and not args.output:
        raise InvalidArgumentError("a SavedModel is a folder.", "add -o FOLDER.")
    if args.format not in _READABLE and (args.plan or (args.diff and args.format != "html")):
        raise InvalidArgumentError(
            f"--format {args.format} has no room for {'--plan' if args.plan else '--diff'}.",
            "use summary, text or json, or run the command once for each.",
        )


def _read_inputs(subject: Subject, arguments: list[str]) -> Feeds:
    """Here a feed also makes its tensor an input of the graph, and needs no value."""
    bare = [text for text in arguments if "=" not in text and not text.endswith((".npy", ".npz"))]
    given = read_feeds(subject, [text for text in arguments if text not in bare])
    subject.cut_at([*map(subject.find_input, bare), *(given if arguments else ())])
    return given


def _plan(
    subject: Subject, given: Feeds, pipeline: Pipeline | None, args: argparse.Namespace
) -> summary.Facts:
    session = subject.open_session(
        optimize=True if pipeline is None else pipeline, device=args.device
    )
    shapes = read_shapes(subject, args.shape)
    ports = [*given, *subject.missing_inputs(by_tensor(given))]
    plan = session.plan(subject.fetches, [port.tensor for port in ports])

    def run(feeds: Feeds) -> object:
        return session.run(subject.fetches, by_tensor(feeds), timeout=_MOST_TRIAL_SECONDS)

    try:
        feeds, _ = run_on_random_inputs(subject, given, shapes, args.seed, run)
    except Error as error:
        note(f"a trial run failed: {error.cause} Give inputs with --shape or --feed.")
        return plans.plan_facts(plan, None)
    plan = session.plan(subject.fetches, list(by_tensor(feeds)))
    return plans.plan_facts(plan, {port.name: list(value.shape) for port, value in feeds.items()})


def _encoded(
    subject: Subject, result: Result, planned: summary.Facts, args: argparse.Namespace
) -> Iterable[bytes]:
    if args.format in ("pb", "pbtxt"):
        return serialize_graph(result.graph, text=args.format == "pbtxt")
    if args.format == "dot":
        return (f"{line}\n".encode() for line in dot_lines(_snapshot(result)))
    if args.format == "html":
        from graphrt.cli.page import render_page

        return [render_page(subject, result, planned).encode()]
    return _json(_all_facts(subject, result, planned, args))


def _snapshot(result: Result) -> Snapshot:
    return take_snapshot(result.graph, [port.tensor for port in result.outputs])


def _json(facts: summary.Facts) -> list[bytes]:
    return [json.dumps(facts, indent=1).encode(), b"\n"]


def _all_facts(
    subject: Subject, result: Result, planned: summary.Facts, args: argparse.Namespace
) -> summary.Facts:
    facts = summary.model_facts(subject, result, planned)
    if result.report:
        facts["passes"] = {name: vars(record) for name, record in result.report.passes.items()}
        facts |= {"rules": result.report.fired, "verified": result.is_verified}
    if args.diff:
        from graphrt.cli.history import diff_facts

        facts["diff"] = diff_facts(result.stages)
    return facts | summary.node_facts(_snapshot(result))


def _readable_lines(
    subject: Subject, result: Result, planned: summary.Facts, args: argparse.Namespace
) -> Iterator[Line]:
    if args.diff:
        from graphrt.cli.history import diff_lines

        yield from diff_lines(result.stages)
        yield []
    if args.format == "text":
        yield from listing_lines(_snapshot(result))
    else:
        yield from _summary_lines(subject, result, planned, args)
    if "plan" in planned:
        yield from plans.plan_lines(planned["plan"])


def _summary_lines(
    subject: Subject, result: Result, planned: summary.Facts, args: argparse.Namespace
) -> Iterator[Line]:
    facts = summary.model_facts(subject, result, planned)
    yield from summary.summary_lines(facts, subject.are_outputs_guessed)
    if result.report:
        rows: list[Line] = [[line] for line in str(result.report).split("\n")]
        yield from section("Passes", rows, "each verified to keep the answer" * result.is_verified)


def _tell_the_rest(subject: Subject, result: Result, args: argparse.Namespace) -> None:
    """What the user should know of a transformation, where the format has not said it."""
    if args.format == "summary" or not args.optimize:
        return
    if args.output:
        written: Line = [f"Wrote {args.output}"]
        write_lines([*_summary_lines(subject, result, {}, args), [], written], sys.stdout)
    elif result.report:
        for line in str(result.report).split("\n"):
            if " never fired: " in line:
                note(line)


def _write_bytes(pieces: Iterable[bytes], output: str | None, model: Location) -> None:
    if output is None:
        sys.stdout.buffer.writelines(pieces)
    else:
        with command.output_file(output, model) as file:
            file.writelines(pieces)


def _write_text(lines: Iterable[Line], output: str | None, model: Location) -> None:
    if output is None:
        write_lines(lines, sys.stdout)
    else:
        write_lines(lines, text := io.StringIO())
        _write_bytes([text.getvalue().encode()], output, model)


if __name__ == "__main__":
    sys.exit(main())
