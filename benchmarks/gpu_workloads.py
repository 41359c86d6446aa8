"""The networks of gpu.py, each written once over the few functions that every engine is asked for.

A workload gives its weights, its inputs, and `function(nn, weights, *inputs)`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Workload(NamedTuple):
    function: Callable[..., Any]
    inputs: list[np.ndarray]
    weights: dict[str, np.ndarray] = {}
    is_on_host: bool = False  # whether the inputs and the result are NumPy arrays
    trains: bool = False  # `function` is then a loss, and a call also takes a step of momentum


def normal(*shape: int, scale: float = 1.0, seed: int = 0) -> np.ndarray:
    return np.float32(scale) * np.random.default_rng([seed, *shape]).standard_normal(shape, "f4")


class Weights(dict[str, np.ndarray]):
    def add(self, name: str, *shape: int, gain: float = 1.0) -> None:
        """A matrix or a filter, and its bias."""
        self[name] = normal(*shape, scale=gain * np.prod(shape[:-1]) ** -0.5, seed=len(self))
        self[f"{name}.bias"] = normal(shape[-1], scale=0.1, seed=len(self))


def dense(nn: Any, weights: Any, name: str, x: Any) -> Any:
    return nn.dense(x, weights[name], weights[f"{name}.bias"])


def tiny(*, is_on_host: bool) -> Workload:
    return Workload(lambda nn, _, x: x * 2.0 + 1.0, [normal(4)], is_on_host=is_on_host)


def pendulums(steps: int = 1000, h: float = 0.005) -> Workload:
    """Runge-Kutta steps on 64 of them."""

    def solve(nn: Any, _: Any, *state: Any) -> Any:
        def slope(q: Any, p: Any) -> Any:
            return p, -nn.sin(q) - 0.1 * p

        def step(q: Any, p: Any) -> Any:
            a, b = slope(q, p)
            c, d = slope(q + h / 2 * a, p + h / 2 * b)
            e, f = slope(q + h / 2 * c, p + h / 2 * d)
            g, k = slope(q + h * e, p + h * f)
            return q + h / 6 * (a + 2 * c + 2 * e + g), p + h / 6 * (b + 2 * d + 2 * f + k)

        return nn.repeat(steps, step, state)[0]

    return Workload(solve, [normal(64, scale=0.5, seed=seed) for seed in range(2)])


def formula(function: Callable[[Any, Any], Any], *shape: int) -> Workload:
    return Workload(lambda nn, _, x: function(nn, x), [normal(*shape or (4096, 4096))])


def gelu(nn: Any, x: Any) -> Any:
    return 0.5 * x * (1.0 + nn.tanh(0.7978846 * (x + 0.044715 * x * x * x)))


def stencil(nn: Any, u: Any) -> Any:
    around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    return u[1:-1, 1:-1] + 0.1 * (around - 4.0 * u[1:-1, 1:-1])


def density(nn: Any, x: Any) -> Any:
    gaps = x[:, None] - x[None, :]
    return nn.sum(nn.exp(-0.5 * gaps * gaps), 1)


def perceptron(batch: int = 256, width: int = 1024, *, trains: bool = False) -> Workload:
    weights = Weights()
    for name, outputs in (("a", width), ("b", width), ("c", 10)):
        weights.add(name, width, outputs)

    def predict(nn: Any, weights: Any, x: Any, *labels: Any) -> Any:
        for name in "ab":
            x = nn.relu(dense(nn, weights, name, x))
        logits = dense(nn, weights, "c", x)
        return nn.cross_entropy(logits, *labels) if labels else nn.softmax(logits)

    labels = [np.arange(batch) % 10] * trains
    return Workload(predict, [normal(batch, width), *labels], weights, trains=trains)


def transformer(batch: int, length: int = 128, width: int = 384, depth: int = 6) -> Workload:
    """An encoder of MiniLM's size."""
    weights = Weights()
    for layer in range(depth):
        for name in "qkvo":
            weights.add(f"{name}{layer}", width, width)
        weights.add(f"up{layer}", width, 4 * width)
        weights.add(f"down{layer}", 4 * width, width)
    weights["scale"], weights["offset"] = 1 + normal(width, scale=0.1), normal(width, scale=0.1)

    def encode(nn: Any, w: Any, x: Any) -> Any:
        for layer in range(depth):
            heads = (dense(nn, w, f"{name}{layer}", x) for name in "qkv")
            mixed = nn.attention(*(nn.reshape(h, (batch, length, -1, 32)) for h in heads))
            x = x + dense(nn, w, f"o{layer}", nn.reshape(mixed, (batch, length, width)))
            x = nn.layer_norm(x, w["scale"], w["offset"])
            x = x + dense(nn, w, f"down{layer}", nn.gelu(dense(nn, w, f"up{layer}", x)))
            x = nn.layer_norm(x, w["scale"], w["offset"])
        return x

    return Workload(encode, [normal(batch, length, width)], weights)


def resnet50(batch: int, side: int = 224, blocks: tuple[int, ...] = (3, 4, 6, 3)) -> Workload:
    """With its batch norms folded, for every engine."""
    weights, channels, strides = Weights(), 64, {}
    weights.add("stem", 7, 7, 3, 64)
    for stage, count in enumerate(blocks):
        for block in range(count):
            name, width = f"{stage}.{block}", 64 << stage
            strides[name] = 2 if stage and not block else 1
            weights.add(f"{name}a", 1, 1, channels, width, gain=1.4)
            weights.add(f"{name}b", 3, 3, width, width, gain=1.4)
            weights.add(f"{name}c", 1, 1, width, 4 * width, gain=0.3)
            if not block:
                weights.add(f"{name}s", 1, 1, channels, 4 * width)
            channels = 4 * width
    weights.add("top", channels, 1000)

    def classify(nn: Any, w: Any, x: Any) -> Any:
        def convolve(name: str, x: Any, stride: int = 1) -> Any:
            return nn.convolve(x, w[name], w[f"{name}.bias"], stride)

        x = nn.max_pool(nn.relu(convolve("stem", nn.images(x), 2)))
        for name, stride in strides.items():
            y = nn.relu(convolve(f"{name}b", nn.relu(convolve(f"{name}a", x)), stride))
            x = convolve(f"{name}s", x, stride) if f"{name}s" in w else x
            x = nn.relu(convolve(f"{name}c", y) + x)
        return dense(nn, w, "top", nn.mean_of_pixels(x))

    return Workload(classify, [normal(batch, side, side, 3)], weights)


# A name that ends in _f16 runs in float16.
WORKLOADS: dict[str, Callable[[], Workload]] = {
    "tiny_host": lambda: tiny(is_on_host=True),
    "tiny": lambda: tiny(is_on_host=False),
    "loop": pendulums,
    "gelu": lambda: formula(gelu),
    "stencil": lambda: formula(stencil),
    "softmax": lambda: formula(lambda nn, x: nn.softmax(x)),
    "density": lambda: formula(density, 8192),
    "mlp": perceptron,
    "training": lambda: perceptron(trains=True),
    "transformer_1": lambda: transformer(1),
    "transformer_32": lambda: transformer(32),
    "transformer_32_f16": lambda: transformer(32),
    "resnet50_1": lambda: resnet50(1),
    "resnet50_32": lambda: resnet50(32),
    "resnet50_32_f16": lambda: resnet50(32),
}
