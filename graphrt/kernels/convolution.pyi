from collections.abc import Sequence

from graphrt.kernels.filters import FilterKernel, _Axes
from graphrt.kernels.gemm import Weights
from graphrt.kernels.tails import Tail

class Convolution(FilterKernel):
    def __init__(
        self,
        axes: _Axes,
        tail: Tail,
        filter_shape: Sequence[int] | None = None,
        weights: Weights | None = None,
    ) -> None: ...

class TransposedConvolution(FilterKernel):
    def __init__(
        self,
        axes: _Axes,
        tail: Tail,
        filter_shape: Sequence[int] | None = None,
        weights: Weights | None = None,
    ) -> None: ...
