"""Classify JPEG files: their bytes go in, and the graph decodes, resizes and labels them.

With no arguments, it trains the network of train_cnn.py, and tries it on pictures that it draws.
"""

import argparse
from pathlib import Path

import numpy as np
from train_cnn import SHAPES, SIZE, Network, draw, make_training_step

import graphrt as rt
from graphrt import ops


def trained_classifier(rng: np.random.Generator, steps: int):
    network = Network(rng)
    training_step = make_training_step(network)
    for _ in range(steps):
        images, labels = draw(rng, 32)
        training_step(images.clip(0, 1), labels)

    @rt.function(input_signature=[rt.TensorSpec([], rt.string, name="jpeg")])
    def classify(jpeg):
        image = ops.ExpandDims(ops.DecodeJpeg(jpeg, channels=1), 0)
        logits = network(ops.ResizeArea(image, [SIZE, SIZE]) / 255)
        return ops.GatherV2(SHAPES, ops.ArgMax(logits[0], 0), 0)

    return lambda jpeg: classify(jpeg).numpy().decode()


def saved_classifier(folder: Path):
    """For a SavedModel whose signature takes a file's bytes, or a batch of them."""
    signature = rt.load_saved_model(folder).signatures["serving_default"]
    ((name, spec),) = signature.inputs.items()

    def classify(jpeg: bytes) -> str:
        outputs = signature(**{name: jpeg if spec.shape.rank == 0 else [jpeg]})
        return ", ".join(
            f"{key} {value.argmax() if value.dtype.kind == 'f' else value.ravel()[:5]}"
            for key, value in outputs.items()
        )

    return classify


def as_jpeg(image: np.ndarray) -> bytes:
    """In colour, and four times as large."""
    pixels = np.kron(image.clip(0, 1), np.full((4, 4, 3), 255)).astype(np.uint8)
    return ops.EncodeJpeg(pixels, quality=80).numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="JPEG files to classify")
    parser.add_argument("--model", type=Path, help="a SavedModel that takes their bytes")
    parser.add_argument("--steps", type=int, default=300, help="of training, without --model")
    args, rng = parser.parse_args(), np.random.default_rng(0)
    if args.model and not args.files:
        parser.error("--model needs files to classify")

    classify = saved_classifier(args.model) if args.model else trained_classifier(rng, args.steps)
    for path in args.files:
        print(f"{path}: {classify(path.read_bytes())}")
    if not args.files:
        images, labels = draw(rng, 200)
        found = [classify(as_jpeg(image)) for image in images]
        print("first five:", ", ".join(found[:5]))
        print(f"accuracy on new JPEG files: {np.mean(found == np.take(SHAPES, labels)):.1%}")


if __name__ == "__main__":
    main()
