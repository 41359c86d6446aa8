"""Resource and ref variables: their state, reading, and whole assignments."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, ClassVar, Protocol

import numpy as np

from graphrt import forking
from graphrt.errors import FailedPreconditionError, InvalidArgumentError, NotFoundError
from graphrt.ir import dtypes, traits
from graphrt.ir.calls import Call, Value
from graphrt.ir.context import Context
from graphrt.ir.declare import ArrayModule, Op, named, one_of, op
from graphrt.ir.dtypes import INDEX, NUMERIC, DType
from graphrt.ir.graph import Operation
from graphrt.ir.known import Known
from graphrt.ir.resources import ANONYMOUS
from graphrt.ir.shape import SCALAR, Shape
from graphrt.ir.values import Array
from graphrt.kernels.stateful.storage import Storage
from graphrt.ops.common import held


class Mirror(Protocol):
    """A variable's value in a device's memory."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    def on_host(self) -> Array: ...


class Variable(Storage):
    """A variable's state: what a handle or a `Ref` argument is at run time.

    `value` is a snapshot that never changes, or None. Hold `lock` from a `read` to the `assign`
    that depends on it. A value that only a device has is downloaded when the host first asks.
    """

    _mirror: Mirror | None = None
    _mirrored_version = -1

    def __init__(self, name: str, dtype: DType, context: Context) -> None:
        super().__init__(dtype.number, context.epoch)
        forking.keep_whole(self)
        self.name = name
        self.dtype = dtype

    @property
    def lock(self) -> Storage:
        return self

    @property
    def value(self) -> Any:
        with self:
            if self.is_away and self._mirror is not None:
                self.come_back(self._mirror.on_host())
            return super().value

    @property
    def shape(self) -> tuple[int, ...] | None:
        """None if the value is no array. It downloads nothing."""
        with self:
            return getattr(self._mirror if self.is_away else super().value, "shape", None)

    @property
    def has_value(self) -> bool:
        with self:
            return self.is_away or super().value is not None

    @property
    def mirror(self) -> Mirror | None:
        """Of the present value. This and the next two need `lock`."""
        return self._mirror if self._mirrored_version == self.version else None

    def add_mirror(self, mirror: Mirror) -> None:
        self._mirror, self._mirrored_version = mirror, self.version

    def assign_mirror(self, mirror: Mirror) -> None:
        is_reshaped = self.shape != mirror.shape
        self._mirror, self._mirrored_version = mirror, self.version + 1
        self.leave(is_reshaped)

    def read(self, dtype: DType | None = None) -> Array:
        if (value := self.value) is None:
            raise FailedPreconditionError(
                f"variable {self.name!r} has no value.",
                "run its initializer, or restore a checkpoint, first.",
            )
        self.check_dtype(dtype)
        return value

    def assign(self, value: Any) -> None:
        """Take `value`, which nobody may write afterwards. None leaves it uninitialized."""
        is_array = value is not None and not self.dtype.is_handle
        self.store(np.asarray(value, self.dtype.numpy) if is_array else value)

    def check_dtype(self, dtype: DType | None) -> None:
        if dtype is not None and dtype is not self.dtype:
            raise InvalidArgumentError(
                f"variable {self.name!r} is {self.dtype}, not {dtype}.",
                f"use it as {self.dtype}, or give the two variables different shared names.",
            )

    def __repr__(self) -> str:
        return f"<variable {self.name!r} {self.dtype}>"


def as_variable(handle: Any) -> Variable:
    """The value of a handle input, which a faulty graph may have taken from a table or the like."""
    if not isinstance(handle, Variable):
        raise InvalidArgumentError(
            f"it needs a variable, but is given {handle!r}.", "pass the output of a VarHandleOp."
        )
    return handle


def variable_of(context: Context, node: Operation) -> Variable:
    """The state behind a node that creates a variable."""
    declared = node.declared
    assert isinstance(declared, _DeclaresVariable)
    return declared.execute(context)


class _DeclaresVariable(Op):
    creates = traits.VARIABLE

    container: str
    shared_name: str
    dtype: DType
    declared_shape: Shape = named("shape")

    @property
    def name(self) -> str:
        is_anonymous = self.shared_name == ANONYMOUS
        return self.node_name if is_anonymous or not self.shared_name else self.shared_name

    @property
    def key(self) -> Hashable:
        return "variable", self.container, self.name

    def execute(self, context: Context) -> Variable:
        return context.resource(self.key, lambda: Variable(self.name, self.dtype, context))


@op("VarHandleOp", outputs="resource: resource", stateful=True)
class VarHandleOp(_DeclaresVariable):
    """A handle to the variable of this container and shared name."""

    container: str = ""
    shared_name: str = ""
    debug_name: str = ""
    allowed_devices: list[str] = []

    def shape(self) -> Known:
        item = Known(self.dtype, self.declared_shape)
        return Known(dtypes.resource, SCALAR, item=item, resource=self.key)


@op("VariableV2", outputs="ref: Ref(dtype)", stateful=True)
class VariableV2(_DeclaresVariable):
    """A reference to a TF1 variable."""

    container: str = ""
    shared_name: str = ""

    def shape(self) -> Known:
        return Known(self.dtype, self.declared_shape, resource=self.key)


@op("Variable", outputs="ref: Ref(dtype)", stateful=True)
class VariableV1(VariableV2):
    """The older VariableV2, whose empty shape means unknown."""

    def shape(self) -> Known:
        return Known(self.dtype, Shape(self.declared_shape.dims or None), resource=self.key)


@op("ReadVariableOp", inputs="resource: resource", outputs="value: dtype", stateful=True)
class ReadVariableOp:
    """The variable's value at this moment."""

    reads = traits.VARIABLE

    passes_gradients: ClassVar[bool] = True

    dtype: DType

    def shape(self, handle: Known) -> Shape:
        return held(handle)

    def execute(self, context: Context, handle: Any) -> Array:
        return as_variable(handle).read(self.dtype)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return grad


@op("VariableShape", inputs="input: resource", outputs="output: out_type", stateful=True)
class VariableShape:
    """The shape of the variable's value."""

    reads = traits.VARIABLE

    out_type: DType = one_of(INDEX, default=dtypes.int32)

    def shape(self, handle: Known) -> Known | Shape:
        dims = held(handle).dims
        return Shape([None]) if dims is None else Known.of_ints(self.out_type, dims)

    def execute(self, context: Context, handle: Any) -> tuple[int, ...]:
        return (variable := as_variable(handle)).shape or variable.read().shape


@op("VarIsInitializedOp", "resource: resource", "is_initialized: bool", stateful=True)
class VarIsInitializedOp:
    """Whether the variable has a value."""

    family = "IsVariableInitialized"
    reads = traits.VARIABLE

    def shape(self, handle: Known) -> Shape:
        return SCALAR

    def execute(self, context: Context, handle: Any) -> bool:
        return as_variable(handle).has_value


@op("IsVariableInitialized", inputs="ref: Ref(dtype)", outputs="is_initialized: bool")
class IsVariableInitialized(VarIsInitializedOp):
    """Whether the variable has a value."""

    dtype: DType


@op("DisableCopyOnRead", inputs="resource: resource", stateful=True)
class DisableCopyOnRead:
    """Does nothing here, where a read never copies."""

    reads = traits.VARIABLE

    def execute(self, context: Context, handle: Any) -> None:
        return None


@op("DestroyResourceOp", inputs="resource: resource", stateful=True)
class DestroyResourceOp:
    """Drops a variable's value, or another resource altogether."""

    ignore_lookup_error: bool = True

    def execute(self, context: Context, handle: Any) -> None:
        if isinstance(handle, Variable):
            existed = handle.has_value
            handle.assign(None)
        elif hasattr(handle, "close"):  # a TensorArray, which no context lists
            existed = handle.close()
        else:
            existed = context.drop(handle)
            if hasattr(handle, "is_dropped"):  # a table, which plans may still hold
                handle.is_dropped = True
        if not existed and not self.ignore_lookup_error:
            raise NotFoundError(f"{handle!r} does not exist.", "set ignore_lookup_error=True.")


def _assign(variable: Variable, dtype: DType, value: Array, validate_shape: bool) -> None:
    variable.check_dtype(dtype)
    with variable.lock:
        if validate_shape and variable.has_value and not dtype.is_handle:
            _check_same_shape(variable, value)
        variable.assign(value)


def _check_same_shape(variable: Variable, value: Array) -> None:
    if variable.shape != value.shape:
        raise InvalidArgumentError(
            f"variable {variable.name!r} has the shape {Shape(variable.shape)}, "
            f"but the value has {Shape(value.shape)}.",
            "give a value of the variable's shape.",
        )


@op("AssignVariableOp", inputs="resource: resource, value: dtype", stateful=True)
class AssignVariableOp:
    """Gives the variable a new value."""

    family = "Assign"
    writes = traits.VARIABLE
    overwrites = True
    takes_handles = True
    dtype: DType
    validate_shape: bool = False

    def execute(self, context: Context, handle: Any, value: Array) -> None:
        _assign(as_variable(handle), self.dtype, value, self.validate_shape)


@op("Assign", inputs="ref: Ref(T), value: T", outputs="output_ref: Ref(T)")
class Assign:
    """Gives the variable a new value."""

    writes = traits.VARIABLE
    overwrites = True
    takes_handles = True
    differentiable: ClassVar[bool] = False

    T: DType
    validate_shape: bool = True
    use_locking: bool = True

    def shape(self, ref: Known, value: Known) -> Known:
        if self.validate_shape:
            ref.shape.merge(value.shape, "shapes of the variable and the value")
        shape = ref.shape if self.validate_shape else ref.shape.relax(value.shape)
        return Known(self.T, shape, resource=ref.resource)

    def execute(self, context: Context, ref: Variable, value: Array) -> Variable:
        _assign(ref, self.T, value, self.validate_shape)
        return ref


class _Accumulates:
    writes = traits.VARIABLE

    combine: ClassVar[np.ufunc]

    def accumulate(self, variable: Variable, value: Array) -> Variable:
        with variable.lock:
            current = variable.read(dtypes.as_dtype(value.dtype))
            _check_same_shape(variable, value)
            variable.assign(type(self).combine(current, value))
        return variable


class _AccumulatesResource(_Accumulates):
    dtype: DType = one_of(NUMERIC)

    def execute(self, context: Context, handle: Any, value: Array) -> None:
        self.accumulate(as_variable(handle), value)


class _AccumulatesRef(_Accumulates):
    differentiable: ClassVar[bool] = False
    T: DType = one_of(NUMERIC)
    use_locking: bool = False

    def shape(self, ref: Known, value: Known) -> Known:
        return ref

    def execute(self, context: Context, ref: Variable, value: Array) -> Variable:
        return self.accumulate(ref, value)


@op("AssignAddVariableOp", inputs="resource: resource, value: dtype", stateful=True)
class AssignAddVariableOp(_AccumulatesResource):
    """Adds `value` to the variable."""

    family = "AssignAdd"
    combine = np.add


@op("AssignSubVariableOp", inputs="resource: resource, value: dtype", stateful=True)
class AssignSubVariableOp(_AccumulatesResource):
    """Subtracts `value` from the variable."""

    family = "AssignSub"
    combine = np.subtract


@op("AssignAdd", inputs="ref: Ref(T), value: T", outputs="output_ref: Ref(T)")
class AssignAdd(_AccumulatesRef):
    """Adds `value` to the variable."""

    combine = np.add


@op("AssignSub", inputs="ref: Ref(T), value: T", outputs="output_ref: Ref(T)")
class AssignSub(_AccumulatesRef):
    """Subtracts `value` from the variable."""

    combine = np.subtract


@op("RefIdentity", inputs="input: Ref(T)", outputs="output: Ref(T)")
class RefIdentity:
    """The same reference."""

    passes_on = True

    T: DType

    def shape(self, ref: Known) -> Known:
        return ref

    def evaluate(self, xp: ArrayModule, ref: Variable) -> Variable:
        return ref

    def gradient(self, forward: Call, grad: Value) -> Value:
        return grad


@op("_WriteToConstant", inputs="inputs: Tin", outputs="outputs: Tout", stateful=True)
class WriteToConstant:
    """Stands for an assignment to a variable that freezing made a constant, and fails."""

    Tin: list[DType]
    Tout: list[DType]

    def shape(self, inputs: list[Known]) -> list[Shape]:
        return [known.shape for known in inputs[: len(self.Tout)]]

    def execute(self, context: Context, inputs: list[Array]) -> list[Array]:
        raise FailedPreconditionError(
            "it assigns to a variable that was made a constant when the graph was frozen.",
            "feed the training flag as False; to train, use the model that was not frozen.",
        )
