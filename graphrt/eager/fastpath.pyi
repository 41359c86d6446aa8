from collections.abc import Hashable, Mapping, Sequence
from types import ModuleType
from typing import Any

from graphrt.eager.executors import Executor
from graphrt.eager.handles import Handle
from graphrt.eager.recording import Recording
from graphrt.eager.tensors import EagerTensor
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Graph
from graphrt.kernels.core.epochs import Epoch

class ThreadState:
    graphs: list[Graph]
    devices: list[str]
    tapes: list[Recording]
    executors: list[Executor]
    variable_lists: list[dict[int, Any]]

class Runner:
    def __init__(self, planner: Any, epoch: Epoch, output_dtypes: list[DType]) -> None: ...
    def run(self, inputs: list[EagerTensor]) -> list[EagerTensor]: ...

class Prepared:
    input_dtypes: list[DType]
    takes_list: list[bool]
    has_one_result: bool
    is_special: bool
    def run_kernels(self, inputs: list[EagerTensor]) -> list[EagerTensor]: ...

class Arithmetic(Handle): ...

def set_slow_path(module: ModuleType) -> None: ...
def thread_state() -> ThreadState: ...
def runs_directly(tensors: list[EagerTensor]) -> bool: ...
def apply(
    op_type: str, inputs: Sequence[Any], attrs: Mapping[str, Any], name: str | None
) -> Any: ...
def remember(key: Hashable, op: Prepared) -> None: ...
def forget_calls() -> None: ...
def quick_signature(arguments: tuple[Any, ...], tensors: list[Any]) -> Hashable | None: ...
