from collections.abc import Sequence

from graphrt.kernels.core.base import Kernel

class Attention(Kernel):
    def __init__(self, roles: Sequence[Sequence[int]], scale: float) -> None: ...
