"""Train a small convolutional network on shapes that it draws, save it, load it and predict."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from rich.progress import Progress

import graphrt as rt
from graphrt import ops

SIZE = 28
SHAPES = ["ring", "disc", "square", "cross"]


def draw(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Noisy images of one shape each, and which shape that is."""
    labels = rng.integers(len(SHAPES), size=count)
    centre_y, centre_x = rng.uniform(10, SIZE - 10, (2, count, 1, 1))
    radius = rng.uniform(5, 9, (count, 1, 1))
    dy, dx = abs(np.arange(SIZE)[:, None] - centre_y), abs(np.arange(SIZE) - centre_x)
    round_distance, square_distance = np.hypot(dy, dx), np.maximum(dy, dx)
    masks = [
        abs(round_distance - radius) < 1,
        round_distance < radius,
        abs(square_distance - radius) < 1,
        (np.minimum(dy, dx) < 1) & (square_distance < radius),
    ]
    images = np.choose(labels[:, None, None], masks) + rng.normal(0, 0.2, (count, SIZE, SIZE))
    return images[..., None].astype(np.float32), labels.astype(np.int32)


class Network:
    LAYERS = {
        "conv1": (3, 3, 1, 16),
        "conv2": (3, 3, 16, 32),
        "hidden": ((SIZE // 4) ** 2 * 32, 64),
        "logits": (64, len(SHAPES)),
    }

    def __init__(self, rng: np.random.Generator) -> None:
        self.weights = {}
        for name, shape in self.LAYERS.items():
            kernel = rng.normal(0, np.sqrt(2 / np.prod(shape[:-1])), shape)
            self.weights[f"{name}/kernel"] = rt.Variable(kernel, dtype=rt.float32)
            self.weights[f"{name}/bias"] = rt.Variable(np.zeros(shape[-1], np.float32))

    def __call__(self, x):
        w, window = self.weights, [1, 2, 2, 1]
        for name in "conv1", "conv2":
            x = ops.Conv2D(x, w[f"{name}/kernel"], [1, 1, 1, 1], "SAME")
            x = ops.MaxPool(ops.Relu(ops.BiasAdd(x, w[f"{name}/bias"])), window, window, "VALID")
        x = ops.Reshape(x, [-1, self.LAYERS["hidden"][0]])
        x = ops.Relu(ops.BiasAdd(x @ w["hidden/kernel"], w["hidden/bias"]))
        return ops.BiasAdd(x @ w["logits/kernel"], w["logits/bias"])


def make_training_step(network, rate: float = 2e-3):
    """A function that takes one step of Adam on a batch, and returns the loss."""
    weights = list(network.weights.values())
    adam = rt.train.Adam(rate)

    @rt.function
    def training_step(images, labels):
        with rt.GradientTape() as tape:
            losses, _ = ops.SparseSoftmaxCrossEntropyWithLogits(network(images), labels)
            loss = ops.Mean(losses, 0)
        adam.apply(tape.gradient(loss, weights), weights)
        return loss

    return training_step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=400)
    steps, rng = parser.parse_args().steps, np.random.default_rng(0)

    network = Network(rng)
    training_step = make_training_step(network)
    with Progress() as progress:
        task = progress.add_task("training", total=steps)
        for _ in range(steps):
            loss = training_step(*draw(rng, 32))
            progress.update(task, advance=1, description=f"loss {loss:.3f}")

    images, labels = draw(rng, 500)
    with tempfile.TemporaryDirectory() as folder:
        # The weights alone, as a checkpoint, to train on from.
        checkpoint = rt.eager.save_variables(Path(folder, "weights"), network.weights)
        restored = Network(rng)
        rt.eager.restore_variables(checkpoint, restored.weights)

        # The whole model, as a graph that TensorFlow can load too.
        @rt.function(input_signature=[rt.TensorSpec([None, SIZE, SIZE, 1], name="images")])
        def predict(images):
            return ops.ArgMax(restored(images), 1)

        rt.save_graph(rt.freeze(predict), Path(folder, "shapes.pb"))
        session = rt.Session(rt.load_graph(Path(folder, "shapes.pb")))
        predicted = session.run("Identity:0", {"images:0": images})

    print("first five:", ", ".join(SHAPES[index] for index in predicted[:5]))
    print(f"accuracy of the loaded model on new images: {np.mean(predicted == labels):.1%}")


if __name__ == "__main__":
    main()
