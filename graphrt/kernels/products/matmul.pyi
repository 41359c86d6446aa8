from collections.abc import Sequence

from graphrt.kernels.core.base import Kernel
from graphrt.kernels.products.epilogues import EpilogueSpec
from graphrt.kernels.products.gemm import Weights

class Contraction(Kernel):
    def __init__(
        self,
        subscripts: Sequence[Sequence[int]],
        spec: EpilogueSpec,
        broadcasts: bool,
        weights: Weights | None = None,
        weight_shape: Sequence[int] = (),
    ) -> None: ...
