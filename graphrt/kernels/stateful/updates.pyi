from graphrt.kernels.core.base import Kernel
from graphrt.kernels.stateful.storage import VariableAction

RULES: dict[str, int]

class OptimizerStep(Kernel):
    def __init__(
        self, rule: int, count: int, grad_input: int, option: bool, is_sparse: bool
    ) -> None: ...

class GatherRows(VariableAction): ...

class ScatterRows(VariableAction):
    def __init__(self, dtype: int, sign: int, gives_ref: bool) -> None: ...
