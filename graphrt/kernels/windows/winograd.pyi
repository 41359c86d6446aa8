from collections.abc import Sequence

from graphrt.ir.dtypes import DType
from graphrt.ir.values import Array
from graphrt.kernels.products.epilogues import EpilogueSpec
from graphrt.kernels.windows.filters import FilterKernel, _Axes

MOST_KEPT_WEIGHTS: int

class Filter:
    @property
    def is_even(self) -> bool: ...
    def __init__(
        self,
        shape: Sequence[int],
        side: int,
        is_backward: bool,
        dtype: DType,
        array: Array | None = None,
    ) -> None: ...

class Winograd(FilterKernel):
    def __init__(self, axes: _Axes, spec: EpilogueSpec, filter: Filter) -> None: ...
