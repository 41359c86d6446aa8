"""Ops that read, write and list whole files, within the folders that the Session allows."""

from __future__ import annotations

import math
import os

import numpy as np

from graphrt import limits
from graphrt.errors import InvalidArgumentError, NotFoundError, UnimplementedError
from graphrt.formats.protobuf.tensors import from_bytes
from graphrt.fs import files
from graphrt.ir import dtypes
from graphrt.ir.context import Context
from graphrt.ir.declare import at_least, named, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, Shape
from graphrt.ir.values import Array
from graphrt.ops.text.string_arrays import as_bytes, check_text, elements, vector

_PACKAGE = "memmapped_package://"


def read_file(context: Context, name: bytes) -> bytes:
    """Of a regular file, since a pipe may never end."""
    path = context.checked_path(name)
    if not files.is_file(path):
        raise NotFoundError(
            f"the file {str(path)!r} is missing.",
            "put it back; a SavedModel keeps such files in its assets folder.",
        )
    content = files.read_bytes(path, limits.current().tensor_bytes + 1)
    check_text(len(content))
    return content


def read_lines(context: Context, name: bytes) -> list[bytes]:
    content = read_file(context, name)
    return content.replace(b"\r", b"").removesuffix(b"\n").split(b"\n") if content else []


@op("ReadFile", "filename: string", "contents: string", stateful=True)
class ReadFile:
    """All of a file."""

    def shape(self, name: Known) -> Shape:
        return name.shape.with_rank(0, "filename")

    def execute(self, context: Context, name: Array) -> Array:
        return np.array(read_file(context, name.item()), object)


@op("WriteFile", "filename: string, contents: string", stateful=True)
class WriteFile:
    """Writes a file, whole or not at all, and makes the folders that it needs."""

    def shape(self, name: Known, contents: Known) -> None:
        name.shape.with_rank(0, "filename")
        contents.shape.with_rank(0, "contents")

    def execute(self, context: Context, name: Array, contents: Array) -> None:
        path = context.checked_path(name.item(), write=True)
        context.checked_path(str(path.parent), write=True)  # where the draft lies
        with files.preparing(path.parent), files.replacing(path, tidy=False) as file:
            file.write(contents.item())


@op("MatchingFiles", "pattern: string", "filenames: string", stateful=True)
class MatchingFiles:
    """The sorted paths that match any of the patterns, but for those that may not be read."""

    def shape(self, patterns: Known) -> Shape:
        patterns.shape.with_rank_at_most(1, "pattern")
        return Shape.of_rank(1)

    def execute(self, context: Context, patterns: Array) -> Array:
        from graphrt.fs.patterns import matching

        paths = [
            os.fsencode(path)
            for pattern in elements(patterns)
            for path in matching(os.fsdecode(pattern), lambda at: context.checked_path(str(at)))
        ]
        return vector(sorted(paths))


@op("ImmutableConst", outputs="tensor: dtype", stateful=True)
class ImmutableConst:
    """The tensor whose bytes are those of a file."""

    dtype: DType
    declared_shape: Shape = named("shape")
    memory_region_name: str

    def shape(self) -> Shape:
        if self.declared_shape.concrete is None or self.dtype not in (
            *dtypes.NUMERIC,
            dtypes.bool_,
        ):
            raise InvalidArgumentError(
                f"a file cannot be read as {self.dtype}{self.declared_shape}.",
                "give a numeric dtype, and every size.",
            )
        return self.declared_shape

    def execute(self, context: Context) -> Array:
        if self.memory_region_name.startswith(_PACKAGE):
            raise UnimplementedError(
                "its value lies in a memory-mapped package.", "load the graph that was packed."
            )
        dims = self.declared_shape.concrete or ()
        content = read_file(context, as_bytes(self.memory_region_name))
        return from_bytes(content[: math.prod(dims) * self.dtype.itemsize], self.dtype, dims)


@op(
    "GenerateVocabRemapping",
    "new_vocab_file: string, old_vocab_file: string",
    "remapping: int64, num_present: int32",
    stateful=True,
)
class GenerateVocabRemapping:
    """For some lines of the new file, the number of the same line in the old one, or -1."""

    new_vocab_offset: int = at_least(0)
    num_new_vocab: int = at_least(0)
    old_vocab_size: int = at_least(-1, default=-1)

    def shape(self, new: Known, old: Known) -> tuple[Shape, Shape]:
        new.shape.merge(old.shape).with_rank(0, "each file's name")
        return Shape([self.num_new_vocab]), SCALAR

    def execute(self, context: Context, new: Array, old: Array) -> tuple[Array, int]:
        words, known = read_lines(context, new.item()), read_lines(context, old.item())
        stop = self.new_vocab_offset + self.num_new_vocab
        if stop > len(words) or self.old_vocab_size > len(known):
            raise InvalidArgumentError(
                f"the files have only {len(words)} and {len(known)} lines.", "ask for fewer."
            )
        known = known if self.old_vocab_size < 0 else known[: self.old_vocab_size]
        numbers = {word: number for number, word in enumerate(known)}
        found = [numbers.get(word, -1) for word in words[self.new_vocab_offset : stop]]
        return np.array(found, np.int64), len(found) - found.count(-1)
