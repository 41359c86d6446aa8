"""Damages a model or a checkpoint, and uses whatever still opens.

GRAPHRT_FUZZ_MODELS may name a folder of further small models to start from.
"""

from __future__ import annotations

import contextlib
import gzip
import random
import shutil
import tempfile
from pathlib import Path
from unittest import mock

from google.protobuf import text_format

from graphrt.formats.graphdef import large_tensors
from graphrt.formats.graphdef.messages import TEXT
from tools.fuzz.readers import checkpoints, compiled, modules, uses
from tools.fuzz.readers.damage import damage_bytes, damage_text
from tools.fuzz.readers.messages import damage_message
from tools.fuzz.readers.originals import Original, choose_checkpoint, choose_model

_LONGEST_TEXT_SOURCE = 8000  # bytes; protobuf parses text slowly


def run_case(seed: int) -> None:
    rng = random.Random(seed)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if (kind := rng.random()) > 0.85:
            compiled.try_damaged(folder, rng)
        elif kind > 0.78:
            modules.try_damaged(rng)
        elif kind < 0.2:
            checkpoints.try_damaged(choose_checkpoint(rng), folder / "model", rng)
        else:
            path = _write_damaged(choose_model(rng), folder / "model", rng)
            with _taken_as_large(rng) if rng.random() < 0.2 else contextlib.nullcontext():
                uses.use_model(path, folder, rng)


def _taken_as_large(rng: random.Random) -> contextlib.AbstractContextManager[object]:
    """Has a small file's tensors left in it, as a large one's are."""
    limit = {rng.choice(("LARGE_FILE_BYTES", "MIDDLING_FILE_BYTES")): 0}
    return mock.patch.multiple(
        large_tensors, _LARGE_TENSOR_BYTES=16, _BYTES_WORTH_A_SCAN=16, **limit
    )


def _write_damaged(original: Original, folder: Path, rng: random.Random) -> Path:
    if original.folder:
        shutil.copytree(original.folder, folder)
    folder.mkdir(exist_ok=True)
    path = folder / original.name
    indexes = sorted(folder.rglob("*.index"))
    if indexes and rng.random() < 0.15:
        checkpoints.damage_index(indexes[0], rng)
    else:
        path.write_bytes(_damaged(original, rng))
    return path


def _damaged(original: Original, rng: random.Random) -> bytes:
    message = getattr(TEXT, original.kind).FromString(original.data)
    way = rng.random()
    if way < 0.75:
        damage_message(message, rng)
    data = message.SerializeToString(deterministic=True)
    if rng.random() < 0.2 and len(data) < _LONGEST_TEXT_SOURCE:
        text = text_format.MessageToString(message)
        text = damage_text(text, rng) if way > 0.5 else text
        data = text.encode(rng.choice(["utf-8"] * 8 + ["utf-16", "utf-8-sig"]))
        way = rng.random() * 0.8
    if way >= 0.75:
        data = damage_bytes(data, rng)
    if rng.random() < 0.03:
        data = gzip.compress(data, 1, mtime=0)
        return damage_bytes(data, rng) if rng.random() < 0.5 else data
    return data
