"""Times graphs on a GPU beside plain CuPy, op by op: `python -m tools.check_cuda`.

Both sides take and leave their arrays on the GPU, and their answers are compared first.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import numpy as np

import graphrt as rt
from graphrt import ops

Workload = tuple[tuple[int, ...], Callable[[Any], Any], Callable[[Any], Any]]


def workloads(cupy: Any, size: int) -> dict[str, Workload]:
    """For each: the input's shape, the graph's builder, and the same in CuPy."""
    random = np.random.default_rng(0)
    weights = [random.normal(0, size**-0.5, (size, size)).astype(np.float32) for _ in range(3)]
    uploaded = [cupy.asarray(matrix) for matrix in weights]

    def gelu(x: Any, tanh: Any) -> Any:
        return 0.5 * x * (1.0 + tanh(0.7978846 * (x + 0.044715 * x * x * x)))

    def layers(x: Any, matrices: list[Any], relu: Any) -> Any:
        for matrix in matrices:
            x = relu(x @ matrix + 0.1)
        return x

    def heat(u: Any) -> Any:
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        return u[1:-1, 1:-1] + 0.1 * (around - 4.0 * u[1:-1, 1:-1])

    def softmax(x: Any) -> Any:
        powers = cupy.exp(x - x.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)

    large = (4 * size, 4 * size)
    return {
        "gelu": (large, lambda x: gelu(x, ops.Tanh), lambda x: gelu(x, cupy.tanh)),
        "stencil": (large, heat, heat),
        "softmax": (large, ops.Softmax, softmax),
        "perceptron": (
            (size // 4, size),
            lambda x: layers(x, weights, ops.Relu),
            lambda x: layers(x, uploaded, lambda v: cupy.maximum(v, 0)),
        ),
    }


def seconds(cupy: Any, function: Callable[[Any], Any], x: Any, runs: int) -> float:
    """The least over `runs`, each until the GPU has finished."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        function(x)
        cupy.cuda.runtime.deviceSynchronize()
        times.append(time.perf_counter() - start)
    return min(times)


def main(size: int = 1024, runs: int = 50) -> None:
    import cupy

    print(f"{'':12}{'graphrt':>12}{'CuPy':>12}{'ratio':>8}")
    for name, (shape, build, plain) in workloads(cupy, size).items():
        with rt.Graph() as graph:
            fed = rt.placeholder(rt.float32, shape)
            result = build(fed)
        call = rt.Session(graph, device="gpu", keep_on_device=True).make_callable(result, [fed])
        x = cupy.asarray(np.random.default_rng(1).normal(size=shape).astype(np.float32))
        np.testing.assert_allclose(cupy.asnumpy(call(x)), cupy.asnumpy(plain(x)), 1e-3, 1e-4)
        ours, theirs = (seconds(cupy, function, x, runs) * 1e3 for function in (call, plain))
        print(f"{name:12}{ours:9.3f} ms{theirs:9.3f} ms{theirs / ours:8.2f}")
