"""The devices that eager ops can run on, by name."""

from __future__ import annotations

import atexit
from collections.abc import Callable, Sequence

from graphrt import forking
from graphrt.eager.devices import HOST, Device, HostDevice
from graphrt.errors import AlreadyExistsError, NotFoundError
from graphrt.ir.devices import FIRST_CPU, DeviceSpec, parse_device

# Makes the device of a full name when it is first asked for, or gives None if it has no such one.
DeviceFactory = Callable[[DeviceSpec], Device | None]


class DeviceTable:
    def __init__(self) -> None:
        self.factories: list[DeviceFactory] = [_logical_cpu, _accelerator]
        self._devices: dict[DeviceSpec, Device] = {HOST.device_spec: HOST}
        self._by_scopes: dict[tuple[str, ...], Device | None] = {}
        self._changing = forking.lock()

    @property
    def devices(self) -> list[Device]:
        return list(self._devices.values())

    def add_device(self, device: Device) -> None:
        """The table owns `device` from now on, so one that is refused is deleted at once."""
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
                made = next(filter(None, (make(spec) for make in self.factories)), None)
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


def _logical_cpu(spec: DeviceSpec) -> Device | None:
    return HostDevice(str(spec)) if spec._replace(device_index=0) == FIRST_CPU else None


def _accelerator(spec: DeviceSpec) -> Device | None:
    from graphrt.eager.accelerators import accelerator_device  # only once one is asked for

    return accelerator_device(spec)


device_table = DeviceTable()
atexit.register(device_table.delete_devices)


def list_devices() -> list[Device]:
    """The devices that eager ops can run on. A further logical CPU appears once it is used."""
    from graphrt.backends import registry

    for accelerator in registry.all_accelerators():
        device_table.find_device(accelerator.device_spec)
    return device_table.devices
