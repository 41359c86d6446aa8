"""What walks, inference and evaluation ask of nodes, which call them and so lie above them."""

from __future__ import annotations

import builtins
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Protocol, Self, TypeVar

from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.opdef import Op, OpDef
from graphrt.ir.traits import Traits

N = TypeVar("N", bound="Node")
N_co = TypeVar("N_co", bound="Node", covariant=True)


class Output(Protocol[N_co]):
    """A `Tensor`."""

    index: int
    dtype: DType
    is_ref: bool

    @property
    def op(self) -> N_co: ...
    @property
    def name(self) -> str: ...


class Node(Hashable, Protocol):
    """An `Operation`."""

    name: str
    type: str
    definition: OpDef | None
    traits: builtins.type[Traits]
    inferred: list[Known] | None
    assumed: list[Known] | None
    instance: Op | None
    is_checked: bool

    @property
    def attr_values(self) -> Mapping[str, Any]: ...
    @property
    def inputs(self) -> Sequence[Output[Self]]: ...
    @property
    def outputs(self) -> Sequence[Output[Self]]: ...
    @property
    def control_inputs(self) -> list[Self]: ...
    @property
    def declared(self) -> Op: ...
    @property
    def is_pure(self) -> bool: ...
    def sources(self) -> list[Self]: ...
    def check_signature(self) -> None: ...


class Caller(Node, Protocol):
    @property
    def functions(self) -> Sequence[Callee]: ...


class Body(Protocol):
    @property
    def operations(self) -> Sequence[Caller]: ...
    @property
    def node_count(self) -> int: ...


class Callee(Hashable, Protocol):
    """A `Function`."""

    name: str
    _extent: Any  # what ir/expansion.py has found

    @property
    def graph(self) -> Body: ...
    @property
    def inputs(self) -> Sequence[Output[Node]]: ...
    @property
    def outputs(self) -> Sequence[Output[Node]]: ...
