"""Compiles the usual part of RE2's syntax to a program for kernels/text/regexes.pyx.

Anything else, such as flags, Unicode properties and every mistake, is left to RE2.
"""

from __future__ import annotations

import re
import sys
from array import array
from collections.abc import Collection
from typing import NamedTuple

Ranges = tuple[tuple[int, int], ...]  # of code points, with both ends


class Opcode:
    """Jumps are relative, so that code can be repeated."""

    ONE = 0  # a character of a set
    RUN = 1  # as many of them as there are, and then fewer
    FORK = 2  # to its first target, and if that fails to its second
    JUMP = 3
    SAVE = 4  # the position, as a mark
    AT_START = 5
    AT_END = 6
    AT_BOUNDARY = 7  # of a word, or with 0 not at one
    MATCH = 8


class Program(NamedTuple):
    """The three arguments of a Matcher, and what a caller must know of the pattern."""

    parts: tuple[bytes, bytes, bytes]
    groups: int
    may_be_empty: bool


class _Step(NamedTuple):
    opcode: int
    a: int = 0
    b: int = 0
    characters: Ranges = ()


class _UnservedError(Exception):
    pass


def _ranges(ends: str) -> Ranges:
    return tuple(zip(map(ord, ends[::2]), map(ord, ends[1::2]), strict=True))


_LONGEST_PROGRAM = 1000
_LONGEST_PATTERN = 2000
_DEEPEST = 20
_IN_SET, _SEE_RANGES = 1, 2
_SHORTHANDS = {"d": "09", "s": "\t\n\f\r  ", "w": "09AZ__az"}
_CONTROLS = dict(zip("afnrtv", "\a\f\n\r\t\v", strict=True))
_NAMED = {
    "alnum": "09AZaz", "alpha": "AZaz", "ascii": "\0\x7f", "blank": "\t\t  ", "digit": "09",
    "cntrl": "\0\x1f\x7f\x7f", "graph": "!~", "lower": "az", "print": " ~", "punct": "!/:@[`{~",
    "space": "\t\r  ", "upper": "AZ", "word": "09AZ__az", "xdigit": "09AFaf",
}  # fmt: skip
_ANCHORS = {
    **dict.fromkeys(("^", r"\A"), _Step(Opcode.AT_START)),
    **dict.fromkeys(("$", r"\z"), _Step(Opcode.AT_END)),
    r"\b": _Step(Opcode.AT_BOUNDARY, 1),
    r"\B": _Step(Opcode.AT_BOUNDARY, 0),
}


def compile_pattern(pattern: bytes, saved_groups: Collection[int] = ()) -> Program | None:
    try:
        parser = _Parser(pattern.decode(), saved_groups)
        code = [*parser.whole(), _Step(Opcode.MATCH)]
    except (UnicodeError, _UnservedError):
        return None
    first, may_be_empty = _first_characters(code[:-1])
    words, tables, ranges = array("i"), bytearray(_table(first)), array("i")
    places: dict[Ranges, tuple[int, int, int]] = {}
    for step in code:
        if step.opcode not in (Opcode.ONE, Opcode.RUN):
            words.extend((step.opcode, step.a, step.b, 0))
            continue
        if step.characters not in places:
            start = len(ranges) // 2
            ranges.extend(end for pair in step.characters if pair[1] > 0x7F for end in pair)
            places[step.characters] = len(tables) // 256, start, len(ranges) // 2
            tables += _table(step.characters)
        words.extend((step.opcode, *places[step.characters]))
    return Program((bytes(words), bytes(tables), bytes(ranges)), parser.groups, may_be_empty)


def _table(characters: Ranges) -> bytes:
    table = bytearray(256)
    for low, high in characters:
        for code in range(low, min(high, 0x7F) + 1):
            table[code] = _IN_SET
        if high > 0x7F:
            table[0x80:] = [_SEE_RANGES] * 0x80
    return bytes(table)


def _first_characters(code: list[_Step]) -> tuple[Ranges, bool]:
    """Those that it can take first, and whether it can reach its end without taking any."""
    found: Ranges = ()
    seen, waiting = set(), [0]
    while waiting:
        if (at := waiting.pop()) in seen:
            continue
        seen.add(at)
        if at < len(code):
            opcode, a, b, characters = code[at]
            found += characters
            jumps = {Opcode.ONE: (), Opcode.FORK: (a, b), Opcode.JUMP: (a,)}.get(opcode, (1,))
            waiting += [at + jump for jump in jumps]
    return found, len(code) in seen


def _complement(characters: Ranges) -> Ranges:
    gaps, start = [], 0
    for low, high in [*sorted(characters), (sys.maxunicode + 1, 0)]:
        if start < low:
            gaps.append((start, low - 1))
        start = max(start, high + 1)
    return tuple(gaps)


def _checked(code: list[_Step]) -> list[_Step]:
    if len(code) > _LONGEST_PROGRAM:
        raise _UnservedError
    return code


def _repeated(code: list[_Step], least: int, most: int | None, is_lazy: bool) -> list[_Step]:
    def fork(skipped: int) -> _Step:
        first, second = (skipped + 1, 1) if is_lazy else (1, skipped + 1)
        return _Step(Opcode.FORK, first, second)

    if _first_characters(code)[1] and (least, most) != (0, 1):
        raise _UnservedError  # engines differ on a repeat of nothing
    if most is None and len(code) == 1 and not is_lazy:
        return _checked([*code * least, code[0]._replace(opcode=Opcode.RUN)])
    if most is None:
        loop = [fork(len(code) + 1), *code, _Step(Opcode.JUMP, -len(code) - 1)]
        return _checked(code * least + loop)
    if most < max(least, 1):
        raise _UnservedError
    rest: list[_Step] = []
    for _ in range(most - least):
        rest = _checked([fork(len(code) + len(rest)), *code, *rest])
    return _checked(code * least + rest)


class _Parser:
    def __init__(self, pattern: str, saved_groups: Collection[int]) -> None:
        self.pattern, self.saved_groups = pattern, saved_groups
        self.at = self.groups = 0

    def take(self, form: str) -> re.Match[str] | None:
        if found := re.compile(form, re.DOTALL).match(self.pattern, self.at):
            self.at = found.end()
        return found

    def expect(self, form: str) -> re.Match[str]:
        if (found := self.take(form)) is None:
            raise _UnservedError
        return found

    def whole(self) -> list[_Step]:
        if len(self.pattern) > _LONGEST_PATTERN:
            raise _UnservedError
        code = self.alternatives(0)
        self.expect(r"\Z")
        return code

    def alternatives(self, depth: int) -> list[_Step]:
        choices = [self.sequence(depth)]
        while self.take(r"\|"):
            choices.append(self.sequence(depth))
        code = choices.pop()
        for choice in reversed(choices):
            fork, leave = _Step(Opcode.FORK, 1, len(choice) + 2), _Step(Opcode.JUMP, len(code) + 1)
            code = _checked([fork, *choice, leave, *code])
        return code

    def sequence(self, depth: int) -> list[_Step]:
        code: list[_Step] = []
        while self.pattern[self.at : self.at + 1] not in ("", "|", ")"):
            atom = self.atom(depth)
            count = "(0|[1-9][0-9]?)"
            if found := self.take(rf"(?:([*+?])|\{{{count}(,{count}?)?\}})(\??)"):
                sign, least, comma, most, lazy = found.groups()
                bounds = {"*": (0, None), "+": (1, None), "?": (0, 1)}.get(sign) or (
                    int(least),
                    int(most) if most else None if comma else int(least),
                )
                atom = _repeated(atom, *bounds, bool(lazy))
            code = _checked(code + atom)
        return code

    def atom(self, depth: int) -> list[_Step]:
        if found := self.take(r"[$^]|\\[AzbB]"):
            return [_ANCHORS[found[0]]]
        if depth < _DEEPEST and (found := self.take(r"\((\?:)?")):
            self.groups += not found[1]
            group = self.groups if not found[1] and self.groups in self.saved_groups else None
            code = self.alternatives(depth + 1)
            self.expect(r"\)")
            if group is None:
                return code
            return [_Step(Opcode.SAVE, 2 * group), *code, _Step(Opcode.SAVE, 2 * group + 1)]
        if self.take(r"\."):
            characters = _complement(_ranges("\n\n"))
        elif found := self.take(r"\[(\^?)"):
            characters = _complement(self.members()) if found[1] else self.members()
        else:
            characters = self.shorthand() or ((self.character(r"[^\\*+?{(]"),) * 2,)  # type: ignore[assignment]
        return [_Step(Opcode.ONE, characters=characters)]

    def members(self) -> Ranges:
        """Of a class, up to its closing bracket; which may also be its first member."""
        characters: Ranges = ()
        while not (characters and self.take(r"\]")):
            if self.take(r"\[:"):
                characters += _ranges(_NAMED[self.expect(f"({'|'.join(_NAMED)}):]")[1]])
            elif found := self.shorthand():
                characters += found
            else:
                low = self.character(r"[^\\]")
                high = self.character(r"[^\\]") if self.take(r"-(?!\])") else low
                if high < low:
                    raise _UnservedError
                characters += ((low, high),)
        return characters

    def shorthand(self) -> Ranges:
        if (found := self.take(r"\\([dswDSW])")) is None:
            return ()
        characters = _ranges(_SHORTHANDS[found[1].lower()])
        return _complement(characters) if found[1].isupper() else characters

    def character(self, plain: str) -> int:
        if found := self.take(r"\\x(?:([0-9a-fA-F]{2})|\{([0-9a-fA-F]{1,5})\})"):
            return int(found[1] or found[2], 16)
        if found := self.take(r"\\([afnrtv -/:-@\[-`{-~])"):
            return ord(_CONTROLS.get(found[1], found[1]))
        return ord(self.expect(plain)[0])
