"""What the string ops share: going between arrays and lists of bytes, and reading numbers."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from graphrt import limits
from graphrt.errors import InvalidArgumentError
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.kernels.text.strings import text_size


class EachString:
    """The shape rule of an op that gives one result for each element of its first input."""

    def shape(self, strings: Known, *settings: Known) -> Shape:
        for setting in settings:
            setting.shape.with_rank(0, "each input after the first")
        return strings.shape


def as_bytes(attribute: str) -> bytes:
    return attribute.encode("utf-8", "surrogateescape")


def as_text(string: bytes) -> str:
    """Reads UTF-8, so that `as_bytes` gives even invalid bytes back."""
    return string.decode("utf-8", "surrogateescape")


def elements(array: Array) -> list[Any]:
    return array.ravel().tolist()


def vector(items: Sequence[Any], dtype: Any = object) -> Array:
    """Unlike `np.array`, this keeps the zero bytes at the end of a string."""
    return np.fromiter(items, dtype, len(items))


def check_text(size: int) -> None:
    """Refuse to make strings of `size` bytes in all, if that is more than a tensor may hold."""
    limits.check_text(size)
    limits.check_address_space(size)


def map_strings(function: Callable[[bytes], bytes], strings: Array) -> Array:
    """`map_elements` for a function that makes a new string about as long as the old one."""
    check_text(text_size(strings))
    return map_elements(function, strings)


def map_elements(function: Callable[[Any], Any], array: Array, dtype: Any = object) -> Array:
    return np.fromiter(map(function, elements(array)), dtype, array.size).reshape(array.shape)


def row_splits(lengths: Iterable[int]) -> Array:
    return np.array([0, *lengths], np.int64).cumsum()


def sparse_layout(lengths: Sequence[int]) -> tuple[Array, Array]:
    """The indices and the shape of a sparse matrix whose rows are filled from the left."""
    indices = np.empty((sum(lengths), 2), np.int64)
    indices[:, 0], indices[:, 1] = 0, np.arange(len(indices))
    if len(lengths) > 1:
        indices[:, 0] = np.arange(len(lengths)).repeat(lengths)
        indices[:, 1] -= row_splits(lengths)[:-1].repeat(lengths)
    return indices, np.array([len(lengths), max(lengths, default=0)], np.int64)


def shown(string: bytes) -> str:
    """A user's string, fit for a message."""
    return repr(string[:60])[1:] + "..." * (len(string) > 60)


def parse_number(string: bytes, dtype: DType) -> float:
    """The number that `string` spells, by C's rules rather than Python's."""
    text = string.strip()
    try:
        if dtype.is_integer:
            return _parse_integer(text, dtype)
        if text.endswith(b")") and re.fullmatch(rb"(?i)[-+]?nan\(\w*\)", text):
            return float("nan")
        if b"_" not in text:
            number = float.fromhex(text.decode()) if b"x" in text.lower() else float(text)
            return _off_ties(number, text) if dtype.itemsize == 4 else number
    except ValueError:
        pass
    except OverflowError:
        return float("-inf" if text.startswith(b"-") else "inf")
    raise InvalidArgumentError(
        f"{shown(string)} is not a number of type {dtype}.", "fix the text, or use another type."
    )


def _off_ties(number: float, text: bytes) -> float:
    """A double that rounds to the float32 nearest to `text`, given the double that is nearest.

    The two differ only if `number` lies halfway between two float32s, and `text` does not.
    """
    fraction, exponent = math.frexp(number)
    if math.ldexp(fraction, min(25, exponent + 150)) % 2 != 1:  # subnormals have fewer bits
        return number
    from decimal import Decimal

    if b"x" in text.lower():
        digits, _, power = text.lower().partition(b"p")
        whole, _, rest = digits.partition(b".")
        top, bottom = number.as_integer_ratio()
        shift = int(float(power or 0)) - 4 * len(rest)
        side = (int(whole + rest, 16) * bottom << max(shift, 0)) - (top << max(-shift, 0))
    else:
        side = int(Decimal(text.decode()).compare(Decimal.from_float(number)))
    return math.nextafter(number, math.inf if side > 0 else -math.inf) if side else number


def _parse_integer(text: bytes, dtype: DType) -> int:
    bits, number = 8 * dtype.itemsize, int(text)
    least = -(2 ** (bits - 1)) if dtype.kind == "i" else 0
    if b"_" in text or not least <= number < least + 2**bits or (text[:1] == b"-" and not least):
        raise ValueError
    return number
