"""Data-parallel training on logical CPUs, which ends with the same weights as on one device."""

from collections.abc import Callable
from typing import Any

import numpy as np

import graphrt as rt
from graphrt import ops

REPLICAS, BATCH, STEPS, RATE = 4, 64, 100, 0.1


def make_step(weights: list[rt.Variable], combine: Callable[[Any], Any]) -> Callable[..., Any]:
    """A step of gradient descent, whose loss and gradients pass through `combine`."""
    sgd = rt.train.SGD(RATE)

    @rt.function
    def step(x: rt.Tensor, y: rt.Tensor) -> rt.Tensor:
        with rt.GradientTape() as tape:
            hidden = ops.Tanh(ops.MatMul(x, weights[0]) + weights[1])
            loss = ops.Mean(ops.Square(ops.MatMul(hidden, weights[2]) - y), [0, 1])
        loss, gradients = combine((loss, tape.gradient(loss, weights)))
        sgd.apply(gradients, weights)
        return loss

    return step


def train_on_one(initial: list[np.ndarray], batches: list[Any]) -> list[np.ndarray]:
    weights = [rt.Variable(value) for value in initial]
    step = make_step(weights, lambda values: values)
    losses = [step(x, y) for x, y in batches]
    print(f"one device: loss {losses[0]:.4f} -> {losses[-1]:.4f}")
    return [weight.numpy() for weight in weights]


def train_in_parallel(initial: list[np.ndarray], batches: list[Any]) -> list[list[Any]]:
    """Each replica takes an equal share of a batch, so the mean gradient is the whole batch's."""
    device = rt.eager.ParallelDevice([f"/device:CPU:{i}" for i in range(REPLICAS)])
    with device:
        weights = [rt.Variable(value) for value in initial]  # a copy on each replica
        step = make_step(weights, lambda values: device.all_reduce(values, "mean"))
        losses = [
            step(device.pack(np.split(x, REPLICAS)), device.pack(np.split(y, REPLICAS)))
            for x, y in batches
        ]
    losses = device.unpack(losses)[0]
    print(f"{REPLICAS} replicas: loss {losses[0]:.4f} -> {losses[-1]:.4f}")
    return device.unpack(weights)


def main() -> None:
    random = np.random.default_rng(0)
    initial = [0.3 * random.standard_normal(s, np.float32) for s in ((4, 16), (16,), (16, 1))]
    inputs = random.standard_normal((STEPS, BATCH, 4), np.float32)
    batches = [(x, np.sin(x[:, :1]) - 0.5 * x[:, 1:2]) for x in inputs]

    expected = train_on_one(initial, batches)
    gap = max(
        np.abs(weight.numpy() - wanted).max()
        for replica in train_in_parallel(initial, batches)
        for weight, wanted in zip(replica, expected, strict=True)
    )
    if not gap < 1e-5:
        raise SystemExit(f"the weights differ by {gap}")
    print(f"same weights on every replica as on one device, to within {gap:.0e}")


if __name__ == "__main__":
    main()
