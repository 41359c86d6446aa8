from typing import Any, Protocol

import numpy as np

class Codec(Protocol):
    """Dtypes are TensorFlow's numbers, and unknown dimensions -1."""

    def numpy_dtype(self, dtype: int) -> np.dtype[Any]: ...
    def pack_list(
        self, dtype: int, dims: list[int] | None, items: list[Any], max_length: int
    ) -> Any: ...
    def unpack_list(
        self, value: Any
    ) -> tuple[int, int, list[int] | None, tuple[Any, ...], int] | None:
        """The dtype, its size, the element shape, the items and the limit; None if not a list."""

def set_codec(given: Codec) -> None: ...
def normalized(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]: ...
