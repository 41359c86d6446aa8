"""Shows arrays in a line each, and saves them."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping
from types import SimpleNamespace
from typing import IO, Any

import numpy as np

from graphrt.cli.snapshots import preview
from graphrt.cli.terminal import Line, Span, Styled, dim, table
from graphrt.errors import InvalidArgumentError
from graphrt.ir.dtypes import NOT_IN_NUMPY, as_dtype
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array

_MOST_SHOWN_WHOLE = 16


def as_array(value: Any) -> Array:
    return np.array(value, object) if isinstance(value, bytes) else np.asarray(value)


def value_lines(values: Mapping[str, Array]) -> list[Line]:
    rows: list[list[Span]] = [
        [name, Styled(f"{as_dtype(value.dtype)}{Shape(value.shape)}", "cyan"), *_contents(value)]
        for name, value in values.items()
    ]
    return table(rows)


def _contents(value: Array) -> list[Span]:
    if value.size <= _MOST_SHOWN_WHOLE or as_dtype(value.dtype).kind not in "fiub":
        return [preview(value, _MOST_SHOWN_WHOLE)]
    finite = value[np.isfinite(value)].astype(np.float64)
    with np.errstate(over="ignore"):
        found = (finite.min(), finite.mean(), finite.max()) if finite.size else ()
    facts = [f"{name} {x:.6g}" for name, x in zip(("min", "mean", "max"), found, strict=False)]
    if finite.size < value.size:
        facts.append(f"{value.size - finite.size:,} not finite")
    return [", ".join(facts), dim(preview(value, 0))]


def write_npy(file: IO[bytes], name: str, value: Array) -> None:
    """In a dtype that `numpy.load` reads without pickle or another package."""
    if value.dtype == object:
        value = _fixed_width(name, value)
    elif value.dtype.name in NOT_IN_NUMPY:
        value = value.astype(np.float32)
    # Given a real file, NumPy goes around it, and does not say why a write failed.
    np.lib.format.write_array(SimpleNamespace(write=file.write), value, allow_pickle=False)


def _fixed_width(name: str, strings: Array) -> Array:
    """NumPy drops the zero bytes that end its strings, but not those that end its raw bytes."""
    if not any(item.endswith(b"\0") for item in strings.flat):
        return strings.astype(bytes)
    if len(lengths := set(map(len, strings.flat))) > 1:
        raise InvalidArgumentError(
            f"strings of {name!r} end in zero bytes and differ in length, which .npy cannot hold.",
            "fetch them in Python, or run one at a time.",
        )
    return np.frombuffer(b"".join(strings.flat), f"V{lengths.pop()}").reshape(strings.shape)


def write_npz(file: IO[bytes], values: Mapping[str, Array]) -> None:
    """Unlike `numpy.savez`, this takes any name, "file" included."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, value in values.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_npy(member, name, value)
