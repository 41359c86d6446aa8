from graphrt.ir.dtypes import DType
from graphrt.kernels.core.base import Kernel

class Sorter(Kernel): ...

class TopK(Sorter):
    def __init__(self, dtype: DType, is_rising: bool) -> None: ...

class NthElement(Sorter):
    def __init__(self, dtype: DType, reverse: bool) -> None: ...
