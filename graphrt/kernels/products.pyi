from collections.abc import Sequence

from graphrt.kernels.base import Kernel
from graphrt.kernels.gemm import Weights
from graphrt.kernels.tails import Tail

class Contraction(Kernel):
    def __init__(
        self,
        subscripts: Sequence[Sequence[int]],
        tail: Tail,
        broadcasts: bool,
        weights: Weights | None = None,
        weight_shape: Sequence[int] = (),
    ) -> None: ...
