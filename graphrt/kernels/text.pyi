from typing import Any

from numpy.typing import NDArray

def hash_buckets(
    strings: list[bytes], buckets: int, method: str, key0: int = 0, key1: int = 0
) -> bytearray: ...
def ngrams(tokens: NDArray[Any], width: int, separator: bytes) -> NDArray[Any]: ...
