"""What both commands share: common arguments, and ending without a traceback."""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO

from graphrt import limits
from graphrt.cli.terminal import Line, Styled, write_lines
from graphrt.errors import Error, InvalidArgumentError
from graphrt.fs import files
from graphrt.fs.files import Location
from graphrt.version import __version__

_INTERRUPTED = 130
_REPEATABLE: dict[str, Any] = {"action": "extend", "nargs": "+", "default": []}


def new_parser(name: str, description: str) -> argparse.ArgumentParser:
    """A parser with the arguments that choose a model, its outputs and its inputs."""
    parser = argparse.ArgumentParser(
        prog=name, usage="%(prog)s MODEL [options]", description=description, allow_abbrev=False
    )
    parser.add_argument(
        "model", metavar="MODEL", help="a GraphDef, .meta file, SavedModel or checkpoint"
    )
    parser.add_argument("--version", action="version", version=f"graphrt {__version__}")
    add = parser.add_argument_group("the model").add_argument
    add("--signature", metavar="NAME", help="of a SavedModel (default: serving_default)")
    add("--tags", metavar="A,B", help="which of a SavedModel's graphs (default: serve)")
    add("--checkpoint", metavar="PREFIX", help="the weights (default: those beside the model)")
    add("--initialize", action="store_true", help="give variables their initial values instead")
    add("--fetch", metavar="NAME", help="an output (default: the likely ones)", **_REPEATABLE)
    add = parser.add_argument_group("its inputs").add_argument
    add(
        "--feed",
        metavar="NAME=FILE.npy",
        help="an input; also NAME=JSON, NAME=@FILE for a file's bytes, or FILE.npz for several",
        **_REPEATABLE,
    )
    add("--shape", metavar="NAME=1,2,3", help="the shape of a random input", **_REPEATABLE)
    add("--seed", type=at_least(0), default=0, metavar="N", help="of the random inputs")
    return parser


def at_least(lowest: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < lowest:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, {lowest} or more")
        return int(text)

    return whole_number


def output_file(name: str, model: Location) -> contextlib.AbstractContextManager[BinaryIO]:
    """A file that appears whole or not at all, and never in the model's place."""
    path = files.expanded(name)
    if files.is_file(path) and files.is_same(path, model):
        raise InvalidArgumentError(f"{name!r} is the model itself.", "write to another file.")
    return files.replacing(path)


def execute(
    parser: argparse.ArgumentParser,
    work: Callable[[argparse.Namespace], None],
    argv: Sequence[str] | None,
) -> int:
    """Do `work` with the parsed arguments, and give the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            with limits.reporting_exhaustion():
                work(parser.parse_args(argv))
        finally:
            _flush()
    except BrokenPipeError:
        return 0  # the reader has seen all it wants
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as fault:
        if os.environ.get("GRAPHRT_TRACEBACK"):
            raise
        write_lines(_error_lines(parser.prog, fault), sys.stderr)
        return 1
    return 0


def _flush() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        # Python would flush again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _error_lines(command: str, fault: Exception) -> list[Line]:
    first, *rest = str(fault).split("\n")
    if not isinstance(fault, Error | OSError):
        rest.append("To see where it happened, set GRAPHRT_TRACEBACK=1.")
    kind = Styled(f"{type(fault).__name__}: ", "bold red")
    details: list[Line] = [[line] for line in rest]
    return [[f"{command}: ", kind, first], *details]
