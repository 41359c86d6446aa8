from graphrt.kernels.core.base import Kernel

class Resampler(Kernel): ...

class Resize(Resampler):
    def __init__(
        self, is_bilinear: bool, align_corners: bool, half_pixel_centers: bool
    ) -> None: ...

class CropAndResize(Resampler):
    def __init__(self, is_bilinear: bool, outside_value: float) -> None: ...
