"""Ops that run their functions as plans of their own, when and as often as they like."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from graphrt import limits
from graphrt.errors import InvalidArgumentError, UnimplementedError
from graphrt.ir.attrs import FuncRef
from graphrt.ir.context import Context
from graphrt.ir.declare import op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ops.control.control_flow import HoldsFunctions
from graphrt.records import NamedTuple

Program = Callable[[tuple[Any, ...]], list[Any]]


class RunsFunctions(HoldsFunctions):
    def program(self, ref: FuncRef, takes: Sequence[DType], gives: Sequence[DType]) -> Program:
        """From the function's arguments to its results, which must be of these dtypes."""
        function = self.function(ref)
        function.check_arguments(list(map(Known, takes)))
        self.check_results(ref, [tensor.dtype for tensor in function.outputs], list(gives))
        if ref.name not in self.programs:
            raise UnimplementedError("it cannot be evaluated by itself.", "run it in a Session.")
        return self.programs[ref.name]


class _Recursion(NamedTuple):
    outermost: RecursiveCall | None = None
    depth: int = 0


_recursion: ContextVar[_Recursion] = ContextVar("recursion", default=_Recursion())  # noqa: B039


@op("_RecursiveCall", "args: Tin", "output: Tout", stateful=True)
class RecursiveCall(RunsFunctions):
    """Calls one of `bodies`; or if it has none, of those of the call that it runs under."""

    takes_handles = True
    Tin: list[DType]
    Tout: list[DType]
    bodies: list[FuncRef]
    position: int

    def execute(self, context: Context, arguments: list[Any]) -> list[Any]:
        outermost, depth = _recursion.get()
        owner = self if self.bodies else outermost
        if owner is None or not 0 <= self.position < len(owner.bodies):
            raise InvalidArgumentError("it has no body to call.", "leave this op to planning.")
        if depth >= limits.current().nesting:
            raise limits.exceeded("nesting", f"the recursion goes {depth + 1:,} calls deep")
        program = owner.program(owner.bodies[self.position], self.Tin, self.Tout)
        token = _recursion.set(_Recursion(owner, depth + 1))
        try:
            return program(tuple(arguments))
        finally:
            _recursion.reset(token)
