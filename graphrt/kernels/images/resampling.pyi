from collections.abc import Sequence
from typing import Any

from graphrt.ir.values import Array
from graphrt.kernels.core.base import Kernel
from graphrt.kernels.elementwise.programs import Program

METHODS: tuple[str, ...]

class Stage:
    def __init__(
        self,
        program: Program,
        itemsizes: tuple[int, int],
        constants: Sequence[Array],
        by_plane: bool,
    ) -> None: ...

class Resampler(Kernel):
    def __init__(
        self, resample: Any, before: Stage | None, after: Stage | None, unit: float
    ) -> None: ...

class Resize(Resampler): ...
class ResizeGradient(Resampler): ...
class Scale(Resampler): ...
class Crop(Resampler): ...

class Nearest(Kernel):
    def __init__(self, aligns_corners: bool, is_centered: bool) -> None: ...
