"""Eager ops and traced training steps against TensorFlow's, which must be installed.

The two take turns in one process. A time is the median of the turns' means.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

import graphrt as rt
from graphrt import ops

sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))
import train_cnn

TURN_SECONDS = 0.2
Work = Callable[[], object]


class Perceptron:
    WIDTHS = (784, 256, 128, 10)

    def __init__(self, rng: np.random.Generator) -> None:
        self.weights = {}
        for layer, shape in enumerate(zip(self.WIDTHS, self.WIDTHS[1:], strict=False)):
            kernel = rng.normal(0, np.sqrt(2 / shape[0]), shape)
            self.weights[f"{layer}/kernel"] = rt.Variable(kernel, dtype=rt.float32)
            self.weights[f"{layer}/bias"] = rt.Variable(np.zeros(shape[1], np.float32))

    def __call__(self, x):
        for layer in range(len(self.WIDTHS) - 1):
            x = ops.Relu(x) if layer else x
            x = ops.BiasAdd(x @ self.weights[f"{layer}/kernel"], self.weights[f"{layer}/bias"])
        return x


def tensorflow_logits(weights: list[tf.Variable], x: tf.Tensor) -> tf.Tensor:
    """Either network, told by the ranks of its kernels."""
    for kernel, bias in zip(weights[::2], weights[1::2], strict=True):
        if kernel.shape.rank == 4:
            x = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, kernel, 1, "SAME"), bias))
            x = tf.nn.max_pool2d(x, 2, 2, "VALID")
        else:
            x = tf.nn.bias_add(tf.reshape(x, [-1, kernel.shape[0]]) @ kernel, bias)
            x = x if bias is weights[-1] else tf.nn.relu(x)
    return x


def tensorflow_step(network, rate: float):
    """The twin of `train_cnn.make_training_step`, from the same weights."""
    weights = [tf.Variable(w.numpy()) for w in network.weights.values()]
    moments = [[tf.Variable(tf.zeros_like(w)) for _ in "mv"] for w in weights]
    steps = tf.Variable(0.0)

    @tf.function
    def training_step(images, labels):
        with tf.GradientTape() as tape:
            logits = tensorflow_logits(weights, images)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        step = steps.assign_add(1.0)
        powers = {"beta1_power": 0.9**step, "beta2_power": 0.999**step}
        settings = {"lr": rate, "beta1": 0.9, "beta2": 0.999, "epsilon": 1e-7, **powers}
        for w, (m, v), grad in zip(weights, moments, tape.gradient(loss, weights), strict=True):
            tf.raw_ops.ResourceApplyAdam(
                var=w.handle, m=m.handle, v=v.handle, grad=grad, **settings
            )
        return loss

    return training_step


def small_ops() -> dict[str, tuple[Work, Work]]:
    x, y = rt.constant([1.0, 2, 3, 4]), rt.constant([5.0, 6, 7, 8])
    a, b = tf.constant(x.numpy()), tf.constant(y.numpy())

    def product(x, y):
        return x * y

    ours, theirs = rt.function(product), tf.function(product)
    return {
        "x * y": (lambda: x * y, lambda: a * b),
        "x * 2.0": (lambda: x * 2.0, lambda: a * 2.0),
        "AddV2(x, y)": (lambda: ops.AddV2(x, y), lambda: tf.raw_ops.AddV2(x=a, y=b)),
        "Sum(x, 0)": (lambda: ops.Sum(x, 0), lambda: tf.raw_ops.Sum(input=a, axis=0)),
        "x[1:3]": (lambda: x[1:3], lambda: a[1:3]),
        "call of a traced x * y": (lambda: ours(x, y), lambda: theirs(a, b)),
    }


def training_steps() -> dict[str, tuple[Work, Work]]:
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((128, 784), np.float32), rng.integers(10, size=128, dtype=np.int32)
    return {
        "MLP step, batch 128": _steps(Perceptron(rng), rows),
        "CNN step, batch 32": _steps(train_cnn.Network(rng), train_cnn.draw(rng, 32)),
    }


def _steps(network, batch: tuple[np.ndarray, np.ndarray]) -> tuple[Work, Work]:
    rate = 1e-5  # so that the one batch is not learnt, which would leave tiny gradients
    theirs, ours = tensorflow_step(network, rate), train_cnn.make_training_step(network, rate)
    our_batch, their_batch = [rt.constant(a) for a in batch], [tf.constant(a) for a in batch]
    return lambda: ours(*our_batch), lambda: theirs(*their_batch)


def race(pair: tuple[Work, Work], turns: int) -> list[float]:
    """The seconds that a call of each takes. Their first answers must agree."""
    for _ in range(5):
        np.testing.assert_allclose(*(work().numpy() for work in pair), rtol=1e-3)
    counts = [max(5, int(TURN_SECONDS * 10 / timeit.timeit(work, number=10))) for work in pair]
    times: list[list[float]] = [[], []]
    for _ in range(turns):
        for work, count, found in zip(pair, counts, times, strict=True):
            time.sleep(0.02)  # the other's threads stop spinning
            found.append(timeit.timeit(work, number=count) / count)
    return [statistics.median(found) for found in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=7)
    turns = parser.parse_args().turns
    print(f"{'':24}{'graphrt, us':>14}{'TensorFlow, us':>16}{'ratio':>8}")
    for name, pair in {**small_ops(), **training_steps()}.items():
        ours, theirs = race(pair, turns)
        print(f"{name:24}{ours * 1e6:14.2f}{theirs * 1e6:16.2f}{theirs / ours:8.1f}")


if __name__ == "__main__":
    main()
