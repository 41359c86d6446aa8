from graphrt.ir.dtypes import DType
from graphrt.ir.values import Array
from graphrt.kernels.core.base import Kernel

class Softmax(Kernel):
    def __init__(self, dtype: DType, is_log: bool) -> None: ...

class LayerNorm(Kernel):
    def __init__(
        self, dtype: DType, scale: Array, offset: Array, epsilon: float, is_centered: bool
    ) -> None: ...
