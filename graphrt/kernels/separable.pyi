from collections.abc import Sequence

from graphrt.kernels.filters import FilterKernel, _Axes
from graphrt.kernels.gemm import Weights
from graphrt.kernels.tails import Floats, Tail

class Pointwise:
    def __init__(self, weights: Weights, tail: Tail) -> None: ...

class Separable(FilterKernel):
    def __init__(
        self,
        axes: _Axes,
        tail: Tail,
        filter_shape: Sequence[int] | None,
        filter: Floats,
        expand: Pointwise | None,
        project: Pointwise | None,
    ) -> None: ...
