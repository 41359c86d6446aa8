from collections.abc import Iterable

from graphrt.ir.dtypes import DType
from graphrt.ir.values import Array

class Constants: ...

class EpilogueSpec:
    def __init__(
        self,
        dtype: DType,
        *,
        bias: Array | None = None,
        before_input: int = -1,
        low: float = ...,
        high: float = ...,
        slopes: Array | None = None,
        activation: str | None = None,
        after_input: int = -1,
        shape_input: int = -1,
        squeezed: Iterable[int] = (),
    ) -> None: ...
