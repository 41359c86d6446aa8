"""Damages a checkpoint, with or without fixing its checksums, and reads what is left."""

from __future__ import annotations

import random
import shutil
import struct
from pathlib import Path
from typing import Any

import numpy as np

import graphrt as rt
from graphrt.formats.checkpoint import table
from graphrt.formats.checkpoint.layout import BUNDLE, HEADER_KEY
from graphrt.formats.protobuf.wire import encode_varint
from graphrt.fs.files import OpenFile
from tools.fuzz.readers.damage import damage_bytes
from tools.fuzz.readers.messages import damage_message
from tools.fuzz.readers.uses import may_refuse, run_command


def try_damaged(original: Path, folder: Path, rng: random.Random) -> None:
    """Damage that leaves the checksums as they were must never change what is read."""
    shutil.copytree(original.parent, folder)
    index, sound = folder / original.name, rt.CheckpointReader(original)
    is_sealed = rng.random() < 0.3
    if is_sealed:
        victim = rng.choice(sorted(folder.glob(f"{index.stem}.[id]*")))
        victim.write_bytes(damage_bytes(victim.read_bytes(), rng))
    else:
        damage_index(index, rng)
    if (folder / "checkpoint").exists() and rng.random() < 0.3:
        (folder / "checkpoint").write_bytes(damage_bytes((folder / "checkpoint").read_bytes(), rng))
    if rng.random() < 0.2:
        run_command("dump", index)
    with may_refuse():
        reader = rt.CheckpointReader(rng.choice((index, folder)))
        shapes = reader.get_variable_to_shape_map()
        if is_sealed:
            assert shapes == sound.get_variable_to_shape_map()
        for key, dtype in reader.get_variable_to_dtype_map().items():
            with may_refuse():
                value = np.asarray(reader.get_tensor(key), None if dtype.itemsize else object)
                assert (value.dtype, list(value.shape)) == (dtype.numpy, shapes[key])
                if is_sealed:
                    assert _contents(value) == _contents(sound.get_tensor(key))


def _contents(value: Any) -> Any:
    array = np.asarray(value, object if isinstance(value, bytes) else None)
    return array.tolist() if array.dtype == object else array.tobytes()


def damage_index(path: Path, rng: random.Random) -> None:
    """Change an entry, a key, or a block's bytes, and give the blocks their right checksums."""
    entries, kind = table.read_table(OpenFile(path)), rng.random()
    key = rng.choice(list(entries))
    if kind < 0.55:
        message = (BUNDLE.Header if key == HEADER_KEY else BUNDLE.Entry).FromString(entries[key])
        damage_message(message, rng)
        entries[key] = message.SerializeToString()
    elif kind < 0.6:
        entries[key] = rng.choice(list(entries.values()))
    elif kind < 0.65:
        entries[damage_bytes(key, rng)] = entries.pop(key)
    block = _block(sorted(entries.items()))
    block = damage_bytes(block, rng) if 0.65 <= kind < 0.8 else block
    is_compressed = 0.8 <= kind < 0.92 or rng.random() < 0.2
    block = _compress(block) if is_compressed else block
    block = damage_bytes(block, rng) if 0.8 <= kind < 0.92 else block
    file = bytearray()
    places = _block([(b"~", _append(file, block, is_compressed))] * rng.choice((1,) * 30 + (0, 2)))
    places = damage_bytes(places, rng) if kind >= 0.92 else places
    footer = _append(file, _block([]), False) + _append(file, places, False)
    path.write_bytes(file + footer.ljust(40, b"\0") + table.TABLE_END)


def _block(entries: list[tuple[bytes, bytes]]) -> bytes:
    """As TensorFlow writes one, with each key sharing what it can of the one before."""
    block, last = b"", b""
    for key, value in entries:
        shared = max(n for n in range(len(key) + 1) if last.startswith(key[:n]))
        sizes = map(encode_varint, (shared, len(key) - shared, len(value)))
        block, last = block + b"".join(sizes) + key[shared:] + value, key
    return block + struct.pack("<II", 0, 1)


def _compress(data: bytes) -> bytes:
    """Snappy, in pieces of four bytes: a copy of any that was seen before, else a literal."""
    packed = encode_varint(len(data))
    for at in range(0, len(data), 4):
        piece = data[at : at + 4]
        distance = at - data.rfind(piece, 0, at)
        if len(piece) < 4 or distance > at:
            packed += bytes([len(piece) - 1 << 2]) + piece
        elif distance < 256:
            packed += bytes([1, distance])
        else:
            packed += bytes([3 << 2 | 3]) + struct.pack("<I", distance)
    return packed


def _append(file: bytearray, block: bytes, is_compressed: bool) -> bytes:
    place, stored = encode_varint(len(file)) + encode_varint(len(block)), bytes([is_compressed])
    file += block + stored + struct.pack("<I", table.checksum(block, stored))
    return place
