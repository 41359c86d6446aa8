"""A fine-tuning step on SavedModels, against one under `tf.function`. It needs TensorFlow.

Run it as `python -m benchmarks.fine_tuning FOLDER...`.
Each FOLDER has a file FOLDER.feeds beside it: a pickled list of the inputs of serving_default.
A step is a forward pass, a backward pass and Adam. The two take turns in one process, after
their losses have agreed, and a time is the median of the turns' means.
"""

from __future__ import annotations

import argparse
import pickle
from pathlib import Path

import numpy as np
import tensorflow as tf

import graphrt as rt
from benchmarks.eager import Work, race
from graphrt import ops

RATE = 1e-5  # so that the one batch is not learnt, which would leave tiny gradients


def our_step(folder: Path, feed: dict[str, np.ndarray]) -> Work:
    model = rt.load_saved_model(folder)
    serve, adam = model.signatures["serving_default"], rt.train.Adam(RATE)

    @rt.function
    def step(*inputs):
        with rt.GradientTape() as tape:
            y = next(iter(serve(**dict(zip(feed, inputs, strict=True))).values()))
            loss = ops.Mean(ops.Square(ops.Cast(y, rt.float32) - 1), list(range(y.shape.rank)))
        adam.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    inputs = [rt.constant(value) for value in feed.values()]
    return lambda: step(*inputs)


def their_step(folder: Path, feed: dict[str, np.ndarray]) -> Work:
    model = tf.saved_model.load(str(folder))
    serve, adam = model.signatures["serving_default"], tf.keras.optimizers.Adam(RATE)
    variables = list(serve.trainable_variables)
    adam.build(variables)

    @tf.function
    def step(inputs):
        with tf.GradientTape() as tape:
            y = min(serve(**inputs).items())[1]
            loss = tf.reduce_mean(tf.square(tf.cast(y, tf.float32) - 1))
        # Dense, since Keras 3 squares the rows of a repeated index before it adds them up.
        adam.apply(list(map(tf.convert_to_tensor, tape.gradient(loss, variables))), variables)
        return loss

    inputs = {key: tf.constant(value) for key, value in feed.items()}
    return lambda model=model: step(inputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--turns", type=int, default=5)
    options = parser.parse_args()
    print(
        "| Model | Inputs | graphrt, ms | TensorFlow, ms | Ratio |\n| --- | --- | --: | --: | --: |"
    )
    for folder in options.folders:
        for feed in pickle.loads(folder.with_suffix(".feeds").read_bytes()):
            pair = our_step(folder, feed), their_step(folder, feed)
            ours, theirs = race(pair, options.turns)
            shapes = ", ".join(str(list(np.shape(value))) for value in feed.values())
            times = f"{ours * 1e3:.2f} | {theirs * 1e3:.2f} | {theirs / ours:.1f}"
            print(f"| `{folder.name}` | {shapes} | {times} |", flush=True)


if __name__ == "__main__":
    main()
