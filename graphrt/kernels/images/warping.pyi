from graphrt.kernels.core.base import Kernel

class Project(Kernel):
    def __init__(self, is_bilinear: bool, fill_mode: int) -> None: ...
