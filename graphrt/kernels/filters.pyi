from collections.abc import Sequence
from typing import TypeAlias

from graphrt.kernels.base import Kernel
from graphrt.kernels.tails import Tail

_Axes: TypeAlias = Sequence[tuple[int, int, tuple[int, int] | None]]

class FilterKernel(Kernel):
    def __init__(self, axes: _Axes, tail: Tail, filter_shape: Sequence[int] | None) -> None: ...
