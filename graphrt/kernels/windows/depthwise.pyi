from collections.abc import Sequence

from graphrt.ir.values import Array
from graphrt.kernels.products.epilogues import Constants, EpilogueSpec
from graphrt.kernels.windows.filters import FilterKernel, _Axes

LANES: int

def copy_filter(array: Array) -> Constants: ...

class Depthwise(FilterKernel):
    def __init__(
        self,
        axes: _Axes,
        spec: EpilogueSpec,
        source: str,
        filter_shape: Sequence[int] | None = None,
        filter: Constants | None = None,
    ) -> None: ...
