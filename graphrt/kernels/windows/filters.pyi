from collections.abc import Sequence
from typing import TypeAlias

from graphrt.kernels.core.base import Kernel
from graphrt.kernels.products.epilogues import EpilogueSpec

_Axes: TypeAlias = Sequence[tuple[int, int, tuple[int, int] | None]]

class FilterKernel(Kernel):
    def __init__(
        self, axes: _Axes, spec: EpilogueSpec, filter_shape: Sequence[int] | None
    ) -> None: ...
