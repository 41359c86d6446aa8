"""Finds the devices of this process: GPUs, and those of libraries and of Python packages."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from graphrt import forking
from graphrt.backends.interface import Accelerator
from graphrt.errors import (
    AlreadyExistsError,
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
)
from graphrt.ir.devices import DeviceSpec, parse_device

ENTRY_POINT_GROUP = "graphrt.devices"
_TYPE = re.compile(r"[A-Z][A-Z0-9_]*")

# By type: its devices, or why there are none. By a name such as "GPU:1": why that one is left out.
_found: dict[str, list[Accelerator] | Error] = {}
_libraries: dict[Path, list[str]] = {}
_lock = forking.lock()


def load_pluggable_device_library(path: str | os.PathLike[str]) -> list[str]:
    """Add the devices of a shared library written against graphrt_device.h, and give their names.

    Loading a library runs its code. Loading it again changes nothing.
    """
    from graphrt.backends.plugin.library import load_library

    if not isinstance(path, str | os.PathLike) or "\0" in os.fsdecode(path):
        raise InvalidArgumentError(f"{path!r} is not a path.", "give that of a shared library.")
    file = Path(os.fsdecode(path)).resolve()
    with _lock:
        if file not in _libraries:
            device_type, devices = load_library(file)
            if device_type in ("CPU", "GPU") or isinstance(_found.get(device_type), list):
                raise AlreadyExistsError(
                    f"{str(file)!r} adds devices of the type {device_type}, which is taken.",
                    "give its devices a type of their own.",
                )
            _found[device_type] = _checked(device_type, devices)
            _libraries[file] = [device.name for device in devices]
        return list(_libraries[file])


def plugin_include_dir() -> str:
    """The folder that holds graphrt_device.h, for a C compiler's -I."""
    return str(Path(__file__).parent / "plugin" / "include")


def all_accelerators() -> list[Accelerator]:
    """Every device that can be used. A type that fails to load is left out."""
    with _lock:
        types = dict.fromkeys(["GPU", *_found, *_entry_points()])
    return [device for device_type in types for device in available(device_type)]


def available(device_type: str) -> list[Accelerator]:
    with contextlib.suppress(Error):
        return of_type(device_type)
    return []


def of_type(device_type: str) -> list[Accelerator]:
    """The devices of one type, or an error that says why there are none."""
    with _lock:
        if device_type not in _found:
            try:
                _found[device_type] = _discover(device_type)
            except Error as error:
                _found[device_type] = error
        found = _found[device_type]
    if isinstance(found, Error):
        raise _again(found)
    return found


def session_device(name: Any) -> Accelerator | None:
    """The device that a Session's `device=` names; None is the host."""
    if name == "auto":
        return next(iter(available("GPU")), None)
    is_bare = isinstance(name, str) and re.fullmatch(r"\w+(:\d+)?", name, re.ASCII)
    spec = parse_device(f"/device:{name.upper()}" if is_bare else name)
    try:
        return None if spec.device_type in (None, "CPU") else named(spec)
    except Error as error:
        raise type(error)(f"device={name!r} cannot be used: {error.cause}", error.fix) from None


def named(spec: DeviceSpec) -> Accelerator:
    devices = of_type(spec.device_type or "")
    for device in devices:
        if spec.device_index in (None, device.device_spec.device_index):
            return device
    if isinstance(refusal := _found.get(f"{spec.device_type}:{spec.device_index}"), Error):
        raise _again(refusal)
    raise NotFoundError(
        f"there is no device {spec}.", f"use one of {[device.name for device in devices]}."
    )


def _discover(device_type: str) -> list[Accelerator]:
    if device_type == "GPU":
        return _usable_gpus()
    points = _entry_points()
    if device_type not in points:
        loaded = [name for name, found in _found.items() if isinstance(found, list)]
        types = ", ".join(dict.fromkeys(["CPU", "GPU", *loaded, *points]))
        raise NotFoundError(
            f"there is no device of the type {device_type!r}.",
            f"use one of {types}, or load a plugin that adds it.",
        )
    try:
        devices = list(points[device_type].load()())
    except Exception as error:
        raise FailedPreconditionError(
            f"the entry point {points[device_type].value!r}, for {device_type} devices, "
            f"failed with {type(error).__name__}: {error}",
            "fix or uninstall its package.",
        ) from error
    return _checked(device_type, devices)


def _usable_gpus() -> list[Accelerator]:
    from graphrt.backends.cuda.discovery import find_gpus

    gpus = find_gpus()
    refusals = {f"GPU:{index}": gpu for index, gpu in enumerate(gpus) if isinstance(gpu, Error)}
    if len(refusals) == len(gpus):
        raise refusals["GPU:0"]
    _found.update(refusals)
    return [gpu for gpu in gpus if isinstance(gpu, Accelerator)]


def _again(error: Error) -> Error:
    return type(error)(error.cause, error.fix, error.details)


def _entry_points() -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {point.name.upper(): point for point in entry_points(group=ENTRY_POINT_GROUP)}


def _checked(device_type: str, given: Iterable[Any]) -> list[Accelerator]:
    devices = list(given)
    if not _TYPE.fullmatch(device_type):
        raise InvalidArgumentError(
            f"{device_type!r} is not a device type.", "use capitals, digits and _, as in MY_NPU."
        )
    if not devices:
        raise NotFoundError(
            f"the plugin for {device_type} finds no device.", "check the hardware and its driver."
        )
    for index, device in enumerate(devices):
        spec = DeviceSpec(device_type=device_type, device_index=index)
        if not isinstance(device, Accelerator) or device.device_spec != spec:
            raise InvalidArgumentError(
                f"the plugin for {device_type} gives {device!r} in place of {spec}.",
                f"return a graphrt.Accelerator({device_type!r}, index) for each index from 0.",
            )
    return devices
