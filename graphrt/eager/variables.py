"""Variables that hold their values themselves."""

from __future__ import annotations

from typing import Any, NoReturn

from graphrt.builder.apply import find_graph, tensors_in, to_tensor
from graphrt.builder.sources import Variable
from graphrt.eager.execution import to_eager
from graphrt.eager.handles import holding
from graphrt.eager.initial_values import value_in_trace
from graphrt.eager.scopes import detached, inside_devices
from graphrt.eager.tensors import EagerTensor, HasValue
from graphrt.errors import InvalidArgumentError
from graphrt.ir.dispatch import call
from graphrt.ir.dtypes import as_dtype, resource
from graphrt.ir.graph import Graph, Tensor, note_variable, scopes
from graphrt.ir.known import Known
from graphrt.ir.operators import Concrete
from graphrt.ir.shape import UNKNOWN, Shape, as_shape
from graphrt.ir.values import Array


class EagerVariable(Variable, HasValue):
    """What `graphrt.Variable` makes outside a graph. Its memory goes with its last reference.

    A `graphrt.function` reads and writes it in place. In any other graph it is a constant.
    """

    initializer = None  # type: ignore[assignment]

    def __init__(
        self,
        initial_value: Any,
        trainable: bool = True,
        *,
        name: str | None = None,
        dtype: Any = None,
        shape: Any = ...,
    ) -> None:
        self.name = name or "Variable"
        self.trainable = trainable
        wanted = None if dtype is None else as_dtype(dtype)
        if (graph := find_graph(initial_value)) is not None:
            trace: Any = graph.outermost
            trace.new_variables.append(self.name)
            if not all(isinstance(tensor, Concrete) for tensor in tensors_in(initial_value)):
                initial_value = value_in_trace(to_tensor(graph, initial_value, wanted))
        blocks = [] if graph is None else trace.device_blocks
        with detached(keep_placement=True), inside_devices(blocks):
            initial = to_eager(
                initial_value() if callable(initial_value) else initial_value, wanted
            )
            self.dtype = wanted or initial.dtype
            self.declared_shape = initial.shape if shape is ... else as_shape(shape)
            self._eager_handle: EagerTensor = call("VarHandleOp", dtype=self.dtype, shape=UNKNOWN)
            self._eager_handle.wait()
            self._eager_handle.known_item = Known(self.dtype, self.declared_shape)
            if self._eager_handle.payload is None:
                self._eager_handle.contents().name = self.name
            self._update("AssignVariableOp", initial, None)

    @classmethod
    def over(cls, storage: Any, name: str, trainable: bool, shape: Shape) -> EagerVariable:
        """A variable whose value is that of a Session's."""
        self = object.__new__(cls)
        self.name, self.trainable = name, trainable
        self.dtype, self.declared_shape = storage.dtype, shape
        self._eager_handle = holding(storage, resource)
        self._eager_handle.known_item = Known(storage.dtype, shape)
        return self

    @property
    def handle(self) -> Any:  # type: ignore[override]
        """The tensor that ops on the variable take: in a trace, a symbolic one."""
        note_variable(self)
        if scopes.graphs:
            return self._eager_handle.as_symbolic(scopes.graphs[-1], self.name)
        return self._eager_handle

    @property
    def device(self) -> str:
        return self._eager_handle.device

    def read_value(self) -> Any:
        if scopes.graphs and not scopes.graphs[-1].outermost.is_trace:
            self._leave_tapes()
            return self._snapshot().as_symbolic(scopes.graphs[-1], "Variable")
        return call("ReadVariableOp", self.handle, dtype=self.dtype)

    def as_fetch(self) -> Tensor:
        raise InvalidArgumentError(f"{self.name!r} is not a variable of a graph.", "use .numpy().")

    def _update(self, op_type: str, value: Any, name: str | None) -> Any:
        if (graph := find_graph(value)) is not None:
            with graph:
                tensor = to_tensor(graph, value, self.dtype)
                return self._apply_update(op_type, tensor, tensor.shape, name)
        given = to_eager(value, self.dtype)
        is_checked_later = given._pending is not None and self.declared_shape.is_fully_defined()
        return self._apply_update(
            op_type, given, UNKNOWN if is_checked_later else given.shape, name
        )

    def _then_read(self, update: Any, read_value: bool) -> Any:
        return self.read_value() if read_value else update  # a trace keeps its effects in order

    def _snapshot(self) -> EagerTensor:
        with detached(keep_placement=True):
            return self.read_value()

    def _array(self) -> Array:
        if scopes.graphs and scopes.graphs[-1].outermost.is_trace:
            raise InvalidArgumentError(
                f"the value of variable {self.name!r} is not known while a function is traced.",
                "use graphrt.cond for if and graphrt.while_loop for while, or read it outside.",
            )
        return self._snapshot()._array()

    def as_symbolic(self, graph: Graph, name: str) -> Tensor:
        with graph:
            return self.read_value()

    def __iadd__(self, _: Any) -> NoReturn:
        raise InvalidArgumentError(
            f"`+=` and `-=` would leave variable {self.name!r} as it is, and only rebind its name.",
            "use assign_add or assign_sub; or write `x = v + y` for a new tensor.",
        )

    __isub__ = __iadd__

    def __dlpack__(self, **options: Any) -> Any:
        return self._snapshot().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._eager_handle.__dlpack_device__()

    def __reduce__(self) -> tuple[Any, ...]:
        return _copied, (self._array(), self.name, self.trainable, self.declared_shape.dims)

    def __repr__(self) -> str:
        value = repr(self._snapshot()).partition(" ")[2]
        return f"<Variable {self.name!r} {value}"


def _copied(value: Array, name: str, trainable: bool, shape: Any) -> EagerVariable:
    return EagerVariable(value, name=name, trainable=trainable, shape=shape)
