"""Ops that match and replace by regular expressions, with RE2, which never backtracks."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir.declare import ArrayModule, op
from graphrt.ir.values import Array
from graphrt.ops.text.string_arrays import (
    EachString,
    as_bytes,
    as_text,
    check_text,
    map_elements,
    shown,
)


@functools.lru_cache(128)
def _compile(pattern: bytes) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise InvalidArgumentError(
            f"the pattern {shown(pattern)} is not valid: {shown(error.args[0])}.",
            "write it in RE2's syntax, which has no look-around and no back references.",
        ) from None


def _full_match(strings: Array, pattern: bytes) -> Array:
    match = _compile(pattern).fullmatch
    return map_elements(lambda string: match(string) is not None, strings, np.bool_)


def _matches(pattern: Any, string: bytes) -> Iterator[Any]:
    """Unlike with `finditer`, an empty match may not follow another or split a character."""
    position, last_end = 0, -1
    while position <= len(string) and (found := pattern.search(string, position)):
        if (end := found.end()) == last_end:
            character = as_text(string[position : position + 4])[:1]
            position += len(as_bytes(character)) or 1
        else:
            yield found
            position = last_end = end


def _replace(strings: Array, pattern: bytes, rewrite: bytes, replaces_all: bool) -> Array:
    compiled = _compile(pattern)
    pieces = re.split(rb"\\(.?)", rewrite, flags=re.DOTALL)  # literals, with escapes between them
    if not all(escape.isdigit() or escape == b"\\" for escape in pieces[1::2]):
        raise InvalidArgumentError(
            f"the rewrite {shown(rewrite)} has a stray backslash.",
            "write \\0 to \\9 for a group, and \\\\ for a backslash.",
        )
    groups = {at: int(pieces[at]) for at in range(1, len(pieces), 2) if pieces[at].isdigit()}
    if max(groups.values(), default=0) > compiled.groups:
        return strings  # as RE2 does

    made = 0

    def replace(string: bytes) -> bytes:
        nonlocal made
        parts, done = [], 0
        for found in _matches(compiled, string):
            for at, group in groups.items():
                pieces[at] = found[group] or b""
            parts += [string[done : found.start()], *pieces]
            done = found.end()
            if not replaces_all:
                break
        parts.append(string[done:])
        made += sum(map(len, parts))
        check_text(made)
        return b"".join(parts)

    return map_elements(replace, strings)


@op("RegexFullMatch", "input: string, pattern: string", "output: bool")
class RegexFullMatch(EachString):
    """Whether the pattern matches the whole of each string."""

    def evaluate(self, xp: ArrayModule, strings: Array, pattern: Array) -> Array:
        return _full_match(strings, pattern.item())


@op("StaticRegexFullMatch", "input: string", "output: bool")
class StaticRegexFullMatch(EachString):
    """RegexFullMatch, with the pattern as an attribute."""

    pattern: str

    def evaluate(self, xp: ArrayModule, strings: Array) -> Array:
        return _full_match(strings, as_bytes(self.pattern))


@op("RegexReplace", "input: string, pattern: string, rewrite: string", "output: string")
class RegexReplace(EachString):
    """Replaces each match, or the first, by `rewrite`, in which \\1 stands for the first group."""

    replace_global: bool = True

    def evaluate(self, xp: ArrayModule, strings: Array, pattern: Array, rewrite: Array) -> Array:
        return _replace(strings, pattern.item(), rewrite.item(), self.replace_global)


@op("StaticRegexReplace", "input: string", "output: string")
class StaticRegexReplace(EachString):
    """RegexReplace, with the pattern and the rewrite as attributes."""

    pattern: str
    rewrite: str
    replace_global: bool = True

    def evaluate(self, xp: ArrayModule, strings: Array) -> Array:
        return _replace(
            strings, as_bytes(self.pattern), as_bytes(self.rewrite), self.replace_global
        )
