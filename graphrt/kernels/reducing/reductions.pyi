from graphrt.ir.dtypes import DType
from graphrt.kernels.core.base import Kernel

class Reduction(Kernel):
    def __init__(
        self, operation: str, dtype: DType, total: DType, keep_dims: bool, is_mean: bool
    ) -> None: ...

class Position(Kernel):
    def __init__(self, operation: str, dtype: DType) -> None: ...
