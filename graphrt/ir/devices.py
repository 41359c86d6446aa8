"""Device names, spelt as in TensorFlow: "/job:worker/task:1/device:CPU:0", or in short "/gpu:0"."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from graphrt.errors import InvalidArgumentError

_WORD = r"[A-Za-z][A-Za-z0-9_]*"
_NUMBER = r"\d{1,9}|\*"
_PARTS = (
    rf"job:(?P<job>{_WORD}|\*)",
    rf"replica:(?P<replica>{_NUMBER})",
    rf"task:(?P<task>{_NUMBER})",
    rf"device:(?P<device_type>{_WORD}|\*)(?::(?P<device_index>{_NUMBER}))?",
    rf"(?P<device_type>(?i:cpu|gpu))(?::(?P<device_index>{_NUMBER}))?",
    rf"(?P<device_type>[A-Z][A-Z0-9_]*):(?P<device_index>{_NUMBER})",
)


class DeviceSpec(NamedTuple):
    """The parts of a device's name. Those that are left open are None."""

    job: str | None = None
    replica: int | None = None
    task: int | None = None
    device_type: str | None = None
    device_index: int | None = None

    def merged(self, inner: DeviceSpec) -> DeviceSpec:
        """This name with the parts that `inner` gives, as when its block lies inside this one's."""
        return self._replace(**{k: v for k, v in inner._asdict().items() if v is not None})

    def matches(self, device: DeviceSpec) -> bool:
        """Whether `device` has every part that this name gives."""
        return device.merged(self) == device

    def __str__(self) -> str:
        task = zip(self._fields[:3], self, strict=False)
        name = "".join(f"/{field}:{value}" for field, value in task if value is not None)
        if self.device_type is None and self.device_index is None:
            return name
        index = "*" if self.device_index is None else self.device_index
        return f"{name}/device:{self.device_type or '*'}:{index}"


FIRST_CPU = DeviceSpec("localhost", 0, 0, "CPU", 0)


def parse_device(name: str) -> DeviceSpec:
    if not isinstance(name, str):
        raise _malformed(name)
    fields: dict[str, Any] = {}
    for part in filter(None, name.split("/")):
        found = next(filter(None, (re.fullmatch(p, part, re.ASCII) for p in _PARTS)), None)
        if found is None or fields.keys() & found.groupdict():
            raise _malformed(name)
        fields.update({key: _field(key, text) for key, text in found.groupdict().items()})
    return DeviceSpec(**fields)


def nested_device(outer: str, inner: str) -> str:
    """The name that a block on `inner` gives inside one on `outer`. An empty one lifts `outer`."""
    if not (outer and inner):
        return inner
    own = parse_device(inner)
    merged = parse_device(outer).merged(own)
    return inner if merged == own else str(merged)


def _field(key: str, text: str | None) -> str | int | None:
    if text is None or text == "*":
        return None
    if key == "device_type" and text.upper() in ("CPU", "GPU"):
        return text.upper()
    return int(text) if text.isdecimal() else text


def _malformed(name: Any) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"{name!r} is not a device name.",
        'write one such as "/device:CPU:0", "/gpu:0" or "/job:worker/task:1/device:CPU:0".',
    )
