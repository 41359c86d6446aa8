"""Lines of styled text. Everything shown passes through `write_lines`, which escapes it."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, TextIO

from graphrt.errors import printable

_WIDEST_ALIGNED = 56  # a longer cell pushes its own row aside rather than the whole column


class Styled(NamedTuple):
    text: str
    style: str  # as rich spells it: "bold red"


Span = str | Styled
Line = list[Span]


def write_lines(lines: Iterable[Line], stream: TextIO) -> None:
    paint = _painter(stream)
    for line in lines:
        spans = (printable(span) if isinstance(span, str) else paint(span) for span in line)
        stream.write("".join(spans).rstrip(" ") + "\n")


def _painter(stream: TextIO) -> Callable[[Styled], str]:
    if not stream.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return lambda span: printable(span.text)
    from rich.style import Style

    return lambda span: Style.parse(span.style).render(printable(span.text))


def note(text: str) -> None:
    """Tell the user something that is no part of the output."""
    write_lines([[Styled("note: ", "bold yellow"), text]], sys.stderr)


def dim(text: str) -> Styled:
    return Styled(text, "dim")


def section(title: str, lines: Iterable[Line], remark: str = "") -> Iterator[Line]:
    yield []
    yield [Styled(title, "bold"), dim(f"  {remark}" if remark else "")]
    yield from (["  ", *line] for line in lines)


def table(rows: Iterable[Sequence[Span]], right: Collection[int] = ()) -> list[Line]:
    """`rows` in columns, of which those in `right` are aligned to the right."""
    rows = list(rows)
    widths: dict[int, int] = {}
    for row in rows:
        for column, cell in enumerate(row):
            widths[column] = max(widths.get(column, 0), min(_width(cell), _WIDEST_ALIGNED))
    lines = []
    for row in rows:
        line: Line = []
        for column, cell in enumerate(row):
            padding = " " * (widths[column] - _width(cell))
            line += [padding, cell, "  "] if column in right else [cell, padding, "  "]
        lines.append(line)
    return lines


def _width(cell: Span) -> int:
    return len(printable(cell if isinstance(cell, str) else cell.text))


def abridged(lines: list[Line], most: int, where: str) -> list[Line]:
    """The first `most` lines, and `where` to find the others."""
    if len(lines) <= most + 1:
        return lines
    return [*lines[:most], [dim(f"... and {len(lines) - most:,} more; {where}")]]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def byte_size(count: int) -> str:
    for unit, size in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} B"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"
