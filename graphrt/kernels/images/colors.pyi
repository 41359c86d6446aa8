from graphrt.kernels.core.base import Kernel

class Recolor(Kernel):
    def __init__(self, operation: int) -> None: ...
