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

_BYTECODE_HEADER = struct.Struct("<4s4xII")  # of PEP 552: the source's time and size, and no hash
_BYTECODE_SUFFIX = os.path.basename(__spec__.cached or "").removeprefix("starting")


class _Loader(machinery.SourceFileLoader):
    """Reads bytecode that is up to date in fewer steps, and leaves all else to Python."""

    def __init__(self, name: str, path: str, bytecode: str) -> None:
        self.name, self.path, self._bytecode = name, path, bytecode

    def get_code(self, fullname: str) -> CodeType | None:
        try:
            source = os.stat(self.path)
            with open(self._bytecode, "rb", buffering=0) as file:
                data = file.read()
            if _BYTECODE_HEADER.unpack_from(data) == (MAGIC_NUMBER, source[8], source.st_size):
                code = marshal.loads(data[_BYTECODE_HEADER.size :])
                _imp._fix_co_filename(code, self.path)  # type: ignore[attr-defined]
                return code
        except (OSError, struct.error):
            pass
        return super().get_code(fullname)


class _Finder:
    """Finds the files of graphrt's modules as Python does, without listing their folders."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: object = None
    ) -> machinery.ModuleSpec | None:
        if not path or not name.startswith("graphrt."):
            return None
        folder, stem, inside = path[0], name.rpartition(".")[2], None
        if os.access(file := f"{folder}/{stem}{machinery.EXTENSION_SUFFIXES[0]}", os.F_OK):
            spec = machinery.ModuleSpec(name, machinery.ExtensionFileLoader(name, file))
        else:
            if not os.access(file := f"{folder}/{stem}.py", os.F_OK):
                folder, stem = f"{folder}/{stem}", "__init__"
                if not os.access(file := f"{folder}/{stem}.py", os.F_OK):
                    return None
                inside = [folder]
            bytecode = f"{folder}/__pycache__/{stem}{_BYTECODE_SUFFIX}"
            spec = machinery.ModuleSpec(name, _Loader(name, file, bytecode))
            spec.cached, spec.submodule_search_locations = bytecode, inside
        spec.origin, spec.has_location = file, True
        return spec


# Only just ahead of the finder that it stands for, and only where that one found this module.
if type(__spec__.loader) is machinery.SourceFileLoader and not sys.pycache_prefix:
    with contextlib.suppress(ValueError):
        sys.meta_path.insert(sys.meta_path.index(machinery.PathFinder), _Finder)
