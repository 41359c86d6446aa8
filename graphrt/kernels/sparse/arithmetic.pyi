from graphrt.kernels.core.base import Kernel

class WithDense(Kernel):
    def __init__(self, sign: str) -> None: ...

class SparseSum(Kernel):
    def __init__(self, keeps_dims: bool) -> None: ...
