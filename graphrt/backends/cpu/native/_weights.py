"""The constants that product kernels take in: weights, and the values of an epilogue."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TypeVar

import numpy as np

from graphrt.backends.cpu.selection import shared
from graphrt.ir.values import Array, IdentityKey
from graphrt.kernels.products.epilogues import EpilogueSpec
from graphrt.lowering.primitives import Constant, Contract, Window

T = TypeVar("T")


def prepared(weights: Constant, layout: Hashable, prepare: Callable[[Array], T]) -> T:
    """`prepare` of a constant, unless a live plan already holds it in that `layout`."""
    return shared((IdentityKey(weights), layout), lambda: prepare(np.ascontiguousarray(weights)))


def spec_of(product: Contract | Window) -> EpilogueSpec:
    epilogue = product.epilogue
    before, after, sizes = (
        -1 if position is None else position
        for position in (epilogue.before, epilogue.after, epilogue.sizes)
    )
    return EpilogueSpec(
        product.dtype,
        bias=epilogue.bias,
        before_input=before,
        low=epilogue.low,
        high=epilogue.high,
        slopes=epilogue.slopes,
        activation=epilogue.activation,
        after_input=after,
        shape_input=sizes,
        squeezed=epilogue.squeezed,
    )
