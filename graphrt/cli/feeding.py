"""Reads the values and shapes that `--feed` and `--shape` give."""

from __future__ import annotations

import io
import json
import sys
from typing import Any

import numpy as np

from graphrt.cli.subject import Port, Subject
from graphrt.errors import DataLossError, InvalidArgumentError
from graphrt.fs import files
from graphrt.ir.graph import Tensor
from graphrt.ir.values import Array
from graphrt.runtime.feeds import convert_feed

Feeds = dict[Port, Array]


def by_tensor(feeds: Feeds) -> dict[Tensor, Array]:
    return {port.tensor: value for port, value in feeds.items()}


def read_feeds(subject: Subject, arguments: list[str]) -> Feeds:
    """The values given, and the signature's defaults for the inputs that are not."""
    feeds: Feeds = {}
    for argument in arguments:
        for port, value in _read_argument(subject, argument):
            if any(other.tensor is port.tensor for other in feeds):
                raise InvalidArgumentError(f"{port.name!r} is fed twice.", "feed it once.")
            feeds[port] = _converted(port, value)
    for key, default in subject.signature.defaults.items():
        if (port := subject.find_input(key)).tensor not in by_tensor(feeds):
            feeds[port] = np.asarray(default)
    return feeds


def read_shapes(subject: Subject, arguments: list[str]) -> dict[Tensor, tuple[int, ...]]:
    shapes = {}
    for argument in arguments:
        port, text = _split(subject, argument, "--shape NAME=1,2,3")
        sizes = text.strip("[]() ").replace("x", " ").replace(",", " ").split()
        if not all(map(str.isdecimal, sizes)):
            raise InvalidArgumentError(
                f"{text!r} is not a shape.", "give sizes as in 1,224,224,3, or [] for a scalar."
            )
        shapes[port.tensor] = tuple(map(int, sizes))
        if not port.shape.is_compatible_with(shapes[port.tensor]):
            raise InvalidArgumentError(
                f"{port.name!r} has the shape {port.shape}, which {text!r} does not fit.",
                "keep its rank and its known sizes.",
            )
    return shapes


def _split(subject: Subject, argument: str, usage: str) -> tuple[Port, str]:
    """The input that NAME=TEXT is about, and TEXT. The only input needs no name."""
    name, equals, text = argument.partition("=")
    if equals:
        return subject.find_input(name), text
    ports = subject.missing_inputs()
    if len(ports) != 1:
        raise InvalidArgumentError(
            f"{argument!r} does not say which input it is for.",
            f"write {usage}; the inputs are {files.listing([port.name for port in ports])}.",
        )
    return ports[0], argument


def _read_argument(subject: Subject, argument: str) -> list[tuple[Port, Any]]:
    if argument.endswith(".npz") and "=" not in argument:
        arrays = _read_arrays(argument)
        return [(subject.find_input(name), value) for name, value in arrays.items()]
    port, text = _split(subject, argument, "--feed NAME=FILE.npy")
    if text.startswith("@"):
        content = files.read_bytes(files.expanded(text[1:]), sys.maxsize)
        return [(port, np.array(content, object).reshape([1] * (port.shape.rank or 0)))]
    try:
        return [(port, json.loads(text))]
    except ValueError:
        arrays = _read_arrays(text)
    if len(arrays) != 1 and port.name not in arrays:
        raise InvalidArgumentError(
            f"{text!r} has no array {port.name!r}; it has {files.listing(list(arrays))}.",
            "save the input in a .npy file of its own.",
        )
    return [(port, arrays.get(port.name, next(iter(arrays.values()))))]


def _read_arrays(name: str) -> dict[str, Array]:
    """The arrays of a .npz file, or that of a .npy file. Pickles are never read."""
    content = files.read_bytes(files.expanded(name), sys.maxsize)
    if not content.startswith((b"\x93NUMPY", b"PK")):
        raise InvalidArgumentError(
            f"{name!r} is not a .npy or .npz file.",
            "write it with numpy.save; or, to feed its bytes as a string, put @ before its name.",
        )
    try:
        loaded = np.load(io.BytesIO(content), allow_pickle=False)
        return {name: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except Exception as fault:  # NumPy, zipfile and zlib each have their own
        raise DataLossError(
            f"cannot read {name!r}: {fault}",
            "write it again with numpy.save; store strings with dtype=bytes, not as objects.",
        ) from None


def _converted(port: Port, value: Any) -> Array:
    dtype = port.tensor.dtype
    if dtype.kind == "?":
        return np.asarray(value)  # the output of an unknown op; the Session knows its use
    if dtype.name == "bfloat16" and getattr(value, "dtype", None) == np.dtype("V2"):
        value = value.view(dtype.numpy)  # as numpy.save writes it
    return convert_feed(port.tensor.name, port.tensor.known, value)
