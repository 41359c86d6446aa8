from collections.abc import Sequence

from graphrt.ir.values import Array
from graphrt.kernels.filters import FilterKernel, _Axes
from graphrt.kernels.gemm import Weights
from graphrt.kernels.tails import Tail

class Filter(Weights):
    @property
    def is_even(self) -> bool: ...
    def __init__(self, array: Array, side: int) -> None: ...

class Winograd(FilterKernel):
    def __init__(
        self, axes: _Axes, tail: Tail, filter_shape: Sequence[int], weights: Weights, side: int
    ) -> None: ...

class ChangingWinograd(Winograd):
    def __init__(
        self, axes: _Axes, tail: Tail, filter_shape: Sequence[int], side: int, is_backward: bool
    ) -> None: ...
