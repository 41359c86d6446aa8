"""Optimizers for eager variables, with the rules and the defaults of Keras."""

from __future__ import annotations

import contextlib
import numbers
from typing import Any, ClassVar

from graphrt import forking
from graphrt.builder.scopes import device
from graphrt.eager.scopes import detached
from graphrt.eager.variables import EagerVariable
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes, nest
from graphrt.ir.calls import Call
from graphrt.ir.devices import FIRST_CPU
from graphrt.ir.dispatch import call
from graphrt.ir.indexed_slices import IndexedSlices, dense
from graphrt.ir.operators import TensorOperators

__all__ = ["SGD", "Adam", "AdamW"]


class Optimizer:
    """What the three share."""

    _slot_names: ClassVar[tuple[str, ...]] = ()  # of what it keeps for each variable

    def __init__(self, learning_rate: float) -> None:
        self._rate = _own(_checked("learning_rate", learning_rate), "learning_rate")
        self._steps = EagerVariable(0, False, name="iterations", dtype=dtypes.int64)
        self._slots: dict[int, tuple[EagerVariable, list[EagerVariable]]] = {}
        self._lock = forking.lock()

    @property
    def learning_rate(self) -> EagerVariable:
        """A variable, so that traced steps follow what is assigned to it."""
        return self._rate

    @learning_rate.setter
    def learning_rate(self, value: Any) -> None:
        self._rate.assign(value, read_value=False)

    @property
    def iterations(self) -> EagerVariable:
        """The number of steps taken."""
        return self._steps

    def apply(self, gradients: Any, variables: Any) -> None:
        """Take one step. The two are nested alike; a variable whose gradient is None stays."""
        grads, leaves = nest.flatten(gradients), _variables_in(variables)
        if len(grads) != len(leaves):
            raise InvalidArgumentError(
                f"there are {len(grads)} gradients and {len(leaves)} variables.",
                "call apply(tape.gradient(loss, variables), variables).",
            )
        pairs = [(_fitting(g, v), v) for g, v in zip(grads, leaves, strict=True) if g is not None]
        if not pairs:
            raise InvalidArgumentError(
                "no variable has a gradient.", "compute the loss inside the tape's block."
            )
        for _, variable in pairs:
            self._check(variable)
        count = self._steps.assign_add(1)
        settings = {
            dtype: self._settings(Call.cast(self._rate.read_value(), dtype), count)
            for dtype in dict.fromkeys(variable.dtype for _, variable in pairs)
        }
        for grad, variable in pairs:
            self._step(variable, self._slots_of(variable), grad, *settings[variable.dtype])

    def state(self, variables: Any) -> dict[str, Any]:
        """Its own variables for training these, to save and restore. New ones start at zero."""
        slots = [self._slots_of(variable) for variable in _variables_in(variables)]
        by_name = {
            name: nest.pack(variables, [each[position] for each in slots])
            for position, name in enumerate(self._slot_names)
        }
        return {"iterations": self._steps, "learning_rate": self._rate, **by_name}

    def _slots_of(self, variable: EagerVariable) -> list[EagerVariable]:
        if (found := self._slots.get(id(variable))) is None:
            is_default = variable.device == str(FIRST_CPU)
            place = contextlib.nullcontext() if is_default else device(variable.device)
            # A trace that saw new variables would be made a second time.
            with self._lock, detached(keep_placement=True), place:
                made = [
                    _own(call("ZerosLike", variable), f"{variable.name}/{name}")
                    for name in self._slot_names
                ]
                found = self._slots.setdefault(id(variable), (variable, made))
        return found[1]

    def _check(self, variable: EagerVariable) -> None:
        """Raise if the rule cannot train it."""

    def _settings(self, rate: Any, count: Any) -> tuple[Any, ...]:
        """What the steps of all variables of the dtype of `rate` share."""
        return (rate,)

    def _step(self, variable: EagerVariable, slots: list[Any], grad: Any, *settings: Any) -> None:
        raise NotImplementedError


class SGD(Optimizer):
    """Gradient descent. With `momentum`, each step also goes on by that share of the last."""

    def __init__(
        self, learning_rate: float = 0.01, momentum: float = 0.0, nesterov: bool = False
    ) -> None:
        super().__init__(learning_rate)
        self._momentum, self._nesterov = _checked("momentum", momentum, 1), bool(nesterov)
        self._slot_names = ("momentum",) if momentum else ()  # type: ignore[misc]

    def _step(self, variable: EagerVariable, slots: list[Any], grad: Any, *settings: Any) -> None:
        (rate,) = settings
        if slots:
            rest = rate, dense(grad), self._momentum
            call("ResourceApplyKerasMomentum", variable, *slots, *rest, use_nesterov=self._nesterov)
        elif isinstance(grad, IndexedSlices):
            call("ResourceScatterSub", variable, grad.indices, grad.values * rate)
        else:
            call("ResourceApplyGradientDescent", variable, rate, grad)


class Adam(Optimizer):
    """Steps along the moving average of the gradient, over the root of that of its square."""

    _slot_names = ("momentum", "velocity")

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
    ) -> None:
        super().__init__(learning_rate)
        self._betas = _checked("beta_1", beta_1, 1), _checked("beta_2", beta_2, 1)
        self._epsilon = _checked("epsilon", epsilon)

    def _check(self, variable: EagerVariable) -> None:
        if variable.dtype.numpy.type(beta := max(self._betas)) == 1:
            raise InvalidArgumentError(
                f"variable {variable.name!r} is {variable.dtype}, in which {beta} rounds to 1, "
                "so that Adam's averages would never move.",
                "keep it in float32, and cast it where it is used.",
            )

    def _settings(self, rate: Any, count: Any) -> tuple[Any, ...]:
        steps = Call.cast(count, rate.dtype)
        return *(beta**steps for beta in self._betas), rate, *self._betas, self._epsilon

    def _step(self, variable: EagerVariable, slots: list[Any], grad: Any, *settings: Any) -> None:
        call("ResourceApplyAdam", variable, *slots, *settings, dense(grad))


class AdamW(Adam):
    """Adam, after shrinking each variable by `learning_rate * weight_decay` of itself."""

    def __init__(
        self,
        learning_rate: float = 0.001,
        weight_decay: float = 0.004,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
    ) -> None:
        super().__init__(learning_rate, beta_1, beta_2, epsilon)
        self._decay = _checked("weight_decay", weight_decay)

    def _settings(self, rate: Any, count: Any) -> tuple[Any, ...]:
        return rate * self._decay, *super()._settings(rate, count)

    def _step(self, variable: EagerVariable, slots: list[Any], grad: Any, *settings: Any) -> None:
        value = variable.read_value()
        variable.assign(value - value * settings[0], read_value=False)
        super()._step(variable, slots, grad, *settings[1:])


def _own(initial: Any, name: str) -> EagerVariable:
    return EagerVariable(initial, False, name=name)


def _checked(name: str, value: Any, bound: float = float("inf")) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < bound:
        below = f" and below {bound}" if bound == 1 else ""
        raise InvalidArgumentError(f"{name} is {value!r}.", f"give a number from 0 up{below}.")
    return float(value)


def _variables_in(structure: Any) -> list[EagerVariable]:
    leaves = nest.flatten(structure)
    for leaf in leaves:
        if not isinstance(leaf, EagerVariable):
            raise InvalidArgumentError(
                f"an optimizer cannot train {leaf!r}.",
                "give the variables of a loaded model, or made outside any Graph.",
            )
    return leaves


def _fitting(grad: Any, variable: EagerVariable) -> Any:
    """Checked before any step, so that an error leaves all variables as they were."""
    grad = grad if isinstance(grad, TensorOperators) else call("Identity", grad)
    if not variable.dtype.is_floating:
        raise InvalidArgumentError(
            f"variable {variable.name!r} is {variable.dtype}, which an optimizer cannot train.",
            "give only variables of real floats.",
        )
    if not (grad.dtype.is_floating and variable.shape.is_compatible_with(grad.shape)):
        raise InvalidArgumentError(
            f"variable {variable.name!r} is {variable.dtype}{variable.shape}, "
            f"but its gradient is {grad.dtype}{grad.shape}.",
            "give real gradients, in the order of the variables.",
        )
    if isinstance(grad, IndexedSlices):
        return IndexedSlices(Call.cast(grad.values, variable.dtype), grad.indices, grad.dense_shape)
    return Call.cast(grad, variable.dtype)
