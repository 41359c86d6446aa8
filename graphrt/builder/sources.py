"""Constants, placeholders and variables."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphrt.builder.apply import Readable, current_graph, find_graph, to_tensor
from graphrt.builder.scopes import control_dependencies
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dispatch
from graphrt.ir.conversion import to_array
from graphrt.ir.dispatch import call
from graphrt.ir.dtypes import DType, as_dtype
from graphrt.ir.graph import Graph, Operation, Tensor, note_variable
from graphrt.ir.operators import Concrete
from graphrt.ir.shape import Shape, as_shape
from graphrt.ir.slots import pickled


def constant(value: Any, dtype: Any = None, shape: Any = None, name: str | None = None) -> Tensor:
    """A constant. Python floats become float32 and ints int32; `shape` fills or reshapes it."""
    if isinstance(value, Concrete) and not isinstance(value, Readable) and shape is None:
        graph = find_graph()
        is_kept = dtype is None or as_dtype(dtype) is value.dtype
        if is_kept and (graph is None or graph.outermost.is_trace):
            return call("Identity", value, name=name)  # as in TensorFlow, a tape follows it
    # As in TensorFlow, an array of numbers is cast to `dtype`, where Python's floats are refused.
    is_cast = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf"
    array = to_array(value, None if dtype is None else as_dtype(dtype), truncate=is_cast)
    if shape is not None:
        dims = as_shape(shape).concrete
        if dims is None or array.size not in (1, as_shape(shape).size):
            raise InvalidArgumentError(
                f"{array.size} values do not make a constant of shape {as_shape(shape)}.",
                "give one value, or one for each element of a fully known shape.",
            )
        array = np.broadcast_to(array.reshape(()), dims) if array.size == 1 else array.reshape(dims)
    return call("Const", value=array, dtype=array.dtype, name=name)


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    """A tensor that a run feeds. None in `shape` allows any size, and `shape=None` any rank."""
    return call("Placeholder", dtype=dtype, shape=as_shape(shape), name=name)


class Variable(Readable):
    """A value that can change. Wherever a tensor is expected, it stands for its value then.

    One of a graph is kept by a Session, which must run `initializer` before it is read. One that
    is made outside any graph, or in a `graphrt.function`, holds its value itself.
    """

    def __new__(cls, initial_value: Any = None, *_: Any, **__: Any) -> Variable:
        graph = find_graph(initial_value)
        is_eager = cls is Variable and (graph is None or graph.outermost.is_trace)
        return super().__new__(dispatch.load_eager().variable_type() if is_eager else cls)

    def __init__(
        self,
        initial_value: Any,
        trainable: bool = True,
        *,
        name: str | None = None,
        dtype: Any = None,
        shape: Any = ...,
    ) -> None:
        """`shape=None` lets assignments change the shape, which else is the initial value's."""
        graph = current_graph(initial_value, "a variable").outermost
        self.name = graph.unique_name(name or "Variable")
        self.trainable = trainable
        with graph, graph.all_or_nothing(), control_dependencies(None):
            initial = initial_value() if callable(initial_value) else initial_value
            wanted = None if dtype is None else as_dtype(dtype)
            initial = to_tensor(graph, initial, wanted, f"{self.name}/initial_value")
            self.dtype: DType = wanted or initial.dtype
            self.declared_shape = initial.shape if shape is ... else as_shape(shape)
            declared = {"dtype": self.dtype, "shape": self.declared_shape, "shared_name": self.name}
            self.handle = call("VarHandleOp", name=self.name, **declared)
            self.initializer: Operation = self._update(
                "AssignVariableOp", initial, f"{self.name}/Assign"
            )
            self.fetched = self.read_value()

    @property
    def shape(self) -> Shape:
        return self.declared_shape

    @property
    def graph(self) -> Graph:
        return self.handle.graph

    def read_value(self) -> Tensor:
        note_variable(self)
        return call("ReadVariableOp", self.handle, dtype=self.dtype, name=f"{self.name}/Read")

    def as_fetch(self) -> Tensor:
        return self.fetched

    def assign(
        self,
        value: Any,
        use_locking: bool = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        """Set the value. Gives the new value, or without `read_value` the assigning node.

        Every update is atomic, whatever `use_locking` says.
        """
        return self._then_read(self._update("AssignVariableOp", value, name), read_value)

    def assign_add(
        self,
        delta: Any,
        use_locking: bool = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        return self._then_read(self._update("AssignAddVariableOp", delta, name), read_value)

    def assign_sub(
        self,
        delta: Any,
        use_locking: bool = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        return self._then_read(self._update("AssignSubVariableOp", delta, name), read_value)

    def _update(self, op_type: str, value: Any, name: str | None) -> Operation:
        graph = current_graph([self, value])
        with graph, graph.all_or_nothing():
            tensor = to_tensor(graph, value, self.dtype, f"{self.name}/value")
            return self._apply_update(op_type, tensor, tensor.shape, name)

    def _apply_update(self, op_type: str, tensor: Any, shape: Shape, name: str | None) -> Any:
        if tensor.dtype is not self.dtype or not self.declared_shape.is_compatible_with(shape):
            raise InvalidArgumentError(
                f"variable {self.name!r} is {self.dtype}{self.declared_shape}, "
                f"but the value is {tensor.dtype}{shape}.",
                "cast or reshape the value; a variable made with shape=None takes any shape.",
            )
        is_fixed = op_type == "AssignVariableOp" and self.declared_shape.is_fully_defined()
        checks = {"validate_shape": True} if is_fixed else {}
        return call(op_type, self.handle, tensor, name=name, **checks)

    def _then_read(self, update: Operation, read_value: bool) -> Tensor | Operation:
        if not read_value:
            return update
        with update.graph, control_dependencies([update]):
            return self.read_value()

    def __repr__(self) -> str:
        return f"<Variable {self.name!r} {self.dtype}{self.declared_shape}>"


pickled(Variable)
