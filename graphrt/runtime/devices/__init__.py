"""Devices other than the host: what one is, how it is found, and which nodes it gets."""

# ruff: noqa: F401 (these are for the rest of graphrt)
from graphrt.runtime.devices.interface import Accelerator, DeviceKernel
from graphrt.runtime.devices.registry import load_pluggable_device_library, plugin_include_dir
