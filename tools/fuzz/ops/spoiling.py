"""Turns a plausible case into a hostile one, a harm at a time."""

from __future__ import annotations

import math
import random
from typing import Any

import numpy as np

from graphrt.ir import dtypes
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.ops.text.string_arrays import as_bytes, as_text
from tools.fuzz.ops.cases import Case
from tools.fuzz.ops.themes import ANY_DTYPE

_SMALL = [-100, -3, -2, -1, -1, 0, 0, 1, 5, 7, 64]
_HUGE = [
    10**7,
    10**7,
    2**28,
    2**31 - 1,
    2**31 - 1,
    -(2**31),
    2**32,
    2**40,
    2**62,
    2**63 - 1,
    -(2**63),
]
_FLOATS = [math.nan, math.nan, math.inf, -math.inf, 0.0, -0.0, -1.0, 3e38, -3e38, 1e-30, 1e9, 1e-7]
_STRINGS = [
    *(
        b"",
        b"\0",
        b"\xff\xfe",
        b"a\xc3",
        b"\xed\xa0\x80",
        b"\xf4\x90\x80\x80",
        b"%",
        b"%n%s",
        b"\\",
    ),
    *(
        b"(",
        b"a{1000}",
        b"9" * 30,
        b"9" * 5000,
        b"1e999",
        b"0x",
        b"nan",
        b"..",
        b"=",
        b"\n\xff" * 9,
    ),
    *(b"->", b"hex", b"idna", b"unicode_escape", b"99999999999 0,99999999999", b"-1 -"),
]
_KINDS = ["variable", "table", "list", "array", "stack", "optional", "ragged"]


def spoil(case: Case, rng: random.Random) -> None:
    counts = {arg.number_attr for arg in case.definition.inputs}
    attrs = [
        name
        for name, attr in case.definition.attrs.items()
        if name not in counts and not attr.allowed_values and "func" not in attr.type
        if attr.type != "bool" and ("type" not in attr.type or rng.random() < 0.3)
    ]
    if attrs and (not case.inputs or rng.random() < 0.3):
        name = rng.choice(attrs)
        case.attrs[name] = _spoilt_attr(case, case.attrs[name], rng)
    elif case.inputs:
        position = rng.randrange(len(case.inputs))
        given = case.inputs[position]
        if given.kind and not given.arg.is_ref and rng.random() < 0.3:
            case.spoilt.append("handle")
            case.inputs[position] = given._replace(kind=rng.choice(_KINDS))
        else:
            case.inputs[position] = given._replace(value=_spoilt_array(case, given.value, rng))


def _integer(case: Case, rng: random.Random) -> int:
    is_huge = rng.random() < 0.6
    case.spoilt.append("huge" if is_huge else "small")
    return rng.choice(_HUGE if is_huge else _SMALL)


def _bytes(case: Case, old: bytes, rng: random.Random) -> bytes:
    case.spoilt.append("string")
    if len(old) < 8 or rng.random() < 0.2:
        return rng.choice(_STRINGS)
    at = rng.randrange(len(old))
    return old[:at] + rng.choice([b"", rng.choice([b"\0", b"\x7f", b"\xff"]) + old[at + 1 :]])


def _spoilt_attr(case: Case, old: Any, rng: random.Random) -> Any:
    if isinstance(old, list):
        if not old or rng.random() < 0.2:
            case.spoilt.append("length")
            return rng.choice([[], old[1:], old + old[:1]])
        at = rng.randrange(len(old))
        return [*old[:at], _spoilt_attr(case, old[at], rng), *old[at + 1 :]]
    if isinstance(old, int):
        return _integer(case, rng)
    if isinstance(old, float):
        case.spoilt.append("float")
        return rng.choice(_FLOATS)
    if isinstance(old, str):
        return as_text(_bytes(case, as_bytes(old), rng))
    if isinstance(old, Shape):
        return Shape([*(old.dims or ())[1:], max(_integer(case, rng), 0)])
    if isinstance(old, dtypes.DType):
        case.spoilt.append("dtype")
        return rng.choice([*ANY_DTYPE, *[dtypes.variant, dtypes.resource, dtypes.qint8] * 4])
    return _spoilt_array(case, old, rng)


def _spoilt_array(case: Case, old: Array, rng: random.Random) -> Array:
    if old.size == 0 or old.dtype == bool or rng.random() < 0.35:
        case.spoilt.append("shape")
        return _reshaped(old, rng)
    new = old.copy()
    if old.dtype == object:
        item: Any = _bytes(case, old.reshape(-1)[0], rng)
    elif old.dtype.kind in "iu":
        limits = np.iinfo(old.dtype)
        item = min(max(_integer(case, rng), limits.min), limits.max)
    else:
        case.spoilt.append("float")
        item = rng.choice(_FLOATS)
    with np.errstate(all="ignore"):
        new.reshape(-1)[slice(None) if rng.random() < 0.25 else rng.randrange(old.size)] = item
    return new


def _reshaped(old: Array, rng: random.Random) -> Array:
    dims, axis = list(old.shape), rng.randint(0, old.ndim)
    dims[axis : axis + rng.randint(0, 1)] = rng.choice([[], [0], [0], [1], [2], [5]])
    dims = rng.choice([dims, dims, dims, dims, [], [0], [0] * old.ndim])
    source = old if old.size else np.full(1, b"a" if old.dtype == object else 1, old.dtype)
    return np.resize(source, dims)
