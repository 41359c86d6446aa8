from graphrt.kernels.core.base import Kernel

class NonMaxSuppression(Kernel):
    def __init__(self, overlap: float, pads: bool) -> None: ...

class CombinedSuppression(Kernel):
    def __init__(self, pads_per_class: bool, clips: bool) -> None: ...
