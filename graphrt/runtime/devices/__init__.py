"""Devices other than the host: what one is, how it is found, and which nodes it gets."""

from graphrt.runtime.devices.interface import Accelerator, DeviceKernel
from graphrt.runtime.devices.registry import load_pluggable_device_library, plugin_include_dir

__all__ = ["Accelerator", "DeviceKernel", "load_pluggable_device_library", "plugin_include_dir"]
