"""The process's eager state: its devices, its registered functions and its shared resources."""

from __future__ import annotations

import atexit
import itertools
import os
import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from graphrt import forking
from graphrt.eager import fastpath
from graphrt.eager.devices import HOST, Device, HostDevice
from graphrt.errors import AlreadyExistsError, InvalidArgumentError, NotFoundError, suggest
from graphrt.fs.files import Location
from graphrt.ir.context import Context
from graphrt.ir.devices import FIRST_CPU, DeviceSpec, parse_device
from graphrt.ir.function import Function
from graphrt.ir.nodes import Operation
from graphrt.runtime.threads import start_eager_threads

T = TypeVar("T")
# Makes the device of a full name when it is first asked for, or gives None if it has no such one.
DeviceFactory = Callable[[DeviceSpec], Device | None]

_EVERYWHERE = [Path(os.sep)]  # eager ops are the program's own, so they may use any local file


class EagerContext(Context):
    """There is one. Its `resources` are those that ops have made under a shared name."""

    def __init__(self) -> None:
        super().__init__(writable=_EVERYWHERE)
        self.threads = start_eager_threads()
        self.has_default_threads = True
        self.functions: dict[str, Function] = {}
        self.device_factories: list[DeviceFactory] = [_logical_cpu, _accelerator]
        self._devices: dict[DeviceSpec, Device] = {HOST.device_spec: HOST}
        self._by_scopes: dict[tuple[str, ...], Device | None] = {}
        self._changing = forking.lock()

    def drop(self, resource: object) -> bool:
        super().drop(resource)
        return True  # one without a shared name is not listed, and lasts as long as its handle

    @property
    def devices(self) -> list[Device]:
        return list(self._devices.values())

    def add_device(self, device: Device) -> None:
        """The context owns `device` from now on, so one that is refused is deleted at once."""
        with self._changing:
            is_added = self._devices.setdefault(device.device_spec, device) is device
        if not is_added:
            device.delete()
            raise AlreadyExistsError(
                f"there is a device {device.name!r} already.", "give this one another name."
            )

    def remove_device(self, device: Device) -> None:
        with self._changing:
            if device is HOST or self._devices.get(device.device_spec) is not device:
                return
            del self._devices[device.device_spec]
            self._by_scopes.clear()
        device.delete()

    def find_device(self, name: str | DeviceSpec) -> Device:
        """The parts that `name` leaves open are those of the first local CPU."""
        spec = FIRST_CPU.merged(name if isinstance(name, DeviceSpec) else parse_device(name))
        with self._changing:
            if spec not in self._devices:
                made = next(filter(None, (make(spec) for make in self.device_factories)), None)
                if made is None:
                    names = ", ".join(device.name for device in self.devices)
                    raise NotFoundError(
                        f"there is no device {str(spec)!r}.", f"use one of {names}."
                    )
                self._devices[spec] = made
            return self._devices[spec]

    def scoped_device(self, names: Sequence[str]) -> Device | None:
        """The device that nested `graphrt.device` blocks name together, if any."""
        key = tuple(names)
        if key not in self._by_scopes:
            spec = DeviceSpec()
            for name in key:
                spec = spec.merged(parse_device(name)) if name else DeviceSpec()
            self._by_scopes[key] = None if spec == DeviceSpec() else self.find_device(spec)
        return self._by_scopes[key]

    def delete_devices(self) -> None:
        for device in reversed(self.devices):
            self.remove_device(device)


class OwnTables(Context):
    """The tables without a shared name that one traced function makes, in several traces."""

    def __init__(self) -> None:
        super().__init__()
        self._scope = f"function_{next(_numbers)}"
        _owners[self._scope] = self

    def adopt(self, tables: Iterable[Operation]) -> None:
        """Name those of a trace, so that they are found from whatever calls it."""
        seen: Counter[str] = Counter()
        for op in tables:
            name = f"{self._scope}/{op.name}/{op.attrs['key_dtype']}_{op.attrs['value_dtype']}"
            op.set_attr("shared_name", f"{name}_{seen[name]}")
            seen[name] += 1


_numbers = itertools.count()
_owners: weakref.WeakValueDictionary[str, OwnTables] = weakref.WeakValueDictionary()


def unnamed_tables(functions: Iterable[Function]) -> list[Operation]:
    return [
        op
        for function in functions
        for op in function.graph
        if op.attrs.get("shared_name") == "" and op.attrs.get("use_node_name_sharing") is False
    ]


class PrivateContext(Context):
    """For one function or op: its own random streams, and `resources` that no other sees."""

    def __init__(self, *, shares_resources: bool, tables: Sequence[OwnTables] = ()) -> None:
        super().__init__()
        self.epoch = context.epoch
        self._shares_resources = shares_resources
        self.tables = tables  # which last as long as any trace does

    def resource(self, key: Hashable, create: Callable[[], T]) -> T:
        if key in self.resources or _is_stream(key) or not self._shares_resources:
            return super().resource(key, create)
        is_table = isinstance(key, tuple) and key[0] == "table"
        owner = _owners.get(key[2].partition("/")[0]) if is_table else None  # type: ignore[index]
        return (owner or context).resource(key, create)

    def random_streams(self) -> dict[Hashable, Any]:
        return {key: found for key, found in self.resources.copy().items() if _is_stream(key)}

    def drop(self, resource: object) -> bool:
        return super().drop(resource) or any(c.drop(resource) for c in (*_owners.values(), context))

    def checked_path(self, name: bytes | str, *, write: bool = False) -> Location:
        return context.checked_path(name, write=write)


def _is_stream(key: Hashable) -> bool:
    return isinstance(key, tuple) and key[0] == "random"


def _logical_cpu(spec: DeviceSpec) -> Device | None:
    return HostDevice(str(spec)) if spec._replace(device_index=0) == FIRST_CPU else None


def _accelerator(spec: DeviceSpec) -> Device | None:
    from graphrt.eager.accelerators import accelerator_device

    return accelerator_device(spec)


context = EagerContext()
atexit.register(context.delete_devices)


def list_devices() -> list[Device]:
    """The devices that eager ops can run on. A further logical CPU appears once it is used."""
    from graphrt.eager import accelerators

    accelerators.add_all()
    return context.devices


def add_function(function: Function) -> None:
    """Register a function, so that an eager op can have its name as type or in an attribute."""
    if not isinstance(function, Function):
        raise InvalidArgumentError(
            f"{function!r} is not a Function.", "make one with graphrt.GraphToFunction."
        )
    function.copy_into(context.functions)


def has_function(name: str) -> bool:
    return name in context.functions


def remove_function(name: str) -> None:
    function = registered_function(name)
    for other in context.functions.values():
        if other is not function and function in other.callees():
            raise InvalidArgumentError(f"{other.name!r} calls {name!r}.", "remove that one first.")
    del context.functions[name]
    fastpath.forget_calls()


def registered_function(name: str) -> Function:
    if name not in context.functions:
        fix = suggest(str(name), context.functions, "register it with graphrt.eager.add_function.")
        raise NotFoundError(f"there is no function {name!r}.", fix)
    return context.functions[name]
