"""Reads the checkpoints of TensorFlow 0.x: one sorted table of slices, or one for each shard."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

import numpy as np

from graphrt import limits
from graphrt.errors import InvalidArgumentError, NotFoundError, suggest
from graphrt.formats.checkpoint import table
from graphrt.formats.checkpoint.layout import BUNDLE, HEADER_KEY, decode_key
from graphrt.formats.checkpoint.reader import about, check_wanted
from graphrt.formats.checkpoint.slices import Part, any_overlap
from graphrt.formats.protobuf import tensors
from graphrt.formats.protobuf.schema import Message, parse
from graphrt.fs import files
from graphrt.fs.failures import corrupt
from graphrt.fs.files import Location
from graphrt.ir.dtypes import DType
from graphrt.ir.values import Array

_SHARD = r"-(?:\d{5}|\?{5})-of-\d{5}$"


def files_of(prefix: Location) -> list[Location]:
    """Empty if there is no such checkpoint. `prefix` may also name a shard, or all by "?????"."""
    stem, is_shard = re.subn(_SHARD, "", prefix.name)
    if not is_shard and files.is_file(prefix):
        found = [prefix]
    elif files.is_folder(prefix.parent):
        names = files.names_in(prefix.parent)
        found = [prefix.parent / n for n in names if re.fullmatch(re.escape(stem) + _SHARD, n)]
    else:
        found = []
    return found if found and table.is_table(files.OpenFile(found[0])) else []


class SingleFileReader:
    """As a BundleReader. The format has no index, so it is read whole."""

    def __init__(self, prefix: Location) -> None:
        self.prefix = prefix
        self._described: dict[str, tuple[DType, tuple[int, ...]]] = {}
        self._slices: dict[str, list[Message]] = {}
        for path in files_of(prefix):
            with about(f"checkpoint {str(path)!r}"):
                for key, value in table.scan_table(files.OpenFile(path)):
                    self._add(key, parse(BUNDLE.SavedSlices, value))

    def _add(self, key: bytes, message: Message) -> None:
        if key != HEADER_KEY:
            self._slices.setdefault(decode_key(message.data.name), []).append(message.data)
        for meta in message.meta.tensor:
            described = tensors.decode_dtype(meta.type), tensors.array_shape(meta.shape)
            self._described[decode_key(meta.name)] = described

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._described))

    def __contains__(self, key: str) -> bool:
        return key in self._described

    def describe(self, key: str) -> tuple[DType, tuple[int, ...]]:
        if key not in self:
            raise NotFoundError(
                f"checkpoint {str(self.prefix)!r} has no tensor {key!r}.",
                suggest(key, self, f"check the key; it holds {files.listing(list(self))}."),
            )
        return self._described[key]

    def read(self, key: str, part: Part | None = None, dtype: DType | None = None) -> Array:
        stored_dtype, shape = self.describe(key)
        with about(f"variable {key!r} in checkpoint {str(self.prefix)!r}"):
            check_wanted(stored_dtype, shape, dtype, part)
            wanted, pieces = part or Part.whole(shape), []
            limits.check_tensor(wanted.shape, stored_dtype.itemsize)
            for message in self._slices.get(key, ()):
                stored = Part.decode(shape, message.slice)
                if not stored.fits:
                    raise corrupt("a slice lies outside its tensor")
                if 0 not in (common := stored.overlap(wanted)).shape:
                    values = _values(message.data, stored_dtype, stored.shape)
                    pieces.append((common, values[common.within(stored)]))
            if sum(values.size for _, values in pieces) < math.prod(wanted.shape):
                raise InvalidArgumentError(
                    "its slices do not give all the elements wanted.",
                    "put all the checkpoint's shards in its folder.",
                )
            if len(pieces) > 1 and any_overlap([common for common, _ in pieces]):
                raise corrupt("two of its slices overlap")
            value = np.empty(wanted.shape, stored_dtype.numpy)
            for common, values in pieces:
                value[common.within(wanted)] = values
            return value


def _values(message: Message, dtype: DType, shape: tuple[int, ...]) -> Array:
    values = tensors.listed_elements(message, dtype)
    if values.size != math.prod(shape):
        raise corrupt(f"a slice of the shape {list(shape)} has {values.size} elements")
    return values.reshape(shape)
