from collections.abc import Sequence

from graphrt.ir.values import Array
from graphrt.kernels.products.epilogues import EpilogueSpec, Floats
from graphrt.kernels.windows.filters import FilterKernel, _Axes

def copy_filter(array: Array) -> Floats: ...

class Depthwise(FilterKernel):
    def __init__(
        self,
        axes: _Axes,
        spec: EpilogueSpec,
        filter_shape: Sequence[int] | None = None,
        filter: Floats | None = None,
        is_grouped: bool = False,
    ) -> None: ...
