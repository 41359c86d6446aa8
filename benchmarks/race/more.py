#!/usr/bin/env python3
"""The same race on other graphs, to check that the speed is general. Takes the same arguments."""

from __future__ import annotations

import numpy as np
import race
import wide
from workloads import Workload, image_net, lstm_loop, mlp, normal, transformer, uniform


def heat_stencil(side: int = 301, steps: int = 50):
    """Pads and slices in a loop."""
    import tensorflow as tf

    def step(i, u):
        p = tf.pad(u, [[1, 1], [1, 1]])
        around = p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]
        return i + 1, u + 0.2 * (around - 4 * u)

    def solve(u):
        return tf.while_loop(lambda i, _: i < steps, step, (0, u))[1]

    return solve, [normal(side, side)]


def mandelbrot(size: int = 40_000, steps: int = 30):
    """Comparisons and selects in a loop."""
    import tensorflow as tf

    def count(cx, cy):
        def step(i, x, y, n):
            inside = x * x + y * y < 4.0
            new_x, new_y = x * x - y * y + cx, 2.0 * x * y + cy
            x, y = tf.where(inside, new_x, x), tf.where(inside, new_y, y)
            return i + 1, x, y, n + tf.cast(inside, tf.float32)

        start = (0, cx, cy, tf.zeros_like(cx))
        return tf.reduce_mean(tf.while_loop(lambda i, *_: i < steps, step, start)[3])

    return count, [uniform(size, -2, 1), uniform(size, -1, 1)]


def haversine(size: int = 1_000_003):
    """Trigonometry over large arrays."""
    import tensorflow as tf

    def distance(lat, lon):
        a = tf.sin((lat - 0.7) / 2) ** 2 + 0.76 * tf.cos(lat) * tf.sin((lon + 1.3) / 2) ** 2
        return 12742.0 * tf.asin(tf.sqrt(a))

    return distance, [uniform(size, -0.5, 1.5), uniform(size, -2.5, 0)]


def nbody(bodies: int = 700):
    """Broadcasts and reductions over a short last axis."""
    import tensorflow as tf

    def forces(position):
        offset = position[None] - position[:, None]
        squared = tf.reduce_sum(offset * offset, -1, keepdims=True) + 0.01
        return tf.reduce_sum(offset * tf.math.rsqrt(squared) / squared, 1)

    return forces, [normal(bodies, 3)]


def kmeans(points: int = 5000, width: int = 24, clusters: int = 37):
    """A product, broadcasts and reductions."""
    import tensorflow as tf

    centres = normal(clusters, width)

    def nearest(x):
        products = tf.matmul(x, centres, transpose_b=True)
        squared = tf.reduce_sum(x * x, 1, keepdims=True) - 2 * products + (centres**2).sum(1)
        return tf.reduce_min(squared, 1)

    return nearest, [normal(points, width)]


def row_statistics(rows: int = 1000, width: int = 999):
    """Standardizing columns, then a log-softmax of rows."""
    import tensorflow as tf

    def standardize(x):
        mean, variance = tf.nn.moments(x, [0])
        return tf.nn.log_softmax((x - mean) * tf.math.rsqrt(variance + 1e-3))

    return standardize, [normal(rows, width)]


def embedding_bag(batch: int = 64, length: int = 50, words: int = 20_000, width: int = 96):
    import tensorflow as tf

    table, weights = normal(words, width), normal(width, 7, scale=0.1)
    ids = uniform(batch * length, 0, words - 1).astype(np.int32).reshape(batch, length)
    return (lambda x: tf.nn.softmax(tf.reduce_mean(tf.gather(table, x), 1) @ weights)), [ids]


def unet(side: int = 120):
    """Transposed convolutions, pooling and skip connections."""
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    x = image = keras.Input((side, side, 3))
    skips = []
    for width in (12, 24, 48):
        skips.append(layers.Conv2D(width, 3, padding="same", activation="relu")(x))
        x = layers.MaxPool2D()(skips[-1])
    for skip in reversed(skips):
        x = layers.Conv2DTranspose(skip.shape[-1], 2, 2)(x)
        x = layers.Concatenate()([x, skip])
        x = layers.Conv2D(skip.shape[-1], 3, padding="same", activation="elu")(x)
    model = keras.Model(image, layers.Conv2D(1, 1, activation="sigmoid")(x))
    return (lambda x: model(x, training=False)), [normal(1, side, side, 3)]


def log_sum_exp(rows: int = 1500, columns: int = 1200, width: int = 5):
    """The log-likelihood of a mixture."""
    import tensorflow as tf

    def likelihood(x, centres):
        return tf.reduce_logsumexp(-wide.squared_distances(x, centres), 1)

    return likelihood, [normal(rows, width), normal(columns, width)]


def nearest_by_l1(queries: int = 200, items: int = 1500, width: int = 96):
    import tensorflow as tf

    def nearest(a, b):
        return tf.reduce_min(tf.reduce_sum(tf.abs(a[:, None] - b[None]), -1), 0)

    return nearest, [normal(queries, width), normal(items, width)]


def sinkhorn(points: int = 400, steps: int = 10):
    """Log-sum-exp along rows and along columns, in float64."""
    import tensorflow as tf

    def potentials(cost):
        def step(i, f, g):
            f = -tf.reduce_logsumexp(g[None] - cost, 1)
            return i + 1, f, -tf.reduce_logsumexp(f[:, None] - cost, 0)

        zeros = tf.zeros([points], tf.float64)
        return tf.while_loop(lambda i, *_: i < steps, step, (0, zeros, zeros))[1]

    return potentials, [np.abs(normal(points, points)).astype(np.float64)]


def causal_attention(length: int = 1024, heads: int = 4, depth: int = 48):
    import keras

    keras.utils.set_random_seed(0)
    layer, x = keras.layers.MultiHeadAttention(heads, depth), normal(1, length, heads * depth)
    layer(x, x)
    return (lambda x: layer(x, x, use_causal_mask=True)), [x]


def batched_solves(count: int = 2000, size: int = 8):
    import tensorflow as tf

    def solve(a, b):
        return tf.linalg.solve(tf.matmul(a, a, transpose_b=True) + size * tf.eye(size), b)

    return solve, [normal(count, size, size), normal(count, size, 2)]


def spectral_filter(batch: int = 4, side: int = 240):
    """A two-dimensional FFT, a complex product, and the way back."""
    import tensorflow as tf

    gains = normal(side, side // 2 + 1) + 1j * normal(side, side // 2 + 1)

    def apply(x):
        return tf.signal.irfft2d(tf.signal.rfft2d(x) * gains.astype(np.complex64))

    return apply, [normal(batch, side, side)]


def thumbnails(batch: int = 8, side: int = 500):
    import tensorflow as tf

    def shrink(frames):
        return tf.image.resize(frames, [224, 224], "bicubic", antialias=True) / 127.5 - 1.0

    return shrink, [wide.integers(256, batch, side, side, 3).astype(np.uint8)]


def volume_unet(side: int = 24):
    """Transposed and strided convolutions in three dimensions."""
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    scan = keras.Input((side, side, side, 2))
    skip = layers.Conv3D(12, 3, padding="same", activation="relu")(scan)
    x = layers.Conv3D(24, 3, 2, padding="same", activation="relu")(skip)
    x = layers.Conv3DTranspose(12, 3, 2, padding="same", activation="relu")(x)
    x = layers.AveragePooling3D(2)(layers.Conv3D(4, 3, padding="same")(x + skip))
    return keras.Model(scan, x), [normal(1, side, side, side, 2)]


def long_argsort(size: int = 300_000):
    import tensorflow as tf

    return (lambda x: tf.cumsum(tf.gather(x, tf.argsort(x)))), [normal(size).astype(np.float64)]


WORKLOADS: dict[str, Workload] = {
    "heat_stencil": heat_stencil,
    "mandelbrot": mandelbrot,
    "haversine": haversine,
    "nbody": nbody,
    "kmeans": kmeans,
    "row_statistics": row_statistics,
    "embedding_bag": embedding_bag,
    "mlp_odd": lambda: mlp(13, (97, 301, 155, 3)),
    "lstm_wide": lambda: lstm_loop(50, 100, 250),
    "transformer_odd": lambda: transformer(77, 200, 5, 3),
    "unet": unet,
    "mobilenet_v3": lambda: image_net("MobileNetV3Small", side=160),
    "efficientnet_b0": lambda: image_net("EfficientNetB0"),
    "densenet121": lambda: image_net("DenseNet121", side=128),
    "inception_v3": lambda: image_net("InceptionV3", batch=2, side=139),
    **{
        f.__name__: f
        for f in (
            log_sum_exp, nearest_by_l1, sinkhorn, causal_attention, batched_solves,
            spectral_filter, thumbnails, volume_unet, long_argsort,
        )
    },
    "kalman_wide": lambda: wide.kalman(200, 16, 7),
    "half_mlp_1": lambda: wide.half_mlp(1, (2048, 2048, 2048, 100)),
    "sparse_messages": lambda: wide.message_passing(50_000, 150_000, 20, 2),
    "short_rankings": lambda: wide.ranking(4000, 50),
}  # fmt: skip

if __name__ == "__main__":
    race.main(WORKLOADS)
