from collections.abc import Callable
from typing import Any

from graphrt.eager.handles import Handle

def to_capsule(tensor: Handle, code: int, is_versioned: bool, is_copy: bool) -> Any: ...
def from_capsule(
    capsule: Any, itemsize_of: Callable[[int, int], int]
) -> tuple[tuple[int, int], Any]: ...
