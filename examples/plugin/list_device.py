"""A device in Python, whose memory is lists. A package offers it with this in pyproject.toml:

[project.entry-points."graphrt.devices"]
LIST = "list_device:devices"
"""

from typing import NamedTuple

import numpy as np

import graphrt as rt


class ListBuffer(NamedTuple):
    elements: list
    shape: tuple
    dtype: np.dtype


class ListDevice(rt.Accelerator):
    def to_device(self, array):
        return ListBuffer(array.ravel().tolist(), array.shape, array.dtype)

    def to_host(self, buffer):
        return np.array(buffer.elements, buffer.dtype).reshape(buffer.shape)

    def kernel(self, op):
        return (
            rt.DeviceKernel(square) if op.type == "Square" and op.attrs["T"].is_floating else None
        )


def square(inputs, shapes):
    (x,) = inputs
    return [x._replace(elements=[element * element for element in x.elements])]


def devices():
    return [ListDevice("LIST", 0)]
