from graphrt.kernels.core.base import Kernel

class DecodeWav(Kernel):
    def __init__(self, samples: int, channels: int) -> None: ...
