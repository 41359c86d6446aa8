"""The engines of gpu.py. Each spells the workloads' functions as its own users would.

float32 is computed in float32 everywhere: TF32 is off.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import graphrt as rt
from benchmarks.gpu_workloads import Workload
from graphrt import ops

RATE, MOMENTUM, EPSILON = 0.01, 0.9, 1e-3


class Runner(NamedTuple):
    call: Callable[[], Any]  # it returns once the result is computed
    to_numpy: Callable[[Any], Any]


class Graphrt:
    sin, exp, tanh, relu, softmax = map(
        staticmethod, (ops.Sin, ops.Exp, ops.Tanh, ops.Relu, ops.Softmax)
    )
    sum, reshape = staticmethod(ops.Sum), staticmethod(ops.Reshape)

    def images(self, x: Any) -> Any:
        return x

    def dense(self, x: Any, matrix: Any, bias: Any) -> Any:
        return ops.BiasAdd(x @ matrix, bias)

    def gelu(self, x: Any) -> Any:
        return 0.5 * x * (1.0 + ops.Erf(x * 0.5**0.5))

    def layer_norm(self, x: Any, scale: Any, offset: Any) -> Any:
        x = x - ops.Mean(x, -1, keep_dims=True)
        return x * ops.Rsqrt(ops.Mean(ops.Square(x), -1, keep_dims=True) + EPSILON) * scale + offset

    def attention(self, q: Any, k: Any, v: Any) -> Any:
        scores = ops.Einsum([q, k], "bqhd,bkhd->bhqk") * q.shape[-1] ** -0.5
        return ops.Einsum([ops.Softmax(scores), v], "bhqk,bkhd->bqhd")

    def convolve(self, x: Any, weights: Any, bias: Any, stride: int) -> Any:
        pads = [0, 0, *[weights.shape[0] // 2] * 4, 0, 0]
        steps = [1, stride, stride, 1]
        return ops.BiasAdd(ops.Conv2D(x, weights, steps, "EXPLICIT", explicit_paddings=pads), bias)

    def max_pool(self, x: Any) -> Any:
        pads = [0, 0, 1, 1, 1, 1, 0, 0]
        return ops.MaxPool(x, [1, 3, 3, 1], [1, 2, 2, 1], "EXPLICIT", explicit_paddings=pads)

    def mean_of_pixels(self, x: Any) -> Any:
        return ops.Mean(x, [1, 2])

    def cross_entropy(self, logits: Any, labels: Any) -> Any:
        return ops.Mean(ops.SparseSoftmaxCrossEntropyWithLogits(logits, labels)[0], 0)

    def repeat(self, count: int, step: Any, state: Any) -> Any:
        return rt.while_loop(
            lambda i, *_: i < count, lambda i, *s: [i + 1, *step(*s)], [0, *state]
        )[1:]

    def prepare(self, workload: Workload, device: str = "gpu") -> Runner:
        function, inputs, weights, is_on_host, trains = workload
        with rt.Graph() as graph:
            fed = [rt.placeholder(x.dtype, x.shape) for x in inputs]
            variables = [rt.Variable(value) for value in weights.values()] if trains else []
            read = [v.read_value() for v in variables] or map(rt.constant, weights.values())
            tensors = dict(zip(weights, read, strict=True))
            fetches = [function(self, tensors, *fed)]
            speeds = [rt.Variable(np.zeros_like(value)) for value in weights.values() if trains]
            gradients = rt.gradients(fetches, list(tensors.values())) if trains else []
            for variable, speed, gradient in zip(variables, speeds, gradients, strict=True):
                handles = variable.handle, speed.handle
                fetches.append(ops.ResourceApplyMomentum(*handles, RATE, gradient, MOMENTUM))
        stays = device == "gpu" and not is_on_host
        session = rt.Session(graph, device=device, keep_on_device=stays)
        session.run([variable.initializer for variable in variables + speeds])
        run = session.make_callable(fetches if trains else fetches[0], fed)
        if not stays:
            return Runner(functools.partial(run, *inputs), lambda y: y[0] if trains else y)
        import cupy

        given, wait = list(map(cupy.asarray, inputs)), cupy.cuda.get_current_stream().synchronize

        def call() -> Any:
            result = run(*given)
            wait()
            return result

        return Runner(call, lambda y: cupy.asnumpy(y[0] if trains else y))


class Torch:
    """Compiled, a network takes the mode that replays CUDA graphs, and a loop its body alone."""

    def __init__(self, compiles: bool) -> None:
        import torch

        self.torch, self.functional, self._compiles = torch, torch.nn.functional, compiles
        torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
        self.sin, self.exp, self.tanh, self.relu = torch.sin, torch.exp, torch.tanh, torch.relu
        self.sum, self.reshape, self.dense = torch.sum, torch.reshape, self.functional.linear
        self.gelu, self.cross_entropy = self.functional.gelu, self.functional.cross_entropy
        self._body: Any = None

    def images(self, x: Any) -> Any:
        return x.permute(0, 3, 1, 2)

    def softmax(self, x: Any) -> Any:
        return x.softmax(-1)

    def layer_norm(self, x: Any, scale: Any, offset: Any) -> Any:
        return self.functional.layer_norm(x, scale.shape, scale, offset, EPSILON)

    def attention(self, *tensors: Any) -> Any:
        turned = (x.transpose(1, 2) for x in tensors)
        return self.functional.scaled_dot_product_attention(*turned).transpose(1, 2)

    def convolve(self, x: Any, weights: Any, bias: Any, stride: int) -> Any:
        return self.functional.conv2d(x, weights, bias, stride, weights.shape[-1] // 2)

    def max_pool(self, x: Any) -> Any:
        return self.functional.max_pool2d(x, 3, 2, 1)

    def mean_of_pixels(self, x: Any) -> Any:
        return x.mean((2, 3))

    def repeat(self, count: int, step: Any, state: Any) -> Any:
        self._body = self._body or (self.torch.compile(step) if self._compiles else step)
        for _ in range(count):
            state = self._body(*state)
        return state

    def prepare(self, workload: Workload, device: str = "cuda") -> Runner:
        torch, (function, inputs, arrays, is_on_host, trains) = self.torch, workload
        weights = {name: self._weight(array, device) for name, array in arrays.items()}
        speeds = {name: torch.zeros_like(weight) for name, weight in weights.items() if trains}
        for tensor in (*weights.values(), *speeds.values()):
            torch._dynamo.mark_static_address(tensor)
        forward = functools.partial(function, self)

        def step(*given: Any) -> Any:
            if not trains:
                return forward(weights, *given)
            gradients, loss = torch.func.grad_and_value(forward)(weights, *given)
            moving = list(speeds.values())
            torch._foreach_mul_(moving, MOMENTUM)
            torch._foreach_add_(moving, list(gradients.values()))
            torch._foreach_add_(list(weights.values()), moving, alpha=-RATE)
            return loss

        given = [torch.from_numpy(x).to(device) for x in inputs]
        run = step
        if self._compiles and not weights:
            step(*given)  # which tells whether it is a loop
        if self._compiles and self._body is None:
            run = torch.compile(step, mode="reduce-overhead" if weights else None)
        wait = torch.cuda.current_stream().synchronize if device == "cuda" else lambda: None

        def call() -> Any:
            if is_on_host:
                return run(*[torch.from_numpy(x).to(device) for x in inputs]).cpu().numpy()
            result = run(*given)
            wait()
            return result

        return Runner(call, lambda y: y if is_on_host else y.cpu().numpy())

    def _weight(self, array: np.ndarray, device: str) -> Any:
        """With its outputs first, and a filter's channels last in memory."""
        tensor = self.torch.from_numpy(np.moveaxis(array, -1, 0).copy()).to(device)
        return tensor.permute(0, 3, 1, 2) if array.ndim == 4 else tensor


class Jax:
    def __init__(self) -> None:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        import jax
        import jax.numpy as jnp

        self.jax, self.sin, self.exp, self.tanh = jax, jnp.sin, jnp.exp, jnp.tanh
        self.sum, self.reshape, self.relu = jnp.sum, jnp.reshape, jax.nn.relu
        self.softmax, self.attention = jax.nn.softmax, jax.nn.dot_product_attention
        self.gelu = functools.partial(jax.nn.gelu, approximate=False)

    def images(self, x: Any) -> Any:
        return x

    def dense(self, x: Any, matrix: Any, bias: Any) -> Any:
        return x @ matrix + bias

    def layer_norm(self, x: Any, scale: Any, offset: Any) -> Any:
        return self.jax.nn.standardize(x, epsilon=EPSILON) * scale + offset

    def convolve(self, x: Any, weights: Any, bias: Any, stride: int) -> Any:
        pads, names = [[weights.shape[0] // 2] * 2] * 2, ("NHWC", "HWIO", "NHWC")
        convolve = self.jax.lax.conv_general_dilated
        return convolve(x, weights, (stride, stride), pads, dimension_numbers=names) + bias

    def max_pool(self, x: Any) -> Any:
        lax, pads = self.jax.lax, [(0, 0), (1, 1), (1, 1), (0, 0)]
        return lax.reduce_window(x, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), pads)

    def mean_of_pixels(self, x: Any) -> Any:
        return x.mean((1, 2))

    def cross_entropy(self, logits: Any, labels: Any) -> Any:
        logs = self.jax.nn.log_softmax(logits)
        return -self.jax.numpy.take_along_axis(logs, labels[:, None], 1).mean()

    def repeat(self, count: int, step: Any, state: Any) -> Any:
        return self.jax.lax.fori_loop(0, count, lambda _, state: step(*state), state)

    def prepare(self, workload: Workload) -> Runner:
        jax, (function, inputs, arrays, is_on_host, trains) = self.jax, workload
        if inputs[0].dtype == np.float32:
            jax.config.update("jax_default_matmul_precision", "highest")
        forward, weights = functools.partial(function, self), jax.device_put(dict(arrays))
        given, run = jax.device_put(inputs), jax.jit(forward)
        if is_on_host:
            return Runner(lambda: np.asarray(run(weights, *inputs)), np.asarray)
        if not trains:
            return Runner(lambda: run(weights, *given).block_until_ready(), np.asarray)

        def step(weights: Any, speeds: Any, *given: Any) -> Any:
            loss, gradients = jax.value_and_grad(forward)(weights, *given)
            speeds = jax.tree.map(lambda speed, g: speed * MOMENTUM + g, speeds, gradients)
            return loss, jax.tree.map(lambda w, speed: w - RATE * speed, weights, speeds), speeds

        run = jax.jit(step, donate_argnums=(0, 1))
        state = [weights, jax.tree.map(jax.numpy.zeros_like, weights)]

        def call() -> Any:
            loss, *state[:] = run(*state, *given)
            return loss.block_until_ready()

        return Runner(call, np.asarray)


ENGINES: dict[str, Callable[[], Any]] = {
    "graphrt": Graphrt,
    "torch": lambda: Torch(compiles=False),
    "compiled": lambda: Torch(compiles=True),
    "jax": Jax,
}
