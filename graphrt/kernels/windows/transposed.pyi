from collections.abc import Sequence

from graphrt.kernels.products.epilogues import EpilogueSpec
from graphrt.kernels.products.gemm import Weights
from graphrt.kernels.windows.filters import FilterKernel, _Axes

class TransposedConvolution(FilterKernel):
    def __init__(
        self,
        axes: _Axes,
        spec: EpilogueSpec,
        filter_shape: Sequence[int] | None = None,
        weights: Weights | None = None,
    ) -> None: ...
