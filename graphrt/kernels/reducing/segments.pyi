from typing import Any

from graphrt.kernels.core.base import Kernel

class SegmentReduction(Kernel):
    def __init__(self, segments: Any, greatest: float) -> None: ...
