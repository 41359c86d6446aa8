from graphrt.ir.dtypes import DType
from graphrt.kernels.windows.filters import FilterKernel, _Axes

class ConvolutionGradient(FilterKernel):
    def __init__(self, axes: _Axes, dtype: DType) -> None: ...

class FilterGradient(ConvolutionGradient): ...

class DepthwiseGradient(ConvolutionGradient):
    def __init__(self, axes: _Axes, dtype: DType, by_filter: bool) -> None: ...
