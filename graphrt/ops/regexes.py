"""Ops that match and replace by regular expressions, in RE2's syntax."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir.declare import ArrayModule, op
from graphrt.ir.values import Array
from graphrt.ops._strings import EachString, as_bytes, as_text, map_elements


def _compile(pattern: str) -> re.Pattern[str]:
    from graphrt.ops._re2 import compile_pattern

    return compile_pattern(pattern)


def _full_match(strings: Array, pattern: str) -> Array:
    match = _compile(pattern).fullmatch
    return map_elements(lambda string: match(as_text(string)) is not None, strings, np.bool_)


def _matches(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """As RE2 finds them: an empty match may not follow another match directly."""
    position, last_end = 0, -1
    while position <= len(text) and (found := pattern.search(text, position)):
        if found.end() == last_end:
            position += 1
        else:
            yield found
            position = last_end = found.end()


def _replace(strings: Array, pattern: str, rewrite: str, replaces_all: bool) -> Array:
    compiled = _compile(pattern)
    pieces = re.split(r"\\(.?)", rewrite, flags=re.DOTALL)  # literals, with escapes between them
    if not all(len(escape) == 1 and escape in "0123456789\\" for escape in pieces[1::2]):
        raise InvalidArgumentError(
            f"the rewrite {rewrite!r} has a stray backslash.",
            "write \\0 to \\9 for a group, and \\\\ for a backslash.",
        )
    groups = {at: int(pieces[at]) for at in range(1, len(pieces), 2) if pieces[at] != "\\"}
    if max(groups.values(), default=0) > compiled.groups:
        return strings  # as RE2 does

    def replace(string: bytes) -> bytes:
        text, parts, done = as_text(string), [], 0
        for found in _matches(compiled, text):
            for at, group in groups.items():
                pieces[at] = found[group] or ""
            parts += [text[done : found.start()], *pieces]
            done = found.end()
            if not replaces_all:
                break
        return as_bytes("".join(parts) + text[done:])

    return map_elements(replace, strings)


@op("RegexFullMatch", "input: string, pattern: string", "output: bool")
class RegexFullMatch(EachString):
    """Whether the pattern matches the whole of each string."""

    def evaluate(self, xp: ArrayModule, strings: Array, pattern: Array) -> Array:
        return _full_match(strings, as_text(pattern.item()))


@op("StaticRegexFullMatch", "input: string", "output: bool")
class StaticRegexFullMatch(EachString):
    """RegexFullMatch, with the pattern as an attribute."""

    pattern: str

    def evaluate(self, xp: ArrayModule, strings: Array) -> Array:
        return _full_match(strings, self.pattern)


@op("RegexReplace", "input: string, pattern: string, rewrite: string", "output: string")
class RegexReplace(EachString):
    """Replaces each match, or the first, by `rewrite`, in which \\1 stands for the first group."""

    replace_global: bool = True

    def evaluate(self, xp: ArrayModule, strings: Array, pattern: Array, rewrite: Array) -> Array:
        texts = as_text(pattern.item()), as_text(rewrite.item())
        return _replace(strings, *texts, self.replace_global)


@op("StaticRegexReplace", "input: string", "output: string")
class StaticRegexReplace(EachString):
    """RegexReplace, with the pattern and the rewrite as attributes."""

    pattern: str
    rewrite: str
    replace_global: bool = True

    def evaluate(self, xp: ArrayModule, strings: Array) -> Array:
        return _replace(strings, self.pattern, self.rewrite, self.replace_global)
