from graphrt.kernels.core.base import Kernel

class Spectrogram(Kernel):
    def __init__(self, window_size: int, stride: int, is_squared: bool) -> None: ...

class Mfcc(Kernel):
    def __init__(self, lower: float, upper: float, bands: int, coefficients: int) -> None: ...
