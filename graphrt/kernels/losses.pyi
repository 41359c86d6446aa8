from graphrt.kernels.base import Kernel

class CrossEntropy(Kernel):
    def __init__(self, is_sparse: bool) -> None: ...
