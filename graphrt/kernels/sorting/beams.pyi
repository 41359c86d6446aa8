from graphrt.kernels.core.base import Kernel

class BeamSearch(Kernel):
    def __init__(self, width: int, paths: int, merges_repeats: bool) -> None: ...
