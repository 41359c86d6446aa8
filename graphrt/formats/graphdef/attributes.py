"""Attributes to and from serialized `Attr` messages."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn

import numpy as np

from graphrt import limits
from graphrt.errors import Error, InvalidArgumentError
from graphrt.formats.graphdef.large_tensors import LeftOut
from graphrt.formats.graphdef.messages import BINARY
from graphrt.formats.protobuf import tensors
from graphrt.formats.protobuf.schema import (
    Message,
    corrupt,
    drop_unknown_fields,
    parse,
    undeclared_fields,
)
from graphrt.ir import dtypes
from graphrt.ir.attrs import FuncRef, OpaqueAttr
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Operation
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array, LazyArray

_LONGEST_REMEMBERED = 256  # bytes
_LIST_FIELDS = ("s", "i", "f", "b", "type", "shape", "tensor", "func")


class CarriedTensor(LazyArray):
    """A tensor of a type that has no arrays here, such as int4. It can be saved, but not read."""

    __slots__ = ("serialized",)

    def __init__(self, serialized: bytes) -> None:
        message = BINARY.Tensor.FromString(serialized)
        dtype = tensors.decode_dtype(message.dtype)

        def refuse() -> NoReturn:
            raise tensors.no_arrays(dtype)

        super().__init__(object, tensors.array_shape(message.tensor_shape), refuse)
        self.serialized = serialized

    def __reduce__(self) -> tuple[Any, ...]:
        return CarriedTensor, (self.serialized,)


class AttrDecoder:
    """Decodes the attributes of one file. Most of them recur, and are decoded only once."""

    def __init__(self, large: LeftOut | None = None) -> None:
        self._large = large
        self._remembered: dict[bytes, tuple[str, Any]] = {}
        self.nodes: dict[tuple[Any, ...], Operation] = {}  # the first with each type and entries

    def decode(
        self, entries: Iterable[bytes], originals: list[bytes] | None = None
    ) -> dict[str, Any]:
        """Entries with unknown fields, which their values lack, are added to `originals`."""
        attrs = {}
        for entry in entries:
            is_short = len(entry) <= _LONGEST_REMEMBERED
            found = self._remembered.get(entry) if is_short else None
            if found is None:
                message = BINARY.read_plain("Attr", entry, takes_unknown=False)
                if not message and drop_unknown_fields(message := parse(BINARY.Attr, entry), entry):
                    found = self._entry(parse(BINARY.Attr, entry))
                    if originals is not None:
                        originals.append(self.with_contents(entry))
                else:
                    found = self._entry(message)
                    if is_short:
                        self._remembered[entry] = found
            name, value = found
            attrs[name] = value.copy() if type(value) is list else value
        return attrs

    def with_contents(self, entry: bytes) -> bytes:
        """A serialized attribute, with its tensor put back if that was left in the file."""
        message = parse(BINARY.Attr, entry)
        if not (tensor := message.value.tensor).file_range:
            return entry
        tensor.tensor_content = self._left_out(tensor)[0]().tobytes()
        tensor.ClearField("file_range")
        return message.SerializeToString()

    def _entry(self, entry: Message, depth: int = 1) -> tuple[str, Any]:
        if depth > limits.current().nesting:
            raise limits.exceeded("nesting", f"attributes are nested {depth} deep")
        try:
            return entry.key, self._value(entry.value, depth)
        except Error as error:
            error.cause = f"attribute {entry.key!r}: {error.cause}"
            raise

    def _value(self, message: Message, depth: int) -> Any:
        kind = message.WhichOneof("kind")
        if kind not in (None, "list", "placeholder"):
            return self._item(kind, getattr(message, kind), depth)
        serialized = message.SerializeToString()
        lists = [name for name in _LIST_FIELDS if getattr(message.list, name)]
        if len(lists) == 1:
            return [self._item(lists[0], item, depth) for item in getattr(message.list, lists[0])]
        is_empty_list = not lists and kind != "placeholder"
        if is_empty_list and not undeclared_fields(message.list if kind else message):
            return []
        return OpaqueAttr(serialized)

    def _item(self, kind: str, item: Any, depth: int) -> Any:
        match kind:
            case "tensor":
                return self._tensor(item)
            case "s":
                return item.decode("utf-8", "surrogateescape")
            case "type":
                return tensors.decode_dtype(item)
            case "shape":
                return tensors.decode_shape(item)
            case "func":
                return FuncRef(item.name, dict(self._entry(e, depth + 1) for e in item.attr))
        return item

    def _tensor(self, message: Message) -> Array | LazyArray:
        dtype = tensors.decode_dtype(message.dtype)
        if message.file_range:
            read, size = self._left_out(message)
            if dtype.itemsize:
                shape = tensors.array_shape(message.tensor_shape)
                left = _left_in_file(read, size, dtype, shape)
                if self._large and self._large.is_lazy:
                    return left
                (value := np.asarray(left)).flags.writeable = False
                return value
            message = BINARY.Tensor.FromString(message.SerializeToString())
            message.tensor_content = read().tobytes()
            message.ClearField("file_range")
        if tensors.has_arrays(dtype):
            return tensors.decode_tensor(message)
        return CarriedTensor(message.SerializeToString())

    def _left_out(self, message: Message) -> tuple[Callable[[], Array], int]:
        """What reads the content of a tensor that was left in the file, and its size."""
        if self._large is None or len(message.file_range) != 2 or message.tensor_content:
            raise corrupt("a tensor in it has no content, or two")
        start, stop = message.file_range
        return functools.partial(self._large.read, start, stop), stop - start


def _left_in_file(
    read: Callable[[], Array], size: int, dtype: DType, shape: tuple[int, ...]
) -> LazyArray:
    tensors.check_byte_count(size, dtype, shape)
    limits.check_tensor(shape, dtype.itemsize)
    return LazyArray(
        dtype.numpy, shape, lambda: tensors.from_bytes(read(), dtype, shape), is_fresh=True
    )


def encode_attrs(attrs: Mapping[str, Any], originals: Iterable[bytes] = ()) -> list[bytes]:
    """An attribute that still has the value of one of `originals` is saved as that."""
    entries = [_encode_entry(name, attrs[name]).SerializeToString() for name in sorted(attrs)]
    for original in originals:
        (plain,) = encode_attrs(AttrDecoder().decode([original]))
        entries = [original if entry == plain else entry for entry in entries]
    return entries


def _encode_entry(name: str, value: Any) -> Message:
    entry = BINARY.Attr(key=name)
    if isinstance(value, OpaqueAttr):
        entry.value.MergeFromString(value.serialized)
    elif isinstance(value, list):
        entry.value.list.SetInParent()
        for item in value:
            kind, encoded = _encode_item(name, item)
            getattr(entry.value.list, kind).append(encoded)
    else:
        kind, encoded = _encode_item(name, value)
        if kind in ("shape", "tensor", "func"):
            getattr(entry.value, kind).CopyFrom(encoded)
        else:
            setattr(entry.value, kind, encoded)
    return entry


def _encode_item(name: str, item: Any) -> tuple[str, Any]:
    """The field that holds `item`, and what to put there."""
    match item:
        case dtypes.DType():
            return "type", item.number
        case str():
            return "s", item.encode("utf-8", "surrogateescape")
        case bool() | np.bool_():
            return "b", bool(item)
        case numbers.Integral():
            return "i", int(item)
        case numbers.Real():
            return "f", float(item)
        case Shape():
            tensors.encode_shape(item, message := BINARY.TensorShape())
            return "shape", message
        case CarriedTensor():
            return "tensor", BINARY.Tensor.FromString(item.serialized)
        case np.ndarray() | LazyArray():
            tensors.encode_tensor(item, message := BINARY.Tensor())
            return "tensor", message
        case FuncRef():
            entries = [_encode_entry(*pair) for pair in item.attrs.items()]
            return "func", BINARY.FunctionName(name=item.name, attr=entries)
    raise InvalidArgumentError(
        f"attribute {name!r} holds a {type(item).__name__}, which no file can store.",
        "use a number, string, dtype, shape, array or function name, or a list of one kind.",
    )
