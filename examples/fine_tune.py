"""Load a SavedModel, fine-tune it on other data, and save it for any server.

The model tells shapes apart on dark ground, and learns to do so on light ground.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from rich.progress import track
from train_cnn import SIZE, Network, draw, make_training_step

import graphrt as rt
from graphrt import ops


def pretrain(folder: Path, rng: np.random.Generator, steps: int) -> None:
    """Stands for a model that you have downloaded, or exported from Keras."""
    network = Network(rng)
    step = make_training_step(network)
    for _ in track(range(steps), "pretraining"):
        step(*draw(rng, 32))

    @rt.function(input_signature=[rt.TensorSpec([None, SIZE, SIZE, 1])])
    def classify(images):
        return {"logits": network(images)}

    rt.save_saved_model({"serving_default": classify}, folder)


def draw_inverted(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    images, labels = draw(rng, count)
    return 1 - images, labels


def fine_tune(source: Path, target: Path, rng: np.random.Generator, steps: int) -> None:
    model = rt.load_saved_model(source)
    serve, adam = model.signatures["serving_default"], rt.train.AdamW(2e-3)

    @rt.function
    def step(images, labels):
        with rt.GradientTape() as tape:
            logits = serve(images=images)["logits"]
            loss = ops.Mean(ops.SparseSoftmaxCrossEntropyWithLogits(logits, labels)[0], 0)
        adam.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)

    for _ in track(range(steps), "fine-tuning"):
        step(*draw_inverted(rng, 32))
    rt.save_saved_model(model, target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    steps, rng = parser.parse_args().steps, np.random.default_rng(0)
    images, labels = draw_inverted(rng, 500)
    with tempfile.TemporaryDirectory() as folder:
        original, tuned = Path(folder, "original"), Path(folder, "tuned")
        pretrain(original, rng, steps)
        fine_tune(original, tuned, rng, steps)
        for path in original, tuned:
            logits = rt.load_saved_model(path).signatures["serving_default"](images)["logits"]
            print(f"accuracy of the {path.name} model: {np.mean(logits.argmax(1) == labels):.1%}")


if __name__ == "__main__":
    main()
