from graphrt.kernels.core.base import Kernel
from graphrt.lowering.primitives import Fourier

class FourierTransform(Kernel):
    def __init__(self, fourier: Fourier) -> None: ...
