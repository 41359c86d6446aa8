from graphrt.ir.dtypes import DType
from graphrt.kernels.core.base import Kernel

class Scan(Kernel):
    def __init__(self, operation: str, dtype: DType, exclusive: bool, reverse: bool) -> None: ...
