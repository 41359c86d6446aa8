"""The benchmark graphs. TensorFlow builds them once; every engine runs the same frozen file."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Workload = Callable[[], tuple[Callable[..., Any], list[np.ndarray]]]
rng = np.random.default_rng(0)


def normal(*shape: int, scale: float = 1.0) -> np.ndarray:
    return (scale * rng.standard_normal(shape)).astype(np.float32)


def uniform(size: int, low: float, high: float) -> np.ndarray:
    return rng.uniform(low, high, size).astype(np.float32)


def tiny():
    """The cost of one call."""
    return (lambda x: x * 2.0 + 1.0), [normal(4)]


def scalar_loop(limit: int = 60):
    """Collatz steps of 1..limit: nested loops and a branch, on scalars."""
    import tensorflow as tf

    def steps_of(n):
        def step(n, count):
            return tf.cond(tf.equal(n % 2, 0), lambda: n // 2, lambda: 3 * n + 1), count + 1

        return tf.while_loop(lambda n, _: n > 1, step, (n, np.int64(0)))[1]

    def total(last):
        start = (tf.constant(1, tf.int64), tf.constant(0, tf.int64))
        return tf.while_loop(lambda i, _: i <= last, lambda i, s: (i + 1, s + steps_of(i)), start)[
            1
        ]

    return total, [np.array(limit, np.int64)]


def ode_loop(width: int = 64, steps: int = 1000):
    """Runge-Kutta steps of damped pendulums: many small vector ops in a loop."""
    import tensorflow as tf

    def slope(q, p):
        return p, -tf.sin(q) - 0.1 * p

    def step(i, q, p, h=0.005):
        a, b = slope(q, p)
        c, d = slope(q + h / 2 * a, p + h / 2 * b)
        e, f = slope(q + h / 2 * c, p + h / 2 * d)
        g, k = slope(q + h * e, p + h * f)
        return i + 1, q + h / 6 * (a + 2 * c + 2 * e + g), p + h / 6 * (b + 2 * d + 2 * f + k)

    def solve(q, p):
        return tf.while_loop(lambda i, *_: i < steps, step, (0, q, p))[1]

    return solve, [normal(width, scale=0.5), normal(width, scale=0.5)]


def black_scholes(size: int = 2_000_000):
    """A long elementwise chain over large arrays."""
    import tensorflow as tf

    def price(spot, strike, years, rate=0.02, vol=0.3):
        spread = vol * tf.sqrt(years)
        d1 = (tf.math.log(spot / strike) + (rate + vol * vol / 2) * years) / spread
        cdf = [0.5 + 0.5 * tf.math.erf(d * 0.70710678) for d in (d1, d1 - spread)]
        return spot * cdf[0] - strike * tf.exp(-rate * years) * cdf[1]

    return price, [uniform(size, 5, 30), uniform(size, 5, 40), uniform(size, 0.25, 10)]


def mlp(batch: int, sizes: tuple[int, ...] = (256, 512, 512, 10)):
    import tensorflow as tf

    layers = [
        (normal(m, n, scale=m**-0.5), normal(n, scale=0.1)) for m, n in itertools.pairwise(sizes)
    ]

    def predict(x):
        for weights, bias in layers[:-1]:
            x = tf.nn.relu(tf.nn.bias_add(x @ tf.constant(weights), bias))
        return tf.nn.softmax(tf.nn.bias_add(x @ tf.constant(layers[-1][0]), layers[-1][1]))

    return predict, [normal(batch, sizes[0])]


def lstm_loop(length: int = 200, features: int = 64, units: int = 128):
    import tensorflow as tf

    kernel, bias = normal(features + units, 4 * units, scale=0.08), normal(4 * units, scale=0.1)

    def encode(sequence):
        def step(t, h, c):
            gates = tf.concat([sequence[t], h], 1) @ tf.constant(kernel) + bias
            i, f, g, o = tf.split(gates, 4, 1)
            c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
            return t + 1, tf.sigmoid(o) * tf.tanh(c), c

        zeros = tf.zeros([1, units])
        return tf.while_loop(lambda t, *_: t < length, step, (0, zeros, zeros))[1]

    return encode, [normal(length, 1, features)]


def image_net(name: str, batch: int = 1, side: int = 224):
    """A Keras application with random weights, and batch norms that keep activations near 1."""
    import keras

    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, name)(
        weights=None, input_shape=(side, side, 3), classifier_activation=None
    )
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(normal(4, side, side, 3), training=True)
    return (lambda x: model(x, training=False)), [normal(batch, side, side, 3)]


def transformer(length: int = 128, width: int = 384, heads: int = 12, depth: int = 6):
    """An encoder of MiniLM's size, from Keras layers."""
    import keras
    from keras import layers

    def gelu(x):  # BERT's spelling: Keras's own uses Erfc, which the ONNX converter lacks
        return x * (1.0 + keras.ops.erf(x / 2**0.5)) * 0.5

    keras.utils.set_random_seed(0)
    x = tokens = keras.Input((length, width))
    for _ in range(depth):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(heads, width // heads)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(width)(layers.Dense(4 * width, gelu)(x)))
    model = keras.Model(tokens, x)
    return (lambda x: model(x, training=False)), [normal(1, length, width)]


WORKLOADS: dict[str, Workload] = {
    "tiny": tiny,
    "scalar_loop": scalar_loop,
    "ode_loop": ode_loop,
    "black_scholes": black_scholes,
    "mlp_1": lambda: mlp(1),
    "mlp_256": lambda: mlp(256),
    "lstm_loop": lstm_loop,
    "mobilenet_v2": lambda: image_net("MobileNetV2"),
    "resnet50": lambda: image_net("ResNet50"),
    "transformer": transformer,
}


def write(workload: Workload, stem: Path) -> None:
    """Write `stem`.pb (inputs x0, x1, ...; output Identity), its twins and its answer."""
    import tensorflow as tf
    import tf2onnx
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    function, inputs = workload()
    specs = [tf.TensorSpec(x.shape, x.dtype, f"x{i}") for i, x in enumerate(inputs)]
    traced = tf.function(lambda *xs: function(*xs), autograph=False).get_concrete_function(*specs)
    frozen = convert_variables_to_constants_v2(traced, lower_control_flow=False)
    graph_def = frozen.graph.as_graph_def()
    next(
        node for node in graph_def.node if node.name == frozen.outputs[0].op.name
    ).name = "Identity"
    stem.with_suffix(".pb").write_bytes(graph_def.SerializeToString())
    try:
        names = [f"{spec.name}:0" for spec in specs]
        onnx_path = str(stem.with_suffix(".onnx"))
        tf2onnx.convert.from_graph_def(
            graph_def, None, names, ["Identity:0"], 18, output_path=onnx_path
        )
    except Exception as error:
        print(f"{stem.name}: no ONNX twin: {error}")
    try:
        stem.with_suffix(".tflite").write_bytes(
            tf.lite.TFLiteConverter.from_concrete_functions([traced]).convert()
        )
    except Exception as error:
        print(f"{stem.name}: no LiteRT twin: {str(error)[:200]}")
    np.savez(stem.with_suffix(".npz"), *inputs, expected=traced(*map(tf.constant, inputs)).numpy())
