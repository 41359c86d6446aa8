from collections.abc import Collection, Sequence
from typing import Any

from graphrt.ir.values import Array
from graphrt.kernels.core.base import Kernel
from graphrt.kernels.elementwise.programs import Program

class Elementwise(Kernel):
    def __init__(
        self,
        operands: Sequence[tuple[int | Array, Any]],
        checks: Sequence[Any],
        shapes: Sequence[Collection[int]],
        itemsizes: Sequence[int],
        programs: Sequence[Program],
    ) -> None: ...
