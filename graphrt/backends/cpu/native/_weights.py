"""The constants that product kernels take in: weights, and the values of an epilogue."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TypeVar

import numpy as np

from graphrt.backends.cpu.selection import shared
from graphrt.ir.nodes import Tensor
from graphrt.ir.values import Array, IdentityKey
from graphrt.kernels.products.epilogues import EpilogueSpec
from graphrt.lowering.epilogues import Epilogue

T = TypeVar("T")


def prepared(weights: Tensor, layout: Hashable, prepare: Callable[[Array], T]) -> T:
    """`prepare` of a constant, unless a live plan already holds it in that `layout`."""
    constant = weights.known.constant
    return shared((IdentityKey(constant), layout), lambda: prepare(np.ascontiguousarray(constant)))


def spec_of(epilogue: Epilogue) -> EpilogueSpec:
    """The EpilogueSpec of a kernel that reads `epilogue.inputs()`."""
    inputs, reshape = epilogue.inputs(), epilogue.reshape
    shape = reshape.inputs[1] if reshape and reshape.type == "Reshape" else None
    squeezed = []
    if reshape and reshape.type == "Squeeze":
        squeezed = [axis % len(reshape.inputs[0].shape) for axis in reshape.attrs["squeeze_dims"]]

    def position(tensor: Tensor | None) -> int:
        return -1 if tensor is None else len(inputs) - 1 - inputs[::-1].index(tensor)

    return EpilogueSpec(
        bias=epilogue.bias,
        before_input=position(epilogue.before),
        low=epilogue.low,
        high=epilogue.high,
        slopes=epilogue.slopes,
        activation=epilogue.activation,
        after_input=position(epilogue.after),
        shape_input=position(shape),
        squeezed=squeezed,
    )
