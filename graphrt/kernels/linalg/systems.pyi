from graphrt.kernels.core.base import Kernel

class Solver(Kernel):
    def __init__(
        self, op_type: str, is_adjoint: bool, is_lower: bool, index_bytes: int
    ) -> None: ...
