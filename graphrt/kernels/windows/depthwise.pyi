from collections.abc import Sequence

from graphrt.ir.values import Array
from graphrt.kernels.products.epilogues import Constants, EpilogueSpec
from graphrt.kernels.windows.filters import FilterKernel, _Axes

def copy_filter(array: Array) -> Constants: ...

class Depthwise(FilterKernel):
    def __init__(
        self,
        axes: _Axes,
        spec: EpilogueSpec,
        filter_shape: Sequence[int] | None = None,
        filter: Constants | None = None,
        is_grouped: bool = False,
    ) -> None: ...
