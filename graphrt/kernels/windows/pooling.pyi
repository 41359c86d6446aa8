from collections.abc import Sequence

from graphrt.ir.dtypes import DType
from graphrt.kernels.core.base import Kernel

class Pool(Kernel):
    def __init__(
        self, axes: Sequence[Sequence[int]], is_average: bool, dtype: DType, lowest: float
    ) -> None: ...
