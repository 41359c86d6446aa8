"""Optimizer steps. Each update rule is written once, for its ref, resource and sparse forms."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, ClassVar

import numpy as np

from graphrt.errors import InvalidArgumentError, UnimplementedError
from graphrt.ir import dtypes, traits
from graphrt.ir.context import Context
from graphrt.ir.declare import ArrayModule, OpClass, one_of
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import UNKNOWN
from graphrt.ir.values import Array
from graphrt.ops.common import INDEX_TYPE, check_indices, declare_member
from graphrt.ops.stateful.variable_parts import value_shape
from graphrt.ops.stateful.variables import Variable, as_variable

_State = tuple[Array, ...]


class _Optimizer:
    """`step` takes the variables' values and then the other inputs, and gives the new values."""

    writes = traits.VARIABLE

    T: DType = one_of(dtypes.NUMERIC)
    use_locking: bool = False

    gives_ref: ClassVar[bool]
    variable_count: ClassVar[int]
    argument_names: ClassVar[list[str]]  # of the inputs that follow the variables
    step: ClassVar[Callable[..., _State]]

    def arguments(self, inputs: tuple[Any, ...]) -> dict[str, Any]:
        return dict(zip(self.argument_names, inputs[self.variable_count :], strict=True))

    def shape(self, *inputs: Known) -> Known | None:
        shape = UNKNOWN
        for variable in inputs[: self.variable_count]:
            shape = shape.merge(value_shape(variable), "shapes of the variable and its slots")
        arguments = self.arguments(inputs)
        if (indices := arguments.pop("indices", None)) is not None:
            shape = indices.shape.with_rank(1, "indices") + shape.with_rank_at_least(1, "var")[1:]
        for name, known in arguments.items():
            if name in ("grad", "delta"):
                shape.merge(known.shape, f"shapes of what is updated and of {name}")
            else:
                known.shape.with_rank(0, name)
        return inputs[0] if self.gives_ref else None

    def execute(self, context: Context, *inputs: Any) -> Variable | None:
        variables = [as_variable(handle) for handle in inputs[: self.variable_count]]
        with ExitStack() as held_locks:
            for variable in sorted(variables, key=id):  # one order for all, so none deadlocks
                held_locks.enter_context(variable.lock)
            state = tuple(variable.read(self.T) for variable in variables)
            self.shape(*map(Known.of, state + inputs[self.variable_count :]))
            stepped = self.advance(np, state, self.arguments(inputs))
            for variable, value in zip(variables, stepped, strict=True):
                variable.assign(value)
        return variables[0] if self.gives_ref else None

    def advance(self, xp: ArrayModule, state: _State, arguments: dict[str, Array]) -> _State:
        return self.step(xp, *state, *arguments.values())


class _Sparse(_Optimizer):
    """Steps only the rows at `indices`; a row that is named twice takes two steps."""

    Tindices: DType = INDEX_TYPE

    def advance(self, xp: ArrayModule, state: _State, arguments: dict[str, Array]) -> _State:
        indices, grad = arguments.pop("indices"), arguments["grad"]
        check_indices(xp, indices, len(state[0]))
        state = tuple(value.copy() for value in state)
        for places in _rounds_without_repeats(xp, indices):
            rows = indices[places]
            before = tuple(value[rows] for value in state)
            after = super().advance(xp, before, {**arguments, "grad": grad[places]})
            for value, stepped in zip(state, after, strict=True):
                value[rows] = stepped
        return state


def _rounds_without_repeats(xp: ArrayModule, indices: Array) -> Iterator[Array]:
    """The places of each index's first appearance, then of its second, and so on."""
    order = xp.argsort(indices, kind="stable")
    _, cursors, remaining = xp.unique(indices[order], return_index=True, return_counts=True)
    while cursors.size:
        yield order[cursors]
        cursors, remaining = cursors[remaining > 1] + 1, remaining[remaining > 1] - 1


def _optimizer(
    variables: str, arguments: str, *, ref: bool = True, sparse: bool = True
) -> Callable[[OpClass], OpClass]:
    """Declare the class's forms: ResourceApply<Name>, and its ref and sparse ones if they exist."""

    def declare(rule: OpClass) -> OpClass:
        _declare_forms(rule, "", variables.split(), arguments.split(), ref)
        if sparse:
            with_indices = arguments.replace("delta", "grad").replace("grad", "grad indices")
            family = type(rule.__name__, (_Sparse, rule), {"__module__": __name__})
            family.__doc__ = f"{(rule.__doc__ or '').rstrip('.')}, on the rows at `indices`."
            _declare_forms(family, "Sparse", variables.split(), with_indices.split(), ref)
        return rule

    return declare


def _declare_forms(
    rule: type, prefix: str, variables: list[str], arguments: list[str], ref: bool
) -> None:
    name = f"{prefix}Apply{rule.__name__}"
    forms = [(f"Resource{name}", "resource", ""), (name, "Ref(T)", "out: Ref(T)")]
    for op_type, kind, outputs in forms[: 1 + ref]:
        inputs = [f"{variable}: {kind}" for variable in variables]
        inputs += [f"{each}: {'Tindices' if each == 'indices' else 'T'}" for each in arguments]
        declare_member(
            rule,
            op_type,
            ", ".join(inputs),
            outputs,
            rule.__doc__ or "",
            gives_ref=bool(outputs),
            variable_count=len(variables),
            argument_names=arguments,
        )


def _decayed(average: Array, sample: Array, decay: Array) -> Array:
    """The next value of a moving average."""
    return average + (sample - average) * (1 - decay)


def _shrunk(xp: ArrayModule, var: Array, rate: Array, l1: Array, l2: Array) -> Array:
    """The proximal step of L1 and L2 regularization."""
    if l1 > 0:
        var = xp.sign(var) * xp.maximum(xp.abs(var) - rate * l1, 0)
    return var / (1 + rate * l2)


@_optimizer("var", "alpha delta", sparse=False)
class GradientDescent(_Optimizer):
    """A step against the gradient."""

    def step(self, xp: ArrayModule, var: Array, alpha: Array, delta: Array) -> _State:
        return (var - alpha * delta,)


@_optimizer("var", "alpha l1 l2 delta")
class ProximalGradientDescent(_Optimizer):
    """A step against the gradient, with L1 and L2 shrinkage."""

    def step(self, xp: ArrayModule, *inputs: Array) -> _State:
        var, alpha, l1, l2, delta = inputs
        return (_shrunk(xp, var - alpha * delta, alpha, l1, l2),)


@_optimizer("var accum", "lr grad momentum")
class Momentum(_Optimizer):
    """A step along a decaying sum of gradients."""

    use_nesterov: bool = False

    def step(self, xp: ArrayModule, *inputs: Array) -> _State:
        var, accum, lr, grad, momentum = inputs
        accum = accum * momentum + grad
        return var - (grad * lr + accum * momentum * lr if self.use_nesterov else accum * lr), accum


@_optimizer("var accum", "lr grad momentum", ref=False)
class KerasMomentum(_Optimizer):
    """A step along a decaying sum of past steps."""

    use_nesterov: bool = False

    def step(self, xp: ArrayModule, *inputs: Array) -> _State:
        var, accum, lr, grad, momentum = inputs
        accum = accum * momentum - grad * lr
        return var + (accum * momentum - grad * lr if self.use_nesterov else accum), accum


@_optimizer("var m v", "beta1_power beta2_power lr beta1 beta2 epsilon grad", sparse=False)
class Adam(_Optimizer):
    """A step of Adam."""

    use_nesterov: bool = False

    def step(self, xp: ArrayModule, *inputs: Array) -> _State:
        var, m, v, beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad = inputs
        rate = lr * xp.sqrt(1 - beta2_power) / (1 - beta1_power)
        m, v = _decayed(m, grad, beta1), _decayed(v, grad * grad, beta2)
        direction = grad * (1 - beta1) + beta1 * m if self.use_nesterov else m
        return var - direction * rate / (xp.sqrt(v) + epsilon), m, v


@_optimizer(
    "var m v vhat", "beta1_power beta2_power lr beta1 beta2 epsilon grad", ref=False, sparse=False
)
class AdamWithAmsgrad(_Optimizer):
    """A step of Adam, scaled by the largest second moment so far."""

    def step(self, xp: ArrayModule, *inputs: Array) -> _State:
        var, m, v, vhat, beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad = inputs
        rate = lr * xp.sqrt(1 - beta2_power) / (1 - beta1_power)
        m, v = _decayed(m, grad, beta1), _decayed(v, grad * grad, beta2)
        vhat = xp.maximum(vhat, v)
        return var - m * rate / (xp.sqrt(vhat) + epsilon), m, v, vhat


@_optimizer("var m v", "beta1_power lr beta1 beta2 epsilon grad", sparse=False)
class AdaMax(_Optimizer):
    """A step of AdaMax, which scales by a decaying maximum of the gradient's size."""

    def step(self, xp: ArrayModule, *inputs: Array) -> _State:
        var, m, v, beta1_power, lr, beta1, beta2, epsilon, grad = inputs
        m, v = _decayed(m, grad, beta1), xp.maximum(beta2 * v, xp.abs(grad))
        return var - lr / (1 - beta1_power) * (m / (v + epsilon)), m, v


@_optimizer("var accum", "lr epsilon grad")
class AdagradV2(_Optimizer):
    """A step of Adagrad, with `epsilon` added to the divisor."""

    update_slots: bool = True

    def step(self, xp: ArrayModule, *inputs: Array) -> _State:
        var, accum, lr, epsilon, grad = inputs
        accum = accum + grad * grad if self.update_slots else accum
        return var - grad * lr / (xp.sqrt(accum) + epsilon), accum


@_optimizer("var accum", "lr grad")
class Adagrad(AdagradV2):
    """A step scaled by the root of the sum of squared gradients."""

    def step(self, xp: ArrayModule, *inputs: Array) -> _State:
        var, accum, lr, grad = inputs
        return super().step(xp, var, accum, lr, xp.zeros_like(lr), grad)


@_optimizer("var accum", "lr l1 l2 grad")
class ProximalAdagrad(_Optimizer):
    """A step of Adagrad, with L1 and L2 shrinkage."""

    def step(self, xp: ArrayModule, *inputs: Array) -> _State:
        var, accum, lr, l1, l2, grad = inputs
        _require(lr > 0 and l1 >= 0 and l2 >= 0, "lr above 0, and l1 and l2 at 0 or more")
        accum = accum + grad * grad
        rate = lr / xp.sqrt(accum)
        return _shrunk(xp, var - grad * rate, rate, l1, l2), accum


@_optimizer("var accum accum_update", "lr rho epsilon grad")
class Adadelta(_Optimizer):
    """A step of Adadelta."""

    def step(self, xp: ArrayModule, *inputs: Array) -> _State:
        var, accum, accum_update, lr, rho, epsilon, grad = inputs
        accum = _decayed(accum, grad * grad, rho)
        update = xp.sqrt(accum_update + epsilon) / xp.sqrt(accum + epsilon) * grad
        return var - update * lr, accum, _decayed(accum_update, update * update, rho)


@_optimizer("var ms mom", "lr rho momentum epsilon grad")
class RMSProp(_Optimizer):
    """A step scaled by the gradient's recent root mean square."""

    def step(self, xp: ArrayModule, *inputs: Array) -> _State:
        var, ms, mom, lr, rho, momentum, epsilon, grad = inputs
        ms = _decayed(ms, grad * grad, rho)
        mom = mom * momentum + grad * lr / xp.sqrt(ms + epsilon)
        return var - mom, ms, mom


@_optimizer("var mg ms mom", "lr rho momentum epsilon grad")
class CenteredRMSProp(_Optimizer):
    """A step scaled by the gradient's recent standard deviation."""

    def step(self, xp: ArrayModule, *inputs: Array) -> _State:
        var, mg, ms, mom, lr, rho, momentum, epsilon, grad = inputs
        mg, ms = _decayed(mg, grad, rho), _decayed(ms, grad * grad, rho)
        mom = mom * momentum + grad * lr / xp.sqrt(ms - mg * mg + epsilon)
        return var - mom, mg, ms, mom


@_optimizer("var accum linear", "grad lr l1 l2 l2_shrinkage lr_power")
class FtrlV2(_Optimizer):
    """A step of Follow The Regularized Leader, with L2 shrinkage of the gradient."""

    multiply_linear_by_lr: bool = False

    def step(self, xp: ArrayModule, *inputs: Array) -> _State:
        var, accum, linear, grad, lr, l1, l2, l2_shrinkage, lr_power = inputs
        if self.T.is_integer:
            raise UnimplementedError("it cannot step integers.", "use a float variable.")
        _require(lr > 0 or (lr == 0 and self.multiply_linear_by_lr), "lr above 0")
        _require(l1 >= 0 and l2 >= 0 and l2_shrinkage >= 0, "l1, l2 and l2_shrinkage at 0 or more")
        _require(lr_power <= 0, "lr_power at 0 or less")
        factor, divisor = (lr, 1) if self.multiply_linear_by_lr else (1, lr)
        new_accum = accum + grad * grad
        old_scale, scale = xp.power(accum, -lr_power), xp.power(new_accum, -lr_power)
        pull = (grad + 2 * l2_shrinkage * var) * factor
        linear = linear + (pull - (scale - old_scale) / divisor * var)
        threshold = l1 * factor
        moved = (threshold * xp.sign(linear) - linear) / (scale / divisor + 2 * l2 * factor)
        return xp.where(xp.abs(linear) > threshold, moved, 0), new_accum, linear


@_optimizer("var accum linear", "grad lr l1 l2 lr_power")
class Ftrl(FtrlV2):
    """A step of Follow The Regularized Leader."""

    def step(self, xp: ArrayModule, *inputs: Array) -> _State:
        *leading, lr_power = inputs
        return super().step(xp, *leading, xp.zeros_like(lr_power), lr_power)


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise InvalidArgumentError("a hyperparameter is out of range.", f"keep {what}.")
