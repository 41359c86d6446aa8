from collections.abc import Sequence

from graphrt.kernels.windows.filters import FilterKernel, _Axes
from graphrt.kernels.products.gemm import Weights
from graphrt.kernels.products.epilogues import EpilogueSpec

class Convolution(FilterKernel):
    def __init__(
        self,
        axes: _Axes,
        epilogue_spec: EpilogueSpec,
        filter_shape: Sequence[int] | None = None,
        weights: Weights | None = None,
    ) -> None: ...

class TransposedConvolution(FilterKernel):
    def __init__(
        self,
        axes: _Axes,
        epilogue_spec: EpilogueSpec,
        filter_shape: Sequence[int] | None = None,
        weights: Weights | None = None,
    ) -> None: ...
