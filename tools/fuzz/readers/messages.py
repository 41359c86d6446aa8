"""Damage to the fields of a message, which leaves it one that protobuf can parse."""

from __future__ import annotations

import math
import random
from collections import defaultdict
from typing import Any

from google.protobuf.message_factory import GetMessageClass

from graphrt.formats.protobuf.schema import Message
from graphrt.ir import registry
from tools.fuzz.readers.damage import EDGES, damage_bytes

_FLOATS = (0.0, -1.0, 0.5, 1e30, 1e-40, math.inf, math.nan)
_SUFFIXES = (":0", ":1", ":7", ":-1", ":", ":output", ":output:3", ":٣", ":" + "0" * 12 + "1", "\0")
_KEYS = (
    "_class", "_output_shapes", "_input_shapes", "_handle_shapes", "_handle_dtypes", "_noinline",
    "_gradient_function", "_gradient_op_type", "_result_count", "_lower_using_switch_merge",
    "_resource_arg_unique_id", "_graphrt_output_names", "shape", "T", "N", "value", "f",
)  # fmt: skip
_CONTROL_OPS = (
    "Enter", "Exit", "Merge", "Switch", "NextIteration", "LoopCond", "ControlTrigger", "Identity",
    "NoOp", "Placeholder", "_Fused", "Unheard",
)  # fmt: skip


def damage_message(root: Message, rng: random.Random) -> None:
    for _ in range(rng.choice((1, 1, 1, 2, 3, 6))):
        _Damage(root, rng).apply()


class _Damage:
    """One change. Each kind of field is as likely as another, however many of it there are."""

    def __init__(self, root: Message, rng: random.Random) -> None:
        self.rng = rng
        self.holders: dict[Any, list[Message]] = defaultdict(list)  # of each field that is set
        self.seen: dict[Any, list[Any]] = defaultdict(list)  # the values of each field
        self.names: list[str] = [""]  # of nodes, arguments and functions
        waiting = [root]
        while waiting:
            message = waiting.pop()
            for field, value in message.ListFields():
                items = _items(value)
                self.holders[field].append(message)
                self.seen[field] += items
                waiting += [item for item in items if hasattr(item, "ListFields")]
                self.names += items if field.name == "name" else []

    def apply(self) -> None:
        rng = self.rng
        if not self.holders:
            return
        weights = [math.sqrt(len(holders)) for holders in self.holders.values()]
        (field,) = rng.choices(list(self.holders), weights)
        holder = rng.choice(self.holders[field])
        if rng.random() < 0.15:
            field = rng.choice(list(holder.DESCRIPTOR.fields))
        value = getattr(holder, field.name)
        if rng.random() < 0.1:
            holder.ClearField(field.name)
        elif hasattr(value, "ListFields"):
            value.CopyFrom(self._value(field, value))
        elif _is_map(field):
            self._change_map(value)
        elif hasattr(value, "extend"):
            self._change_list(field, value)
        else:
            setattr(holder, field.name, self._value(field, value))

    def _change_map(self, entries: Any) -> None:
        if not entries:
            return
        key, other = (self.rng.choice(sorted(entries)) for _ in range(2))
        if key != other and hasattr(entries[key], "CopyFrom"):
            entries[key].CopyFrom(entries[other])
        else:
            del entries[key]

    def _change_list(self, field: Any, items: Any) -> None:
        rng, kind = self.rng, self.rng.randrange(6)
        if not items or kind == 0:
            items.extend([self._value(field, None)] * rng.choice((1, 1, 1, 2, 70)))
            return
        at = rng.randrange(len(items))
        if kind == 1:
            del items[at]
        elif kind == 2:
            items.reverse()
        elif field.message_type:
            items[at].CopyFrom(self._value(field, items[at]))
        else:
            items[at] = self._value(field, items[at])

    def _value(self, field: Any, old: Any) -> Any:
        rng = self.rng
        if field.message_type:
            new = GetMessageClass(field.message_type)()
            if self.seen[field]:
                new.CopyFrom(rng.choice(self.seen[field]))
            return new
        if self.seen[field] and rng.random() < 0.35:
            return rng.choice(self.seen[field])
        match field.type:
            case field.TYPE_STRING:
                return self._string(field.name, old or "")
            case field.TYPE_BYTES:
                return _bytes(old or b"", rng)
            case field.TYPE_BOOL:
                return not old
            case field.TYPE_FLOAT | field.TYPE_DOUBLE:
                return rng.choice(_FLOATS)
            case field.TYPE_ENUM:
                return rng.choice((*range(25), 101, 103, 120, 29, 77, -1))
        bits = 32 if field.cpp_type in (field.CPPTYPE_INT32, field.CPPTYPE_UINT32) else 64
        lowest = 0 if field.cpp_type >= field.CPPTYPE_UINT32 else -(2 ** (bits - 1))
        number = rng.choice(EDGES) if rng.random() < 0.7 else (old or 0) + rng.choice((-1, 1))
        return (number - lowest) % 2**bits + lowest

    def _string(self, field_name: str, old: str) -> str:
        rng = self.rng
        if field_name == "op" and rng.random() < 0.8:
            return rng.choice(rng.choice((registry.op_types(), _CONTROL_OPS)))
        if field_name == "key" and rng.random() < 0.7:
            return rng.choice(_KEYS)
        name = rng.choice(self.names)
        moved = name + "".join(old.partition(":")[1:])
        suffixed = old.partition(":")[0] + rng.choice(_SUFFIXES)
        return rng.choice((name, moved, moved, f"^{name}", suffixed, old * 300))


def _bytes(old: bytes, rng: random.Random) -> bytes:
    """Half of the time, one element of what may be a vector of sizes or indices is changed."""
    if len(old) < 4 or rng.random() < 0.5:
        return damage_bytes(old, rng)
    at = rng.randrange(len(old) // 4) * 4
    return old[:at] + (rng.choice(EDGES) % 2**32).to_bytes(4, "little") + old[at + 4 :]


def _is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def _items(value: Any) -> list[Any]:
    if hasattr(value, "keys"):
        return [value[key] for key in sorted(value)]
    return value[:] if hasattr(value, "extend") else [value]
