from collections.abc import Sequence

from graphrt.kernels.core.base import Kernel

class Widened(Kernel):
    def __init__(self, kernel: Kernel, are_narrow: Sequence[bool]) -> None: ...
