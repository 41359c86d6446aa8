from collections.abc import Sequence

from graphrt.kernels.core.base import Kernel

class Attention(Kernel):
    def __init__(
        self,
        dtype: int,
        roles: Sequence[Sequence[int]],
        scale: float,
        steps: Sequence[tuple[str, bool, int, float]],
        repeats: tuple[int, int] | None,
        zeroed_fill: float | None,
    ) -> None: ...
