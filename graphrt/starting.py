"""Spares a start most of Python's search for each module."""

from __future__ import annotations

import _imp
import contextlib
import marshal
import os
import struct
import sys
from collections.abc import Sequence
from importlib import machinery
from importlib.util import MAGIC_NUMBER
from types import CodeType

_BYTECODE_HEADER = struct.Struct("<4sIII")  # of PEP 552: magic, flags, the source's time and size
_MOST_BYTES = 96 << 10  # of bytecode that is read here
_BYTECODE_SUFFIX = os.path.basename(__spec__.cached or "").removeprefix("starting")


class _Loader(machinery.SourceFileLoader):
    """Reads bytecode that is up to date in fewer steps, and leaves all else to Python."""

    def __init__(self, name: str, path: str, bytecode: str) -> None:
        source = os.stat(path)
        self.name, self.path, self._bytecode = name, path, bytecode
        self._header = _BYTECODE_HEADER.pack(MAGIC_NUMBER, 0, source[8] % 2**32, source[6] % 2**32)

    def get_code(self, fullname: str) -> CodeType | None:
        header, self._header = self._header, b""  # later, the source may have changed
        data = _start_of(self._bytecode)
        if not header or not data.startswith(header) or len(data) == _MOST_BYTES:
            return super().get_code(fullname)
        code = marshal.loads(memoryview(data)[len(header) :])
        _imp._fix_co_filename(code, self.path)  # type: ignore[attr-defined]
        return code


def _start_of(path: str) -> bytes:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        return os.read(descriptor, _MOST_BYTES)
    finally:
        os.close(descriptor)


class _Finder:
    """Finds the files of graphrt's modules as Python does, without listing their folders."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: object = None
    ) -> machinery.ModuleSpec | None:
        if not path or not name.startswith("graphrt."):
            return None
        folder, stem = path[0], name.rpartition(".")[2]
        if os.access(file := f"{folder}/{stem}{machinery.EXTENSION_SUFFIXES[0]}", os.F_OK):
            spec = machinery.ModuleSpec(name, machinery.ExtensionFileLoader(name, file))
            spec.origin, spec.has_location = file, True
            return spec
        if module := _source_spec(name, folder, stem):
            return module
        if package := _source_spec(name, f"{folder}/{stem}", "__init__"):
            package.submodule_search_locations = [f"{folder}/{stem}"]
        return package


def _source_spec(name: str, folder: str, stem: str) -> machinery.ModuleSpec | None:
    file, bytecode = f"{folder}/{stem}.py", f"{folder}/__pycache__/{stem}{_BYTECODE_SUFFIX}"
    try:
        spec = machinery.ModuleSpec(name, _Loader(name, file, bytecode), origin=file)
    except OSError:
        return None
    spec.cached, spec.has_location = bytecode, True
    return spec


# Behind any hook that others put first, and only where this module was found in the usual way.
if type(__spec__.loader) is machinery.SourceFileLoader and not sys.pycache_prefix:
    with contextlib.suppress(ValueError):
        sys.meta_path.insert(sys.meta_path.index(machinery.BuiltinImporter), _Finder)
