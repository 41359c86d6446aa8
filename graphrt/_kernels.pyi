from collections.abc import Callable as _Function
from collections.abc import Sequence
from typing import Any

from graphrt.kernels.epochs import Epoch, Planner

CODES: dict[str, int]
MOST_THREADS: int

def core_count() -> int: ...
def openmp_threads() -> int: ...
def call_in_standard_mode(flushes: bool, function: _Function[[Any], Any], argument: Any) -> Any: ...
def set_cancellation_check(check: _Function[[], None]) -> None: ...

class Totals:
    session_runs: int
    eager_runs: int
    failed_runs: int
    first_runs: int
    steps_without_kernel: int
    steps_declined: int
    nodes_left_to_host: int
    bytes_converted: int
    bytes_to_device: int
    bytes_to_host: int
    @property
    def seconds(self) -> float: ...
    def latency_buckets(self) -> list[tuple[float, int]]: ...

TOTALS: Totals

class Feed:
    def __init__(
        self,
        slot: int,
        dtype: Any,
        dims: Sequence[int | None] | None,
        convert: _Function[[Any], Any],
    ) -> None: ...

class Program:
    nodes_left_to_host: int
    has_default_threads: bool
    @property
    def code(self) -> Any: ...
    @property
    def arena_bytes(self) -> int: ...
    def __init__(
        self, code: Any, feeds: Sequence[Feed], fetches: Sequence[int | None], threads: int
    ) -> None: ...
    def profile(
        self, values: tuple[Any, ...]
    ) -> tuple[list[tuple[int, float, int]], list[tuple[int, float, float]]]: ...

class Callable:
    def __init__(
        self, planner: Planner, epoch: Epoch, pack: _Function[[list[Any]], Any] | None
    ) -> None: ...
    def __call__(self, *values: Any, timeout: float | None = None) -> Any: ...
