"""Reads MLIR bytecode into plain data: functions, whose ops name their values by number.

file     magic, version, producer, sections
op       name, a mask of its parts, location, then of these: attributes, properties, result types,
         operands, successors, orders of uses, regions
region   blocks, number of values; a block has its arguments' types, then its ops
"""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

from graphrt import limits
from graphrt.errors import UnimplementedError, printable
from graphrt.formats.stablehlo.cursor import Cursor, damaged, item
from graphrt.formats.stablehlo.vhlo import ATTRIBUTES, Attributes, Entry, Tables
from graphrt.ir import deadline

_MAGIC = b"ML\xefR"
_NEWEST_VERSION = 6
_STRINGS, _DIALECTS, _ENTRIES, _ENTRY_SIZES, _OPS, _PROPERTIES = 0, 1, 2, 3, 4, 8
_HAS_ATTRIBUTES, _HAS_RESULTS, _HAS_OPERANDS, _HAS_SUCCESSORS = 1, 2, 4, 8
_HAS_REGIONS, _HAS_USE_ORDERS, _HAS_PROPERTIES = 16, 32, 64


class Instruction(NamedTuple):
    """`name` is as stored, such as "vhlo.add_v1". Types are indexes into the module's tables."""

    name: str
    attrs: Attributes
    operands: list[int]
    results: list[int]
    types: list[int]
    regions: list[Region]


class Region(NamedTuple):
    """Its last instruction returns. It may read the values of the regions around it."""

    arguments: list[int]
    types: list[int]
    instructions: list[Instruction]


class Module(NamedTuple):
    functions: dict[str, Region]
    tables: Tables


def read_module(data: bytes) -> Module:
    return _Reader(data).read()


class _Reader:
    def __init__(self, data: bytes) -> None:
        cursor = Cursor(data)
        if data[: len(_MAGIC)] != _MAGIC:
            raise damaged("it does not begin as MLIR bytecode does")
        cursor.take(len(_MAGIC))
        self._version = cursor.number()
        producer = cursor.take(max(data.find(b"\0", cursor.position), 0) + 1 - cursor.position)
        if self._version > _NEWEST_VERSION:
            raise UnimplementedError(
                f"its module is MLIR bytecode of version {self._version}, from "
                f"{printable(producer[:40].decode('latin-1'))}; the newest known is "
                f"{_NEWEST_VERSION}.",
                "upgrade graphrt, or export the model with an earlier JAX.",
            )
        self._sections: dict[int, Cursor] = {}
        while cursor.left:
            code, content = cursor.section()
            self._sections[code] = content
        self._strings = self._read_strings(self._section(_STRINGS))
        self._dialects, self._names = self._read_dialects(self._section(_DIALECTS))
        self._tables = Tables(self._strings, *self._read_entries())
        stored = self._sections.get(_PROPERTIES)
        self._properties = stored.listed(lambda: stored.part(stored.number())) if stored else []
        self._numbers = itertools.count()
        self._instruction_count = 0

    def read(self) -> Module:
        top = self._block(self._section(_OPS), [], 0, 0).instructions
        members = [i for op in top for region in op.regions for i in region.instructions]
        functions = {
            str(member.attrs["sym_name"]): member.regions[0]
            for member in members
            if member.name == "vhlo.func_v1" and member.regions
        }
        return Module(functions, self._tables)

    def _section(self, code: int) -> Cursor:
        if code not in self._sections:
            raise damaged(f"it lacks section {code}")
        return self._sections[code]

    @staticmethod
    def _read_strings(cursor: Cursor) -> list[bytes]:
        return [cursor.take(size)[:-1] for size in reversed(cursor.listed(cursor.number))]

    def _text(self, index: int) -> str:
        return item(self._strings, index, "string").decode("utf-8", "replace")

    def _read_dialects(self, cursor: Cursor) -> tuple[list[str], list[str]]:
        def dialect() -> str:
            index, has_version = cursor.flagged() if self._version else (cursor.number(), False)
            if has_version:
                cursor.section()
            return self._text(index)

        dialects, names = cursor.listed(dialect), []
        if self._version >= 4:
            cursor.number()  # of all the names
        while cursor.left:
            prefix = item(dialects, cursor.number(), "dialect")
            indexes = cursor.listed(lambda: cursor.number() >> (self._version >= 5))
            names += [f"{prefix}.{self._text(index)}" for index in indexes]
        return dialects, names

    def _read_entries(self) -> tuple[list[Entry], list[Entry]]:
        sizes, data = self._section(_ENTRY_SIZES), self._section(_ENTRIES)
        attribute_count, _ = sizes.number(), sizes.number()
        entries = []
        while sizes.left:
            dialect = item(self._dialects, sizes.number(), "dialect")
            for size, is_binary in sizes.listed(sizes.flagged):
                entries.append(Entry(dialect if is_binary else "text", data.part(size)))
        return entries[:attribute_count], entries[attribute_count:]

    def _region(self, cursor: Cursor, scope: list[int], depth: int) -> Region:
        """`scope` has the number of each value that it may read; its own are added meanwhile."""
        if depth > limits.current().nesting:
            raise limits.exceeded("nesting", "its StableHLO module nests regions too deeply")
        blocks = cursor.number()
        if blocks > 1:
            raise damaged("a region has several blocks")
        if not blocks:
            return Region([], [], [])
        first = len(scope)
        scope += itertools.islice(self._numbers, cursor.checked(cursor.number()))
        region = self._block(cursor, scope, first, depth)
        del scope[first:]
        return region

    def _block(self, cursor: Cursor, scope: list[int], position: int, depth: int) -> Region:
        def argument_type() -> int:
            index, has_place = cursor.flagged() if self._version >= 4 else (cursor.number(), True)
            if has_place:
                cursor.number()
            return index

        count, has_arguments = cursor.flagged()
        types = cursor.listed(argument_type) if has_arguments else []
        if has_arguments and self._version >= 3 and cursor.byte() & _HAS_USE_ORDERS:
            _skip_use_orders(cursor, len(types))
        region = Region(_defined(scope, position, len(types)), types, [])
        position += len(types)
        for _ in deadline.checking(range(cursor.checked(count))):
            region.instructions.append(self._instruction(cursor, scope, position, depth))
            position += len(region.instructions[-1].results)
        return region

    def _instruction(self, cursor: Cursor, scope: list[int], at: int, depth: int) -> Instruction:
        self._instruction_count += 1
        if self._instruction_count > limits.current().nodes:
            raise limits.exceeded("nodes", "its StableHLO module has too many ops")
        name, mask = item(self._names, cursor.number(), "op"), cursor.byte()
        cursor.number()  # its place in the source
        notes: Any = self._tables.attribute(cursor.number()) if mask & _HAS_ATTRIBUTES else None
        indexes = dict(notes.indexes) if isinstance(notes, Attributes) else {}
        if mask & _HAS_PROPERTIES:
            stored = item(self._properties, cursor.number(), "properties").copy()
            indexes |= {key: stored.number() for key in ATTRIBUTES.get(name, ())}
        types = cursor.listed(cursor.number) if mask & _HAS_RESULTS else []
        operands = cursor.listed(cursor.number) if mask & _HAS_OPERANDS else []
        operands = [item(scope, index, "value") for index in operands]
        if mask & _HAS_SUCCESSORS:
            raise damaged("an op jumps to another block")
        if mask & _HAS_USE_ORDERS:
            _skip_use_orders(cursor, len(types))
        count, is_isolated = cursor.flagged() if mask & _HAS_REGIONS else (0, False)
        inner = cursor.section()[1] if count and is_isolated and self._version >= 2 else cursor
        regions = [
            self._region(inner, [] if is_isolated else scope, depth + 1)
            for _ in range(inner.checked(count))
        ]
        attrs, results = Attributes(indexes, self._tables), _defined(scope, at, len(types))
        return Instruction(name, attrs, operands, results, types, regions)


def _defined(scope: list[int], position: int, count: int) -> list[int]:
    if position + count > len(scope):
        raise damaged("a region has more values than it states")
    return scope[position : position + count]


def _skip_use_orders(cursor: Cursor, value_count: int) -> None:
    for _ in range(cursor.checked(cursor.number()) if value_count > 1 else 1):
        if value_count > 1:
            cursor.number()
        for _ in range(cursor.checked(cursor.flagged()[0])):
            cursor.number()
