"""`graph-run`: runs a model on given or random inputs, and times it."""

from __future__ import annotations

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from graphrt.cli import command, plans, results
from graphrt.cli.feeding import Feeds, by_tensor, read_feeds, read_shapes
from graphrt.cli.random_inputs import run_on_random_inputs
from graphrt.cli.subject import Subject
from graphrt.cli.terminal import Line, counted, duration, section, table, write_lines
from graphrt.errors import InvalidArgumentError
from graphrt.ir.values import Array
from graphrt.runtime.session import Session

_BENCH_SECONDS = 1.0
_FEWEST_RUNS, _MOST_RUNS = 3, 100_000
_PROFILE_RUNS = 5


def main(argv: Sequence[str] | None = None) -> int:
    return command.execute(_parser(), _run, argv)


def _parser() -> argparse.ArgumentParser:
    parser = command.new_parser("graph-run", "Run a model on given or random inputs, and time it.")
    add = parser.add_argument_group("running").add_argument
    add("--random", action="store_true", help="make up the inputs that are not fed")
    add(
        "-o",
        "--output",
        metavar="OUT.npz",
        help="save the outputs; .npy takes a single one, and .html draws the profile instead",
    )
    add("--threads", type=command.at_least(1), metavar="N", help="(default: the usable cores)")
    add("--device", metavar="D", help="cpu, gpu, auto or a name (default: as the nodes say)")
    add("--no-optimize", action="store_true", help="run the graph as it is written")
    add("--timeout", type=float, metavar="SECONDS", help="stop a run that takes longer")
    add = parser.add_argument_group("timing").add_argument
    add("--bench", action="store_true", help="time repeated runs, for about a second")
    add(
        "--profile",
        nargs="?",
        const="",
        metavar="TRACE.json",
        help="time each instruction, and write a Chrome trace if a file is named",
    )
    add("--runs", type=command.at_least(1), metavar="N", help="how many runs to time")
    return parser


def _run(args: argparse.Namespace) -> None:
    began = time.perf_counter()
    page = _take_page(args)
    subject = Subject(args)
    given, shapes = read_feeds(subject, args.feed), read_shapes(subject, args.shape)
    _check_arguments(subject, given, args)
    session = subject.open_session(
        optimize=not args.no_optimize, threads=args.threads, device=args.device
    )

    def run(feeds: Feeds) -> list[Any]:
        return session.run(subject.fetches, by_tensor(feeds), timeout=args.timeout)

    feeds, values = run_on_random_inputs(subject, given, shapes, args.seed, run)
    start_up = time.perf_counter() - began
    outputs = {p.name: results.as_array(v) for p, v in zip(subject.outputs, values, strict=False)}
    if args.output:
        _save(outputs, subject, args.output)
    # Every file is written before anything is shown, in case the reader of a pipe leaves early.
    lines = list(_value_lines(subject, given, feeds, outputs))
    if args.bench:
        call = session.make_callable(subject.fetches, list(by_tensor(feeds)))
        times = _time_runs(call, list(feeds.values()), args.runs, args.timeout)
        lines += _bench_lines(times, start_up, session.threads)
    if args.profile is not None:
        lines += _profile(session, subject, feeds, page, args)
    write_lines(lines[1:], sys.stdout)


def _take_page(args: argparse.Namespace) -> str | None:
    """The name of a web page, which may stand in place of the outputs' file or the trace's."""
    for option in ("output", "profile"):
        if (name := getattr(args, option) or "").lower().endswith((".html", ".htm")):
            setattr(args, option, None)
            args.profile = args.profile or ""
            return str(name)
    return None


def _check_arguments(subject: Subject, given: Feeds, args: argparse.Namespace) -> None:
    only_times = (args.bench or args.profile is not None) and not args.feed
    missing = subject.missing_inputs(by_tensor(given))
    if missing and not (args.random or args.shape or only_times):
        raise InvalidArgumentError(
            f"no value is fed to {', '.join(f'{port.name!r} {port.type}' for port in missing)}.",
            f"give --feed {missing[0].name}=FILE.npy, or --random.",
        )
    for port in subject.outputs:
        if port.tensor.dtype.is_handle:
            raise InvalidArgumentError(
                f"{port.name!r} is a {port.tensor.dtype} handle, which cannot be shown or saved.",
                "fetch a node that reads it.",
            )
    if (args.output or "").endswith(".npy") and len(subject.outputs) != 1:
        raise InvalidArgumentError(
            f"a .npy file holds one array, but there are {len(subject.outputs)} outputs.",
            "write a .npz file, or choose one with --fetch.",
        )


def _save(outputs: dict[str, Array], subject: Subject, name: str) -> None:
    with command.output_file(name, subject.model.path) as file:
        if name.endswith(".npy"):
            results.write_npy(file, *next(iter(outputs.items())))
        else:
            results.write_npz(file, outputs)


def _value_lines(
    subject: Subject, given: Feeds, feeds: Feeds, outputs: dict[str, Array]
) -> Iterator[Line]:
    for title, values in (
        ("Inputs", {port.name: value for port, value in given.items()}),
        ("Random inputs", {port.name: feeds[port] for port in feeds if port not in given}),
        ("Outputs", outputs),
    ):
        if values:
            yield from section(title, results.value_lines(values))
    if subject.targets:
        yield from section("Also run", ([op.name] for op in subject.targets))


def _time_runs(
    call: Callable[..., Any], values: list[Array], runs: int | None, timeout: float | None
) -> list[float]:
    call(*values, timeout=timeout)
    deadline = time.perf_counter() + _BENCH_SECONDS
    times: list[float] = []
    for _ in range(runs or _MOST_RUNS):
        start = time.perf_counter()
        call(*values, timeout=timeout)
        stop = time.perf_counter()
        times.append(stop - start)
        if runs is None and stop > deadline and len(times) >= _FEWEST_RUNS:
            break
    return times


def _bench_lines(times: list[float], start_up: float, threads: int) -> Iterator[Line]:
    figures = {
        "median": statistics.median(times),
        "fastest": min(times),
        "90th percentile": sorted(times)[len(times) * 9 // 10],
        "load to first result": start_up,
    }
    rows = table(([name, duration(seconds)] for name, seconds in figures.items()), right={1})
    return section("Time", rows, f"{counted(len(times), 'run')} on {counted(threads, 'thread')}")


def _profile(
    session: Session, subject: Subject, feeds: Feeds, page: str | None, args: argparse.Namespace
) -> Iterator[Line]:
    plan = session.plan(subject.fetches, list(by_tensor(feeds)))
    profile = session.profile(subject.fetches, by_tensor(feeds), runs=args.runs or _PROFILE_RUNS)
    if page:
        from graphrt.cli.page import render_profile

        text = render_profile(subject, plan, profile, feeds, session.threads)
        with command.output_file(page, subject.model.path) as file:
            file.write(text.encode())
    if args.profile:
        with command.output_file(args.profile, subject.model.path) as file:
            file.write(json.dumps(plans.chrome_trace(profile)).encode())
    return plans.profile_lines(plan, profile)


if __name__ == "__main__":
    sys.exit(main())
