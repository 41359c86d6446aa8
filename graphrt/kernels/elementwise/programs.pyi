from collections.abc import Sequence

class Program:
    def __init__(
        self,
        dtype: int,
        steps: Sequence[tuple[str, int, Sequence[float]]],
        operands: Sequence[int],
        reusable: Sequence[Sequence[int]],
        constants: Sequence[bytes],
        temporaries: int,
        cost: int,
    ) -> None: ...
