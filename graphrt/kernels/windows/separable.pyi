from collections.abc import Sequence

from graphrt.kernels.products.epilogues import Constants, EpilogueSpec
from graphrt.kernels.products.gemm import Weights
from graphrt.kernels.windows.filters import FilterKernel, _Axes

class Pointwise:
    def __init__(self, weights: Weights, spec: EpilogueSpec) -> None: ...

class Separable(FilterKernel):
    def __init__(
        self,
        axes: _Axes,
        spec: EpilogueSpec,
        filter_shape: Sequence[int] | None,
        filter: Constants,
        expand: Pointwise | None,
        project: Pointwise | None,
    ) -> None: ...
