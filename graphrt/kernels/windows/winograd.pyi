from collections.abc import Sequence

from graphrt.ir.values import Array
from graphrt.kernels.products.epilogues import EpilogueSpec
from graphrt.kernels.products.gemm import Weights
from graphrt.kernels.windows.filters import FilterKernel, _Axes

class Filter(Weights):
    @property
    def is_even(self) -> bool: ...
    def __init__(self, array: Array, side: int) -> None: ...

class Winograd(FilterKernel):
    def __init__(
        self,
        axes: _Axes,
        spec: EpilogueSpec,
        filter_shape: Sequence[int],
        weights: Weights,
        side: int,
    ) -> None: ...

class ChangingWinograd(Winograd):
    def __init__(
        self,
        axes: _Axes,
        spec: EpilogueSpec,
        filter_shape: Sequence[int],
        side: int,
        is_backward: bool,
    ) -> None: ...
