"""Compiles RE2's patterns, which TensorFlow uses, for Python's `re`.

Text is matched as `as_text` decodes it, so a byte that is not UTF-8 is a lone surrogate, which no
class matches. `re` backtracks, so it lacks RE2's bound on time.
"""

from __future__ import annotations

import functools
import itertools
import re
import sys
import unicodedata

from graphrt.errors import InvalidArgumentError, UnimplementedError

Ranges = list[tuple[int, int]]

_MOST_REPEATS = 1000
_NOT_BYTES = r"\udc80-\udcff"
_CONTROLS = dict(zip("afnrtv", "\a\f\n\r\t\v", strict=True))
_ANCHORS = {"A": r"(?:\A)", "z": r"(?:\Z)", "b": r"(?a:\b)", "B": r"(?!(?a:\b))"}
# Named classes, as the first and last character of each range.
_PERL = {"d": "09", "s": "\t\n\f\r  ", "w": "09AZ__az"}
_POSIX = {
    "alnum": "09AZaz", "alpha": "AZaz", "ascii": "\0\x7f", "blank": "\t\t  ",
    "cntrl": "\0\x1f\x7f\x7f", "digit": "09", "graph": "!~", "lower": "az", "print": " ~",
    "punct": "!/:@[`{~", "space": "\t\r  ", "upper": "AZ", "word": "09AZ__az", "xdigit": "09AFaf",
}  # fmt: skip


@functools.lru_cache(128)
def compile_pattern(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(_Translator(pattern).translate())
    except (re.error, RecursionError, OverflowError) as error:
        raise InvalidArgumentError(
            f"the pattern {pattern!r} is not valid: {getattr(error, 'msg', 'it is too large')}.",
            "write it in RE2's syntax, which has no look-around and no back references.",
        ) from None


def _ranges(ends: str) -> Ranges:
    return list(zip(map(ord, ends[::2]), map(ord, ends[1::2]), strict=True))


def _complement(ranges: Ranges) -> Ranges:
    starts = [0, *(last + 1 for _, last in ranges)]
    stops = [*(first - 1 for first, _ in ranges), sys.maxunicode]
    return [(first, last) for first, last in zip(starts, stops, strict=True) if first <= last]


@functools.cache
def _category_runs() -> list[tuple[str, int, int]]:
    runs, first = [], 0
    categories = map(unicodedata.category, map(chr, range(sys.maxunicode + 1)))
    for category, run in itertools.groupby(categories):
        count = len(list(run))
        runs.append((category, first, first + count - 1))
        first += count
    return [run for run in runs if run[0] != "Cn"]


def _unicode_class(name: str) -> Ranges:
    if name == "Any":
        return _complement([])
    ranges = [(first, last) for kind, first, last in _category_runs() if name in (kind, kind[0])]
    if not ranges:
        raise UnimplementedError(
            f"the pattern uses the class {name!r}, but only general categories are supported.",
            "use one such as \\p{L}, or list the script's ranges.",
        )
    return ranges


class _Translator:
    """Applies the flags to each atom itself, since `re` cannot change them within a group."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.position = 0
        self.flags: list[set[str]] = [set()]  # for each open group

    def take(self, syntax: str) -> re.Match[str] | None:
        found = re.compile(syntax, re.DOTALL).match(self.pattern, self.position)
        if found:
            self.position = found.end()
        return found

    def translate(self) -> str:
        parts = []
        while self.position < len(self.pattern):
            parts.append(self.repetition() or self.structure() or self.atom())
        return "".join(parts)

    def repetition(self) -> str | None:
        syntax = r"([*+?]|\{([0-9]+)(?:,([0-9]*))?\})(\??)"
        if not (found := self.take(syntax)):
            return None
        if self.take(syntax):
            raise re.error("it repeats a repetition")
        if any(
            len(count) > 4 or int(count) > _MOST_REPEATS for count in found.group(2, 3) if count
        ):
            raise re.error(f"it repeats more than {_MOST_REPEATS} times")
        return found[1] + "?" * (bool(found[4]) != ("U" in self.flags[-1]))

    def structure(self) -> str | None:
        flags = self.flags[-1]
        if found := self.take(r"\(\?([imsU]*)(?:-([imsU]+))?([:)])"):
            changed = (flags | set(found[1])) - set(found[2] or "")
            if found[3] == ":":
                self.flags.append(changed)
                return "(?:"
            self.flags[-1] = changed
            return "(?#)"
        if self.take(r"\((?:\?P?<\w+>|(?!\?))"):
            self.flags.append(flags)
            return "("
        if self.take(r"\("):
            raise re.error("RE2 has no such kind of group")
        if self.take(r"\)"):
            if len(self.flags) == 1:
                raise re.error("a parenthesis is never opened")
            self.flags.pop()
            return ")"
        if found := self.take(r"[$^]"):
            return f"(?m:{found[0]})" if "m" in flags else _ANCHORS["A" if found[0] == "^" else "z"]
        if found := self.take(r"\\([AzbB])"):
            return _ANCHORS[found[1]]
        return "|" if self.take(r"\|") else None

    def atom(self) -> str:
        if found := self.take(r"\\Q(.*?)(?:\\E|\Z)"):
            return "".join(self.folded(re.escape(character)) for character in found[1])
        if self.take(r"\."):
            return f"[^{_NOT_BYTES}]" if "s" in self.flags[-1] else f"[^\\n{_NOT_BYTES}]"
        if found := self.take(r"\[(\^?)"):
            return self.one_of(self.bracketed(), found[1])
        if (ranges := self.named_class()) is not None:
            return self.one_of(ranges, "")
        return self.folded(re.escape(chr(self.character())))

    def folded(self, atom: str) -> str:
        return f"(?i:{atom})" if "i" in self.flags[-1] else atom

    def one_of(self, ranges: Ranges, negation: str) -> str:
        listed = "".join(f"\\U{first:08x}-\\U{last:08x}" for first, last in ranges)
        if not listed:
            return "(?!)"
        return f"(?:(?![{_NOT_BYTES}]){self.folded(f'[{negation}{listed}]')})"

    def bracketed(self) -> Ranges:
        ranges: Ranges = []
        start = self.position
        while self.position == start or not self.take(r"\]"):
            if found := self.take(r"\[:(\^?)([a-z]+):\]"):
                if found[2] not in _POSIX:
                    raise re.error(f"there is no class {found[0]}")
                named = _ranges(_POSIX[found[2]])
                ranges += _complement(named) if found[1] else named
            elif (escaped := self.named_class()) is not None:
                ranges += escaped
            else:
                first = self.character()
                ranges.append((first, self.character() if self.take(r"-(?!\])") else first))
        return ranges

    def named_class(self) -> Ranges | None:
        if found := self.take(r"\\([dswDSW])"):
            ranges, is_negated = _ranges(_PERL[found[1].lower()]), found[1].isupper()
        elif found := self.take(r"\\([pP])(?:\{(\^?)(\w+)\}|(\w))"):
            ranges = _unicode_class(found[3] or found[4])
            is_negated = (found[1] == "P") != bool(found[2])
        else:
            return None
        return _complement(ranges) if is_negated else ranges

    def character(self) -> int:
        if found := self.take(r"\\(0[0-7]{0,2}|[1-7][0-7]{1,2})"):
            return int(found[1], 8)
        if found := self.take(r"\\x(?:\{0*((?:10|[\da-fA-F])?[\da-fA-F]{1,4})\}|([\da-fA-F]{2}))"):
            return int(found[1] or found[2], 16)
        if found := self.take(r"\\([afnrtv])"):
            return ord(_CONTROLS[found[1]])
        if found := self.take(r"\\([\0-/:-@\[-`{-\x7f])|([^\\\udc80-\udcff])"):
            return ord(found[1] or found[2])
        if self.take(r"\\C"):
            raise UnimplementedError("the pattern uses \\C.", "match whole characters instead.")
        raise re.error(f"it cannot be read from position {self.position} on")
