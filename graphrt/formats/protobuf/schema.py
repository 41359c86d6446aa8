"""Makes protobuf message classes from a short description, in a pool of their own.

    Shape { 2 dim: Dim*; 3 unknown_rank: bool }     number, name and type; * repeats
    Value { 2 s: bytes?; 3 i: int64? }              at most one of the fields marked ? is set
    Frame { 1 line: int32! }                        ! tells a zero from no value
    Features { 1 feature: map<string, Feature> }
    enum Endianness { LITTLE=0 BIG=1 }

The private pool lets TensorFlow, which registers the same messages, be imported beside us.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from graphrt import forking
from graphrt.errors import ResourceExhaustedError
from graphrt.formats.protobuf.scanning import Layout, PlainMessage
from graphrt.fs.failures import corrupt

Message = Any  # the classes are made at run time, so a type checker cannot know their fields

MOST_NESTED_MESSAGES = 100  # protobuf's own limit
_building = forking.lock()


class Schema:
    """Each message of `text` is an attribute. protobuf is imported when one is first used."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._pool: Any = None
        self._layouts: dict[str, Layout] = {}

    def read_plain(self, name: str, data: bytes, *, takes_unknown: bool = True) -> Message | None:
        """A read-only message, if `data` is as protobuf writes it. `parse` can read any other.

        Importing protobuf takes longer than loading a small model, and this does without it.
        """
        if name not in self._layouts:
            self._layouts[name] = _Layouts(self.text)[name]
        return self._layouts[name].read(data, takes_unknown)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        from google.protobuf import descriptor_pool, message_factory

        with _building:
            if self._pool is None:
                pool = descriptor_pool.DescriptorPool()
                pool.AddSerializedFile(_describe(self.text).SerializeToString())
                self._pool = pool
            message_class = message_factory.GetMessageClass(self._pool.FindMessageTypeByName(name))
        setattr(self, name, message_class)
        return message_class


def parse(message_class: Any, data: bytes) -> Message:
    """The message that `data` encodes."""
    try:
        return message_class.FromString(data)
    except Exception as error:
        from google.protobuf.message import DecodeError

        if not isinstance(error, DecodeError | UnicodeDecodeError):
            raise
        if "MaxDepth" in str(error):
            raise nested_too_deeply() from None
        if "alloc failed" in str(error):
            raise MemoryError from None
        raise corrupt(f"a {message_class.__name__} in it cannot be decoded") from None


def nested_too_deeply() -> ResourceExhaustedError:
    return ResourceExhaustedError(
        f"its messages are nested more than {MOST_NESTED_MESSAGES} deep, "
        "which protobuf does not read, whatever the nesting limit is.",
        "export the model again; no attribute needs such nesting.",
    )


def undeclared_fields(message: Message) -> bytes:
    """The fields of `message` that its schema does not declare, serialized. Empties `message`."""
    if type(message) is PlainMessage:
        return message.undeclared_fields
    for name in message.DESCRIPTOR.fields_by_name:
        message.ClearField(name)
    if serialized := message.SerializeToString():
        from google.protobuf.unknown_fields import UnknownFieldSet

        # protobuf takes a declared field of the wrong wire type for an unknown one.
        for field in UnknownFieldSet(message):  # type: ignore[attr-defined]
            if declared := message.DESCRIPTOR.fields_by_number.get(field.field_number):
                raise corrupt(f"a {message.DESCRIPTOR.name} in it has a damaged {declared.name!r}")
    return serialized


def has_undeclared_fields(message: Message) -> bool:
    if type(message) is PlainMessage:
        return bool(message.undeclared_fields)
    from google.protobuf.unknown_fields import UnknownFieldSet

    return bool(len(UnknownFieldSet(message)))


def drop_unknown_fields(message: Message, serialized: bytes) -> bool:
    """Drop them at any depth of `message`, just parsed from `serialized`. Tell if it had any."""
    message.DiscardUnknownFields()
    size = message.ByteSize()
    return size != len(serialized) and size != type(message).FromString(serialized).ByteSize()


def unknown_field(message: Message) -> str | None:
    """The way to the first field at any depth that the schema lacks, as in "node.attr.40"."""
    from google.protobuf.unknown_fields import UnknownFieldSet

    for unknown in UnknownFieldSet(message):  # type: ignore[attr-defined]
        return str(unknown.field_number)
    for field, value in message.ListFields():
        if field.message_type is not None:
            several = value.values() if isinstance(value, Mapping) else value
            for item in [value] if hasattr(value, "ListFields") else several:
                if hasattr(item, "ListFields") and (way := unknown_field(item)):
                    label = getattr(item, "name", "") or getattr(item, "key", "")
                    return f"{field.name}{f'[{label!r}]' if label else ''}.{way}"
    return None


def _declarations(text: str) -> Iterator[tuple[bool, str, str]]:
    """Whether each is an enum, its name and its body. Compiling a pattern would take longer."""
    for declaration in text.split("}")[:-1]:
        head, _, body = declaration.partition("{")
        *before, name = head.split()
        yield before[-1:] == ["enum"], name, body


def _fields(body: str) -> Iterator[tuple[int, str, str, str]]:
    """The number, name, type and mark of each."""
    for field in filter(str.strip, body.replace("\n", ";").split(";")):
        number, name, marked = field.strip().split(maxsplit=2)
        type_name = marked.rstrip("*?!")
        yield int(number), name.removesuffix(":"), type_name, marked[len(type_name) :]


class _Layouts(dict[str, Any]):
    """What `Layout.add` takes for each type. A message's is made when it is first needed."""

    def __init__(self, text: str) -> None:
        self._declared = {name: (is_enum, body) for is_enum, name, body in _declarations(text)}

    def __missing__(self, name: str) -> Any:
        is_enum, body = self._declared.get(name, (False, None))
        if is_enum or body is None:
            return "int32" if is_enum else name
        layout = self[name] = Layout()
        for number, field, type_name, mark in _fields(body):
            layout.add(number, field, self[type_name], mark == "*", mark == "?")
        return layout


def _describe(text: str) -> Message:
    from google.protobuf import descriptor_pb2

    file = descriptor_pb2.FileDescriptorProto(name="schema.proto", syntax="proto3")
    declarations = list(_declarations(text))
    enums = {name for is_enum, name, _ in declarations if is_enum}
    for is_enum, name, body in declarations:
        if is_enum:
            enum = file.enum_type.add(name=name)
            for label, number in (pair.split("=") for pair in body.split()):
                enum.value.add(name=label, number=int(number))
        else:
            _describe_fields(file.message_type.add(name=name), body, enums)
    return file


def _describe_fields(message: Message, body: str, enums: set[str]) -> None:
    for number, name, type_name, mark in _fields(body):
        if type_name.startswith("map<"):
            key_type, value_type = type_name[4:-1].split(", ")
            entry = message.nested_type.add(name=f"{name.title().replace('_', '')}Entry")
            entry.options.map_entry = True
            _describe_fields(entry, f"1 key: {key_type}; 2 value: {value_type}", enums)
            type_name, mark = f"{message.name}.{entry.name}", "*"
        field = message.field.add(name=name, number=number)
        field.label = field.LABEL_REPEATED if mark == "*" else field.LABEL_OPTIONAL
        if type_name.islower():
            field.type = getattr(field, f"TYPE_{type_name.upper()}")
        else:
            field.type = field.TYPE_ENUM if type_name in enums else field.TYPE_MESSAGE
            field.type_name = f".{type_name}"
        if mark in ("?", "!"):
            choice = "kind" if mark == "?" else f"has_{name}"
            if choice not in (declared.name for declared in message.oneof_decl):
                message.oneof_decl.add(name=choice)
            field.oneof_index = [declared.name for declared in message.oneof_decl].index(choice)
