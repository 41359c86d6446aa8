from collections.abc import Sequence

from graphrt.kernels.windows.filters import FilterKernel, _Axes
from graphrt.kernels.products.gemm import Weights
from graphrt.kernels.products.epilogues import Floats, EpilogueSpec

class Pointwise:
    def __init__(self, weights: Weights, epilogue_spec: EpilogueSpec) -> None: ...

class Separable(FilterKernel):
    def __init__(
        self,
        axes: _Axes,
        epilogue_spec: EpilogueSpec,
        filter_shape: Sequence[int] | None,
        filter: Floats,
        expand: Pointwise | None,
        project: Pointwise | None,
    ) -> None: ...
