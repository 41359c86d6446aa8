from graphrt.ir.dtypes import DType
from graphrt.kernels.core.base import Kernel

class Reduction(Kernel):
    def __init__(
        self,
        operation: str,
        dtype: DType,
        total: DType,
        keep_dims: bool,
        is_mean: bool,
        source: Kernel | None,
        axes_input: int,
    ) -> None: ...

class Position(Kernel):
    def __init__(
        self, operation: str, dtype: DType, source: Kernel | None, axes_input: int
    ) -> None: ...
