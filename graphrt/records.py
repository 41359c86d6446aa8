"""`typing.NamedTuple`, at a quarter of its cost to declare. A start declares dozens."""

from __future__ import annotations

import collections
import itertools
from typing import TYPE_CHECKING, Any

_FEW_CALLS = 100

if TYPE_CHECKING:
    from typing import NamedTuple as NamedTuple
else:
    _GETTERS = [collections._tuplegetter(position, None) for position in range(64)]

    class _Record(tuple):
        __slots__ = ()
        _calls: itertools.count[int]

        def __new__(cls, /, *values: Any, **named: Any) -> Any:
            """Compiling a constructor is most of the cost, so it waits until one is needed."""
            fields = cls._fields
            if next(cls._calls) < _FEW_CALLS and len(values) <= len(fields):
                if len(values) == len(fields) and not named:
                    return tuple.__new__(cls, values)
                given, rest = cls._field_defaults | named, fields[len(values) :]
                if named.keys() <= set(rest) <= given.keys():
                    return tuple.__new__(cls, (*values, *map(given.get, rest)))
            defaults = cls._field_defaults.values()
            plain = collections.namedtuple(cls.__name__, fields, defaults=defaults)
            cls.__new__ = staticmethod(plain.__new__)
            return plain.__new__(cls, *values, **named)

        def _replace(self, /, **changes: Any) -> Any:
            changed = tuple.__new__(type(self), map(changes.pop, self._fields, self))
            if changes:
                raise ValueError(f"{type(self).__name__} has no fields {list(changes)}")
            return changed

        def _asdict(self) -> dict[str, Any]:
            return dict(zip(self._fields, self, strict=True))

        def __getnewargs__(self) -> tuple[Any, ...]:
            return tuple(self)

        def __repr__(self) -> str:
            listed = ", ".join(f"{name}={value!r}" for name, value in self._asdict().items())
            return f"{type(self).__name__}({listed})"

    class _Declaring(type):
        def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> type:
            record = type(name, (_Record,), {**members, "__slots__": ()})
            record._fields = record.__match_args__ = fields = tuple(record.__annotations__)
            record._field_defaults = {field: members[field] for field in fields if field in members}
            record._calls = itertools.count()
            for field, getter in zip(fields, _GETTERS, strict=False):
                setattr(record, field, getter)
            return record

    NamedTuple = type.__new__(_Declaring, "NamedTuple", (), {})
