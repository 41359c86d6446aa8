"""The structures of include/graphrt_device.h, for ctypes."""

from __future__ import annotations

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_char_p,
    c_double,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)

VERSION = 1
DECLINE = -1


class Tensor(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dims", POINTER(c_int64)),
        ("size", c_int64),
        ("rank", c_int32),
        ("dtype", c_int32),
    )


class Attr(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("ints", POINTER(c_int64)),
        ("floats", POINTER(c_double)),
        ("text", c_char_p),
        ("count", c_int64),
    )


class Call(Structure):
    _fields_ = (
        ("inputs", POINTER(Tensor)),
        ("outputs", POINTER(Tensor)),
        ("attrs", POINTER(Attr)),
        ("input_count", c_int32),
        ("output_count", c_int32),
        ("attr_count", c_int32),
        ("device", c_int32),
    )


class Kernel(Structure):
    _fields_ = (
        ("op", c_char_p),
        ("dtype", c_int32),
        ("host_inputs", c_uint64),
        ("run", CFUNCTYPE(c_int32, POINTER(Call))),
    )


class Plugin(Structure):
    _fields_ = (
        ("abi_version", c_uint32),
        ("device_count", c_int32),
        ("device_type", c_char_p),
        ("allocate", CFUNCTYPE(c_int32, c_int32, c_size_t, POINTER(c_void_p))),
        ("deallocate", CFUNCTYPE(None, c_int32, c_void_p)),
        ("copy_to_device", CFUNCTYPE(c_int32, c_int32, c_void_p, c_void_p, c_size_t)),
        ("copy_to_host", CFUNCTYPE(c_int32, c_int32, c_void_p, c_void_p, c_size_t)),
        ("kernels", POINTER(Kernel)),
        ("kernel_count", c_size_t),
        ("last_error", CFUNCTYPE(c_char_p)),
    )
