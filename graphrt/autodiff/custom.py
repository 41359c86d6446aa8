"""`graphrt.custom_gradient`: a Python function that brings its own gradient.

In a graph, the results pass through an IdentityN whose attribute names the traced gradient
function, so that it survives copying and saving. Its inputs are the results, then the tensors
that get gradients, then those that the gradient function reads.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from graphrt.autodiff.engine import carries_gradient
from graphrt.builder.apply import Readable, add_in_scope, current_graph, to_tensor
from graphrt.builder.bodies import add_body, open_body
from graphrt.errors import InvalidArgumentError, NotFoundError
from graphrt.ir import dispatch, nest
from graphrt.ir.attrs import FuncRef
from graphrt.ir.calls import Call, Value
from graphrt.ir.expansion import check_call
from graphrt.ir.graph import Operation, Tensor, scopes
from graphrt.ir.indexed_slices import dense
from graphrt.ir.operators import TensorOperators

# From each result's gradient (never None) to each source's gradient or None.
Gradient = Callable[[list[Value]], list[Value]]


def custom_gradient(function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a function that returns `(results, grad_fn)`, so that it returns the results.

    `grad_fn` takes each result's gradient and returns each positional argument's. If the function
    uses trainable variables, `grad_fn` also takes `variables=` and returns a pair of such lists.
    """

    @functools.wraps(function)
    def decorated(*args: Any, **kwargs: Any) -> Any:
        arguments = [_as_tensor(leaf) for leaf in nest.flatten(args)]
        used: dict[int, Any] = {}
        scopes.variable_lists.append(used)
        with contextlib.ExitStack() as stack:
            stack.callback(scopes.variable_lists.pop)
            for tape in scopes.tapes:
                stack.enter_context(tape.ignoring_exits())
            returned = function(*nest.pack(args, arguments), **kwargs)
        if not (isinstance(returned, tuple) and len(returned) == 2 and callable(returned[1])):
            raise InvalidArgumentError(
                "a function under custom_gradient must return its results and a function.",
                "end it with `return y, grad_fn`.",
            )
        variables = [variable for variable in used.values() if variable.trainable]
        gradient = _flat_gradient(returned[1], len(arguments), variables)
        results = [_as_tensor(leaf) for leaf in nest.flatten(returned[0])]
        sources = [*arguments, *(variable.handle for variable in variables)]
        is_symbolic = any(isinstance(result, Tensor) for result in results)
        attach = _attach_in_graph if is_symbolic else dispatch.load_eager().attach_gradient
        return nest.pack(returned[0], attach(results, sources, gradient))

    return decorated


def _as_tensor(value: Any) -> Value:
    if isinstance(value, Readable):
        return value.read_value()
    return dense(value) if isinstance(value, TensorOperators) else dispatch.call("Identity", value)


def _flat_gradient(grad_fn: Callable[..., Any], count: int, variables: list[Any]) -> Gradient:
    parameters = inspect.signature(grad_fn).parameters if variables else {}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    if variables and "variables" not in parameters and not takes_any:
        raise InvalidArgumentError(
            f"the function uses {variables[0]!r}, but its grad_fn does not take `variables`.",
            "add `variables=None`, and return (argument gradients, variable gradients).",
        )

    def gradient(grads: list[Value]) -> list[Value]:
        found = nest.flatten(grad_fn(*grads, variables=variables) if variables else grad_fn(*grads))
        if len(found) != count + len(variables):
            raise InvalidArgumentError(
                f"grad_fn returns {len(found)} gradients, "
                f"for {count} arguments and {len(variables)} variables.",
                "return one for each, or None.",
            )
        return found

    return gradient


def _attach_in_graph(results: list[Value], sources: list[Value], gradient: Gradient) -> list[Value]:
    graph = current_graph(results, "a custom gradient")
    with graph, graph.all_or_nothing():
        results = [to_tensor(graph, result) for result in results]
        with open_body(graph) as body:
            seeds = [body.add_placeholder(y.known.without_value(), "grad") for y in results]
            pairs = [
                (to_tensor(graph, x), grad)
                for x, grad in zip(sources, gradient(seeds), strict=True)
                if grad is not None and carries_gradient(x)
            ]
            outputs = [
                body.capture(to_tensor(body, grad, None if x.dtype.is_handle else x.dtype))
                for x, grad in pairs
            ]
        inputs = [*results, *(x for x, _ in pairs), *body.captures]
        ref = add_body("custom_gradient", body, [*seeds, *body.captures.values()], outputs)
        attrs = {
            "T": [t.dtype for t in inputs],
            "_gradient_function": ref,
            "_gradient_op_type": ref.name,  # so that TensorFlow refuses, rather than skips it
            "_result_count": len(results),
        }
        op = add_in_scope(graph, "IdentityN", inputs, attrs, "custom_gradient")
    return op.outputs[: len(results)]


def stored_gradients(op: Operation, grads: Sequence[Value], needs: list[bool]) -> list[Value]:
    """The gradients of the inputs of a node that names a gradient of its own."""
    if "_gradient_function" not in op.attrs:
        raise NotFoundError(
            f"its gradient, {op.attrs['_gradient_op_type']!r}, is Python code of TensorFlow's "
            "that the graph does not hold, or not in a form that can be called.",
            "put ops.StopGradient after it, or rebuild it with graphrt.custom_gradient.",
        )
    ref, count = op.attrs["_gradient_function"], op.attrs.get("_result_count")
    function = op.graph.functions.get(ref.name) if isinstance(ref, FuncRef) else None
    fits = function and type(count) is int and 0 <= count <= len(needs) - len(function.outputs)
    if function is None or count is None or not fits:
        raise InvalidArgumentError(
            "its custom gradient is missing, or does not fit the node.", "save the graph again."
        )
    check_call(function)
    if not function.outputs:
        return [None] * len(needs)
    seeds = [
        dense(grad) if grad is not None else _blank(result)
        for result, grad in zip(op.outputs[:count], grads, strict=False)
    ]
    kept = op.inputs[count + len(function.outputs) :]
    types = [tensor.dtype for tensor in function.outputs]
    op_type = "StatefulPartitionedCall" if function.has_effects else "PartitionedCall"
    found = dispatch.call(op_type, [*seeds, *kept], Tout=types, f=function.name)
    return [*[None] * count, *found, *[None] * len(kept)]


def _blank(result: Tensor) -> Tensor:
    return Call.filled_like(result, 0) if result.dtype.kind in "fciub" else result
