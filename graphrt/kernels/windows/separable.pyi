from collections.abc import Sequence

from graphrt.kernels.products.epilogues import Constants, EpilogueSpec
from graphrt.kernels.products.gemm import Weights
from graphrt.kernels.windows.filters import FilterKernel, _Axes

class Stage(FilterKernel): ...

class Stem(Stage):
    def __init__(
        self, axes: _Axes, spec: EpilogueSpec, filter_shape: Sequence[int], filter: Constants
    ) -> None: ...

class Pointwise(Stage):
    def __init__(
        self, axes: _Axes, spec: EpilogueSpec, filter_shape: Sequence[int], weights: Weights
    ) -> None: ...

class Separable(FilterKernel):
    def __init__(
        self,
        axes: _Axes,
        spec: EpilogueSpec,
        filter_shape: Sequence[int] | None,
        filter: Constants,
        expand: Stage | None,
        project: Stage | None,
    ) -> None: ...
